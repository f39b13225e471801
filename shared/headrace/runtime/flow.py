"""Back-pressure in bytes: a slow sink slows the source, and memory stays flat."""

import asyncio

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
