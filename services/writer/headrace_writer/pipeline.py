"""broker -> spool -> decode -> table

A message is acknowledged once it is in the spool, and leaves the spool once it is a row or a
reject. The two halves share nothing else, so each goes on while the other's server is away.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable

from headrace.rows import CONVERSION_REASONS
from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.runtime.memory import collect_by_the_clock
from headrace.sql.database import Database
from headrace.sql.session import Session
from headrace.sql.storing import REFUSAL_REASONS
from headrace_writer.broker.listener import TICK
from headrace_writer.broker.subscriber import Subscriber
from headrace_writer.claim import Claim, find_claim
from headrace_writer.concerns import Incident
from headrace_writer.decode.mapping import Mapping, Refusal
from headrace_writer.messages import seconds_since
from headrace_writer.metrics import COMMIT_DELAY, PAYLOAD_REASONS, SKIP_REASONS
from headrace_writer.settings import WriterSettings
from headrace_writer.sink.batch import Batch
from headrace_writer.sink.tables import Sink
from headrace_writer.spool.queue import Spool

LINGER = 0.05  # after a batch that was not full, so that a trickle is not a commit for each row
RETRY_FULLNESS = 2
DRAIN_SHARE = 0.8  # of SHUTDOWN_TIMEOUT starts new batches; the rest lets them finish


async def write(settings: WriterSettings, run: Run, max_time: float | None) -> None:
    metrics.start_at_zero(metrics.REJECTED, PAYLOAD_REASONS + CONVERSION_REASONS + REFUSAL_REASONS)
    metrics.start_at_zero(metrics.SKIPPED, SKIP_REASONS)
    metrics.start_at_zero(metrics.NULLED, settings.mapping.lenient)
    metrics.CONCURRENCY_LIMIT.set(settings.db_concurrency)
    collect_by_the_clock()
    async with Database(settings.db, run, settings.db_concurrency) as database:
        database.on_lost_commits = Incident(run, "lost_commits").report
        claim = await find_claim(settings, run, database)
        async with Spool(settings, claim.path) as spool, asyncio.TaskGroup() as watching:
            claim.begin()
            await claim.report_orphans()
            watch = watching.create_task(claim.keep_reporting_orphans())
            subscriber = Subscriber(settings, run, spool, claim, max_time)
            pipeline = Pipeline(settings, run, spool, database)
            await _side_by_side(
                run, pipeline.broker_to_spool(subscriber), pipeline.spool_to_table(claim)
            )
            if run.once and not (run.stopping.is_set() or spool.messages):
                claim.note_drained()
            watch.cancel()


class Pipeline:
    def __init__(
        self, settings: WriterSettings, run: Run, spool: Spool, database: Database
    ) -> None:
        self._settings, self._run, self._spool, self._database = settings, run, spool, database
        self._is_listening = True
        self._slots = asyncio.Semaphore(settings.db_concurrency)
        self._failing: set[Batch] = set()
        self._finished = 0
        self._last_batch_at = math.inf

    async def broker_to_spool(self, subscriber: Subscriber) -> None:
        try:
            await subscriber.listen()
        finally:
            self._is_listening = False

    async def spool_to_table(self, claim: Claim) -> None:
        table = self._settings.table

        async def open_table(session: Session) -> Sink | None:
            is_ours = claim.bind(await session.locate(table))
            return await Sink.open(session, self._settings) if is_ours else None

        if not (sink := await self._database.call(open_table)):
            return  # the spool goes on filling, and a person decides where it belongs
        log.info("opened the table", table=table, guarantee=sink.layout.guarantee)
        mapping = Mapping(
            self._settings, keep_retained=sink.layout.knows_repeats, partitions=sink.partitions
        )
        async with asyncio.TaskGroup() as watching:
            watch = watching.create_task(self._database.watch())
            async with asyncio.TaskGroup() as writes:
                while await self._next_turn():
                    batch = Batch(self._settings, self._spool, mapping, sink)
                    await batch.fill()
                    writes.create_task(self._deliver(sink, batch))
                    if batch.fullness < 1:
                        await asyncio.sleep(LINGER)
            watch.cancel()

    async def _next_turn(self) -> bool:
        """Wait for messages and a free slot. Say no when the work is over."""
        await self._slots.acquire()
        while self._is_listening or self._spool.has_untaken:
            if self._run.stopping.is_set():
                drain_end = time.monotonic() + self._settings.shutdown_timeout * DRAIN_SHARE
                self._last_batch_at = min(self._last_batch_at, drain_end)
                if time.monotonic() > self._last_batch_at:
                    break
            if self._failing:  # newer messages are left for those batches
                await asyncio.sleep(LINGER)
            elif await self._spool.wait_for_messages(TICK) and not self._failing:
                return True
            elif not self._spool.messages and not self._run.problems():
                metrics.LAST_SUCCESS.set_to_current_time()
        return False

    async def _deliver(self, sink: Sink, batch: Batch) -> None:
        await self._write_rows(sink, batch)
        while batch.go_on():
            await self._write_rows(sink, batch)
        await self._spool.trim(batch.slices)
        self._finished += sum(each.messages for each in batch.slices)
        self._run.progress(self._finished, self._finished + self._spool.messages)
        self._slots.release()

    async def _write_rows(self, sink: Sink, batch: Batch) -> None:
        inserted, refused = await self._store(sink, batch)
        # On its own, so that trouble with the rejects does not send the rows again.
        if refusals := batch.rows.refusals + refused:
            await self._database.call(lambda session: sink.set_aside(session, refusals))
        self._count(batch, inserted, refused)

    async def _store(self, sink: Sink, batch: Batch) -> tuple[int, list[Refusal]]:
        async def attempt(session: Session) -> tuple[int, list[Refusal]]:
            if batch in self._failing:  # only other rows can show whether a row or the table is bad
                await batch.fill(RETRY_FULLNESS)
            try:
                return await sink.store(session, batch.rows, batch.encoded())
            except Exception:
                self._failing.add(batch)
                raise

        outcome = await self._database.call(attempt)
        self._failing.discard(batch)
        return outcome

    def _count(self, batch: Batch, inserted: int, refused: list[Refusal]) -> None:
        rows = batch.rows
        metrics.WRITTEN.inc(inserted)
        repeats = Counter(duplicate=len(rows.ids) - inserted - len(refused))
        for column, number in rows.nulled.items():
            metrics.NULLED.labels(column).inc(number)
        for reason, number in (rows.skipped + repeats).items():
            metrics.SKIPPED.labels(reason).inc(number)
        for reason, number in Counter(e.fault.reason for e in rows.refusals + refused).items():
            metrics.REJECTED.labels(reason).inc(number)
        if batch.slices:
            COMMIT_DELAY.observe(seconds_since(batch.slices[0].received))
        metrics.LAST_SUCCESS.set_to_current_time()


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
