"""Syslog: RFC 3164, RFC 5424, and the two layouts that rsyslog writes to files."""

import re
from collections.abc import Sequence
from functools import cache

from headrace.errors import SetAside
from headrace.rows import Clock, Column, timestamps
from headrace_harvester.parse.formats.base import Context, Fields, Format, each, merged, places

_TRADITIONAL = re.compile(
    r"""(?:<([0-9]{1,3})>)?
    (?:([A-Za-z]{3}\ ++[0-9]{1,2}\ [0-9:]{8})(\.[0-9]{1,6})?|([0-9]{4}-[0-9-]{5}T[^ ]++))
    (?:\ ++([^ \[]++)(?<!:))?
    (?:\ ++([^ :\[]++(?::[^ :\[]++)*+)(?:\[([^\]]*+)\])?:(?![^ ]))?
    (?:\ (.*))?""",
    re.VERBOSE | re.DOTALL,
)
_FIELD = r"\ (?:-(?![^ ])|([^ ]++))"
_RFC_5424 = re.compile(
    rf"""<([0-9]{{1,3}})>1{_FIELD * 5}
    \ (?:-|((?:\[(?:[^\]"]++|"(?:[^"\\]++|\\.)*+")*+\])++))(?:\ \ufeff?(.*))?""",
    re.VERBOSE | re.DOTALL,
)


class Syslog(Format):
    BUILT_IN = (
        Column("timestamp", "timestamp"),
        Column("facility", "int"),
        Column("severity", "int"),
        Column("host", "text"),
        Column("app", "text"),
        Column("pid", "text"),  # RFC 5424 allows any word
        Column("msgid", "text"),
        Column("structured_data", "text"),
        Column("message", "text"),
    )

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = merged(self.BUILT_IN, columns)
        self._places = places(self.columns, [column.name for column in self.BUILT_IN])

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        read_time = timestamps.reader("%b %d %H:%M:%S", Clock(near=context.clock.near))

        @cache
        def with_year(time: str) -> str:
            return str(read_time(time)).removesuffix("+00:00")

        def read(text: str) -> tuple[object, ...]:
            if match := _TRADITIONAL.fullmatch(text):
                priority, yearless, fraction, time, host, app, pid, message = match.groups()
                time = time or f"{with_year(yearless)}{fraction or ''}"
                rest = [host, app, pid, None, None, message]
            elif match := _RFC_5424.fullmatch(text):
                priority, time, *rest = match.groups()
            else:
                raise SetAside("no_match", "is not syslog, by RFC 3164 or RFC 5424")
            return time, *(divmod(int(priority), 8) if priority else (None, None)), *rest

        rows, faults = each(read, texts)
        fields = list(zip(*rows, strict=True))
        return Fields([fields[place] if rows else () for place in self._places], faults)
