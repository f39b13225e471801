"""Keeps documents whose keys are ids from using up an index's field limit.

The cluster maps each key that it has not seen as a field, and at its limit it refuses every
document that has a new one. So the last quarter of the limit is kept for ordinary fields. A crowd
of keys may also be real fields, and where that is likely only the last few are kept from it.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from headrace.documents.paths import Document
from headrace.errors import quote
from headrace_enricher.flow.errors import StartOver
from headrace_enricher.metrics import reject
from headrace_enricher.search.bulk import Bulk, Outcome, Write
from headrace_enricher.search.client import Search
from headrace_enricher.search.shape import Shape, takes_fields

OPEN_PART = 0.75
LAST_FIELDS = 50
# Ids mostly have a digit. Keys that have none must be many more to count as a crowd.
CROWD_OF_NUMBERED, CROWD_OF_WORDS = 10, 50
# Replicas cannot see what the others are about to add, so each looks again after this many.
FIELDS_AT_ONCE = 40

_LIMITS = "index.mapping.total_fields"
_NUMBERED = re.compile(r"[\d@]")


class Family(NamedTuple):
    """The keys of one object that look alike."""

    path: str  # empty for the document itself
    is_numbered: bool

    @classmethod
    def of(cls, field: str) -> "Family":
        path, _, key = field.rpartition(".")
        return cls(path, bool(_NUMBERED.search(key)))


# Any field at the top without a digit may be an ordinary one, so only one document's own count.
_ORDINARY = Family("", is_numbered=False)


class _Node:
    """An object of the mapping that maps new keys, or has an object inside that does."""

    def __init__(self, mapping: Document, is_dynamic: bool) -> None:
        self.is_dynamic = str(mapping.get("dynamic", is_dynamic)).lower() == "true"
        fields = mapping.get("properties", {})
        self.names = set(fields)
        inner = {
            n: _Node(each, self.is_dynamic) for n, each in fields.items() if takes_fields([each])
        }
        self.objects: dict[str, _Node] = {
            name: each for name, each in inner.items() if each.is_dynamic or each.objects
        }

    def knows(self, value: object) -> bool:
        """The quick test that nearly all documents pass."""
        if type(value) is not dict:
            return type(value) is not list or all(map(self.knows, value))
        if self.is_dynamic and not self.names.issuperset(value):
            for name in value.keys() - self.names:
                if value[name] not in (None, []):  # which map no field
                    return False
        return not self.objects or all(
            self.objects[name].knows(value[name]) for name in self.objects.keys() & value.keys()
        )


class Room:
    """What an index has mapped, and how much more it may."""

    def __init__(self, shape: Shape) -> None:
        self._root = _Node(shape.mapping, is_dynamic=True)
        self._limit = int(shape.settings.get(f"{_LIMITS}.limit", 1000))
        self._fields: set[str] = set()
        self._members: Counter[Family] = Counter()
        self._weights: Counter[Family] = Counter()
        self._used = 0
        templates = shape.mapping.get("dynamic_templates", [])
        rules = [rule for template in templates for rule in template.values()]
        # A template may map a new object as one field, whatever its keys.
        self._opens_objects = not any(_closes_objects(rule.get("mapping", {})) for rule in rules)
        # A text gets a keyword too, unless a template says otherwise. In doubt the cluster judges.
        self._text_weight = min(
            (_weight(rule.get("mapping", {})) for rule in rules if _may_take_texts(rule)), default=2
        )
        # With this setting the cluster takes every document, and leaves the rest unmapped.
        self._refuses = shape.settings.get(f"{_LIMITS}.ignore_dynamic_beyond_limit") != "true"
        self.add({path: _weight(each) for path, each in shape.fields.items()})

    def newcomers(self, document: Document) -> dict[str, int]:
        """The fields that the cluster would add for it, each with how many it counts as."""
        if self._root.knows(document):
            return {}
        found: dict[str, int] = {}
        waiting: list[tuple[_Node | None, str, object]] = [(self._root, "", document)]
        while waiting and len(found) <= self._limit:
            node, prefix, value = waiting.pop()
            for name, inner in _members(value):
                path = prefix + name
                if node and name in node.names:
                    if name in node.objects:
                        waiting.append((node.objects[name], f"{path}.", inner))
                elif (node is None or node.is_dynamic) and inner is not None:
                    if path not in self._fields:
                        found[path] = self._text_weight if isinstance(inner, str) else 1
                    if self._opens_objects:
                        waiting.append((None, f"{path}.", inner))
        return found

    def add(self, fields: dict[str, int]) -> None:
        self._fields.update(fields)
        self._used += sum(fields.values())
        self._members.update(map(Family.of, fields))
        self._weights.update(_weights(fields))

    def objection(self, fields: dict[str, int]) -> str | None:
        """Why a document that brings these fields is not to be written, with the remedy."""
        used = self._used + sum(fields.values())
        if used <= self._limit * OPEN_PART or not self._refuses:
            return None
        brought, weights = Counter(map(Family.of, fields)), _weights(fields)
        # An ordinary field in an object that an id names belongs to that crowd too.
        members = {family: brought[family] + self._members[family] for family in weights}
        if _ORDINARY in members:
            members[_ORDINARY] = brought[_ORDINARY]
        weights += self._weights
        if used <= self._limit - LAST_FIELDS:
            members = {f: n for f, n in members.items() if self._is_surely_ids(f, weights[f])}
        return self._about_crowd(members, weights, fields)

    def complaint(self) -> str | None:
        """The same, of keys that have taken more than their part already."""
        members = {family: count for family, count in self._members.items() if family != _ORDINARY}
        is_full = self._used > self._limit * OPEN_PART
        return self._about_crowd(members, self._weights, sorted(self._fields)) if is_full else None

    def _is_surely_ids(self, family: Family, weight: int) -> bool:
        """Words, and keys at the top, are as likely the columns of a wide table. And keys that hold
        more than the open part already were let in by somebody who wanted them.
        """
        was_let_in = self._weights[family] > self._limit * OPEN_PART
        is_numbered_inside = family.is_numbered and bool(family.path)
        return is_numbered_inside and weight >= self._limit // 2 and not was_let_in

    def _about_crowd(
        self, members: dict[Family, int], weights: Counter[Family], fields: Iterable[str]
    ) -> str | None:
        crowds = [
            (count, family)
            for family, count in members.items()
            if count >= (CROWD_OF_NUMBERED if family.is_numbered else CROWD_OF_WORDS)
            and weights[family] >= self._limit // 10
        ]
        if not crowds:
            return None
        _, family = max(crowds)
        return self._remedy(family, next(path for path in fields if family in _families(path)))

    def _remedy(self, family: Family, example: str) -> str:
        where = f"of {quote(family.path)}" if family.path else "at the top of the document"
        remedy = (
            f'leave {quote(family.path)} out with ENRICHER_OMIT, or map it as {{"enabled": false}}'
            if family.path
            else 'choose the fields with ENRICHER_FIELDS, or set "dynamic": false'
        )
        return (
            f"the keys {where} look like ids, such as {quote(example)}, and would use up the"
            f" index's limit of {self._limit:,} fields: {remedy} in ENRICHER_MAPPING and run"
            " `rebuild`. If they are real fields, raise index.mapping.total_fields.limit"
        )


def _weight(field: Document) -> int:
    return 1 + len(field.get("fields", {}))


def _may_take_texts(rule: Document) -> bool:
    kinds = rule.get("match_mapping_type", "*")
    return not {"*", "string"}.isdisjoint([kinds] if isinstance(kinds, str) else kinds)


def _closes_objects(mapping: Document) -> bool:
    is_off = any(str(mapping.get(name)).lower() == "false" for name in ("enabled", "dynamic"))
    return is_off or mapping.get("type") in ("flattened", "flat_object")


def _members(value: object) -> Iterator[tuple[str, object]]:
    """The keys of an object, or of each in a list, with each value. A dot opens an object."""
    waiting = [("", value)]
    while waiting:
        name, each = waiting.pop()
        if isinstance(each, list):
            waiting += [(name, item) for item in each]
        elif name:
            head, dot, rest = name.partition(".")
            yield head, {rest: each} if dot else each
        elif isinstance(each, dict):
            waiting += [(key, inner) for key, inner in each.items() if key]


def _families(field: str) -> list[Family]:
    """Its own, and that of each object around it."""
    steps = field.split(".")
    return [Family.of(".".join(steps[: end + 1])) for end in range(len(steps))]


def _weights(fields: dict[str, int]) -> Counter[Family]:
    weights: Counter[Family] = Counter()
    for path, count in fields.items():
        for family in _families(path):
            weights[family] += count
    return weights


class GuardedBulk:
    """Writes to one index as `Bulk` does, and rejects what `Room` objects to."""

    def __init__(self, bulk: Bulk, search: Search, shape: Shape) -> None:
        self._bulk, self._search, self._index = bulk, search, shape.name
        self._room = Room(shape)  # only ever of what the cluster has mapped
        self._turn = asyncio.Lock()

    async def write(self, writes: Sequence[Write]) -> Outcome:
        waiting = [at for at, each in enumerate(writes) if self._room.newcomers(each.fields)]
        if not waiting:
            return await self._bulk.write(writes)
        outcome = Outcome([], [])
        plain = sorted(set(range(len(writes))) - set(waiting))

        async def write(positions: list[int]) -> None:
            written, stale = await self._bulk.write([writes[at] for at in positions])
            outcome.written.extend(positions[at] for at in written)
            outcome.stale.extend(positions[at] for at in stale)

        async with self._turn:
            while waiting:
                if not (shapes := await self._search.find(self._index)):
                    raise StartOver(f"the index {self._index} is gone")
                self._room = Room(shapes[0])
                known, first, waiting = self._sorted_out(writes, waiting, Room(shapes[0]))
                plain += known
                await write(first)
        await write(sorted(plain))
        return outcome

    def _sorted_out(
        self, writes: Sequence[Write], positions: list[int], ahead: Room
    ) -> tuple[list[int], list[int], list[int]]:
        """Those that add no field, those that add some now, and those to be judged after that."""
        known: list[int] = []
        first: list[int] = []
        added = 0
        for done, at in enumerate(positions):
            if not self._room.newcomers(writes[at].fields):
                known.append(at)
                continue
            fields = ahead.newcomers(writes[at].fields)
            objection = ahead.objection(fields)
            if first and (objection or added + len(fields) > FIELDS_AT_ONCE):
                return known, first, positions[done:]
            if objection:
                reject(writes[at].id, "too_many_fields", objection)
            else:
                first.append(at)
                ahead.add(fields)
                added += len(fields)
        return known, first, []
