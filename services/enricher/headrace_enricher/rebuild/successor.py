"""Which index is to take over, and making it ready: a new one, or that of a rebuild that stopped.

What is unfit raises `Stop` before anything is created.
"""

import time
from itertools import count

from headrace.documents.paths import Document
from headrace.errors import Stop
from headrace.settings.fields import Share
from headrace_enricher.rebuild.lease import Lease
from headrace_enricher.search import Search, Shape, indices
from headrace_enricher.servers import Servers
from headrace_enricher.settings import STAMP, EnricherSettings
from headrace_enricher.sync import concerns, definition, moves, target
from headrace_enricher.sync.checkpoint import (
    INDEX_DEFINITION,
    Objection,
    checkpoint_id,
    fingerprint,
)
from headrace_enricher.sync.moves import Record
from headrace_enricher.sync.preconditions import checkpoints_of, find_start

# A new index has each group of settings from the old one, unless MAPPING speaks of that group.
INHERITED = (
    ("number_of_shards",),
    ("number_of_replicas", "auto_expand_replicas"),
    ("analysis.", "max_ngram_diff", "max_shingle_diff"),
    ("similarity.",),
    ("default_pipeline",),
    ("final_pipeline",),
    ("refresh_interval",),
    ("max_result_window",),
    ("mapping.total_fields.limit",),
    ("knn",),
)
_RETIRED = f"{STAMP}_retired_from"


def filling(settings: EnricherSettings, index: str) -> EnricherSettings:
    """The settings of a sync that fills this index, with every replica's share."""
    return settings.model_copy(update={"es_index": index, "share": Share(0, 1)})


def recipe(settings: EnricherSettings) -> str:
    return f"{fingerprint(filling(settings, ''))}:{definition.digest(settings)}"


async def create_first(settings: EnricherSettings, servers: Servers) -> str:
    """An index behind the alias ES_INDEX, where nothing has that name yet."""
    couch, search, _ = servers
    name = await _free_name(settings, search)
    given = await target.sampled_definition(settings, couch)
    await target.require_creatable(filling(settings, name), search, given)
    # An alias has only one index to write to, so a second rebuild is refused.
    alias = {settings.es_index: {"is_write_index": True}}
    await search.create_index(name, given | {"aliases": alias})
    return name


async def begin(
    settings: EnricherSettings, servers: Servers, *, replace: bool, to: str | None
) -> tuple[Lease, bool]:
    """Also say whether it goes on from an earlier run, which may even have moved the alias."""
    couch, search, _ = servers
    while True:
        hit, earlier = await moves.load(settings, search)
        old = target.sole_index(settings, await search.shapes(settings.es_index))
        wish = await _wish(settings, servers, old, earlier, replace, to)
        if wish is not earlier and wish.is_created:
            given = _inheriting(await target.sampled_definition(settings, couch), old)
            await target.require_creatable(filling(settings, wish.new), search, given)
        if not await search.uuids(settings.checkpoint_index):
            await search.create_index(settings.checkpoint_index, INDEX_DEFINITION)
        if await (lease := Lease(settings, search, wish)).take(hit):
            break
    record = lease.record
    if earlier and wish is not earlier:
        await _abandon(search, earlier, record)
    await moves.lift_block(search, record)
    if not await search.uuids(record.new):
        record.carried = {}
        await lease.save()
        given = _inheriting(await target.sampled_definition(settings, couch), old)
        await search.create_index(record.new, given)
    return lease, wish is earlier


async def forget_checkpoints(settings: EnricherSettings, search: Search, new: Shape) -> None:
    """All that name the new index but the rebuild's own, which it would take for an older one."""
    for hit in await checkpoints_of(settings, search, new):
        if hit.id != checkpoint_id(filling(settings, new.name)):
            await search.discard(hit)


async def note_retirement(settings: EnricherSettings, search: Search, index: str) -> None:
    [shape] = await search.shapes(index)
    meta = shape.mapping.get("_meta", {})  # the cluster replaces it whole
    await search.extend_mapping(index, {"_meta": meta | {_RETIRED: settings.es_index}})


async def _wish(
    settings: EnricherSettings,
    servers: Servers,
    old: Shape,
    earlier: Record | None,
    replace: bool,
    to: str | None,
) -> Record:
    search, name = servers.search, settings.es_index
    is_same = earlier and earlier.recipe == recipe(settings)
    is_same = earlier and is_same and (earlier.new == to if to else earlier.is_created)
    if earlier and is_same and earlier.new == old.name:
        return earlier
    if old.name == name and not replace:
        raise Stop(
            f"{name} is a plain index, and an alias can take its name only by deleting it:"
            " `rebuild --replace` does that once the new index has passed `verify`"
        )
    if old.name != name and name not in old.aliases:
        raise Stop(f"{name} is a pattern: set ENRICHER_ES_INDEX to the name of an index or alias")
    await _require_no_concern(settings, servers, old)
    if to:
        await _require_retired(settings, search, to, old)
    if earlier and is_same and earlier.old_uuid == old.uuid:
        return earlier
    is_our_block = earlier and earlier.old_uuid == old.uuid and earlier.is_blocking
    return Record(
        old=old.name,
        old_uuid=old.uuid,
        new=to or await _free_name(settings, search),
        is_created=not to,
        recipe=recipe(settings),
        was_read_only=earlier.was_read_only if earlier and is_our_block else old.is_read_only,
    )


async def _require_retired(settings: EnricherSettings, search: Search, to: str, old: Shape) -> None:
    """It loses each document that the current index lacks, so it must be nobody else's."""
    if to == old.name:
        raise Stop(f"{settings.es_index} stands for {to} already")
    notes = {
        each.name: each.mapping.get("_meta", {}).get(_RETIRED) for each in await search.find(to)
    }
    if notes != {to: settings.es_index}:
        raise Stop(f"--to needs an index that a rebuild of {settings.es_index} has left behind")


async def _require_no_concern(settings: EnricherSettings, servers: Servers, old: Shape) -> None:
    """A new index would make the database the truth, which is just what a person was asked."""
    start = await find_start(settings, servers, old)
    asked = list((await concerns.stored(settings, servers.search, old)).values())
    if isinstance(start.checkpoint, Objection) and start.checkpoint.concern:
        asked.append(concerns.about_objection(settings, start.checkpoint))
    if asked:
        raise Stop(f"settle this before a rebuild: {asked[0]}")


async def _free_name(settings: EnricherSettings, search: Search) -> str:
    moments = (time.gmtime(second) for second in count(int(time.time())))
    names = (f"{settings.es_index}-{time.strftime('%Y%m%d-%H%M%S', each)}" for each in moments)
    _, earlier = await moves.load(settings, search)
    while await search.uuids(name := next(names)) or (earlier and name == earlier.new):
        pass
    return name


async def _abandon(search: Search, earlier: Record, record: Record) -> None:
    await moves.lift_block(search, earlier)
    unfinished = await search.find(earlier.new)
    is_wanted = earlier.new == record.new or any(each.aliases for each in unfinished)
    # Once the alias has left the old index, the new one may have been in use.
    if earlier.is_created and earlier.old_uuid == record.old_uuid and not is_wanted:
        await indices.remove(search, earlier.new)


def _inheriting(given: Document, old: Shape) -> Document:
    chosen = dict(given.get("settings", {}))
    for group in INHERITED:
        prefixes = tuple(f"index.{name}" for name in group)
        if not any(name.startswith(prefixes) for name in chosen):
            chosen |= {n: value for n, value in old.settings.items() if n.startswith(prefixes)}
    # The notes of other databases' syncs, whose documents are carried as they are.
    meta, notes = given["mappings"]["_meta"], old.mapping.get("_meta", {}).get(STAMP, {})
    mappings = given["mappings"] | {"_meta": meta | {STAMP: notes | meta[STAMP]}}
    return {"settings": chosen, "mappings": mappings}
