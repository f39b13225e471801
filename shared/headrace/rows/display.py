"""Cells back to values, for `parse` to print."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import orjson

from headrace.rows.cells import Cells
from headrace.rows.columns import Column, Kind
from headrace.rows.epochs import moment_of

_ELEMENT = re.compile(r'"((?:[^"\\]|\\.)*)"|null', re.DOTALL)


def _read_text_array(cell: str) -> list[str | None]:
    quoted = (element[1] for element in _ELEMENT.finditer(cell))
    return [text and re.sub(r"\\(.)", r"\1", text) for text in quoted]


_READERS: dict[Kind, Callable[[Any], object]] = {
    "int": int,
    "float": float,
    "decimal": orjson.Fragment,
    "bool": "true".__eq__,
    "timestamp": moment_of,
    "json": orjson.Fragment,
    "text[]": _read_text_array,
}


def typed_records(columns: Sequence[Column], cells: Cells) -> Iterator[tuple[object, ...]]:
    """The rows as the table would hold them, for `print_records`."""
    typed = (
        [None if cell is None else read(cell) for cell in column_cells]
        if (read := _READERS.get(column.kind))
        else column_cells
        for column, column_cells in zip(columns, cells, strict=True)
    )
    return zip(*typed, strict=True)
