"""The binary format of PostgreSQL's COPY. The server reads arrays of numbers far faster in it."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, groupby, repeat
from operator import iadd
from typing import Any, NamedTuple, Self

from headrace.documents.paths import has_nulls
from headrace.rows import Cells, Column, Kind
from headrace.rows.epochs import microseconds_of, moment_of
from headrace.rows.values import Numbers
from headrace.sql.spelling import Texts, as_texts

START, END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_NULL = b"\xff" * 4
_YEAR_2000 = 946_684_800 * 10**6  # from which PostgreSQL counts its microseconds
_JSONB_VERSION = b"\1"
_LENGTH = struct.Struct("!i")
_INT, _FLOAT = struct.Struct("!q"), struct.Struct("!d")
# Dimensions, whether it has NULLs, the elements' type, their number, and the first index.
_ARRAY_HEAD = struct.Struct("!5i")
_ELEMENTS = {"int[]": (20, _INT), "float[]": (701, _FLOAT)}

_NUMBERS: dict[Kind, tuple[struct.Struct, Callable[[Any], float]]] = {
    "int": (_INT, int),
    "float": (_FLOAT, float),
    "timestamp": (_INT, lambda cell: microseconds_of(cell) - _YEAR_2000),
}
_WRITERS: dict[Kind, Callable[[Any], bytes]] = {
    "text": str.encode,
    "int": lambda cell: _write_number("int", cell),
    "float": lambda cell: _write_number("float", cell),
    "bool": lambda cell: bytes([cell == "true"]),
    "timestamp": lambda cell: _write_number("timestamp", cell),
    "json": lambda cell: _JSONB_VERSION + cell.encode(),
    "int[]": lambda cell: _write_array("int[]", cell),
    "float[]": lambda cell: _write_array("float[]", cell),
}
_READERS: dict[Kind, Callable[[bytes], Any]] = {
    "text": bytes.decode,
    "int": lambda field: str(*_INT.unpack(field)),
    "float": lambda field: repr(*_FLOAT.unpack(field)),
    "bool": lambda field: "true" if field[0] else "false",
    "timestamp": lambda field: moment_of(_INT.unpack(field)[0] + _YEAR_2000).isoformat(),
    "json": lambda field: field[1:].decode(),
    "int[]": lambda field: _read_array(_INT, field),
    "float[]": lambda field: _read_array(_FLOAT, field),
}


class _Even(NamedTuple):
    """A field that has one size in every row."""

    layout: str  # for `struct`
    values: list[Iterable[Any]]  # for each place in the layout, row by row


@dataclass(frozen=True)
class CopyBinary:
    """Rows without `START` and `END`. Only columns of exactly our own types can read them."""

    count: int
    data: bytes
    columns: Sequence[Column]

    @staticmethod
    def suits(columns: Sequence[Column]) -> bool:
        """Without an array of numbers, text costs us less than it costs the server."""
        kinds = {column.kind for column in columns}
        return kinds <= _WRITERS.keys() and not kinds.isdisjoint(_ELEMENTS)

    @classmethod
    def of(cls, columns: Sequence[Column], cells: Cells) -> Self:
        """Neighbouring fields whose sizes are the same in every row are packed in one call."""
        widths = _Even("h", [repeat(len(columns), count := len(cells[0]))])
        pairs = zip(columns, cells, strict=True)
        fields = (_even_fields(c.kind, each) or _fields(c.kind, each) for c, each in pairs)
        parts: list[Iterable[bytes]] = []
        for form, neighbours in groupby([widths, *fields], type):
            some: list[Any] = list(neighbours)
            parts += [_packed(some)] if form is _Even else some
        return cls(count, b"".join(chain.from_iterable(zip(*parts, strict=True))), columns)

    @classmethod
    def join(cls, columns: Sequence[Column], parts: Sequence[Self]) -> Self:
        return cls(sum(p.count for p in parts), b"".join(p.data for p in parts), columns)

    def cells(self) -> Texts:
        at, cells = 0, [list[Any]() for _ in self.columns]
        for _ in range(self.count):
            at += 2
            for column, each in zip(self.columns, cells, strict=True):
                field, at = _field_at(self.data, at)
                each.append(None if field is None else _READERS[column.kind](field))
        return as_texts(self.columns, cells)


def _fields(kind: Kind, cells: Sequence[Any]) -> list[bytes]:
    write, length = _WRITERS[kind], _LENGTH.pack
    return [_NULL if cell is None else length(len(data := write(cell))) + data for cell in cells]


def _even_fields(kind: Kind, cells: Sequence[Any]) -> _Even | None:
    """None unless all of these cells take the same room."""
    if not cells or has_nulls(cells):
        return None
    if kind in _NUMBERS:
        layout, number = _NUMBERS[kind]
        return _Even(f"i{layout.format[1:]}", [repeat(8), map(number, cells)])
    if len(set(map(len, cells))) > 1:
        return None
    if kind in _ELEMENTS:
        return _even_arrays(kind, cells)
    size, *others = set(map(len, fields := list(map(_WRITERS[kind], cells))))
    return None if others else _Even(f"i{size}s", [repeat(size), fields])


def _even_arrays(kind: Kind, arrays: Sequence[Numbers]) -> _Even | None:
    """Arrays of one length share their head, unless an element is NULL."""
    if has_nulls(numbers := reduce(iadd, arrays, list[Any]())):
        return None
    model = _write_array(kind, [0] * (length := len(arrays[0])))
    head = _LENGTH.pack(len(model)) + model[: _ARRAY_HEAD.size]
    layout = f"{len(head)}s" + f"i{_ELEMENTS[kind][1].format[1:]}" * length
    elements = (each for at in range(length) for each in (repeat(8), numbers[at::length]))
    return _Even(layout, [repeat(head, len(arrays)), *elements])


def _packed(fields: Iterable[_Even]) -> Iterator[bytes]:
    layouts, values = zip(*fields, strict=True)
    return map(struct.Struct("!" + "".join(layouts)).pack, *chain.from_iterable(values))


def _write_number(kind: Kind, cell: Any) -> bytes:
    layout, number = _NUMBERS[kind]
    return layout.pack(number(cell))


def _write_array(kind: Kind, numbers: Numbers) -> bytes:
    element_type, layout = _ELEMENTS[kind]
    head, size = (
        _ARRAY_HEAD.pack(1, None in numbers, element_type, len(numbers), 1),
        _LENGTH.pack(8),
    )
    return head + b"".join([_NULL if n is None else size + layout.pack(n) for n in numbers])


def _read_array(layout: struct.Struct, data: bytes) -> Numbers:
    at, numbers = _ARRAY_HEAD.size, []
    while at < len(data):
        field, at = _field_at(data, at)
        numbers.append(None if field is None else layout.unpack(field)[0])
    return numbers


def _field_at(data: bytes, at: int) -> tuple[bytes | None, int]:
    """Its content, and the position after it."""
    [length], start = _LENGTH.unpack_from(data, at), at + _LENGTH.size
    return (None, start) if length < 0 else (data[start : start + length], start + length)
