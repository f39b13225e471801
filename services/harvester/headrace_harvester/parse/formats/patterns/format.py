"""The format that a list of patterns makes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import repeat
from operator import contains
from typing import Any

from headrace.documents.records import Table, at_positions
from headrace.errors import SetAside
from headrace.rows import Column
from headrace.rows.mapping import Mapping, Options
from headrace.rows.timestamps import reader
from headrace_harvester.parse.formats.base import Context, Fields, Format, merged
from headrace_harvester.parse.formats.colours import ESCAPE, without_colours
from headrace_harvester.parse.formats.patterns.choices import Choice, Choices, Matches
from headrace_harvester.parse.formats.patterns.progress import mismatches


class Patterned(Format):
    def __init__(self, columns: Sequence[Column], options: Options, choices: Choices) -> None:
        self.vocabulary, self._choices = choices.vocabulary, choices
        given = Mapping(columns, self.vocabulary.offering(options.reserved))
        named = {column.name for column in columns}
        read = self._read_by(given, lambda _: True)
        own = [c for name, c in choices.columns.items() if name not in read or c.name in named]
        super().__init__(merged(own, map(self._with_time_format, columns)), options)
        self._typed = self._read_by(given, lambda kind: kind != "text")
        self._typed |= {name for name, each in choices.columns.items() if each.kind != "text"}
        whole = self._read_by(given, lambda kind: kind != "json" and not kind.endswith("[]"))
        self._lists = {n for n, each in choices.columns.items() if each.kind.endswith("[]")} - whole
        self._are_texts = not any(c.kind.endswith("[]") for c in choices.columns.values())

    def _read_by(self, mapping: Mapping, has_kind: Callable[[str], bool]) -> set[str]:
        fields = self._choices.fields
        names: dict[str, Any] = self._choices.columns | fields
        paths = (path for each in mapping.sources if has_kind(each.kind) for path in each.paths)
        return {fields.get(n, n) for p in paths if not p.reserved for n in p.whole.keys_in(names)}

    def _with_time_format(self, column: Column) -> Column:
        """A time that names no format has the one in which the pattern says that it is written."""
        own = self._choices.columns.get(self._choices.fields.get(column.origin, column.origin))
        if own and column.kind in ("timestamp", "date") and column.format == "iso":
            return replace(column, format=own.format)
        return column

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        has_colours = any(map(contains, texts, repeat(ESCAPE)))
        left: Sequence[int] = range(len(texts))
        parts: list[Matches] = []
        faults: dict[int, SetAside] = {}
        for choice in self._choices.each:
            # Who writes a pattern does not see the colour codes.
            for seen in (texts, list(map(without_colours, texts))) if has_colours else (texts,):
                found = self._match(choice, at_positions(seen, left), context, has_colours)
                faults |= {left[at]: fault for at, fault in found.faults.items()}
                parts.append(Matches(at_positions(left, found.positions), found.fields))
                if len(found.positions) == len(left):
                    left = range(0)
                else:
                    left = sorted(set(left).difference(parts[-1].positions, faults))
        faults |= zip(
            left, mismatches(self._choices.courses, at_positions(texts, left)), strict=True
        )
        every = self._joined([part for part in parts if part.positions])
        fields = every.fields | {c: every.fields[name] for c, name in self._choices.fields.items()}
        return Fields(Table(fields, positions=every.positions, are_texts=self._are_texts), faults)

    def _match(
        self, choice: Choice, texts: Sequence[str], context: Context, has_colours: bool
    ) -> Matches:
        found = choice.match(texts) if texts else Matches((), {})
        fields = found.fields
        for name in self._typed & fields.keys() if has_colours else ():
            fields[name] = [without_colours(v) if type(v) is str else v for v in fields[name]]
        for name in self._lists & fields.keys():
            if choice.columns[name].kind.endswith("[]"):
                fields[name] = choice.listed(name, fields[name])
        for name in fields.keys() & self._typed:
            if (written := choice.columns[name].format) != self._choices.columns[name].format:
                fields[name] = _as_iso(fields[name], reader(written, context.clock))
        return found

    def _joined(self, parts: Sequence[Matches]) -> Matches:
        """In the records' order, with NULL for the fields that their own pattern lacks."""
        fields: dict[str, Sequence[Any]] = {}
        if len(parts) == 1:
            [part] = parts
            nulls = [None] * len(part.positions)
            return Matches(
                part.positions, dict.fromkeys(self._choices.columns, nulls) | part.fields
            )
        positions = [at for part in parts for at in part.positions]
        order = sorted(range(len(positions)), key=positions.__getitem__)
        for name in self._choices.columns:
            values: list[Any] = []
            for part in parts:
                values += part.fields.get(name) or [None] * len(part.positions)
            fields[name] = at_positions(values, order)
        return Matches(sorted(positions), fields)


def _as_iso(
    times: Sequence[str | None], read: Callable[[str], datetime | None]
) -> list[str | None]:
    """A column has one format. A time that cannot be read stays, for the column to refuse."""
    spelt: dict[str | None, str] = {}
    for time in filter(None, set(times)):
        with suppress(SetAside):
            if moment := read(time):
                spelt[time] = moment.isoformat()
    return list(map(spelt.get, times, times))
