"""One route: hosts -> sftp -> identity -> records -> parse -> sink.

`harvest` gives each host a follower, which calls `Pipeline.poll` again and again. A poll lists the
host's files, and `take_in` is the diagram for each one that waits.
"""

import asyncio
from collections.abc import Sequence
from functools import partial

from headrace.errors import Stop
from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace.runtime.memory import collect_by_the_count, trim_by_the_clock
from headrace.sql.database import Database
from headrace.sql.storing import REFUSAL_REASONS
from headrace.sql.upkeep import Upkeep
from headrace_harvester.hosts.busy import BusyRoutes
from headrace_harvester.hosts.sources import Host
from headrace_harvester.hosts.status import Statuses
from headrace_harvester.hosts.turns import Turns
from headrace_harvester.identity.history import History
from headrace_harvester.parse.parsing import REASONS, SKIP_REASONS
from headrace_harvester.parse.workers import Workers
from headrace_harvester.polls.follower import Follower
from headrace_harvester.polls.reading import Reader
from headrace_harvester.polls.tracker import Tracker
from headrace_harvester.polls.visits import Polled, Visits
from headrace_harvester.records.source import SourceFile, SourceFiles
from headrace_harvester.settings import HarvesterSettings
from headrace_harvester.sftp.files import ReadAhead
from headrace_harvester.sftp.listing import Listed
from headrace_harvester.sftp.login import check_keys
from headrace_harvester.sftp.sftp import Sftp
from headrace_harvester.sink.budget import Budget
from headrace_harvester.sink.claims import claim
from headrace_harvester.sink.loader import Loader
from headrace_harvester.sink.settling import settle
from headrace_harvester.sink.tables import Sink, Tables

CONNECTIONS = 4
CHUNKS_AHEAD = 8


async def harvest(settings: HarvesterSettings, run: Run, only: Sequence[Host] = ()) -> None:
    """Until the drain, or with `--once` until nothing waits. It raises only `Stop`."""
    hosts, form, process = only or settings.our_hosts, settings.record_format, run.process
    check_keys(hosts)
    _start_metrics(settings)
    process.shared(collect_by_the_count, collect_by_the_count)
    process.shared(trim_by_the_clock, trim_by_the_clock)
    busy, workers = (
        process.shared(BusyRoutes, BusyRoutes),
        Workers.of(process, settings.worker_count),
    )
    async with Database(settings.db, run, CONNECTIONS) as database:
        tables = Tables(settings.table, form, ages=bool(settings.keep))
        sink = Sink(database, tables, workers, Budget(settings.worker_count + 3, busy))
        pipeline, statuses = Pipeline(settings, run, sink, busy), Statuses(run)
        trackers = [Tracker(settings, host, run, sink, statuses.add(host.name)) for host in hosts]
        followers = [Follower(settings, run, tracker, pipeline.poll) for tracker in trackers]
        await run.unless_stopped(database.backend.call(sink.open_tables, deadline=None))
        claim(process, tables, hosts)
        upkeep = Upkeep(database, settings.table, form.columns, settings.keep)
        async with upkeep.around(run), asyncio.TaskGroup() as tasks:
            for follower in followers:
                tasks.create_task(follower.follow(database.backend))
            if not run.once:
                tasks.create_task(database.watch())
    if run.once and (failures := [line for each in followers for line in each.failures()]):
        raise Stop("\n".join(failures))


class Pipeline:
    def __init__(self, settings: HarvesterSettings, run: Run, sink: Sink, busy: BusyRoutes) -> None:
        self._settings, self._run, self._sink = settings, run, sink
        self._turns = Turns(settings.max_hosts, busy)
        self._read_ahead = ReadAhead(CHUNKS_AHEAD, busy)

    async def poll(self, tracker: Tracker, sftp: Sftp) -> Polled | None:
        """One try, which waits for the host's turn, and raises what the host or the database does.

        None means that the drain has begun, or that the ledger must be left alone for now.
        """
        async with asyncio.TaskGroup() as commits, self._turns:
            listing = await self._run.unless_stopped(tracker.list_files(sftp))
            if listing and await tracker.rests(sftp.host_key):
                return Polled(listing.problems)
            history = await tracker.history(sftp.host_key, listing) if listing else None
            if history is None:
                return None
            loader = Loader(self._sink, tracker.status, tracker.mirror, commits)
            polled = await self._run.unless_stopped(self._read(tracker, sftp, history, loader))
            await loader.flush()  # also after a broken link: what was read is good
        if polled is None or self._run.stopping.is_set():
            return None
        if polled.lost_link:
            raise polled.lost_link
        tracker.mirror.rows |= await settle(self._settings, self._sink, tracker.mirror.rows)
        await tracker.confirm(history, polled)
        return polled

    async def _read(self, tracker: Tracker, sftp: Sftp, history: History, loader: Loader) -> Polled:
        allowance = self._turns.allowance(tracker.host.name)
        files = SourceFiles(sftp, history.listing, self._read_ahead)
        visits = Visits(files, history, tracker.waiting, loader, allowance, once=self._run.once)
        reader = Reader(self._settings, tracker.host, files, history, loader, allowance)
        waiting = tracker.files_to_open(history)
        polled = await visits.run(waiting, partial(take_in, files, visits, reader))
        tracker.note_departures(history, polled)
        return polled


async def take_in(
    files: SourceFiles, visits: Visits, reader: Reader, listed: Listed, file: SourceFile
) -> None:
    """One file that `sftp` has opened. It waits while the loader is full."""
    # identity: which known content, if any, does the file hold?
    opened = await visits.describe(file)
    verdict = visits.accept(listed, file, await files.identify(opened, file, visits.history))
    if verdict is None:
        return
    streams = await visits.streams_before(listed, file, verdict, reader.splitter(file))
    if streams is None:
        return
    content = visits.enter(listed, opened, verdict)
    # records: the bytes past that content's position are cut into pieces.
    # parse and sink: the loader has those parsed, and commits the rows with the new position.
    with_tail = visits.takes_tail(opened)
    if await reader.read(file, opened, content, verdict.found, streams, with_tail=with_tail):
        visits.finish(file, opened)
    visits.history.decided(file.path)


def _start_metrics(settings: HarvesterSettings) -> None:
    metrics.start_at_zero(metrics.REJECTED, (*REASONS, *REFUSAL_REASONS))
    metrics.start_at_zero(metrics.SKIPPED, (*SKIP_REASONS, "duplicate"))
    metrics.start_at_zero(metrics.NULLED, settings.record_format.mapping.lenient)
    metrics.CONCURRENCY_LIMIT.set(CONNECTIONS)
