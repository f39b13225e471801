"""The demo from start to end: set up, suggest, run, watch, stop, and judge."""

import asyncio
import math
import signal
import time
import tomllib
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
    scores = [Score(each, route) for each in pipelines for route in await _suggest_and_run(each)]
    _show_addresses(pipelines, scores)
    await _watch(scores, until=time.monotonic() + (duration or math.inf))

    for score in scores:
        daemon = score.pipeline.daemon
        if score.rejects or not score.total:
            what = "rejected records" if score.rejects else "moved no data"
            raise DaemonFailed(f"The route {score.route} {what}:\n{daemon.output[-4000:]}")
    for daemon in daemons:
        if code := (await daemon.terminate()).code:
            raise DaemonFailed(f"The {daemon.name} stopped with {code}:\n{daemon.output[-4000:]}")
    click.echo("Every suggested route moved data, and rejected none.")


async def _suggest_and_run(pipeline: Pipeline) -> list[str]:
    """The two commands of the manual. Returns the names of the routes."""
    daemon, arguments = pipeline.daemon, ("suggest", *pipeline.suggest_options)
    click.secho(f"\n$ headrace-{daemon.name} {' '.join(arguments)} > routes.toml", bold=True)
    suggested = await daemon.run(*arguments)
    if suggested.code:
        raise DaemonFailed(f"The {daemon.name} suggested nothing:\n{suggested.stderr}")
    click.echo(suggested.stderr, nl=False)
    (daemon.home / "routes.toml").write_text(suggested.stdout)
    click.secho("$ cat routes.toml", bold=True)
    click.echo(suggested.stdout, nl=False)
    variable = f"{daemon.name.upper()}_ROUTES_FILE"
    click.secho(f"$ {variable}=routes.toml headrace-{daemon.name} run", bold=True)
    await daemon.start(routes_file="routes.toml")
    return list(tomllib.loads(suggested.stdout))


def _show_addresses(pipelines: list[Pipeline], scores: list[Score]) -> None:
    for pipeline in pipelines:
        click.secho(f"\n{pipeline.daemon.name}: {pipeline.about}", bold=True)
        click.echo(f"  curl {pipeline.daemon.url}/metrics")
        for score in (each for each in scores if each.pipeline is pipeline):
            click.echo(f"  {pipeline.query(score.route)}")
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
