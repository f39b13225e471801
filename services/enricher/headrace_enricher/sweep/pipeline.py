"""`sweep`: check the index -> make a pass -> take stock -> pause."""

import time

from headrace.errors import Stop
from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace_enricher.flow.errors import StartOver, Stuck
from headrace_enricher.metrics import MARKERS_RETURNED, PASSES, SWEEP_RUNNING
from headrace_enricher.search import Search, Shape
from headrace_enricher.servers import Servers, connect, reserve
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sweep.one_pass import Pass
from headrace_enricher.sweep.preview import Preview
from headrace_enricher.sweep.tally import Tally, pause

ADVICE_INTERVAL = 600.0


async def sweep(settings: EnricherSettings, run: Run) -> None:
    """Runs until the drain, or for one whole pass under `--once`. Raises only `Stop`."""
    async with connect(settings, run) as servers:
        await servers.couch.info()
        previous: Tally | None = None
        idle_passes, next_advice = 0, 0.0
        while True:
            started = time.monotonic()
            with SWEEP_RUNNING.labels().track_inprogress():
                tally = await _whole_pass(settings, run, servers, is_first=previous is None)
            if run.once and tally.skipped["conflict"]:
                raise Stop("another writer kept changing some documents: run it again")
            if run.once or run.stopping.is_set():
                return
            if previous and (returned := tally.returned_since(previous)):
                MARKERS_RETURNED.inc(returned)
                if started >= next_advice:
                    next_advice = started + ADVICE_INTERVAL
                    advice = "a loader puts markers back; ENRICHER_MODE=sync can replace it"
                    log.warning(advice, documents=returned)
            previous = tally
            idle_passes = 0 if tally.filled or tally.skipped["conflict"] else idle_passes + 1
            took = time.monotonic() - started
            if not await run.rest(pause(settings.interval, idle_passes, took)):
                return


async def dry_run(settings: EnricherSettings, run: Run) -> None:
    async with connect(settings, run) as servers:
        preview = Preview(list(settings.fill))
        shapes = await fit_indices(settings, servers.search)
        preview.show(await Pass(settings, run, servers, shapes, preview).run())


async def fit_indices(settings: EnricherSettings, search: Search) -> list[Shape]:
    """The indices to sweep, or `Stop` if a write could harm one. `check` asks this too."""
    shapes = await search.shapes(settings.es_index)
    for shape in shapes:
        shape.require_safe_writes(list(settings.fill))
    return shapes


async def _whole_pass(
    settings: EnricherSettings, run: Run, servers: Servers, *, is_first: bool
) -> Tally:
    tally = None
    while tally is None:
        shapes = await fit_indices(settings, servers.search)
        reserve(settings, run, shapes)
        if is_first:
            await servers.search.try_refresh(settings.es_index)
        try:
            tally = await Pass(settings, run, servers, shapes).run()
        except* Stuck:
            log.debug("the sweep starts again, with the markers that came meanwhile")
        except* StartOver:
            log.warning("the indices changed during the sweep, so it starts again")
    if tally.filled:
        await servers.search.try_refresh(settings.es_index)
    if not run.stopping.is_set():
        PASSES.inc()
        metrics.LAST_SUCCESS.set_to_current_time()
        report = log.info if is_first else log.debug
        report("sweep finished", filled=tally.filled, left=tally.left, **tally.skipped)
    return tally
