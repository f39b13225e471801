"""Messages to rows. Each ends as a row, a refusal or a skip. No I/O."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from headrace.documents.records import at_positions
from headrace.documents.syntax import RECEIVED
from headrace.errors import SetAside, describe
from headrace.rows import Cell, Clock, Rows
from headrace.rows.cells import pick
from headrace.rows.mapping import Reading
from headrace.rows.timestamps import moment_of
from headrace_writer import sources
from headrace_writer.decode.documents import Reader
from headrace_writer.decode.times import Month, RepeatedHour, Window
from headrace_writer.messages import Message, arrival_id, digest
from headrace_writer.settings import MappingSettings


class Refusal(NamedTuple):
    id: str
    message: Message
    fault: SetAside


@dataclass
class Decoded:
    """Rows by column, with the message and the id of each, and what gave no row."""

    cells: list[list[Cell]]
    messages: list[Message] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    nulled: Counter[str] = field(default_factory=Counter)  # by column
    left_over: list[Message] = field(default_factory=list)  # there was no room for their rows

    def extend(self, more: "Decoded") -> None:
        """If this one has no columns, it takes no cells."""
        for column, cells in zip(self.cells, more.cells, strict=False):
            column.extend(cells)
        self.messages += more.messages
        self.ids += more.ids
        self.refusals += more.refusals
        self.skipped += more.skipped
        self.nulled += more.nulled
        self.left_over += more.left_over


class Mapping:
    def __init__(
        self,
        settings: MappingSettings,
        *,
        keep_retained: bool = True,
        partitions: frozenset[Month] = frozenset(),
        is_in_order: bool = True,
    ) -> None:
        """Times in the months of `partitions` pass at any age. A replay is not `is_in_order`."""
        self._mapping, self._columns = settings.mapping, settings.mapping.columns
        self._zone = settings.timezone
        self._reader = Reader(settings.mapping, settings.max_payload)
        self._keep_retained = keep_retained
        time = sources.key_time(self._columns)
        self._key_time = self._columns.index(time) if time else None
        self._name = digest if time else arrival_id
        self._own_times = [
            at
            for at, each in enumerate(self._columns)
            if each.kind == "timestamp" and each.origin != RECEIVED
        ]
        series = sources.series_time(self._columns)
        self._series = next((at for at in self._own_times if self._columns[at] == series), None)
        self._window = Window(settings, partitions)
        self._repeated_hour = RepeatedHour(self._zone, is_in_order=is_in_order)

    def nothing(self) -> Decoded:
        return Decoded([[] for _ in self._columns])

    def decode(self, messages: Sequence[Message], room: float = math.inf) -> Decoded:
        """Once arrays have given `room` rows and refusals, the other messages are left over."""
        try:
            return self._decode(messages, room)
        except (RecursionError, ArithmeticError, ValueError, TypeError) as error:
            # Raising would stop every start at this message, with all later ones behind it.
            reason = "too_deep" if isinstance(error, RecursionError) else "bad_value"
            fault = SetAside(reason, f"the payload cannot be read: {describe(error)}")
        decoded = self.nothing()
        if len(messages) == 1:
            decoded.refusals.append(Refusal(arrival_id(messages[0]), messages[0], fault))
        else:
            for message in messages:
                decoded.extend(self.decode([message]))
        return decoded

    def decode_in_parts(self, messages: Sequence[Message], room: int) -> Iterator[Decoded]:
        while messages:
            part = self.decode(messages, room)
            messages = part.left_over
            yield part

    def _decode(self, messages: Sequence[Message], room: float) -> Decoded:
        decoded = self.nothing()
        if not self._keep_retained:
            news = [each for each in messages if not each.retained]
            decoded.skipped["retained"] = len(messages) - len(news)
            messages = news
        for exact in (False, True):  # few batches need the slower reading that keeps each digit
            wanted = self._reader.read(messages, room, exact=exact)
            reading = self._mapping.read(wanted.records)
            if exact or not self._mapping.needs_digits(reading, [e.payload for e in messages]):
                break
        decoded.refusals = [Refusal(arrival_id(each), each, fault) for each, fault in wanted.faults]
        decoded.skipped += wanted.skipped
        decoded.left_over = wanted.left_over
        if wanted.messages:
            self._convert(list(wanted.messages), reading, decoded)
        return decoded

    def _convert(self, messages: list[Message], reading: Reading, decoded: Decoded) -> None:
        # A time is read as of its arrival, however long it waited since.
        arrivals = [each.received for each in messages]
        latest = moment_of(max(arrivals))
        clock = Clock(self._zone, latest, written_at=lambda at: _arrival(messages[at]))
        raw, rows = reading.raw, self._mapping.convert(reading, clock)
        decoded.nulled = rows.nulled
        doubts = self._doubt_the_hour(messages, arrivals, raw, rows)
        doubts |= self._doubt_the_clock(arrivals, rows)
        if doubts:
            left = [n for n, at in enumerate(rows.kept) if at not in doubts]
            rows = Rows(pick(rows.cells, left), [rows.kept[n] for n in left], doubts | rows.refused)
        for at, fault in rows.refused.items():
            # Without its time, a message cannot be told from an equal one that came before.
            time = None if self._key_time is None else raw[self._key_time][at]
            has_time = not isinstance(time, SetAside | None)
            name = digest if has_time and fault.reason != "bad_timestamp" else arrival_id
            decoded.refusals.append(Refusal(name(messages[at]), messages[at], fault))
        decoded.cells = [list(column) for column in rows.cells]
        decoded.messages = [messages[at] for at in rows.kept] if rows.refused else messages
        decoded.ids = list(map(self._name, decoded.messages))

    def _doubt_the_clock(self, arrivals: Sequence[int], rows: Rows) -> dict[int, SetAside]:
        if self._series is None or not rows.kept:
            return {}
        arrivals = at_positions(arrivals, rows.kept)
        column, cells = self._columns[self._series], rows.cells[self._series]
        return {rows.kept[n]: fault for n, fault in self._window.faults(column, cells, arrivals)}

    def _doubt_the_hour(
        self, messages: list[Message], arrivals: Sequence[int], raw: list[Sequence[Any]], rows: Rows
    ) -> dict[int, SetAside]:
        times = [self._columns[n] for n in self._own_times]
        if not self._repeated_hour.is_near(times, arrivals):
            return {}
        keys = [
            values
            for column, values in zip(self._columns, raw, strict=True)
            if column.key and column.kind != "timestamp"
        ]
        doubts = {}
        for n, column in zip(self._own_times, times, strict=True):
            cells = dict(zip(rows.kept, rows.cells[n], strict=True))
            for at, message in enumerate(messages):
                sender = hash((n, message.topic, *(str(values[at]) for values in keys)))
                reading = column, raw[n][at], cells.get(at), _arrival(message)
                if fault := self._repeated_hour.judge(sender, *reading):
                    doubts[at] = fault
        return doubts


def _arrival(message: Message) -> datetime:
    return moment_of(message.received)
