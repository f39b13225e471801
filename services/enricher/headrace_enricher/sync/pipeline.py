"""`sync`: checkpoint -> snapshot of key ranges -> prune -> follow the changes, and children."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing

from headrace.errors import describe
from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.runtime.retries import back_off
from headrace_enricher.couch import ranges
from headrace_enricher.couch.client import Changes
from headrace_enricher.flow.batches import batches, overlap, portion
from headrace_enricher.flow.errors import StartOver, Stuck
from headrace_enricher.metrics import CHANGES_PENDING, SNAPSHOT_PROGRESS
from headrace_enricher.rules.parents import Parents
from headrace_enricher.servers import Servers, connect, parent_cache
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sync.absences import Absences
from headrace_enricher.sync.children import Children
from headrace_enricher.sync.claims import CLAIMS_AT_ONCE, Claim
from headrace_enricher.sync.mirror import Doubt, Mirror
from headrace_enricher.sync.moves import watching
from headrace_enricher.sync.rejects import RejectedChildren
from headrace_enricher.sync.store import CheckpointStore

CHANGES_AT_ONCE = 2000
# Each batch refreshes the index, so a trickle of changes is left to gather this long.
GATHERING = 0.2
WAITS_FOR_A_COPY = 4


async def sync(settings: EnricherSettings, run: Run) -> None:
    """Runs until the drain, or under `--once` until it has caught up. Raises only `Stop`."""
    async with connect(settings, run) as servers:
        distrust = None
        while await run.rest(back_off(1) if distrust else 0):
            try:
                async with watching(settings, servers.search):
                    store = await CheckpointStore.open(settings, run, servers, distrust)
                    await _Sync(settings, run, servers, store).run()
            except* Stuck:
                distrust = None  # go on from the checkpoint, with the changes that came meanwhile
            except* StartOver as errors:
                distrust = describe(errors)
            else:
                return


class _Sync:
    def __init__(
        self, settings: EnricherSettings, run: Run, servers: Servers, store: CheckpointStore
    ) -> None:
        self._settings, self._run, self._store = settings, run, store
        self._couch, self._search, _ = servers
        self._checkpoint = store.checkpoint
        self._rejected = RejectedChildren(self._checkpoint.rejected_children)
        self._mirror = Mirror(settings, servers, store.shape, self._rejected.add)
        self._absences = Absences(settings, servers.search, store, self._mirror)
        self._children = Children(settings, run, servers, self._mirror)

    async def run(self) -> None:
        if any(self._checkpoint.ranges):
            await self._snapshot()
        if self._checkpoint.must_prune and not self._run.stopping.is_set():
            await self._prune()
        if not self._run.stopping.is_set():
            SNAPSHOT_PROGRESS.set(1)
            async with aclosing(self._children):
                await self._follow()

    async def _snapshot(self) -> None:
        parents = self._mirror.parents(parent_cache(self._settings, self._run))
        self._show_snapshot_progress()
        async with asyncio.TaskGroup() as tasks:
            for number in range(len(self._checkpoint.ranges)):
                tasks.create_task(self._load_range(number, parents))
        await self._store.save()
        if not any(self._checkpoint.ranges):
            log.info("snapshot loaded", documents=self._checkpoint.rows_loaded)

    async def _load_range(self, number: int, parents: Parents) -> None:
        if (key_range := self._checkpoint.ranges[number]) is None:
            return
        most_rows = self._settings.batch_length(ranges.MOST_ROWS)
        async for page in self._mirror.claims.pages(key_range, most_rows):
            metrics.RECEIVED.inc(len(page.documents))
            await self._mirror.load(page.documents, parents)
            self._checkpoint.ranges[number] = page.rest
            self._checkpoint.rows_loaded += page.rows
            self._show_snapshot_progress()
            await self._store.save_now_and_then()
            if self._run.stopping.is_set():
                return

    async def _prune(self) -> None:
        """Delete what lost its source before the snapshot's sequence: no change will name it."""

        async def prune(claims: Sequence[Claim]) -> None:
            unfounded = await self._mirror.claims.unfounded(claims)
            self._absences.add(await self._mirror.reconcile(unfounded))

        await self._search.refresh(self._store.shape.name)
        if await overlap(
            self._mirror.claims.stamped(), prune, self._settings.concurrency, self._run
        ):
            await self._absences.settle(is_all=True)
            self._checkpoint.must_prune = False
            await self._store.save()

    async def _follow(self) -> None:
        run, limit = self._run, self._settings.batch_length(CHANGES_AT_ONCE)
        applied, backlog, shards = 0, 0, self._store.database.shards
        await self._search.refresh(self._store.shape.name)
        self._children.add(self._checkpoint.parents_waiting)
        # Changes come before the first turn: after `Stuck`, it takes their writes to judge a child.
        since = self._checkpoint.sequence
        changes = await run.unless_stopped(self._couch.changes(since, limit, wait=False))
        while changes:
            CHANGES_PENDING.set(changes.rows + changes.pending + len(self._children.waiting))
            await self._store.confirm()
            if changes.rows and not await self._apply(changes):
                return
            applied += changes.rows
            backlog = backlog or changes.rows + changes.pending
            is_level = changes.rows < limit and not changes.pending
            # Writers may never pause, and sequences cannot be compared. But shards take turns
            # in the feed, so this many changes cover the backlog even if one shard holds it.
            is_done = run.once and (is_level or applied >= (backlog + limit) * shards)
            if is_done and not await self._follow_parents(until=lambda: False):
                return
            await self._acknowledge(changes, settles=is_level or is_done)
            run.progress(applied, applied + changes.pending)
            if is_done:
                return
            if run.concerns:
                await self._store.concerns.refresh()
            if is_level and not self._children:
                await run.rest(GATHERING)
            changes = await self._next_changes(limit)

    async def _next_changes(self, limit: int) -> Changes | None:
        """None after the drain. Children that are waiting get the time until a change comes."""
        run, children, since = self._run, self._children, self._checkpoint.sequence
        if not children:
            return await run.unless_stopped(self._couch.changes(since, limit, wait=not run.once))
        async with asyncio.TaskGroup() as tasks:
            poll = tasks.create_task(self._couch.changes(since, limit, wait=not run.once))
            is_whole = await self._follow_parents(lambda: poll.done() and not children.is_full)
            poll.cancel()
        if not is_whole:
            return None
        # If the children were done first, the checkpoint is to say so now.
        return (
            await self._couch.changes(since, limit, wait=False)
            if poll.cancelled()
            else poll.result()
        )

    async def _follow_parents(self, until: Callable[[], bool]) -> bool:
        """Give the children a turn. Say whether the drain let that finish."""
        has_looked = False

        async def mend(claims: Sequence[Claim]) -> None:
            nonlocal has_looked
            has_looked = True
            parents, despite = self._children.parents, self._trusted
            self._absences.add(
                await self._mirror.reconcile(claims, despite=despite, parents=parents)
            )

        is_whole = await self._children.take_turn(mend, until)
        if has_looked:
            await self._search.refresh(self._store.shape.name)
        return is_whole

    @property
    def _trusted(self) -> tuple[Doubt, ...]:
        """After a prune with no hold, all that the index holds has met today's SELECT and SKIP.

        So it is the document that has changed, if it no longer does.
        """
        return () if "held_deletes" in self._run.concerns else ("unselected",)

    async def _apply(self, changes: Changes) -> bool:
        """Look again at all that the changes touch. Say whether the drain let that finish."""
        metrics.RECEIVED.inc(len(changes.revisions))
        index = self._store.shape.name
        withheld: list[Claim] = []
        covered: set[str] = set()

        async def reconcile(claims: Sequence[Claim]) -> None:
            withheld.extend(await self._mirror.reconcile(claims, despite=self._trusted))
            covered.update(claim.index_id for claim in claims)

        await self._search.refresh(index)  # the search for stamps must see every write so far
        if not await overlap(
            self._touched(changes), reconcile, self._settings.concurrency, self._run
        ):
            return False
        # A document that changed its id may have arrived at the new one only after its turn.
        for claims in batches(withheld, CLAIMS_AT_ONCE):
            self._absences.add(await self._mirror.reconcile(claims))
        await self._search.refresh(index)
        is_busy = bool(self._children)  # then their next turn is about to begin in any case
        self._children.add(changes.revisions, covered)
        return is_busy or await self._follow_parents(until=lambda: True)

    async def _acknowledge(self, changes: Changes, *, settles: bool) -> None:
        """Move the checkpoint. A backlog's absences are judged together, at its end."""
        waiting = self._children.waiting
        if changes.rows or self._absences or waiting != self._checkpoint.parents_waiting:
            if settles or self._absences.is_overdue:
                await self._absences.settle()
            self._checkpoint.must_prune = bool(self._absences)  # to find them again after a crash
            self._checkpoint.sequence, self._checkpoint.parents_waiting = changes.sequence, waiting
            await self._store.save()
        CHANGES_PENDING.set(changes.pending + len(waiting))
        metrics.LAST_SUCCESS.set_to_current_time()

    async def _touched(self, changes: Changes) -> AsyncGenerator[tuple[list[Claim], int], None]:
        at_once = portion(self._run, CLAIMS_AT_ONCE)
        self._rejected.forget(changes.revisions)  # the mirror adds each that is still rejected
        for ids in batches(list(changes.revisions), at_once):
            claims, size = await self._current_claims(ids, changes)
            yield claims, 2 * size  # each document is read from both servers
            covered = {claim.index_id for claim in claims}
            async with aclosing(self._mirror.claims.stamped(ids)) as pages:
                async for stamped, size in pages:
                    yield [claim for claim in stamped if claim.index_id not in covered], size
        states = await self._children.states(self._rejected.parents_among(changes.revisions))
        for ids in batches(self._rejected.outdated(changes.revisions, states), at_once):
            self._rejected.forget(ids)
            claims, _, size = await self._mirror.claims.current(ids)
            yield claims, 2 * size

    async def _current_claims(
        self, ids: Sequence[str], changes: Changes
    ) -> tuple[list[Claim], int]:
        """In a cluster, the feed can be ahead of the copies that answer a read."""
        ids = await self._mirror.projection.keys.maybe_ours(ids)
        for wait in range(1, WAITS_FOR_A_COPY + 1):
            claims, revisions, size = await self._mirror.claims.current(ids)
            if self._store.database.copies == 1 or not changes.is_ahead_of(ids, revisions):
                break
            await asyncio.sleep(back_off(wait))
        return claims, size

    def _show_snapshot_progress(self) -> None:
        done, total = self._checkpoint.rows_loaded, self._store.database.documents
        SNAPSHOT_PROGRESS.set(min(done / max(total, 1), 0.999))
        metrics.LAST_SUCCESS.set_to_current_time()
        self._run.progress(done, total)
