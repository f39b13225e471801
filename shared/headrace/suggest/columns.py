"""From sample records to a `COLUMNS` that reads them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from typing import Any

from headrace.csv.names import can_name_a_column
from headrace.rows import Kind, Notation
from headrace.rows.notation import USUAL
from headrace.suggest.fields import Field, fields_of
from headrace.suggest.kinds import decimal_mark, guess_kind, has_two_readings
from headrace.suggest.names import unique_name, words
from headrace.suggest.proposals import Guess
from headrace.suggest.secrets import is_secret, shown
from headrace.suggest.times import TimeGuess, guess_time

MOST_COLUMNS = 100  # the commonest fields; the others are left to `@rest`
TIME = "timestamp"  # KEEP and a new table's partitions go by the column of this name

_OWN_TIME = re.compile(r"t|ts|tst|time|timestamp|datetime|date|time_stamp|date_time|asctime")
_TIME_OF_DAY = re.compile(r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[AP]M)?")


@dataclass(frozen=True)
class ColumnGuess:
    name: str
    kind: Kind
    source: str  # a path or a template
    values: Sequence[Any]  # one for each record, and None where it has none
    evidence: str
    doubt: str = ""
    time: TimeGuess | None = None

    def guess(self, **options: object) -> Guess:
        """As a key of the route. `options` are added to the definition, or replace a part of it."""
        definition: dict[str, object] = {"type": self.kind}
        if self.source != self.name:
            definition["from"] = self.source
        if self.time and self.time.format != "iso":
            definition["format"] = self.time.format
        definition |= options
        value = definition if len(definition) > 1 else definition["type"]
        return Guess(("columns", self.name), value, self.evidence, self.doubt)


@dataclass(frozen=True)
class Columns:
    time: ColumnGuess | None  # the record's own, which is named `timestamp`
    others: list[ColumnGuess]
    settings: list[Guess]  # the route's `timezone` and `decimal`, where the columns need them

    @property
    def guesses(self) -> list[Guess]:
        return [*self.settings, *(each.guess() for each in [self.time, *self.others] if each)]


def guess_columns(
    records: Sequence[Any],
    *,
    taken: Collection[str] = (),
    zone: tzinfo = UTC,
    notation: Notation = USUAL,
    are_measures: bool = False,
) -> Columns:
    """The records are dicts, of texts or of JSON's values. `taken` are names that no column gets.

    `zone` and `notation` are the user's. The caller adds `@rest`, for the fields with no column.
    """
    found = list(fields_of(records))
    commonest = {f.keys for f in sorted(found, key=lambda f: -len(f.present))[:MOST_COLUMNS]}
    fields = [each for each in found if each.keys in commonest]
    mark = notation.decimal or decimal_mark(value for each in fields for value in each.values)
    marked = replace(notation, decimal=mark)
    columns = [_column(each, zone, marked, are_measures) for each in fields]
    columns = _with_day_and_time_joined(columns, zone, notation)
    time = max((each for each in columns if each.time), key=_claim_to_be_the_time, default=None)
    names, others = {*taken, TIME}, []
    for each in (each for each in columns if each is not time):
        names.add(name := column_name(each.name, names))
        others.append(replace(each, name=name))
    zones = [each.time.zone for each in [time, *others] if each and each.time and each.time.zone]
    settings = sorted(zones, key=lambda guess: not guess.evidence)[:1]
    numbers = (
        v for each in others if each.kind in ("int", "float", "decimal") for v in each.values
    )
    if mark and not notation.decimal and (mark == "," or any(map(has_two_readings, numbers))):
        settings.append(Guess("decimal", mark, f"Numbers such as 2{mark}5 show the decimal mark."))
    return Columns(time and replace(time, name=TIME), others, settings)


def column_name(text: str, taken: Collection[str]) -> str:
    name = unique_name(text, taken, "field")
    return name if can_name_a_column(name) else unique_name(f"{name}_value", taken)


def _column(field: Field, zone: tzinfo, notation: Notation, are_measures: bool) -> ColumnGuess:
    name, present = " ".join(field.keys), field.present
    if time := guess_time(name, present, zone, notation):
        kind: Kind = time.kind
        what, doubt = time.evidence, time.doubt
    else:
        kind, what, doubt = guess_kind(name, present, notation, are_measures=are_measures)
        if kind == "text":
            doubt = _word_among_times(name, present, zone, notation) or doubt
    if is_secret(name):
        doubt = "this may be a secret, and it is stored like any other field"
    evidence = _evidence(name, what, field.values, notation)
    return ColumnGuess(name, kind, field.path, field.values, evidence, doubt, time)


def _word_among_times(name: str, values: Sequence[Any], zone: tzinfo, notation: Notation) -> str:
    """A report ends with a total, which has a word in place of the day, and doubles each sum."""
    odd = [each for each in values if not re.search("[0-9]", str(each))]
    if not odd or len(odd) * 2 >= len(values):
        return ""
    absent = set(map(str, odd))
    if not guess_time(name, [each for each in values if str(each) not in absent], zone, notation):
        return ""
    return f"most are times, but not {shown(name, odd[0])}: if that is a total's row, skip it"


def _evidence(name: str, what: str, values: Sequence[Any], notation: Notation) -> str:
    present = [each for each in values if each is not None and not notation.is_null(each)]
    share = f"{len(present):,} of {len(values):,}" if len(present) < len(values) else "all"
    example = f", such as {shown(name, present[0])}" if present else ""
    return f"In {share} records: {what}{example}."


def _with_day_and_time_joined(
    columns: list[ColumnGuess], zone: tzinfo, notation: Notation
) -> list[ColumnGuess]:
    """A day in one field and the time of day in another are one moment."""
    for day in (each for each in columns if each.kind == "date"):
        for clock in (each for each in columns if each.kind == "text"):
            pairs = list(zip(day.values, clock.values, strict=True))
            if all(one and _TIME_OF_DAY.fullmatch(str(other)) for one, other in pairs):
                values = [f"{one} {other}" for one, other in pairs]
                if time := guess_time(TIME, values, zone, notation):
                    source = f"{{{day.source}}} {{{clock.source}}}"
                    evidence = _evidence(TIME, time.evidence, values, notation)
                    both = ColumnGuess(TIME, time.kind, source, values, evidence, time.doubt, time)
                    return [both, *(c for c in columns if c is not day and c is not clock)]
    return columns


def _claim_to_be_the_time(column: ColumnGuess) -> tuple[bool, bool, bool, int]:
    assert column.time
    is_named_so = bool(_OWN_TIME.fullmatch("_".join(words(column.name))))
    moments = column.time.moments
    is_in_all = len(moments) * 10 >= len(column.values) * 9
    return column.kind == "timestamp", is_in_all, is_named_so, min(len(set(moments)), 2)
