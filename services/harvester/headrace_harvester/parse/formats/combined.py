"""The access logs of Apache and nginx, and of the many servers that imitate them."""

import calendar
import re
from collections.abc import Sequence
from itertools import repeat
from operator import contains
from typing import Any

from headrace.errors import SetAside
from headrace.rows import Column
from headrace_harvester.parse.formats.base import (
    CR_ALONE,
    Context,
    Fields,
    Format,
    each,
    merged,
    places,
)


def _line(client: str, time: str, quoted: str, word: str, rest: str) -> re.Pattern[str]:
    # A user may hold spaces only after the ident "-". Else a field in front would shift the rest.
    return re.compile(
        rf"""({client})\ (?:-|([^ ]++))\ (?:-|((?(2)[^ \[]++|(?!-\ )[^\[]+?)))\ {time}
        \ "(?:-"|(?:([A-Z]++)\ |)((?(5){word}|{quoted}))(?(5)\ (HTTP/[0-9.]++))")
        \ (?:([0-9]{{3}})|-)\ (?:([0-9]++)|-)
        (?:\ "(?:-"|({quoted})")\ "(?:-"|({quoted})"))?(?:\ ++({rest}++)?)?""",
        re.VERBOSE | re.DOTALL,
    )


REGULAR = _line(r"[^ ]++(?<!,)", r"\[([^\]]++)\]", r'[^"]*+', r'[^" ]++', r"[^\r]")
_ANY = _line(
    r"[^ ]++(?:(?<=,)\ [^ ]++)*+",  # X-Forwarded-For is a list
    r"\[?((?<=\[)[^\]]++|[0-9]{4}-[0-9-]{5}T[^ ]++)\]?",
    r'(?:[^"\\]++|\\.)*+',
    r'(?:[^"\\ ]++|\\.)++',
    ".",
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

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = merged(self.BUILT_IN, columns)
        self._places = places(self.columns, self.FIELDS)
        self._reads_vhost = self.FIELDS.index("vhost") in self._places

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        has_escapes = any(map(contains, texts, repeat("\\")))
        found = [] if has_escapes else list(filter(None, map(REGULAR.fullmatch, texts)))
        fields: list[Sequence[Any]]
        if len(found) == len(texts):
            faults: dict[int, SetAside] = {}
            fields = [*zip(*map(re.Match.groups, found), strict=True), [None] * len(found)]
        else:
            rows, faults = each(self._read, texts)
            fields = list(zip(*rows, strict=True))
        if len(faults) == len(texts):
            return Fields([()] * len(self.columns), faults)
        values = [fields[place] for place in self._places]
        for at, column in enumerate(self.columns):
            if column.kind in ("timestamp", "date") and column.format == "iso":
                times = {time: time and _as_iso(time) for time in set(values[at])}
                values[at] = list(map(times.__getitem__, values[at]))
        return Fields(values, faults, are_texts=True)

    def _read(self, text: str) -> tuple[str | None, ...]:
        if _NEXT_LINE.search(text):
            raise SetAside("no_match", CR_ALONE)
        if match := _ANY.fullmatch(text):
            return *match.groups(), None
        if (front := _VIRTUAL_HOST.match(text)) and (match := _ANY.fullmatch(text, front.end())):
            *fields, rest = match.groups()
            if not self._reads_vhost:
                rest = " ".join(filter(None, (rest, f"vhost={front[1]}")))
            return *fields, rest, front[1]
        advice = "use the format regex for a layout of your own"
        raise SetAside("no_match", f"is not in the common or combined log format: {advice}")


def _as_iso(time: str) -> str:
    """`10/Oct/2000:13:55:36 -0700` in ISO's spelling. Any other time stays as it is."""
    if (match := _TIME.fullmatch(time)) and (month := _MONTHS.get(match[2].lower())):
        day, _, year, clock, zone = match.groups()
        return f"{year}-{month}-{day:0>2}T{clock}{' ' if zone.isalpha() else ''}{zone}"
    return time
