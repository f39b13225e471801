"""The command line that the three daemons share: `run`, `check` and `settings`."""

import functools
import sys
import textwrap
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar

import click

from headrace.cli import progress
from headrace.cli.checks import Report
from headrace.errors import BadSettings, Stop, leaves
from headrace.redaction import printable, redact
from headrace.runtime import logs, metrics
from headrace.runtime.lifecycle import Run, execute
from headrace.runtime.logs import log
from headrace.settings import DaemonSettings, Environment, Settings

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


class Program(Generic[Full]):
    """One daemon's commands. Calling it runs them, so it serves as the console script."""

    def __init__(self, daemon: str, model: type[Full], about: str) -> None:
        self._daemon = daemon
        self._model = model
        self._group = click.Group(
            f"headrace-{daemon}",
            help=f"{about}\n\nIt is set up by {model.prefix}* variables: `settings` lists them.",
            context_settings={"help_option_names": ["-h", "--help"]},
        )
        click.version_option(package_name="headrace")(_env_file_option(self._group))
        about_settings = "Show each variable's meaning, default and value."
        show = click.Command("settings", callback=self._show_settings, help=about_settings)
        self._group.add_command(_env_file_option(show))

    def __call__(self) -> None:
        self._group()

    def run(self, pipeline: Callable[..., Awaitable[None]]) -> None:
        """Make `pipeline(settings, run, **options)` the command `run`."""

        @click.option("--once", is_flag=True, help="Do the work that is waiting, then exit.")
        @functools.wraps(pipeline)
        def command(settings: Full, once: bool, **options: Any) -> None:
            async def work(run: Run) -> None:
                metrics.BUILD_INFO.labels(self._daemon, version("headrace")).set(1)
                if once:
                    with progress.reporting(run):
                        await pipeline(settings, run, **options)
                else:
                    log.info("started", daemon=self._daemon, version=version("headrace"))
                    await pipeline(settings, run, **options)

            execute(work, settings, once=once)

        self.command(self._model, "run")(command)

    def check(self, checks: Callable[[Full, Run, Report], Awaitable[None]]) -> None:
        """Make `checks(settings, run, report)` the command `check`."""

        async def command(settings: Full, run: Run) -> None:
            """Test the settings, each connection and the target. Nothing is written."""
            report = Report()
            report.ok("settings", "all are valid")
            await checks(settings, run, report)
            if report.failures:
                raise Stop(f"{report.failures} of the checks failed")

        self.job(self._model, "check")(command)

    def job(
        self, model: type[DaemonSettings], name: str | None = None
    ) -> Callable[[Function], None]:
        """Add a command `async (settings, run, **options)`, which gives up after RETRY_BUDGET."""

        def add(function: Function) -> None:
            @functools.wraps(function)
            def command(settings: DaemonSettings, **options: Any) -> None:
                execute(lambda run: function(settings, run, **options), settings, once=True)

            self.command(model, name)(command)

        return add

    def command(self, model: type[Settings], name: str | None = None) -> Callable[[Function], None]:
        """Add a plain command `(settings, **options)`. It needs the settings of `model` alone."""

        def add(function: Function) -> None:
            @functools.wraps(function)
            def command(**options: Any) -> None:
                with _exit_codes():
                    function(self._load(model), **options)

            self._group.command(name)(_env_file_option(command))

        return add

    def _load(self, model: type[Part]) -> Part:
        environment = _environment()
        try:
            settings = environment.load(model)
            logs.configure(settings.log_level, settings.log_format)
        finally:
            # Also when loading fails: a misspelt name is the likely reason for a missing one.
            for name, nearest in environment.strangers(self._model):
                log.warning(f"{name} is not a setting: did you mean {nearest}?")
        return settings

    def _show_settings(self) -> None:
        with _exit_codes():
            environment, prefix = _environment(), self._model.prefix
            try:
                self._load(self._model)  # first, to learn the secrets inside URLs and lists
            except BadSettings as error:
                problems = str(error).split("\n")
            else:
                problems = []
            for variable in self._model.variables():
                is_wrong = any(line.startswith(f"{prefix}{variable.name}:") for line in problems)
                shown = environment.shown(prefix, variable, is_wrong=is_wrong)
                value = shown or variable.default or ""
                default = f"Default: {variable.default or 'none'}"
                about = f"{variable.meaning}. {'Required' if variable.required else default}"
                click.secho(f"{prefix}{variable.name}={printable(value)}", bold=True)
                click.echo(textwrap.indent(textwrap.fill(about, 92), "    "))
            # What is only missing is no mistake yet: this list is how to find it.
            if mistakes := [line for line in problems if ": is required" not in line]:
                raise BadSettings("\n".join(mistakes))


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
