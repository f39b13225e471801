"""A grok expression, and the fields that it gives."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from typing import Any

from headrace.rows import Column
from headrace_harvester.parse.formats.patterns.choices import reconciled
from headrace_harvester.parse.formats.patterns.expressions import Expression
from headrace_harvester.parse.formats.patterns.grok.translation import Capture, translate

UNMATCHED = "unmatched"
# For a field that COLUMNS makes a time, which takes a date filter in Logstash.
_TIME_FORMATS = {
    "HTTPDATE": "%d/%b/%Y:%H:%M:%S %z",
    "HAPROXYDATE": "%d/%b/%Y:%H:%M:%S.%f",
    "SYSLOGTIMESTAMP": "%b %d %H:%M:%S",
    "DATESTAMP_RFC2822": "%a, %d %b %Y %H:%M:%S %z",
    "DATESTAMP_OTHER": "%a %b %d %H:%M:%S %Z %Y",
    "DATESTAMP_EVENTLOG": "%Y%m%d%H%M%S",
    "CATALINA_DATESTAMP": "%b %d, %Y %I:%M:%S %p",
    "BIND9_TIMESTAMP": "%d-%b-%Y %H:%M:%S.%f",
}


class Grok(Expression):
    """As in Logstash, an empty field has no value, and one that matches twice is a list."""

    def __init__(self, text: str, definitions: Mapping[str, str]) -> None:
        """Raises `ValueError`."""
        pattern, captures = translate(text, definitions)
        if not captures:
            raise ValueError("has no field: name one as in %{WORD:name} or (?<name>...)")
        super().__init__(pattern, {group: each.field for group, each in captures.items()})
        self._groups: dict[str, list[str]] = {}
        for group, capture in captures.items():
            self._groups.setdefault(capture.field, []).append(group)
        if UNMATCHED in self._groups:
            raise ValueError(f"has the field {UNMATCHED}, which is for the text outside the match")
        self.columns = {
            field: _column([captures[group] for group in groups])
            for field, groups in self._groups.items()
        } | {UNMATCHED: Column(UNMATCHED, "text")}

    def _fields(self, matches: Sequence[re.Match[str]]) -> dict[str, Sequence[Any]]:
        groups, fields = super()._fields(matches), dict[str, Sequence[Any]]()
        for field, names in self._groups.items():
            values = groups[names[0]]
            if names[1:]:
                found = [
                    list(filter(None, row)) for row in zip(*map(groups.get, names), strict=True)
                ]
                is_list = self.columns[field].kind.endswith("[]")
                values = [(each if is_list else each[0]) if each else None for each in found]
            elif not all(values) and "" in values:
                values = [each or None for each in values]
            fields[field] = values
        is_whole = [match.string for match in matches] == list(map(re.Match.group, matches))
        return fields | {
            UNMATCHED: [None] * len(matches) if is_whole else list(map(_rest, matches))
        }


def _rest(match: re.Match[str]) -> str | None:
    around = match.string[: match.start()].strip(), match.string[match.end() :].strip()
    return " … ".join(filter(None, around)) or None


def _column(captures: Sequence[Capture]) -> Column:
    name = re.sub(r"[.\s]+", "_", captures[0].field).lstrip("@_")
    column = reduce(
        reconciled,
        (Column(name, each.kind, format=_TIME_FORMATS.get(each.name, "iso")) for each in captures),
    )
    if all(one.excludes(other) for one, other in combinations(captures, 2)):
        return column
    kind: Any = f"{'text' if column.kind == 'bool' else column.kind}[]"
    return replace(column, kind=kind)
