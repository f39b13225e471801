"""What `sync` needs before it writes, and where it would start. `check` asks the same.

Nothing here changes anything. What is unfit raises `Stop`, with the remedy.
"""

from contextlib import aclosing
from functools import partial
from typing import NamedTuple

from headrace_enricher.couch.client import Couch, Info
from headrace_enricher.search import Hit, Paging, Search, Shape, scan
from headrace_enricher.search.shape import EVERYTHING
from headrace_enricher.servers import Servers
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sync import mapping, target
from headrace_enricher.sync.checkpoint import (
    FOREIGN,
    INDEX_DEFINITION,
    Checkpoint,
    Objection,
    checkpoint_id,
    require_known_format,
)
from headrace_enricher.sync.claims import PAGINGS
from headrace_enricher.sync.definition import definition

_ALL_CHECKPOINTS = [Paging(True, 200), Paging(True, 1)]


class Start(NamedTuple):
    server_uuid: str | None
    database: Info
    checkpoint: Checkpoint | Objection
    ours: int  # documents in the index with our stamp, counted only before a snapshot
    respelt: list[Hit]  # our checkpoints under other names of the index
    other_databases: list[str]  # that have a checkpoint for this index too


async def require_access(settings: EnricherSettings, search: Search, shape: Shape | None) -> None:
    """Try each kind of request that `sync` makes, on the index and on that of the checkpoints."""
    if not shape:
        await target.require_creatable(settings, search, definition(settings))
    index = shape.name if shape else settings.es_index
    await search.backend.call(partial(search.try_writes, index, exists=bool(shape)))
    name = settings.checkpoint_index
    if not (exists := bool(await search.uuids(name))):
        await search.backend.call(partial(search.try_create, name, INDEX_DEFINITION))
    await search.backend.call(partial(search.try_writes, name, exists=exists))
    if shape:
        target.require_room_for_stamp(shape)
        if shape.has_pipeline:
            await search.backend.call(partial(search.try_pipeline, shape.name))
        if mapping.missing_stamp(shape):
            await search.extend_mapping(shape.name, {"properties": {}})
        async for _ in scan(search, shape.name, [shape], {"match_none": {}}, PAGINGS):
            pass


async def find_start(
    settings: EnricherSettings, servers: Servers, shape: Shape | None, distrust: str | None = None
) -> Start:
    """`distrust` is a reason to start afresh, however sound the checkpoint looks."""
    couch, search, _ = servers
    own_id = checkpoint_id(settings)
    named = await search.load(settings.checkpoint_index, own_id)
    respelt, other_databases = [], set()
    for hit in await checkpoints_of(settings, search, shape):
        _, database_name, share = hit.id.rsplit(":", 2)
        if database_name != settings.couch_db:
            other_databases.add(database_name)
        elif share == str(settings.share.number) and hit.id != own_id:
            respelt.append(hit)
    stored = [named, *respelt] if named else respelt
    for hit in stored:
        require_known_format(hit.source, f"{hit.id} in {hit.index_name}")
    # Asked second, so that a process that is still at work cannot have moved past the answer.
    database, server_uuid = await couch.info(), await couch.server_uuid()

    found: Checkpoint | Objection = Objection("there is no checkpoint")
    if shape and stored:
        found = _choose(stored, shape)
    if shape and isinstance(found, Checkpoint):
        if found.index_uuid == shape.uuid and await _is_foreign(
            found, couch, database, server_uuid
        ):
            found = FOREIGN
        else:
            found = found.objection(settings, database, [shape.uuid]) or found
    # A rebuild replaces the index too, but leaves a checkpoint for the new one.
    is_handed = isinstance(found, Checkpoint) and not (named and _names(named, found.index_uuid))
    if distrust and not is_handed and not (isinstance(found, Objection) and found.concern):
        found = Objection(distrust)
    ours = 0
    if shape and isinstance(found, Objection):
        await search.refresh(shape.name)
        ours = await target.require_consent(settings, search, shape)
    return Start(server_uuid, database, found, ours, respelt, sorted(other_databases))


async def checkpoints_of(
    settings: EnricherSettings, search: Search, shape: Shape | None
) -> list[Hit]:
    """Those that name this index by its uuid, of any database and share."""
    name = settings.checkpoint_index
    if shape is None or not (shapes := await search.find(name)):
        return []
    await search.refresh(name)
    async with aclosing(scan(search, name, shapes, EVERYTHING, _ALL_CHECKPOINTS)) as pages:
        found = {
            hit.id: hit
            async for page in pages
            for hit in page.hits
            if _names(hit, shape.uuid) and hit.id.count(":") >= 2
        }
    return list(found.values())


def _names(checkpoint: Hit, index_uuid: str) -> bool:
    return checkpoint.source.get("index_uuid") == index_uuid


def _choose(stored: list[Hit], shape: Shape) -> Checkpoint | Objection:
    """Of the checkpoints under the index's names, the one that was saved last."""
    fitting = [hit for hit in stored if _names(hit, shape.uuid)]
    latest = max(fitting or stored, key=lambda hit: hit.seq_no)
    return Checkpoint.unsealed(latest.source) or Objection("the checkpoint is damaged")


async def _is_foreign(
    checkpoint: Checkpoint, couch: Couch, database: Info, server_uuid: str | None
) -> bool:
    if None in (checkpoint.server_uuid, server_uuid) or checkpoint.server_uuid == server_uuid:
        return False
    # A new container around the old files has a new uuid too, and so may each node of a cluster.
    if database.created != checkpoint.database_created:
        return True
    return checkpoint.has_seen_changes and not await couch.issued(checkpoint.sequence)
