"""The text format of PostgreSQL's COPY, which suits columns of any type."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, cast

from headrace.rows import Cells, Column
from headrace.sql.spelling import Text, Texts, as_texts

_NULL = "\\N"
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_UNESCAPES = {escape: character for character, escape in _ESCAPES.items()}
_FREE_TEXT = ("text", "json", "text[]")


@dataclass(frozen=True)
class CopyText:
    count: int
    data: bytes

    @classmethod
    def of(cls, columns: Sequence[Column], cells: Cells) -> Self:
        """The rows start as copies of a model, which has the tabs and each constant column."""
        model, varying = [""], {}
        for column, texts in zip(columns, as_texts(columns, cells), strict=True):
            if _is_constant(texts):
                model[-1] += _fields(column, texts[:1])[0] + "\t"
            else:
                varying[len(model)] = _fields(column, texts)
                model += ["", "\t"]
        model[-1] = model[-1][:-1] + "\n"
        parts = model * (count := len(cells[0]))
        for place, fields in varying.items():
            parts[place :: len(model)] = fields
        return cls(count, "".join(parts).encode())

    @classmethod
    def join(cls, columns: Sequence[Column], parts: Sequence[Self]) -> Self:
        return cls(sum(part.count for part in parts), b"".join(part.data for part in parts))

    def cells(self) -> Texts:
        lines = self.data.decode().split("\n")[:-1]
        return list(zip(*([_cell(f) for f in line.split("\t")] for line in lines), strict=True))


def _is_constant(cells: Sequence[Text]) -> bool:
    """To count is quick only where the cells are one object, so three are looked at first."""
    is_likely = bool(cells) and cells[0] is cells[len(cells) // 2] is cells[-1]
    return is_likely and cells.count(cells[0]) == len(cells)


def _fields(column: Column, cells: Sequence[Text]) -> Sequence[str]:
    fields = cast(Sequence[str], cells)
    try:
        text, has_null = "".join(fields), False
    except TypeError:
        text, has_null = "".join(filter(None, fields)), True
    if column.kind in _FREE_TEXT:
        for character, escape in _ESCAPES.items():
            if character in text:
                fields = [field and field.replace(character, escape) for field in fields]
    return [_NULL if field is None else field for field in fields] if has_null else fields


def _cell(field: str) -> Text:
    if "\\" not in field:
        return field
    return None if field == _NULL else re.sub(r"\\.", lambda m: _UNESCAPES[m[0]], field)
