"""Formats that one pattern describes: `lines` and `regex`."""

import re
from collections.abc import Sequence
from itertools import repeat
from operator import contains
from typing import Any

from headrace.errors import SetAside
from headrace.rows import Column
from headrace.runtime.deadline import match_each
from headrace_harvester.parse.formats.base import Context, Fields, Format, merged, places
from headrace_harvester.parse.formats.colours import ESCAPE, without_colours


class Lines(Format):
    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = merged([Column("message", "text")], columns)
        places(self.columns, ["message"])

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        return Fields([texts] * len(self.columns), are_texts=True)


class Regex(Format):
    def __init__(self, columns: Sequence[Column], pattern: re.Pattern[str]) -> None:
        names = list(pattern.groupindex)
        renamed = {column.origin for column in columns} - {column.name for column in columns}
        self.columns = merged([Column(n, "text") for n in names if n not in renamed], columns)
        self._pattern = pattern
        self._places = [pattern.groupindex[names[at]] - 1 for at in places(self.columns, names)]
        kinds = zip(self._places, self.columns, strict=True)
        self._typed = {place for place, column in kinds if column.kind != "text"}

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
        groups: list[Sequence[Any]] = list(
            zip(*map(re.Match.groups, filter(None, found)), strict=True)
        )
        for place in self._typed if has_colours and groups else ():
            groups[place] = [text and without_colours(text) for text in groups[place]]
        values = [groups[place] if groups else () for place in self._places]
        return Fields(values, faults, are_texts=True)

    def _search(self, text: str) -> re.Match[str] | None:
        """Who writes a pattern does not see the colour codes."""
        return self._pattern.search(text) or self._pattern.search(without_colours(text))
