"""Rows in the form that each server reads fastest. A batch is cheap to send between processes."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

from headrace.rows import Cells, Column
from headrace.rows.columns import NUMBER_ARRAYS
from headrace.sql.binary import CopyBinary
from headrace.sql.spelling import Text, Texts, as_texts

_COPY_NULL = "\\N"
_COPY_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_COPY_UNESCAPES = {escape: character for character, escape in _COPY_ESCAPES.items()}
_FREE_TEXT = ("text", "json", "text[]")
_MARKS = "\x1f", "\x1e"


@dataclass(frozen=True)
class CopyText:
    """The text format of PostgreSQL's COPY."""

    count: int
    data: bytes

    @classmethod
    def of(cls, columns: Sequence[Column], cells: Cells) -> Self:
        fields = map(_copy_fields, columns, as_texts(columns, cells))
        lines = list(map("\t".join, zip(*fields, strict=True)))
        return cls(len(lines), "\n".join([*lines, ""]).encode())

    @classmethod
    def join(cls, columns: Sequence[Column], parts: Sequence[Self]) -> Self:
        return cls(sum(part.count for part in parts), b"".join(part.data for part in parts))

    def cells(self) -> Texts:
        lines = self.data.decode().split("\n")[:-1]
        return list(
            zip(*([_copy_cell(f) for f in line.split("\t")] for line in lines), strict=True)
        )


def _copy_fields(column: Column, cells: Sequence[Text]) -> Sequence[str]:
    fields = cast(Sequence[str], cells)
    try:
        text, has_null = "".join(fields), False
    except TypeError:
        text, has_null = "".join(filter(None, fields)), True
    if column.kind in _FREE_TEXT:
        for character, escape in _COPY_ESCAPES.items():
            if character in text:
                fields = [field and field.replace(character, escape) for field in fields]
    return [_COPY_NULL if field is None else field for field in fields] if has_null else fields


def _copy_cell(field: str) -> Text:
    if "\\" not in field:
        return field
    return None if field == _COPY_NULL else re.sub(r"\\.", lambda m: _COPY_UNESCAPES[m[0]], field)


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


Batch = CopyText | CopyBinary | JoinedText
Form = type[Batch]


def join(form: Form, columns: Sequence[Column], parts: Sequence[Batch]) -> Batch:
    """Rows are best encoded a few at a time, while they are in the processor's cache."""
    return form.join(columns, parts)  # type: ignore[arg-type]
