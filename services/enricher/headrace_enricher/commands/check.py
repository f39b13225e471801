"""`check`: each server, our rights on it, and the index's shape. Nothing is written."""

from headrace.cli.checks import Report
from headrace.errors import Stop
from headrace.runtime.lifecycle import Run
from headrace_enricher.rules.fills import Rules
from headrace_enricher.search import Search, Shape
from headrace_enricher.search.shape import EVERYTHING
from headrace_enricher.servers import Servers, connect
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sweep.markers import marked, marker_query
from headrace_enricher.sync import target
from headrace_enricher.sync.store import stored_checkpoint


async def check(settings: EnricherSettings, run: Run, report: Report) -> None:
    async with connect(settings, run) as servers:
        couch, search, _ = servers
        database, shapes = None, None
        async with report.step("couchdb", "check ENRICHER_COUCH_URL, and that the server runs"):
            database = await couch.probe()
            report.ok("couchdb", f"version {await couch.version()} at {settings.couch.address}")
            await couch.rows(None, limit=1)
            report.ok("database", f"{settings.couch_db} has {database.documents:,} documents")
        async with report.step("search", "check ENRICHER_ES_URL, and that the server runs"):
            version = await search.version()
            shapes = await search.probe(settings.es_index)
            report.ok("search", f"{version} at {settings.es.address}")
        if shapes is None:
            return
        async with report.step("index", "check ENRICHER_ES_INDEX"):
            if settings.mode == "sweep":
                await _check_sweep(settings, search, shapes, report)
            elif database:
                await _check_sync(settings, servers, shapes, report)
        if shapes:
            async with report.step("permissions", "let the user write to the index"):
                writable = next((each for each in shapes if not each.is_read_only), shapes[0])
                await search.try_update(writable.name)
                if settings.mode == "sync":
                    await search.refresh(writable.name)
                    if await search.uuids(settings.checkpoint_index):
                        await search.try_update(settings.checkpoint_index)
                report.ok("permissions", f"{settings.es_index} takes our writes")


async def _check_sweep(
    settings: EnricherSettings, search: Search, shapes: list[Shape], report: Report
) -> None:
    if not shapes:
        raise Stop(f"there is no index {settings.es_index}: check ENRICHER_ES_INDEX")
    rules = Rules(settings)
    for shape in shapes:
        shape.require_safe_writes(list(settings.fill))
        for rule in rules.fills:
            if marked(shape, rule) == EVERYTHING:
                cost = "so each sweep reads every document: map it as a keyword"
                report.warn("index", f"{shape.name} cannot search {rule.field} for markers, {cost}")
        if rules.key_field not in ("_id", *shape.fields):
            report.warn(
                "index", f"{shape.name} maps no {rules.key_field}: check ENRICHER_KEY_FIELD"
            )
    matches = await search.count(settings.es_index, marker_query(shapes, rules.fills))
    report.ok("index", f"{matches:,} documents in {settings.es_index} may hold a marker")


async def _check_sync(
    settings: EnricherSettings, servers: Servers, shapes: list[Shape], report: Report
) -> None:
    if not shapes:
        report.ok("index", f"{settings.es_index} will be created")
        return
    shape = target.sole_index(settings, shapes)
    found = await stored_checkpoint(settings, servers, shape)
    if isinstance(found, str):
        await target.require_consent(settings, servers.search, shape)
        report.ok("index", f"{shape.name} will get a snapshot, since {found}")
    else:
        report.ok("index", f"{shape.name} will be kept up from its checkpoint")
