"""Times and dates in every `format`, to moments in UTC and to days."""

import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache, partial
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from headrace.errors import SetAside, quote
from headrace.rows import layouts, wallclock, zones
from headrace.rows.epochs import (
    EPOCHS,
    MICROSECOND,
    PLAUSIBLE,
    UNIX_EPOCH,
    from_epoch,
    moment_of,
    ticks_of,
)
from headrace.rows.notation import USUAL, Notation
from headrace.rows.values import nulls_hint

__all__ = [
    "EPOCHS",
    "MICROSECOND",
    "PLAUSIBLE",
    "PROMPT",
    "UNIX_EPOCH",
    "Clock",
    "Repeats",
    "Twice",
    "check_format",
    "day_reader",
    "layout_parser",
    "moment_of",
    "plain_iso",
    "reader",
]

Read = TypeVar("Read")


# How far a date without a year may lie ahead of its file, whose clock may be in another zone.
CLOCK_SLACK = timedelta(days=2)

# How far a record's own time may be from the moment that it was written.
PROMPT = timedelta(minutes=5)
LONGEST = 200  # characters
# fromisoformat is fast, but also finds a time in 10-15 and in 10.15. It is right about these.
_PLAIN_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?"
    r"(?P<zone>Z|[+-]\d\d:?[0-5]\d)?)?",
    re.ASCII,
)
_SECONDS = [timedelta(seconds=each) for each in range(60)]
_SHAPES = bytes.maketrans(b"123456789", b"000000000")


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
    """Raises ValueError for a format that cannot say a time without doubt."""
    if name == "iso" or name in EPOCHS:
        return
    if "%" not in name:
        known = ", ".join(["iso", *EPOCHS])
        raise ValueError(f"{quote(name)} is not one of {known}, or a pattern like %d.%m.%Y %H:%M")
    layouts.layout(name)


def plain_iso(texts: Sequence[Any], zone: tzinfo) -> list[datetime] | None:
    """Regular ISO times at once, or None if any of them needs `reader`."""
    with suppress(TypeError, ValueError, OverflowError, Twice):
        if zones := _zones_of_plain(texts):
            moments = map(datetime.fromisoformat, texts)
            if zones == {"Z"}:
                return list(moments)
            if "" not in zones:
                return list(map(datetime.astimezone, moments, repeat(UTC)))
            if zones == {""} and zone.utcoffset(None) == timedelta(0):
                naive = list(moments)
                return list(map(datetime.combine, naive, map(datetime.time, naive), repeat(UTC)))
            if zones == {""}:
                return list(map(_in_zone, moments, repeat(zone)))
    return None


def _zones_of_plain(texts: Sequence[str]) -> set[str] | None:
    """The shapes of their zones, with Z for UTC, or None if any time is not plain.

    With each digit as 0, the times of a batch have a few shapes, and most often one.
    """
    written = "\n".join([*texts, ""]).encode()
    lines = written.translate(_SHAPES)
    first = lines[: lines.index(b"\n") + 1]
    are_alike = lines == first * len(texts)
    if not are_alike and lines.count(b"\n") != len(texts):
        return None
    shapes = {first[:-1]} if are_alike else set(lines[:-1].split(b"\n"))
    found = [_PLAIN_ISO.fullmatch(each.decode()) for each in shapes]
    if None in found:
        return None
    zones = {each["zone"] or "" for each in found if each}
    if zones == {"+00:00"} and written.count(b"+00:00") == len(texts):
        return {"Z"}
    if zones - {"", "Z"}:  # +02:75 has a good shape
        step = len(first)
        tens = written[step - 3 :: step].decode() if are_alike else map(itemgetter(-2), texts)
        if not set(tens).isdisjoint("6789"):
            return None
    return zones


def reader(name: str, clock: Clock, notation: Notation = USUAL) -> Callable[[Any], datetime | None]:
    """Read one format. A date without a year gets the last year that keeps it before `near`.

    The reader raises SetAside, or `Twice`, and gives None for a word that means no value.
    An aware `datetime` needs no format.
    """
    return _reader(name, notation, _moment_parser(name, clock), lambda time: time.astimezone(UTC))


def day_reader(name: str, clock: Clock, notation: Notation = USUAL) -> Callable[[Any], date | None]:
    """The day as it is written, whatever time follows. That of an epoch is the day in the zone."""

    def day_of(moment: datetime) -> date:
        return moment.astimezone(clock.zone).date()

    if name in EPOCHS or "epoch" in _layout(name).groupindex:
        moment = _moment_parser(name, clock)
        return _reader(name, notation, lambda text: day_of(moment(text)), day_of)
    layout, latest = _layout(name), _latest(clock)

    def parse(text: str) -> date:
        if name == "iso" and len(text) == len("20250701") and text.isdigit():
            return date.fromisoformat(text)
        if not (found := layout.fullmatch(text)):
            raise ValueError(text)
        parts = found.groupdict()
        minute = wallclock.minute_of(parts, latest)
        if zone := parts.get("zone"):  # it does not move the day, but it has to be a zone
            with suppress(zones.WrongZone):
                zones.offset_of(zone, minute, clock.zone)
        return minute.date() - timedelta(parts.get("hour") == "24")

    return _reader(name, notation, parse, day_of)


def _reader(
    name: str, notation: Notation, parse: Callable[[str], Read], take: Callable[[datetime], Read]
) -> Callable[[Any], Read | None]:
    def read(value: Any) -> Read | None:
        if type(value) is str:
            text = value.strip()
        elif type(value) is int:
            text = str(value)
        elif isinstance(value, datetime):
            return take(value)
        elif isinstance(value, list | dict):
            raise _misfit(value, name)
        else:  # a `Numeral` counts as its float, or a key's last digit would depend on its batch
            text = str(float(value) if isinstance(value, float) else value)
        try:
            return parse(text if len(text) <= LONGEST else "")
        except (zones.WrongZone, wallclock.WrongDay) as error:
            raise SetAside("bad_timestamp", f"{quote(value)} {error}") from None
        except (ValueError, OverflowError, LookupError):
            if notation.is_null(value):
                return None
            raise _misfit(value, name) from None

    return read


def _layout(name: str) -> re.Pattern[str]:
    return layouts.ISO if name == "iso" else layouts.layout(name)


def _latest(clock: Clock) -> datetime:
    return clock.near.astimezone(UTC).replace(tzinfo=None) + CLOCK_SLACK


def _moment_parser(name: str, clock: Clock) -> Callable[[str], datetime]:
    if name in EPOCHS:
        return partial(from_epoch, EPOCHS[name])
    layout = _layout(name)
    if "epoch" in layout.groupindex:
        return partial(_from_seconds, layout)
    general = layout_parser(layout, clock)

    def from_iso(text: str) -> datetime:
        if _PLAIN_ISO.fullmatch(text) and text[11:13] != "24":
            moment = datetime.fromisoformat(text)
            return moment.astimezone(UTC) if moment.tzinfo else _in_zone(moment, clock.zone)
        return general(text)

    return from_iso if name == "iso" else general


def layout_parser(layout: re.Pattern[str], clock: Clock) -> Callable[[str], datetime]:
    """The lines of a log share their minutes, so each minute is worked out once."""
    latest, groups = _latest(clock), layout.groupindex
    names = [name for name in groups if name not in ("second", "fraction")]
    has_second, has_fraction = "second" in groups, "fraction" in groups

    @lru_cache(maxsize=256)
    def minute_of(texts: tuple[str | None, ...]) -> datetime:
        """In UTC, or without a zone if it came twice."""
        parts = dict(zip(names, texts, strict=False))
        minute = wallclock.minute_of(parts, latest)
        zone = " ".join(text for name, text in parts.items() if text and name.startswith("zone"))
        if zone and (offset := zones.offset_of(zone, minute, clock.zone)) is not None:
            return (minute - offset).replace(tzinfo=UTC)
        with suppress(Twice):
            return _in_zone(minute, clock.zone)
        return minute

    places = [groups[name] for name in (*names, names[0])]  # with one place, `group` gives no tuple

    def parse(text: str) -> datetime:
        if not (found := layout.fullmatch(text)):
            raise ValueError(text)
        moment = minute_of(found.group(*places))
        if has_second and (second := found["second"]):
            if found["hour"] == "24" and int(second):  # some write 00:00:30 so, on the same day
                raise ValueError(text)
            moment += _SECONDS[int(second)]
            if has_fraction and (fraction := found["fraction"]):
                moment += MICROSECOND * int(fraction[:6].ljust(6, "0"))
        return moment if moment.tzinfo else _in_zone(moment, clock.zone)

    return parse


def _in_zone(moment: datetime, zone: tzinfo) -> datetime:
    offset = zone.utcoffset(moment) or timedelta(0)
    if offset > (zone.utcoffset(moment.replace(fold=1)) or timedelta(0)):
        raise Twice(moment.replace(tzinfo=zone))
    moment -= offset
    return datetime.combine(moment, moment.time(), UTC)  # `replace` takes several times as long


def _from_seconds(layout: re.Pattern[str], text: str) -> datetime:
    if not (found := layout.fullmatch(text)):
        raise ValueError(text)
    return from_epoch(EPOCHS["s"], f"{found['epoch']}.{found.groupdict().get('fraction', 0)}")


def _misfit(value: Any, name: str) -> SetAside:
    detail = f"{quote(value)} is not a time in the format {name}"
    text = str(value).strip() if isinstance(value, str | int | float) else ""
    is_short = len(text) <= LONGEST
    fits = [
        each
        for each in (*EPOCHS, "iso", *layouts.COMMON)
        if is_short and each != name and _fits(each, text)
    ]
    if fits:
        detail += ': "format": "' + '" or "'.join(fits) + '" would fit'
    elif ticks_of(text) is not None:
        detail += " between 1980 and 2199"
    elif hint := nulls_hint(value):
        detail += hint
    elif name == "iso":
        detail += ': give the column a "format", such as "%d.%m.%Y %H:%M:%S"'
    return SetAside("bad_timestamp", detail)


def _fits(name: str, text: str) -> bool:
    if name not in EPOCHS and not _layout(name).fullmatch(text):
        return False
    try:
        _moment_parser(name, Clock())(text)
    except (ValueError, OverflowError, LookupError) as error:
        return isinstance(error, zones.WrongZone)
    return True
