"""Times that are well formed, and still cannot be believed. No I/O."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from headrace.errors import SetAside
from headrace.rows import Cell, Clock, Column
from headrace.rows.timestamps import EPOCHS, PROMPT, Twice, moment_of, reader
from headrace_writer.settings import MappingSettings

Month = tuple[int, int]

MOST_SENDERS = 100_000
_AROUND_A_CHANGE = timedelta(hours=3)
_NEVER = datetime.min.replace(tzinfo=UTC)


class Window:
    """The times that the table's own time may have.

    CrateDB makes a partition for each month. A device with a mad clock would use up its shards.
    """

    def __init__(self, settings: MappingSettings, partitions: frozenset[Month]) -> None:
        self._max_age, self._max_ahead = settings.max_age, settings.max_ahead
        self._partitions = partitions

    def faults(
        self, column: Column, cells: Sequence[Any], arrivals: Sequence[int]
    ) -> Iterator[tuple[int, SetAside]]:
        """`arrivals` are in microseconds since 1970."""
        # A column's cells are all numbers, or all ISO times in UTC, so they sort as they are.
        earliest, latest = (moment_of(end(cells)).timestamp() for end in (min, max))
        oldest, furthest = max(arrivals) / 1e6 - earliest, latest - min(arrivals) / 1e6
        if oldest <= self._max_age and furthest <= self._max_ahead:
            return
        for at, (moment, arrival) in enumerate(zip(map(moment_of, cells), arrivals, strict=True)):
            age = arrival / 1e6 - moment.timestamp()
            is_far = age > self._max_age or -age > self._max_ahead
            if is_far and (moment.year, moment.month) not in self._partitions:
                side, setting = ("before", "MAX_AGE") if age > 0 else ("after", "MAX_AHEAD")
                detail = (
                    f"column {column.name}: {moment:%F %T} UTC is {abs(age) / 86400:,.0f} days "
                    f"{side} its arrival: set the device's clock, or raise {setting} and replay"
                )
                yield at, SetAside("bad_timestamp", detail)


class RepeatedHour:
    """Doubts each time without a zone that was read as the second pass of the hour that repeats.

    Its arrival cannot prove that: a message of the first pass may have waited an hour, at the
    broker or in its device. So it must also follow a message of the same sender whose time is
    past the first reading. A sender whose time could not be settled is not believed again.
    """

    def __init__(self, zone: tzinfo, *, is_in_order: bool) -> None:
        self._zone, self._is_in_order = zone, is_in_order
        self._latest: dict[Hashable, datetime] = {}

    def is_near(self, columns: Iterable[Column], arrivals: Sequence[int]) -> bool:
        """Whether messages with these times of arrival need a look."""
        if all(each.format in EPOCHS for each in columns):
            return False
        start = moment_of(min(arrivals)) - _AROUND_A_CHANGE
        end = moment_of(max(arrivals)) + _AROUND_A_CHANGE
        offsets = {each.astimezone(self._zone).utcoffset() for each in (start, end)}
        if len(offsets) > 1 or (end - start).days:
            return True
        self._latest.clear()
        return False

    def judge(
        self, sender: Hashable, column: Column, value: Any, cell: Cell, arrival: datetime
    ) -> SetAside | None:
        """Call it for each message in order. `cell` is None if the row was refused."""
        if column.format in EPOCHS or value is None:
            return None
        moment = moment_of(cell) if isinstance(cell, str | int) else None
        try:
            reader(column.format, Clock(self._zone, arrival))(value)
        except Twice as twice:
            if moment is None or not self._is_proven(sender, moment, arrival):
                self._note(sender, _NEVER)
                return SetAside(twice.reason, f"column {column.name}: {twice.detail}")
        except SetAside:
            pass
        if moment:
            self._note(sender, moment)
        return None

    def _is_proven(self, sender: Hashable, moment: datetime, arrival: datetime) -> bool:
        local = moment.astimezone(self._zone)
        if not local.fold:
            return True
        first = local.replace(fold=0).astimezone(UTC)
        is_prompt = abs(arrival - moment) <= PROMPT
        return is_prompt and self._latest.get(sender, _NEVER) > first + PROMPT

    def _note(self, sender: Hashable, moment: datetime) -> None:
        has_room = sender in self._latest or len(self._latest) < MOST_SENDERS
        if self._is_in_order and has_room and self._latest.get(sender) is not _NEVER:
            self._latest[sender] = moment
