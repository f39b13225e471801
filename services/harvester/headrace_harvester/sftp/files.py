"""A remote file's bytes, and never a mix of two generations."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Self

from headrace_harvester.hosts.busy import BusyRoutes
from headrace_harvester.sftp.listing import Listed
from headrace_harvester.sftp.packets import Stat
from headrace_harvester.sftp.sftp import Changed, Handle, Sftp, Unreadable

CHUNK = 4 * 255 * 1024
OVERLAP = 16 * 1024
SMALL_FILE = 64 * 1024  # is read whole when it is opened


class ReadAhead:
    """Chunks that a route's hosts may ask for early. None waits for one, so none starves."""

    def __init__(self, chunks: int, busy: BusyRoutes) -> None:
        self.taken = 0
        self._chunks, self._busy = chunks, busy

    @property
    def free(self) -> int:
        """It is below 0 once more routes have become busy. One chunk needs no leave."""
        return self._busy.part_of(self._chunks + 1) - 1 - self.taken


class RemoteFile:
    """It reads no further than the size at opening.

    Each call may raise `Unreadable`, `Changed` or `HostAway`.
    """

    def __init__(
        self, handle: Handle, size: int, modified: int, start: bytes, ahead: ReadAhead
    ) -> None:
        self.size, self.modified = size, modified
        self.start = start
        self._handle = handle
        self._ahead = ahead

    @classmethod
    async def open(cls, sftp: Sftp, listed: Listed, ahead: ReadAhead) -> Self:
        handle = await sftp.open(listed.raw_path)
        try:
            size, modified = await _size_and_time(handle, listed)
            start = await handle.read(0, min(size, SMALL_FILE))
        except Exception:
            await handle.close()
            raise
        if size <= SMALL_FILE:
            await handle.close()
        return cls(handle, size, modified, start, ahead)

    async def aclose(self) -> None:
        if self.size > SMALL_FILE:
            await self._handle.close()

    async def read(self, start: int, end: int) -> bytes:
        if end <= len(self.start):
            return self.start[start:end]
        return await self._handle.read(start, end)

    async def chunks(self, start: int) -> AsyncGenerator[bytes, None]:
        if self.size <= SMALL_FILE:
            yield self.start[start:]
            return
        starts = deque(range(start, self.size, CHUNK - OVERLAP))
        reads: deque[asyncio.Task[bytes]] = deque()
        # Chunks overlap, so that a file which is rewritten between two of them shows it.
        overlap, borrowed = b"", 0
        try:
            while starts or reads:
                wanted = len(starts) + len(reads) - 1 - borrowed
                more = max(min(wanted, self._ahead.free, self._handle.room), -borrowed)
                self._ahead.taken, borrowed = self._ahead.taken + more, borrowed + more
                while starts and len(reads) <= borrowed:
                    at = starts.popleft()
                    reads.append(
                        asyncio.create_task(self._handle.read(at, min(at + CHUNK, self.size)))
                    )
                chunk = await reads.popleft()
                if not chunk.startswith(overlap[: len(chunk)]):
                    raise Changed
                if len(chunk) > len(overlap):
                    yield chunk[len(overlap) :]
                overlap = chunk[CHUNK - OVERLAP :]
        finally:
            self._ahead.taken -= borrowed
            for read in reads:
                read.cancel()
            await asyncio.gather(*reads, return_exceptions=True)


async def _size_and_time(handle: Handle, listed: Listed) -> tuple[int, int]:
    """Gateways to object stores may refuse FSTAT, or answer it with a size of 0.

    So a size below the listed one counts only if the listed last byte is really not there.
    """
    found = await _stat_if_any(handle)
    if found is None or found.size < listed.size:
        try:
            await handle.read(max(listed.size - 1, 0), listed.size)
        except Changed:
            if found is None or not found.size:
                raise
        else:
            # It may be another file, which has grown that far since. The listed time is not its.
            found = found and await _stat_if_any(handle)
            if found is None or found.size < listed.size:
                return listed.size, listed.modified
    return found.size, found.modified or listed.modified


async def _stat_if_any(handle: Handle) -> Stat | None:
    with suppress(Unreadable):
        return await handle.stat()
    return None
