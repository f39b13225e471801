"""The command `headrace-harvester`. Each command imports its drivers itself, to start fast."""

from io import BufferedReader

import click

from headrace.cli.checks import Report
from headrace.cli.output import Style, rejects_options, style_option
from headrace.cli.program import Program
from headrace.runtime.lifecycle import Run
from headrace_harvester.settings import (
    HarvesterSettings,
    ParseSettings,
    ReplaySettings,
    SourceSettings,
    TableSettings,
)

main = Program(
    "harvester", HarvesterSettings, "Loads log files from SFTP hosts into SQL, each record once."
)


@main.run
async def run(settings: HarvesterSettings, run: Run) -> None:
    """Follow the sources, and load their records."""
    from headrace_harvester.parse.workers import Workers

    with Workers(settings.worker_count) as workers:  # they start while the drivers are imported
        from headrace_harvester.startup import harvest

        await harvest(settings, run, workers)


@main.check
async def check(settings: HarvesterSettings, run: Run, report: Report) -> None:
    from headrace_harvester.commands.check import check_all

    await check_all(settings, run, report)


@main.job(SourceSettings)
async def trust(settings: SourceSettings, run: Run) -> None:
    """Print the hosts' known_hosts lines, to check and save."""
    from headrace_harvester.commands.trust import print_host_keys

    await run.unless_stopped(print_host_keys(settings))


@main.command(ParseSettings)
@click.argument("file", type=click.File("rb"))
@style_option
def parse(settings: ParseSettings, file: BufferedReader, style: Style | None) -> None:
    """Print the rows of a local file. It needs no server."""
    from headrace_harvester.commands.parse import parse_file

    parse_file(settings, file, style)


@main.job(TableSettings)
@style_option
async def files(settings: TableSettings, run: Run, style: Style | None) -> None:
    """Show how far each file is loaded."""
    from headrace.sql.database import Database
    from headrace_harvester.commands.files import show_files
    from headrace_harvester.sink.ledger import Ledger

    async with Database(settings.db, run) as database:
        await show_files(database, Ledger(settings.table), style)


@main.job(TableSettings)
@rejects_options
async def rejects(
    settings: TableSettings, run: Run, limit: int, reason: str | None, style: Style | None
) -> None:
    """Show the newest records that were set aside."""
    from headrace.sql.commands import show_rejects
    from headrace_harvester.sink.tables import rejects_of

    await show_rejects(settings.db, run, rejects_of(settings.table), limit, reason, style)


@main.job(ReplaySettings)
async def replay(settings: ReplaySettings, run: Run) -> None:
    """Parse the rejects with today's settings, and load those that now fit."""
    from headrace_harvester.commands.replay import replay_rejects

    await replay_rejects(settings, run)
