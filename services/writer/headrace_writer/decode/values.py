"""COLUMNS=readings for a format that names and dates its values itself. No I/O."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from headrace.errors import SetAside
from headrace.rows.cells import spell
from headrace.rows.epochs import PLAUSIBLE, moment_of
from headrace_writer.decode import payloads
from headrace_writer.decode.decoded import ROOM_IN_BYTES, UNREADABLE, Decoded, Refusal, fault_of
from headrace_writer.decode.format import (
    MOST_PARTS,
    MOST_READINGS,
    ReadingsFormat,
    check_count,
    check_repeated,
)
from headrace_writer.decode.found import Found
from headrace_writer.decode.readings import Readings, value_cells
from headrace_writer.decode.times import Window
from headrace_writer.messages import Message, arrival_id, digest, parts_of, whole_of
from headrace_writer.settings import MappingSettings


class ReadingRows:
    def __init__(self, settings: MappingSettings, format_: ReadingsFormat, window: Window) -> None:
        self._settings, self._format, self._window = settings, format_, window
        self._mapping = settings.mapping
        # Of the last message whose parts were asked for one by one: itself, its readings by part.
        self._divided: tuple[Message, Readings, dict[int, list[int]]] | None = None

    def decode(self, messages: Sequence[Message], room: float) -> Decoded:
        decoded, readings = Decoded([]), Readings()
        for done, message in enumerate(messages, 1):
            start = len(readings)
            try:
                self._read(message, readings, decoded)
            except UNREADABLE as error:
                for column in readings.columns:
                    del column[start:]
                decoded.refusals.append(Refusal(arrival_id(message), message, fault_of(error)))
            if readings.faults or readings.skips or readings.by_arrival:
                readings.faults, readings.skips, readings.by_arrival = {}, [], set()
            if len(readings) + len(decoded.refusals) >= room or decoded.growth >= ROOM_IN_BYTES:
                decoded.left_over = list(messages[done:])
                break
        self._leave_out(self._unwanted(readings, decoded), readings, decoded)
        self._leave_out(self._untimely(readings, decoded), readings, decoded)
        distinct = list(set(times := readings.timestamps))
        spelt = dict(zip(distinct, spell([moment_of(e or 0) for e in distinct]), strict=False))
        columns: list[Any] = [
            list(map(spelt.__getitem__, times)),
            readings.sources,
            readings.metrics,
            *value_cells(readings.values),
            readings.tags,
        ]
        decoded.cells = columns
        return decoded

    def _read(self, message: Message, readings: Readings, decoded: Decoded) -> None:
        """If it raises, it has changed nothing in `decoded`."""
        start = len(readings)
        if message.element is None:
            self._format.readings(opened := payloads.opened(message, self._settings), readings)
        else:
            self._read_part(opened := message, readings)
        count, faults = len(readings) - start, readings.faults
        check_count(count, "values", MOST_READINGS)
        check_count(len(faults), "bad parts", MOST_PARTS)
        texts = readings.sources[start:] + readings.metrics[start:]
        texts += filter(None, readings.tags[start:])
        check_repeated(size := sum(map(len, texts)) + len(faults) * len(message.topic))
        decoded.growth += size + max(0, opened.size - message.size)
        if faults:
            decoded.refusals += _refusals(message, faults)
        if readings.skips or not (count or faults):
            decoded.skipped.update(readings.skips or ["no_elements"])
        _name(message, readings, start, decoded)

    def _read_part(self, part: Message, into: Readings) -> None:
        """For a replay. The part has its whole message's payload, or one of its own."""
        last = self._divided
        if not (last and last[0].payload is part.payload and last[0].received == part.received):
            if not (whole := whole_of(part)):
                self._format.readings(payloads.opened(part, self._settings), into)
                return
            self._format.readings(payloads.opened(whole, self._settings), found := Readings())
            places = defaultdict(list)
            for at, number in enumerate(found.parts):
                places[number].append(at)
            last = self._divided = whole, found, places
        _, found, by_part = last
        assert part.element is not None
        rows = by_part.get(part.element, [])
        if not rows and (fault := found.faults.get(part.element) or found.faults.get(None)):
            raise SetAside(fault.reason, fault.detail)
        for column, items in zip(into.columns, found.columns, strict=True):
            column.extend(map(items.__getitem__, rows))
        into.by_arrival = found.by_arrival & {part.element}

    def _unwanted(self, readings: Readings, decoded: Decoded) -> set[int]:
        """SELECT and SKIP see each reading as its row would be."""
        if not self._mapping.filters:
            return set()
        found = Found(decoded.messages, readings.documents(0))
        chosen = self._mapping.select(found.records(True, lambda _, document: document))
        decoded.skipped += chosen.counts
        return chosen.skipped.keys() | _refuse(chosen.faults, decoded)

    def _untimely(self, readings: Readings, decoded: Decoded) -> set[int]:
        times: list[Any] = readings.timestamps
        if not times:
            return set()
        faults = {}
        arrivals = [each.received for each in decoded.messages]
        if min(times) not in PLAUSIBLE or max(times) not in PLAUSIBLE:
            detail = (
                "its time is not between 1980 and 2199: see to the sender's clock, and its unit"
            )
            fault = SetAside("bad_timestamp", detail)
            faults = {at: fault for at, time in enumerate(times) if time not in PLAUSIBLE}
            times = [arrivals[at] if at in faults else time for at, time in enumerate(times)]
        faults |= self._window.faults(self._mapping.columns[0], times, arrivals)
        return _refuse(faults, decoded)

    def _leave_out(self, rows: set[int], readings: Readings, decoded: Decoded) -> None:
        for column in (*readings.columns, decoded.messages, decoded.ids, decoded.parts) * bool(
            rows
        ):
            column[:] = [each for at, each in enumerate(column) if at not in rows]


def _name(message: Message, readings: Readings, start: int, decoded: Decoded) -> None:
    """Give the message's readings their ids, and their times if those are the arrival."""
    parts, times = readings.parts[start:], readings.timestamps[start:]
    is_dated: list[bool] = []
    if readings.by_arrival or None in times:
        undated = readings.by_arrival
        is_dated = [t is not None and p not in undated for t, p in zip(times, parts, strict=True)]
        readings.timestamps[start:] = [message.received if t is None else t for t in times]
        if message.retained:  # the broker's replay would be another event at each start
            decoded.skipped["retained"] += is_dated.count(False)
            for column in readings.columns:
                column[start:] = [
                    e for e, keeps in zip(column[start:], is_dated, strict=True) if keeps
                ]
            parts, is_dated = readings.parts[start:], []
    dated = digest(message) if not is_dated or True in is_dated else ""
    names = [dated if each else arrival_id(message) for each in (False, True)] if is_dated else []
    decoded.messages += [message] * len(parts)
    if message.element is not None:
        decoded.ids += [names[each] for each in is_dated] or [dated] * len(parts)
        decoded.parts += [None] * len(parts)
        return
    if is_dated:
        decoded.ids += [f"{names[e]}-{part:05}" for e, part in zip(is_dated, parts, strict=True)]
    else:
        ids = {part: f"{dated}-{part:05}" for part in set(parts)}
        decoded.ids += map(ids.__getitem__, parts)
    decoded.parts += parts


def _refusals(message: Message, faults: dict[int | None, SetAside]) -> list[Refusal]:
    numbers = [part for part in faults if part is not None and message.element is None]
    parts = dict[int | None, Message](zip(numbers, parts_of(message, numbers), strict=True))
    return [Refusal(arrival_id(m := parts.get(n, message)), m, why) for n, why in faults.items()]


def _refuse(faults: dict[int, SetAside], decoded: Decoded) -> set[int]:
    """A part is stored whole or not at all, so this gives all the rows of these rows' parts."""
    if not faults:
        return set()
    parts = list(zip(map(id, decoded.messages), decoded.parts, strict=True))
    firsts = {parts[at]: at for at in sorted(faults, reverse=True)}
    rows = sorted(firsts.values())
    for at, message in zip(rows, decoded.sources(rows), strict=True):
        decoded.refusals.append(Refusal(arrival_id(message), message, faults[at]))
    return {at for at, part in enumerate(parts) if part in firsts}
