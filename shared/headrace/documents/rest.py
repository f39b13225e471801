"""What is left of documents once paths have read from them."""

from collections import deque
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

from headrace.documents.paths import (
    ABSENT,
    Blocked,
    Document,
    Path,
    Step,
    has_nulls,
    is_value,
    regrouped,
)


def without(document: Document, path: Path) -> Document:
    """A copy, less what the path finds, and less the objects that held nothing else.

    A list of which an index reads one element stays whole, or the others would lose their places.
    """
    left = _without(document, path, 0)
    return {} if left is ABSENT else dict(left)


def left_by(paths: Sequence[Path], value: Any) -> Any:
    """`without` for any value, and for several paths. None if nothing is left."""
    # The longest first: once `a` is gone, `a.b` would take the key "a.b", which it never read.
    for path in sorted(paths, key=lambda each: -len(each.steps)):
        value = _without(value, path, 0)
    return None if value is ABSENT else value


def remove(documents: Sequence[Document], path: Path, *, is_shared: bool = True) -> None:
    """`without`, in place. What the documents hold is copied, if a column may share it."""
    first, *inner = path.steps
    if not first.pattern and not inner:
        _pop(documents, first.key)
    elif first.pattern or not _remove_at_once(documents, first.key, inner, is_shared):
        for document in documents:
            left = without(document, path)
            document.clear()
            document.update(left)


def _remove_at_once(
    holders: Sequence[Document], key: str, inner: Sequence[Step], is_shared: bool
) -> bool:
    """False, with nothing changed, unless each holder has a value at the end of these steps."""
    values = list(map(dict.get, holders, repeat(key)))
    if (left := _left_of(values, inner, is_shared)) is None:
        return False
    if left is values and all(left):
        return True
    if not any(left):
        _pop(holders, key)
        return True
    for holder, each in zip(holders, left, strict=True):
        if each:
            holder[key] = each
        else:
            del holder[key]
    return True


def _left_of(values: Sequence[Any], steps: Sequence[Step], is_shared: bool) -> Sequence[Any] | None:
    """The values without what the steps find. One of which nothing is left is empty."""
    if not steps:
        return None if has_nulls(values) else [{}] * len(values)
    step, types = steps[0], set(map(type, values))
    if types == {dict} and not step.pattern:
        own = list(map(dict.copy, values)) if is_shared else values
        return own if _remove_at_once(own, step.key, steps[1:], is_shared) else None
    if types != {list} or not step.takes_all or not all(values):
        return None
    items = list(chain.from_iterable(values))
    if (left := _left_of(items, steps[1:], is_shared)) is None:
        return None
    if all(left):
        return values if left is items else regrouped(left, values)
    if not any(left):
        return [{}] * len(values)
    return [each if any(each) else {} for each in regrouped(left, values)]


def _pop(holders: Sequence[Document], key: str) -> None:
    deque(map(dict.pop, holders, repeat(key), repeat(None)), maxlen=0)


def _without(value: Any, path: Path, depth: int) -> Any:
    """`ABSENT` if nothing is left of the value."""
    if depth == len(path.steps):
        return ABSENT
    if type(value) is list and path.steps[depth].takes_all:
        items = [_without(each, path, depth + 1) for each in value]
        is_empty = all(each in (ABSENT, {}) for each in items)
        return ABSENT if is_empty else [{} if each is ABSENT else each for each in items]
    if type(value) is not dict or not value:
        return value
    left = dict(value)
    for step, reached in path.ways[depth]:
        found = path.through(value, step, reached)
        if found is ABSENT or type(found) is Blocked:
            continue
        for key in step.keys_in(left):
            left[key] = _without(left[key], path, reached)
            if left[key] is ABSENT:
                del left[key]
        if is_value(found):
            break
    return left or ABSENT
