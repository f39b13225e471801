"""Cuts a file's bytes into pieces that hold whole records, in bounded memory and without I/O."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import add
from typing import NamedTuple, Self

from headrace.documents.records import at_positions
from headrace.documents.syntax import STREAM, STREAM_TIME
from headrace.errors import SetAside, quote
from headrace_harvester.identity.position import WINDOW, Position, window_at
from headrace_harvester.parse.formats import Csv, Format
from headrace_harvester.records.masking.mask import TOO_SLOW, Extent
from headrace_harvester.records.splitting import Splitter
from headrace_harvester.records.streams import NO_END, NO_START

# What a record weighs in memory beside its own bytes, once it is parsed.
RECORD_WEIGHT = 100
LINES_AT_ONCE = 2500
_LINE_END = 8  # bytes at most: CR and LF in UTF-32
_STRIDE = 61


class Wrapping(NamedTuple):
    """What was around the records of a container. It has an item of each kind for each record."""

    offsets: Sequence[int]
    # One a line, since a list of thousands of short texts is slow to hand to a worker, and large.
    times: str
    streams: str
    starts: Sequence[int]  # among the piece's lines
    faults: Mapping[int, SetAside]
    read: tuple[int, int] = (0, 0)  # the bytes of the file that were read for it
    again: Collection[int] = ()  # the offsets of its entries that were read before those

    def by_name(self) -> dict[str, list[str]]:
        return {STREAM: self.streams.split("\n"), STREAM_TIME: self.times.split("\n")}


@dataclass(frozen=True)
class Piece:
    start: int
    data: bytes
    header: str  # in force at its start
    is_provisional: bool = False
    oversize: int = 0  # the size of a record that is too large, of which `data` is the start
    wrapping: Wrapping | None = None  # then `data` is the unwrapped text, and `start` is 0

    def offset(self, bounds: Sequence[int], record: int) -> int:
        return self.offsets(bounds, [record])[0]

    def offsets(self, bounds: Sequence[int], records: Sequence[int]) -> list[int]:
        """In the file. `bounds` are those of its records in `data`."""
        if self.wrapping:
            return list(at_positions(self.wrapping.offsets, records))
        return list(map(add, at_positions(bounds, records), repeat(self.start)))

    def brings(self, offset: int) -> bool:
        """Whether a provisional record at this offset gives way to it."""
        if not self.wrapping:
            return offset < self.start + (self.oversize or len(self.data))
        return offset in range(*self.wrapping.read) or offset in self.wrapping.again


class Cut(NamedTuple):
    piece: Piece
    position: Position  # after the piece
    window: bytes  # the last bytes before that position
    headers: Sequence[
        tuple[int, str]
    ] = ()  # that come into force in the piece, and where each ends


def _about_as_many_lines(data: bytes) -> int:
    return data[::_STRIDE].count(b"\n") * _STRIDE


def weight(data: bytes) -> int:
    return len(data) + RECORD_WEIGHT * _about_as_many_lines(data)


class Cutter:
    """Feed it a file from `start`, which lies one window before the position to resume at."""

    def __init__(self, splitter: Splitter, position: Position) -> None:
        self.splitter = splitter
        self.start = max(position.offset - WINDOW, 0)
        self._resume = position.offset
        self._header = splitter.masked(position.header)
        self._skipping = position.skipping
        self._at = self.start  # where the buffer starts
        self._before = b""
        self._buffer = b""
        self._in_hole = not position.offset
        self._oversize: Piece | None = None
        self._only_padding = False

    def portions(self, chunk: bytes) -> Iterator[bytes]:
        """What to feed it: few lines at a time parse faster, and in less memory."""
        # A costly search starts again at the open record with each portion, so it gets fewer.
        lines = LINES_AT_ONCE if self.splitter.is_cheap else 4 * LINES_AT_ONCE
        size = len(chunk) // (_about_as_many_lines(chunk) // lines + 1) + 1
        return (chunk[start : start + size] for start in range(0, len(chunk), size))

    def feed(self, chunk: bytes) -> tuple[Self, list[Cut]]:
        """It gives itself back, so that another process can do the work."""
        self._buffer += chunk
        if self._at < self._resume:
            self._take(min(self._resume - self._at, len(self._buffer)))
        if self._in_hole:  # a writer that kept its place through a truncation leaves NULs
            self._take(self._aligned(len(self._buffer) - len(self._buffer.lstrip(b"\0"))))
            self._in_hole = not any(self._buffer[:_LINE_END])
        if self._at < WINDOW and not self._header:
            self._header = self.splitter.opening(self._before + self._buffer)
        return self, list(self._cuts())

    def finish(self, with_tail: bool) -> list[Cut]:
        """At the end of the file. The tail is the provisional rest, which may yet grow."""
        if self._only_padding and self._oversize:
            return []
        cuts = [self._skipped()] if self._skipping and self._at > self._resume else []
        # Some loggers fill their file with NULs, and then write over them.
        padding = self._aligned(len(self._buffer) - len(self._buffer.rstrip(b"\0")))
        tail = self._buffer[: len(self._buffer) - padding]
        if self._skipping and not (self._skipping == "record" and self.splitter.starts([tail])):
            return cuts
        if tail and with_tail:
            position = Position(self._at, self._at + len(tail), self._header, self._skipping)
            piece = Piece(self._at, tail, self._header, is_provisional=True)
            window, whole = (
                window_at(self._before, tail, len(tail)),
                self.splitter.end_of_lines(tail),
            )
            headers = headers_in(self.splitter, Piece(self._at, tail[:whole], self._header))
            cuts.append(Cut(piece, position, window, headers))
        return cuts

    def _cuts(self) -> Iterator[Cut]:
        while self._buffer:
            if self._skipping:
                self._skip()
                if self._skipping:
                    return
                yield self._skipped()
            if end := self.splitter.end_of_closed(self._buffer, self._header):
                piece = Piece(self._at, self._take(end), self._header)
                if headers := headers_in(self.splitter, piece):
                    self._header = headers[-1][1]
                yield self._cut(piece)._replace(headers=headers)
            whole = self.splitter.end_of_lines(self._buffer) if self.splitter.record_start else 0
            last_line = len(self._buffer) - self.splitter.end_of_lines(self._buffer)
            if max(whole, last_line) <= self.splitter.limit + _LINE_END:
                return
            self._oversize = Piece(self._at, self._buffer[: self.splitter.limit], self._header)
            self._skipping, self._only_padding = "line", True

    def _skip(self) -> None:
        splitter, width = self.splitter, len(self.splitter.newline)
        self._only_padding = self._only_padding and not self._buffer.strip(b"\0")
        while self._skipping:
            *whole, rest = splitter.lines(self._buffer)
            if self._skipping == "line":
                self._take(len(whole[0]) + width if whole else self._aligned(len(rest)))
                if not whole:
                    return
                self._skipping = "record" if splitter.record_start else ""
                continue
            is_too_long = len(rest) > splitter.limit
            starts = splitter.starts([*whole, rest] if is_too_long else whole)
            self._take(sum(len(line) + width for line in whole[: starts[0] if starts else None]))
            if not (starts or is_too_long):
                return
            self._skipping = "" if starts else "line"

    def _skipped(self) -> Cut:
        """A record that was rejected in an earlier poll gives a piece with nothing in it."""
        first, self._oversize = self._oversize, None
        if first is None:
            return self._cut(Piece(self._at, b"", self._header))
        line_end = len(self._before) - len(self.splitter.payload(self._before))
        size = self._at - first.start - line_end
        return self._cut(Piece(first.start, first.data, first.header, oversize=size))

    def _cut(self, piece: Piece) -> Cut:
        return Cut(piece, Position(self._at, self._at, self._header, self._skipping), self._before)

    def _take(self, size: int) -> bytes:
        taken, self._buffer = self._buffer[:size], self._buffer[size:]
        self._before = window_at(self._before, taken, size)
        self._at += size
        return taken

    def _aligned(self, size: int) -> int:
        return size - size % len(self.splitter.newline)


def is_unfinished(splitter: Splitter, piece: Piece, end: int) -> bool:
    """Whether the record with this end stops in the middle of a line."""
    is_last = piece.is_provisional and end == len(piece.data)
    return is_last and not piece.data.endswith(splitter.newline)


def extent_of(detail: str, otherwise: Extent) -> Extent:
    """The detail of its reject shows that a record is only a piece of a container's line."""
    pieces: dict[str, Extent] = {NO_START.detail: "rest", NO_END.detail: "unfinished"}
    return pieces.get(detail, otherwise)


def reject_payloads(
    splitter: Splitter,
    piece: Piece,
    bounds: Sequence[int],
    records: Sequence[int],
    faults: Sequence[SetAside],
) -> tuple[list[bytes], list[int]]:
    """What may be kept or shown of each record, and its size, which is more if any is lost."""
    data, mask, codec = piece.data, splitter.mask, splitter.codec
    if piece.oversize and records:
        return [mask.payload(data, codec, "start")[: len(data)] if mask else data], [piece.oversize]
    whole = kept = splitter.payloads([data[bounds[at] : bounds[at + 1]] for at in records])
    if mask:
        kept = []
        for at, payload, fault in zip(records, whole, faults, strict=True):
            is_cut = is_unfinished(splitter, piece, bounds[at + 1])
            extent = extent_of(fault.detail, "unfinished" if is_cut else "whole")
            kept.append(b"" if fault.detail == TOO_SLOW else mask.payload(payload, codec, extent))
    return kept, [len(each or own) for each, own in zip(kept, whole, strict=True)]


def headers_in(splitter: Splitter, piece: Piece) -> list[tuple[int, str]]:
    """Those that come into force in it, and where each ends, or at least an offset within it."""
    if not splitter.format.has_header or piece.oversize:
        return []
    wrapping, changes, latest = piece.wrapping, [], piece.header
    records = splitter.split(piece.data, latest, wrapping.starts if wrapping else None)
    for at, header in splitter.format.headers(records.texts, latest).items():
        if header != latest:
            end = wrapping.offsets[at] + 1 if wrapping else piece.start + records.bounds[at + 1]
            changes.append((end, latest := header))
    return changes


def first_header(form: Csv, cut: Cut) -> str:
    """The one that is in force at the piece's start, or else the first whole one in it."""
    return cut.piece.header or form.given_header or next((text for _, text in cut.headers), "")


def lacking(form: Format, cut: Cut, after: int = 0) -> list[str]:
    """The fields that COLUMNS names in vain, for each header that ends after this offset."""
    if not isinstance(form, Csv):
        return []
    absent = (form.lacking(text) for end, text in cut.headers if end > after)
    return list(dict.fromkeys(", ".join(map(quote, names)) for names in absent if names))
