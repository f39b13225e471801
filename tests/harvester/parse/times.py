"""Logs around the end of daylight saving. Each line also has its true time, to be compared."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

BERLIN = ZoneInfo("Europe/Berlin")
TURN = datetime(2024, 10, 27, 1, tzinfo=UTC)
SETTINGS = {
    "format": "regex",
    "pattern": r"^(?<at>\S+ \S+) (?<truth>\d+)",
    "columns": {"at": "timestamp", "truth": "int"},
    "timezone": "Europe/Berlin",
}


def around(start, end, seconds=60):
    """From and to so many minutes after the turn."""
    return [TURN + timedelta(seconds=each) for each in range(start * 60, end * 60, seconds)]


def lines_of(moments, zone=BERLIN):
    return [f"{each.astimezone(zone):%F %T} {each.timestamp():.0f}" for each in moments]
