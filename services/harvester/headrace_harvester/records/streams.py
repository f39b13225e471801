"""Sorts a run of a container's entries into records, for each stream apart. No I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from itertools import accumulate, pairwise
from typing import NamedTuple

from headrace.errors import SetAside
from headrace_harvester.identity.position import Span, Stream
from headrace_harvester.records.splitting import SLOW_START, Splitter
from headrace_harvester.records.wrappers import NO_STREAM, WRAPPERS, Entries, unwrapping_fault

UNFINISHED, NOT_WRAPPED = "unfinished", "not_wrapped"
_AS_IT_IS = f"`replay --reason {UNFINISHED}` loads it as it is"
NO_END = SetAside(UNFINISHED, f"is the start of a line whose end was not found: {_AS_IT_IS}")
NO_START = SetAside(
    UNFINISHED,
    f"may be the end of a line whose start was in a file that cannot be joined to it: {_AS_IT_IS}",
)


class Entry(NamedTuple):
    span: Span
    time: str
    stream: str
    text: str
    is_part: bool


def entries_of(splitter: Splitter, start: int, data: bytes) -> tuple[Entries, list[int]]:
    """Also gives the offset of each in its file, and the end of the last."""
    assert splitter.unwrap
    whole = data if data.endswith(b"\n") or not data else data + b"\n"
    lines = BytesIO(whole).readlines()
    bounds = list(accumulate(map(len, lines), initial=start))
    bounds[-1] = start + len(data)
    return WRAPPERS[splitter.unwrap].read(whole, lines), bounds


def left_in_line(splitter: Splitter, ending: bytes) -> tuple[Stream, ...]:
    """How the streams go on after a file that ends like this, and is not loaded."""
    entries = entries_of(splitter, 0, ending)[0]
    last = {name: at for at, name in enumerate(entries.streams)}
    cut = (name for name, at in last.items() if at in entries.parts)
    return tuple(Stream(name, in_line=True).without_start() for name in cut)


@dataclass
class Sorting:
    """An entry is known by its position: first come those that were held, then the new ones.

    A line or a record is known by its first entry, under which its whole text is gathered.
    """

    splitter: Splitter
    slot: int
    held: Sequence[Entry]
    start: int
    data: bytes
    absent: set[int] = field(default_factory=set)  # the entries that start no record
    lasts: dict[int, int] = field(default_factory=dict)  # of the records of several entries
    faults: dict[int, SetAside] = field(default_factory=dict)
    oversize: set[int] = field(default_factory=set)  # records that go on past the limit
    dropped: list[int] = field(default_factory=list)  # lines that are the rest of such a record

    def __post_init__(self) -> None:
        assert self.splitter.unwrap
        self.encoded = WRAPPERS[self.splitter.unwrap].encoded
        new, bounds = entries_of(self.splitter, self.start, self.data)
        held = self.held
        self.times = [each.time for each in held] + new.times
        self.streams = [each.stream for each in held] + new.streams
        self._own_texts = [each.text for each in held] + new.texts
        self.texts = self._own_texts.copy()
        self.offsets = [each.span.start for each in held] + bounds
        self._parts = {at for at, each in enumerate(held) if each.is_part}
        self._parts.update(len(held) + at for at in new.parts)
        self._unfinished = self._join_parts()
        for at in self._positions(NO_STREAM):
            if (line := self.encoded(self.texts[at])).strip():
                why = unwrapping_fault(self.splitter.unwrap, line)
                self.faults[at] = SetAside(NOT_WRAPPED, why)

    def span(self, at: int) -> Span:
        if at < len(self.held):
            return self.held[at].span
        return Span(self.slot, self.offsets[at], self.offsets[at + 1])

    def members(self, first: int) -> Iterator[int]:
        """The entries of a record."""
        return self._positions(self.streams[first], first, self.lasts.get(first, first) + 1)

    def half_written(self) -> set[int]:
        """The records that stop in the middle of a line, whose end MASK must not take as final."""
        found = {at for at, fault in self.faults.items() if fault is NO_END}
        if self.data and not self.data.endswith(b"\n"):
            last = len(self.texts) - 1
            if self.splitter.unwrap == "cri" or self.streams[last] == NO_STREAM:
                found.add(min((at for at, end in self.lasts.items() if end == last), default=last))
        return found

    def sort(self, stream: Stream, *, is_end: bool) -> tuple[Stream, list[Entry]]:
        """Make one stream's records, and give what stays open. At the end, nothing does."""
        splitter, name = self.splitter, stream.name
        unfinished, lead = self._unfinished.get(name), self.streams.index(name)
        is_cut_off = unfinished is not None and self._is_too_large(self.texts[unfinished])
        lines: list[int] = []
        if not splitter.is_cheap:
            lines = [at for at in self._positions(name) if at not in self.absent]
            lines = [at for at in lines if at != unfinished and not (at == lead and stream.lead)]
        if stream.lead == "skipped":
            self.absent.add(lead)
            if lead == unfinished:
                return stream, []
        elif stream.lead == "headless":
            self.faults[lead] = NO_START
        stream = stream._replace(
            in_line=unfinished is not None,
            lead=stream.lead if lead == unfinished and not is_cut_off else "",
        )
        if unfinished is not None and is_cut_off:
            lines, unfinished = [*lines, unfinished], None
        stream, rest = self._close_records(stream, lines, is_end=is_end, is_cut_off=is_cut_off)
        if is_cut_off:
            stream = stream._replace(lead="skipped")
        if is_end and unfinished is not None:
            self.faults.setdefault(unfinished, NO_END)
        elif (first := rest[0] if rest else unfinished) is not None:
            return stream, self._hold(name, first)
        return stream, []

    def _join_parts(self) -> dict[str, int]:
        """Gives the line of each stream that has no end yet."""
        unfinished = {}
        for first in sorted(self._parts):
            if first in self.absent:
                continue
            line, name = [], self.streams[first]
            for at in self._positions(name, first):
                line.append(at)
                if at not in self._parts:
                    break
            else:
                unfinished[name] = first
            self._gather(line, "")
        return unfinished

    def _close_records(
        self, stream: Stream, lines: list[int], *, is_end: bool, is_cut_off: bool
    ) -> tuple[Stream, list[int]]:
        """Gives the lines of the record that is still open."""
        if not lines:
            return stream, []
        splitter, texts = self.splitter, [self.encoded(self.texts[at]) for at in lines]
        starts, closed, runaways = splitter.group(texts, stream.header)
        self.faults |= {lines[at]: SLOW_START for at in runaways}
        if stream.skips_record:
            self.dropped += lines[: starts[0] if starts else None]
            self.absent.update(self.dropped)
            if not starts:
                return stream, []
        elif not starts or starts[0]:
            starts = [0, *starts]
        if is_cut_off and not splitter.record_start:
            starts, closed = sorted({*starts, len(lines) - 1}), len(lines) - 1
        size = sum(map(len, texts[closed:])) + len(lines) - closed - 1
        is_oversize = is_cut_off or bool(splitter.record_start and size > splitter.limit + 1)
        if is_oversize:
            self.oversize.add(lines[closed])
        if is_oversize or is_end:
            closed = len(lines)
        for first, end in pairwise([*(at for at in starts if at < closed), closed]):
            if end - first > 1:
                self._gather(lines[first:end], "\n")
        skips_record = is_oversize and splitter.record_start is not None
        return stream._replace(skips_record=skips_record), lines[closed:]

    def _gather(self, run: Sequence[int], between: str) -> None:
        self.texts[run[0]] = between.join([self.texts[at] for at in run])
        self.lasts[run[0]] = self.lasts.get(run[-1], run[-1])
        self.absent.update(run[1:])

    def _hold(self, name: str, first: int) -> list[Entry]:
        positions = list(self._positions(name, first))
        self.absent.update(positions)
        return [
            Entry(self.span(at), self.times[at], name, self._own_texts[at], at in self._parts)
            for at in positions
        ]

    def _is_too_large(self, text: str) -> bool:
        return len(self.encoded(text)) > self.splitter.limit + 1  # which may be the CR of its end

    def _positions(self, name: str, start: int = 0, end: int | None = None) -> Iterator[int]:
        streams, end = self.streams, len(self.streams) if end is None else end
        try:
            while True:
                yield (at := streams.index(name, start, end))
                start = at + 1
        except ValueError:
            return
