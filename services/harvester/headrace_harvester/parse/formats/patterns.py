"""Formats that one pattern describes: `lines` and `regex`."""

import re
from collections.abc import Sequence
from itertools import repeat
from operator import contains
from typing import Any

from headrace.documents.records import Table
from headrace.errors import SetAside
from headrace.rows import Column
from headrace.rows.mapping import Mapping, Options
from headrace.runtime.deadline import match_each
from headrace_harvester.parse.formats.base import Context, Fields, Format, merged, only, sound
from headrace_harvester.parse.formats.colours import ESCAPE, without_colours


class Lines(Format):
    vocabulary = only(["message"])

    def __init__(self, columns: Sequence[Column], options: Options) -> None:
        super().__init__(merged([Column("message", "text")], columns), options)

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        return Fields(Table({"message": texts}, positions=range(len(texts)), are_texts=True))


class Regex(Format):
    def __init__(
        self, columns: Sequence[Column], options: Options, pattern: re.Pattern[str]
    ) -> None:
        self.vocabulary, self._pattern = only(pattern.groupindex), pattern
        given, groups = Mapping(columns, self.vocabulary), dict(pattern.groupindex)
        read = {name for path in given.fields for name in path.whole.keys_in(groups)}
        renamed = read - {column.name for column in columns}
        own = [Column(name, "text") for name in groups if name not in renamed]
        super().__init__(merged(own, columns), options)
        typed = (p for each in given.sources if each.kind != "text" for p in each.paths)
        self._typed = {n for path in typed if not path.reserved for n in path.whole.keys_in(groups)}

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        # One call over a whole chunk would be faster, but could match across two records.
        has_colours = any(map(contains, texts, repeat(ESCAPE)))
        found, runaways = match_each(self._search if has_colours else self._pattern.search, texts)
        faults = {}
        if None in found:
            mismatch = SetAside("no_match", "does not match PATTERN")
            faults = {at: mismatch for at, match in enumerate(found) if match is None}
            slow = SetAside("too_slow", "the pattern backtracks too long: simplify its repeats")
            faults |= dict.fromkeys(runaways, slow)
        groups = list(zip(*map(re.Match.groups, filter(None, found)), strict=True))
        fields: dict[str, Sequence[Any]] = {
            name: groups[number - 1] if groups else ()
            for name, number in self._pattern.groupindex.items()
        }
        for name in self._typed if has_colours else ():
            fields[name] = [text and without_colours(text) for text in fields[name]]
        return Fields(Table(fields, positions=sound(texts, faults), are_texts=True), faults)

    def _search(self, text: str) -> re.Match[str] | None:
        """Who writes a pattern does not see the colour codes."""
        return self._pattern.search(text) or self._pattern.search(without_colours(text))
