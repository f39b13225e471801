"""Finds the few contents that a file may hold, so that no file is compared with them all."""

from collections.abc import Hashable, Iterable, Iterator

from headrace_harvester.identity.content import Content
from headrace_harvester.identity.marks import Marks, doublings
from headrace_harvester.identity.names import name_of, originals
from headrace_harvester.identity.position import WINDOW

# Under one key, only so many of the newest contents are tried. A file that has not grown since
# it was last read is found by its end, however old it is.
NEWEST = 16


def _start_of(content: Content) -> int:
    """The deepest mark of its head, or 0 if it is too short to have one."""
    deepest = doublings(min(content.known, WINDOW))[-1:]
    return content.marks.get(deepest[0], 0) if deepest else 0


class _Slots:
    """The slots under each key, oldest first. Two keys that collide only add a candidate.

    A first load files each content under several keys, and nearly all have that one slot. As
    tuples and lists they would lie among the contents, where Python cannot give their memory back.
    """

    def __init__(self) -> None:
        self._by_hash: dict[int, int | list[int]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return hash(key) in self._by_hash

    def add(self, keys: Iterable[Hashable], slot: int) -> None:
        for key in map(hash, keys):
            held = self._by_hash.setdefault(key, slot)
            if isinstance(held, list):
                if held[-1:] != [slot]:
                    held.append(slot)
            elif held != slot:
                self._by_hash[key] = [held, slot]

    def newest(self, keys: Iterable[Hashable]) -> Iterator[int]:
        for held in filter(None, map(self._by_hash.get, map(hash, keys))):
            yield from held[-NEWEST:] if isinstance(held, list) else [held]

    def remove(self, key: Hashable, slot: int) -> None:
        """If it is among the newest."""
        held = self._by_hash.get(hash(key))
        if held == slot:
            del self._by_hash[hash(key)]
        elif isinstance(held, list) and slot in held[-NEWEST:]:
            del held[held.index(slot, -NEWEST)]


class Candidates:
    """An index for one poll. What it gives is only worth a closer look."""

    def __init__(self) -> None:
        self._slots = _Slots()

    def add(self, content: Content, *, may_have_moved: bool) -> None:
        start, end = _start_of(content), content.marks[content.known]
        keys: list[Hashable] = [("original", path) for path in originals(content.log)]
        keys.append(("equal", end, content.modified))
        for path in {*content.names, content.path, content.log, content.target} - {""}:
            keys += [("path", path), ("name", name_of(path), start), ("name", name_of(path), end)]
        if may_have_moved:
            ends = {end, *(content.marks[each] for each in content.ends)}
            keys += [("moved", start), *(("moved", each) for each in ends)]
            keys += [
                ("moved", each, seen.modified) for each in ends for seen in content.names.values()
            ]
        self._slots.add(keys, content.slot)

    def by_start(self, path: str, real_path: str, head: Marks) -> Iterator[int]:
        sources = originals(path)
        keys: list[Hashable] = [("path", each) for each in (path, real_path, *sources)]
        keys.append(("original", path))
        names = list(map(name_of, sources))
        for start in (0, *head.values()):
            keys.append(("moved", start))
            keys += [("name", name, start) for name in names]
        return self._slots.newest(keys)

    def by_end(self, path: str, end: int, modified: int) -> Iterator[int]:
        names = [("name", name_of(each), end) for each in originals(path)]
        return self._slots.newest([*names, ("moved", end), ("moved", end, modified)])

    def take_moved(self, slot: int, end: int, modified: int) -> None:
        """It is found, and makes room for the next of many equal files that moved together."""
        self._slots.remove(("moved", end, modified), slot)

    def has_equal(self, end: int, modified: int) -> bool:
        return ("equal", end, modified) in self._slots
