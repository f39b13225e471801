"""`explain` for a sweep: the document in the index -> its parent -> each field of FILL."""

from headrace.errors import SetAside, quote
from headrace.runtime.lifecycle import Run
from headrace_enricher.commands.explain import as_json, say, show
from headrace_enricher.couch.client import Couch
from headrace_enricher.flow.errors import TooLarge
from headrace_enricher.rules.fields import edited, value_of
from headrace_enricher.rules.joins import KeyJoin
from headrace_enricher.search import Hit, Paging, scan
from headrace_enricher.servers import connect
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sweep.one_pass import parent_ids
from headrace_enricher.sweep.pipeline import fit_indices


async def explain(settings: EnricherSettings, run: Run, index_id: str) -> None:
    """Raises `Stop` if a server stays away."""
    async with connect(settings, run) as (couch, search, _):
        shapes = await fit_indices(settings, search)
        # A search finds it in any index behind the name, and under any routing.
        query, pagings = {"ids": {"values": [index_id]}}, [Paging(True, 1), Paging(False, 1)]
        pages = scan(search, settings.es_index, shapes, query, pagings)
        found = {(h.index_name, h.routing): h async for page in pages for h in page.hits}
        for hit in found.values():
            try:
                [whole] = [hit] if hit.is_whole else await search.get_again([hit], ["*"])
                say("verdict", await _verdict(settings, couch, whole))
            except TooLarge as error:
                say("verdict", f"rejected as too_large: it or its parent is {error}")
        if not found:
            lack = f"{settings.es_index} has no document {quote(index_id)}"
            say("verdict", f"{lack}, and a sweep only fills those that a loader has put there")


async def _verdict(settings: EnricherSettings, couch: Couch, hit: Hit) -> str:
    join = KeyJoin(settings)
    show("holds", f"{quote(hit.id)} in {hit.index_name}", hit.source)
    if not join.fills.holds_marker(hit.source):
        return "no field of ENRICHER_FILL holds its marker, so a sweep leaves it alone"
    [parent_id] = await parent_ids(join.keys, [hit])
    if isinstance(parent_id, SetAside):
        return f"rejected as {parent_id.reason} (ENRICHER_KEY_FIELD): {parent_id.detail}"
    if parent_id is None:
        pattern = " that ENRICHER_KEY_PATTERN matches" * bool(settings.parent_pattern)
        return f"skipped as no_key: it has no {settings.key_text}{pattern} (ENRICHER_KEY_FIELD)"
    parent = (await couch.documents([parent_id])).get(parent_id)
    state = "found" if parent else "missing"
    say("join FILL", f"{settings.key_text} leads to {quote(parent_id)} ({state})")
    if not parent:
        remedy = "ENRICHER_KEY_PATTERN, ENRICHER_KEY_STRIP and ENRICHER_KEY_TEMPLATE make that id"
        return f"skipped as orphan: {settings.couch_db} has no {quote(parent_id)}. {remedy}"
    inheritance = join.inheritance(parent)
    for rule, inherited in zip(join.fills.rules, inheritance, strict=True):
        if edited(hit.source, rule.field, rule.replacing_markers(...)) is hit.source:
            say(rule.field, f"{as_json(value_of(hit.source, rule.field))} is no marker")
        elif inherited is None:
            say(rule.field, f"the parent's {rule.source} is blank, or a marker itself")
        else:
            say(rule.field, f"gets {as_json(inherited)}, the parent's {rule.source}")
    if (filled := join.fills.filled(hit.source, inheritance)) is hit.source:
        return "skipped as no_value: the parent has nothing where `from` in ENRICHER_FILL points"
    show("should hold", f"{quote(hit.id)} in {hit.index_name}", filled)
    if not join.keys.is_ours(parent_id):
        return f"another replica fills it, since ENRICHER_SHARE is {settings.share}"
    return "the next sweep fills it"
