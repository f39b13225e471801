"""Remembers the parents of children that were rejected, since a parent may be the cause.

Children are found by their stamps. But the stamp of a rejected version never reached the index,
so no search would find that child once its parent is mended.
"""

from collections.abc import Collection, Sequence

from headrace.runtime.logs import log
from headrace_enricher.rules.joins import ParentIds, listed

# Each checkpoint holds them all. An id counts with its quotes and its comma.
MOST_CHARACTERS = 200_000


def _size(couch_id: str, parent_ids: Sequence[str]) -> int:
    return sum(len(each) + 3 for each in (couch_id, *parent_ids))


class RejectedChildren:
    """It changes `parents` in place, so the checkpoint that holds it is always up to date."""

    def __init__(self, parents: dict[str, list[str]]) -> None:
        self._parents = parents  # by the child's CouchDB id
        self._room = MOST_CHARACTERS - sum(map(_size, parents, parents.values()))
        self._has_warned = False

    def add(self, couch_id: str, by_join: Sequence[ParentIds]) -> None:
        self._forget(couch_id)
        if not (parent_ids := sorted({each for ids in by_join for each in listed(ids)})):
            return
        if (size := _size(couch_id, parent_ids)) <= self._room:
            self._parents[couch_id] = parent_ids
            self._room -= size
        elif not self._has_warned:
            self._has_warned = True
            log.warning("too many rejects to remember: run `verify --repair` once they are mended")

    def take(self, changed: Collection[str]) -> list[str]:
        """Forget those that these changes touch, and return those that only a parent's does.

        The caller tries them again, and adds each that is still rejected.
        """
        touched = [
            couch_id
            for couch_id, parent_ids in self._parents.items()
            if couch_id in changed or any(each in changed for each in parent_ids)
        ]
        for couch_id in touched:
            self._forget(couch_id)
        return [each for each in touched if each not in changed]

    def _forget(self, couch_id: str) -> None:
        if parent_ids := self._parents.pop(couch_id, None):
            self._room += _size(couch_id, parent_ids)
