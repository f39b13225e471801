"""The syntax of InfluxDB's line protocol: a payload's text to points. No I/O.

    measurement,tag=value field=1.5,count=3i,note="text" 1782892800000000000

A backslash escapes only what could end a name or a string, and is text before anything else. That
is how InfluxDB 1 and Telegraf read it, and Telegraf writes a Windows path in a tag as it is.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple, NoReturn

from headrace.errors import SetAside, quote
from headrace.rows.epochs import EPOCHS, PLAUSIBLE, plain_epochs
from headrace.rows.jsontext import json_text
from headrace_writer.decode.formats.text import is_text, not_text

Value = float | int | bool | str

NOT_INFLUX = "not_influx"
PRECISIONS = ("ns", "us", "ms", "s")
_BOOLEANS = {
    **dict.fromkeys(("t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("f", "F", "false", "False", "FALSE"), False),
}
_RANGES = {"i": range(-(2**63), 2**63), "u": range(2**64)}
_LONGEST_KEPT_SERIES = 500

_NAME = r"(?:[^ ,=\\\r\n]++|\\[ ,=]?+)++"
_MEASUREMENT = r"(?:[^ ,\\\r\n]++|\\[ ,]?+)++"
_INSIDE_QUOTES = r'(?:[^"\\]++|\\.?+)*+'
# Wider than what is valid, so that a point with a bad value still shows where it ends.
_FIELD = rf'({_NAME})=("{_INSIDE_QUOTES}"|[^ ,"\t\r\n]*+)'
_POINT = re.compile(
    rf"(?P<series>(?:[^ \\\r\n]++|\\ ?+)++) ++(?P<fields>{_FIELD}(?:,{_FIELD})*+)"
    r'(?: ++(?P<time>[^ "\t\r\n]++))?+[ \t\r]*+(?:\n|\Z)',
    re.DOTALL,
)
# What nearly all senders write. It can be split at its commas, and no number is out of range.
_PLAIN_FIELD = (
    r'[^ ,=\\\r\n\0\udc80-\udcff]++=(?:-?+[0-9]{1,18}+(?:\.[0-9]++|i)?+|true|false|"[-\w.:/]*+")'
)
_PLAIN_POINT = re.compile(
    rf"(?![#\t])([^ \\\r\n\0\udc80-\udcff]{{1,{_LONGEST_KEPT_SERIES}}}+) "
    rf"({_PLAIN_FIELD}(?:,{_PLAIN_FIELD})*+)(?: ([0-9]{{1,19}}+))?+\r?+(?:\n|\Z)"
)
_NO_POINT = re.compile(r"(?:[ \t\r\n]++|#[^\n]*+)++")
_LINE = re.compile(r".+\n?")
_SERIES = re.compile(rf"({_MEASUREMENT})((?:,{_NAME}={_NAME})*+)")
_TAGS = re.compile(rf",({_NAME})=({_NAME})")
_FIELDS = re.compile(rf"{_FIELD},?", re.DOTALL)
_FLOAT = re.compile(r"-?(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_WHOLE = re.compile(r"-?[0-9]{1,40}")

_unescaped_measurement = partial(re.compile(r"\\([ ,])").sub, r"\1")
_unescaped_name = partial(re.compile(r"\\([ ,=])").sub, r"\1")
_unescaped_string = partial(re.compile(r'\\(["\\])').sub, r"\1")


class Series(NamedTuple):
    measurement: str
    tags: dict[str, str]
    tags_json: str | None


# The series, the fields' names and values, and the microseconds since 1970 if the line has a time.
Point = tuple[Series, list[str], list[Value], int | None]


class Scanner:
    def __init__(self, precision: str) -> None:
        self._precision = precision
        self._nanoseconds = 10**9 // EPOCHS[precision].ticks_per_second  # in a tick
        self._known_series = lru_cache(maxsize=4096)(_series)

    def scan(self, text: str) -> Iterator[tuple[Point | SetAside, int, int]]:
        """Each point or its fault, with its start and its end."""
        start, size = 0, len(text)
        read: Callable[[re.Match[str]], Point]
        while start < size:
            if found := _PLAIN_POINT.match(text, start):
                read, end = self._plain_point, found.end()
            elif gap := _NO_POINT.match(text, start):
                start = gap.end()
                continue
            else:  # a quote that is left open must not take the lines after it along
                found = _POINT.match(text, start) or _LINE.match(text, start)
                assert found
                read, end = self._point if found.re is _POINT else _misshapen, found.end()
            try:
                point: Point | SetAside = read(found)
            except SetAside as fault:
                point = SetAside(fault.reason, fault.detail)  # without the frames that it holds
            yield point, start, end
            start = end

    def _plain_point(self, found: re.Match[str]) -> Point:
        series, fields, time = found.groups()
        cells = fields.replace("=", ",").split(",")
        values = [
            int(each[:-1]) if (last := each[-1]) == "i" else
            float(each) if last.isdigit() else _value("", each)
            for each in cells[1::2]
        ]  # fmt: skip
        names = _distinct("field", cells[::2])
        return self._known_series(series), names, values, self._time(int(time)) if time else None

    def _point(self, found: re.Match[str]) -> Point:
        if not is_text(found[0]):
            raise not_text()
        fields = [(_unescaped_name(name), text) for name, text in _FIELDS.findall(found["fields"])]
        values = [_value(name, text) for name, text in fields]
        names = _distinct("field", [name for name, _ in fields])
        series, time = _series(found["series"]), found["time"]
        if time and not _WHOLE.fullmatch(time):
            raise SetAside("bad_timestamp", f"the time {quote(time)} is not a whole number")
        return series, names, values, self._time(int(time)) if time else None

    def _time(self, ticks: int) -> int:
        if (since_1970 := ticks * self._nanoseconds // 1000) in PLAUSIBLE:
            return since_1970
        fitting = [unit for unit in PRECISIONS if plain_epochs(unit, [ticks])]
        remedy = f"set INFLUX_PRECISION to {fitting[0]}" if fitting else "set the device's clock"
        problem = f"the time {ticks} is not between 1980 and 2199 in {self._precision}"
        raise SetAside("bad_timestamp", f"{problem}: {remedy}")


def _series(text: str) -> Series:
    if not (found := _SERIES.fullmatch(text)):
        raise _foreign(f"{quote(text)} is not a measurement with tags like ,name=value")
    pairs = [tuple(map(_unescaped_name, pair)) for pair in _TAGS.findall(found[2])]
    _distinct("tag", [name for name, _ in pairs])
    tags = dict(sorted((name, value) for name, value in pairs))
    return Series(_unescaped_measurement(found[1]), tags, json_text(tags) if tags else None)


def _distinct(kind: str, names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        [(name, _)] = Counter(names).most_common(1)
        raise SetAside("bad_value", f"the {kind} {quote(name)} comes twice")
    return names


def _value(name: str, text: str) -> Value:
    if text.startswith('"'):
        return _unescaped_string(text[1:-1]) if "\\" in text else text[1:-1]
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if _FLOAT.fullmatch(text):
        if math.isfinite(number := float(text)):
            return number
    elif text[-1:] in _RANGES and _WHOLE.fullmatch(text[:-1]):
        if (whole := int(text[:-1])) in _RANGES[text[-1]]:
            return whole
    else:
        problem = "is not a number, a boolean or a text in double quotes"
        raise SetAside("bad_value", f"field {quote(name)}: {quote(text)} {problem}")
    raise SetAside("bad_value", f"field {quote(name)}: {quote(text)} is out of its type's range")


def _misshapen(line: re.Match[str]) -> NoReturn:
    if not is_text(line[0]):
        raise not_text()
    raise _foreign(f"{quote(line[0].rstrip())} is not like name,tag=value field=value time")


def _foreign(problem: str) -> SetAside:
    return SetAside(NOT_INFLUX, f"not line protocol: {problem}")
