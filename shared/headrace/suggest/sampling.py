"""Runs the part of `suggest` that talks to a server."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import click

from headrace.errors import Interrupted, Stop
from headrace.redaction import printable
from headrace.runtime import logs
from headrace.runtime.lifecycle import Process, Run
from headrace.runtime.supervisor import Supervisor
from headrace.settings import DaemonSettings, Environment
from headrace.suggest.secrets import withheld

Model = TypeVar("Model", bound=DaemonSettings)
Sample = TypeVar("Sample")


def say(line: str) -> None:
    """Standard output is the routes file, so all else goes to standard error."""
    click.echo(printable(withheld(line)), err=True)


def sampled(
    environment: Environment, model: type[Model], work: Callable[[Model, Run], Awaitable[Sample]]
) -> Sample:
    """Blocks, and raises `Stop`. At Ctrl-C `run.stopping` is set, and `work` may return early."""
    settings, samples = environment.load(model), list[Sample]()
    logs.configure(settings.log_level, settings.log_format)

    async def keep(settings: Model, run: Run) -> None:
        samples.append(await work(settings, run))

    with suppress(Interrupted):
        Supervisor(keep, [settings], Process([settings]), once=True, side_by_side=False).execute()
    if not samples:
        raise Stop("interrupted before there was a sample")
    return samples[0]
