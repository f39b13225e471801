"""Deletes that follow from absence alone: the source is missing with no tombstone, has no key, or
is left out by a SELECT or SKIP under which it may never have been indexed.

A purge looks like that, but so do an empty database and a typo in one of those settings. So they
are gathered, and go through only if they are few.
"""

import time
from collections.abc import Iterable

from headrace_enricher.flow.batches import batches
from headrace_enricher.search import Search
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sync.claims import CLAIMS_AT_ONCE, Claim, from_database
from headrace_enricher.sync.mirror import ALL_DOUBTS, Mirror
from headrace_enricher.sync.store import CheckpointStore

MOST_EVER = 10_000
# The deletes of a day count together, or a slow trickle could empty the index.
WINDOW = 24 * 3600
LONGEST_GATHERING = 60.0


def allowance(documents: int) -> int:
    """One in twenty, or in a small index up to ten if that is no more than about a quarter."""
    return min(max(documents // 20, min(10, (documents + 2) // 4)), MOST_EVER)


class Absences:
    def __init__(
        self, settings: EnricherSettings, search: Search, store: CheckpointStore, mirror: Mirror
    ) -> None:
        self._settings, self._search, self._store, self._mirror = settings, search, store, mirror
        self._claims: set[Claim] = set()
        self._beyond = 0  # too many to go through, so only counted
        self._first_at = 0.0

    def __len__(self) -> int:
        return len(self._claims) + self._beyond

    @property
    def is_overdue(self) -> bool:
        return bool(self) and time.monotonic() - self._first_at > LONGEST_GATHERING

    def add(self, claims: Iterable[Claim]) -> None:
        if not self:
            self._first_at = time.monotonic()
        for claim in claims:
            if len(self._claims) <= MOST_EVER:
                self._claims.add(claim)
            else:
                self._beyond += 1

    async def settle(self, *, is_all: bool = False) -> None:
        """Delete what was gathered, or hold it. The caller then saves the checkpoint.

        `is_all` says that the whole index was searched, so that finding none lifts a hold.
        """
        if not self and not is_all:
            return
        concerns, checkpoint = self._store.concerns, self._store.checkpoint
        held = (await concerns.refresh()).get("held_deletes")
        if time.time() - checkpoint.absences_since > WINDOW:
            checkpoint.absences_since, checkpoint.absences_deleted = int(time.time()), 0
        if not self:
            if held:
                await concerns.set("held_deletes", None)
            return
        ours = await self._count_ours()
        if held or len(self) + checkpoint.absences_deleted > allowance(ours):
            # Also an unchanged hold is stored, so that a repair that began before leaves it.
            await concerns.set("held_deletes", held if held and not is_all else self._plea(ours))
            checkpoint.absences_deleted = 0
        else:
            for claims in batches(list(self._claims), CLAIMS_AT_ONCE):
                await self._mirror.reconcile(claims, despite=ALL_DOUBTS)
            await self._search.refresh(self._store.shape.name)
            checkpoint.absences_deleted += len(self)
        self._claims, self._beyond = set(), 0

    async def _count_ours(self) -> int:
        shape = self._store.shape
        await self._search.refresh(shape.name)
        stamped = await self._search.count(
            shape.name, from_database(shape, self._settings.couch_db)
        )
        return max(stamped // self._settings.share.total, len(self))

    def _plea(self, ours: int) -> str:
        settings = self._settings
        fate, names = "have no key", "ENRICHER_KEY_FIELD and ENRICHER_KEY_PATTERN"
        if settings.is_general:
            fate, names = "are not selected", "ENRICHER_SELECT and ENRICHER_SKIP"
        return (
            f"{len(self):,} of {ours:,} documents in {settings.es_index} are not deleted, though"
            f" their sources are missing from {settings.couch_db} or {fate}: check the database,"
            f" {names}. `verify` lists them, and `verify --repair` deletes them"
        )
