"""The `COLUMNS` setting: what a column is called, its type, and where its value comes from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, Literal, get_args

from headrace.errors import quote
from headrace.rows.timestamps import check_format

Scalar = Literal["text", "int", "float", "decimal", "bool", "timestamp", "date"]
Kind = Literal[Scalar, "json", "text[]", "int[]", "float[]"]

NUMBER_ARRAYS = ("int[]", "float[]")
LONGEST_NAME = 63  # bytes; PostgreSQL cuts a longer name short without an error
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")  # CrateDB's start with _
_OPTIONS: dict[str, type] = dict.fromkeys(("type", "from", "format"), str)
_OPTIONS |= dict.fromkeys(("key", "required", "index", "strict"), bool)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    source: str | None = None
    format: str = "iso"
    key: bool = False
    required: bool = False
    # CrateDB cannot index text over 32 KB, so text has no index unless it is a key or asks for one.
    index: bool = False
    strict: bool = True  # or else a value that does not fit is NULL, and counted

    @property
    def origin(self) -> str:
        """The `from` of the definition, which defaults to the name."""
        return self.name if self.source is None else self.source

    @cached_property
    def path(self) -> list[str]:
        """The steps of `origin`. A dot within a step is written with a backslash before it."""
        return split_path(self.origin)


def split_path(path: str) -> list[str]:
    return [step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", path)]


def pluck(documents: Sequence[Any], path: Sequence[str]) -> list[Any]:
    """The value at a path in each document, or None. A number in the path indexes a list."""
    values = documents
    for step in path:
        try:
            values = list(map(dict.get, values, repeat(step)))
        except TypeError:
            values = [_child(value, step) for value in values]
    return list(values)


def _child(value: Any, step: str) -> Any:
    if isinstance(value, dict):
        return value.get(step)
    if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
        return value[int(step)]
    return None


def check_name(name: str) -> None:
    """Refuse a column name that PostgreSQL or CrateDB would refuse or change."""
    if not 0 < len(name.encode(errors="replace")) <= LONGEST_NAME:
        raise ValueError(f"a name has 1 to {LONGEST_NAME} bytes")
    if re.search(r"^_|[.\[\]]", name) or not name.isprintable():
        raise ValueError('a name cannot start with _ or hold . [ ]: rename it, and use "from"')
    if name in _SYSTEM_COLUMNS:
        raise ValueError('PostgreSQL has a system column of this name: rename it, and use "from"')


def _column(name: str, definition: Any) -> Column:
    check_name(name)
    options = {"type": definition} if isinstance(definition, str) else definition
    if not isinstance(options, dict):
        raise ValueError('give a type, or an object such as {"type": "int", "from": "a.b"}')
    for option, value in options.items():
        if option not in _OPTIONS:
            raise ValueError(f"{quote(option)} is not one of {', '.join(_OPTIONS)}")
        if not isinstance(value, _OPTIONS[option]):
            wanted = "text" if _OPTIONS[option] is str else "true or false"
            raise ValueError(f'"{option}" must be {wanted}')
    kind = options.pop("type", "").strip().lower()
    if kind not in get_args(Kind):
        raise ValueError(f"the type {quote(kind)} is not one of {', '.join(get_args(Kind))}")
    if "format" in options:
        if kind not in ("timestamp", "date"):
            raise ValueError('only a timestamp or a date has a "format"')
        check_format(options["format"])
    if options.get("strict") is False and (options.get("key") or options.get("required")):
        raise ValueError('"strict": false gives NULL, which a key or a required column refuses')
    if options.get("key") and (kind == "json" or kind.endswith("[]")):
        raise ValueError(f"a column of type {kind} cannot be a key")
    return Column(name, kind, options.pop("from", None), **options)


def parse_columns(definitions: Any) -> tuple[Column, ...]:
    if not isinstance(definitions, dict):
        raise ValueError('must be a JSON object such as {"status": "int"}')
    columns, problems = [], []
    for name, definition in definitions.items():
        try:
            columns.append(_column(name, definition))
        except ValueError as error:
            problems.append(f"column {quote(name)}: {error}")
    if problems:
        raise ValueError("; ".join(problems))
    return tuple(columns)
