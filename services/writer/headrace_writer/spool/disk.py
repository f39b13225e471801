"""Runs the calls that wait for the disk, one at a time."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

QUICK = 0.001  # seconds; a write that takes longer gains little by staying in the event loop


class Disk:
    def __init__(self, *, may_block: bool) -> None:
        self.may_block = may_block  # whether the event loop can afford to wait for a write
        self._thread = ThreadPoolExecutor(1, "spool")
        self._latest: Future[Any] | None = None
        self._is_quick = False

    async def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """In the thread, so that the event loop goes on."""
        self._latest = submitted = self._thread.submit(function, *arguments)
        return await asyncio.wrap_future(submitted)

    async def call_promptly(self, write: Callable[..., None], *arguments: Any) -> None:
        """For a write that the broker waits for. It may block the event loop for that one write.

        Under a small window, the way to the thread and back takes as long as a fast disk's sync.
        So while these writes are quick they run in place, and after a slow one in the thread.
        """
        # A call that was cancelled in the queue is done, though the one before it may not be.
        is_idle = self._latest and self._latest.done() and not self._latest.cancelled()
        if self.may_block and self._is_quick and is_idle:
            self._timed(write, *arguments)
        else:
            await self.call(self._timed, write, *arguments)

    async def close(self, last_call: Callable[[], None]) -> None:
        closed = self._thread.submit(last_call)
        self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(closed))

    def _timed(self, write: Callable[..., None], *arguments: Any) -> None:
        self._is_quick, started = False, time.monotonic()
        write(*arguments)
        self._is_quick = time.monotonic() - started < QUICK
