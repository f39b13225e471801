"""A kind of log: how to read it, and what tells it from the kinds that need another route."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from headrace.suggest import Guess
from headrace_harvester.parse.formats.base import EXTRA, SOURCE_COLUMNS, STREAM_COLUMNS

MOST = 0.9  # of a log's lines show a part of its layout
ENOUGH = 0.8  # of its records load, or it gets a format that takes more

# What follows a record's first line in Java, Python, PHP, .NET and Node.js.
_TRACE = (
    r"Traceback |Caused by|During handling |The above exception |Stack trace:|#\d+ "
    r"|[\w.$]*(?:Error|Exception)(?::|$)"
)
CONTINUES = re.compile(rf"\s|{_TRACE}")
TRACES = Guess("record_start", rf"(?!\s|$|{_TRACE})", "A stack trace joins the line before it.")
_IN_A_TRACE = re.compile(r'\s+(?:at \S.*[:(]|File ".*", line \d)')
# No field of a pattern can be called so.
RESERVED = frozenset(
    ("timestamp", "unmatched", *(each.name for each in (*SOURCE_COLUMNS, *STREAM_COLUMNS, EXTRA)))
)


@dataclass(frozen=True)
class Kind:
    title: str  # a name for the route, where the files' names give none
    guesses: Sequence[Guess]  # the keys that split records and find their fields
    columns: Mapping[str, object] = field(default_factory=dict)  # those that are no guess
    # The fields whose types are guessed from their values.
    is_open: Callable[[str], bool] = lambda name: False
    # Where records name their own fields: those that most have, and how the time is written.
    fields: frozenset[str] = frozenset()
    time: Hashable = None
    has_local_time: bool = True  # or may have, so that the zone is to be looked into

    @property
    def keys(self) -> dict[str, object]:
        return {str(each.key): each.value for each in self.guesses}

    @property
    def signature(self) -> Hashable:
        """Logs can share a route only if this is equal."""
        return repr(self.keys), self.time


def for_containers(kind: Kind, lines: Sequence[str]) -> Kind:
    """One stream may hold another log, all of whose lines RECORD_START would join to one record."""
    start = kind.keys.get("record_start")
    if kind.keys["format"] not in ("regex", "grok") or not isinstance(start, str):
        return kind
    if all(map(re.compile(start).match, first_lines(lines))):
        return kind
    return replace(kind, guesses=[TRACES if e.key == TRACES.key else e for e in kind.guesses])


def share(test: Callable[[str], object], lines: Sequence[str]) -> float:
    return sum(bool(test(line)) for line in lines) / max(len(lines), 1)


def first_lines(lines: Sequence[str]) -> list[str]:
    """Without those that look like the rest of a record."""
    return [line for line in lines if not CONTINUES.match(line)]


def has_traces(lines: Sequence[str]) -> bool:
    return any(map(_IN_A_TRACE.match, lines))
