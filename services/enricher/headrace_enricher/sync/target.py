"""The index that `sync` and `verify` work on: whether it is fit, and making it ready."""

from functools import partial

from headrace.documents.paths import Document
from headrace.errors import BadSettings, Stop
from headrace.runtime.logs import log
from headrace_enricher.couch import ranges
from headrace_enricher.couch.client import Couch
from headrace_enricher.flow.errors import StartOver
from headrace_enricher.search import Search, Shape
from headrace_enricher.search.shape import EVERYTHING
from headrace_enricher.servers import Servers
from headrace_enricher.settings import STAMP, EnricherSettings
from headrace_enricher.sync import mapping
from headrace_enricher.sync.claims import from_database
from headrace_enricher.sync.definition import definition, described
from headrace_enricher.sync.plans import plans
from headrace_enricher.sync.projection import SEARCHED_STAMP_FIELDS, Projection

SAMPLED_RANGES = 4

_NO_ROUTING = "sync finds documents by their id alone, so use an index without it, or sweep"


def sole_index(settings: EnricherSettings, shapes: list[Shape]) -> Shape:
    if len(shapes) > 1:
        raise Stop(f"{settings.es_index} stands for {len(shapes)} indices: sync needs exactly one")
    [shape] = shapes
    shape.require_safe_writes([*settings.mapped_fields, *settings.fills, *settings.joined_fields])
    if shape.is_routed(settings.es_index):
        raise Stop(f"{settings.es_index} has custom routing: {_NO_ROUTING}")
    return shape


async def find(settings: EnricherSettings, search: Search) -> Shape | None:
    shapes = await search.find(settings.es_index)
    return sole_index(settings, shapes) if shapes else None


async def require_consent(settings: EnricherSettings, search: Search, shape: Shape) -> int:
    """Refuse an index that is somebody else's. Return how many of its documents are ours."""
    # In this order, what another replica loads between the two cannot pass for somebody else's.
    others = await search.count(shape.name, EVERYTHING)
    ours = await search.count(shape.name, from_database(shape, settings.couch_db))
    if ours or not others:
        return ours
    if not settings.adopt:
        raise BadSettings(
            f"ENRICHER_ADOPT: {settings.es_index} holds {others:,} documents that sync did not"
            f" write from {settings.couch_db}: check ENRICHER_COUCH_DB, or stop their loader and"
            " set this to true to take them over"
        )
    if await search.count(shape.name, {"exists": {"field": "_routing"}}):
        raise Stop(f"documents in {settings.es_index} have custom routing: {_NO_ROUTING}")
    return 0


def require_room_for_stamp(shape: Shape, *, is_mapped: bool = False) -> None:
    paths = [f"{STAMP}.{name}" for name in SEARCHED_STAMP_FIELDS]
    holder = shape.fields.get(STAMP, {"type": "object"})
    is_object = holder["type"] == "object" and holder.get("enabled", True)
    if not is_object or not all(
        shape.has_keyword(p) for p in paths if is_mapped or p in shape.fields
    ):
        raise Stop(f"{shape.name} cannot map the field {STAMP} as sync needs it: use a new index")


async def require_creatable(settings: EnricherSettings, search: Search, given: Document) -> None:
    await require_sound(settings, search, given)
    await search.backend.call(partial(search.try_create, settings.es_index, given))


async def require_sound(settings: EnricherSettings, search: Search, given: Document) -> None:
    """Refuse a MAPPING that the cluster would refuse, or that gives an index unfit for sync."""
    if settings.mapping and (fault := await search.fault_in(settings.es_index, given)):
        raise BadSettings(f"ENRICHER_MAPPING: the search cluster refuses it ({fault})")
    try:
        sole_index(settings, [described(settings, given)])
    except Stop as error:
        raise BadSettings(f"ENRICHER_MAPPING: {error}") from None


async def sampled_definition(settings: EnricherSettings, couch: Couch) -> Document:
    projection = Projection(settings)
    long_integers = mapping.LongIntegers()
    async for documents in ranges.sample(couch, SAMPLED_RANGES, ranges.FIRST_ROWS):
        for plan in await plans(projection, couch, documents):
            long_integers.add(plan.source or {})
    return definition(settings, long_integers.fields())


async def create(settings: EnricherSettings, servers: Servers) -> Shape:
    couch, search, _ = servers
    await search.create_index(settings.es_index, await sampled_definition(settings, couch))
    log.info("created the index", index=settings.es_index)
    if shape := await find(settings, search):
        return shape
    raise StartOver(f"the index {settings.es_index} is gone")


async def made_writable(settings: EnricherSettings, search: Search, shape: Shape) -> Shape:
    """The index with our stamp in its mapping, and a note of the fields that we write."""
    if stamp := mapping.missing_stamp(shape):
        await search.extend_mapping(shape.name, stamp)
    owned = Projection(settings).owned
    if owned and mapping.unlisted_fields(shape, settings.couch_db) is None:
        note = mapping.note_of_fields(shape, settings.couch_db, owned)
        await search.extend_mapping(shape.name, note, optional=True)
    mapped = await find(settings, search)
    if mapped is None or mapped.uuid != shape.uuid:
        raise StartOver("the index was deleted or replaced")
    require_room_for_stamp(mapped, is_mapped=True)
    return mapped
