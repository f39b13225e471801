"""Timestamps in every `format`, to moments in UTC."""

import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from headrace.errors import SetAside, quote
from headrace.rows.values import NUMBER


class Epoch(NamedTuple):
    ticks_per_second: int
    seconds_to_1970: int = 0

    def microseconds(self, ticks: Sequence[int | Decimal]) -> list[int]:
        """Since 1970. Never through a float: FILETIME and nanoseconds exceed 2**53."""
        rate, start = self.ticks_per_second, self.seconds_to_1970 * 10**6
        return [int(each * 10**6 // rate) - start for each in ticks]


EPOCHS = {
    "s": Epoch(1),
    "ms": Epoch(10**3),
    "us": Epoch(10**6),
    "ns": Epoch(10**9),
    "filetime": Epoch(10**7, 11_644_473_600),
}
UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# 1980 to 2199. No number lies within these years in two units, so a wrong unit always shows.
PLAUSIBLE = range(315_532_800 * 10**6, 7_258_118_400 * 10**6)
# How far a date without a year may lie ahead of its file, whose clock may be in another zone.
CLOCK_SLACK = timedelta(days=2)

# How far a record's own time may be from the moment that it was written.
PROMPT = timedelta(minutes=5)
MICROSECOND = timedelta(microseconds=1)
_PLAIN_SECONDS = re.compile(r"[^:]*(?:%Y:)?%[HI]:%M:%S(?:[.,]%f)?(?![:.,])(?!%[^z])")
_ZONE_APART = re.compile(r" (?=[+-][0-9:]+$)| ?(UTC|GMT)$")
_SECONDS = re.compile(r"(?<=\d:\d\d:)([0-5]\d)(?:([.,])(\d{1,9}))?(?![:\d])", re.ASCII)


@dataclass(frozen=True)
class Clock:
    """What completes a time that lacks its zone or its year."""

    zone: tzinfo = UTC
    near: datetime = field(default_factory=lambda: datetime.now(UTC))  # no record is much later
    not_before: datetime | None = None  # when the records were not there yet, if that is known
    written_at: Callable[[int], datetime] | None = None  # by position, if that is known

    def span(self, position: int) -> tuple[datetime | None, datetime]:
        """The earliest and the latest that a record can have been written."""
        if self.written_at:
            return self.written_at(position), self.written_at(position)
        return self.not_before, self.near


class Twice(SetAside):
    """A time without a zone, in the hour that repeats when daylight saving ends."""

    CAUSE = "as daylight saving ended, and nothing shows which of the two is meant"

    def __init__(self, local: datetime) -> None:
        self._zone = local.tzinfo
        self.readings = local.replace(fold=0).astimezone(UTC), local.replace(fold=1).astimezone(UTC)
        self.shift = int((self.readings[1] - self.readings[0]).total_seconds())
        super().__init__("bad_timestamp", f"{local:%F %T} came twice in {self._zone}, {self.CAUSE}")

    @property
    def turn(self) -> int:
        """When the clocks were set back, in seconds since 1970."""
        return _turn(self._zone, int(self.readings[0].timestamp()), self.shift)

    def settle(self, earliest: datetime | None, latest: datetime) -> datetime | None:
        """The first if the second had yet to come, and the second if only the first was past."""
        first, second = self.readings
        if second > latest + PROMPT:
            return first
        return second if earliest and first < earliest - PROMPT <= second else None


@lru_cache(maxsize=4096)
def _turn(zone: tzinfo | None, before: int, shift: int) -> int:
    seconds = range(before, before + shift + 1)
    return seconds[bisect_left(seconds, 1, key=lambda at: datetime.fromtimestamp(at, zone).fold)]


class Repeats(NamedTuple):
    """A column of times, some of which came twice."""

    moments: Mapping[int, datetime]  # by position, those that are known
    repeated: Mapping[int, Twice]  # known or not


def check_format(name: str) -> None:
    if name == "iso" or name in EPOCHS:
        return
    if "%" not in name:
        known = ", ".join(["iso", *EPOCHS])
        raise ValueError(f"{quote(name)} is not one of {known}, or a pattern like %d.%m.%Y %H:%M")
    if "%Z" in name:
        raise ValueError("%Z is ambiguous: write the zone's name as plain text, and set TIMEZONE")
    if "%I" in name and "%p" not in name:
        raise ValueError("%I needs %p; the hour from 0 to 23 is %H")
    if not re.search("%[djcx]", name):
        raise ValueError(f"{quote(name)} has no day in it")
    try:
        datetime.strptime(datetime(2000, 1, 2, tzinfo=UTC).strftime(name), name)  # noqa: DTZ007
    except (ValueError, re.error) as error:
        raise ValueError(f"{quote(name)} is not a strptime pattern: {error}") from None


def plain_epochs(unit: str, ticks: Sequence[int]) -> list[int] | None:
    """Microseconds since 1970, or None if any of them needs `reader`."""
    since_1970 = EPOCHS[unit].microseconds(ticks)
    return since_1970 if min(since_1970) in PLAUSIBLE and max(since_1970) in PLAUSIBLE else None


def plain_iso(texts: Sequence[Any], zone: tzinfo) -> list[datetime] | None:
    """Regular ISO times at once, or None if any of them needs `reader`."""
    with suppress(TypeError, LookupError, ValueError, OverflowError):
        if set(map(itemgetter(4), texts)) == {"-"}:
            moments = list(map(datetime.fromisoformat, texts))
            if all(zones := list(map(attrgetter("tzinfo"), moments))):
                return list(map(datetime.astimezone, moments, repeat(UTC)))
            if not any(zones) and zone.utcoffset(None) == timedelta(0):
                return [each.replace(tzinfo=UTC) for each in moments]
    return None


def moment_of(cell: str | int) -> datetime:
    return (
        UNIX_EPOCH + MICROSECOND * cell if isinstance(cell, int) else datetime.fromisoformat(cell)
    )


def reader(name: str, clock: Clock) -> Callable[[Any], datetime | None]:
    """Read one format. A date without a year gets the last year that keeps it before `near`."""
    if name in EPOCHS:
        return _epoch_reader(name)
    latest = clock.near.astimezone(UTC).replace(tzinfo=None) + CLOCK_SLACK
    parse = _from_iso if name == "iso" else _pattern_parser(name, latest)

    def read(value: Any) -> datetime | None:
        if isinstance(value, list | dict):
            raise _misfit(value, name)
        text = value.strip() if type(value) is str else str(value)
        if not text:
            return None
        try:
            moment = parse(text)
            return moment.astimezone(UTC) if moment.tzinfo else _in_zone(moment, clock.zone)
        except (ValueError, OverflowError):
            raise _misfit(value, name) from None

    return read


def _in_zone(moment: datetime, zone: tzinfo) -> datetime:
    offset = zone.utcoffset(moment) or timedelta(0)
    if offset > (zone.utcoffset(moment.replace(fold=1)) or timedelta(0)):
        raise Twice(moment.replace(tzinfo=zone))
    return (moment - offset).replace(tzinfo=UTC)


def _from_iso(text: str) -> datetime:
    if text[4:5] != "-" and text[8:9] != "T":  # fromisoformat finds a date in some epochs
        raise ValueError(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:  # databases set the zone apart, and RFC 3339 allows lower case
        return datetime.fromisoformat(_ZONE_APART.sub(lambda m: "Z" if m[1] else "", text.upper()))


def _ticks(value: Any) -> int | Decimal | None:
    if type(value) is int:
        return value
    if isinstance(value, str | float) and NUMBER.fullmatch(text := str(value).strip()):
        number = Decimal(text)
        return number if abs(number) < 10**20 else None
    return None


def _epoch_reader(unit: str) -> Callable[[Any], datetime | None]:
    since_1970, first, end = EPOCHS[unit].microseconds, PLAUSIBLE.start, PLAUSIBLE.stop

    def read(value: Any) -> datetime | None:
        ticks = value if type(value) is int else _ticks(value)
        if ticks is not None and first <= (microseconds := since_1970([ticks])[0]) < end:
            return moment_of(microseconds)
        if isinstance(value, str) and not value.strip():
            return None
        raise _misfit(value, unit)

    return read


def _pattern_parser(pattern: str, latest: datetime) -> Callable[[str], datetime]:
    has_year = re.search("%[YyGcx]", pattern)

    @lru_cache(maxsize=256)
    def parse(text: str) -> datetime:
        if has_year:
            return datetime.strptime(text, pattern)  # noqa: DTZ007
        for year in range(latest.year, latest.year - 9, -1):  # 29 February may be 8 years back
            try:
                moment = datetime.strptime(f"{year} {text}", f"%Y {pattern}")  # noqa: DTZ007
            except ValueError:
                continue
            if moment.replace(tzinfo=None) <= latest:
                return moment
        raise ValueError(text)

    def parse_by_minute(text: str) -> datetime:
        # strptime is slow, and the lines of a log share their minutes.
        found = _SECONDS.search(text)
        if found is None:
            return parse(text)
        seconds, mark, fraction = found.groups()
        zero = f"00{mark}0" if mark else "00"
        minute = parse(f"{text[: found.start()]}{zero}{text[found.end() :]}")
        return minute + timedelta(0, int(seconds), int(fraction[:6].ljust(6, "0")) if mark else 0)

    return parse_by_minute if _PLAIN_SECONDS.match(pattern) else parse


def _misfit(value: Any, name: str) -> SetAside:
    detail = f"{quote(value)} is not a time in the format {name}"
    ticks = _ticks(value)
    if ticks is not None:
        fits = [
            unit for unit, epoch in EPOCHS.items() if epoch.microseconds([ticks])[0] in PLAUSIBLE
        ]
        detail += f': "format": "{fits[0]}" would fit' if fits else " between 1980 and 2199"
    elif name == "iso":
        detail += ': give the column a "format", such as "%d.%m.%Y %H:%M:%S"'
    elif isinstance(value, str):
        try:
            _from_iso(value.strip())
            detail += ': "format": "iso" would fit'
        except ValueError:
            pass
    return SetAside("bad_timestamp", detail)
