"""The two servers that every command works on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from headrace.runtime.lifecycle import Run
from headrace.runtime.memory import collect_by_the_clock
from headrace_enricher.couch.client import Couch, open_couch
from headrace_enricher.search import Bulk, Search, open_search
from headrace_enricher.search.throttle import Throttle
from headrace_enricher.settings import EnricherSettings


class Servers(NamedTuple):
    couch: Couch
    search: Search
    bulk: Bulk


@asynccontextmanager
async def connect(settings: EnricherSettings, run: Run) -> AsyncIterator[Servers]:
    """A daemon also watches both, so that `/readyz` is true while it has nothing to do."""
    collect_by_the_clock()
    async with (
        open_couch(settings, run) as couch,
        open_search(settings, run) as search,
        asyncio.TaskGroup() as tasks,
    ):
        probes = {couch.backend: couch.probe, search.backend: search.version}
        watches = [tasks.create_task(b.watch(p)) for b, p in probes.items() if not run.once]
        yield Servers(
            couch, search, Bulk(search, Throttle(settings.concurrency, settings.max_rate))
        )
        for watch in watches:
            watch.cancel()
