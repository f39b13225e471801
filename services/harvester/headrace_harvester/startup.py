"""`run`: sets up what the hosts share, and gives each host its follower."""

import asyncio
import gc

from headrace.errors import Stop
from headrace.runtime import metrics
from headrace.runtime.flow import ByteBudget
from headrace.runtime.lifecycle import Run
from headrace.sql.database import Database
from headrace.sql.storing import REFUSAL_REASONS
from headrace_harvester.follower import Follower
from headrace_harvester.hosts.status import Concerns, Status
from headrace_harvester.hosts.turns import Turns
from headrace_harvester.parse.parsing import REASONS, SKIP_REASONS
from headrace_harvester.parse.workers import Workers
from headrace_harvester.settings import HarvesterSettings
from headrace_harvester.sftp.files import ReadAhead
from headrace_harvester.sftp.login import check_keys
from headrace_harvester.sink.loader import BATCH_WEIGHT
from headrace_harvester.sink.tables import Sink, Tables

CONNECTIONS = 4
CHUNKS_AHEAD = 8


async def harvest(settings: HarvesterSettings, run: Run, workers: Workers) -> None:
    check_keys(settings.our_hosts)
    metrics.start_at_zero(metrics.REJECTED, (*REASONS, *REFUSAL_REASONS))
    metrics.start_at_zero(metrics.SKIPPED, (*SKIP_REASONS, "duplicate"))
    metrics.start_at_zero(metrics.NULLED, settings.record_format.mapping.lenient)
    metrics.CONCURRENCY_LIMIT.set(CONNECTIONS)
    gc.freeze()

    def show_progress() -> None:
        if run.on_progress:
            loaded = sum(status.loaded for status in statuses)
            run.progress(loaded, loaded + sum(status.behind for status in statuses))

    concerns = Concerns(run)
    statuses = [Status(host.name, concerns, show_progress) for host in settings.our_hosts]
    turns, read_ahead = Turns(settings.max_hosts), ReadAhead(CHUNKS_AHEAD)
    async with Database(settings.db, run, CONNECTIONS) as database:
        tables = Tables(settings.table, settings.record_format)
        budget = ByteBudget("batches", (settings.worker_count + 3) * BATCH_WEIGHT)
        sink = Sink(database, tables, workers, budget)
        followers = [
            Follower(settings, host, run, sink, status, turns, read_ahead)
            for host, status in zip(settings.our_hosts, statuses, strict=True)
        ]
        await run.unless_stopped(database.backend.call(sink.open_tables, deadline=None))
        # In Python 3.11 a failed task group leaves its task marked as cancelled, and a `Stop`
        # would then pass for the end of a drain. So the group gets a task of its own.
        await asyncio.create_task(_follow_all(followers, database, run))
    if run.once and (failures := [line for each in followers for line in each.failures()]):
        raise Stop("\n".join(failures))


async def _follow_all(followers: list[Follower], database: Database, run: Run) -> None:
    async with asyncio.TaskGroup() as tasks:
        for follower in followers:
            tasks.create_task(follower.follow())
        if not run.once:
            tasks.create_task(database.watch())
