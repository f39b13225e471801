"""From bytes to the texts of records: encodings, line ends, and records of several lines."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, compress, count, pairwise, repeat
from operator import sub

from headrace.errors import SetAside
from headrace.rows.mapping import NO_OPTIONS
from headrace.runtime.deadline import match_each
from headrace_harvester.parse.formats import Format
from headrace_harvester.parse.formats.base import CR_ALONE
from headrace_harvester.parse.formats.colours import ESCAPE, without_colours
from headrace_harvester.parse.formats.keyed import NOT_AN_ARRAY, Json
from headrace_harvester.parse.formats.lines import Lines
from headrace_harvester.records.masking.mask import Mask
from headrace_harvester.records.wrappers import WrapperName

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, which is its start
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_WITHOUT_MARK = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
_HALF_A_PAIR = re.compile("[\\ud800-\\udfff]")  # which UTF-7, for one, can spell
_LAST_LINES = 64  # a record usually starts among them
_OPENING = 64 * 1024  # bytes that show what kind of file it is
_COLOUR_IN_A_PATTERN = re.compile(r"\x1b|\\(?:x1b|033|u001b)|\\\[.*m", re.IGNORECASE)
_LONGEST_PART = 20 * 1024  # of a container's line: 16 KiB, and what wraps them
_LONGEST_ESCAPE = len(r"\u003c")

SLOW_START = SetAside("too_slow", "RECORD_START backtracks too long: simplify its repeats")


def marked_encoding(head: bytes) -> str | None:
    return next((name for bom, name in _BYTE_ORDER_MARKS.items() if head.startswith(bom)), None)


def too_large(size: int, limit: int) -> SetAside:
    return SetAside("too_large", f"has {size:,} bytes, and MAX_RECORD is {limit:,}")


@dataclass
class Records:
    texts: list[str]
    bounds: list[int]  # where each starts, and where the last ends
    faults: dict[int, SetAside]


@dataclass(frozen=True)
class Splitter:
    """Splits the bytes of one file. It is always given them from the start of a record."""

    format: Format
    record_start: re.Pattern[str] | None
    limit: int
    encoding: str
    mask: Mask | None = None
    unwrap: WrapperName | None = None  # then it splits the text that the container wrote

    @property
    def of_file(self) -> "Splitter":
        """The one that cuts the file itself. Around a container's text, that is mere lines."""
        if not self.unwrap:
            return self
        limit = _LONGEST_ESCAPE * (self.limit + _LONGEST_PART)
        return Splitter(Lines((), NO_OPTIONS), None, limit, "utf-8")

    @cached_property
    def codec(self) -> str:
        return _WITHOUT_MARK.get(self.encoding, self.encoding)

    @cached_property
    def newline(self) -> bytes:
        return "\n".encode(self.codec)

    @cached_property
    def _carriage_return(self) -> bytes:
        return "\r".encode(self.codec)

    @property
    def is_cheap(self) -> bool:
        """Whether finding the end of a record takes no more than finding a newline."""
        return not (self.record_start or self.format.has_header)

    def lines(self, data: bytes) -> list[bytes]:
        """The last is what follows the last newline, so it may be empty."""
        parts, width = data.split(self.newline), len(self.newline)
        if width == 1:
            return parts
        lines: list[bytes] = []
        start = end = 0
        for part in parts[:-1]:
            end += len(part) + width
            if end % width == 0:  # else these were the halves of two other characters
                lines.append(data[start : end - width])
                start = end
        return [*lines, data[start:]]

    def end_of_lines(self, data: bytes) -> int:
        width, end = len(self.newline), len(data)
        while (found := data.rfind(self.newline, 0, end)) > 0 and found % width:
            end = found
        return found + width if found >= 0 else 0

    def starts(self, lines: Sequence[bytes]) -> list[int]:
        """The lines that match RECORD_START, and those on which it runs out of time."""
        return self._matching(self._decoded(lines))[0]

    def group(self, lines: Sequence[bytes], header: str) -> tuple[Sequence[int], int, list[int]]:
        """The lines that start a record, how many are in closed ones, and the runaways."""
        if self.record_start:
            starts, runaways = self._matching(self._decoded(lines))
            return starts, starts[-1] if starts else 0, runaways
        sizes = list(map(len, lines))
        return *self.format.group(self._decoded(lines), sizes, self.limit, header), []

    def end_of_closed(self, data: bytes, header: str) -> int:
        """How many bytes are records that no later byte can change."""
        if not (self.record_start or self.format.has_header):
            return self.end_of_lines(data)
        lines = self.lines(data)
        # Half a line says nothing of the record before it, unless it is too long to wait for.
        whole = lines if len(lines[-1]) > self.limit else lines[:-1]
        if self.record_start:
            skipped = max(len(whole) - _LAST_LINES, 0)
            starts = [skipped + at for at in self.starts(whole[skipped:])] or self.starts(whole)
            closed = starts[-1] if starts else 0
        else:
            closed = min(self.group(whole, header)[1], len(lines) - 1)
        return sum(map(len, lines[:closed])) + closed * len(self.newline)

    def opening(self, head: bytes) -> str:
        """The header that is in force at the start of a file that begins with these bytes."""
        return self.format.opening(self._decoded([head[:_OPENING]])[0])

    def first_fault(self, head: bytes, fault: SetAside | None) -> SetAside | None:
        """The fault of a file's first record, with its cause if that record is the whole file."""
        line, newline, _ = self._decoded([head[:_OPENING]])[0].partition("\n")
        is_large = fault is not None and fault.reason == "too_large"
        # A line may hold a stray CR. A progress bar holds many, but starts with one.
        strays = 1 if newline and ('"' in line or not self.format.has_header) else 0
        if line.rstrip("\r").count("\r") > strays and not (newline and line[0] == "\r"):
            cause = CR_ALONE
        elif is_large and isinstance(self.format, Json) and line.lstrip().startswith("["):
            cause = f"is an array, not an object: {NOT_AN_ARRAY}"
        else:
            return fault
        return (
            SetAside("too_large", f"{fault}. It {cause}")
            if is_large
            else fault or SetAside("no_match", cause)
        )

    def split(self, data: bytes, header: str = "", starts: Sequence[int] | None = None) -> Records:
        """`header` is in force at the start of `data`. `starts` are lines, if they are known."""
        try:
            text, is_clean = data.decode(self.codec), True
        except UnicodeError:
            text, is_clean = "", False
        if len(text) == len(data) and text.isascii():
            lines = text.split("\n")
            sizes = list(map(len, lines))
            if "\r" in text:
                lines = [line.removesuffix("\r") for line in lines]
        else:
            raw = self.lines(data)
            lines, sizes = self._decoded(raw), list(map(len, raw))
            is_clean = is_clean and (self.codec == "utf-8" or not _HALF_A_PAIR.search(text))
        width = len(self.newline)
        bounds = list(accumulate([size + width for size in sizes], initial=0))
        if not sizes[-1]:
            del lines[-1], bounds[-1]
        bounds[-1] = len(data)
        starts, faults = self._starts(lines, sizes, header) if starts is None else (starts, {})
        records = self._grouped(data, lines, bounds, starts, faults)
        if not is_clean or "\0" in text or self._may_have_large(records):
            self._find_faults(records, data)
        if self.mask:
            records.texts, too_slow = self.mask.records(records.texts)
            records.faults |= too_slow
        return records

    def payload(self, record: bytes) -> bytes:
        return self.payloads([record])[0]

    def payloads(self, records: Sequence[bytes]) -> list[bytes]:
        """Each record's own bytes, without its line end."""
        newline, carriage_return = self.newline, self._carriage_return
        return [each.removesuffix(newline).removesuffix(carriage_return) for each in records]

    def masked(self, header: str) -> str:
        """For a header that may have been stored before MASK was set."""
        return self.mask.text(header) if self.mask and header else header

    def _decoded(self, lines: Sequence[bytes]) -> list[str]:
        texts = map(bytes.decode, lines, repeat(self.codec), repeat("replace"))
        return [text.removesuffix("\r").removeprefix("\ufeff") for text in texts]

    def _matching(self, lines: Sequence[str]) -> tuple[list[int], list[int]]:
        """The lines that start a record, and those among them of which that is not known."""
        assert self.record_start
        has_colours = ESCAPE in "".join(lines)
        found, runaways = match_each(self._start if has_colours else self.record_start.match, lines)
        return sorted([*compress(count(), found), *runaways]), runaways

    def _start(self, line: str) -> re.Match[str] | None:
        """Who writes a pattern does not see the colour codes, unless it spells one out."""
        assert self.record_start
        if found := self.record_start.match(without_colours(line)):
            return found
        spells_one = ESCAPE in line and _COLOUR_IN_A_PATTERN.search(self.record_start.pattern)
        return self.record_start.match(line) if spells_one else None

    def _starts(
        self, lines: list[str], sizes: list[int], header: str
    ) -> tuple[Sequence[int], dict[int, SetAside]]:
        if not self.record_start:
            return self.format.group(lines, sizes, self.limit, header)[0], {}
        matching, runaways = self._matching(lines)
        starts = sorted({0, *matching}) if lines else []
        return starts, {bisect_left(starts, line): SLOW_START for line in runaways}

    def _grouped(
        self,
        data: bytes,
        lines: list[str],
        bounds: list[int],
        starts: Sequence[int],
        faults: dict[int, SetAside],
    ) -> Records:
        if len(starts) == len(lines):
            return Records(lines, bounds, faults)
        edges = [*starts, len(lines)]
        texts = ["\n".join(lines[first:last]).rstrip("\n") for first, last in pairwise(edges)]
        if not self.record_start and b"\r" in data:  # in a quoted field, a line end is data
            for at, (first, last) in enumerate(pairwise(edges)):
                if last - first > 1:
                    record = self.payload(data[bounds[first] : bounds[last]])
                    texts[at] = self._decoded([record])[0]
        return Records(texts, [bounds[at] for at in edges], faults)

    def _may_have_large(self, records: Records) -> bool:
        bounds = records.bounds
        return bounds[-1] > self.limit and max(map(sub, bounds[1:], bounds)) > self.limit

    def _find_faults(self, records: Records, data: bytes) -> None:
        for at, (start, end) in enumerate(pairwise(records.bounds)):
            if end - start > self.limit < (size := len(self.payload(data[start:end]))):
                records.faults[at] = too_large(size, self.limit)
            elif "\0" in records.texts[at]:
                detail = "holds a NUL character: if the file is UTF-16, set ENCODING"
                records.faults[at] = SetAside("bad_encoding", detail)
            elif _HALF_A_PAIR.search(records.texts[at]):
                detail = "holds half a surrogate pair, which no database takes: check ENCODING"
                records.faults[at] = SetAside("bad_encoding", detail)
            elif "\ufffd" in records.texts[at]:
                try:
                    data[start:end].decode(self.codec)
                except UnicodeDecodeError as error:
                    detail = f"is not {self.codec} at its byte {error.start}: check ENCODING"
                    records.faults[at] = SetAside("bad_encoding", detail)
