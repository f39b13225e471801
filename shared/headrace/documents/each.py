"""The things that a path with wildcards finds, one by one and with their keys. No I/O."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace.documents.paths import Blocked, Path, is_blank

Key = str | int
Wild = tuple[int, ...]  # the places in a trail of the keys that wildcards stood for


class Group(NamedTuple):
    """Things that one object or list holds. One is `Blocked` where another shape is in the way."""

    trail: tuple[Key, ...]  # the keys that lead to the holder
    keys: Sequence[Key]  # what the path's last wildcard stood for, for each thing
    things: Sequence[Any]
    onward: tuple[Key, ...] = ()  # the keys that follow that wildcard
    wild: Wild = ()  # of the wildcards before it

    def key_of(self, wildcard: int, last: Key | None) -> Key | None:
        """What the path's wildcard of this number stood for."""
        return self.trail[self.wild[wildcard]] if wildcard < len(self.wild) else last


class Each:
    def __init__(self, path: Path) -> None:
        self.path = path
        *outer, last = path.steps
        is_usual = last.takes_all and not any(step.pattern for step in outer)
        self._trail = tuple(step.key for step in outer) if is_usual else None

    def plain_group(self, document: Any) -> Group | None:
        """The one group of the usual case, in which plain keys lead to a list. Else None."""
        if self._trail is None:
            return None
        for key in self._trail:
            document = document.get(key) if type(document) is dict else None
        if type(document) is not list or not document:
            return None
        return Group(self._trail, range(len(document)), document)

    def groups(self, document: Any) -> list[Group]:
        """In the document's order. An empty list gives an empty group, and a missing one none."""
        return _groups(self.path, document, 0, (), ())


def _groups(path: Path, value: Any, depth: int, trail: tuple[Key, ...], wild: Wild) -> list[Group]:
    if depth == len(path.steps):
        return [_one(value, trail, wild)]
    step = path.steps[depth]
    if type(value) is dict:
        return _in_object(path, value, depth, trail, wild)
    if type(value) is list and step.takes_all:
        return _in_all(path, Group(trail, range(len(value)), value, wild=wild), depth + 1)
    if type(value) is list and step.index is not None:
        if not -len(value) <= step.index < len(value):
            return []
        return _groups(path, value[step.index], depth + 1, (*trail, step.index), wild)
    if value is False or is_blank(value):
        return [Group(trail, (), ())]
    return [_one(Blocked(path, depth, value), trail, wild)]


def _in_object(
    path: Path, holder: dict[str, Any], depth: int, trail: tuple[Key, ...], wild: Wild
) -> list[Group]:
    for step, reached in path.ways[depth]:
        keys = list(holder) if step.takes_all else step.keys_in(holder)
        if step.pattern and (keys or step.takes_all):
            if reached < len(path.steps):  # a plain member has nothing inside
                keys = [key for key in keys if type(holder[key]) in (dict, list)]
            members = Group(trail, keys, [holder[key] for key in keys], wild=wild)
            found = _in_all(path, members, reached) if keys or not holder else []
        else:
            found = _groups(path, holder[keys[0]], reached, (*trail, *keys), wild) if keys else []
        if found:
            return found
    return []


def _in_all(path: Path, members: Group, depth: int) -> list[Group]:
    if depth == len(path.steps) or not members.things:
        return [members]
    trail = members.trail
    return [
        group
        for key, thing in zip(members.keys, members.things, strict=True)
        for group in _groups(path, thing, depth, (*trail, key), (*members.wild, len(trail)))
    ]


def _one(thing: Any, trail: tuple[Key, ...], wild: Wild) -> Group:
    if not wild:
        return Group(trail, [""], [thing])
    last = wild[-1]
    return Group(trail[:last], [trail[last]], [thing], trail[last + 1 :], wild[:-1])
