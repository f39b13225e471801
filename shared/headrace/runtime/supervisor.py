"""A command's life: its routes start, work, and drain on SIGTERM or Ctrl-C."""

import asyncio
import gc
import signal
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Generic, TypeVar

import click
import uvloop

from headrace.errors import Abandoned, Interrupted, Stop, describe, leaves
from headrace.runtime.health import serving
from headrace.runtime.lifecycle import MEND_INTERVAL, Process, Run
from headrace.runtime.logs import log
from headrace.runtime.memory import keep_freed_buffers
from headrace.runtime.retries import wait_for_event
from headrace.runtime.series import in_route
from headrace.settings import DaemonSettings

Route = TypeVar("Route", bound=DaemonSettings)

# A route that was started again counts as mended once it has been well for this long.
PROBATION = 2.0


class Supervisor(Generic[Route]):
    """Does one piece of work for each route. The end of one route never ends another."""

    def __init__(
        self,
        work: Callable[[Route, Run], Coroutine[Any, Any, None]],
        routes: Sequence[Route],
        process: Process,
        *,
        once: bool,
        side_by_side: bool,
    ) -> None:
        self._work, self._routes, self._process = work, routes, process
        self._once = once
        process.covered, process.at_once = routes, len(routes) if side_by_side else 1
        self._turns = asyncio.Semaphore(process.at_once)
        self._draining = asyncio.Event()
        self._runs: dict[str, Run] = {}
        self._failures: dict[str, Exception] = {}

    def execute(self) -> None:
        """Block until the work ends. Only a daemon listens, and takes a signal as no error."""
        keep_freed_buffers()
        gc.freeze()  # or the pipeline's imports set off a collection among all the earlier ones
        uvloop.run(self._supervise())
        raise_for_routes(self._failures)
        if self._once and self._draining.is_set():
            raise Interrupted("interrupted before the work was done")

    async def _supervise(self) -> None:
        loop, settings = asyncio.get_running_loop(), self._routes[0]
        self._drain = drain = asyncio.timeout(None)

        def on_signal() -> None:
            is_first = not self._draining.is_set()
            if is_first:
                log.info("draining")
            if not drain.expired():
                drain.reschedule(loop.time() + settings.shutdown_timeout * is_first)
            self._draining.set()
            for run in self._runs.values():
                run.stopping.set()

        async with self._process.cleanup as cleanup:
            if not self._once and settings.http_port is not None:
                address = settings.http_host, settings.http_port
                await cleanup.enter_async_context(
                    serving(*address, settings.prefix, self._problems)
                )
            try:
                async with drain, asyncio.TaskGroup() as tasks:
                    for number in (signal.SIGTERM, signal.SIGINT):
                        loop.add_signal_handler(number, on_signal)
                    for route in self._routes:
                        with in_route(route.route):
                            tasks.create_task(self._keep_running(route))
            except TimeoutError:
                _report_short_drain()
            finally:
                for number in (signal.SIGTERM, signal.SIGINT):
                    loop.add_signal_handler(number, lambda: None)

    async def _keep_running(self, settings: Route) -> None:
        stopped_by = None
        async with self._turns:
            while not self._draining.is_set():
                run = Run(
                    once=self._once, retry_budget=settings.retry_budget, process=self._process
                )
                self._runs[run.route] = run
                if stopped_by:
                    run.set_concern("stopped", stopped_by, is_news=False)
                if (error := await self._try(settings, run)) is None:
                    return
                is_misuse = any(isinstance(each, click.ClickException) for each in leaves(error))
                if self._once or not run.route or self._draining.is_set() or is_misuse:
                    self._failures[run.route] = error
                    return
                is_news, stopped_by = stopped_by != describe(error), describe(error)
                if is_news and not all(isinstance(each, Stop) for each in leaves(error)):
                    log.error("unexpected error", exc_info=error)
                is_news |= run.concerns.pop("stopped", None) is None
                run.set_concern("stopped", stopped_by, is_news=is_news)
                await wait_for_event(self._draining, MEND_INTERVAL)

    async def _try(self, settings: Route, run: Run) -> Exception | None:
        probation = asyncio.create_task(_end_probation(run)) if run.concerns else None
        try:
            await self._work(settings, run)
        except Exception as error:
            if not self._drain.expired() and not _is_abandoned(error):
                return error
            _report_short_drain()
            return None
        finally:
            if probation:
                probation.cancel()
        return Stop("\n".join(run.concerns.values())) if run.once and run.concerns else None

    def _problems(self) -> dict[str, str]:
        if self._draining.is_set() or not self._runs:
            return {"daemon": "draining" if self._draining.is_set() else "starting"}
        return {
            f"route {route}: {name}" if route else name: why
            for route, run in self._runs.items()
            for name, why in run.problems().items()
        }


def raise_for_routes(failures: Mapping[str, Exception]) -> None:
    """Raise one error for all the routes that failed, with a line for each cause."""
    lines, exit_code = [], 0
    for route, error in failures.items():
        stop = next((each for each in leaves(error) if isinstance(each, Stop)), None)
        if not route or _is_usage(error):
            raise error
        if stop is None:
            with in_route(route):
                log.error("unexpected error", exc_info=error)
        lines += [f"route {route}: {line}" for line in describe(stop or error).split("\n")]
        exit_code = max(exit_code, (stop or Stop).exit_code)
    if lines:
        stop = Stop("\n".join(lines))
        stop.exit_code = exit_code
        raise stop


async def _end_probation(run: Run) -> None:
    stopped_by, was_well = run.concerns["stopped"], False
    while await run.rest(PROBATION / 2) and run.concerns.get("stopped") is stopped_by:
        is_well = run.problems().keys() <= run.concerns.keys()
        if is_well and was_well:
            run.set_concern("stopped", None)
            log.info("the route works again")
        was_well = is_well


def _is_abandoned(error: Exception) -> bool:
    return all(isinstance(each, Abandoned) for each in leaves(error))


def _is_usage(error: Exception) -> bool:
    return any(isinstance(each, click.ClickException | BrokenPipeError) for each in leaves(error))


def _report_short_drain() -> None:
    log.warning("the drain was cut short; the next run does the unfinished work")
