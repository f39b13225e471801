"""The W3C extended log format, as IIS and others write it."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from functools import lru_cache

from headrace.csv.cells import (
    LONGEST_HEADER,
    ByName,
    by_name,
    wrong_width,
)
from headrace.csv.names import Names, plain
from headrace.documents.records import Table
from headrace.errors import SetAside
from headrace.rows import Column
from headrace.rows.mapping import Options
from headrace_harvester.parse.formats.base import (
    Context,
    Fields,
    Format,
    each,
    merged,
    sound,
    with_extra,
)

_TEXTS = "s_sitename s_computername s_ip c_ip cs_username cs_method cs_uri cs_uri_stem cs_uri_query"
_HEADERS = "cs_version cs_host cs_user_agent cs_referer cs_cookie"
_NUMBERS = "s_port sc_status sc_substatus sc_win32_status sc_bytes cs_bytes"
_CELL = re.compile(r'"((?:[^"]++|"")*+)"(?!\S)|(\S++)')
_DATE = re.compile(r"#(?:start-)?date:\s*([0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:]{8})", re.IGNORECASE)


class W3c(Format):
    """Its header has three lines: the last `#Date`, `#Time Format` and `#Fields`."""

    has_header = True
    BUILT_IN = (
        Column("timestamp", "timestamp"),
        *(Column(name, "text") for name in f"{_TEXTS} {_HEADERS}".split()),
        *(Column(name, "int") for name in _NUMBERS.split()),
        Column("time_taken", "float"),
    )

    def __init__(self, columns: Sequence[Column], options: Options) -> None:
        super().__init__(with_extra(merged(self.BUILT_IN, columns)), options)
        self._times = {
            name: "timestamp" for name in self.mapping.names if plain(name) == "timestamp"
        }

    def headers(self, texts: Sequence[str], header: str) -> dict[int, str]:
        began, clock, fields = _parts(header)
        found = {}
        for at in [at for at, text in enumerate(texts) if text.startswith("#")]:
            directive, _, value = texts[at].partition(":")
            if directive.lower() == "#fields":
                fields = value.strip() if len(value) <= LONGEST_HEADER else ""
            elif directive.lower() == "#time format":  # Windows Firewall's
                clock = "local" if value.strip().lower() == "local" else ""
            elif match := _DATE.match(texts[at]):
                began = match[1]
            found[at] = f"{began}\n{clock}\n{fields}"
        return found

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        began, clock, header = _parts(context.header)
        named = _names(header)
        names = named.fields

        def read(text: str) -> list[str]:
            if not names:
                raise SetAside("no_header", "comes before any #Fields line")
            if "\t" in text and '"' not in text and len(cells := text.split("\t")) == len(names):
                return cells  # where a cell may be empty, or hold spaces
            cells = text.split()
            if '"' in text:
                cells = [bare or quoted.replace('""', '"') for quoted, bare in _CELL.findall(text)]
            if len(cells) != len(names) and len(cells := text.split("\t")) != len(names):
                raise wrong_width(len(_CELL.findall(text)), names, header)
            return cells

        rows, faults = each(read, texts)
        fields = by_name(names, rows, "-")
        wanted = self.mapping.names
        meanings = {n: names[at[0]] for n, at in zip(wanted, named.find(wanted), strict=True) if at}
        read_apart = {name: fields[name] for name in meanings.values()}
        _join_time(fields, began, "" if clock == "local" else "Z")
        meanings = self._times | meanings
        spellings = dict(zip(names, named.cells, strict=True))
        records = Table(
            fields | read_apart, meanings, spellings, positions=sound(texts, faults), are_texts=True
        )
        return Fields(records, faults)


@lru_cache(maxsize=16)
def _names(fields: str) -> Names:
    return Names(fields.split())


def _parts(header: str) -> list[str]:
    return header.split("\n") if header else ["", "", ""]


def _join_time(fields: ByName, began: str, usual_zone: str) -> None:
    """`date` and `time` are UTC unless the file says local. Their `-local` forms always are."""
    for suffix, zone in (("", usual_zone), ("_local", "")):
        day, time = f"date{suffix}", f"time{suffix}"
        if time in fields and (day in fields or began) and "timestamp" not in fields:
            times = fields.pop(time)
            days = fields.pop(day, None) or [_day_of(each or "", began) for each in times]
            pairs = zip(days, times, strict=True)
            fields["timestamp"] = [d and t and f"{d}T{t}{zone}" for d, t in pairs]


def _day_of(time: str, began: str) -> str:
    """An entry with no date belongs to the day of `#Date`, or to the next once midnight passed."""
    day, start = began.split()
    try:
        # An entry may be a little older than the header that was written for it.
        passed_midnight = int(time[:2]) < int(start[:2]) - 1
        return str(date.fromisoformat(day) + timedelta(days=passed_midnight))
    except (ValueError, OverflowError):
        return day  # the conversion rejects the record, and says why
