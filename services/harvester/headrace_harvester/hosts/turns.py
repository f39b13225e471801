"""Hosts take turns, and so do the logs of a host, so that a huge backlog keeps no other waiting.

A host's turn lasts for a whole poll. One that waited in mid-file would keep its buffers, and
memory would grow with the number of hosts.
"""

import asyncio
import time
from collections import Counter, defaultdict

LONGEST_TURN = 5.0  # seconds, after which a poll makes way for a host that waits
LONGEST_RUN = 256 * 2**20  # bytes of one log, after which the host's other logs come first


class Turns:
    def __init__(self, at_once: int) -> None:
        self._slots = asyncio.Semaphore(at_once)
        self.waiting = 0
        # By host and log: the bytes read since a poll last got to the end of the host's files.
        self._runs: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def allowance(self, host: str) -> "Allowance":
        return Allowance(self, self._runs[host])

    async def __aenter__(self) -> None:
        self.waiting += 1
        try:
            await self._slots.acquire()
        finally:
            self.waiting -= 1

    async def __aexit__(self, *_: object) -> None:
        self._slots.release()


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
