"""The command `headrace-enricher`. Each command imports its own clients, so the rest start fast."""

from __future__ import annotations

from typing import IO, TYPE_CHECKING, cast

import click

from headrace.cli.program import Program

if TYPE_CHECKING:
    from headrace.cli.checks import Report
    from headrace.runtime.lifecycle import Run
    from headrace.settings import Environment
    from headrace.suggest import Suggestion
    from headrace_enricher.settings import EnricherSettings

_NO_DRY_SYNC = "--dry-run is for a sweep; `verify` shows what sync would change"

main = Program(
    "enricher",
    "headrace_enricher.settings:EnricherSettings",
    "Fill an Elasticsearch or OpenSearch index from CouchDB.",
    counted=[("deleted", "headrace_enricher.metrics:DELETED")],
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
        _leave_out(_NO_DRY_SYNC)
    else:
        from headrace_enricher.sync.pipeline import sync

        await sync(settings, run)


@main.check
async def check_enricher(settings: EnricherSettings, run: Run, report: Report) -> None:
    from headrace_enricher.commands.check import check

    await check(settings, run, report)


@main.suggest
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.File("rb"))
def suggest_routes(environment: Environment, files: tuple[IO[bytes], ...]) -> Suggestion:
    """Sample the database, and print a routes file for it. Nothing is written.

    With FILE, or - for standard input, it reads documents as JSON and asks no server.
    """
    from headrace_enricher.suggest.command import suggest

    return suggest(environment, files)


@main.job("verify")
@click.option("--repair", is_flag=True, help="Mend each difference.")
async def verify_index(settings: EnricherSettings, run: Run, repair: bool) -> None:
    """List the documents that are missing, stale or surplus in the index."""
    from headrace_enricher.commands.verify import verify

    if settings.mode == "sweep" and _covers(run, "sync"):
        _leave_out("`verify` is for sync; `run --once --dry-run` shows a sweep's work")
    else:
        await verify(settings, run, repair=repair)


@main.job("explain")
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


@main.job("rebuild")
@click.option("--replace", is_flag=True, help="Delete a plain index, for an alias of its name.")
@click.option("--to", metavar="INDEX", help="Go back to this index, and create none.")
async def rebuild_index(
    settings: EnricherSettings, run: Run, replace: bool, to: str | None
) -> None:
    """Fill a new index, and move the alias ENRICHER_ES_INDEX to it with no gap in searches."""
    from headrace_enricher.rebuild.command import rebuild_once

    await rebuild_once(settings, run, replace=replace, to=to)


def _covers(run: Run, mode: str) -> bool:
    """Whether any route of this command has the mode."""
    return any(each.mode == mode for each in cast("list[EnricherSettings]", run.process.covered))


def _leave_out(why: str) -> None:
    from headrace.cli.output import of_route

    print(of_route(f"left out: {why}"))
