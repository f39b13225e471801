"""Back-pressure in bytes: a slow sink slows the source, and memory stays flat."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from headrace.runtime import metrics


class ByteBudget:
    """A limit on the bytes in flight. Takers are served in turn, so a large one never starves.

    One taker may exceed the limit when it is alone: otherwise it would wait for ever.
    """

    def __init__(self, name: str, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()
        self._fill = metrics.QUEUE_FILL.labels(name)

    async def take(self, size: int) -> None:
        async with self._turn:
            while self.used and self.used + size > self.limit:
                self._freed.clear()
                await self._freed.wait()
            self.used += size
            self._fill.set(self.used / self.limit)

    def give_back(self, size: int) -> None:
        self.used -= size
        self._fill.set(self.used / self.limit)
        self._freed.set()


class Turns:
    """Lets a few at a time use what routes share, in the order in which they asked.

    One who is stuck, as on a locked table, must not keep the others waiting. So a turn that has
    lasted for `patience` seconds goes on, but no longer counts.
    """

    def __init__(self, at_once: int, patience: float = 1.0) -> None:
        self.at_once = at_once
        self._patience = patience
        self._free = asyncio.Semaphore(at_once)

    def widen(self, at_once: int) -> None:
        for _ in range(self.at_once, at_once):
            self._free.release()
        self.at_once = max(self.at_once, at_once)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        await self._free.acquire()
        with ExitStack() as counted:  # closed by the timer or by the end, and released only once
            counted.callback(self._free.release)
            counted.callback(
                asyncio.get_running_loop().call_later(self._patience, counted.close).cancel
            )
            yield
