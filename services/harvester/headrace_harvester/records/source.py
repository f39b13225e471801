"""A file's content, plain or inflated, and the hashes of it that `identity` asks for."""

import asyncio
import hashlib
import os
import time
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Self

from headrace_harvester.identity.digests import Hasher
from headrace_harvester.identity.evidence import Measure, Measured, Opened
from headrace_harvester.identity.history import History
from headrace_harvester.identity.marks import head_marks, mark
from headrace_harvester.identity.position import WINDOW, Span
from headrace_harvester.identity.verdict import Verdict, identify
from headrace_harvester.records.codecs import Codec
from headrace_harvester.records.compression import Inflater, Undecodable, codec_of
from headrace_harvester.sftp.files import CHUNK, SMALL_FILE, ReadAhead, RemoteFile
from headrace_harvester.sftp.listing import Listed, Listing
from headrace_harvester.sftp.sftp import Changed, Sftp, Unreadable, together

WINDOWS_AT_ONCE = 64


class SourceFile:
    """Each call may raise `Undecodable`, and what a `RemoteFile` raises."""

    def __init__(self, path: str, remote: RemoteFile, opened_at: float) -> None:
        self.path, self.size, self.modified = path, remote.size, remote.modified
        self.opened_at = opened_at
        self.codec: Codec | None = None
        self.head = remote.start[:WINDOW]  # of the content
        self.head_marks: dict[int, int] = {}
        self.lacks_its_end = False  # it is compressed, and a read has found it half written
        self._is_sealed = False  # a read has found that its last checksum is of all its content
        self._remote = remote

    @classmethod
    async def open(cls, sftp: Sftp, listed: Listed, ahead: ReadAhead) -> Self:
        now = time.time()
        file = cls(listed.path, await RemoteFile.open(sftp, listed, ahead), now)
        try:
            if codec := codec_of(file.path, file._remote.start):
                file.codec, file.head = codec, await file._inflated_head(codec)
        except Exception:
            await file.aclose()
            raise
        file.head_marks = head_marks(file.head)
        return file

    @property
    def is_compressed(self) -> bool:
        return self.codec is not None

    @property
    def is_in_memory(self) -> bool:
        """Then its bytes cannot change between two reads."""
        return self.size <= SMALL_FILE

    async def aclose(self) -> None:
        await self._remote.aclose()

    def chunks(self, start: int) -> AsyncGenerator[bytes, None]:
        return self._inflated(start) if self.is_compressed else self._remote.chunks(start)

    async def stretches(self, spans: Sequence[Span]) -> AsyncGenerator[tuple[Span, bytes], None]:
        """The bytes of these spans, which are in order, for as far as the content reaches."""
        if not self.is_compressed:
            for span in spans:
                if span.end <= self.size:
                    yield span, await self._remote.read(span.start, span.end)
            return
        wanted, at, data = deque(spans), spans[0].start, b""
        async with aclosing(self._inflated(at)) as chunks:
            async for chunk in chunks:
                data += chunk
                while wanted and wanted[0].end <= at + len(data):
                    span = wanted.popleft()
                    yield span, data[span.start - at : span.end - at]
                if not wanted:
                    return
                passed = min(wanted[0].start - at, len(data))
                at, data = at + passed, data[passed:]

    async def ending(self) -> bytes:
        """The last of its content, from anywhere in a line."""
        last = b""
        start = 0 if self.is_compressed else max(self.size - CHUNK, 0)
        async with aclosing(self.chunks(start)) as chunks:
            async for chunk in chunks:
                last = (last + chunk)[-CHUNK:]
        return last

    async def fingerprint(self) -> str:
        """Tells a compressed file again without inflating it, since it ends with a checksum."""
        end = await self._remote.read(max(self.size - WINDOW, 0), self.size)
        return hashlib.sha256(b"%d %b%b" % (self.size, self._remote.start, end)).hexdigest()[:20]

    @property
    def fingerprint_covers(self) -> bool:
        """In a file of several members, the last checksum is of the last member alone."""
        return self.is_compressed and (self.is_in_memory or self._is_sealed)

    async def measure(self, request: Measure) -> Measured:
        if self.is_compressed:
            hasher = Hasher(request.marks, request.digests)
            await self._feed(hasher)
            return Measured(hasher.position, *hasher.result())
        digests: dict[int, str] = {}
        if ends := [end for end in request.digests if end <= self.size]:
            hasher = Hasher((), ends)
            await self._feed(hasher, max(ends))
            digests = hasher.result()[1]
        marks = dict(self.head_marks)
        wanted = sorted({end for end in (*request.marks, self.size) if end <= self.size} - {*marks})
        for first in range(0, len(wanted), WINDOWS_AT_ONCE):
            some = wanted[first : first + WINDOWS_AT_ONCE]
            reads = [self._remote.read(max(end - WINDOW, 0), end) for end in some]
            windows = await together(reads) if self.size > SMALL_FILE else [await r for r in reads]
            marks |= dict(zip(some, map(mark, some, windows), strict=True))
        return Measured(self.size, marks, digests)

    async def _feed(self, hasher: Hasher, until: int | None = None) -> None:
        async with aclosing(self.chunks(0)) as chunks:
            async for chunk in chunks:
                hasher.feed(chunk)
                if until is not None and hasher.position >= until:
                    return

    async def _inflated_head(self, codec: Codec) -> bytes:
        inflater, head = Inflater(codec), b""
        for start in range(0, self.size, SMALL_FILE):
            packed = await self._remote.read(start, min(start + SMALL_FILE, self.size))
            inflating = inflater.feed(packed, WINDOW - len(head))
            head += await asyncio.to_thread(next, inflating, b"")  # bzip2 takes a whole block
            if len(head) == WINDOW:
                break
        return head

    async def _inflated(self, skip: int) -> AsyncGenerator[bytes, None]:
        assert self.codec
        inflater = Inflater(self.codec)
        async with aclosing(self._remote.chunks(0)) as chunks:
            async for packed in chunks:
                inflating = inflater.feed(packed, CHUNK)
                while chunk := await asyncio.to_thread(next, inflating, b""):
                    if skip < len(chunk):
                        yield chunk[skip:]
                    skip = max(skip - len(chunk), 0)
        self.lacks_its_end = not inflater.is_finished
        if inflater.is_finished and inflater.members == 1:
            self._is_sealed = self.codec.has_checksum(self._remote.start)


class SourceFiles:
    """Opens the files of one listing."""

    def __init__(self, sftp: Sftp, listing: Listing, ahead: ReadAhead) -> None:
        self._sftp, self._listing, self._ahead = sftp, listing, ahead

    async def open(self, listed: Listed) -> SourceFile:
        return await SourceFile.open(self._sftp, listed, self._ahead)

    async def identify(self, opened: Opened, file: SourceFile, history: History) -> Verdict:
        """Do the reads that `identify` asks for. It raises what the file raises."""
        steps = identify(opened, history)
        try:
            request = next(steps)
            while True:
                request = steps.send(await self._answer(request, file))
        except StopIteration as end:
            verdict: Verdict = end.value
            return verdict

    async def _answer(self, request: Measure, file: SourceFile) -> Measured:
        """Measure this file, or another that it is compared with."""
        if request.path == file.path:
            return await file.measure(request)
        with suppress(Unreadable, Undecodable, Changed):
            listed = self._listing.get(request.path) or await self._unlisted(request.path, file)
            if listed:
                async with aclosing(await self.open(listed)) as other:
                    return await other.measure(request)
        return Measured()

    async def _unlisted(self, path: str, file: SourceFile) -> Listed | None:
        """A name from before a change of SOURCES. Through a link it may be this very file."""
        raw_path = os.fsencode(path)
        if await self._sftp.resolve(raw_path) == os.fsencode(self._listing.real(file.path)):
            return None
        return Listed.of(raw_path, await self._sftp.stat(raw_path))
