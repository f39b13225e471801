"""How hard we lean on the search cluster: writes at once, their size, and documents a second."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from headrace.runtime import metrics

LARGEST_BULK = 2 * 2**20
MOST_DOCUMENTS = 4000


class Limits:
    """They rise by steps while the cluster keeps up, and halve when it pushes back."""

    def __init__(self, most_at_once: int, most_bytes: int = LARGEST_BULK) -> None:
        self.at_once = 1
        self.bulk_bytes = self._most_bytes = most_bytes
        self.era = 0
        self._most_at_once = most_at_once
        self._accepted = 0

    def accepted(self) -> None:
        self._accepted += 1
        if self._accepted >= self.at_once:
            self._accepted = 0
            self.at_once = min(self.at_once + 1, self._most_at_once)
            self.bulk_bytes = min(self.bulk_bytes * 9 // 8 + 1024, self._most_bytes)

    def pushed_back(self, sent_in_era: int) -> None:
        """Requests that were under way together report one overload, so they halve once."""
        if sent_in_era == self.era:
            self.era += 1
            self.at_once = max(self.at_once // 2, 1)
        self._accepted = 0

    def refused_whole(self, size: int) -> None:
        self.bulk_bytes = min(self.bulk_bytes, size // 2)


class Throttle:
    def __init__(self, limits: Limits, rate: float | None) -> None:
        self.limits = limits
        # Under a rate, a request holds a tenth of a second's worth, so that the load is even.
        self.bulk_documents = (
            max(1, min(int(rate / 10), MOST_DOCUMENTS)) if rate else MOST_DOCUMENTS
        )
        self._rate = rate
        self._paid_until = 0.0
        self._under_way = 0
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()
        metrics.CONCURRENCY_LIMIT.set_function(lambda: self.limits.at_once)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        async with self._turn:
            while self._under_way >= self.limits.at_once:
                self._freed.clear()
                await self._freed.wait()
            self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1
            self._freed.set()

    async def pace(self, documents: int) -> None:
        if self._rate:
            now = time.monotonic()
            turn = max(self._paid_until, now)
            self._paid_until = turn + documents / self._rate
            await asyncio.sleep(turn - now)
