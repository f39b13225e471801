"""What is left of documents once paths have read from them."""

from collections import deque
from collections.abc import Sequence
from itertools import chain, islice, repeat
from typing import Any

from headrace.documents.paths import ABSENT, Blocked, Document, Path, Step, is_value


def without(document: Document, path: Path) -> Document:
    """A copy, less what the path finds, and less the objects that held nothing else.

    A list of which an index reads one element stays whole, or the others would lose their places.
    """
    left = _without(document, path, 0)
    return {} if left is ABSENT else dict(left)


def remove(documents: Sequence[Document], path: Path) -> None:
    """`without`, in place. What the documents hold is not changed, since columns may share it."""
    first, *inner = path.steps
    if not first.pattern and not inner:
        _pop(documents, first.key)
    elif first.pattern or not _remove_at_once(documents, first.key, inner):
        for document in documents:
            left = without(document, path)
            document.clear()
            document.update(left)


def _remove_at_once(holders: Sequence[Document], key: str, inner: Sequence[Step]) -> bool:
    """False, with nothing changed, unless each holder has a value at the end of these steps."""
    if (left := _left_of(list(map(dict.get, holders, repeat(key))), inner)) is None:
        return False
    if not any(left):
        _pop(holders, key)
        return True
    for holder, each in zip(holders, left, strict=True):
        if each:
            holder[key] = each
        else:
            del holder[key]
    return True


def _left_of(values: Sequence[Any], steps: Sequence[Step]) -> Sequence[Any] | None:
    """Copies of the values without what the steps find. One of which nothing is left is empty."""
    if not steps:
        return None if None in values else [{}] * len(values)
    step, types = steps[0], set(map(type, values))
    if types == {dict} and not step.pattern:
        copies = list(map(dict.copy, values))
        return copies if _remove_at_once(copies, step.key, steps[1:]) else None
    if types != {list} or not step.takes_all or not all(values):
        return None
    if (left := _left_of(list(chain.from_iterable(values)), steps[1:])) is None:
        return None
    if not any(left):
        return [{}] * len(values)
    groups = map(list, map(islice, repeat(iter(left)), map(len, values)))
    return list(groups) if all(left) else [each if any(each) else {} for each in groups]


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
