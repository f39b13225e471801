"""broker -> spool -> decode -> table

A message is acknowledged once it is in the spool, and leaves the spool once it is a row or a
reject. The two halves share nothing else, so each goes on while the other's server is away.
"""

import asyncio
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from headrace.rows import CONVERSION_REASONS
from headrace.runtime import memory, metrics
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.sql.database import Database
from headrace.sql.storing import REFUSAL_REASONS
from headrace.sql.upkeep import Upkeep
from headrace_writer.broker.inbox import Follower
from headrace_writer.broker.subscriber import Subscriber
from headrace_writer.claim.choice import find_claim
from headrace_writer.claim.claim import Claim
from headrace_writer.concerns import Incident
from headrace_writer.decode.mapping import Mapping
from headrace_writer.metrics import PAYLOAD_REASONS, SKIP_REASONS
from headrace_writer.settings import WriterSettings
from headrace_writer.sink.loader import Loader
from headrace_writer.sink.tables import Sink
from headrace_writer.spool.queue import Spool


async def write(settings: WriterSettings, run: Run, max_time: float | None) -> None:
    """One route, until the drain or the end of `--once`. After a `Stop` it may be called again."""
    _prepare(settings, run)
    async with Database(settings.db, run, settings.db_concurrency) as database:
        claim = await find_claim(settings, run, database)
        async with (
            Spool(settings, claim.path, run.process.at_once) as spool,
            claim.held(spool.subscriptions) as in_its_group,
            Upkeep(database, settings.table, settings.columns, settings.keep).around(run),
        ):
            follower, no_more = await _follower(settings, spool), asyncio.Event()
            subscriber = Subscriber(in_its_group, run, spool, claim, max_time, follower)
            await _side_by_side(
                run,
                _broker_to_spool(subscriber, no_more),
                _spool_to_table(settings, run, spool, claim, database, no_more),
            )
            if run.once and not (run.stopping.is_set() or spool.messages):
                claim.note_drained()


async def _follower(settings: WriterSettings, spool: Spool) -> Follower | None:
    """A Sparkplug message enters the spool with the birth that holds for it."""
    if settings.format != "sparkplug":
        return None
    from headrace_writer.broker.edge_nodes import EdgeNodes  # protobuf takes time to load

    return EdgeNodes(settings, spool, await spool.open_nodes())


async def _broker_to_spool(subscriber: Subscriber, no_more: asyncio.Event) -> None:
    try:
        await subscriber.listen()
    finally:
        no_more.set()


async def _spool_to_table(
    settings: WriterSettings,
    run: Run,
    spool: Spool,
    claim: Claim,
    database: Database,
    no_more: asyncio.Event,
) -> None:
    location = await database.call(lambda session: session.locate(settings.table))
    if not claim.bind(location):  # a daemon goes on spooling until a person has decided
        if run.once:
            run.stopping.set()
        return
    spool.commits = claim.commits_to_expect(spool.commits, location)
    _watch_commits(run, spool, database)
    sink = await run.until_mended(partial(_open_table, settings, run, database))
    log.info("opened the table", table=settings.table, guarantee=sink.layout.guarantee)
    mapping = Mapping(settings, keep_retained=sink.layout.knows_repeats, partitions=sink.partitions)
    async with asyncio.TaskGroup() as tasks:
        chores = [tasks.create_task(database.watch())]
        if sink.births and settings.keep:
            chores.append(tasks.create_task(sink.births.keep_pruning(database, settings.keep)))
        await Loader(settings, run, spool, database, sink).load(mapping, no_more)
        for each in chores:
            each.cancel()
    if not spool.commits:
        await spool.trim([])  # saves that, or the next start would report a loss again


async def _open_table(settings: WriterSettings, run: Run, database: Database) -> Sink:
    run.set_problem("table", "not opened yet")  # the server has answered, but we are not ready
    try:
        return await database.call(lambda session: Sink.open(session, settings))
    finally:
        run.set_problem("table", None)


def _watch_commits(run: Run, spool: Spool, database: Database) -> None:
    """Each server that answers is asked for our last commits, those of an earlier run too."""
    incident = Incident(run, "lost_commits")

    def report(message: str) -> None:
        incident.report(f"{message}. The writer no longer has those messages")
        spool.commits = []

    database.on_lost_commits = report
    database.confirmed.extend(spool.commits)


async def _side_by_side(run: Run, *halves: Awaitable[None]) -> None:
    """A half that fails drains the other. Cancelling it would be a crash, and repeat messages."""
    errors: list[Exception] = []

    async def finish(half: Awaitable[None]) -> None:
        try:
            await half
        except Exception as error:
            errors.append(error)
            run.stopping.set()

    async with asyncio.TaskGroup() as tasks:
        for half in halves:
            tasks.create_task(finish(half))
    if errors:
        raise ExceptionGroup("the writer stopped", errors)


def _prepare(settings: WriterSettings, run: Run) -> None:
    metrics.start_at_zero(metrics.REJECTED, PAYLOAD_REASONS + CONVERSION_REASONS + REFUSAL_REASONS)
    metrics.start_at_zero(metrics.SKIPPED, SKIP_REASONS)
    metrics.start_at_zero(metrics.NULLED, settings.mapping.lenient)
    metrics.CONCURRENCY_LIMIT.set(settings.db_concurrency)
    run.process.shared(_prepare_process, partial(_prepare_process, run.process.at_once))


def _prepare_process(routes: int) -> None:
    memory.collect_by_the_clock()
    if routes > 1:
        memory.keep_one_heap()
        # A route connects in a thread, where a silent broker would keep the others waiting.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(routes + 4))
