"""Records to rows, for the writer and the harvester: select, read each column, convert.

A mapping is compiled once, and works on a batch of records a column at a time. No record makes
it raise: each ends as a row, a refusal or a skip, under its position in the batch.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from headrace.documents.paths import ABSENT, Blocked
from headrace.documents.records import Records, at_positions
from headrace.documents.syntax import PAYLOAD, RECEIVED, VALUE, Vocabulary
from headrace.errors import SetAside, quote
from headrace.rows.cells import Choose, Rows, convert, pick
from headrace.rows.columns import Column
from headrace.rows.digits import TEXTS, needs_digits, types_of
from headrace.rows.jsontext import JsonValues, parse_json
from headrace.rows.notation import USUAL, Notation
from headrace.rows.selection import Filter, Selection, select
from headrace.rows.sources import Source, Values, names_of
from headrace.rows.timestamps import Clock, Repeats, Twice

Item = TypeVar("Item")
_CONTENT = (None, PAYLOAD, VALUE)  # where the paths start that read a record itself


class Options(NamedTuple):
    """What the settings say about a mapping, besides its columns."""

    filters: Sequence[Filter] = ()
    notation: Notation = USUAL
    added: Sequence[Column] = ()  # which a format puts after its own
    reserved: tuple[str, ...] = ()  # names that columns may read besides the format's


NO_OPTIONS = Options()


@dataclass
class Reading:
    """The raw values of some records, by column."""

    records: Records
    raw: list[Sequence[Any]]
    types: list[set[type]]  # a column's values have no others
    spelt_floats: bool


class Mapping:
    """The constructor raises `ValueError`, which names each column that cannot be filled."""

    def __init__(
        self, columns: Sequence[Column], vocabulary: Vocabulary, options: Options = NO_OPTIONS
    ) -> None:
        self.options, vocabulary = options, vocabulary.offering(options.reserved)
        self.filters, self.notation = options.filters, options.notation
        self.columns = [replace(c, format="us") if c.origin == RECEIVED else c for c in columns]
        self.sources: list[Source] = []
        problems = []
        for column in columns:
            try:
                self.sources.append(source := Source(column, vocabulary))
                if column.constant and (fault := self._misfit(column, source.constant)):
                    problems.append(fault.detail)
            except ValueError as error:
                problems.append(f"column {quote(column.name)}: {error}")
        if problems:
            raise ValueError("; ".join(problems))
        self.fields = [path for each in self.sources for path in each.paths if not path.reserved]
        tested = (path for each in self.filters for path in each.condition.paths)
        self.tested_fields = [path for path in tested if not path.reserved]
        self.names = list(dict.fromkeys(names_of([*self.fields, *self.tested_fields])))
        self.keeps_rest = any(each.is_rest for each in self.sources)
        self.loses_nothing = self.keeps_rest or any(
            each.reserved & {PAYLOAD, VALUE} and each.kind in ("json", "text")
            for each in self.sources
        )
        self.lenient = [column.name for column in columns if not column.strict]
        # The columns that have a record's content, of which it must fill at least one.
        self._content = [
            at
            for at, source in enumerate(self.sources)
            if not columns[at].key and any(p.reserved in _CONTENT for p in source.paths)
        ]

    def _misfit(self, column: Column, constant: object) -> SetAside | None:
        return convert([column], [[constant]], Clock(), notation=self.notation).refused.get(0)

    def select(self, records: Records) -> Selection:
        return select(records, self.filters, self.notation)

    def read(self, records: Records) -> Reading:
        found = [Values(()) if each.is_rest else each.values(records) for each in self.sources]
        raw = [self._raw(*each, records) for each in zip(self.sources, found, strict=True)]
        if self.keeps_rest:
            read = [each for values in found for each in values.read]
            whole = dict.fromkeys(path for path, some in read if some is None)
            partly = [each for each in read if each[0] not in whole]
            rest = records.rest([*whole.items(), *partly])
            raw = [rest if s.is_rest else each for s, each in zip(self.sources, raw, strict=True)]
        types = []
        for at, (source, values) in enumerate(zip(self.sources, found, strict=True)):
            are_texts = records.are_texts and source.gives_texts and not values.faults
            types.append(TEXTS if are_texts else types_of(raw[at]))
            if source.kind == "json":
                raw[at] = JsonValues(raw[at])
        return Reading(records, raw, types, any(each.spelt_floats for each in found))

    def _raw(self, source: Source, found: Values, records: Records) -> Sequence[Any]:
        values = found.values
        if source.kind == "json" and source.choices and not records.has_types:
            values = list(map(_as_json, values))
        if found.faults:
            values = list(values)
            for at, fault in found.faults.items():
                if not isinstance(fault, Blocked):
                    values[at] = fault
                elif fault.is_container or not self._keeps(fault):
                    values[at] = fault.fault
        return values

    def _keeps(self, blocked: Blocked) -> bool:
        """A plain value has no fields, so NULL is true. But the value itself must not be lost."""
        place = blocked.path.steps[: blocked.depth]
        return self.loses_nothing or any(path.steps == place for path in self.fields)

    def needs_digits(self, reading: Reading, texts: Iterable[bytes]) -> bool:
        """Whether the JSON in `texts` must be read again, with its numbers as they were sent."""
        read = [at for at, source in enumerate(self.sources) if source.choices]
        columns, raw = at_positions(self.columns, read), at_positions(reading.raw, read)
        types = at_positions(reading.types, read)
        return reading.spelt_floats or needs_digits(columns, raw, texts, types)

    def convert(
        self,
        reading: Reading,
        clock: Clock,
        choose: Choose | None = None,
        notation: Notation | None = None,
    ) -> Rows:
        """`clock` and `choose` know a record by its position in the batch, as the result does."""
        places = reading.records.positions
        is_whole = places == range(len(places))
        if (written_at := clock.written_at) and not is_whole:
            clock = replace(clock, written_at=lambda at: written_at(places[at]))

        def by_place(at: int, column: str, time: Twice) -> datetime | None:
            return choose(places[at], column, time) if choose else None

        rows = convert(
            self.columns,
            reading.raw,
            clock,
            notation=notation or self.notation,
            types=reading.types,
            choose=by_place,
        )
        if empty := self._empty(reading) - rows.refused.keys():
            kept = [row for row, at in enumerate(rows.kept) if at not in empty]
            rows.cells, rows.kept = pick(rows.cells, kept), at_positions(rows.kept, kept)
            rows.refused |= dict.fromkeys(empty, self._nothing_to_store())
        if not is_whole:
            rows.kept = at_positions(places, rows.kept)
            rows.refused = _moved(rows.refused.items(), places)
            for name, (moments, repeated) in rows.repeats.items():
                rows.repeats[name] = Repeats(
                    _moved(moments.items(), places), _moved(repeated.items(), places)
                )
        return rows

    def _empty(self, reading: Reading) -> set[int]:
        """The records that would give a row of NULLs, which hides that the mapping does not fit."""
        if self.loses_nothing or not self._content:
            return set()
        # A value shows that a field is there, unless it may have come from the topic or the like.
        columns = [reading.raw[at] for at in self._content if not self.sources[at].reserved]
        if any(map(all, columns)):
            return set()
        empty: Sequence[int] = range(len(reading.records))
        for values in columns:
            empty = [at for at in empty if values[at] is None]
        for path in (path for at in self._content for path in self.sources[at].paths):
            if empty and path.reserved in _CONTENT:  # a field that holds null is there
                found = reading.records.only(empty).find(path, ABSENT).values
                empty = [at for at, value in zip(empty, found, strict=True) if value is ABSENT]
        return set(empty)

    def _nothing_to_store(self) -> SetAside:
        paths = [p for at in self._content for p in self.sources[at].paths if not p.reserved]
        names = ", ".join(map(str, paths[:5])) + ", …" * (len(paths) > 5)
        advice = "mend COLUMNS, keep other fields with @rest, or leave such records out with SELECT"
        return SetAside("missing_value", f"has none of the mapped fields ({names}): {advice}")


def _moved(items: Iterable[tuple[int, Item]], places: Sequence[int]) -> dict[int, Item]:
    return {places[at]: item for at, item in items}


def _as_json(value: Any) -> Any:
    """In a column of type json, text that is JSON is stored as such, and other text as a string."""
    with suppress(SetAside):
        return parse_json(value.encode(), exact=True) if isinstance(value, str) else value
    return value
