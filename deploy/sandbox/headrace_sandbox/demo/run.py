"""The demo from start to end: set up, watch, stop, and judge."""

import asyncio
import math
import signal
import time
from contextlib import ExitStack, suppress
from itertools import count

import aiohttp
import click
from rich.console import Console
from rich.live import Live

from headrace_sandbox.daemon import DaemonFailed
from headrace_sandbox.demo.pipelines import Pipeline, set_up
from headrace_sandbox.demo.scoreboard import Score, as_line, as_table
from headrace_sandbox.packages import cache_folder
from headrace_sandbox.servers.base import ServerFailed

_SECONDS_BETWEEN_LINES = 5  # where there is no terminal to redraw


def run_demo(duration: float | None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.echo(f"The first run downloads the servers into {cache_folder()}")
    try:
        with ExitStack() as cleanup:
            pipelines = set_up(cleanup, say=click.echo)
            asyncio.run(_run(pipelines, duration))
    except (ServerFailed, DaemonFailed) as failure:
        raise click.ClickException(str(failure)) from None
    except KeyboardInterrupt:
        if duration is not None:
            raise  # the check was cut short, which is no pass
    click.echo("Stopped everything.")


async def _run(pipelines: list[Pipeline], duration: float | None) -> None:
    daemons = [pipeline.daemon for pipeline in pipelines]
    click.echo("Starting the daemons")
    for daemon in daemons:
        await daemon.start()
    _show_addresses(pipelines)
    scores = [Score(pipeline, route) for pipeline in pipelines for route in pipeline.routes]
    await _watch(scores, until=time.monotonic() + (duration or math.inf))

    for score in scores:
        daemon = score.pipeline.daemon
        if not score.total:
            raise DaemonFailed(f"The route {score.route} moved no data:\n{daemon.output[-4000:]}")
    for daemon in daemons:
        if code := (await daemon.terminate()).code:
            raise DaemonFailed(f"The {daemon.name} stopped with {code}:\n{daemon.output[-4000:]}")
    click.echo("Every route moved data.")


def _show_addresses(pipelines: list[Pipeline]) -> None:
    for pipeline in pipelines:
        click.secho(f"\n{pipeline.daemon.name}: {pipeline.about}", bold=True)
        click.echo(f"  curl {pipeline.daemon.url}/metrics\n  {pipeline.query}")
    click.echo("\nCtrl-C stops everything and removes the data.\n")


async def _watch(scores: list[Score], *, until: float) -> None:
    console = Console()
    with Live(as_table(scores), console=console, auto_refresh=False) as live:
        for second in count(1):
            await asyncio.sleep(1)
            await asyncio.gather(*map(_refresh, scores))
            live.update(as_table(scores), refresh=True)
            if time.monotonic() >= until:
                break
            if not console.is_terminal and second % _SECONDS_BETWEEN_LINES == 0:
                click.echo(as_line(scores))
    console.line()


async def _refresh(score: Score) -> None:
    daemon = score.pipeline.daemon
    if not daemon.running:
        raise DaemonFailed(f"The {daemon.name} ended early:\n{daemon.output[-4000:]}")
    score.ready = await daemon.ready()
    with suppress(aiohttp.ClientError, TimeoutError):  # the table already shows it as unready
        score.update(await daemon.metrics(), time.monotonic())
