"""One process at a time goes on with a rebuild: the one that started last.

So a run after a kill need not wait, and of two at once the first stops at its next step.
"""

import asyncio
import secrets

from headrace.errors import Stop
from headrace_enricher.search import Hit, Search
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sync import moves
from headrace_enricher.sync.moves import Record


class Lease:
    def __init__(self, settings: EnricherSettings, search: Search, record: Record) -> None:
        self.record = record.model_copy(update={"owner": secrets.token_hex(4)})
        self._settings, self._search = settings, search
        self._saving = asyncio.Lock()

    async def take(self, before: Hit | None) -> bool:
        """False if the stored record is no longer the one that was read."""
        return await self._swap(before) or await self.is_held()

    async def save(self) -> None:
        """Store the record. Raises `Stop` if another process has taken it."""
        async with self._saving:
            while hit := await self._own():
                if await self._swap(hit):
                    return
        raise Stop(f"another rebuild of {self._settings.es_index} has taken over, and goes on")

    async def is_held(self) -> bool:
        return await self._own() is not None

    async def end(self) -> None:
        if hit := await self._own():
            await self._search.discard(hit)

    async def _own(self) -> Hit | None:
        hit, stored = await moves.load(self._settings, self._search)
        return hit if stored and stored.owner == self.record.owner else None

    async def _swap(self, before: Hit | None) -> bool:
        place = self._settings.checkpoint_index, moves.record_id(self._settings)
        return await self._search.swap(*place, before, self.record.model_dump(mode="json"))
