"""Finds the few contents that a file may hold, so that no file is compared with them all."""

from collections import defaultdict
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


class Candidates:
    """An index for one poll. What it gives is only worth a closer look."""

    def __init__(self) -> None:
        self._slots: defaultdict[Hashable, list[int]] = defaultdict(list)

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
        for key in keys:
            if (slots := self._slots[key])[-1:] != [content.slot]:
                slots.append(content.slot)

    def by_start(self, path: str, real_path: str, head: Marks) -> Iterator[int]:
        sources = originals(path)
        keys: list[Hashable] = [("path", each) for each in (path, real_path, *sources)]
        keys.append(("original", path))
        for start in (0, *head.values()):
            keys += [("moved", start), *(("name", name_of(each), start) for each in sources)]
        return self._newest(keys)

    def by_end(self, path: str, end: int, modified: int) -> Iterator[int]:
        names = [("name", name_of(each), end) for each in originals(path)]
        return self._newest([*names, ("moved", end), ("moved", end, modified)])

    def take_moved(self, slot: int, end: int, modified: int) -> None:
        """It is found, and makes room for the next of many equal files that moved together."""
        if slot in (slots := self._slots.get(("moved", end, modified), []))[-NEWEST:]:
            del slots[slots.index(slot, -NEWEST)]

    def has_equal(self, end: int, modified: int) -> bool:
        return ("equal", end, modified) in self._slots

    def _newest(self, keys: Iterable[Hashable]) -> Iterator[int]:
        return (slot for key in keys for slot in self._slots.get(key, ())[-NEWEST:])
