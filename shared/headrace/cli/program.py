"""The command line that the three daemons share: `run`, `check` and `settings`."""

import functools
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar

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

Full = TypeVar("Full", bound=DaemonSettings)
Part = TypeVar("Part", bound=Settings)
Function = Callable[..., Any]

_env_file_option = click.option(
    "--env-file",
    type=click.Path(dir_okay=False, path_type=Path),
    expose_value=False,
    callback=lambda context, _, path: path and context.meta.update(env_file=path),
    help="Read variables from this file too. The environment wins.",
)
_route_option = click.option(
    "--route",
    metavar="NAME",
    expose_value=False,
    callback=lambda context, _, name: name and context.meta.update(route=name),
    help="Only this route of the routes file.",
)


class Program(Generic[Full]):
    """One daemon's commands. Calling it runs them, so it serves as the console script."""

    def __init__(
        self,
        daemon: str,
        model: type[Full],
        about: str,
        counted: Sequence[tuple[str, Counter]] = (),
    ) -> None:
        """`counted` is what the summary of `run --once` shows beside the common counters."""
        self._counted = counted
        self._daemon = daemon
        self._model = model
        self._group = click.Group(
            f"headrace-{daemon}",
            help=f"{about}\n\nIt is set up by {model.prefix}* variables: `settings` lists them.",
            context_settings={"help_option_names": ["-h", "--help"]},
        )
        click.version_option(package_name="headrace")(_common_options(self._group))
        about_settings = "Show each variable's meaning, default and value."
        show = click.Command("settings", callback=self._show_settings, help=about_settings)
        self._group.add_command(_common_options(show))

    def __call__(self) -> None:
        self._group()

    def run(self, pipeline: Callable[..., Awaitable[None]]) -> None:
        """Make `pipeline(settings, run, **options)` the command `run`."""

        @click.option("--once", is_flag=True, help="Do the work that is waiting, then exit.")
        @functools.wraps(pipeline)
        def command(once: bool, **options: Any) -> None:
            async def work(settings: Full, run: Run) -> None:
                if once:
                    with progress.reporting(run, further=self._counted):
                        await pipeline(settings, run, **options)
                else:
                    log.info("started", daemon=self._daemon, version=version("headrace"))
                    await pipeline(settings, run, **options)

            metrics.BUILD_INFO.labels(self._daemon, version("headrace")).set(1)
            Supervisor(work, *self._load(self._model), once=once, side_by_side=True).execute()

        self._add(command, "run")

    def check(self, checks: Callable[[Full, Run, Report], Awaitable[None]]) -> None:
        """Make `checks(settings, run, report)` the command `check`."""

        async def work(settings: Full, run: Run) -> None:
            with Report() as report:
                report.ok("settings", "all are valid")
                await checks(settings, run, report)
            if report.failures:
                raise Stop(f"{report.failures} of the checks failed")

        def command() -> None:
            """Test the settings, each connection and the target. Nothing is written."""
            Supervisor(work, *self._load(self._model), once=True, side_by_side=True).execute()

        self._add(command, "check")

    def job(
        self, model: type[DaemonSettings], name: str | None = None
    ) -> Callable[[Function], None]:
        """Add a command `async (settings, run, **options)`, which gives up after RETRY_BUDGET.

        It is called for one route after the other.
        """

        def add(function: Function) -> None:
            @functools.wraps(function)
            def command(**options: Any) -> None:
                work = functools.partial(function, **options)
                Supervisor(work, *self._load(model), once=True, side_by_side=False).execute()

            self._add(command, name)

        return add

    def command(
        self,
        model: type[Part],
        name: str | None = None,
        narrow: Callable[[list[Part], dict[str, Any]], list[Part]] = lambda routes, _: routes,
    ) -> Callable[[Function], None]:
        """Add a plain command `(settings, **options)`. It needs the settings of `model` alone.

        `narrow` picks the routes that the options are about.
        """

        def add(function: Function) -> None:
            @functools.wraps(function)
            def command(**options: Any) -> None:
                routes, failures = narrow(self._load(model)[0], options), {}
                for settings, given in zip(routes, for_each(len(routes), options), strict=True):
                    with in_route(settings.route):
                        try:
                            function(settings, **given)
                        except Stop as error:
                            failures[settings.route] = error
                raise_for_routes(failures)

            self._add(command, name)

        return add

    def _add(self, function: Function, name: str | None) -> None:
        self._group.command(name)(_common_options(_exit_codes()(function)))

    def _load(self, model: type[Part]) -> tuple[list[Part], Process]:
        """The routes that the command covers, and the process, which knows them all."""
        environment = _environment()
        try:
            routes = load_routes(read_routes(environment, self._model), model)
            logs.configure(routes[0].log_level, routes[0].log_format)
        finally:
            # Also when loading fails: a misspelt name is the likely reason for a missing one.
            for name, nearest in environment.strangers(self._model):
                log.warning(f"{name} is not a setting: did you mean {nearest}?")
        chosen = self._chosen([each.route for each in routes])
        return [each for each in routes if each.route in chosen], Process(routes)

    def _chosen(self, names: list[str]) -> list[str]:
        wanted = click.get_current_context().meta.get("route")
        if wanted is None or wanted in names:
            return [wanted] if wanted else names
        if not names[0]:
            raise click.UsageError(f"--route needs {self._model.prefix}ROUTES_FILE")
        raise click.UsageError(f"there is no route {quote(wanted)}, only {', '.join(names)}")

    def _show_settings(self) -> None:
        with _exit_codes():
            try:
                self._load(self._model)  # first, to learn the secrets inside URLs and lists
            except BadSettings as error:
                problems = str(error).split("\n")
            else:
                problems = []
            environment = _environment()
            routes = read_routes(environment, self._model)
            chosen = self._chosen([each.name for each in routes])
            show_settings(self._model, [each for each in routes if each.name in chosen], problems)
            # What is only missing is no mistake yet: this list is how to find it.
            if mistakes := [line for line in problems if ": is required" not in line]:
                raise BadSettings("\n".join(mistakes))


def _common_options(command: Any) -> Any:
    return _env_file_option(_route_option(command))


def _environment() -> Environment:
    return Environment.of_process(click.get_current_context().meta.get("env_file"))


@contextmanager
def _exit_codes() -> Iterator[None]:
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
