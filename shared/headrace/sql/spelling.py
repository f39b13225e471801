"""Cells as SQL reads them from text. Only arrays of numbers and epochs are not that already."""

from collections.abc import Sequence
from typing import Any

import orjson

from headrace.rows import Cells, Column
from headrace.rows.cells import spell
from headrace.rows.columns import NUMBER_ARRAYS
from headrace.rows.timestamps import moment_of

Text = str | None
Texts = Sequence[Sequence[Text]]


def as_texts(columns: Sequence[Column], cells: Cells) -> Texts:
    return [_as_texts(column, each) for column, each in zip(columns, cells, strict=True)]


def _as_texts(column: Column, cells: Sequence[Any]) -> Sequence[Text]:
    if column.kind in NUMBER_ARRAYS:
        return _arrays(cells)
    if column.kind == "timestamp" and int in set(map(type, cells)):
        return spell([cell and moment_of(cell) for cell in cells])
    return cells


def _arrays(cells: Sequence[Any]) -> Sequence[Text]:
    if set(map(type, cells)) != {list}:
        return [_arrays([cell])[0] if isinstance(cell, list) else cell for cell in cells]
    joined = orjson.dumps(cells)[2:-2].replace(b"],[", b"} {")
    return f"{{{joined.decode()}}}".split(" ")
