"""A remote file's content, plain or inflated, and never a mix of two generations."""

import asyncio
import hashlib
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import Self

from headrace_harvester.identity.content import Sampler, Survey, doublings, head_marks, mark
from headrace_harvester.records.compression import Inflater, is_gzip
from headrace_harvester.records.pieces import WINDOW
from headrace_harvester.sftp.sftp import Changed, Handle, Sftp, Stat, together

CHUNK = 4 * 255 * 1024
WINDOWS_AT_ONCE = 64
SMALL_FILE = 64 * 1024  # is read whole when it is opened


class Unfinished(Exception):
    """A gzip file that has no end yet."""


class ReadAhead:
    """Chunks that all hosts together may ask for early. None waits for one, so none starves."""

    def __init__(self, chunks: int) -> None:
        self.free = chunks


class RemoteFile:
    """It reads no further than the size at opening."""

    def __init__(self, handle: Handle, found: Stat, start: bytes, ahead: ReadAhead) -> None:
        self.size, self.modified = found.size, found.modified
        self.is_gzip = is_gzip(start)
        self.head = start[:WINDOW]  # of the content
        self.opened_at = 0.0
        self._handle = handle
        self._start = start
        self._ahead = ahead

    @classmethod
    async def open(cls, sftp: Sftp, path: bytes, ahead: ReadAhead) -> Self:
        now = time.time()
        handle = await sftp.open(path)
        try:
            found = await handle.stat()
            file = cls(handle, found, await handle.read(0, min(found.size, SMALL_FILE)), ahead)
            if file.is_gzip:
                file.head = await file._inflated_head()
        except Exception:
            await handle.close()
            raise
        if found.size <= SMALL_FILE:
            await handle.close()
        file.opened_at = now
        return file

    async def aclose(self) -> None:
        if self.size > SMALL_FILE:
            await self._handle.close()

    async def fingerprint(self) -> str:
        """Tells a gzip file again without inflating it: it ends with its content's checksum."""
        end = await self._read(max(self.size - WINDOW, 0), self.size)
        return hashlib.sha256(b"%d %b%b" % (self.size, self._start, end)).hexdigest()[:20]

    async def survey(self, ends: Iterable[int], *, is_whole: bool = True) -> Survey:
        """Take the marks at these ends, and at the doublings if a longer content may be ours.

        Unless the survey is to be whole, a gzip file is inflated only as far as the last end.
        """
        ends = set(ends)
        if self.is_gzip:
            sampler = Sampler({*ends, *doublings(2**62)})
            async with aclosing(self.chunks(0)) as chunks:
                async for chunk in chunks:
                    sampler.feed(chunk)
                    if not is_whole and sampler.position >= max(ends):
                        break
            last = {sampler.position: mark(sampler.position, sampler.window)}
            return Survey(sampler.position, sampler.marks | last, sampler.window)
        if max(ends, default=0) > self.size:
            ends.update(doublings(self.size))
        marks = head_marks(self.head)
        wanted = [*sorted(end for end in ends if end < self.size), self.size]
        for first in range(0, len(wanted), WINDOWS_AT_ONCE):
            some = wanted[first : first + WINDOWS_AT_ONCE]
            reads = [self._read(max(end - WINDOW, 0), end) for end in some]
            windows = await together(reads) if self.size > SMALL_FILE else [await r for r in reads]
            marks |= dict(zip(some, map(mark, some, windows), strict=True))
        return Survey(self.size, marks, windows[-1])

    def chunks(self, start: int) -> AsyncGenerator[bytes, None]:
        return self._inflated(start) if self.is_gzip else self._raw(start)

    async def _inflated_head(self) -> bytes:
        inflater, head = Inflater(), b""
        for start in range(0, self.size, SMALL_FILE):
            packed = await self._read(start, min(start + SMALL_FILE, self.size))
            head += next(inflater.feed(packed, WINDOW - len(head)), b"")
            if len(head) == WINDOW:
                break
        return head

    async def _inflated(self, skip: int) -> AsyncGenerator[bytes, None]:
        inflater = Inflater()
        async with aclosing(self._raw(0)) as chunks:
            async for packed in chunks:
                inflating = inflater.feed(packed, CHUNK)
                while chunk := await asyncio.to_thread(next, inflating, b""):
                    if skip < len(chunk):
                        yield chunk[skip:]
                    skip = max(skip - len(chunk), 0)
        if not inflater.is_finished:
            raise Unfinished

    async def _raw(self, start: int) -> AsyncGenerator[bytes, None]:
        if self.size <= SMALL_FILE:
            yield self._start[start:]
            return
        starts = deque(range(start, self.size, CHUNK - WINDOW))
        reads: deque[asyncio.Task[bytes]] = deque()
        # Chunks overlap, so that a file which is rewritten between two of them shows it.
        overlap, borrowed = b"", 0
        try:
            while starts or reads:
                while starts and (len(reads) <= borrowed or self._ahead.free):
                    if len(reads) > borrowed:
                        self._ahead.free, borrowed = self._ahead.free - 1, borrowed + 1
                    at = starts.popleft()
                    reads.append(
                        asyncio.create_task(self._read_steady(at, min(at + CHUNK, self.size)))
                    )
                chunk = await reads.popleft()
                if not chunk.startswith(overlap[: len(chunk)]):
                    raise Changed
                if len(chunk) > len(overlap):
                    yield chunk[len(overlap) :]
                overlap = chunk[CHUNK - WINDOW :]
        finally:
            self._ahead.free += borrowed
            for read in reads:
                read.cancel()
            await asyncio.gather(*reads, return_exceptions=True)

    async def _read_steady(self, start: int, end: int) -> bytes:
        """If the first block is the same afterwards, no rewrite came between the blocks."""
        data, block = await self._handle.read(start, end), self._handle.block
        if len(data) > block:
            check = max(block - WINDOW, 0)
            if await self._handle.read(start + check, start + block) != data[check:block]:
                raise Changed
        return data

    async def _read(self, start: int, end: int) -> bytes:
        if end <= len(self._start):
            return self._start[start:end]
        return await self._handle.read(start, end)
