"""Named patterns: the built-in ones, and a user's own."""

import json
import re
from functools import cache
from importlib.resources import files

from headrace.errors import quote


def read_definitions(text: str) -> dict[str, str]:
    """A JSON object, or lines of a name and a pattern. Raises `ValueError`."""
    if text.lstrip().startswith(("{", "[")):
        try:
            definitions = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"is not JSON: {error}") from None
    else:
        lines = (line.lstrip() for line in re.split(r"\r?\n", text))
        pairs = (line.split(None, 1) for line in lines if line and not line.startswith("#"))
        definitions = {name: "".join(pattern) for name, *pattern in pairs}
    if not isinstance(definitions, dict):
        raise ValueError('must be lines of a name and a pattern, or an object: {"ID": "[0-9]+"}')
    for name, pattern in definitions.items():
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise ValueError(f"{quote(name)} is not a name of letters, digits and _")
        if not (isinstance(pattern, str) and pattern):
            raise ValueError(f"{name} needs a pattern, as text after its name")
    return definitions


@cache
def built_in() -> dict[str, str]:
    return read_definitions(files(__package__).joinpath("names.grok").read_text("utf-8"))
