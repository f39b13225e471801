"""What a path finds in documents. `syntax` makes a path of a user's text.

`find` is the definition. `pluck` gives the same for many documents in a few library calls, and
leaves to `find` whatever is irregular. Nothing here blocks, and no document makes it raise.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import accumulate, chain, pairwise, repeat
from operator import contains, itemgetter
from typing import Any, NamedTuple

from headrace.errors import SetAside, quote

Document = dict[str, Any]


class Absent(Enum):
    """Unlike None, which is a field that holds null."""

    ABSENT = "absent"


ABSENT = Absent.ABSENT
_NO_MEMBERS: Document = {}


def escaped(key: str) -> str:
    """The step that finds exactly this key."""
    return re.sub(r"^[@$]|[.*\[{]", r"\\\g<0>", key)


def as_typed(path: str) -> str:
    """For a message. Paths are typed inside JSON, where a backslash is doubled."""
    return json.dumps(path, ensure_ascii=False)


@dataclass(frozen=True)
class Step:
    pieces: tuple[str, ...]  # the text between its wildcards: one piece if it has none

    @cached_property
    def key(self) -> str:
        return "*".join(self.pieces)

    @cached_property
    def index(self) -> int | None:
        return int(self.key) if re.fullmatch("-?[0-9]{1,18}", self.key) else None

    @cached_property
    def pattern(self) -> re.Pattern[str] | None:
        if len(self.pieces) == 1:
            return None
        first, *inner, last = map(re.escape, self.pieces)
        # Atomic groups, or each wildcard would multiply the time that a long key takes.
        return re.compile(first + "".join(f"(?>.*?{each})" for each in inner) + f".*{last}", re.S)

    @property
    def takes_all(self) -> bool:
        return self.pieces == ("", "")

    def keys_in(self, names: Document) -> list[str]:
        if self.pattern:
            return list(filter(self.pattern.fullmatch, names))
        return [self.key] if self.key in names else []

    def joined(self, then: "Step") -> "Step":
        """The one step for a key that has a dot in it."""
        return Step((*self.pieces[:-1], f"{self.pieces[-1]}.{then.pieces[0]}", *then.pieces[1:]))

    def __str__(self) -> str:
        return "*".join(map(escaped, self.pieces))


@dataclass(frozen=True)
class Blocked:
    """A value of another shape stands in a path's way, after `depth` of its steps."""

    path: "Path"
    depth: int
    value: Any

    @property
    def is_container(self) -> bool:
        """Then what the path is after may well be inside."""
        return isinstance(self.value, list | dict)

    @property
    def fault(self) -> SetAside:
        steps = list(map(str, self.path.steps))
        start = [self.path.reserved] if self.path.reserved else []
        before, after = start + steps[: self.depth], steps[self.depth :]
        name = ".".join(before) or "the record"
        if isinstance(self.value, list):
            first, each = (as_typed(".".join([*before, step, *after])) for step in "0*")
            why = f"is a list: write {first} for its first element, or {each} for all"
        elif isinstance(self.value, dict):
            why = f"is one object, not several: write {as_typed('.'.join(before + after[1:]))}"
        else:
            why = f"is {quote(self.value)}, which has no {'.'.join(after)} inside"
        return SetAside("bad_value", f"{name} {why}")


class Found(NamedTuple):
    """A value for each document. Where the path is blocked, it counts as absent."""

    values: Sequence[Any]
    blocked: dict[int, Blocked]


@dataclass(frozen=True)
class Path:
    steps: tuple[Step, ...]
    reserved: str | None = None  # such as @topic, where it starts outside the document
    levels: int | slice | None = None  # of a reserved text that / divides

    @classmethod
    def of(cls, *keys: str) -> "Path":
        return cls(tuple(Step((key,)) for key in keys))

    @cached_property
    def is_wild(self) -> bool:
        return any(step.pattern for step in self.steps)

    @cached_property
    def whole(self) -> Step:
        """The path as one name, for records whose fields do not nest."""
        return self.ways[0][-1][0]

    def __str__(self) -> str:
        levels = f"{self.levels.start}.." if isinstance(self.levels, slice) else self.levels
        return ".".join(str(e) for e in (self.reserved, levels, *self.steps) if e is not None)

    def find(self, document: Any) -> Any:
        """A value, `ABSENT` or `Blocked`. With a wildcard, the value is a list."""
        return self._find(document, 0)

    def get(self, document: Document) -> Any:
        """The value, or None."""
        if keys := self._keys:
            value: Any = document
            try:
                for key in keys:
                    value = value[key]
            except (KeyError, TypeError):
                value = None
            if value is not None or len(keys) == 1:
                return value
        found = self._find(document, 0)
        return None if found is ABSENT or type(found) is Blocked else found

    def pluck(self, documents: Sequence[Any], absent: Absent | None = None) -> Found:
        values = self._gather(documents) if self.is_wild else self._descend(documents, absent)
        if values is not None:
            return Found(values, {})
        found = list(map(self._find, documents, repeat(0)))
        blocked = {at: each for at, each in enumerate(found) if type(each) is Blocked}
        values = [absent if each is ABSENT or type(each) is Blocked else each for each in found]
        return Found(values, blocked)

    @cached_property
    def _keys(self) -> list[str]:
        return [] if self.is_wild else [step.key for step in self.steps]

    @cached_property
    def ways(self) -> list[list[tuple[Step, int]]]:
        """At each depth, the keys that lead on, each with the depth that it reaches."""
        ways = []
        for depth, step in enumerate(self.steps):
            ways.append([(step, depth + 1)])
            for reached, then in enumerate(self.steps[depth + 1 :], depth + 2):
                ways[-1].append((ways[-1][-1][0].joined(then), reached))
        return ways

    def _find(self, value: Any, depth: int) -> Any:
        if depth == len(self.steps):
            return value
        if type(value) is dict:
            best: Any = ABSENT
            for step, reached in self.ways[depth]:
                found = self.through(value, step, reached)
                if is_value(found):
                    return found
                if found is not ABSENT and type(best) is not Blocked:
                    best = found
            return best
        step = self.steps[depth]
        if type(value) is list and step.takes_all:
            return self._in_each(value, depth + 1) if value else []
        if type(value) is list and step.index is not None:
            is_there = -len(value) <= step.index < len(value)
            return self._find(value[step.index], depth + 1) if is_there else ABSENT
        # Senders write "no object" as null, as false, as an empty text and as an empty list.
        return ABSENT if value is False or is_blank(value) else Blocked(self, depth, value)

    def through(self, holder: Document, step: Step, reached: int) -> Any:
        """What one way into an object finds."""
        if not step.pattern:
            return self._find(holder[step.key], reached) if step.key in holder else ABSENT
        if step.takes_all and not holder:
            return []
        members = [holder[key] for key in step.keys_in(holder)]
        if reached == len(self.steps):
            return members or ABSENT
        found = self._in_each([each for each in members if type(each) in (dict, list)], reached)
        if found is ABSENT and step.takes_all and reached > 1 and self.steps[reached].key in holder:
            return Blocked(self, reached - 1, holder)
        return found

    def _in_each(self, items: list[Any], depth: int) -> Any:
        """An item that lacks the rest of the path gives None, so that two arrays stay in step."""
        found = [self._find(each, depth) for each in items]
        if blocked := next((each for each in found if type(each) is Blocked), None):
            return blocked
        if all(each is ABSENT for each in found):
            return ABSENT
        if any(step.pattern for step in self.steps[depth:]):
            return [inner for each in found if each is not ABSENT for inner in each]
        return [None if each is ABSENT else each for each in found]

    def _descend(self, documents: Sequence[Any], absent: Absent | None) -> list[Any] | None:
        """None unless the documents are alike along the path, and no key with a dot is needed."""
        levels = [documents]
        for depth, step in enumerate(self.steps, 1):
            stand_in = absent if depth == len(self.steps) else _NO_MEMBERS
            if (values := _children(levels[-1], step, stand_in)) is None:
                return None
            levels.append(values)
        assert values is not None
        if len(self.steps) > 1 and (has_nulls(values) or (absent and absent in values)):
            for holders, ways in zip(levels, self.ways, strict=False):
                if holders and type(holders[0]) is dict:
                    for step, _ in ways[1:]:
                        if any(map(contains, holders, repeat(step.key))):
                            return None
        return values

    def _gather(self, documents: Sequence[Any]) -> Sequence[Any] | None:
        """None unless the path has one wildcard, and all that it finds have the rest of it."""
        depth, *more = (at for at, step in enumerate(self.steps) if step.pattern)
        wild, after = self.steps[depth], self.steps[depth + 1 :]
        if more or (groups := _all_have(documents, self.steps[:depth])) is None:
            return None
        if (types := set(map(type, groups))) == {dict}:
            groups = [[each[key] for key in wild.keys_in(each)] for each in groups]
        elif types != {list} or not wild.takes_all:
            return None
        if not all(groups):
            return None
        if not after:
            return groups
        if (leaves := _all_have(list(chain.from_iterable(groups)), after)) is None:
            return None
        return regrouped(leaves, groups)


def regrouped(items: Sequence[Any], groups: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
    """The items, cut into parts that are as long as the groups."""
    return [items[start:end] for start, end in pairwise(accumulate(map(len, groups), initial=0))]


def _children(holders: Sequence[Any], step: Step, absent: object) -> list[Any] | None:
    with suppress(KeyError, TypeError):  # the fastest way, if all of them have the key
        return list(map(itemgetter(step.key), holders))
    try:
        return list(map(dict.get, holders, repeat(step.key), repeat(absent)))
    except TypeError:
        if step.index is None or set(map(type, holders)) != {list}:
            return None
    try:
        return list(map(itemgetter(step.index), holders))
    except IndexError:
        return None


def _all_have(holders: Sequence[Any], steps: Sequence[Step]) -> Sequence[Any] | None:
    for step in steps:
        if (children := _children(holders, step, None)) is None:
            return None
        holders = children
    return None if has_nulls(holders) else holders


def has_nulls(values: Sequence[Any]) -> bool:
    return not all(values) and None in values  # `all` takes a third of the time


def is_value(found: object) -> bool:
    return found is not None and found is not ABSENT and type(found) is not Blocked


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else value is None or value == []
