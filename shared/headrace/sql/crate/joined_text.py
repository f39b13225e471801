"""The form in which a batch goes to CrateDB."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import orjson

from headrace.rows import Cells, Column
from headrace.rows.columns import NUMBER_ARRAYS
from headrace.rows.epochs import microseconds_of
from headrace.sql.spelling import Text, Texts, as_texts

_MARKS = "\x1f", "\x1e"


@dataclass(frozen=True)
class JoinedText:
    """One text for each column, which CrateDB splits: the driver cannot send it arrays.

    The separator and the mark for NULL occur in no value, or values would shift between rows.
    Arrays of numbers go without their braces, since CrateDB splits those too.
    """

    count: int
    separator: str
    null: str
    texts: list[str]
    braceless: list[bool]

    @classmethod
    def of(cls, columns: Sequence[Column], cells: Cells) -> Self:
        spelt = [_spelt(column, each) for column, each in zip(columns, cells, strict=True)]
        everything = ["".join(filter(None, each)) for each in spelt]
        # Each mark starts with a character that it holds once, so none can begin inside a value.
        separator, null = _MARKS
        while any(separator in text or null in text for text in everything):
            token = secrets.token_hex(8)
            separator, null = f"\x1f{token}", f"\x1e{token}"
        braceless = [column.kind in NUMBER_ARRAYS for column in columns]
        texts = [separator.join([null if c is None else c for c in each]) for each in spelt]
        return cls(len(cells[0]), separator, null, texts, braceless)

    @classmethod
    def join(cls, columns: Sequence[Column], parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if part.count]
        if {(part.separator, part.null) for part in parts} == {_MARKS}:
            texts = map(_MARKS[0].join, zip(*(part.texts for part in parts), strict=True))
            return replace(parts[0], count=sum(part.count for part in parts), texts=list(texts))
        cells = [part.cells() for part in parts]
        return cls.of(columns, [[c for p in cells for c in p[at]] for at in range(len(columns))])

    def cells(self) -> Texts:
        return [
            [
                None if cell == self.null else f"{{{cell}}}" if is_braceless else cell
                for cell in text.split(self.separator)[: self.count]
            ]
            for text, is_braceless in zip(self.texts, self.braceless, strict=True)
        ]


def _spelt(column: Column, cells: Sequence[Any]) -> Sequence[Text]:
    """The cells may be those that an earlier batch gave back."""
    if column.kind == "timestamp":
        return list(map(_milliseconds, cells))
    if column.kind not in NUMBER_ARRAYS:
        return cells
    if set(map(type, cells)) == {list}:
        return orjson.dumps(cells)[2:-2].decode().split("],[")
    return [each and each[1:-1] for each in as_texts([column], [cells])[0]]


def _milliseconds(time: str | int | None) -> Text:
    """CrateDB keeps no more. It tries each time as a number first, and an exception is costly."""
    if time is None or (isinstance(time, str) and ":" not in time):
        return time
    return str(microseconds_of(time) // 1000)
