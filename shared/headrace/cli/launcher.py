"""Carries out a command: loads its settings, calls it for each route, and gives the exit code."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import click

from headrace.cli import progress
from headrace.cli.checks import Report
from headrace.cli.inputs import for_each
from headrace.cli.settings import show_settings
from headrace.errors import BadSettings, Stop, leaves, quote
from headrace.redaction import printable, redact
from headrace.runtime import logs, metrics
from headrace.runtime.lifecycle import Process, Run
from headrace.runtime.logs import log
from headrace.runtime.series import Counter, in_route
from headrace.runtime.supervisor import Supervisor, raise_for_routes
from headrace.settings import DaemonSettings, Environment, Settings
from headrace.settings.routes import load_routes, read_routes

Function = Callable[..., Any]
Options = dict[str, Any]
Narrow = Callable[[list[Any], Options], list[Any]]


class Launcher:
    """A method for each kind of command in `Program`. The command needs `part` of `model`."""

    def __init__(
        self,
        daemon: str,
        model: type[DaemonSettings],
        part: type[Settings],
        counted: Sequence[tuple[str, Counter]],
    ) -> None:
        self._daemon, self._model, self._part, self._counted = daemon, model, part, counted

    def run(self, pipeline: Function, options: Options) -> None:
        once = options.pop("once")

        async def work(settings: DaemonSettings, run: Run) -> None:
            if once:
                with progress.reporting(run, further=self._counted):
                    await pipeline(settings, run, **options)
            else:
                log.info("started", daemon=self._daemon, version=version("headrace"))
                await pipeline(settings, run, **options)

        metrics.BUILD_INFO.labels(self._daemon, version("headrace")).set(1)
        Supervisor(work, *self._load(), once=once, side_by_side=True).execute()

    def check(self, checks: Function, options: Options) -> None:
        async def work(settings: DaemonSettings, run: Run) -> None:
            with Report() as report:
                report.ok("settings", "all are valid")
                await checks(settings, run, report, **options)
            if report.failures:
                raise Stop(f"{report.failures} of the checks failed")

        Supervisor(work, *self._load(), once=True, side_by_side=True).execute()

    def suggest(self, function: Function, options: Options) -> None:
        if click.get_current_context().meta.get("route"):
            raise click.UsageError("suggest reads no routes file, so it takes no --route")
        # `suggest > routes.toml` has just emptied the file that ROUTES_FILE may name.
        environment, routes = _environment(), f"{self._model.prefix}ROUTES"
        for name in (routes, f"{routes}_FILE"):
            environment.variables.pop(name, None)
        self._warn_of_strangers(environment)
        function(environment, **options).print()

    def job(self, function: Function, options: Options) -> None:
        work = functools.partial(function, **options)
        Supervisor(work, *self._load(), once=True, side_by_side=False).execute()

    def command(self, function: Function, options: Options, narrow: Narrow) -> None:
        routes, failures = narrow(self._load()[0], options), {}
        for settings, given in zip(routes, for_each(len(routes), options), strict=True):
            with in_route(settings.route):
                try:
                    function(settings, **given)
                except Stop as error:
                    failures[settings.route] = error
        raise_for_routes(failures)

    def settings(self, *_: object) -> None:
        try:
            self._load()  # first, to learn the secrets inside URLs and lists
        except BadSettings as error:
            problems = str(error).split("\n")
        else:
            problems = []
        routes = read_routes(_environment(), self._model)
        chosen = self._chosen([each.name for each in routes])
        show_settings(self._model, [each for each in routes if each.name in chosen], problems)
        # What is only missing is no mistake yet: this list is how to find it.
        if mistakes := [line for line in problems if ": is required" not in line]:
            raise BadSettings("\n".join(mistakes))

    def _load(self) -> tuple[list[Any], Process]:
        """The routes that the command covers, and the process, which knows them all."""
        environment = _environment()
        try:
            routes = load_routes(read_routes(environment, self._model), self._part)
            logs.configure(routes[0].log_level, routes[0].log_format)
        finally:
            # Also when loading fails: a misspelt name is the likely reason for a missing one.
            self._warn_of_strangers(environment)
        chosen = self._chosen([each.route for each in routes])
        return [each for each in routes if each.route in chosen], Process(routes)

    def _warn_of_strangers(self, environment: Environment) -> None:
        for name, nearest in environment.strangers(self._model):
            log.warning(f"{name} is not a setting: did you mean {nearest}?")

    def _chosen(self, names: list[str]) -> list[str]:
        wanted = click.get_current_context().meta.get("route")
        if wanted is None or wanted in names:
            return [wanted] if wanted else names
        if not names[0]:
            raise click.UsageError(f"--route needs {self._model.prefix}ROUTES_FILE")
        raise click.UsageError(f"there is no route {quote(wanted)}, only {', '.join(names)}")


def _environment() -> Environment:
    return Environment.of_process(click.get_current_context().meta.get("env_file"))


@contextmanager
def exit_codes() -> Iterator[None]:
    logs.configure("info", "auto")
    try:
        yield
    except Exception as error:
        for leaf in leaves(error):
            if isinstance(leaf, click.ClickException | BrokenPipeError):
                raise leaf from None  # click has an exit for each
        stops = [leaf for leaf in leaves(error) if isinstance(leaf, Stop)]
        if not stops:
            log.exception("unexpected error")
            sys.exit(1)
        for line in redact(str(stops[0])).split("\n"):
            click.echo(f"error: {printable(line)}", err=True)
        sys.exit(stops[0].exit_code)
