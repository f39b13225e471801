"""Messages to the rows of a user's own columns. No I/O."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from headrace.documents.records import at_positions
from headrace.documents.syntax import RECEIVED
from headrace.errors import SetAside
from headrace.rows import Clock, Rows
from headrace.rows.cells import pick
from headrace.rows.mapping import Reading
from headrace.rows.timestamps import moment_of
from headrace_writer import sources
from headrace_writer.decode import payloads
from headrace_writer.decode.decoded import UNREADABLE, Decoded, Refusal, fault_of
from headrace_writer.decode.documents import Reader, Wanted
from headrace_writer.decode.format import Format
from headrace_writer.decode.formats.json import Json
from headrace_writer.decode.found import Found
from headrace_writer.decode.times import RepeatedHour, Window
from headrace_writer.messages import Message, arrival_id, digest
from headrace_writer.settings import MappingSettings


class ColumnRows:
    def __init__(
        self, settings: MappingSettings, format_: Format, window: Window, *, is_in_order: bool
    ) -> None:
        self._settings, self._window = settings, window
        self._mapping, self._columns = settings.mapping, settings.mapping.columns
        self._zone = settings.timezone
        self._reader = Reader(settings, format_)
        self._exact = Reader(settings, Json(exact=True)) if isinstance(format_, Json) else None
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
        self._repeated_hour = RepeatedHour(self._zone, is_in_order=is_in_order)

    def decode(self, messages: Sequence[Message], room: float) -> Decoded:
        found, left_over = self._reader.read(messages, room)
        decoded = None
        if self._exact:  # few batches need the slower reading that keeps each digit
            with suppress(*UNREADABLE):
                decoded = self._unless_rounded(found, messages[: len(messages) - len(left_over)])
            if not decoded:
                found, left_over = self._exact.read(messages, room)
        decoded = decoded or self._by_halves(found)
        decoded.skipped += found.skipped
        decoded.growth, decoded.left_over = found.growth, left_over
        return decoded

    def _unless_rounded(self, found: Found, messages: Sequence[Message]) -> Decoded | None:
        wanted, reading = self._read(found)
        if self._mapping.needs_digits(reading, payloads.Texts(messages, self._settings)):
            return None
        return self._rows(wanted, reading)

    def _by_halves(self, found: Found) -> Decoded:
        try:
            return self._rows(*self._read(found))
        except UNREADABLE as error:
            fault = fault_of(error)
        decoded = self._nothing()
        if (count := len(found)) <= 1:
            decoded.refusals = [Refusal(arrival_id(each), each, fault) for each in found.messages]
        else:
            for half in (range(count // 2), range(count // 2, count)):
                decoded.extend(self._by_halves(found.only(half)))
        return decoded

    def _nothing(self) -> Decoded:
        return Decoded([[] for _ in self._columns])

    def _read(self, found: Found) -> tuple[Wanted, Reading]:
        wanted = self._reader.select(found)
        return wanted, self._mapping.read(self._reader.records(wanted.found))

    def _rows(self, wanted: Wanted, reading: Reading) -> Decoded:
        decoded = self._nothing()
        decoded.refusals, decoded.skipped = wanted.refusals, wanted.skipped
        if wanted.found:
            self._convert(wanted.found.messages, reading, decoded)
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
            has_time &= fault.reason != "bad_timestamp" and not self._settings.may_be_undated
            name = digest if has_time else arrival_id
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
