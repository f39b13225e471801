"""Remembers the parents of children that were rejected, since a parent may be the cause.

Children are found by their stamps. But the stamp of a rejected version never reached the index,
so no search would find that child once its parent is mended.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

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
        # Those of the rejected version, where known. They only spare tries, and are not stored.
        self._marks: dict[str, Sequence[str]] = {}
        self._room = MOST_CHARACTERS - sum(map(_size, parents, parents.values()))
        self._has_warned = False

    def add(self, couch_id: str, by_join: Sequence[ParentIds], marks: Sequence[str] = ()) -> None:
        self.forget([couch_id])
        if not (parent_ids := sorted({each for ids in by_join for each in listed(ids)})):
            return
        if (size := _size(couch_id, parent_ids)) <= self._room:
            self._parents[couch_id], self._marks[couch_id] = parent_ids, [*set(marks)]
            self._room -= size
        elif not self._has_warned:
            self._has_warned = True
            log.warning("too many rejects to remember: run `verify --repair` once they are mended")

    def forget(self, couch_ids: Iterable[str]) -> None:
        for couch_id in self._parents.keys() & couch_ids:
            self._room += _size(couch_id, self._parents.pop(couch_id))
            self._marks.pop(couch_id, None)

    def parents_among(self, couch_ids: Iterable[str]) -> list[str]:
        return sorted({each for ids in self._parents.values() for each in ids} & {*couch_ids})

    def outdated(self, changed: Collection[str], states: Mapping[str, str | None]) -> list[str]:
        """Those to which a changed parent may now hand down something else, and that have not
        changed themselves. `states` has each such parent's, by its link.
        """

        def is_outdated(marks: set[str]) -> bool:
            return not marks or any(states[link] not in marks for link in marks & states.keys())

        return [
            couch_id
            for couch_id, parent_ids in self._parents.items()
            if couch_id not in changed
            and any(each in changed for each in parent_ids)
            and is_outdated({*self._marks.get(couch_id, ())})
        ]
