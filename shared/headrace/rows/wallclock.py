"""The parts of a written time, to the minute that a clock on the wall would show."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from headrace.rows.layouts import MONTHS, WEEKDAYS

Parts = Mapping[str, str | None]  # by the names of a layout's groups

YEARS_BACK = 9  # 29 February may be 8 years ago
CENTURY_TURNS = 69  # as in POSIX, 68 is 2068 and 69 is 1969


class WrongDay(ValueError):
    """Its text ends a sentence that starts with the time."""


def minute_of(parts: Parts, latest: datetime) -> datetime:
    """Without a year, it is the last such minute up to `latest`. Raises ValueError."""
    if year := parts.get("year"):
        century = 0 if len(year) > 2 else 2000 if int(year) < CENTURY_TURNS else 1900
        return _in_year(century + int(year), parts)
    for candidate in range(latest.year, latest.year - YEARS_BACK, -1):
        with suppress(ValueError):
            if (minute := _in_year(candidate, parts)) <= latest:
                return minute
    raise ValueError(parts)


def _in_year(year: int, parts: Parts) -> datetime:
    day = _day(year, parts)
    if weekday := parts.get("weekday"):
        said = int(weekday) - 1 if weekday.isdigit() else WEEKDAYS.index(weekday[:3].lower())
        if said % 7 != day.weekday():
            raise WrongDay(f"has the wrong weekday: {day} is a {day:%A}")
    hour, minute = _hour(parts), int(parts.get("minute") or 0)
    if (hour, minute) == (24, 0):  # the end of a day, as meters write it
        return datetime.combine(day + timedelta(1), time())
    return datetime.combine(day, time(hour, minute))


def _day(year: int, parts: Parts) -> date:
    if rest := parts.get("month_day"):
        return date(year, int(rest[:2]), int(rest[2:]))
    if rest := parts.get("week_day"):
        return date.fromisocalendar(year, int(rest[:2]), int(rest[-1]))
    month_text, day = (parts.get("month") or "").strip(), int(parts.get("day") or 0)
    month = (
        MONTHS.index(month_text[:3].lower()) + 1 if month_text.isalpha() else int(month_text or 0)
    )
    if not (ordinal := parts.get("day_of_year")):
        return date(year, month, day)
    found = date(year, 1, 1) + timedelta(int(ordinal) - 1)
    if (found.year, found.month, found.day) != (year, month or found.month, day or found.day):
        raise ValueError(ordinal)
    return found


def _hour(parts: Parts) -> int:
    """With AM or PM, both clocks can be read: 08:00 PM and 20:00 PM are one time."""
    hour = int(parts.get("hour") or 0)
    if not (half := parts.get("half")):
        return hour
    is_late = half[0] in "pP"
    if hour > 23 or (hour > 12 and not is_late) or (hour == 0 and is_late):
        raise ValueError(half)
    return hour % 12 + 12 * is_late
