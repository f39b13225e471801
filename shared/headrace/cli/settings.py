"""`settings`: each variable's meaning and value, and for routes where each value comes from."""

import textwrap
from collections.abc import Sequence

import click

from headrace.redaction import printable
from headrace.settings.model import Settings, Variable
from headrace.settings.routes import Route


def show_settings(model: type[Settings], routes: Sequence[Route], problems: Sequence[str]) -> None:
    """`problems` are the lines of `BadSettings`. A wrong value may hide a secret anywhere."""

    def value(route: Route, variable: Variable) -> str:
        starts = f"{model.prefix}{variable.name}:", f"route {route.name}: {variable.name.lower()}:"
        is_wrong = any(line.startswith(starts) for line in problems)
        shown = route.environment.shown(model.prefix, variable, is_wrong=is_wrong)
        defaults = model.defaults_under(lambda n: route.environment.variables.get(model.prefix + n))
        return printable(shown or defaults.get(variable.name, variable.default) or "")

    for variable in model.variables():
        if not routes[0].name or variable.name in model.of_process:
            default = f"Default: {variable.default or 'none'}"
            about = f"{variable.meaning}. {'Required' if variable.required else default}"
            click.secho(f"{model.prefix}{variable.name}={value(routes[0], variable)}", bold=True)
            click.echo(textwrap.indent(textwrap.fill(about, 92), "    "))
    for route in filter(lambda route: route.name, routes):
        click.secho(f"\n[{route.name}]", bold=True)
        for variable in model.variables():
            if variable.name not in model.of_process:
                origin = route.origin(model, variable.name)
                click.echo(f"{variable.name.lower()} = {value(route, variable)}  # from {origin}")
