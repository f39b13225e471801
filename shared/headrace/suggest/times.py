"""Whether a field holds times, and in which format. The real reader is the judge of each guess."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

from headrace.errors import SetAside
from headrace.rows import Clock, Notation
from headrace.rows.epochs import EPOCHS
from headrace.rows.layouts import MONTHS, WEEKDAYS
from headrace.rows.notation import USUAL
from headrace.rows.timestamps import LONGEST, Twice, check_format, reader
from headrace.suggest.names import words
from headrace.suggest.proposals import Guess

TOLERATED = 0.01  # of the values may be no time: a log with a damaged line still has times

_MOMENT = re.compile(
    r"time|stamp|date|epoch|clock|(?:^|_)(?:t|ts|tst|tm|dt|at|on|when|seen|created|updated|modified"
    r"|start(?:ed)?|end(?:ed)?|received|sent|utc|unix|zeit|datum|msec|expires|exp|iat)(?:_|$)"
)
_SPAN = re.compile(r"uptime|runtime|timeout|duration|elapsed|latency|lifetime|taken")
_CLOCK = re.compile(
    r"(?<![0-9])[0-9]{1,2}:[0-9]{2}(?P<second>:[0-9]{2}(?:(?P<mark>[.,:])[0-9]+)?)?"
    r"(?P<half>\s*[AP]M\b)?(?:(?P<gap>\s*)(?P<offset>Z\b|(?:GMT|UTC)?[+-][0-9]{2}:?[0-9]{2}))?",
    re.IGNORECASE,
)
_WITHOUT_COLONS = (
    *("%Y%m%d", "%Y%m%d%H%M%S", "%Y%m%d%H%M", "%y%m%d %H%M%S", "%y%m%d %T", "%Y%m%d-%T"),
    *("%Y%m%d %T", "%F_%H-%M", "%F_%H-%M-%S", "%F %H.%M", "%F %H.%M.%S", "%F-%H.%M.%S.%f"),
)
# A name such as CEST is read only within a zone that has it. These are the likeliest for each.
_ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Helsinki", "Europe/Lisbon", "Europe/Moscow"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("Asia/Kolkata", "Asia/Tokyo", "Asia/Seoul", "Asia/Hong_Kong", "Africa/Johannesburg"),
    *("Australia/Sydney", "Australia/Perth", "Pacific/Auckland", "America/Halifax"),
)
_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_ELSEWHERE = timezone(timedelta(hours=1))


@dataclass(frozen=True)
class TimeGuess:
    kind: Literal["timestamp", "date"]
    format: str
    moments: Sequence[datetime]  # of the values that are times, in their order
    evidence: str
    doubt: str = ""
    zone: Guess | None = None  # the route's `timezone`, if these times depend on it


def names_a_time(name: str) -> bool:
    plain = "_".join(words(name))
    return bool(_MOMENT.search(plain)) and not _SPAN.search(plain)


def guess_time(
    name: str, values: Sequence[object], zone: tzinfo = UTC, notation: Notation = USUAL
) -> TimeGuess | None:
    """`zone` is the user's TIMEZONE."""
    present = [each for each in values if each is not None and not notation.is_null(each)]
    first = [str(each).strip() for each in present[:3] if len(str(each)) <= LONGEST]
    formats = dict.fromkeys(each for text in first for each in _formats(name, text))
    for own_zone in (zone, *_zones_named_in(first)):
        read = {each: _read(each, present, own_zone) for each in formats}
        fitting = {each: times for each, times in read.items() if _are_likely(name, each, times)}
        if fitting:
            most = max(map(len, fitting.values()))
            best = {each: times for each, times in fitting.items() if len(times) == most}
            return _describe(name, best, present, zone, own_zone)
    return None


def _zones_named_in(texts: Sequence[str]) -> Iterator[tzinfo]:
    if any(re.search(r":[0-9]{2}\b.* [A-Z]{2,3}[TK]\b", text) for text in texts):
        yield from map(ZoneInfo, _ZONES)


def _formats(name: str, text: str) -> Iterator[str]:
    if re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", text):
        yield from _WITHOUT_COLONS if names_a_time(name) else ()
        yield from EPOCHS
    elif len(re.findall("[0-9]+", text)) > 1:
        yield "iso"
        for pattern in (*_patterns(text), *_WITHOUT_COLONS):
            with suppress(ValueError):
                check_format(pattern)
                yield pattern


def _patterns(text: str) -> Iterator[str]:
    """Each part of the text becomes the directive that could have written it."""

    def clock(found: re.Match[str]) -> str:
        second = ":%S" * bool(found["second"]) + (f"{found['mark']}%f" if found["mark"] else "")
        half = f"{found['half'][:-2]}%p" if found["half"] else ""
        offset = f"{found['gap']}%z" if found["offset"] else ""
        return f"%{'I' if half else 'H'}:%M{second}{half}{offset}"

    def word(found: re.Match[str]) -> str:
        start = found[0][:3].lower()
        return "%b" if start in MONTHS else "%a" if start in WEEKDAYS else "%Z"

    if "%" in text:
        return
    shape = _CLOCK.sub(clock, re.sub(r"(?<![0-9])[0-9]{4}(?=:[0-9]{2}:)", "%Y", text), count=1)
    shape = re.sub(r"(?<![%A-Za-z])[A-Za-z]{3,}", word, shape)
    shape = re.sub(r"\s+", " ", re.sub(r"(?<![0-9])[0-9]{4}(?![0-9])", "%Y", shape))
    missing = "d" + "m" * ("%b" not in shape) + "y" * ("%Y" not in shape)
    numbers = re.findall("[0-9]+", shape)
    # Without its year, a pair of numbers is a day only beside a time of day.
    if "%H" in shape or "%I" in shape or len(numbers) == len(missing):
        orders = ("mdy", "dmy", "ymd") if "%p" in shape and "/" in shape else ("dmy", "mdy", "ymd")
        for order in orders:
            parts = [each for each in order if each in missing[: len(numbers)]]
            if len(parts) == len(numbers):
                yield re.sub("[0-9]+", "%{}", re.sub("[{}]", "", shape)).format(*parts)


def _read(format_: str, values: Sequence[object], zone: tzinfo) -> list[datetime]:
    """Empty unless nearly all of them are times."""
    read, moments, room = reader(format_, Clock(zone)), list[datetime](), len(values) * TOLERATED
    for value in values:
        try:
            moments += filter(None, [read(value)])
        except Twice as time:
            moments.append(time.readings[0])
        except SetAside:
            if (room := room - 1) < 0:
                return []
    return moments


def _are_likely(name: str, format_: str, moments: Sequence[datetime]) -> bool:
    """Any large number is some moment, and a version such as 1.2.30 is some day."""
    now = datetime.now(UTC)
    if not moments or names_a_time(name):
        is_number = format_ in EPOCHS or format_ in _WITHOUT_COLONS
        years = range(2000, now.year + 30) if is_number else range(10_000)
        return bool(moments) and all(each.year in years for each in moments)
    if format_ in EPOCHS:
        return all(abs(each - now) < timedelta(days=2) for each in moments)
    return not re.fullmatch(r"%.\.%.\.%.", format_) or "%Y" in format_


def _describe(
    name: str,
    fitting: dict[str, list[datetime]],
    values: Sequence[object],
    zone: tzinfo,
    own_zone: tzinfo,
) -> TimeGuess:
    if "iso" in fitting:  # the year comes first, and no country writes the day next
        fitting = {"iso": fitting["iso"]}
    format_ = min(fitting, key=lambda each: _oddity(each, fitting[each]))
    moments, doubts = fitting[format_], []
    if rivals := [each for each in fitting if _is_other_order(each, format_)]:
        doubts.append(f'the day and the month may be in another order: "{rivals[0]}" fits too')
    if format_ in EPOCHS and not names_a_time(name):
        doubts.append("only its size makes this number a time")
    if misfits := len(values) - len(moments):
        doubts.append(f"{misfits:,} of its values are no time, and their records are rejects")
    has_clock = "%H" in format_ or "%I" in format_ or "%T" in format_ or format_ in EPOCHS
    is_day = not has_clock and (format_ != "iso" or all(len(str(v).strip()) <= 10 for v in values))
    evidence = "days" if is_day else "times"
    if format_ in EPOCHS:
        evidence = f"times in {_UNITS.get(format_, 'FILETIME')}"
    evidence += f" from {min(moments):%F} to {max(moments):%F}"
    timezone_ = None
    if own_zone is not zone:
        why = "another zone may use the same name"
        timezone_ = Guess("timezone", str(own_zone), f"The times in {name} name this zone.", why)
    elif not is_day and _read(format_, values, _ELSEWHERE) not in ([], _read(format_, values, UTC)):
        why = f"the times in {name} have no zone: name the one of their clock, as Europe/Berlin"
        timezone_ = Guess("timezone", str(zone), doubt=why)
    kind: Literal["timestamp", "date"] = "date" if is_day else "timestamp"
    return TimeGuess(kind, format_, moments, evidence, "; ".join(doubts), timezone_)


def _is_other_order(one: str, other: str) -> bool:
    return one != other and sorted(one) == sorted(other)


def _oddity(format_: str, moments: Sequence[datetime]) -> tuple[bool, bool, int]:
    """Of two readings, the likelier is not in the future, and has its records closer together.

    That misjudges due dates and the first of each month, so points go first: they follow the day.
    """
    is_ahead = max(moments) > datetime.now(UTC) + timedelta(days=2)
    return not re.match(r"%d\. ?%m", format_), is_ahead, (max(moments) - min(moments)).days
