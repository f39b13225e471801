"""The contents that are known on one host, indexed so that no file is compared with them all."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice

from headrace_harvester.identity.content import Content, Marks, Sighting, Survey, doublings
from headrace_harvester.records.pieces import WINDOW

FORGET_AFTER = 30 * 86400
# Of the longer contents that start like a file, so many of the newest may be its original.
MOST_RIVALS = 8


def _anchor(marks: Marks, length: int) -> int:
    """The deepest mark of the head, or 0 for a content too short to have one."""
    return next((marks.get(end, 0) for end in doublings(min(length, WINDOW))[-1:]), 0)


class Catalog:
    """It runs ahead of the ledger, and is thrown away whenever a commit fails."""

    def __init__(self, contents: Iterable[Content] = ()) -> None:
        self.contents: dict[int, Content] = {}
        self._changed: dict[int, Content] = {}
        self._last_slot = 0
        self._by_path: dict[str, int] = {}
        self._by_archive: dict[str, int] = {}
        self._by_mark: defaultdict[int, list[int]] = defaultdict(list)
        self._ends_by_anchor: defaultdict[int, Counter[int]] = defaultdict(Counter)
        for content in contents:
            self.put(content)
        self._changed.clear()

    def at(self, path: str) -> Content | None:
        return self.contents.get(self._by_path.get(path, 0))

    def in_archive(self, fingerprint: str) -> Content | None:
        return self.contents.get(self._by_archive.get(fingerprint, 0))

    def ends_to_survey(self, head: Marks) -> set[int]:
        """Where the contents end that start as this head does."""
        anchors = (0, *head.values())
        return {end for anchor in anchors for end in self._ends_by_anchor.get(anchor, ())}

    def candidates(self, path: str, survey: Survey) -> list[Content]:
        steps = doublings(survey.length)
        ending = (value for end, value in survey.marks.items() if end not in steps)
        slots = [slot for value in ending for slot in self._by_mark.get(value, ())]
        for end in steps:  # a content may happen to end at a doubling
            if end in self._ends_by_anchor.get(_anchor(survey.marks, end), ()):
                slots += self._by_mark.get(survey.marks.get(end, 0), ())
        deepest = [survey.marks[end] for end in steps if end in survey.marks][-1:]
        alike = reversed(self._by_mark.get(deepest[0], [])) if deepest else reversed(self.contents)
        longer = (slot for slot in alike if self.contents[slot].known > survey.length)
        slots += [self._by_path.get(path, 0), *islice(longer, MOST_RIVALS)]
        return [self.contents[slot] for slot in dict.fromkeys(slots) if slot]

    def new(self, path: str) -> Content:
        """It joins the catalog when it is `put`, with its first bytes."""
        return Content(self._last_slot + 1, secrets.token_hex(8), path)

    def put(self, content: Content, *, even_if_same: bool = False) -> None:
        old = self.contents.get(content.slot)
        if content == old and not even_if_same:
            return
        for path in content.sightings.keys() - (old.sightings if old else ()):
            self._by_path[path] = content.slot
        self._replace(old, content)

    def _replace(self, old: Content | None, content: Content) -> None:
        if old is None or old.marks is not content.marks:
            self._index(old, content)
        for fingerprint in old.archives if old else ():
            self._by_archive.pop(fingerprint, None)
        self._by_archive |= dict.fromkeys(content.archives, content.slot)
        self.contents[content.slot] = self._changed[content.slot] = content
        self._last_slot = max(self._last_slot, content.slot)

    def sight(self, content: Content, path: str, sighting: Sighting) -> None:
        if self._by_path.get(path) != content.slot:
            self.unsight(path)
        self._by_path[path] = content.slot
        old = self.contents.get(content.slot)
        sighted = replace(
            content,
            length=max(content.length, sighting.length),
            modified=sighting.modified,
            sightings={**content.sightings, path: sighting},
            absent_since=None,
        )
        if old is content and content.sightings.get(path) != sighting:
            self._replace(old, sighted)  # spares a look at each of what may be thousands of copies
        else:
            self.put(sighted)

    def unsight(self, path: str) -> None:
        if content := self.at(path):
            del self._by_path[path]
            self._keep_sightings(content, lambda name: name != path)

    def sweep(self, is_gone: Callable[[str], bool], now: float) -> list[Content]:
        """Drop the paths that are gone, and give the contents that have just lost their last."""
        for path in [path for path in self._by_path if is_gone(path)]:
            del self._by_path[path]
        lost = []
        for slot, content in self.contents.items():
            # Also, a crash between two writes of the ledger can leave a path with two contents.
            if any(self._by_path.get(path) != slot for path in content.sightings):
                self._keep_sightings(content, lambda path: self._by_path.get(path) == slot)  # noqa: B023
            if not (left := self.contents[slot]).sightings and left.absent_since is None:
                lost.append(left)
                self.put(replace(left, absent_since=now))
        return lost

    def expired(self, now: float) -> list[Content]:
        """The last slot stays, or its number would be given out twice."""
        return [
            each
            for each in self.contents.values()
            if now - (each.absent_since or now) > FORGET_AFTER and each.slot != self._last_slot
        ]

    @property
    def change_count(self) -> int:
        return len(self._changed)

    def take_changes(self) -> list[Content]:
        changed, self._changed = self._changed, {}
        return list(changed.values())

    def _keep_sightings(self, content: Content, keep: Callable[[str], bool]) -> None:
        kept = {path: seen for path, seen in content.sightings.items() if keep(path)}
        self.put(replace(content, sightings=kept, path=next(reversed(kept), content.path)))

    def _index(self, old: Content | None, new: Content) -> None:
        before, after = set(old.marks.values() if old else ()), set(new.marks.values())
        for value in before - after:
            self._by_mark[value].remove(new.slot)
            if not self._by_mark[value]:
                del self._by_mark[value]
        for value in after - before:
            self._by_mark[value].append(new.slot)
        for content, step in ((old, -1), (new, 1)):
            for end in {*content.ends, content.known} if content else ():
                ends = self._ends_by_anchor[_anchor(content.marks, end)]  # type: ignore[union-attr]
                ends[end] += step
                if not ends[end]:
                    del ends[end]
