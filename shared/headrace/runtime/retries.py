"""Calls to a back end: a deadline for each try, back-off between tries, and a record of health."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from headrace.errors import Abandoned, SetAside, Stop, describe, leaves
from headrace.runtime import metrics
from headrace.runtime.logs import log

Result = TypeVar("Result")

DEADLINE = 60.0
FIRST_DELAY = 0.1
LONGEST_DELAY = 5.0
REMINDER_INTERVAL = 300.0
PROBE_INTERVAL = 5.0


def back_off(failures: int) -> float:
    """Seconds to wait. The jitter keeps replicas from coming back all at once."""
    ceiling = min(LONGEST_DELAY, FIRST_DELAY * 2.0 ** min(failures - 1, 16))
    return random.uniform(ceiling / 2, ceiling)


async def wait_for_event(event: asyncio.Event, seconds: float) -> bool:
    """Wait until the event is set or the time is up, and say whether it is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


class Backend:
    """One outside system. It counts as away while any call to it is failing.

    So a write that is refused keeps it unready, though reads succeed meanwhile.
    """

    def __init__(self, name: str, stopping: asyncio.Event, budget: float | None) -> None:
        self.name = name
        self.stopping = stopping
        self.budget = budget
        self._reached = False
        self._failing: dict[Attempts, str] = {}
        self._away_since: float | None = None
        self._last_report = 0.0
        metrics.ERRORS.labels(name)
        metrics.BACKEND_UP.labels(name).set(0)
        self._duration = metrics.REQUEST_DURATION.labels(name)

    @property
    def problem(self) -> str | None:
        """Why the back end is away, or None if it is not."""
        return next(iter(self._failing.values()), None if self._reached else "not reached yet")

    async def call(
        self, operation: Callable[[], Awaitable[Result]], *, deadline: float | None = DEADLINE
    ) -> Result:
        """Repeat the operation until it succeeds, or raises `Stop` or `SetAside`."""
        with self.attempts() as attempts:
            while True:
                try:
                    with self._duration.time():
                        async with asyncio.timeout(deadline):
                            result = await operation()
                except Exception as error:
                    await attempts.failed(error)
                else:
                    attempts.succeeded()
                    return result

    @contextmanager
    def attempts(self) -> Iterator["Attempts"]:
        """For a loop that is more than one call, such as a connection that is kept open."""
        attempts = Attempts(self)
        try:
            yield attempts
        finally:
            self._failing.pop(attempts, None)

    async def watch(self, probe: Callable[[], Awaitable[object]]) -> None:
        """Probe until the drain starts, so that an idle daemon notices an outage too."""
        with suppress(Abandoned):
            while not await wait_for_event(self.stopping, PROBE_INTERVAL):
                await self.call(probe)

    def note_failure(self, attempts: "Attempts", problem: str) -> None:
        self._failing[attempts] = problem
        metrics.ERRORS.labels(self.name).inc()
        metrics.BACKEND_UP.labels(self.name).set(0)
        now = time.monotonic()
        if self._away_since is None:
            self._away_since = self._last_report = now
            log.warning("back end is away; retrying", backend=self.name, error=problem)
        elif now - self._last_report >= REMINDER_INTERVAL:
            self._last_report = now
            seconds = round(now - self._away_since)
            log.warning("back end is still away", backend=self.name, error=problem, seconds=seconds)

    def note_success(self, attempts: "Attempts") -> None:
        self._reached = True
        self._failing.pop(attempts, None)
        if self._failing:
            return
        metrics.BACKEND_UP.labels(self.name).set(1)
        if self._away_since is not None:
            seconds = round(time.monotonic() - self._away_since, 1)
            log.info("back end is back", backend=self.name, seconds=seconds)
            self._away_since = None


class Attempts:
    """The tries at one piece of work."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._failures = 0
        self._first_failure = 0.0

    def succeeded(self) -> None:
        self._failures = 0
        self._backend.note_success(self)

    async def failed(self, error: Exception) -> None:
        """Record the error and wait for the next try. Raise if there is to be none."""
        for leaf in leaves(error):
            if isinstance(leaf, Stop | SetAside):
                raise leaf
        backend, problem = self._backend, describe(error)
        log.debug("call failed", backend=backend.name, exc_info=error)
        backend.note_failure(self, problem)
        self._failures += 1
        if self._failures == 1:
            self._first_failure = time.monotonic()
        delay = back_off(self._failures)
        if backend.budget is not None:
            left = self._first_failure + backend.budget - time.monotonic()
            if left <= 0:
                raise Stop(f"gave up on {backend.name} after {backend.budget:g} s: {problem}")
            delay = min(delay, left)
        if await wait_for_event(backend.stopping, delay):
            raise Abandoned(f"stopped while {backend.name} was away: {problem}")
