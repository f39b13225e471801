"""Formats that one pattern describes: `lines`, `regex` and `combined`."""

import re
from collections.abc import Sequence
from itertools import repeat
from operator import contains

from headrace.errors import SetAside
from headrace.rows import Column
from headrace.runtime.deadline import match_each
from headrace_harvester.parse.formats.base import Context, Fields, Format, merged, places


class Lines(Format):
    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = merged([Column("message", "text")], columns)
        places(self.columns, ["message"])

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        return Fields([texts] * len(self.columns), are_texts=True)


def groups_by_column(
    pattern: re.Pattern[str], texts: Sequence[str], wanted: Sequence[int], complaint: str
) -> Fields:
    # One call over a whole chunk would be faster, but could match across two records.
    found, runaways = match_each(pattern.search, texts)
    faults = {}
    if None in found:
        mismatch = SetAside("no_match", complaint)
        faults = {at: mismatch for at, match in enumerate(found) if match is None}
        slow = SetAside("too_slow", "the pattern backtracks too long: simplify its repeats")
        faults |= dict.fromkeys(runaways, slow)
    groups = list(zip(*map(re.Match.groups, filter(None, found)), strict=True))
    return Fields([groups[place] if groups else () for place in wanted], faults, are_texts=True)


class Regex(Format):
    def __init__(self, columns: Sequence[Column], pattern: re.Pattern[str]) -> None:
        names = list(pattern.groupindex)
        renamed = {column.origin for column in columns} - {column.name for column in columns}
        self.columns = merged([Column(n, "text") for n in names if n not in renamed], columns)
        self._pattern = pattern
        self._places = [pattern.groupindex[names[at]] - 1 for at in places(self.columns, names)]

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        return groups_by_column(self._pattern, texts, self._places, "does not match PATTERN")


def _combined(quoted: str, word: str) -> re.Pattern[str]:
    # A user may hold spaces only after the ident "-". Else a field in front would shift the rest.
    return re.compile(
        rf"""^([^ ]++)\ (?:-|([^ ]++))\ (?:-|((?(2)[^ \[]++|[^\[]+?)))\ \[([^\]]++)\]
        \ "(?:-"|(?:([A-Z]++)\ |)((?(5){word}|{quoted}))(?(5)\ (HTTP/[0-9.]++))")
        \ (?:([0-9]{{3}})|-)\ (?:([0-9]++)|-)
        (?:\ "(?:-"|({quoted})")\ "(?:-"|({quoted})"))?(?:\ ++(.++)?)?$""",
        re.VERBOSE | re.DOTALL,
    )


class Combined(Format):
    """Apache's and nginx's access log. A request that is not three words stays whole in `path`."""

    BUILT_IN = (
        Column("remote_addr", "text"),
        Column("ident", "text"),
        Column("remote_user", "text"),
        Column("timestamp", "timestamp", format="%d/%b/%Y:%H:%M:%S %z"),
        Column("method", "text"),
        Column("path", "text"),
        Column("protocol", "text"),
        Column("status", "int"),
        Column("bytes", "int"),
        Column("referer", "text"),
        Column("user_agent", "text"),
        Column("trailing_fields", "text"),
    )
    _EXACT = _combined(r'(?:[^"\\]++|\\.)*+', r'(?:[^"\\ ]++|\\.)++')
    _WITHOUT_ESCAPES = _combined(r'[^"]*+', r'[^" ]++')

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = merged(self.BUILT_IN, columns)
        self._places = places(self.columns, [column.name for column in self.BUILT_IN])

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        pattern = self._EXACT if any(map(contains, texts, repeat("\\"))) else self._WITHOUT_ESCAPES
        complaint = "is not in the common or combined log format"
        return groups_by_column(pattern, texts, self._places, complaint)
