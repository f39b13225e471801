"""Where a file's records lie in the hour that repeats when daylight saving ends.

Such a record's time cannot be known when it is parsed: the step back that proves it may lie in
another batch, a later poll or the next file. So each piece leaves a trail of its times, and trails
add up in any order. Nothing here does I/O.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from headrace.rows.timestamps import Repeats, Twice

MINUTE = 60
# Records are written a little out of order, so a small step back proves nothing.
DISORDER = 1 / 4  # of the time that repeats
# A year leaves at most some 220 in a trail. The oldest go first, and their records stay rejects.
MOST_MINUTES = 4000


def is_held(detail: str) -> bool:
    """Whether a reject with this detail may yet be decided by the records around it."""
    return detail.endswith(Twice.CAUSE)


class Minute(NamedTuple):
    """Where the records of one minute on the clock lie in a file."""

    turn: int  # when the clocks were set back, in seconds since 1970
    column: str
    earliest: int  # its two readings, in seconds from the turn. They are equal if it is known
    latest: int
    first_offset: int
    last_offset: int


class Trail(NamedTuple):
    """A file's times in and around the hours that repeat. Nearly all files have none."""

    minutes: tuple[Minute, ...] = ()
    held: int = 0  # the records that were set aside since the trail was last followed
    has_news: bool = False

    @classmethod
    def of(cls, stored: Sequence[Any] | None) -> Self:
        """From the lists that JSON makes of it."""
        return cls(tuple(Minute(*each) for each in stored[0]), *stored[1:]) if stored else cls()

    def joined(self, other: "Trail") -> "Trail":
        if not other.has_news:
            return self
        return Trail(_merged([*self.minutes, *other.minutes]), self.held + other.held, True)


def minutes_of(repeats: Mapping[str, Repeats], offsets: Sequence[int]) -> tuple[Minute, ...]:
    """Of records that follow each other. Those outside the hour show whether time runs forward."""
    minutes = []
    for column, (moments, repeated) in repeats.items():
        readings = {at: time.readings for at, time in repeated.items()}
        readings |= {at: (moment, moment) for at, moment in moments.items()}
        for turn, shift in {(time.turn, time.shift) for time in repeated.values()}:
            reach = shift * (1 + 2 * DISORDER)  # all times beyond it say the same
            for at, both in readings.items():
                seconds = (min(max(each.timestamp() - turn, -reach), reach) for each in both)
                earliest, latest = (int(each // MINUTE * MINUTE) for each in seconds)
                minutes.append(Minute(turn, column, earliest, latest, offsets[at], offsets[at]))
    return _merged(minutes)


def _merged(minutes: Sequence[Minute]) -> tuple[Minute, ...]:
    spans: dict[tuple[int, str, int, int], tuple[int, int]] = {}
    for each in minutes:
        first, last = spans.get(each[:4], each[4:])
        spans[each[:4]] = min(first, each.first_offset), max(last, each.last_offset)
    return tuple(Minute(*key, *span) for key, span in sorted(spans.items())[-MOST_MINUTES:])
