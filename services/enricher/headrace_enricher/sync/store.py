"""Finds the checkpoint that `sync` goes on from, and keeps it in the search cluster."""

import asyncio
import time
from typing import Self

from headrace.runtime.logs import log
from headrace_enricher.couch import ranges
from headrace_enricher.couch.client import Info
from headrace_enricher.metrics import SNAPSHOT_PROGRESS, SNAPSHOTS
from headrace_enricher.rules.fills import Rules
from headrace_enricher.search import Shape
from headrace_enricher.servers import Servers
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sync import target
from headrace_enricher.sync.checkpoint import (
    INDEX_DEFINITION,
    Checkpoint,
    checkpoint_id,
    fingerprint,
)
from headrace_enricher.sync.projection import Projection
from headrace_enricher.wire import StartOver

SAVE_INTERVAL = 1.0


async def stored_checkpoint(
    settings: EnricherSettings, servers: Servers, shape: Shape
) -> Checkpoint | str:
    """The checkpoint, or why there is none to go on from."""
    stored = await servers.search.load(settings.checkpoint_index, checkpoint_id(settings))
    if stored is None:
        return "there is no checkpoint"
    if (checkpoint := Checkpoint.unsealed(stored)) is None:
        return "the checkpoint is damaged"
    # Asked second, so that a process that is still at work cannot have moved past the answer.
    database = await servers.couch.info()
    return checkpoint.objection(settings, database, [shape.uuid]) or checkpoint


class CheckpointStore:
    """A checkpoint, with the database and the index that it is true of."""

    def __init__(
        self,
        settings: EnricherSettings,
        servers: Servers,
        checkpoint: Checkpoint,
        database: Info,
        shape: Shape,
    ) -> None:
        self.checkpoint, self.database, self.shape = checkpoint, database, shape
        self._settings = settings
        self._couch, self._search, _ = servers
        self._saving = asyncio.Lock()
        self._saved_at = 0.0

    @classmethod
    async def find(cls, settings: EnricherSettings, servers: Servers, distrust: str | None) -> Self:
        """`distrust` is a reason to start afresh, whatever is stored."""
        couch, search, _ = servers
        database = await couch.info()
        shape = await target.find_or_create(settings, search, Projection(settings, Rules(settings)))
        found = distrust or await stored_checkpoint(settings, servers, shape)
        if isinstance(found, str):
            found = await _fresh_checkpoint(settings, servers, database, shape, reason=found)
        found.adopted = settings.adopt
        shape = await target.made_writable(settings, search, shape)
        if not await search.uuids(settings.checkpoint_index):
            await search.create_index(settings.checkpoint_index, INDEX_DEFINITION)
        store = cls(settings, servers, found, database, shape)
        await store.save()
        return store

    async def confirm(self) -> None:
        """Raise `StartOver` unless the database and the index are still the same."""
        uuids = await self._search.uuids(self._settings.es_index)
        if objection := self.checkpoint.objection(self._settings, await self._couch.info(), uuids):
            raise StartOver(objection)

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
    settings: EnricherSettings, servers: Servers, database: Info, shape: Shape, reason: str
) -> Checkpoint:
    await servers.search.refresh(shape.name)
    ours = await target.require_consent(settings, servers.search, shape)
    log.info("starting a snapshot", reason=reason, documents=database.documents)
    SNAPSHOTS.inc()
    SNAPSHOT_PROGRESS.set(0)
    return Checkpoint(
        database_created=database.created,
        index_uuid=shape.uuid,
        rules=fingerprint(settings),
        adopted=settings.adopt,
        sequence=database.sequence,
        ranges=[*await ranges.split(servers.couch, database.documents, settings.concurrency)],
        must_prune=ours > 0,
    )
