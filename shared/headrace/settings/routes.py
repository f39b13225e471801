"""The routes file. Each table in it is what one process is without the file."""

import difflib
import json
import re
import tomllib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from headrace.errors import BadSettings, quote
from headrace.settings.fields import Array
from headrace.settings.loading import AnySettings, Environment
from headrace.settings.model import Settings, Variable

# A name goes into client ids, file names, index names and labels.
_NAME = re.compile(r"\w[\w.-]{0,99}")


@dataclass(frozen=True)
class Route:
    name: str  # empty for the one route of a process that has no file
    environment: Environment  # its keys, laid over the variables
    keys: frozenset[str] = frozenset()  # those that its table sets, as variables without the prefix
    mistakes: Sequence[str] = ()

    def origin(self, model: type[Settings], name: str) -> str:
        """Where a variable's value comes from."""
        if name in self.keys:
            return "the route"
        if self.name and name in model.named_after_route:
            return "the route's name"
        return model.prefix + name if self.environment.has(model.prefix + name) else "the default"


def read_routes(environment: Environment, model: type[Settings]) -> list[Route]:
    """`model` has all of the daemon's settings. Raise `BadSettings` if there is no sound file."""
    name = f"{model.prefix}ROUTES"
    if not environment.has(name):
        return [Route("", environment)]
    try:
        tables = tomllib.loads(environment.read(name) or "")
    except tomllib.TOMLDecodeError as error:
        is_path = "\n" not in environment.variables.get(name, "\n")
        advice = f". A path goes in {name}_FILE" * is_path
        raise BadSettings(f"{name}: is not TOML: {error}{advice}") from None
    except RecursionError:
        raise BadSettings(f"{name}: is nested too deeply") from None
    except ValueError as error:
        raise BadSettings(f"{name}: {error}") from None
    if mistakes := list(_mistakes_in_outline(tables)):
        raise BadSettings("\n".join(f"{name}: {each}" for each in mistakes))
    return [_route(environment, model, *each) for each in tables.items()]


def load_routes(routes: Sequence[Route], model: type[AnySettings]) -> list[AnySettings]:
    """Raise `BadSettings`, with a line for each mistake in any route."""
    if not routes[0].name:
        return [routes[0].environment.load(model)]
    loaded, lines = [], [line for route in routes for line in route.mistakes]
    in_variables: dict[str, list[str]] = {}
    for route in routes:
        names = (each.name for each in model.variables())
        inherited = {name for name in names if route.origin(model, name) == model.prefix + name}
        settings = route.environment.try_to_load(model, route=route.name, inherited=inherited)
        if not isinstance(settings, list):
            loaded.append(settings)
            continue
        for name, why in settings:
            if name in inherited:
                in_variables.setdefault(f"{model.prefix}{name}: {why}", []).append(route.name)
            else:
                lines.append(_line(route.name, name, why))
    lines += [f"{line} (for route {', '.join(names)})" for line, names in in_variables.items()]
    if lines := lines or list(dict.fromkeys(_clashes(loaded))):
        raise BadSettings("\n".join(lines))
    return loaded


def _mistakes_in_outline(tables: dict[str, Any]) -> Iterator[str]:
    if not tables:
        yield "has no route: each starts with a line such as [sensors]"
    for name, table in tables.items():
        if not isinstance(table, dict):
            yield (
                f"{quote(name)} is not a route: a route starts with a line such as [sensors], "
                "and what all routes share goes in the variables"
            )
        elif not _NAME.fullmatch(name):
            yield f"the route {quote(name)} needs a name of up to 100 letters, digits, _, - and ."


def _route(environment: Environment, model: type[Settings], name: str, table: Any) -> Route:
    known = {each.name.lower(): each for each in model.variables()}
    given = dict.fromkeys(model.named_after_route, name)
    keys, mistakes = set(), []
    for key, value in table.items():
        variable = known.get(key) or known.get(key.removesuffix("_file"))
        if why := _objection(model, key, value, variable, known):
            mistakes.append(f"route {name}: {key}: {why}")
        elif variable:
            if variable.name not in keys:
                given.pop(variable.name, None)
            keys.add(variable.name)
            given[key.upper()] = _as_text(value)
    replaced = {*keys, *model.named_after_route}
    hidden = {model.prefix + each + suffix for each in replaced for suffix in ("", "_FILE")}
    variables = {each: text for each, text in environment.variables.items() if each not in hidden}
    variables |= {model.prefix + each: text for each, text in given.items()}
    return Route(name, Environment(variables), frozenset(keys), mistakes)


def _objection(
    model: type[Settings],
    key: str,
    value: object,
    variable: Variable | None,
    known: dict[str, Variable],
) -> str | None:
    if variable is None:
        bare = key.lower().removeprefix(model.prefix.lower())
        if isinstance(value, dict) and (dotted := f"{bare}_{next(iter(value), '')}") in known:
            bare = dotted
        [nearest] = difflib.get_close_matches(bare, known, n=1, cutoff=0)
        return f"is not a setting: did you mean {nearest}?"
    if variable.name in model.of_process:
        return f"is a setting of the whole process: give it as {model.prefix}{variable.name}"
    if isinstance(value, list | dict) and not (variable.is_structured and key in known):
        return "takes one value, not an array or a table"
    return None


def _as_text(value: object) -> str:
    """As a user would type it in a variable, so that each setting has one reader."""
    if isinstance(value, str):
        return value
    text = json.dumps(value, ensure_ascii=False, default=lambda moment: moment.isoformat())
    return Array(text) if isinstance(value, list) else text


def _clashes(routes: Sequence[Settings]) -> Iterator[str]:
    owners: dict[Hashable, str] = {}
    for each in routes:
        for state, (variable, what) in each.claims().items():
            if (owner := owners.setdefault(state, each.route)) != each.route:
                yield _line(each.route, variable, f"would share {what} with the route {owner}")
    for earlier, later in combinations(routes, 2):
        if clash := later.clash(earlier):
            yield _line(later.route, *clash)


def _line(route: str, variable: str, why: str) -> str:
    return f"route {route}: {variable.lower()}: {why}"
