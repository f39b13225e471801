"""A batch of records as paths see it: a path finds its values in all of them at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, Self, TypeVar

from headrace.documents.paths import Absent, Document, Found, Path
from headrace.documents.rest import remove
from headrace.documents.syntax import KEY, PATH, PAYLOAD, ROOT, VALUE

Item = TypeVar("Item")
# The values of a reserved name, by position. With True they are wanted as the text that was sent.
Reserved = Callable[[str, bool], Sequence[Any]]
# A path, and the records from which it was read, or None for all of them.
Read = tuple[Path, Sequence[int] | None]


def at_positions(items: Sequence[Item], positions: Sequence[int]) -> Sequence[Item]:
    if isinstance(positions, range):
        return items[positions.start : positions.stop]
    return list(map(items.__getitem__, positions))


@dataclass(frozen=True, kw_only=True)
class Records(ABC):
    positions: Sequence[int]  # of these records in their batch
    reserved: Reserved = field(default=lambda name, as_text: ())
    has_types: bool = False  # as JSON has; in other formats a number is text
    are_texts: bool = False  # a promise that each field is a text or None

    def __len__(self) -> int:
        return len(self.positions)

    def find(self, path: Path, absent: Absent | None = None, *, as_text: bool = False) -> Found:
        if not path.reserved:
            return self._find(path, absent)
        if path.reserved == ROOT and path.steps:
            return path.pluck(at_positions(self.reserved(ROOT, False), self.positions), absent)
        values = at_positions(self.reserved(path.reserved, as_text), self.positions)
        if path.levels is not None:
            parts = {text: _levels(text, path, absent) for text in set(values)}
            values = list(map(parts.__getitem__, values))
        return Found(values, {})

    def is_typed(self, path: Path) -> bool:
        name = path.reserved and path.reserved.partition(".")[0]
        return self.has_types and name in (None, PAYLOAD, KEY, VALUE, ROOT)

    @abstractmethod
    def only(self, kept: Sequence[int]) -> Self: ...

    @abstractmethod
    def rest(self, read: Sequence[Read]) -> Sequence[Any]:
        """For each record, the fields that were not read, or None."""

    @abstractmethod
    def _find(self, path: Path, absent: Absent | None) -> Found: ...


def _levels(text: str, path: Path, absent: Absent | None) -> str | Absent | None:
    # A topic that starts with / has an empty first level, but a file's path has no such folder.
    levels = (text.removeprefix("/") if path.reserved == PATH else text).split("/")
    first = path.levels.start if isinstance(path.levels, slice) else path.levels
    assert first is not None
    if not -len(levels) <= first < len(levels):
        return absent
    return "/".join(levels[first:]) if isinstance(path.levels, slice) else levels[first]


@dataclass(frozen=True)
class Documents(Records):
    """Records that each name their own fields."""

    documents: Sequence[Any]
    are_spare: bool = (
        False  # they are objects that nobody reads after `rest`, so it may change them
    )

    def only(self, kept: Sequence[int]) -> Self:
        positions = at_positions(self.positions, kept)
        return replace(self, positions=positions, documents=at_positions(self.documents, kept))

    def rest(self, read: Sequence[Read]) -> Sequence[Any]:
        try:
            copies = objects = list(
                self.documents if self.are_spare else map(dict.copy, self.documents)
            )
        except TypeError:  # any other document is left whole
            copies = [each.copy() if type(each) is dict else each for each in self.documents]
            objects = [each if type(each) is dict else {} for each in copies]
        # The longest first: once `a` is gone, `a.b` would take the key "a.b", which it never read.
        for path, some in sorted(read, key=lambda each: -len(each[0].steps)):
            is_shared = not self.are_spare or (
                len(path.steps) > 1 and any(_may_hold(other, path) for other, _ in read)
            )
            holders = objects if some is None else at_positions(objects, some)
            remove(holders, path, is_shared=is_shared)
        if copies is objects:
            return copies if all(copies) else [each or None for each in copies]
        return [None if each == {} else each for each in copies]

    def _find(self, path: Path, absent: Absent | None) -> Found:
        return path.pluck(self.documents, absent)


def _may_hold(outer: Path, inner: Path) -> bool:
    """Whether what one path finds may have an object in it through which the other leads."""
    if outer.whole.key.count(".") >= inner.whole.key.count("."):  # a key may have dots in it
        return False
    return any(step.keys_in({inner.steps[0].key: None}) for step, _ in outer.ways[0])


@dataclass(frozen=True)
class Table(Records):
    """Records that share their fields, which are kept by name. None is a field that is absent."""

    fields: Mapping[str, Sequence[Any]]
    # Where a field has further names, as in a header: the field that each path's name means.
    meanings: Mapping[str, str] | None = None
    spellings: Mapping[str, str] = field(default_factory=dict)  # which a wildcard matches too

    def only(self, kept: Sequence[int]) -> Self:
        fields = {name: at_positions(values, kept) for name, values in self.fields.items()}
        return replace(self, positions=at_positions(self.positions, kept), fields=fields)

    def rest(self, read: Sequence[Read]) -> Sequence[Any]:
        taken = {name for path, some in read if some is None for name in self._names(path)}
        left = {name: values for name, values in self.fields.items() if name not in taken}
        if not left:
            return [None] * len(self)
        rows = zip(*left.values(), strict=True)
        rest: list[Document] = list(map(dict, map(zip, repeat(left), rows)))
        partly = [(name, some) for path, some in read if some for name in self._names(path)]
        for name, some in partly:
            for at in some:
                rest[at].pop(name, None)
        if partly or any(None in values for values in left.values()):
            return [{k: v for k, v in each.items() if v is not None} or None for each in rest]
        return rest

    def _find(self, path: Path, absent: Absent | None) -> Found:
        found = [self.fields[name] for name in self._names(path)]
        if not found:
            return Found([absent] * len(self), {})
        if path.is_wild:
            return Found(list(map(list, zip(*found, strict=True))), {})
        values = found[0]
        if absent and None in values:
            values = [absent if each is None else each for each in values]
        return Found(values, {})

    def _names(self, path: Path) -> list[str]:
        if pattern := path.whole.pattern:
            fits, spelt = pattern.fullmatch, self.spellings
            return [name for name in self.fields if fits(name) or fits(spelt.get(name, name))]
        name = path.whole.key if self.meanings is None else self.meanings.get(path.whole.key, "")
        return [name] if name in self.fields else []
