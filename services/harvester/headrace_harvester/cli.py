"""The command `headrace-harvester`. Each command imports its drivers itself, to start fast."""

from __future__ import annotations

from functools import partial
from io import BufferedReader
from typing import TYPE_CHECKING

import click

from headrace.cli.options import dry_run_option, rejects_options, replay_options, style_option
from headrace.cli.program import Program

if TYPE_CHECKING:
    from headrace.cli.checks import Report
    from headrace.cli.output import Style
    from headrace.runtime.lifecycle import Run
    from headrace.settings import Environment
    from headrace.suggest import Suggestion
    from headrace_harvester.settings import (
        HarvesterSettings,
        LedgerSettings,
        MigrateSettings,
        ReplaySettings,
        SampleSettings,
        SourceSettings,
    )

main = Program(
    "harvester",
    "headrace_harvester.settings:HarvesterSettings",
    "Loads log files from SFTP hosts into SQL, each record once.",
)


@main.run
async def run(settings: HarvesterSettings, run: Run) -> None:
    """Follow the sources, and load their records."""
    from headrace_harvester.parse.workers import Workers

    Workers.of(run.process, settings.worker_count)  # they start while the drivers are imported
    from headrace_harvester.pipeline import harvest

    await harvest(settings, run)


@main.check
async def check(settings: HarvesterSettings, run: Run, report: Report) -> None:
    from headrace_harvester.commands.check import check_all

    await check_all(settings, run, report)


@main.suggest
@click.argument("files", nargs=-1, type=click.Path(exists=True, readable=False, allow_dash=True))
def suggest(environment: Environment, files: tuple[str, ...]) -> Suggestion:
    """Sample the logs in SOURCES, or local FILES and folders, and print routes that load them."""
    from headrace_harvester.suggest.command import suggest_routes

    return suggest_routes(environment, files)


@main.job()
async def trust(settings: SourceSettings, run: Run) -> None:
    """Print the hosts' known_hosts lines, to check and save."""
    from headrace_harvester.commands.trust import print_host_keys

    await run.unless_stopped(print_host_keys(settings, run.process))


@main.command()
@click.argument("file", type=click.File("rb"))
@style_option
def parse(settings: SampleSettings, file: BufferedReader, style: Style | None) -> None:
    """Print the rows of a local file. It needs no server."""
    from headrace_harvester.commands.parse import parse_file

    parse_file(settings, file, style)


@main.job()
@style_option
async def files(settings: LedgerSettings, run: Run, style: Style | None) -> None:
    """Show how far each file is loaded."""
    from headrace_harvester.commands.files import show_files

    await show_files(settings, run, style)


@main.job()
@rejects_options
async def rejects(
    settings: LedgerSettings, run: Run, limit: int, reason: str | None, style: Style | None
) -> None:
    """Show the newest records that were set aside."""
    from headrace.sql.commands import show_rejects
    from headrace_harvester.sink.tables import rejects_of

    ours = rejects_of(settings.table, settings.hosts_of_others(run.process.routes))
    await show_rejects(settings.db, run, ours, limit, reason, style)


@main.job()
@replay_options
async def replay(settings: ReplaySettings, run: Run, dry_run: bool, reason: str | None) -> None:
    """Parse the rejects with today's settings, and load those that now fit."""
    from headrace_harvester.commands.replay import replay_rejects

    await replay_rejects(settings, run, reason, dry_run=dry_run)


@main.job()
@click.option("--host", metavar="HOST", help="Only this host, as `files` shows it.")
@click.argument("glob")
async def reload(settings: HarvesterSettings, run: Run, glob: str, host: str | None) -> None:
    """Replace the rows and rejects of the files that GLOB matches, under today's settings."""
    from headrace_harvester.commands.reload import reload_files
    from headrace_harvester.pipeline import harvest

    await reload_files(settings, run, glob, host, partial(harvest, settings, run))


@main.job()
@dry_run_option
async def migrate(settings: MigrateSettings, run: Run, dry_run: bool) -> None:
    """Add the columns that the mapping has and the table lacks."""
    from headrace_harvester.commands.migrate import migrate_table

    await migrate_table(settings, run, dry_run=dry_run)
