"""`check`: each server -> what `run` needs -> a sample of the data. Nothing is written."""

from headrace.cli.checks import Report
from headrace.runtime.lifecycle import Run
from headrace_enricher.commands import fields, samples
from headrace_enricher.rules.fills import Fills
from headrace_enricher.search import Search, Shape
from headrace_enricher.search.client import PROBE_ID
from headrace_enricher.search.shape import EVERYTHING
from headrace_enricher.servers import Servers, connect, reserve
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sweep.markers import marked, marker_query
from headrace_enricher.sweep.pipeline import fit_indices
from headrace_enricher.sync import concerns, moves, target
from headrace_enricher.sync.checkpoint import Objection
from headrace_enricher.sync.claims import from_database
from headrace_enricher.sync.definition import definition, described, difference
from headrace_enricher.sync.preconditions import Start, find_start, require_access

# So that a step ends with the server's own words, and not with its deadline.
RETRY_BUDGET = 2.0


async def check(settings: EnricherSettings, run: Run, report: Report) -> None:
    async with connect(settings, run) as servers:
        couch, search, _ = servers
        couch.backend.budget = search.backend.budget = RETRY_BUDGET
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
            reserve(settings, run, shapes)
        if settings.mode == "sweep":
            if await _check_sweep(settings, search, report) and database:
                async with report.step("keys", "check ENRICHER_KEY_FIELD"):
                    await samples.keys_in_index(settings, servers, shapes, report)
        elif database:
            await _check_sync(settings, servers, shapes, report)
            # The data must also fit an index that is yet to be created, if its definition is sound.
            fit = shapes or ([] if report.failures else [described(settings, definition(settings))])
            async with report.step("keys", "check ENRICHER_KEY_FIELD"):
                await samples.keys_in_database(settings, couch, fit, report)
            if not report.failures:
                async with report.step("fields", "check ENRICHER_MAPPING"):
                    await fields.room_for_fields(settings, couch, fit[0], report)
        if shapes and not report.failures:
            async with report.step("mapping", "check ENRICHER_ES_INDEX"):
                await samples.numbers_in_index(settings, search, shapes, report)


async def _check_sweep(settings: EnricherSettings, search: Search, report: Report) -> bool:
    """Say whether the index is fit."""
    shapes: list[Shape] = []
    async with report.step("index", "check ENRICHER_ES_INDEX"):
        shapes, rules = await fit_indices(settings, search), Fills(settings).rules
        for shape in shapes:
            for rule in rules:
                if marked(shape, rule) == EVERYTHING:
                    cost = "so each sweep reads every document: map it as a keyword"
                    finding = f"{shape.name} cannot search {rule.field} for markers, {cost}"
                    report.warn("index", finding)
        matches = await search.count(settings.es_index, marker_query(shapes, rules))
        report.ok("index", f"{matches:,} documents in {settings.es_index} may hold a marker")
    if shapes:
        async with report.step("permissions", "let the user write to the index"):
            for shape in [each for each in shapes if not each.is_read_only] or shapes:
                await search.try_update(shape.name)
            report.ok("permissions", f"{settings.es_index} takes our writes")
    return bool(shapes)


async def _check_sync(
    settings: EnricherSettings, servers: Servers, shapes: list[Shape], report: Report
) -> None:
    async with report.step("index", "check ENRICHER_ES_INDEX"):
        shape = target.sole_index(settings, shapes) if shapes else None
        start = await find_start(settings, servers, shape)
        if shape:
            await _report_checkpoint(settings, servers, shape, start, report)
            await _report_rebuild(settings, servers.search, shape, report)
        else:
            report.ok("index", f"{settings.es_index} will be created")
    if not shapes:
        failures = report.failures
        async with report.step("mapping", "check ENRICHER_MAPPING"):
            await target.require_sound(settings, servers.search, definition(settings))
        if report.failures > failures:
            return
    if len(shapes) <= 1:
        async with report.step("permissions", "let the user write to the index"):
            await require_access(settings, servers.search, shapes[0] if shapes else None)
            names = f"{settings.es_index} and {settings.checkpoint_index}"
            report.ok("permissions", f"{names} take our writes")


async def _report_rebuild(
    settings: EnricherSettings, search: Search, shape: Shape, report: Report
) -> None:
    if differs := difference(settings, shape):
        async with report.step("mapping", "check ENRICHER_MAPPING"):
            # The cluster judges no definition under a name that is taken.
            unused = settings.model_copy(update={"es_index": f"{settings.es_index}-{PROBE_ID}"})
            await target.require_sound(unused, search, definition(settings))
            report.warn("mapping", differs)
    if record := (await moves.load(settings, search))[1]:
        remedy = "if it has stopped, run `rebuild` again"
        report.warn("index", f"a rebuild into {record.new} has not ended: {remedy}")


async def _report_checkpoint(
    settings: EnricherSettings, servers: Servers, shape: Shape, start: Start, report: Report
) -> None:
    if not isinstance(found := start.checkpoint, Objection):
        report.ok("index", f"{shape.name} will be kept up from its checkpoint")
    elif found.concern:
        report.fail("checkpoint", concerns.about_objection(settings, found))
    elif start.ours and not start.database.documents:
        cost = f"so the deletes of {start.ours:,} documents will wait for `verify --repair`"
        report.fail("checkpoint", f"{found.reason}, and {settings.couch_db} is empty, {cost}")
    else:
        say = report.warn if start.ours else report.ok
        say("index", f"{shape.name} will get a snapshot, since {found.reason}")
    for message in (await concerns.stored(settings, servers.search, shape)).values():
        report.fail("checkpoint", message)
    for name in start.other_databases:
        if orphans := await concerns.about_orphans(settings, servers, shape, [name]):
            report.fail("checkpoint", orphans)
        elif count := await servers.search.count(shape.name, from_database(shape, name)):
            others = f"{count:,} documents from the database {name}"
            report.warn(
                "checkpoint", f"{shape.name} also holds {others}, which need their own sync"
            )
