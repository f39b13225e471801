"""What the rules are written in: paths, templates, conditions, fills and joins."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from headrace.documents.conditions import parse_condition
from headrace.documents.paths import Path, as_typed
from headrace.documents.syntax import Template, Vocabulary, parse_path, parse_source
from headrace.errors import quote
from headrace.settings import (
    FromJson,
    items_of,
)
from headrace.settings.fields import Array

STAMP = "headrace"
VOCABULARY = Vocabulary()


def path_of(text: str) -> Path:
    return parse_path(text, VOCABULARY)


def source_of(text: str) -> Path | Template:
    return parse_source(text, VOCABULARY)


# The settings keep each path as its text, of which the checkpoint holds a digest.
def _path(text: str) -> str:
    path_of(text.strip())
    return text.strip()


def _single_path(text: str) -> str:
    if path_of(text.strip()).is_wild:
        raise ValueError(f"{quote(text)} finds a list, and a document has one key and one id")
    return text.strip()


def _path_or_template(text: str) -> str:
    return text if isinstance(source_of(text.strip()), Template) else text.strip()


def _index_field(text: str) -> str:
    """The cluster's name for the field."""
    path = path_of(text.strip())
    if path.is_wild:
        plain = ".".join(str(step) for step in path.steps if not step.pattern)
        advice = f": write {as_typed(plain)}, which is in each object of an array" * bool(plain)
        raise ValueError(f"{quote(text)} has a wildcard, and names no one field{advice}")
    if path.whole.key.partition(".")[0] in (STAMP, "_id"):
        raise ValueError(f"{quote(text)} is reserved")
    return path.whole.key


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    if groups != 1:
        raise ValueError("needs exactly one group, around the parent's key")
    return text


def _template(text: str) -> str:
    if "{key}" not in text:
        raise ValueError("must contain {key}")
    return text


def _markers(value: object) -> list[object]:
    markers = value if isinstance(value, list) else [value]
    if not markers or any(isinstance(each, dict | list) for each in markers):
        raise ValueError("must be a text, a number, null, or a list of those")
    return markers


def _condition(definition: object) -> object:
    parse_condition(definition, VOCABULARY)
    return definition


def _paths(text: str) -> object:
    """Between commas or as JSON, in which a path may hold a comma."""
    return items_of(Array(text) if text.lstrip().startswith("[") else text)


Condition = Annotated[dict[str, Any], BeforeValidator(_condition), FromJson]
AnyPath = Annotated[str, AfterValidator(_path)]
Paths = Annotated[list[AnyPath], BeforeValidator(_paths)]
SinglePath = Annotated[str, AfterValidator(_single_path)]
IndexField = Annotated[str, AfterValidator(_index_field)]
Source = Annotated[str, AfterValidator(_path_or_template)]
KeyPattern = Annotated[str, AfterValidator(_pattern)]
KeyTemplate = Annotated[str, AfterValidator(_template)]


class Fill(BaseModel):
    """What stands in a field that is still to be filled, and where the parent has the value."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    markers: Annotated[list[object], BeforeValidator(_markers)] = Field(alias="marker")
    source: AnyPath = Field(alias="from")


class JoinSetting(BaseModel):
    """Where a child has the key, the parent's id for that key, and the fields that it gets."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    key: Source
    template: KeyTemplate = "{key}"
    fields: dict[IndexField, Source] = Field(min_length=1)
