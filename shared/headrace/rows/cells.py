"""Columns of raw values to columns of cells."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import Any, TypeVar

import orjson

from headrace.errors import SetAside
from headrace.rows import values
from headrace.rows.columns import NUMBER_ARRAYS, Column, Kind
from headrace.rows.jsontext import json_text
from headrace.rows.notation import USUAL, Notation
from headrace.rows.timestamps import (
    EPOCHS,
    Clock,
    Repeats,
    Twice,
    moment_of,
    plain_epochs,
    plain_iso,
    reader,
)

Cell = str | int | values.Numbers | None
Cells = Sequence[Sequence[Cell]]
Item = TypeVar("Item")
# Given a record's position and a column's name, says which moment a repeated time is, if it knows.
Choose = Callable[[int, str, Twice], datetime | None]

CONVERSION_REASONS = ("not_json", "too_deep", "missing_value", "bad_value", "bad_timestamp")

_CONVERTERS: dict[Kind, Callable[[Any], Cell]] = {
    "text": values.to_text,
    "int": values.to_int,
    "float": values.to_float,
    "bool": values.to_bool,
    "json": json_text,
    "text[]": values.to_texts,
    "int[]": values.to_ints,
    "float[]": values.to_floats,
}
_NULL = type(None)
_TEXTS: set[type] = {str, _NULL}
_NUMBER_TYPES: dict[str, set[type]] = {"int": {int, _NULL}, "float": {int, float, _NULL}}
_PLAIN_NUMBERS = {
    "int": re.compile(r"(?:-?[0-9]{1,18}\n)*+"),
    "float": re.compile(r"(?:-?[0-9]{1,20}(?:\.[0-9]{1,20})?\n)*+"),
}


@dataclass
class Rows:
    """The outcome for a batch of records, which are known by their positions in it."""

    cells: list[Sequence[Cell]]  # a sequence for each column, of the kept records alone
    kept: Sequence[int]
    refused: dict[int, SetAside]
    repeats: dict[str, Repeats] = field(default_factory=dict)  # by column, of all the records
    # By column, the values of kept records that did not fit, and are NULL since it is not strict.
    nulled: Counter[str] = field(default_factory=Counter)


def convert(
    columns: Sequence[Column],
    raw: Sequence[Sequence[Any]],
    clock: Clock,
    *,
    notation: Notation = USUAL,
    are_texts: bool = False,
    choose: Choose | None = None,
) -> Rows:
    """Type `raw`, which has the values of each column. None is a missing value.

    `are_texts` promises that each value is a text or None, which spares a look at them all.
    `choose` is asked about each time that came twice, if the clock does not decide it.
    """
    refused: dict[int, SetAside] = {}
    repeats: dict[str, Repeats] = {}
    cells = []
    for column, column_values in zip(columns, raw, strict=True):
        faults: dict[int, SetAside] = {}
        types = _TEXTS if are_texts else set(map(type, column_values))
        converted = _convert_column(column, column_values, types, clock, faults)
        if repeated := {at: each for at, each in faults.items() if isinstance(each, Twice)}:
            moments = {
                at: moment_of(cell) for at, cell in enumerate(converted) if type(cell) is str
            }
            for at, time in repeated.items():
                moment = time.settle(*clock.span(at))
                if moment := moment or (choose(at, column.name, time) if choose else None):
                    moments[at] = moment
                    del faults[at]
            converted = spell(list(map(moments.get, range(len(converted)))))
            repeats[column.name] = Repeats(moments, repeated)
        if (column.key or column.required) and None in converted:
            missing = SetAside("missing_value", f"{column.origin} is missing")
            faults = {at: missing for at, cell in enumerate(converted) if cell is None} | faults
        for at, fault in faults.items():
            if at not in refused:
                refused[at] = SetAside(fault.reason, f"column {column.name}: {fault.detail}")
        cells.append(converted)
    everything = range(len(raw[0]))
    if not refused:
        return Rows(cells, everything, refused, repeats)
    kept = [at for at in everything if at not in refused]
    return Rows(pick(cells, kept), kept, refused, repeats)


def pick(cells: Sequence[Sequence[Item]], positions: Sequence[int]) -> list[Sequence[Item]]:
    return [[column[at] for at in positions] for column in cells]


def _convert_column(
    column: Column, raw: Sequence[Any], types: set[type], clock: Clock, faults: dict[int, SetAside]
) -> Sequence[Cell]:
    if not raw or types <= {_NULL}:
        return raw
    if column.kind != "timestamp":
        return _at_once(column.kind, raw, types) or _each(_CONVERTERS[column.kind], raw, faults)
    if types == {int} and column.format in EPOCHS and (whole := plain_epochs(column.format, raw)):
        return whole
    if types <= _TEXTS and len(distinct := list(set(raw))) * 2 < len(raw):
        bad: dict[int, SetAside] = {}
        moments = _moments(column.format, distinct, clock, bad)
        if not bad:
            return list(map(dict(zip(distinct, spell(moments), strict=True)).__getitem__, raw))
    return spell(_moments(column.format, raw, clock, faults))


def _moments(name: str, raw: Sequence[Any], clock: Clock, faults: dict[int, SetAside]) -> list[Any]:
    plain = plain_iso(raw, clock.zone) if name == "iso" else None
    return plain or _each(reader(name, clock), raw, faults)


def _each(
    converter: Callable[[Any], Any], raw: Sequence[Any], faults: dict[int, SetAside]
) -> list[Any]:
    converted = []
    for at, value in enumerate(raw):
        try:
            converted.append(None if value is None else converter(value))
        except SetAside as fault:
            faults[at] = fault.with_traceback(None)
            converted.append(None)
    return converted


def _at_once(kind: Kind, raw: Sequence[Any], types: set[type]) -> Sequence[Cell] | None:
    """The cells of a column whose values all have their type already, or None if some do not."""
    if types <= _TEXTS:
        if kind in _PLAIN_NUMBERS:
            present = [text for text in raw if text is not None] if _NULL in types else raw
            lines = "\n".join(present) + "\n"
            plain = lines.count("\n") == len(present) and _PLAIN_NUMBERS[kind].fullmatch(lines)
            return raw if plain else None
        return raw if kind == "text" else None
    if kind == "json" and types == {dict}:
        with suppress(orjson.JSONEncodeError):
            return list(map(bytes.decode, map(orjson.dumps, raw)))
    if kind in _NUMBER_TYPES:
        return spell(raw) if _are_numbers(kind, raw, types) else None
    if kind in NUMBER_ARRAYS and types == {list}:
        elements = list(chain.from_iterable(raw))
        return raw if _are_numbers(kind[:-2], elements, set(map(type, elements))) else None
    return None


def _are_numbers(kind: str, raw: Sequence[Any], types: set[type]) -> bool:
    if not types <= _NUMBER_TYPES[kind]:
        return False
    if int not in types:
        return True
    present = [number for number in raw if number is not None] if _NULL in types else raw
    return bool(values.INT_RANGE.start <= min(present) and max(present) < values.INT_RANGE.stop)


def spell(scalars: Sequence[Any]) -> Sequence[str | None]:
    """Numbers or moments as text, in one call for them all."""
    joined = orjson.dumps(scalars).decode()[1:-1].replace('"', "")
    cells = joined.split(",")
    return [None if cell == "null" else cell for cell in cells] if "null" in joined else cells
