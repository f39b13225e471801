"""Leaves the paths of OMIT out of a document. Nothing here changes a document in place.

OMIT keeps secrets out of an index, so a path takes all that it could mean: `a.b` is `b` inside
`a`, the key "a.b", and `b` in each object of a list `a`.
"""

from collections.abc import Sequence
from typing import Any

from headrace.documents.paths import Document, Path

# A path, and how many of its steps lead to the value at hand.
_Cursor = tuple[Path, int]


def omitted(document: Document, paths: Sequence[Path]) -> Document:
    """All paths apply at once, so that `a.0` and `a.1` count the same list."""
    left: Document = _left(document, [(path, 0) for path in paths]) if paths else document
    return left


def _left(value: Any, cursors: Sequence[_Cursor]) -> Any:
    if type(value) is list:
        inner = [_into_element(cursors, at, len(value)) for at in range(len(value))]
        return [_left(v, c) if c else v for v, c in zip(value, inner, strict=True) if not _ends(c)]
    if type(value) is not dict:
        return value
    by_key: dict[str, list[_Cursor]] = {}
    for path, depth in cursors:
        for step, reached in path.ways[depth]:
            for key in step.keys_in(value):
                by_key.setdefault(key, []).append((path, reached))
    left = dict(value)
    for key, further in by_key.items():
        if _ends(further):
            del left[key]
        else:
            left[key] = _left(left[key], further)
    return left


def _into_element(cursors: Sequence[_Cursor], at: int, length: int) -> list[_Cursor]:
    further = []
    for path, depth in cursors:
        step = path.steps[depth]
        if step.takes_all or step.index in (at, at - length):
            further.append((path, depth + 1))
        elif step.index is None:
            further.append((path, depth))
    return further


def _ends(cursors: Sequence[_Cursor]) -> bool:
    return any(depth == len(path.steps) for path, depth in cursors)
