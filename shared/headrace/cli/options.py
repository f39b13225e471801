"""The options that several commands have."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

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


def common_options(command: Any) -> Any:
    return _env_file_option(_route_option(command))


style_option = click.option(
    "--output",
    "-o",
    "style",
    type=click.Choice(["table", "csv", "json"], case_sensitive=False),
    help="A table, CSV or JSON lines.  [default: a table on a terminal, else JSON lines]",
)


def rejects_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options of `rejects`: `limit`, `reason` and `style`."""
    limit = click.option(
        "--limit", "-n", type=click.IntRange(0), default=20, show_default=True, help="How many."
    )
    return limit(click.option("--reason", help="Only those of this reason.")(style_option(command)))


dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show what it would do. Change nothing."
)


def replay_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options of `replay`: `dry_run` and `reason`."""
    return dry_run_option(click.option("--reason", help="Only those of this reason.")(command))
