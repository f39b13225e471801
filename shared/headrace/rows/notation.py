"""How a source writes its values: the settings `NULLS` and `DECIMAL`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from headrace.rows.numerals import NUMBER

NULLS = ("-", "NULL", "\\N", "N/A", "unknown", "unavailable")


@dataclass(frozen=True)
class Notation:
    # The words that mean no value in a number, a boolean, a date or a time.
    nulls: tuple[str, ...] = NULLS
    # It decides only what has two readings: 2.500 and 2,500.
    decimal: Literal[".", ","] | None = None
    # The source may use a decimal comma, as a file with semicolons does, so 2.500 is in doubt too.
    suspects_comma: bool = False

    def is_null(self, value: Any) -> bool:
        return isinstance(value, str) and value.strip().casefold() in self._words

    @property
    def trusts_point(self) -> bool:
        """Whether 2.500 is two and a half."""
        return self.decimal == "." if self.decimal else not self.suspects_comma

    @cached_property
    def has_stand_ins(self) -> bool:
        """Whether a word, such as -999 or 1900-01-01, could be read as a value if it got so far."""
        return any(letter.isdigit() for word in self._words for letter in word)

    def blanked(self, value: Any) -> Any:
        """None for a word of `nulls`, and for a number that equals one: -999.0 is -999 too."""
        text = str(value).strip() if isinstance(value, str | int | float) else "?"
        is_number = type(value) is not bool and NUMBER.fullmatch(text)
        return None if self.is_null(value) or (is_number and _key(text) in self._numbers) else value

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(["", *(word.strip().casefold() for word in self.nulls)])

    @cached_property
    def _numbers(self) -> frozenset[float]:
        return frozenset(_key(word) for word in self._words if NUMBER.fullmatch(word))


def _key(number: str) -> float:
    """Whole numbers stay exact, or the neighbours of 9223372036854775807 would equal it."""
    return int(number) if number.lstrip("+-").isdigit() and len(number) < 40 else float(number)


USUAL = Notation()
