"""Time formats to regular expressions, whose groups are the parts of a time.

strptime is not used: it drops a `%p` or a zone that it has matched, splits 2025111 as it likes,
lacks the directives of date(1), and takes several times as long.
"""

import re
from collections import Counter
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from headrace.errors import quote
from headrace.rows.zones import ABBREVIATIONS, NAME, OFFSET

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t(?:ember)?)?|oct(?:ober)?|(?:nov|dec)(?:ember)?"
)
_WEEKDAY = (
    "(?:mon|fri|sun)(?:day)?|tue(?:s(?:day)?)?|wed(?:nesday)?|thu(?:rs(?:day)?)?|sat(?:urday)?"
)
_HALF = r"[ap]\.?m\.?"

# Year first, since no country writes the day next. The hour and the minute need their colon:
# in ISO 8601, 10-15 is an hour and an offset, and 10.15 an hour and a fraction.
ISO = re.compile(
    rf"""(?P<year>[0-9]{{4}})
    (?:(?P<_mark>[-/.:])(?P<month>[0-9]{{1,2}}+)(?P=_mark)(?P<day>[0-9]{{1,2}}+)
      |(?P<month_day>[0-9]{{4}})(?=[T_\ ][0-9]{{4}}|T)
      |-?W(?P<week_day>[0-9]{{2}}-?[1-7]))
    (?:(?:[T_]|,?\s++(?:[T-]\s++)?|[-:,/](?=[0-9]++:[0-9]++:))
       (?P<hour>[0-9]{{2}}|[0-9](?=:))
       (?:(?P<_colon>:?)(?P<minute>[0-9]{{2}})
          (?:(?P=_colon)(?P<second>[0-9]{{2}})
             (?:(?:[.,]|:(?=[0-9]{{3}}(?![0-9])))(?P<fraction>[0-9]++)|\.(?=Z))?)?
         |(?![-\u2212]))
       (?:\s*+(?P<half>{_HALF})(?![a-z]))?
       (?:\s*+(?P<zone>[-+\u2212a-z\[(].*))?)?""",
    re.VERBOSE | re.IGNORECASE,
)
# A reject names those that would fit it.
COMMON = [
    f"{day}{time}"
    for day in ("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
    for time in ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
] + [
    *("%F_%H-%M", "%F_%H-%M-%S", "%F %H.%M", "%F %H.%M.%S", "%Y%m%d", "%Y%m%d%H%M%S", "%b %d %T"),
    *("%d/%b/%Y:%T %z", "%a, %d %b %Y %T %Z", "%a %b %d %T %Y", "%a %b %d %T %Z %Y"),
]


class _Field(NamedTuple):
    group: str
    pattern: str
    width: int | None = None  # of a number when it is padded; 0 if it has no fixed one


def _number(group: str, width: int, pattern: str = "") -> _Field:
    return _Field(group, pattern or f"[0-9]{{1,{width}}}", width)


_FIELDS = {
    "Y": _number("year", 4, "[0-9]{4}"),
    "y": _number("year", 2, "[0-9]{2}"),
    "m": _number("month", 2),
    **dict.fromkeys("bBh", _Field("month", _MONTH)),
    "d": _number("day", 2, " ?[0-9]{1,2}"),
    "e": _number("day", 0, " ?[0-9]{1,2}"),
    "j": _number("day_of_year", 3),
    **dict.fromkeys("aA", _Field("weekday", _WEEKDAY)),
    **dict.fromkeys("uw", _number("weekday", 1, "[0-7]")),
    **dict.fromkeys("UWV", _number("_week", 2)),
    **dict.fromkeys("HI", _number("hour", 2)),
    **dict.fromkeys("kl", _number("hour", 0, " ?[0-9]{1,2}")),
    **dict.fromkeys("pP", _Field("half", _HALF)),
    "M": _number("minute", 2),
    "S": _number("second", 2),
    **dict.fromkeys("fN", _number("fraction", 0, "[0-9]+")),
    **dict.fromkeys(("L", "3N", "3f"), _number("fraction", 3, "[0-9]{3}")),
    **dict.fromkeys(("6N", "6f"), _number("fraction", 6, "[0-9]{6}")),
    **dict.fromkeys(("9N", "9f"), _number("fraction", 9, "[0-9]{9}")),
    "s": _number("epoch", 0, "[0-9]{1,20}"),
    **dict.fromkeys(("z", ":z"), _Field("zone", f"(?:UTC|GMT)?{OFFSET}|Z|UTC|GMT")),
    "Z": _Field("zone", f"(?:UTC|GMT)?{OFFSET}|{NAME}"),
}
_REMARK = _Field("zone", r"\([^()]++\)")  # JavaScript ends with a name in the user's language
_SHORTHANDS = {
    "%F": "%Y-%m-%d",
    "%R": "%H:%M",
    "%r": "%I:%M:%S %p",
    "%c": "%a %b %e %H:%M:%S %Y",
    **dict.fromkeys(("%T", "%X"), "%H:%M:%S"),
    **dict.fromkeys(("%D", "%x"), "%m/%d/%y"),
    **dict.fromkeys(("%n", "%t"), " "),
}
_DIRECTIVE = re.compile(r"(\(%Z\)|%[-_]?[:369]?.?)", re.DOTALL)
# A zone that is spelt out in a format says as much as one that a directive finds.
_NAME_AS_TEXT = (
    rf"(?<![A-Za-z])(?:(?i:UTC|GMT)(?: ?{OFFSET})?|Z|(?i:zulu|{'|'.join(ABBREVIATIONS)})"
    r"|[A-Z][a-z]+(?:/[A-Z][A-Za-z_]+)+)(?![A-Za-z])"
)
# Before the hour these are parts of a date, and -00 after %H-%M is its second.
_ZONE_AS_TEXT = (
    rf"{_NAME_AS_TEXT}|\b(?:z|UT)\b|(?:\+|(?<= )-)[0-9]{{1,2}}(?::?[0-9]{{2}})?(?![0-9:])"
    r"|-[01][0-9]:?[03]0(?![0-9])|-(?:0[1-9]|1[0-2])$"
)
_NEEDS = {"minute": "hour", "second": "minute", "fraction": "second", "half": "hour"}
_WORDS = {"half": "AM or PM", "_week": "week", "day_of_year": "day of the year"}


@lru_cache(maxsize=256)
def layout(pattern: str) -> re.Pattern[str]:
    """Raises ValueError for a pattern that cannot say a time without doubt."""
    whole = _DIRECTIVE.sub(lambda found: _SHORTHANDS.get(found[0], found[0]), pattern)
    try:
        fields = _fields(whole)
        _check(fields, _DIRECTIVE.findall(whole))
        return re.compile(_expression(fields), re.IGNORECASE)
    except ValueError as error:
        raise ValueError(f"{quote(pattern)} {error}") from None


def _fields(pattern: str) -> list[_Field]:
    fields: list[_Field] = []
    for part in filter(None, _DIRECTIVE.split(pattern.strip())):
        if part == "(%Z)":
            fields.append(_REMARK)
        elif part == "%%" or not part.startswith("%"):
            is_after_hour = any(field.group == "hour" for field in fields)
            fields += _text_fields(part.replace("%%", "%"), is_after_hour)
        elif field := _FIELDS.get(part[1:]):
            fields.append(field)
        elif part[1:2] in ("-", "_") and (field := _FIELDS.get(part[2:])) and field.width:
            fields.append(_number(field.group, 0, f" ?{field.pattern.removeprefix(' ?')}"))
        elif part in ("%G", "%g"):
            raise ValueError(f"has {part}, a week's year, which is wrong near New Year: use %Y")
        else:
            raise ValueError(f"has {quote(part)}, which is no part of a time")
    return fields


def _text_fields(text: str, is_after_hour: bool) -> list[_Field]:
    if is_after_hour and re.search(r"(?<![A-Za-z])[AP]M\b", text, re.IGNORECASE):
        raise ValueError("has AM or PM as plain text: use %p")
    fields = []
    for at, part in enumerate(
        re.split(f"({_ZONE_AS_TEXT if is_after_hour else _NAME_AS_TEXT})", text)
    ):
        if at % 2:
            fields.append(_Field("zone", re.escape(part)))
            continue
        for piece in re.findall(r"\s+|[0-9]+|[^\s0-9]+", part):
            width = len(piece) if piece.isdigit() else None
            fields.append(_Field("", r"\s+" if piece.isspace() else re.escape(piece), width))
    return fields


def _check(fields: list[_Field], directives: list[str]) -> None:
    has = Counter(field.group for field in fields if field.group not in ("", "zone"))
    mix_up = ": %m is the month, and %M the minute"
    for group, count in has.items():
        if count > 1:
            hint = mix_up if group in ("month", "minute") else ""
            raise ValueError(f"has the {_WORDS.get(group, group)} twice{hint}")
    if "epoch" in has:
        if has.keys() - {"epoch", "fraction"}:
            raise ValueError("has %s, the seconds since 1970, among other parts: a second is %S")
        return
    if not has.keys() & {"day", "day_of_year"}:
        raise ValueError("has no day in it")
    if "day" in has and not has.keys() & {"month", "day_of_year"}:
        raise ValueError(f"has no month in it{mix_up}")
    for group, needed in _NEEDS.items():
        if group in has and needed not in has:
            raise ValueError(f"has the {_WORDS.get(group, group)}, but no {needed}")
    if "half" not in has and any(each[-1] in "Il" for each in directives):
        raise ValueError("has an hour from 1 to 12, and no %p: the hour from 0 to 23 is %H")


def _expression(fields: list[_Field]) -> str:
    """Numbers that touch must have their full widths, or 2025111 would be two days."""
    parts: list[str] = []
    for are_numbers, run in groupby(fields, lambda field: field.width is not None):
        touching = list(run)
        if are_numbers and sum(not field.width for field in touching) > 1:
            raise ValueError("has two numbers of any length with nothing between them")
        for group, pattern, width in touching:
            exact = f"[0-9]{{{width}}}" if group and width and len(touching) > 1 else pattern
            name = f"zone{len(parts)}" if group == "zone" else group
            parts.append(f"(?P<{name}>{exact})" if group else exact)
    return "".join(parts)
