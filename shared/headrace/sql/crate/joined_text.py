"""The form in which a batch goes to CrateDB."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from headrace.rows import Cells, Column
from headrace.rows.columns import NUMBER_ARRAYS
from headrace.sql.spelling import Texts, as_texts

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
        spelt = as_texts(columns, cells)
        everything = ["".join(filter(None, each)) for each in spelt]
        # Each mark starts with a character that it holds once, so none can begin inside a value.
        separator, null = _MARKS
        while any(separator in text or null in text for text in everything):
            token = secrets.token_hex(8)
            separator, null = f"\x1f{token}", f"\x1e{token}"
        braceless = [column.kind in NUMBER_ARRAYS for column in columns]
        texts = []
        for each, is_braceless in zip(spelt, braceless, strict=True):
            text = separator.join([null if cell is None else cell for cell in each])
            texts.append(text.replace("{", "").replace("}", "") if is_braceless else text)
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
