"""A command's life: start, work, and a drain on SIGTERM or Ctrl-C."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any, Literal, TypeVar, get_args

import uvloop

from headrace.errors import Abandoned, Stop, leaves
from headrace.runtime import metrics
from headrace.runtime.logs import log
from headrace.runtime.memory import keep_freed_buffers
from headrace.runtime.retries import Backend, wait_for_event
from headrace.settings import DaemonSettings

Result = TypeVar("Result")
# What only a person can settle. Each is a label of `headrace_needs_attention`.
Concern = Literal[
    "orphaned_state",  # state that holds work, which today's settings no longer reach
    "foreign_state",  # state that was written for another server, database or table
    "lost_state",  # the other side remembers us, and our own state is gone
    "lost_commits",  # the database went back behind commits that it had confirmed
    "broker_drops",  # the broker says that it dropped messages
    "stale_session",  # the broker's session has filters that are no longer wanted
    "left_session",  # the broker has changed, and the one before may still queue for us
    "held_deletes",  # more deletes than absence alone may decide
    "unread_files",  # files that match the glob and are refused
]


class Run:
    """What a pipeline knows of its process.

    When `stopping` is set, the pipeline takes no new work, finishes what it holds and returns.
    """

    def __init__(self, *, once: bool, retry_budget: float) -> None:
        self.once = once
        self.stopping = asyncio.Event()
        self.on_progress: Callable[[float, float | None], None] | None = None
        self._retry_budget = retry_budget if once else None
        self._backends: dict[str, Backend] = {}
        self._conditions: dict[str, str] = {}
        self.concerns: dict[str, str] = {}
        metrics.start_at_zero(metrics.NEEDS_ATTENTION, get_args(Concern))

    def backend(self, name: str) -> Backend:
        """The back end of this name. `/readyz` fails from now until a call to it succeeds."""
        if name not in self._backends:
            self._backends[name] = Backend(name, self.stopping, self._retry_budget)
        return self._backends[name]

    def set_problem(self, name: str, problem: str | None) -> None:
        """Fail `/readyz` for a reason that is not a failed call, or clear that reason."""
        if problem is None:
            self._conditions.pop(name, None)
        else:
            self._conditions[name] = problem

    def set_concern(self, concern: Concern, message: str | None) -> None:
        """Ask for a person, with the cause and the remedy in `message`. None takes that back.

        The work goes on. Meanwhile `/readyz` fails, an alert fires, and `run --once` exits with 1.
        """
        metrics.NEEDS_ATTENTION.labels(concern).set(message is not None)
        if message is None:
            self.concerns.pop(concern, None)
            return
        if concern not in self.concerns:
            log.error(message, concern=concern)
        self.concerns[concern] = message

    def problems(self) -> dict[str, str]:
        if self.stopping.is_set():
            return {"daemon": "draining"}
        if not self._backends:
            return {"daemon": "starting"}
        away = {name: why for name, each in self._backends.items() if (why := each.problem)}
        return away | self._conditions | self.concerns

    def progress(self, done: float, total: float | None) -> None:
        """Move the progress bar, if there is one. Any unit will do."""
        if self.on_progress:
            self.on_progress(done, total)

    async def rest(self, seconds: float) -> bool:
        """Sleep, unless the drain starts. Say whether to go on."""
        return not await wait_for_event(self.stopping, seconds)

    async def unless_stopped(self, work: Coroutine[Any, Any, Result]) -> Result | None:
        """Do work that has nothing to drain: the drain cancels it, and the result is None."""
        async with asyncio.TaskGroup() as tasks:
            racers = [task := tasks.create_task(work), tasks.create_task(self.stopping.wait())]
            await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
            for racer in racers:
                racer.cancel()
        return None if task.cancelled() else task.result()


Work = Callable[[Run], Coroutine[Any, Any, None]]


def execute(work: Work, settings: DaemonSettings, *, once: bool) -> None:
    """Do the work to its end. Only a daemon listens, and only for it is a signal a good end."""
    keep_freed_buffers()
    uvloop.run(_supervise(work, settings, Run(once=once, retry_budget=settings.retry_budget)))


async def _supervise(work: Work, settings: DaemonSettings, run: Run) -> None:
    loop = asyncio.get_running_loop()
    drain = asyncio.timeout(None)
    signalled = False

    def on_signal() -> None:
        nonlocal signalled
        if not signalled:
            log.info("draining")
        if not drain.expired():
            drain.reschedule(loop.time() + (0 if signalled else settings.shutdown_timeout))
        signalled = True
        run.stopping.set()

    async with AsyncExitStack() as stack:
        if not run.once and settings.http_port is not None:
            from headrace.runtime.health import serving  # aiohttp's server is slow to import

            address = settings.http_host, settings.http_port
            await stack.enter_async_context(serving(*address, settings.prefix, run.problems))
        try:
            async with drain:
                for number in (signal.SIGTERM, signal.SIGINT):
                    loop.add_signal_handler(number, on_signal)
                await work(run)
        except Exception as error:
            if not drain.expired() and not all(isinstance(e, Abandoned) for e in leaves(error)):
                raise
            log.warning("the drain was cut short; the next run does the unfinished work")
        finally:
            for number in (signal.SIGTERM, signal.SIGINT):
                loop.add_signal_handler(number, lambda: None)
    if run.once and signalled:
        raise Stop("interrupted before the work was done")
    if run.once and run.concerns:
        raise Stop("\n".join(run.concerns.values()))
