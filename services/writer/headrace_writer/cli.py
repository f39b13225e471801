"""`headrace-writer`. Each command imports what it needs, so that the light ones start fast."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from headrace.cli.options import dry_run_option, rejects_options, replay_options, style_option
from headrace.cli.program import Program
from headrace.errors import quote

if TYPE_CHECKING:
    from headrace.cli.checks import Report
    from headrace.cli.output import Style
    from headrace.runtime.lifecycle import Run
    from headrace.settings import Environment
    from headrace.suggest import Suggestion
    from headrace_writer.settings import (
        ParseSettings,
        ReplaySettings,
        TableSettings,
        WriterSettings,
    )

SAMPLE_TOPIC = "sample/topic"
SAMPLE_SECONDS = 20

main = Program(
    "writer",
    "headrace_writer.settings:WriterSettings",
    "Writes MQTT messages to CrateDB or PostgreSQL.",
)


def _duration(text: str) -> float:
    from pydantic import TypeAdapter, ValidationError

    from headrace.settings import Duration

    try:
        with_unit = f"{text}s" if text[-1:].isdigit() else text
        return TypeAdapter[float](Duration).validate_python(with_unit)
    except ValidationError:
        raise click.BadParameter("give a time such as 30s or 5m") from None


@main.run
@click.option(
    "--max-time",
    type=_duration,
    metavar="TIME",
    help="With --once: take no more messages after this long, such as 30s.",
)
async def run(settings: WriterSettings, run: Run, max_time: float | None) -> None:
    """Subscribe, and write each message to the table."""
    from headrace_writer.pipeline import write

    if max_time is not None and not run.once:
        raise click.UsageError("--max-time needs --once")
    await write(settings, run, max_time)


@main.check
async def check(settings: WriterSettings, run: Run, report: Report) -> None:
    from headrace_writer.commands.check import check_all

    await check_all(settings, run, report)


def _one_for_each(files: list[BinaryIO], topics: list[Any]) -> list[tuple[BinaryIO, Any]]:
    if len(topics) not in (1, len(files)):
        raise click.UsageError("give --topic once, or once for each FILE")
    return list(zip(files, cycle(topics)))


@main.suggest
@click.argument("files", metavar="[FILE]...", type=click.File("rb"), nargs=-1)
@click.option(
    "--for",
    "seconds",
    type=_duration,
    metavar="TIME",
    help=f"How long to listen to the broker.  [default: {SAMPLE_SECONDS}s]",
)
@click.option(
    "--topic",
    "topics",
    multiple=True,
    help="Of the FILEs. Give one, or one for each in their order.",
)
def suggest(
    environment: Environment, files: list[BinaryIO], seconds: float | None, topics: list[str]
) -> Suggestion:
    """Sample the broker, and print a routes file for what it carries. Nothing is written.

    It listens to MQTT_TOPICS, or else to #. With FILEs it reads those in place of a broker:
    payloads as `parse` takes them, or what `mosquitto_sub -v` prints. - is standard input.
    """
    from headrace_writer.suggest.command import from_broker, from_files

    if files and seconds is not None:
        raise click.UsageError("--for is for a broker, and FILE takes its place")
    if files:
        return from_files(environment, _one_for_each(files, list(topics) or [None]))
    if topics:
        raise click.UsageError("--topic is for a FILE: a broker's topics go in WRITER_MQTT_TOPICS")
    if seconds == 0:
        raise click.UsageError("--for needs a time above 0")
    return from_broker(environment, seconds or SAMPLE_SECONDS)


def _subscribers(routes: list[ParseSettings], options: dict[str, Any]) -> list[ParseSettings]:
    if not routes[0].route or not options["topics"]:
        return routes
    topic = options["topics"][0]
    if subscribers := [each for each in routes if each.takes(topic)]:
        return subscribers
    names = ", ".join(each.route for each in routes)
    raise click.UsageError(f"the topic {quote(topic)} reaches none of these routes: {names}")


@main.command(narrow=_subscribers)
@click.argument("files", metavar="FILE...", type=click.File("rb"), nargs=-1, required=True)
@click.option(
    "--topic",
    "topics",
    multiple=True,
    help="For @topic columns, and to choose the routes. Give one, or one for each FILE in their "
    f"order.  [default: {SAMPLE_TOPIC}]",
)
@style_option
def parse(
    settings: ParseSettings, files: list[BinaryIO], topics: list[str], style: Style | None
) -> None:
    """Print the rows of sample payloads, with no server.

    A FILE of JSON is one document, or has a payload on each line. A binary or compressed FILE is
    one payload. - is standard input.
    """
    from headrace_writer.commands.parse import show
    from headrace_writer.sparkplug import addresses

    topics = list(topics) or [addresses.SAMPLE if settings.format == "sparkplug" else SAMPLE_TOPIC]
    show(settings, _one_for_each(files, topics), style)


@main.job()
@rejects_options
async def rejects(
    settings: TableSettings, run: Run, limit: int, reason: str | None, style: Style | None
) -> None:
    """List the newest rejects, and count them all by reason."""
    from headrace.sql.commands import show_rejects
    from headrace_writer.sink.tables import rejects_of

    await show_rejects(settings.db, run, rejects_of(settings.table), limit, reason, style)


@main.job()
@replay_options
async def replay(settings: ReplaySettings, run: Run, dry_run: bool, reason: str | None) -> None:
    """Run the rejects through the present mapping, and remove those that now load."""
    from headrace_writer.commands.replay import replay_all

    await replay_all(settings, run, dry_run=dry_run, reason=reason)


@main.job()
@dry_run_option
async def migrate(settings: TableSettings, run: Run, dry_run: bool) -> None:
    """Add the columns that the mapping has and the table lacks."""
    from headrace_writer.commands.migrate import add_columns

    await add_columns(settings, run, dry_run=dry_run)
