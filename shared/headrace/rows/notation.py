"""How a source writes its values: the settings `NULLS` and `DECIMAL`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

NULLS = ("-", "NULL", "\\N", "N/A", "unknown", "unavailable")


@dataclass(frozen=True)
class Notation:
    # The words that mean no value in a number, a boolean, a date or a time.
    nulls: tuple[str, ...] = NULLS
    # It decides only what has two readings: 2.500 and 2,500.
    decimal: Literal[".", ","] | None = None
    # The source may use a decimal comma, as a file with semicolons does, so 2.500 is in doubt too.
    suspects_comma: bool = False

    def is_null(self, text: str) -> bool:
        return text.strip().casefold() in self._words

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(["", *(word.strip().casefold() for word in self.nulls)])


USUAL = Notation()
