"""From environment variables to checked settings, with every mistake reported at once."""

import difflib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from headrace.errors import BadSettings
from headrace.redaction import MASK, redact
from headrace.settings.endpoint import masked
from headrace.settings.envfile import read_env_file
from headrace.settings.fields import read_value_file
from headrace.settings.model import Settings, Variable, WrongSetting

AnySettings = TypeVar("AnySettings", bound=Settings)
Problems = list[tuple[str, str]]  # each variable without its prefix, and what is wrong with it


class Environment:
    """The variables that a command was given. An empty one counts as unset."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables = {name: value for name, value in variables.items() if value}

    @classmethod
    def of_process(cls, env_file: Path | None = None) -> Self:
        """The process's own variables, over those of the file."""
        from_file = read_env_file(env_file) if env_file else {}
        return cls(from_file | {name: value for name, value in os.environ.items() if value})

    def load(self, model: type[AnySettings]) -> AnySettings:
        """Raise `BadSettings`, with a line for each mistake."""
        settings = self.try_to_load(model)
        if isinstance(settings, list):
            raise BadSettings("\n".join(f"{model.prefix}{name}: {why}" for name, why in settings))
        return settings

    def try_to_load(self, model: type[AnySettings], **given: object) -> AnySettings | Problems:
        tree: dict[str, Any] = dict(given)
        problems: Problems = []
        for variable in model.variables():
            branch = tree
            for group in variable.path[:-1]:
                branch = branch.setdefault(group, {})
            try:
                if (value := self.read(model.prefix + variable.name)) is not None:
                    branch[variable.path[-1]] = value
            except ValueError as error:
                problems.append((variable.name, str(error)))
        try:
            settings = model.model_validate(tree)
        except ValidationError as error:
            explained = (_explain(model, each) for each in error.errors())
            return problems + [each for each in explained if each[0] not in dict(problems)]
        return problems or settings

    def has(self, name: str) -> bool:
        return name in self.variables or f"{name}_FILE" in self.variables

    def strangers(self, model: type[Settings]) -> Iterator[tuple[str, str]]:
        """Variables with our prefix that mean nothing, each with the nearest real name."""
        known = [variable.name for variable in model.variables()]
        for name in sorted(self.variables):
            if name.upper().startswith(model.prefix):
                rest = name[len(model.prefix) :]
                if not name.isupper() or not {rest, rest.removesuffix("_FILE")} & set(known):
                    [nearest] = difflib.get_close_matches(rest.upper(), known, n=1, cutoff=0)
                    yield name, model.prefix + nearest

    def shown(self, prefix: str, variable: Variable, *, is_wrong: bool) -> str | None:
        """A variable's value as it may be printed."""
        name = prefix + variable.name
        try:
            value = self.read(name)
        except ValueError:
            return "(unreadable)"  # not the path, which may be the secret in the wrong variable
        if value is None:
            return None
        # In a wrong URL there is no telling which part is the password.
        if variable.secret or "PRIVATE KEY" in value or (is_wrong and variable.has_logins):
            return MASK
        if "-----BEGIN" in value:
            return "(PEM text)"
        return redact(masked(value) if variable.path[-1] == "url" else value)

    def read(self, name: str) -> str | None:
        path = self.variables.get(f"{name}_FILE")
        if path is None:
            return self.variables.get(name)
        if name in self.variables:
            raise ValueError(f"is given twice: unset it or {name}_FILE")
        return read_value_file(path, f"{name}_FILE") or None


def _explain(model: type[Settings], error: ErrorDetails) -> tuple[str, str]:
    """The variable that an error belongs to, and what is wrong with it."""
    cause = error.get("ctx", {}).get("error")
    place = [str(step) for step in error["loc"]]
    if isinstance(cause, WrongSetting):
        place.append(cause.field)
    owner = next((v for v in model.variables() if list(v.path) == place[: len(v.path)]), None)
    name, inside = (owner.name, place[len(owner.path) :]) if owner else ("_".join(place), [])
    if error["type"] == "missing":
        problem = f"is required: {owner.meaning}" if owner and not inside else "is required"
    else:
        problem = str(cause) if cause else error["msg"].removeprefix("Input ")
    return name.upper(), f"{'.'.join(inside)}: {problem}" if inside else problem
