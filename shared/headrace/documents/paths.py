"""Dotted paths into JSON documents. Nothing here changes a document in place.

To the search cluster {"a.b": 1} and {"a": {"b": 1}} are one field, so a path finds both.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

Document = dict[str, Any]


@cache
def _splits(path: str) -> list[tuple[str, str]]:
    return [(path[:at], path[at + 1 :]) for at, letter in enumerate(path) if letter == "."]


def lookup(document: Document, path: str) -> Any:
    if path in document:
        return document[path]
    for head, rest in _splits(path):
        if isinstance(inner := document.get(head), dict):
            return lookup(inner, rest)
    return None


def obstacle(document: Document, path: str) -> Any:
    """The value that stands where the path needs an object, or None."""
    for head, rest in _splits(path):
        if (inner := document.get(head)) is not None:
            return obstacle(inner, rest) if isinstance(inner, dict) else inner
    return None


def edited(document: Document, path: str, edit: Callable[[Any], Any]) -> Document:
    """The document with `edit` applied at the path, in each object of an array on the way.

    None stands for a missing value. If no value changes, the result is the document itself.
    """
    if path not in document and (splits := _splits(path)):
        head, rest = next((each for each in splits if each[0] in document), splits[0])
        return edited(document, head, lambda inner: _edited_inside(inner, rest, edit))
    old = document.get(path)
    new = edit(old)
    if new is old:
        return document
    if new is None:
        return {name: value for name, value in document.items() if name != path}
    return {**document, path: new}


def _edited_inside(inner: Any, path: str, edit: Callable[[Any], Any]) -> Any:
    if isinstance(inner, list):
        items = [each and _edited_inside(each, path, edit) for each in inner]
        return inner if all(a is b for a, b in zip(inner, items, strict=True)) else items
    if inner is None:
        return edited({}, path, edit) or None
    return edited(inner, path, edit) if isinstance(inner, dict) else inner


def with_value(document: Document, path: str, value: Any) -> Document:
    return edited(document, path, lambda _: value)


def without(document: Document, path: str) -> Document:
    """The document less that field, and less the objects that held nothing else."""
    if path in document:
        return {name: value for name, value in document.items() if name != path}
    for head, rest in _splits(path):
        if isinstance(inner := document.get(head), dict) and inner:
            kept = without(inner, rest)
            return {**document, head: kept} if kept else without(document, head)
    return document


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else value is None or value == []
