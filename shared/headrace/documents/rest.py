"""What is left of documents once paths have read from them."""

from collections import deque
from collections.abc import Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

from headrace.documents.paths import ABSENT, Blocked, Document, Path, is_value


def without(document: Document, path: Path) -> Document:
    """A copy, less what the path finds, and less the objects that held nothing else.

    A list of which an index reads one element stays whole, or the others would lose their places.
    """
    left = _without(document, path, 0)
    return {} if left is ABSENT else dict(left)


def remove(documents: Sequence[Document], path: Path) -> None:
    """`without`, in place. What the documents hold is not changed, since columns may share it."""
    if path.is_wild or not _remove_at_once(documents, [step.key for step in path.steps]):
        for document in documents:
            left = without(document, path)
            document.clear()
            document.update(left)


def _remove_at_once(documents: Sequence[Document], keys: Sequence[str], depth: int = 0) -> bool:
    """False, with nothing changed, unless each document has a value under these very keys."""
    key = keys[depth]
    if depth == len(keys) - 1:
        if depth and None in map(dict.get, documents, repeat(key)):
            return False
        deque(map(dict.pop, documents, repeat(key), repeat(None)), maxlen=0)
        return True
    try:
        copies = list(map(dict.copy, map(itemgetter(key), documents)))
    except (KeyError, TypeError):
        return False
    if not _remove_at_once(copies, keys, depth + 1):
        return False
    for document, copy in zip(documents, copies, strict=True):
        if copy:
            document[key] = copy
        else:
            del document[key]
    return True


def _without(value: Any, path: Path, depth: int) -> Any:
    """`ABSENT` if nothing is left of the value."""
    if depth == len(path.steps):
        return ABSENT
    if type(value) is list and path.steps[depth].takes_all:
        items = [_without(each, path, depth + 1) for each in value]
        is_empty = all(each is ABSENT for each in items)
        return ABSENT if is_empty else [{} if each is ABSENT else each for each in items]
    if type(value) is not dict or not value:
        return value
    left = dict(value)
    for step, reached in path.ways(depth):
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
