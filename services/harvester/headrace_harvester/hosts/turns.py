"""Hosts take turns, and so do the logs of a host, so that a huge backlog keeps no other waiting.

A host's turn lasts for a whole poll. One that waited in mid-file would keep its buffers, and
memory would grow with the number of hosts.
"""

import asyncio
import time
from collections import Counter, defaultdict

from headrace_harvester.hosts.busy import BusyRoutes

LONGEST_TURN = 5.0  # seconds, after which a poll makes way for a host that waits
LONGEST_RUN = 256 * 2**20  # bytes of one log, after which the host's other logs come first


class Turns:
    """Of one route's hosts, in the order in which they asked."""

    def __init__(self, at_once: int, busy: BusyRoutes) -> None:
        self.waiting = 0
        self._at_once, self._busy = at_once, busy
        self._taken = 0
        self._queue, self._freed = asyncio.Lock(), asyncio.Event()
        # By host and log: the bytes read since a poll last got to the end of the host's files.
        self._runs: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def allowance(self, host: str) -> "Allowance":
        return Allowance(self, self._runs[host])

    async def __aenter__(self) -> None:
        self.waiting += 1
        try:
            async with self._queue:
                while self._taken >= self._busy.part_of(self._at_once):
                    self._freed.clear()
                    await self._freed.wait()
                self._busy.count += not self._taken
                self._taken += 1
        finally:
            self.waiting -= 1

    async def __aexit__(self, *_: object) -> None:
        self._taken -= 1
        self._busy.count -= not self._taken
        self._freed.set()


class Allowance:
    """How much one poll may read."""

    def __init__(self, turns: Turns, runs: Counter[str]) -> None:
        self.has_run_out = False  # for any log, so that the poll leaves out some of what waits
        self._turns = turns
        self._runs = runs
        self._ends = time.monotonic() + LONGEST_TURN
        self._has_read = self._is_over = False

    def spend(self, log: str, size: int) -> None:
        self._runs[log] += size
        self._has_read = True

    def start_over(self) -> None:
        """All logs have had their turn."""
        self._runs.clear()

    def is_over(self) -> bool:
        if self._has_read and self._turns.waiting and time.monotonic() > self._ends:
            self._is_over = self.has_run_out = True
        return self._is_over

    def permits(self, log: str) -> bool:
        is_spent = self._runs[log] > LONGEST_RUN
        self.has_run_out |= is_spent
        return not is_spent
