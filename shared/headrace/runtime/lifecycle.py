"""A route's life, as its pipeline sees it: its back ends, its problems, and the drain."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, cast, get_args

from headrace.errors import Abandoned, Stop
from headrace.runtime import metrics
from headrace.runtime.logs import log
from headrace.runtime.retries import Backend, wait_for_event
from headrace.runtime.series import current_route
from headrace.settings import Settings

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
    "stopped",  # a route met what would end a process that has no other route
    "not_ageing",  # KEEP fails, so the table grows
    "unread_files",  # files that match the glob and are refused
]


MEND_INTERVAL = 5.0


@dataclass
class Process:
    """What the routes of one process have in common."""

    routes: Sequence[Settings] = ()  # all in the file, also under `--route`
    covered: Sequence[Settings] = ()  # those that the command works on
    at_once: int = 1  # how many of them work side by side
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)  # closed after the last route
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    def shared(self, key: Hashable, make: Callable[[], Result]) -> Result:
        """The one thing of this key, such as a pool. The first route that asks makes it."""
        if key not in self._shared:
            self._shared[key] = make()
        return cast(Result, self._shared[key])


class Run:
    """What a pipeline knows of its route.

    When `stopping` is set, the pipeline takes no new work, finishes what it holds and returns.
    """

    def __init__(self, *, once: bool, retry_budget: float, process: Process | None = None) -> None:
        self.route = current_route()
        self.process = process or Process()
        self.once = once
        self.stopping = asyncio.Event()
        self.on_progress: Callable[[float, float | None], None] | None = None
        self._retry_budget = retry_budget if once else None
        self._backends: dict[str, Backend] = {}
        self._conditions: dict[str, str] = {}
        self.concerns: dict[str, str] = {}
        for concern in get_args(Concern):
            self.set_concern(concern, None)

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

    def set_concern(self, concern: Concern, message: str | None, *, is_news: bool = True) -> None:
        """Ask for a person, with the cause and the remedy in `message`. None takes that back.

        The work goes on. Meanwhile `/readyz` fails, an alert fires, and `run --once` exits with 1.
        """
        metrics.NEEDS_ATTENTION.labels(concern).set(message is not None)
        if message is None:
            self.concerns.pop(concern, None)
            return
        if is_news and concern not in self.concerns:
            log.error(message, concern=concern)
        self.concerns[concern] = message

    def problems(self) -> dict[str, str]:
        if self.stopping.is_set() or not self._backends:
            return {"daemon": "draining" if self.stopping.is_set() else "starting"} | self.concerns
        away = {name: why for name, each in self._backends.items() if (why := each.problem)}
        return away | self._conditions | self.concerns

    def progress(self, done: float, total: float | None) -> None:
        """Move the progress bar, if there is one. Any unit will do."""
        if self.on_progress:
            self.on_progress(done, total)

    async def rest(self, seconds: float) -> bool:
        """Sleep, unless the drain starts. Say whether to go on."""
        return not await wait_for_event(self.stopping, seconds)

    async def until_mended(self, work: Callable[[], Awaitable[Result]]) -> Result:
        """For a step whose `Stop` need not end the rest of its route: try until a person mends it.

        Only a daemon with routes waits. Any other process ends, and so tells whoever started it.
        """
        has_waited = False  # or else the concern is about another step
        while self.route and not self.once:
            try:
                result = await work()
            except Abandoned:
                raise
            except Stop as error:
                has_waited = True
                self.set_concern("stopped", str(error))
                if not await self.rest(MEND_INTERVAL):
                    raise Abandoned(str(error)) from None
            else:
                if has_waited:
                    self.set_concern("stopped", None)
                return result
        return await work()

    async def unless_stopped(self, work: Coroutine[Any, Any, Result]) -> Result | None:
        """Do work that has nothing to drain: the drain cancels it, and the result is None."""
        async with asyncio.TaskGroup() as tasks:
            racers = [task := tasks.create_task(work), tasks.create_task(self.stopping.wait())]
            await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
            for racer in racers:
                racer.cancel()
        return None if task.cancelled() else task.result()
