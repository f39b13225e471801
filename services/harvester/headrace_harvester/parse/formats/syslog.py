"""Syslog: RFC 3164, RFC 5424, what rsyslog writes to files, and the dialects of devices."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache
from typing import Any

from headrace.documents.records import Table
from headrace.errors import SetAside, quote
from headrace.rows import Clock, Column, timestamps
from headrace.rows.mapping import Options
from headrace_harvester.parse.formats.base import (
    CR_ALONE,
    Context,
    Fields,
    Format,
    each,
    merged,
    only,
    sound,
)

# A zone's name stands where a host's could. These are taken for zones, and other words for hosts.
_ZONES = """UTC GMT BST CET CEST MEST MEZ MESZ EET EEST MSK IST SAST SGT HKT JST KST
AWST ACST ACDT AEST AEDT NZST NZDT BRT AST ADT EST EDT CST CDT MST MDT PST PDT AKST AKDT HST"""
_END = r"(?=:?(?![^ ]))"
_YEAR = rf"(?:19|20)[0-9]{{2}}{_END}"
_ZONE = rf"""(?:(?:UTC|GMT)?[+-][0-9]{{2}}(?::?[0-9]{{2}})?|{"|".join(_ZONES.split())}
    |(?:WEST|WET|MET)(?!\ [^ ]+:)|[A-Z]{{3,5}}(?=:\ %|\ {_YEAR}\ [^ ]++\ [^ ]+:)){_END}"""
_AFTER_TIME = r"""(?:\ ++([^ \[]++)(?<!:))?
    (?:\ ++([^ :\[]++(?::[^ :\[]++)*+)(?:\[([^\]]*+)\])?:(?![^ ])|(?!(?:\ [^ ]++)?\ :\ %))
    (?:\ (.*))?"""
_TRADITIONAL = re.compile(
    rf"""(?:<([0-9]{{1,3}})>)?
    (?:([A-Za-z]{{3}}\ ++[0-9]{{1,2}}\ [0-9:]{{8}})(\.[0-9]{{1,6}})?
      |([0-9]{{4}}-[0-9-]{{5}}T[^ ]++(?<!:)))
    (?!\ ++(?:[:+-]|(?=[12A-Z])(?:{_YEAR}|{_ZONE}|[AP]M\ )))
    {_AFTER_TIME}""",
    re.VERBOSE | re.DOTALL,
)
# Routers, firewalls and access points each put the parts of RFC 3164 in an order of their own.
_DEVICE = re.compile(
    rf"""(?:<(?P<priority>[0-9]{{1,3}})>)?[ :]*+
    (?:(?P<sequence>[0-9]++):\ ++)?(?:(?P<origin>[^\W\d][\w./-]*+|[0-9]++\.[0-9.]++):\ *+)?
    (?:[0-9]++:\ ++)?[*.]?(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\ )?
    (?:(?P<date>[0-9]{{4}}[-/][0-9]{{2}}[-/][0-9]{{2}})[T\ ]
      |(?:(?P<year>{_YEAR})\ )?(?P<day>[A-Za-z]{{3}}\ ++[0-9]{{1,2}}),?\ ++
       (?:(?P<year_2>{_YEAR})\ )?)
    \ ?(?P<clock>[0-9]{{1,2}}:[0-9]{{2}}:[0-9]{{2}})(?P<fraction>[.,][0-9]{{1,9}})?
    (?:\ (?P<half>[AP]M)(?![^ :]))?
    (?:\ *+(?P<zone>{_ZONE}|(?<!\ )Z))?
    (?:\ (?P<year_3>{_YEAR}))?
    (?:\ ?:(?![^ ])|\ ++(?P<host>[^ \[]++)\ :(?![^ ])|(?![^ ]))(?P<rest>.*)""",
    re.VERBOSE | re.DOTALL,
)
_REST = re.compile(_AFTER_TIME, re.VERBOSE | re.DOTALL)
_TAGGED = re.compile(r"(?: ++([^ :\[]++)(?:\[([^\]]*+)\])? ?:(?![^ ]))?(?: (.*))?", re.DOTALL)
_FACILITIES = "kern user mail daemon auth syslog lpr news uucp cron authpriv ftp"
_SEVERITIES = "emerg alert crit err warn notice info debug"
_LOCAL = {16 + number: f"local{number}" for number in range(8)}
_PRIORITIES = {  # OpenWrt writes them by name, and no host
    f"{facility}.{severity}": str(number * 8 + level)
    for number, facility in (*enumerate(_FACILITIES.split()), *_LOCAL.items())
    for level, severity in enumerate(_SEVERITIES.split())
}
# The facility and the severity of each priority, which may be written with leading zeros.
_LEVELS: dict[str | None, tuple[str | None, ...]] = {None: (None, None)} | {
    f"{number:0{width}}": (str(number // 8), str(number % 8))
    for number in range(192)
    for width in (1, 2, 3)
}
_NEXT_LINE = re.compile(r"\r(?:<[0-9]{1,3}>|[A-Z][a-z]{2} [ 0-9][0-9] [0-9:]{8} |[0-9-]{10}T)")
_FIELD = r"\ (?:-(?![^ ])|([^ ]++))"
_RFC_5424 = re.compile(
    rf"""(?:[0-9]++\ )?<([0-9]{{1,3}})>1{_FIELD * 5}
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
    FIELDS = tuple(column.name for column in BUILT_IN)
    vocabulary = only(FIELDS)

    def __init__(self, columns: Sequence[Column], options: Options) -> None:
        super().__init__(merged(self.BUILT_IN, columns), options)

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        read_time = timestamps.reader("%b %d %H:%M:%S", Clock(near=context.clock.near))

        @cache
        def with_year(time: str) -> str:
            return str(read_time(time)).removesuffix("+00:00")

        def read(text: str) -> tuple[str | None, ...]:
            if "\r" in text and _NEXT_LINE.search(text):
                raise SetAside("no_match", CR_ALONE)
            if match := _TRADITIONAL.fullmatch(text):
                priority, yearless, fraction, time, host, app, pid, message = match.groups()
                time = time or f"{with_year(yearless)}{fraction or ''}"
                msgid = data = None
            elif match := _RFC_5424.fullmatch(text):
                priority, time, host, app, pid, msgid, data, message = match.groups()
            elif match := _DEVICE.fullmatch(text):
                priority, host, app, pid, msgid, data, message = _device_fields(match)
                time = _device_time(match, with_year)
            else:
                raise SetAside("no_match", "is not syslog, by RFC 3164 or RFC 5424")
            if priority not in _LEVELS:
                raise SetAside("no_match", f"is not syslog: no priority is {priority}")
            facility, severity = _LEVELS[priority]
            return time, facility, severity, host, app, pid, msgid, data, message

        rows, faults = each(read, texts)
        fields = dict(zip(self.FIELDS, zip(*rows, strict=True), strict=False))
        return Fields(Table(fields, positions=sound(texts, faults), are_texts=True), faults)


def _device_fields(match: re.Match[str]) -> list[Any]:
    """The priority, and the fields after the time. After a colon, no word is a host."""
    priority, host, rest = match["priority"], match["host"] or match["origin"], match["rest"]
    if match.string[match.start("rest") - 1] == ":":
        tagged = _TAGGED.fullmatch(rest)
        assert tagged
        app, pid, message = tagged.groups()
    else:
        found = _REST.fullmatch(rest)
        word, app, pid, message = found.groups() if found else (None, None, None, rest[1:])
        if word in _PRIORITIES:
            priority, word = priority or _PRIORITIES[word], None
        if word and host:
            app, pid, message = None, None, rest[1:]
        host = host or word
    return [priority, host, app, pid, match["sequence"], None, message]


def _device_time(match: re.Match[str], with_year: Callable[[str], str]) -> str:
    """As ISO spells it. The zone's name is left to the column, which knows TIMEZONE."""
    hour, rest = match["clock"].split(":", 1)
    if match["half"] and int(hour) <= 12:
        hour = str(int(hour) % 12 + (12 if match["half"] == "PM" else 0))
    clock = f"{hour:0>2}:{rest}"
    if match["date"]:
        time = f"{match['date'].replace('/', '-')} {clock}"
    elif year := match["year"] or match["year_2"] or match["year_3"]:
        written = f"{year} {match['day']} {clock}"
        try:
            time = str(datetime.strptime(written, "%Y %b %d %H:%M:%S"))  # noqa: DTZ007
        except ValueError:
            raise SetAside("bad_timestamp", f"{quote(written)} is not a time") from None
    else:
        time = with_year(f"{match['day']} {clock}")
    zone = re.sub("^(?:UTC|GMT)(?=.)", "", match["zone"] or "")
    return f"{time}{match['fraction'] or ''}{' ' if zone[1:].isalpha() else ''}{zone}"
