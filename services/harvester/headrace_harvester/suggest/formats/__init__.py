"""Which formats a log's lines are in. The strictest is asked first, and `lines` takes any."""

from collections.abc import Iterator, Sequence

from headrace.suggest import Guess
from headrace_harvester.suggest.formats import access, general, keyed, known, syslog, tables, zeek
from headrace_harvester.suggest.formats.kind import TRACES, Kind, for_containers, has_traces

LINES = Kind(
    "lines", [Guess("format", "lines", "The sample shows no format, so a line is a text.")]
)
_WITH_TRACES = Kind("lines", [*LINES.guesses, TRACES])

_RECOGNISERS = (
    *(zeek.log, tables.w3c, keyed.json, known.layout, access.log, syslog.log, keyed.logfmt),
    *(tables.with_header, general.with_level, tables.without_header, general.with_time),
    general.without_time,
)


def kinds_of(lines: Sequence[str], *, is_wrapped: bool) -> Iterator[Kind]:
    """The likeliest first. The lines have no colour codes, and none is blank."""
    for kind in filter(None, (recognise(lines) for recognise in _RECOGNISERS if lines)):
        yield for_containers(kind, lines) if is_wrapped else kind
    if has_traces(lines):
        yield _WITH_TRACES
    yield LINES
