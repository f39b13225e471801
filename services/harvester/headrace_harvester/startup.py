"""`run`: sets up what the hosts share, and gives each host its follower."""

import asyncio
import gc

from headrace.errors import Stop
from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace.sql.database import Database
from headrace.sql.storing import REFUSAL_REASONS
from headrace.sql.upkeep import Upkeep
from headrace_harvester.follower import Follower
from headrace_harvester.hosts.busy import BusyRoutes
from headrace_harvester.hosts.status import Concerns, Status
from headrace_harvester.hosts.turns import Turns
from headrace_harvester.parse.parsing import REASONS, SKIP_REASONS
from headrace_harvester.parse.workers import Workers
from headrace_harvester.settings import HarvesterSettings
from headrace_harvester.sftp.files import ReadAhead
from headrace_harvester.sftp.login import check_keys
from headrace_harvester.sink.budget import Budget
from headrace_harvester.sink.claims import claim
from headrace_harvester.sink.tables import Sink, Tables

CONNECTIONS = 4
CHUNKS_AHEAD = 8


async def harvest(settings: HarvesterSettings, run: Run) -> None:
    check_keys(settings.our_hosts)
    metrics.start_at_zero(metrics.REJECTED, (*REASONS, *REFUSAL_REASONS))
    metrics.start_at_zero(metrics.SKIPPED, (*SKIP_REASONS, "duplicate"))
    metrics.start_at_zero(metrics.NULLED, settings.record_format.mapping.lenient)
    metrics.CONCURRENCY_LIMIT.set(CONNECTIONS)
    run.process.shared(gc.freeze, gc.freeze)  # once, or a route's restarts would pile up

    def show_progress() -> None:
        if run.on_progress:
            loaded = sum(status.loaded for status in statuses)
            run.progress(loaded, loaded + sum(status.behind for status in statuses))

    concerns = Concerns(run)
    statuses = [Status(host.name, concerns, show_progress) for host in settings.our_hosts]
    busy = run.process.shared(BusyRoutes, BusyRoutes)
    turns = Turns(settings.max_hosts, busy)
    read_ahead = run.process.shared(ReadAhead, lambda: ReadAhead(CHUNKS_AHEAD))
    workers = Workers.of(run.process, settings.worker_count)
    async with Database(settings.db, run, CONNECTIONS) as database:
        tables = Tables(settings.table, settings.record_format, ages=bool(settings.keep))
        budget = Budget(settings.worker_count + 3, busy)
        sink = Sink(database, tables, workers, budget)
        followers = [
            Follower(settings, host, run, sink, status, turns, read_ahead)
            for host, status in zip(settings.our_hosts, statuses, strict=True)
        ]
        await run.unless_stopped(database.backend.call(sink.open_tables, deadline=None))
        claim(run.process, tables, settings.our_hosts)
        upkeep = Upkeep(database, settings.table, settings.record_format.columns, settings.keep)
        async with upkeep.around(run), asyncio.TaskGroup() as tasks:
            for follower in followers:
                tasks.create_task(follower.follow())
            if not run.once:
                tasks.create_task(database.watch())
    if run.once and (failures := [line for each in followers for line in each.failures()]):
        raise Stop("\n".join(failures))
