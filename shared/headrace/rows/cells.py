"""Columns of raw values to columns of cells."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial, reduce
from operator import iadd
from typing import Any, TypeVar

import orjson

from headrace.documents.paths import has_nulls
from headrace.errors import SetAside, quote
from headrace.rows import values
from headrace.rows.columns import NUMBER_ARRAYS, Column, Kind
from headrace.rows.digits import TEXTS, types_of
from headrace.rows.epochs import EPOCHS, PLAUSIBLE, moment_of, plain_epochs
from headrace.rows.jsontext import JsonValues, json_text
from headrace.rows.notation import USUAL, Notation
from headrace.rows.numerals import TWO_READINGS
from headrace.rows.timestamps import (
    Clock,
    Repeats,
    Twice,
    day_reader,
    plain_iso,
    reader,
)

Cell = str | int | values.Numbers | None
Cells = Sequence[Sequence[Cell]]
Item = TypeVar("Item")
# Given a record's position and a column's name, says which moment a repeated time is, if it knows.
Choose = Callable[[int, str, Twice], datetime | None]

CONVERSION_REASONS = ("not_json", "too_deep", "missing_value", "bad_value", "bad_timestamp")

_AS_THEY_ARE: dict[Kind, Callable[[Any], Cell]] = {
    "text": values.to_text,
    "json": json_text,
    "text[]": values.to_texts,
}
_BY_NOTATION: dict[Kind, Callable[[Any, Notation], Cell]] = {
    "int": values.to_int,
    "float": values.to_float,
    "decimal": values.to_decimal,
    "bool": values.to_bool,
    "int[]": values.to_ints,
    "float[]": values.to_floats,
}
_NULL = type(None)
_SAMPLE = 64  # if so many values all differ, few of those after them will repeat
_NUMBER_TYPES: dict[str, set[type]] = {"int": {int, _NULL}, "float": {int, float, _NULL}}
# By the type, and by whether 2.500 is two and a half.
_PLAIN_NUMBERS = {
    (kind, trusts_point): re.compile(rf"(?:{guard}{pattern}\n)*+")
    for kind, pattern in values.PLAIN.items()
    for trusts_point, guard in ((True, ""), (False, rf"(?!{TWO_READINGS}\n)"))
}
_FIRST_KEY, _END_OF_KEYS = (f"{moment_of(each):%Y}" for each in (PLAUSIBLE.start, PLAUSIBLE.stop))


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
    types: Sequence[set[type]] = (),
    choose: Choose | None = None,
) -> Rows:
    """Type `raw`, which has the values of each column. None is a missing value.

    A SetAside among the values is one that does not fit, for the reason that it gives.
    `types` promises for each column that its values have no others, which spares a look at them.
    `choose` is asked about each time that came twice, if the clock does not decide it.
    """
    refused: dict[int, SetAside] = {}
    repeats: dict[str, Repeats] = {}
    nulled: dict[str, list[int]] = {}
    cells = []
    for column, column_values, found in zip(columns, raw, types or map(types_of, raw), strict=True):
        faults: dict[int, SetAside] = {}
        converted = _convert_column(column, column_values, found, clock, notation, faults)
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
        if column.key and column.kind == "timestamp" and column.format not in EPOCHS:
            faults |= _never_set(converted, column_values)
        if faults and not column.strict:
            # A time that came twice does fit, and the records around it may yet decide it.
            nulled[column.name] = [at for at in faults if at not in repeated]
            faults = {at: fault for at, fault in faults.items() if at in repeated}
        if (column.key or column.required) and has_nulls(converted):
            missing = SetAside("missing_value", f"{column.origin} is missing")
            faults = {at: missing for at, cell in enumerate(converted) if cell is None} | faults
        for at, fault in faults.items():
            if at not in refused:
                refused[at] = SetAside(fault.reason, f"column {column.name}: {fault.detail}")
        cells.append(converted)
    everything = range(len(raw[0]))
    counts = Counter(name for name, each in nulled.items() for at in each if at not in refused)
    if not refused:
        return Rows(cells, everything, refused, repeats, counts)
    kept = [at for at in everything if at not in refused]
    return Rows(pick(cells, kept), kept, refused, repeats, counts)


def pick(cells: Sequence[Sequence[Item]], positions: Sequence[int]) -> list[Sequence[Item]]:
    return [[column[at] for at in positions] for column in cells]


def _never_set(times: Sequence[Any], raw: Sequence[Any]) -> dict[int, SetAside]:
    """A clock that was never set starts at the same time after each boot, which is no key."""
    present = list(filter(None, times))
    if not present or (min(present) >= _FIRST_KEY and max(present) < _END_OF_KEYS):
        return {}
    why = "is not between 1980 and 2199, as a key must be: the clock may never have been set"
    return {
        at: SetAside("bad_timestamp", f"{quote(raw[at])} {why}")
        for at, time in enumerate(times)
        if time and not _FIRST_KEY <= time < _END_OF_KEYS
    }


def _convert_column(
    column: Column,
    raw: Sequence[Any],
    types: set[type],
    clock: Clock,
    notation: Notation,
    faults: dict[int, SetAside],
) -> Sequence[Cell]:
    kind = column.kind
    if types is not TEXTS and any(issubclass(each, SetAside) for each in types):
        faults |= {at: value for at, value in enumerate(raw) if isinstance(value, SetAside)}
        raw = [None if at in faults else value for at, value in enumerate(raw)]
        types = types_of(raw)
    if notation.has_stand_ins and kind not in _AS_THEY_ARE:
        raw, types = list(map(notation.blanked, raw)), types | {_NULL}
    if not raw or (raw[0] is None and raw.count(None) == len(raw)):
        return raw
    if kind in ("timestamp", "date"):
        return _times(column, raw, types, clock, notation, faults)
    if cells := _at_once(kind, raw, types, notation):
        return cells
    if kind in _AS_THEY_ARE:
        return _each(_AS_THEY_ARE[kind], raw, faults)
    converter = _BY_NOTATION[kind]

    def typed(value: Any) -> Cell:
        return converter(value, notation)

    if types <= TEXTS and (cells := _by_distinct(partial(_each, typed), raw)):
        return cells
    return _each(typed, raw, faults)


def _times(
    column: Column,
    raw: Sequence[Any],
    types: set[type],
    clock: Clock,
    notation: Notation,
    faults: dict[int, SetAside],
) -> Sequence[Cell]:
    name, is_day = column.format, column.kind == "date"

    def read(some: Sequence[Any], faults: dict[int, SetAside]) -> Sequence[str | None]:
        if is_day:
            return spell(_each(day_reader(name, clock, notation), some, faults))
        plain = name == "iso" and _around_nulls(partial(plain_iso, zone=clock.zone), some)
        return spell(plain or _each(reader(name, clock, notation), some, faults))

    are_ticks = types <= {int, _NULL} and name in EPOCHS and not is_day
    if are_ticks and (whole := _around_nulls(partial(plain_epochs, name), raw)):
        return whole
    return (types <= TEXTS and _by_distinct(read, raw)) or read(raw, faults)


def _around_nulls(
    at_once: Callable[[Sequence[Any]], list[Any] | None], raw: Sequence[Any]
) -> list[Any] | None:
    if all(raw):
        return at_once(raw)
    present = [value for value in raw if value is not None]
    if not (converted := present and at_once(present)):
        return None
    remaining = iter(converted)
    return [None if value is None else next(remaining) for value in raw]


def _by_distinct(
    read: Callable[[Sequence[Any], dict[int, SetAside]], Sequence[Cell]], texts: Sequence[Any]
) -> Sequence[Cell] | None:
    """Each text is read once, however often it comes. None if few repeat, or if one is bad."""
    if len(set(texts[:_SAMPLE])) == _SAMPLE or len(distinct := list(set(texts))) * 2 >= len(texts):
        return None
    bad: dict[int, SetAside] = {}
    cells = dict(zip(distinct, read(distinct, bad), strict=True))
    return None if bad else list(map(cells.__getitem__, texts))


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


def _at_once(
    kind: Kind, raw: Sequence[Any], types: set[type], notation: Notation
) -> Sequence[Cell] | None:
    """The cells of a column whose values all have their type already, or None if some do not."""
    if kind == "json":
        if (texts := JsonValues.of(raw).texts) and _NULL in types:
            return [None if text == "null" else text for text in texts]
        return texts
    if types <= TEXTS:
        if pattern := _PLAIN_NUMBERS.get((kind, notation.trusts_point)):
            present = raw if all(raw) else [text for text in raw if text is not None]
            lines = "\n".join(present) + "\n"
            plain = lines.count("\n") == len(present) and pattern.fullmatch(lines)
            return raw if plain else None
        return raw if kind == "text" else None
    if kind == "text[]":
        return values.plain_texts(raw) if types == {list} else None
    if kind in _NUMBER_TYPES:
        return spell(raw) if _are_numbers(kind, raw, types) else None
    if kind in NUMBER_ARRAYS and types <= {list, _NULL} and not notation.has_stand_ins:
        elements = reduce(iadd, filter(None, raw), list[Any]())  # faster than `chain`
        return raw if _are_numbers(kind[:-2], elements, types_of(elements)) else None
    return None


def _are_numbers(kind: str, raw: Sequence[Any], types: set[type]) -> bool:
    if not types <= _NUMBER_TYPES[kind]:
        return False
    if int not in types:
        return True
    present = [number for number in raw if number is not None] if _NULL in types else raw
    return bool(
        values.INT_RANGE.start <= min(present, default=0)
        and max(present, default=0) < values.INT_RANGE.stop
    )


def spell(scalars: Sequence[Any]) -> Sequence[str | None]:
    """Numbers, days or moments as text, in one call for them all."""
    joined = orjson.dumps(scalars).decode()[1:-1]
    if "n" in joined:  # only null has this letter
        return [None if cell == "null" else cell for cell in joined.replace('"', "").split(",")]
    return joined[1:-1].split('","') if joined.startswith('"') else joined.split(",")
