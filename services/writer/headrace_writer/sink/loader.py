"""Empties the spool into the table, a few batches at a time."""

import asyncio
import math
import time
from collections import Counter

from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace.sql.database import Database
from headrace.sql.session import Session
from headrace_writer.decode.decoded import Refusal
from headrace_writer.decode.mapping import Mapping
from headrace_writer.messages import seconds_since
from headrace_writer.metrics import COMMIT_DELAY
from headrace_writer.settings import WriterSettings
from headrace_writer.sink.batch import Batch, Feed
from headrace_writer.sink.room import Room
from headrace_writer.sink.tables import Sink
from headrace_writer.spool.queue import Spool

LINGER = 0.05  # after a batch that was not full, so that a trickle is not a commit for each row
IDLE_PAUSE = 0.25
RETRY_FULLNESS = 2
DRAIN_SHARE = 0.8  # of SHUTDOWN_TIMEOUT starts new batches; the rest lets them finish


class Loader:
    def __init__(
        self, settings: WriterSettings, run: Run, spool: Spool, database: Database, sink: Sink
    ) -> None:
        self._settings, self._run, self._spool = settings, run, spool
        self._database, self._sink = database, sink
        self._room = run.process.shared(Room, lambda: Room(run.process.at_once))
        self._room.turns.widen(settings.db_concurrency)
        self._slots = asyncio.Semaphore(settings.db_concurrency)
        self._feed = Feed(spool)
        self._failing: set[Batch] = set()
        self._under_way = self._finished = 0
        self._last_batch_at = math.inf

    async def load(self, mapping: Mapping, no_more: asyncio.Event) -> None:
        """Return when `no_more` is set and the spool is empty, or the drain's time is up.

        It waits out any fault of the table or the server. It raises `Stop` for a damaged spool, or
        when `--once` has used up its RETRY_BUDGET. What it did not write is still in the spool.
        """
        async with asyncio.TaskGroup() as writes:
            while await self._wait_for_work(no_more):
                batch = Batch(self._settings, self._feed, mapping, self._sink)
                # One batch fills at a time, so that messages are decoded in their order.
                is_full = asyncio.get_running_loop().create_future()
                writes.create_task(self._deliver(batch, is_full))
                if not await asyncio.shield(is_full):
                    await asyncio.sleep(LINGER)

    async def _wait_for_work(self, no_more: asyncio.Event) -> bool:
        """Wait for messages and a free slot. Say no when the work is over."""
        await self._slots.acquire()
        while not no_more.is_set() or self._spool.has_untaken or self._feed.waiting:
            if self._run.stopping.is_set():
                drain_end = time.monotonic() + self._settings.shutdown_timeout * DRAIN_SHARE
                self._last_batch_at = min(self._last_batch_at, drain_end)
                self._feed.is_closed = time.monotonic() > self._last_batch_at
            # Even late in a drain, or the next start would send half a slice's rows again.
            if self._feed.waiting and not self._failing:
                return True
            if self._feed.is_closed:
                break
            if self._failing:  # newer messages are left for those batches
                await asyncio.sleep(LINGER)
            elif await self._spool.wait_for_messages(IDLE_PAUSE) and not self._failing:
                return True
            elif not self._spool.messages and not self._run.problems():
                metrics.LAST_SUCCESS.set_to_current_time()
        return False

    async def _deliver(self, batch: Batch, is_full: asyncio.Future[bool]) -> None:
        async with self._room.turn_for(batch):
            allowance = self._room.allowance(batch, 1, is_first=not self._under_way)
            if not self._failing:  # as one may be by now, which then needs the newer messages
                await batch.fill(allowance)
            is_full.set_result(0 < allowance <= batch.fullness)
            if batch.portions:
                self._under_way += 1
                await self._write(batch)
                self._under_way -= 1
        if batch.portions:
            await self._trim(batch)
        self._slots.release()

    async def _trim(self, batch: Batch) -> None:
        self._spool.commits = list(self._database.confirmed) or self._spool.commits
        if not (slices := batch.finish()):
            return
        await self._spool.trim(slices)
        self._finished += sum(each.messages for each in slices)
        self._run.progress(self._finished, self._finished + self._spool.messages)

    async def _write(self, batch: Batch) -> None:
        inserted, refused = await self._store(batch)
        if batch.births and (births := self._sink.births):
            await self._database.call(lambda session: births.add(session, batch.births))
        # On its own, so that trouble with the rejects does not send the rows again.
        if refusals := batch.mapping.to_keep(batch.rows.refusals + refused):
            await self._database.call(lambda session: self._sink.set_aside(session, refusals))
        _count(batch, inserted, len(refused), refusals)

    async def _store(self, batch: Batch) -> tuple[int, list[Refusal]]:
        async def attempt(session: Session) -> tuple[int, list[Refusal]]:
            if batch in self._failing:  # only other rows can show whether a row or the table is bad
                await batch.fill(self._room.allowance(batch, RETRY_FULLNESS))
            try:
                return await self._sink.store(session, batch.rows, batch.encoded(), in_parts=True)
            except Exception:
                self._failing.add(batch)
                raise

        outcome = await self._database.call(attempt)
        self._failing.discard(batch)
        return outcome


def _count(batch: Batch, inserted: int, refused: int, refusals: list[Refusal]) -> None:
    rows = batch.rows
    metrics.WRITTEN.inc(inserted)
    repeats = Counter(duplicate=len(rows.ids) - inserted - refused)
    for column, number in rows.nulled.items():
        metrics.NULLED.labels(column).inc(number)
    for reason, number in (rows.skipped + repeats).items():
        metrics.SKIPPED.labels(reason).inc(number)
    for reason, number in Counter(e.fault.reason for e in refusals).items():
        metrics.REJECTED.labels(reason).inc(number)
    COMMIT_DELAY.observe(seconds_since(batch.portions[0].part.received))
    metrics.LAST_SUCCESS.set_to_current_time()
