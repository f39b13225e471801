"""set up -> traffic under faults -> quiet -> compare"""

import asyncio
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from tests.chaos import schedule, soak
from tests.chaos.enricher import SweepRoute, SyncRoute
from tests.chaos.events import EventsRoute
from tests.chaos.gateway import GatewayRoute
from tests.chaos.harvester import ContainersRoute, HarvesterRoute, TracesRoute
from tests.chaos.site import Site
from tests.chaos.sparkplug import SparkplugRoute
from tests.chaos.writer import WriterRoute

# A daemon's routes share one process. Those that are named `lone-` have one each, and no file.
ROUTES = {
    "writer": WriterRoute,
    "events": EventsRoute,
    "gateway": GatewayRoute,
    "sparkplug": SparkplugRoute,
    "harvester": HarvesterRoute,
    "traces": TracesRoute,
    "containers": ContainersRoute,
    "sync": SyncRoute,
    "sweep": SweepRoute,
    "lone-writer": WriterRoute,
    "lone-harvester": HarvesterRoute,
    "lone-sync": SyncRoute,
}
AFTERMATH = 3  # seconds for a double to show, once the sinks are exact


@dataclass
class Outcome:
    hits: Counter = field(default_factory=Counter)  # by kind
    misses: Counter = field(default_factory=Counter)  # such as a reset with no open connection
    seconds: float = 0
    skipped: list = field(default_factory=list)
    tallies: list = field(default_factory=list)
    trends: list = field(default_factory=list)
    incidents: list = field(default_factory=list)

    @property
    def passed(self):
        is_exact = all(tally.is_exact for tally in self.tallies)
        return is_exact and all(trend.is_flat for trend in self.trends) and not self.incidents


async def run(options):
    # A server's restart holds a thread, and the traffic must not wait for it.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(32))
    async with AsyncExitStack() as cleanup:
        site = Site(options, cleanup)
        routes = [route(site, name) for name, route in ROUTES.items() if name in options.routes]
        try:
            outcome = await Campaign(site, routes).run()
            for keep in site.keepers if options.logs and not outcome.passed else ():
                await keep(options.logs)
            return outcome
        finally:
            for patient in site.patients:
                if options.logs:
                    (options.logs / f"{patient.name}.log").write_text(patient.daemon.output)


class Campaign:
    def __init__(self, site, routes):
        self._site, self._routes, self._options = site, routes, site.options
        self._turns = defaultdict(asyncio.Lock)
        self._outcome = Outcome(skipped=site.skipped)

    async def run(self):
        patients, outcome = self._site.patients, self._outcome
        events = self._draw()
        # The broker keeps nothing for a writer that has not subscribed yet.
        await asyncio.gather(*(patient.daemon.start() for patient in patients))
        await asyncio.gather(*(patient.daemon.wait_ready(180) for patient in patients))
        await asyncio.gather(*(warm_up() for warm_up in self._site.warm_ups))
        async with asyncio.TaskGroup() as tasks:
            nurses = [tasks.create_task(self._nurse(patient)) for patient in patients]
            await self._storm(events)
            await self._settle()
            for nurse in nurses:
                nurse.cancel()
        await asyncio.gather(*(patient.stop() for patient in patients))
        outcome.tallies = await self._audit()
        outcome.incidents += [each for patient in patients for each in patient.incidents]
        return outcome

    def _draw(self):
        options = self._options
        faults = [
            fault
            for fault in self._site.faults
            if options.only in fault.kind and not (options.soak and fault.ends_daemon)
        ]
        if not faults:
            sys.exit(f"No kind of fault has {options.only!r} in its name")
        number = round(options.soak * 60 / options.pace) if options.soak else options.faults
        return schedule.draw(faults, options.seed, number, options.pace)

    async def _storm(self, events):
        stop, started = asyncio.Event(), time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            for route in self._routes:
                tasks.create_task(route.flow(stop))
            watched = self._site.patients if self._options.soak else []
            watches = [tasks.create_task(soak.watch(patient, stop)) for patient in watched]
            await asyncio.gather(
                asyncio.sleep(len(events) * self._options.pace), *map(self._inject, events)
            )
            stop.set()
        self._outcome.seconds = time.monotonic() - started
        self._outcome.trends = [trend for watch in watches for trend in watch.result()]

    async def _inject(self, event):
        fault = event.fault
        await asyncio.sleep(event.at)
        async with self._turns[fault.target]:
            for patient in self._site.patients:
                if patient.name == fault.target:
                    await patient.get_to_work()
            print(f"{time.strftime('%H:%M:%S')} {event}", file=sys.stderr)
            hit = await fault.inject(event.seconds)
        (self._outcome.hits if hit else self._outcome.misses)[fault.kind] += 1

    async def _nurse(self, patient):
        while True:
            await asyncio.sleep(1)
            async with self._turns[patient.name]:
                await patient.revive()

    async def _settle(self):
        """Wait while the daemons make progress. They must recover without a restart."""
        last, changed_at = None, time.monotonic()
        while time.monotonic() - changed_at < self._options.patience:
            tallies = await self._audit()
            unready = [each for each in self._site.patients if not await each.daemon.ready()]
            if all(tally.is_exact for tally in tallies) and not unready:
                await asyncio.sleep(AFTERMATH)
                return
            # Doubles are no progress: a daemon could add them without end.
            if (state := [(tally.lost, tally.wrong) for tally in tallies]) != last:
                last, changed_at = state, time.monotonic()
            await asyncio.sleep(1)
        for each in unready:
            last_words = each.daemon.output[-2000:]
            self._outcome.incidents.append(f"{each.name} did not become ready again:\n{last_words}")

    async def _audit(self):
        return [tally for route in self._routes for tally in await route.audit()]
