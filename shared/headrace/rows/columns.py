"""The `COLUMNS` setting: what a column is called, its type, and where its value comes from."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal, get_args

from headrace.errors import quote
from headrace.rows.timestamps import check_format

Scalar = Literal["text", "int", "float", "decimal", "bool", "timestamp", "date"]
Kind = Literal[Scalar, "json", "text[]", "int[]", "float[]"]

NUMBER_ARRAYS = ("int[]", "float[]")
LONGEST_NAME = 63  # bytes; PostgreSQL cuts a longer name short without an error
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")  # CrateDB's start with _
_OPTIONS: dict[str, type] = dict.fromkeys(("type", "format"), str)
_OPTIONS |= dict.fromkeys(("from", "value"), object)
_OPTIONS |= dict.fromkeys(("key", "required", "index", "strict"), bool)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    source: str | tuple[str, ...] | None = None
    format: str = "iso"
    key: bool = False
    required: bool = False
    index: bool | None = None  # on CrateDB; unset, text has one and an array has none
    strict: bool = True  # or else a value that does not fit is NULL, and counted
    constant: str | None = None  # its `value`, as JSON

    @property
    def origin(self) -> str:
        """The `from` of the definition as one text. It defaults to the name."""
        return " or ".join(self.origins) or self.name

    @property
    def origins(self) -> tuple[str, ...]:
        """Each path or template that the definition names. A constant has none."""
        if self.source is None:
            return () if self.constant else (self.name,)
        return (self.source,) if isinstance(self.source, str) else self.source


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
    if "value" in options:
        options["constant"] = _constant(kind, options.pop("value"), "from" in options)
    source = _source(options.pop("from")) if "from" in options else None
    return Column(name, kind, source, **options)


def _source(given: Any) -> str | tuple[str, ...]:
    texts = given if isinstance(given, list) else [given]
    if not texts or not all(isinstance(each, str) for each in texts):
        raise ValueError('"from" must be a path, a template, or a list of those')
    return tuple(texts) if len(texts) > 1 else str(texts[0])


def _constant(kind: str, value: Any, has_source: bool) -> str:
    if has_source:
        raise ValueError('has both "from" and "value": keep one')
    if kind in ("text", "decimal") and isinstance(value, float) and not _is_short(kind, value):
        raise ValueError('put "value" in quotes, so that each of its digits is kept')
    return json.dumps(value)


def _is_short(kind: str, number: float) -> bool:
    """Whether no digit that counts was lost when the setting was read. In text, 1.10 is not 1.1."""
    return kind == "decimal" and len(repr(number)) <= 15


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
