"""The two servers that every command works on, and what routes divide among them."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from headrace.errors import BadSettings
from headrace.runtime.lifecycle import Run
from headrace.runtime.memory import collect_by_the_clock
from headrace_enricher.couch.client import Couch
from headrace_enricher.flow.batches import portion
from headrace_enricher.metrics import show_reasons
from headrace_enricher.search import Bulk, Search, Shape
from headrace_enricher.search.throttle import LARGEST_BULK, Limits, Throttle
from headrace_enricher.settings import EnricherSettings


class Servers(NamedTuple):
    couch: Couch
    search: Search
    bulk: Bulk


@asynccontextmanager
async def connect(settings: EnricherSettings, run: Run) -> AsyncIterator[Servers]:
    """It sends nothing yet. A daemon watches both, so that `/readyz` is true while it is idle."""
    run.process.shared(collect_by_the_clock, collect_by_the_clock)
    show_reasons()
    reserve(settings, run, [])  # a route that starts again has yet to find its indices
    couch, search = Couch(settings, run), Search(settings, run)
    limits = Limits(settings.concurrency, portion(run, LARGEST_BULK))
    async with asyncio.TaskGroup() as tasks:
        probes = {couch.backend: couch.probe, search.backend: search.version}
        watches = [tasks.create_task(b.watch(p)) for b, p in probes.items() if not run.once]
        yield Servers(couch, search, Bulk(search, Throttle(limits, settings.max_rate)))
        for watch in watches:
            watch.cancel()


def reserve(settings: EnricherSettings, run: Run, shapes: Sequence[Shape]) -> None:
    """Raise `BadSettings` if this route would fight over these indices with one that came first.

    The settings alone don't show that when an alias or another URL leads to the same index.
    """
    uuids = {shape.uuid for shape in shapes}
    reserved: dict[str, tuple[EnricherSettings, set[str]]] = run.process.shared(reserve, dict)
    reserved.pop(run.route, None)
    for other, its_uuids in reserved.values():
        if uuids & its_uuids and (fight := settings.fight(other)):
            raise BadSettings(f"es_index: {fight}")
    reserved[run.route] = settings, uuids


def parent_cache(settings: EnricherSettings, run: Run) -> int:
    """A size that was given holds for each route. The default is for all of them together."""
    is_given = "parent_cache" in settings.model_fields_set
    return settings.parent_cache // (1 if is_given else run.process.at_once)
