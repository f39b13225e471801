"""A bounded sample of one file: whole lines from its start and its end, and their encoding."""

import codecs
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from headrace.rows.mapping import NO_OPTIONS
from headrace_harvester.parse.formats.base import CR_ALONE
from headrace_harvester.parse.formats.lines import Lines
from headrace_harvester.records.compression import (
    Inflater,
    Undecodable,
    codec_of,
    without_its_end,
)
from headrace_harvester.records.splitting import Splitter, marked_encoding

Read = Callable[[int, int], Awaitable[bytes]]

ASCII, UTF_8 = "ascii", "utf-8"
LEAST_LINES = 8
LONGEST_HEAD = 2**21  # of a file with long lines, and of the compressed bytes before any text
BINARY = "is binary, and only text is read"

# Colour codes, bells and field separators are text. A block of NULs is what a crash leaves.
_NO_TEXT = re.compile(r"\0+|[\x02-\x06\x0e-\x1a\x1c\x1d\x7f]")


@dataclass(frozen=True)
class Sample:
    host: str
    path: str
    modified: int
    head: bytes
    tail: bytes  # empty if the head is the whole file, or if the file is compressed
    is_whole: bool
    encoding: str  # ASCII where the text or a byte-order mark leaves ENCODING open


@dataclass
class Allowance:
    """The bytes to read of each file, and those that files with long lines share."""

    each: int
    spare: int


async def take_sample(
    host: str, path: str, size: int, modified: int, read: Read, allowance: Allowance
) -> Sample:
    """Raises `Undecodable` for a file that is no text, and what `read` raises."""
    most = allowance.each
    head, rest = await _head(path, size, read, most)
    while rest != 0 and head.count(b"\n") < LEAST_LINES and head.strip(b"\0"):
        if (most := most * 4) > min(LONGEST_HEAD, allowance.spare):
            break
        allowance.spare -= most
        head, rest = await _head(path, size, read, most)
    # A multiple of 4, so that it starts with a character in UTF-16 too.
    tail_start = max(size - allowance.each // 2, len(head)) // 4 * 4
    tail = await read(tail_start, size) if rest else b""
    if rest and tail_start == len(head):
        head, tail, rest = head + tail, b"", 0
    is_whole = rest == 0
    if head and not head.strip(b"\0"):  # a writer that kept its place through a truncation
        head, tail = tail.lstrip(b"\0").partition(b"\n")[2], b""
        if not head:
            raise Undecodable(BINARY)
    wide = marked_encoding(head) or _utf_16(head)
    if _is_binary((head + tail).decode(wide or "latin-1", "replace")):
        raise Undecodable(BINARY)
    if b"\n" not in head and b"\r" in head.strip(b"\r\0"):
        raise Undecodable(CR_ALONE)
    if not is_whole:
        head, tail = _whole_lines(head, tail, wide or UTF_8)
    encoding = ASCII if marked_encoding(head) else wide or _narrow_encoding(head + tail)
    return Sample(host, path, modified, head, tail, is_whole, encoding)


async def _head(path: str, size: int, read: Read, most: int) -> tuple[bytes, int | None]:
    """The start of the content, and how many bytes follow it, or None if only inflating tells."""
    at = min(most, size)
    packed = await read(0, at)
    if not (codec := codec_of(path, packed)):
        return packed, size - at
    inflater, head = Inflater(codec), b""
    while True:
        head += next(inflater.feed(packed, most - len(head)), b"")
        if len(head) == most or at >= LONGEST_HEAD:
            return head, None
        if at == size:
            if not inflater.is_finished:
                raise Undecodable(without_its_end(codec))
            return head, 0
        packed, at = await read(at, end := min(at * 2, size)), end


def _utf_16(head: bytes) -> str | None:
    """Without a byte-order mark, it shows in Latin letters, of which every other byte is NUL."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) * 4 < len(head) or min(even, odd) * 20 >= max(even, odd):
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _is_binary(text: str) -> bool:
    text = text.strip("\0")
    odd = len(_NO_TEXT.findall(text))
    return odd > 1 and odd * 40 > len(text) - text.count("\0")


def _whole_lines(head: bytes, tail: bytes, encoding: str) -> tuple[bytes, bytes]:
    splitter = Splitter(Lines((), NO_OPTIONS), None, 0, encoding)
    if not (end := splitter.end_of_lines(head)):
        return head, b""
    start = len(splitter.lines(tail)[0]) + len(splitter.newline)
    return head[:end], tail[start : splitter.end_of_lines(tail)]


def _narrow_encoding(data: bytes) -> str:
    """Other encodings spell valid UTF-8 only by chance, so a few broken bytes don't rule it out."""
    text = codecs.getincrementaldecoder(UTF_8)("surrogateescape").decode(data)
    if text.isascii():
        return ASCII
    broken = len(re.findall("[\udc80-\udcff]", text))
    if len(re.findall(r"[^\0-\x7f]", text)) >= 2 * broken:
        return UTF_8
    return "latin-1" if re.search(rb"[\x81\x8d\x8f\x90\x9d]", data) else "cp1252"
