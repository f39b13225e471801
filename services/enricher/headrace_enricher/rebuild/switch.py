"""The last step: the old index stands still, the rest is carried, and the aliases move."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from headrace.documents.paths import Document
from headrace.errors import Stop
from headrace.settings.fields import Share
from headrace_enricher.rebuild.lease import Lease
from headrace_enricher.rebuild.successor import filling
from headrace_enricher.search import Search, Shape, indices
from headrace_enricher.servers import Servers
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sync import moves
from headrace_enricher.sync.checkpoint import Checkpoint, checkpoint_id
from headrace_enricher.sync.preconditions import checkpoints_of

MOST_REPLICAS = 256

# By the database and the number of the share.
Checkpoints = dict[tuple[str, str], Checkpoint]


async def true_checkpoints(settings: EnricherSettings, servers: Servers, old: Shape) -> Checkpoints:
    """Those of the old index that will be true of the new one after the next catching up.

    Each sync goes on from its own, and so reads again every change that it had under way. That
    also mends a late write of its, which the new index took since the old one's number fitted.
    """
    hits = await checkpoints_of(settings, servers.search, old)
    database = await servers.couch.info()
    # A checkpoint holds only a digest of the number of replicas, along with the rules.
    shares = [Share(0, total) for total in range(1, max(MOST_REPLICAS, settings.share.total) + 1)]
    replicas = [settings.model_copy(update={"share": each}) for each in shares]
    found: Checkpoints = {}
    for hit in sorted(hits, key=lambda hit: hit.seq_no):
        _, name, share = hit.id.rsplit(":", 2)
        if (checkpoint := Checkpoint.unsealed(hit.source)) and (
            name != settings.couch_db  # its documents are carried as they are
            or not all(checkpoint.objection(each, database, [old.uuid]) for each in replicas)
        ):
            found[name, share] = checkpoint
    return found


async def hand_over(
    settings: EnricherSettings, search: Search, lease: Lease, checkpoints: Checkpoints, new: Shape
) -> None:
    """A sync finds a checkpoint by its index's uuid, under whatever name it is stored."""
    own = await search.load(settings.checkpoint_index, checkpoint_id(filling(settings, new.name)))
    if own and (checkpoint := Checkpoint.unsealed(own.source)):
        checkpoints = {(settings.couch_db, "0"): checkpoint} | checkpoints
    for (database, share), checkpoint in checkpoints.items():
        checkpoint.index_uuid = new.uuid
        checkpoint.must_prune |= lease.record.has_unfounded
        name = f"{new.name}+handed:{database}:{share}"
        await search.store(settings.checkpoint_index, name, checkpoint.sealed())


@asynccontextmanager
async def standstill(search: Search, lease: Lease) -> AsyncIterator[None]:
    """Other writers are refused meanwhile, since what the old index took now would be lost."""
    record = lease.record
    if problem := await indices.change_aliases(search, [{"add": record.fence(record.owner)}]):
        raise Stop(f"{record.new} takes no alias, since {problem}")
    record.is_blocking = True
    try:
        await lease.save()  # after the fence is up, so whoever takes over later tears it down
        await indices.block_writes(search, record.old)
        yield
    finally:
        if await lease.is_held():
            await moves.lift_block(search, record)
            await lease.save()


async def move_aliases(settings: EnricherSettings, search: Search, lease: Lease) -> list[str]:
    """Each with its filter and routing. Return their names, less ES_INDEX."""
    record, name = lease.record, settings.es_index
    shapes = await search.find(name)
    if [each.uuid for each in shapes] != [record.old_uuid]:
        raise Stop(f"{name} was moved to another index meanwhile: run `rebuild` again")
    aliases: Document = {name: {}} | shapes[0].aliases
    actions: list[Document] = [
        {"remove": record.fence(record.owner) | {"must_exist": True}},
        *({"add": {"index": record.new, "alias": alias, **how}} for alias, how in aliases.items()),
    ]
    if record.old == name:
        actions.append({"remove_index": {"index": name}})
    else:
        actions += [
            {"remove": {"index": record.old, "alias": each, "must_exist": True}} for each in aliases
        ]
    await lease.save()
    problem = await indices.change_aliases(search, actions)
    # A request whose reply was lost is sent again, and then fails for the work it has done.
    if problem and [each.name for each in await search.find(name)] != [record.new]:
        raise Stop(f"the alias {name} was not moved, since {problem}: run `rebuild` again")
    return sorted(aliases.keys() - {name})
