"""UNWRAP: from pieces of a container's log to pieces of the text that the container wrote. No I/O.

A record of stderr may stay open while stdout goes on for gigabytes, so the position cannot wait
for it. It moves on, and notes where the open record's entries lie. Their text is read again when
it is needed, and so never reaches the ledger.

A record belongs to the file of its first entry. If it goes on in the next file, it is loaded again
as a provisional record of the first, which is safe to repeat in any order of crashes.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple, Self, TypeVar

from headrace.documents.records import at_positions
from headrace.errors import SetAside
from headrace_harvester.identity.position import Position, Span, Stream, merged
from headrace_harvester.records.pieces import Cut, Piece, Wrapping, headers_in
from headrace_harvester.records.splitting import Splitter
from headrace_harvester.records.streams import Entry, Sorting, entries_of
from headrace_harvester.records.wrappers import NO_STREAM, STREAMS

Item = TypeVar("Item")

NO_TAIL = Piece(0, b"", "")


class Joined(NamedTuple):
    slot: int  # of the content whose records these are
    piece: Piece
    headers: Sequence[tuple[int, str]] = ()  # that come into force in the piece
    # For an earlier file, by stream: its own last span of a record, and the spans that follow it.
    continued: Sequence[tuple[str, tuple[Span, ...]]] = ()


class Joiner:
    """It serves one reading of one file. `recall` each stream that `lacks` names, before `feed`."""

    def __init__(self, splitter: Splitter, slot: int = 0, streams: Iterable[Stream] = ()) -> None:
        self.splitter, self.slot = splitter, slot
        self._streams = {name: Stream(name) for name in STREAMS} | {e.name: e for e in streams}
        self._held: dict[str, list[Entry]] = {}

    @property
    def streams(self) -> tuple[Stream, ...]:
        return tuple(each for each in self._streams.values() if each != Stream(each.name))

    def lacks(self, data: bytes, also: Sequence[str] = ()) -> list[Stream]:
        """The streams that this may add to, and whose open record is from an earlier reading."""
        waiting = (each for each in self.streams if each.spans and each.name not in self._held)
        return [each for each in waiting if each.name in also or each.name.encode() in data]

    def recall(self, name: str, span: Span, data: bytes) -> None:
        """Take the bytes of the next of a stream's spans."""
        (times, streams, texts, parts), bounds = entries_of(self.splitter, span.start, data)
        are_parts = set(parts)
        self._held.setdefault(name, []).extend(
            Entry(Span(span.slot, *bounds[at : at + 2]), times[at], name, text, at in are_parts)
            for at, text in enumerate(texts)
            if streams[at] == name
        )

    def forget(self, name: str, keeping: tuple[Span, ...] = ()) -> None:
        """The start of a stream's open record cannot be read, so the rest is no whole line."""
        self._held.pop(name, None)
        self._streams[name] = self._streams[name].without_start(keeping)

    def feed(self, piece: Piece) -> tuple[Self, list[Joined]]:
        """The records that a final piece closes. It gives itself back, as `Cutter` does."""
        if piece.oversize:
            fault = _past_the_limit(self.splitter.limit)
            alone = Wrapping([piece.start], "", NO_STREAM, [0], {0: fault})
            end = piece.start + piece.oversize
            data, alone = piece.data[: self.splitter.limit], alone._replace(read=(piece.start, end))
            return self, [Joined(self.slot, replace(piece, start=0, data=data, wrapping=alone))]
        sorting = self._sorting(piece, self._written_in(piece))
        streams = dict(self._streams)
        for name in {*sorting.streams} - {NO_STREAM}:
            stream, self._held[name] = sorting.sort(streams[name], is_end=False)
            spans = merged(each.span for each in self._held[name])
            self._streams[name] = stream._replace(spans=spans, is_loaded=False)
        joined = self._pieces(sorting, streams, is_provisional=False)
        for each in joined:
            if each.headers and each.piece.wrapping:
                name = each.piece.wrapping.streams.partition("\n")[0]
                self._streams[name] = self._streams[name]._replace(header=each.headers[-1][1])
        return self, joined

    def finish(self, names: Sequence[str], tail: Piece) -> tuple[Self, list[Joined]]:
        """The open records of these streams as provisional ones, with an unfinished last entry."""
        sorting = self._sorting(tail, {*names, *self._written_in(tail)})
        for name in {*sorting.streams} - {NO_STREAM}:
            sorting.sort(self._streams[name], is_end=True)
        for name in names:
            if self._streams[name].spans:
                self._streams[name] = self._streams[name]._replace(is_loaded=True)
        return self, self._pieces(sorting, dict(self._streams), is_provisional=True)

    def _written_in(self, piece: Piece) -> list[str]:
        """The streams that hold entries and get more. A stream's name may also be mere text."""
        names = [name for name, held in self._held.items() if held and name.encode() in piece.data]
        if any(self._streams[name].is_loaded for name in names):  # or it would be loaded again
            written = entries_of(self.splitter, 0, piece.data)[0].streams
            return [name for name in names if name in written]
        return names

    def _sorting(self, piece: Piece, names: Iterable[str]) -> Sorting:
        held = [each for name in sorted(names) for each in self._held.get(name, ())]
        if all(each.span.slot == self.slot for each in held):
            held.sort()
        return Sorting(self.splitter, self.slot, held, piece.start, piece.data)

    def _pieces(
        self, sorting: Sorting, streams: dict[str, Stream], *, is_provisional: bool
    ) -> list[Joined]:
        """Those of earlier files come first, and the last is always of this one."""
        joined: list[Joined] = []
        held = len(sorting.held)
        settled = [at for at in sorting.dropped if at < held]  # of the held records
        halves = sorting.half_written()
        for run in _runs(sorting, sorting.oversize | halves):
            name, slot = sorting.streams[run[0]], sorting.span(run[0]).slot
            header = streams[name].header if name in streams else ""
            piece = _piece(sorting, run, header, is_provisional or slot != self.slot)
            if run[0] in halves and sorting.texts[run[0]].rpartition("\n")[2]:
                piece = replace(piece, data=piece.data.removesuffix(b"\n"))
            if headers := headers_in(self.splitter, piece) if name in streams else []:
                streams[name] = streams[name]._replace(header=headers[-1][1])
            slots = (sorting.span(at).slot for at in sorting.members(run[-1]))
            if slot == self.slot or self.slot in slots:
                joined.append(Joined(slot, piece, headers))
                settled += [at for at in run[:held] if at < held]
            elif headers:  # nothing was added to these records, so their own file loads them
                joined.append(Joined(self.slot, _nothing(name), headers))
        return _with_replaced(joined, sorting, settled)


def _with_replaced(joined: list[Joined], sorting: Sorting, settled: Sequence[int]) -> list[Joined]:
    """The first piece of each file says what gives way there, so each such file needs one."""
    again: dict[int, set[int]] = {sorting.slot: set()}
    continued: dict[int, list[tuple[str, tuple[Span, ...]]]] = {}
    for first in settled:
        spans = list(map(sorting.span, sorting.members(first)))
        for at, span in enumerate(spans):
            again.setdefault(span.slot, set()).add(span.start)
            if span.slot == sorting.slot != spans[min(at + 1, len(spans) - 1)].slot:
                break  # a later file keeps its own account
            if at + 1 < len(spans) and spans[at + 1].slot != span.slot:
                rest = (span, *merged(spans[at + 1 :]))
                continued.setdefault(span.slot, []).append((sorting.streams[first], rest))
    for slot, offsets in again.items():
        if all(each.slot != slot for each in joined):
            joined.append(Joined(slot, _nothing(NO_STREAM)))
        at, (_, piece, headers, _) = next(
            each for each in enumerate(joined) if each[1].slot == slot
        )
        assert piece.wrapping
        read = (sorting.start, sorting.offsets[-1]) if slot == sorting.slot else (0, 0)
        piece = replace(piece, wrapping=piece.wrapping._replace(read=read, again=offsets))
        joined[at] = Joined(slot, piece, headers, continued.get(slot, ()))
    return sorted(joined, key=lambda each: each.slot == sorting.slot)


def unwrapped(splitter: Splitter, cuts: Iterable[Cut]) -> Iterator[Cut]:
    """For a whole file that stands alone."""
    joiner, tail = Joiner(splitter), NO_TAIL
    for cut in cuts:
        if cut.piece.is_provisional:
            tail = cut.piece
        else:
            yield from (
                Cut(e.piece, cut.position, b"", e.headers) for e in joiner.feed(cut.piece)[1]
            )
    yield from (Cut(e.piece, Position(), b"", e.headers) for e in joiner.finish(STREAMS, tail)[1])


def _runs(sorting: Sorting, apart: set[int]) -> Iterator[Sequence[int]]:
    """The records that can share a piece. Most often that is all of them."""
    records: Sequence[int] = range(len(sorting.texts))
    if sorting.absent:
        records = _without(records, sorting.absent)
    alone = apart
    if any(each.span.slot != sorting.slot for each in sorting.held):
        alone = alone.union(range(len(sorting.held)))
    has_header = sorting.splitter.format.has_header  # which each stream has for itself
    if not (alone or has_header):
        yield from [records] if records else []
        return

    def kind(at: int) -> tuple[str, int, int]:
        is_apart = at in apart or (at in alone and not has_header)
        return sorting.streams[at] * has_header, sorting.span(at).slot, at if is_apart else -1

    if has_header:  # stdout first: a table may take its columns from the first header
        records = sorted(records, key=sorting.streams.__getitem__, reverse=True)
    yield from (list(run) for _, run in groupby(records, kind))


def _piece(sorting: Sorting, run: Sequence[int], header: str, is_provisional: bool) -> Piece:
    is_all = len(run) + len(sorting.absent) == len(sorting.texts)

    def of_run(items: Sequence[Item]) -> Sequence[Item]:
        return _without(items, sorting.absent) if is_all else at_positions(items, run)

    texts = of_run(sorting.texts)
    data = sorting.encoded("\n".join([*texts, ""]))
    starts: Sequence[int] = range(len(run))
    if data.count(b"\n") > len(run):
        starts = list(accumulate([text.count("\n") + 1 for text in texts[:-1]], initial=0))
    faults = sorting.faults
    faults = (
        {at: faults[first] for at, first in enumerate(run) if first in faults} if faults else {}
    )
    oversize, limit = 0, sorting.splitter.limit
    if run[0] in sorting.oversize:
        oversize, data, faults = len(data) - 1, data[:limit], {0: _past_the_limit(limit)}
    times, streams = ("\n".join(of_run(each)) for each in (sorting.times, sorting.streams))
    wrapping = Wrapping(array("q", of_run(sorting.offsets[:-1])), times, streams, starts, faults)
    return Piece(0, data, header, is_provisional, oversize, wrapping)


def _without(items: Sequence[Item], positions: set[int]) -> Sequence[Item]:
    """Most often few are left out, and then this takes no step for each of the others."""
    kept: list[Item] = []
    for before, after in pairwise([-1, *sorted(positions), len(items)]):
        kept += items[before + 1 : after]
    return kept


def _nothing(stream: str) -> Piece:
    return Piece(0, b"", "", wrapping=Wrapping([], "", stream, [], {}))


def _past_the_limit(limit: int) -> SetAside:
    return SetAside("too_large", f"has over {limit:,} bytes, which is MAX_RECORD")
