"""Declares a daemon's commands.

Settings, logs and metrics take most of a start to import, and `--help` needs none of them. So
models go by their names here, and `Launcher` is imported when a command is called.
"""

import functools
from collections.abc import Callable, Sequence
from inspect import get_annotations
from pkgutil import resolve_name
from typing import Any, Literal

import click

from headrace.cli.options import common_options

Function = Callable[..., Any]

_ONCE = click.option("--once", is_flag=True, help="Do the work that is waiting, then exit.")


class Program:
    """One daemon's commands. Calling it runs them, so it serves as the console script.

    A command needs only the model that its `settings` is annotated with, in `model`'s module.
    """

    def __init__(
        self, daemon: str, model: str, about: str, counted: Sequence[tuple[str, str]] = ()
    ) -> None:
        """`counted` is what the summary of `run --once` shows beside the common counters.

        The model of all settings, and each counter, is given as `module:name`.
        """
        self._daemon, self._model, self._counted = daemon, model, counted
        self._group = click.Group(
            f"headrace-{daemon}",
            help=f"{about}\n\nIt is set up by {daemon.upper()}_* variables: `settings` lists them.",
            context_settings={"help_option_names": ["-h", "--help"]},
        )
        click.version_option(package_name="headrace")(common_options(self._group))

        def settings() -> None:
            """Show each variable's meaning, default and value."""

        self._add("settings", settings)

    def __call__(self) -> None:
        self._group()

    def run(self, pipeline: Function) -> None:
        """Make `async pipeline(settings, run, **options)` the command `run`."""
        self._add("run", _ONCE(pipeline), "run")

    def check(self, checks: Function) -> None:
        """Make `async checks(settings, run, report)` the command `check`."""
        checks.__doc__ = "Test the settings, each connection and the target. Nothing is written."
        self._add("check", checks, "check")

    def suggest(self, function: Function) -> None:
        """Make `(environment, **options) -> Suggestion` the command `suggest`."""
        self._add("suggest", function, "suggest")

    def job(self, name: str | None = None) -> Callable[[Function], None]:
        """Add a command `async (settings, run, **options)`, which gives up after RETRY_BUDGET.

        It is called for one route after the other.
        """
        return lambda function: self._add("job", function, name)

    def command(self, narrow: Function = lambda routes, _: routes) -> Callable[[Function], None]:
        """Add a plain command `(settings, **options)`.

        `narrow(routes, options)` picks the routes that the options are about.
        """
        return lambda function: self._add("command", function, narrow=narrow)

    def _add(
        self,
        kind: Literal["settings", "run", "check", "suggest", "job", "command"],
        function: Function,
        name: str | None = None,
        **more: Any,
    ) -> None:
        @functools.wraps(function)
        def command(**options: Any) -> None:
            from headrace.cli.launcher import Launcher, exit_codes

            module, _, whole = self._model.partition(":")
            part = get_annotations(function).get("settings", whole)
            counted = [(word, resolve_name(counter)) for word, counter in self._counted]
            models = resolve_name(self._model), resolve_name(f"{module}:{part}")
            with exit_codes():
                getattr(Launcher(self._daemon, *models, counted), kind)(function, options, **more)

        self._group.command(name)(common_options(command))
