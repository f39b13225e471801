"""The command `headrace-enricher`. Each command imports its own clients, so the rest start fast."""

import click

from headrace.cli.checks import Report
from headrace.cli.output import of_route
from headrace.cli.program import Program
from headrace.cli.progress import reporting
from headrace.runtime.lifecycle import Run
from headrace_enricher.metrics import DELETED
from headrace_enricher.settings import EnricherSettings

_NO_DRY_SYNC = "--dry-run is for a sweep; `verify` shows what sync would change"
_NO_SWEEP_REBUILD = "`rebuild` is for sync: the index of a sweep is its loader's"

main = Program(
    "enricher",
    EnricherSettings,
    "Fill an Elasticsearch or OpenSearch index from CouchDB.",
    counted=[("deleted", DELETED)],
)


@main.run
@click.option("--dry-run", is_flag=True, help="With --once: show what a sweep would change.")
async def run_enricher(settings: EnricherSettings, run: Run, dry_run: bool) -> None:
    """Sweep the index for markers, or keep it in sync, as ENRICHER_MODE says."""
    if dry_run and not _covers(run, "sweep"):
        raise click.UsageError(_NO_DRY_SYNC)
    if dry_run and not run.once:
        raise click.UsageError("--dry-run needs --once")
    if settings.mode == "sweep":
        from headrace_enricher.sweep import pipeline

        await (pipeline.dry_run if dry_run else pipeline.sweep)(settings, run)
    elif dry_run:
        print(of_route(f"left out: {_NO_DRY_SYNC}"))
    else:
        from headrace_enricher.sync.pipeline import sync

        await sync(settings, run)


@main.check
async def check_enricher(settings: EnricherSettings, run: Run, report: Report) -> None:
    from headrace_enricher.commands.check import check

    await check(settings, run, report)


@main.job(EnricherSettings, "verify")
@click.option("--repair", is_flag=True, help="Mend each difference.")
async def verify_index(settings: EnricherSettings, run: Run, repair: bool) -> None:
    """List the documents that are missing, stale or surplus in the index."""
    from headrace_enricher.commands.verify import verify

    if settings.mode == "sweep" and _covers(run, "sync"):
        print(
            of_route("left out: `verify` is for sync; `run --once --dry-run` shows a sweep's work")
        )
    else:
        await verify(settings, run, repair=repair)


@main.job(EnricherSettings, "explain")
@click.argument("document_id", metavar="ID")
async def explain_document(settings: EnricherSettings, run: Run, document_id: str) -> None:
    """Show why a document looks as it does in the index, or is not there. Nothing is written."""
    from headrace_enricher.rules.keys import as_key

    if not as_key(document_id):
        raise click.UsageError("ID is empty, or is no UTF-8")
    if settings.mode == "sweep":
        from headrace_enricher.commands.explain_sweep import explain as explain_sweep

        await explain_sweep(settings, run, document_id)
    else:
        from headrace_enricher.commands.explain import explain

        await explain(settings, run, document_id)


@main.job(EnricherSettings, "rebuild")
@click.option("--replace", is_flag=True, help="Delete a plain index, for an alias of its name.")
@click.option("--to", metavar="INDEX", help="Go back to this index, and create none.")
async def rebuild_index(
    settings: EnricherSettings, run: Run, replace: bool, to: str | None
) -> None:
    """Fill a new index, and move the alias ENRICHER_ES_INDEX to it with no gap in searches."""
    from headrace_enricher.rebuild.pipeline import rebuild

    if not _covers(run, "sync"):
        raise click.UsageError(_NO_SWEEP_REBUILD)
    routes = [each for each in run.process.covered if isinstance(each, EnricherSettings)]
    if to and len(routes) > 1:
        raise click.UsageError("--to needs --route")
    first = next(
        (
            each
            for each in routes
            if each.mode == "sync"
            and each.es_index == settings.es_index
            and each.es.nodes & settings.es.nodes
        ),
        settings,
    )
    if settings.mode == "sweep":
        print(of_route(f"left out: {_NO_SWEEP_REBUILD}"))
    elif first is not settings:
        print(of_route(f"left out: the rebuild of the route {first.route} covers its index"))
    else:
        with reporting(run, further=[("deleted", DELETED)]):
            await rebuild(settings, run, replace=replace, to=to)


def _covers(run: Run, mode: str) -> bool:
    """Whether any route of this command has the mode."""
    routes = run.process.covered
    return any(isinstance(each, EnricherSettings) and each.mode == mode for each in routes)
