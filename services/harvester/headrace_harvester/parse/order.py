"""What the order of a log's records proves of their times in the hour that repeats. No I/O."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import groupby, pairwise
from typing import NamedTuple

from headrace.rows.timestamps import PROMPT, Twice
from headrace_harvester.identity.names import generation, log_name
from headrace_harvester.parse.hours import DISORDER, MINUTE, Minute, Trail

Place = tuple[int, int]  # a file's position in its log, and an offset in that file


class File(NamedTuple):
    id: str
    host: str
    path: str
    modified: int
    trail: Trail

    @property
    def log(self) -> str:
        """The path that it shares with its rotated copies."""
        return log_name(self.path)

    @property
    def age_by_name(self) -> tuple[int, bool, str]:
        """Oldest first: the highest number or the earliest date, and at last the live file."""
        counted = generation(self.path)
        number = counted.number if counted and counted.log == self.log else 0
        return -number, self.path == self.log, self.path


class Order:
    """Files are read together where they are generations of one log, and else each alone."""

    def __init__(self, files: Iterable[File]) -> None:
        self._files = {each.id: each for each in files if each.trail.minutes}
        self._logs: dict[tuple[str, str], list[File]] = {}
        for each in self._files.values():
            self._logs.setdefault((each.host, each.log), []).append(each)
        self._bounds: dict[tuple[str, int, str], _Bounds] = {}

    def choose(self, file: str, offset: int, column: str, time: Twice) -> datetime | None:
        """The one reading that keeps the log in order, or None if both do or neither does."""
        if file not in self._files:
            return None
        hour = time.turn, column
        if (file, *hour) not in self._bounds:
            log = self._logs[self._files[file].host, self._files[file].log]
            parts = [_Part(f, [m for m in f.trail.minutes if m[:2] == hour]) for f in log]
            together = _Bounds(_oldest_first([each for each in parts if each.minutes], time), time)
            for part in parts:
                is_in_line = together.is_ordered and part.file.id in together.files
                self._bounds[part.file.id, *hour] = (
                    together if is_in_line else _Bounds([part], time)
                )
        return self._bounds[file, *hour].choose(file, offset, time)


class _Part(NamedTuple):
    """A file's share of one hour."""

    file: File
    minutes: Sequence[Minute]


def _oldest_first(parts: Sequence[_Part], time: Twice) -> list[_Part]:
    """Those are left out whose order is in doubt, since their names and their times disagree."""

    def reach(part: _Part) -> tuple[bool, bool]:
        starts_before = any(each.latest < -time.shift for each in part.minutes)
        return not starts_before, any(each.earliest >= time.shift for each in part.minutes)

    def age(part: _Part) -> tuple[object, ...]:
        # A time after the hour may be that of a copy, so it says less than the name.
        return reach(part), min(part.file.modified, time.turn + time.shift), part.file.age_by_name

    ordered: list[_Part] = []
    for _, group in groupby(sorted(parts, key=age), reach):
        alike = list(group)
        if all(a.file.modified <= b.file.modified and age(a) < age(b) for a, b in pairwise(alike)):
            ordered += alike
    return ordered


class _Bounds:
    """For one hour: how early a record can be after those before it, and how late before the rest.

    A log that is out of order under every reading, as one that runs backward, proves nothing.
    """

    def __init__(self, parts: Sequence[_Part], time: Twice) -> None:
        self.files = {part.file.id: number for number, part in enumerate(parts)}
        self.is_ordered = True
        points = sorted(
            ((number, offset), each.earliest, each.latest)
            for number, part in enumerate(parts)
            for each in part.minutes
            for offset in {each.first_offset, each.last_offset}
        )
        self._places: list[Place] = [place for place, _, _ in points]
        self._slack = slack = time.shift * DISORDER
        self._floors, self._ceilings = [-math.inf], [math.inf]
        for _, earliest, latest in points:
            floor = self._floors[-1]
            fitting = [each for each in (earliest, latest) if each + MINUTE > floor - slack]
            self.is_ordered &= bool(fitting)
            self._floors.append(max([floor, *fitting[:1]]))
        for _, earliest, latest in reversed(points):
            ceiling = self._ceilings[-1]
            last = latest if latest <= ceiling + slack else earliest
            self._ceilings.append(min(ceiling, last + MINUTE))
        self._ceilings.reverse()

    def choose(self, file: str, offset: int, time: Twice) -> datetime | None:
        place = self.files[file], offset
        floor = self._floors[bisect_left(self._places, place)]
        ceiling = self._ceilings[bisect_right(self._places, place)]
        first, second = (each.timestamp() - time.turn for each in time.readings)
        low, high = floor - self._slack, ceiling + self._slack
        may_be_first, may_be_second = (low <= each <= high for each in (first, second))
        if may_be_first and may_be_second:
            # Only a record that was written within moments of the turn strays across it.
            may_be_first = not (floor >= 0 and first < floor - PROMPT.total_seconds())
            may_be_second = not (ceiling <= 0 and second > ceiling + PROMPT.total_seconds())
        if not self.is_ordered or may_be_first == may_be_second:
            return None
        return time.readings[may_be_second]
