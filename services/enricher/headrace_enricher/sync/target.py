"""The index that `sync` and `verify` work on: its fitness, and queries for our stamp in it."""

from collections.abc import Sequence

from headrace.documents.paths import Document
from headrace.errors import BadSettings, Stop
from headrace.runtime.logs import log
from headrace_enricher.search import Search, Shape
from headrace_enricher.search.shape import EVERYTHING, UNLIMITED, either
from headrace_enricher.settings import STAMP, EnricherSettings
from headrace_enricher.sync.projection import SEARCHED_STAMP_FIELDS, Projection
from headrace_enricher.wire import StartOver

_NO_ROUTING = "sync finds documents by their id alone, so use an index without it, or sweep"


def stamped(shape: Shape, database: str) -> Document:
    return shape.any_of(f"{STAMP}.db", [database])


def touched_by(
    shape: Shape, database: str, couch_ids: Sequence[str], *, children: bool
) -> Document:
    """Documents that came from one of these, and their children."""
    fields = ["id", "rivals", "parent"] if children else ["id", "rivals"]
    links = [shape.any_of(f"{STAMP}.{field}", couch_ids) for field in fields]
    return {"bool": {"filter": [stamped(shape, database), either(links)]}}


def sole_index(settings: EnricherSettings, shapes: list[Shape]) -> Shape:
    if len(shapes) > 1:
        raise Stop(f"{settings.es_index} stands for {len(shapes)} indices: sync needs exactly one")
    [shape] = shapes
    shape.require_safe_writes([*settings.mapped_fields, *settings.fill])
    if shape.is_routed(settings.es_index):
        raise Stop(f"{settings.es_index} has custom routing: {_NO_ROUTING}")
    return shape


async def require_consent(settings: EnricherSettings, search: Search, shape: Shape) -> int:
    """Refuse an index that is somebody else's. Return how many of its documents are ours."""
    ours = await search.count(shape.name, stamped(shape, settings.couch_db))
    if ours or not (others := await search.count(shape.name, EVERYTHING)):
        return ours
    if not settings.adopt:
        raise BadSettings(
            f"ENRICHER_ADOPT: {settings.es_index} holds {others:,} documents that sync did not"
            " write: stop their loader, and set this to true to take them over"
        )
    if await search.count(shape.name, {"exists": {"field": "_routing"}}):
        raise Stop(f"documents in {settings.es_index} have custom routing: {_NO_ROUTING}")
    return 0


async def find_or_create(
    settings: EnricherSettings, search: Search, projection: Projection
) -> Shape:
    if not await search.uuids(settings.es_index):
        mapping = projection.mapping()
        mapping["properties"] |= _stamp_mapping(SEARCHED_STAMP_FIELDS)
        await search.create_index(settings.es_index, {"mappings": mapping})
        log.info("created the index", index=settings.es_index)
    return await _find(settings, search)


async def made_writable(settings: EnricherSettings, search: Search, shape: Shape) -> Shape:
    """The index with our stamp in its mapping. Deletes and children are found by it."""
    await search.backend.call(lambda: search.try_update(shape.name))
    if missing := [name for name in SEARCHED_STAMP_FIELDS if f"{STAMP}.{name}" not in shape.fields]:
        await search.extend_mapping(shape.name, _stamp_mapping(missing))
    mapped = await _find(settings, search)
    if mapped.uuid != shape.uuid:
        raise StartOver("the index was deleted or replaced")
    if not all(mapped.has_keyword(f"{STAMP}.{name}") for name in SEARCHED_STAMP_FIELDS):
        raise Stop(f"{shape.name} cannot map the field {STAMP} as sync needs it: use a new index")
    return mapped


async def _find(settings: EnricherSettings, search: Search) -> Shape:
    if shapes := await search.backend.call(lambda: search.probe(settings.es_index)):
        return sole_index(settings, shapes)
    raise StartOver(f"the index {settings.es_index} is gone")


def _stamp_mapping(names: Sequence[str]) -> Document:
    # An index can set a default for `ignore_above`, and a longer id would never be found.
    keyword = {"type": "keyword", "doc_values": False, "ignore_above": UNLIMITED}
    return {STAMP: {"dynamic": False, "properties": dict.fromkeys(names, keyword)}}
