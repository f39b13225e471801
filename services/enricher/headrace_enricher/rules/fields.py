"""Fields of the index, by the cluster's names for them. Nothing here changes a document in place.

To the cluster {"a.b": 1} and {"a": {"b": 1}} are one field, and so is `b` in each object of an
array `a`. Its name is `a.b` in all three.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from headrace.documents import rest
from headrace.documents.paths import Document, Path


@lru_cache(4096)
def _path(field: str) -> Path:
    return Path.of(*field.split("."))


@lru_cache(4096)
def _splits(field: str) -> list[tuple[str, str]]:
    return [(field[:at], field[at + 1 :]) for at, letter in enumerate(field) if letter == "."]


def value_of(document: Document, field: str) -> Any:
    return document[field] if field in document else _path(field).get(document)


def without(document: Document, field: str) -> Document:
    """The document less that field, and less the objects that held nothing else."""
    return rest.without(document, Path.of(field) if field in document else _path(field))


def edited(document: Document, field: str, edit: Callable[[Any], Any]) -> Document:
    """The document with `edit` applied to the field, in each object of an array on the way.

    None stands for a missing value. If no value changes, the result is the document itself.
    """
    if field not in document and (splits := _splits(field)):
        head, inside = next((each for each in splits if each[0] in document), splits[0])
        return edited(document, head, lambda inner: _edited_inside(inner, inside, edit))
    old = document.get(field)
    new = edit(old)
    if new is old:
        return document
    if new is None:
        return {name: value for name, value in document.items() if name != field}
    return {**document, field: new}


def _edited_inside(inner: Any, field: str, edit: Callable[[Any], Any]) -> Any:
    if isinstance(inner, list):
        items = [each and _edited_inside(each, field, edit) for each in inner]
        return inner if all(a is b for a, b in zip(inner, items, strict=True)) else items
    if inner is None:
        return edited({}, field, edit) or None
    return edited(inner, field, edit) if isinstance(inner, dict) else inner


def with_value(document: Document, field: str, value: Any) -> Document:
    return edited(document, field, lambda _: value)
