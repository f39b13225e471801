"""The access logs of Apache and nginx, and of the many servers that imitate them."""

import calendar
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, repeat
from operator import contains, not_
from typing import Any

from headrace.documents.records import Table, at_positions
from headrace.errors import SetAside
from headrace.rows import Column
from headrace.rows.mapping import Options
from headrace_harvester.parse.formats.base import (
    CR_ALONE,
    Context,
    Fields,
    Format,
    merged,
    only,
    sound,
)
from headrace_harvester.parse.formats.patterns.progress import Course, mismatches
from headrace_harvester.parse.formats.patterns.steps import Step


def _line(client: str, time: str, quoted: str, word: str, rest: str) -> str:
    # A user may hold spaces only after the ident "-". Else a field in front would shift the rest.
    return rf"""({client})\ (?:-|(?!-\ )([^ ]++))\ (?:-|((?(2)[^ \[]++|(?!-\ )[^\[]+?)))\ {time}
        \ "(?:-"|(?:([A-Z]++)\ |)((?(5){word}|{quoted}))(?(5)\ (HTTP/[0-9.]++))")
        \ (?:([0-9]{{3}})|-)\ (?:([0-9]++)|-)
        (?:\ "(?:-"|({quoted})")\ "(?:-"|({quoted})")|)(?:\ ++({rest}++)?|)"""


_REGULAR = _line(r"[^ ]++(?<!,)", r"\[([^\]]++)\]", r'[^"]*+', r'[^" ]++', r"[^\r\n]")
# The last group takes all from the first line that is not regular, so that nothing is searched.
_REGULAR_LINES = re.compile(rf"{_REGULAR}\n|(.+)", re.VERBOSE | re.DOTALL)
_ANY = re.compile(
    _line(
        r"[^ ]++(?:(?<=,)\ [^ ]++)*+",  # X-Forwarded-For is a list
        r"\[?((?<=\[)[^\]]++|[0-9]{4}-[0-9-]{5}T[^ ]++)\]?",
        r'(?:[^"\\]++|\\.)*+',
        r'(?:[^"\\ ]++|\\.)++',
        ".",
    ),
    re.VERBOSE | re.DOTALL,
)
# An address without a port could as well be the client, with a proxy after it.
_VIRTUAL_HOST = re.compile(
    r"""((?:[\w.*-]++|\[[0-9A-Fa-f:.]++\]):[0-9]++
    |(?=[0-9.-]*+[^\W\d])[\w.*-]++(?=\ [\w-]*+[.:,]))\ """,
    re.VERBOSE,
)
_NEXT_LINE = re.compile(r'\r[^"\r]++"[^"\r]*+" [0-9]{3} ')
_TIME = re.compile(
    r"([0-9]{1,2})/([A-Za-z]{3})/([0-9]{4})[: ]([0-9:.,]++) ?+([+-][0-9:]++|[A-Z]*+)"
)
_STRANGE = "is not a common or combined log line (for another layout, use nginx or apache)"
_QUOTED = r'(?:[^"\\]++|\\.)*+'
# The usual line, step by step, to say where another leaves it.
_COURSE = Course(
    [
        *(Step(r"[^ ]++(?:(?<=,) [^ ]++)*+", "the client"), Step.of(" ")),
        *(Step("[^ ]++", "the ident"), Step.of(" ")),
        *(Step(r"(?>(?<=- )(?!- )[^\[]+?(?= \[)|[^ \[]++)", "the user"), Step.of(" [")),
        *(Step(r"[^\]]++", "the time"), Step.of('] "')),
        *(Step(_QUOTED, "the request"), Step.of('" ')),
        *(Step("(?:[0-9]{3}|-)", "the status"), Step.of(" ")),
        Step("(?:[0-9]++|-)", "the size"),
        Step(r"(?: |\Z)", "a space or the end of the line"),
    ]
)
ISO_TIME = "time_iso8601"  # as nginx names it
_MONTHS = {name.lower(): f"{number:02}" for number, name in enumerate(calendar.month_abbr) if name}


class Combined(Format):
    """A request that is not three words stays whole in `path`."""

    BUILT_IN = (
        Column("remote_addr", "text"),
        Column("ident", "text"),
        Column("remote_user", "text"),
        Column("timestamp", "timestamp"),
        Column("method", "text"),
        Column("path", "text"),
        Column("protocol", "text"),
        Column("status", "int"),
        Column("bytes", "int"),
        Column("referer", "text"),
        Column("user_agent", "text"),
        Column("trailing_fields", "text"),
    )
    FIELDS = (*(column.name for column in BUILT_IN), "vhost")
    vocabulary = only([*FIELDS, ISO_TIME])

    def __init__(self, columns: Sequence[Column], options: Options) -> None:
        super().__init__(list(map(_with_iso_time, merged(self.BUILT_IN, columns))), options)
        self._reads_vhost = any(path.whole.keys_in({"vhost": None}) for path in self.mapping.fields)

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        faults: dict[int, SetAside] = {}
        if not (fields := regular_fields(texts)):
            fields, faults = self._irregular_fields(texts)
        named = dict(zip(self.FIELDS, fields, strict=False))
        if ISO_TIME in self.mapping.names:
            written = named.get("timestamp", ())
            times = {time: _as_iso(time) for time in set(written)}
            named[ISO_TIME] = list(map(times.__getitem__, written))
        return Fields(Table(named, positions=sound(texts, faults), are_texts=True), faults)

    def _irregular_fields(
        self, texts: Sequence[str]
    ) -> tuple[list[Sequence[Any]], dict[int, SetAside]]:
        several = [at for at, text in enumerate(texts) if "\r" in text and _NEXT_LINE.search(text)]
        faults = dict.fromkeys(several, SetAside("no_match", CR_ALONE))
        single = sound(texts, faults)
        rows = list(map(self._read, at_positions(texts, single)))
        strange = list(compress(single, map(not_, rows)))
        found = mismatches([_COURSE], at_positions(texts, strange), _STRANGE)
        faults |= zip(strange, found, strict=True)
        return list(zip(*filter(None, rows), strict=True)), faults

    def _read(self, text: str) -> tuple[str | None, ...] | None:
        if match := _ANY.fullmatch(text):
            return *match.groups(), None
        if (front := _VIRTUAL_HOST.match(text)) and (match := _ANY.fullmatch(text, front.end())):
            *fields, rest = match.groups()
            if not self._reads_vhost:
                rest = " ".join(filter(None, (rest, f"vhost={front[1]}")))
            return *fields, rest, front[1]
        return None


def regular_fields(texts: Sequence[str]) -> list[Sequence[Any]] | None:
    """Each field of all the lines in one call, or None if any of them is not regular."""
    lines = "\n".join([*texts, ""])
    if "\\" in lines or any(map(contains, texts, repeat("\n"))):
        return None
    # Before the groups of each match stands the text since the last one, which is empty.
    parts, step = _REGULAR_LINES.split(lines), _REGULAR_LINES.groups + 1
    # A match ends with a line, so with as many matches as lines, none has run into the next.
    if not texts or len(parts) != step * len(texts) + 1 or parts[-2]:
        return None
    return [parts[group::step] for group in range(1, step)]  # the last, all None, is `vhost`


def _with_iso_time(column: Column) -> Column:
    """A time column that names no format takes the log's time, however that is spelt."""
    if column.kind not in ("timestamp", "date") or column.format != "iso" or column.constant:
        return column
    origins = tuple(ISO_TIME if each == "timestamp" else each for each in column.origins)
    return replace(column, source=origins) if ISO_TIME in origins else column


def _as_iso(time: str) -> str:
    """`10/Oct/2000:13:55:36 -0700` in ISO's spelling. Any other time stays as it is."""
    if (match := _TIME.fullmatch(time)) and (month := _MONTHS.get(match[2].lower())):
        day, _, year, clock, zone = match.groups()
        return f"{year}-{month}-{day:0>2}T{clock}{' ' if zone.isalpha() else ''}{zone}"
    return time
