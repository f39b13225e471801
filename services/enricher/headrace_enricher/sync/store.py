"""Finds the checkpoint that `sync` goes on from, and keeps it in the search cluster."""

import asyncio
import time
from typing import Self

from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace_enricher.couch import ranges
from headrace_enricher.couch.client import Couch, Info
from headrace_enricher.flow.errors import StartOver
from headrace_enricher.metrics import SNAPSHOT_PROGRESS, SNAPSHOTS
from headrace_enricher.search import Shape
from headrace_enricher.servers import Servers, reserve
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sync import target
from headrace_enricher.sync.checkpoint import (
    INDEX_DEFINITION,
    Checkpoint,
    Objection,
    checkpoint_id,
    fingerprint,
)
from headrace_enricher.sync.concerns import Concerns, about_objection
from headrace_enricher.sync.definition import difference
from headrace_enricher.sync.preconditions import Start, find_start, require_access

SAVE_INTERVAL = 1.0


class CheckpointStore:
    """A checkpoint, with the database and the index that it is true of."""

    def __init__(
        self,
        settings: EnricherSettings,
        servers: Servers,
        checkpoint: Checkpoint,
        database: Info,
        shape: Shape,
        concerns: Concerns,
    ) -> None:
        self.checkpoint, self.database, self.shape = checkpoint, database, shape
        self.concerns = concerns
        self._settings = settings
        self._couch, self._search, _ = servers
        self._saving = asyncio.Lock()
        self._saved_at = 0.0

    @classmethod
    async def open(
        cls, settings: EnricherSettings, run: Run, servers: Servers, distrust: str | None
    ) -> Self:
        """Create what is missing, once the preconditions hold. After `StartOver`, call it again."""
        couch, search, _ = servers
        await couch.info()
        shape = await target.find(settings, search)
        start = await find_start(settings, servers, shape, distrust)
        await require_access(settings, search, shape)

        shape = shape or await target.create(settings, servers)
        reserve(settings, run, [shape])
        if differs := difference(settings, shape):
            log.warning(differs)
        shape = await target.made_writable(settings, search, shape)
        if not await search.uuids(settings.checkpoint_index):
            await search.create_index(settings.checkpoint_index, INDEX_DEFINITION)
        concerns = Concerns(settings, run, servers, shape, start.other_databases)
        if isinstance(found := start.checkpoint, Objection):
            if found.concern:  # first, since the new checkpoint replaces the evidence
                await concerns.set(found.concern, about_objection(settings, found))
            found = await _fresh_checkpoint(settings, couch, shape, start, found.reason)
        found.adopted, found.server_uuid = settings.adopt, start.server_uuid or found.server_uuid
        # The cause of a hold may have been mended, which only a new count can show.
        found.must_prune |= "held_deletes" in await concerns.refresh()
        store = cls(settings, servers, found, start.database, shape, concerns)
        await store.save()
        for hit in start.respelt:
            await search.discard(hit)
        return store

    async def confirm(self) -> None:
        """Raise `StartOver` unless the database and the index are still the same."""
        uuids = await self._search.uuids(self._settings.es_index)
        if objection := self.checkpoint.objection(self._settings, await self._couch.info(), uuids):
            raise StartOver(objection.reason)

    async def save(self) -> None:
        async with self._saving:
            self._saved_at = time.monotonic()
            await self.confirm()
            index, sealed = self._settings.checkpoint_index, self.checkpoint.sealed()
            await self._search.store(index, checkpoint_id(self._settings), sealed)

    async def save_now_and_then(self) -> None:
        if time.monotonic() - self._saved_at >= SAVE_INTERVAL and not self._saving.locked():
            await self.save()


async def _fresh_checkpoint(
    settings: EnricherSettings, couch: Couch, shape: Shape, start: Start, reason: str
) -> Checkpoint:
    database = start.database
    log.info("starting a snapshot", reason=reason, documents=database.documents)
    SNAPSHOTS.inc()
    SNAPSHOT_PROGRESS.set(0)
    return Checkpoint(
        database_created=database.created,
        index_uuid=shape.uuid,
        rules=fingerprint(settings),
        adopted=settings.adopt,
        sequence=database.sequence,
        ranges=[*await ranges.split(couch, database.documents, settings.concurrency)],
        must_prune=start.ours > 0,
    )
