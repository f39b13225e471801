"""How `sync` and `rebuild` get along while the alias moves from one index to another.

`rebuild` blocks writes to the old index for its last step. If it dies there, `sync` would wait
for ever, so the record of a rebuild is kept where `sync` can read it.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal

from pydantic import BaseModel, ValidationError

from headrace.documents.paths import Document
from headrace.errors import Abandoned
from headrace.runtime.logs import log
from headrace_enricher.flow.errors import Stuck
from headrace_enricher.search import Hit, Search, indices
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sync.checkpoint import require_known_format

LOOK_INTERVAL = 0.5
HEARTBEAT = 1.0  # how often a rebuild saves its record
PATIENCE = 10.0  # after which a rebuild that saves nothing is taken for dead


class Record(BaseModel):
    """A rebuild that has begun and not ended."""

    version: Literal[1] = 1
    owner: str = ""  # the process that may go on with it
    old: str
    old_uuid: str
    new: str
    is_created: bool  # by the rebuild, which may then delete it too
    recipe: str  # a digest of the settings that shape the new index
    was_read_only: bool  # so the block on the old index is not ours to lift
    is_blocking: bool = False
    carried: dict[int, int] = {}  # each shard of the old index, up to this write
    has_unfounded: bool = False  # documents of ours were carried that CouchDB has no source for

    def fence(self, owner: str) -> Document:
        """An alias that the last step removes, and so cannot be taken without."""
        return {"index": self.new, "alias": f"{self.new}-switch-{owner}"}


def record_id(settings: EnricherSettings) -> str:
    return f"rebuild:{settings.es_index}"


async def load(settings: EnricherSettings, search: Search) -> tuple[Hit | None, Record | None]:
    """A record that is damaged is as good as none: the work is done again."""
    if hit := await search.load(settings.checkpoint_index, record_id(settings)):
        require_known_format(hit.source, f"{hit.id} in {hit.index_name}")
        with suppress(ValidationError):
            return hit, Record.model_validate(hit.source)
    return hit, None


async def lift_block(search: Search, record: Record) -> None:
    """The fence goes first, so that a rebuild that was only paused cannot move the alias now."""
    await indices.change_aliases(search, [{"remove": record.fence("*")}])
    is_there = await search.uuids(record.old) == [record.old_uuid]
    if record.is_blocking and is_there and not record.was_read_only:
        await indices.allow_writes(search, record.old)
    record.is_blocking = False


@asynccontextmanager
async def watching(settings: EnricherSettings, search: Search) -> AsyncIterator[None]:
    """Raise `Stuck` if writes wait at a blocked index that ES_INDEX has left."""

    async def watch(first: list[str]) -> None:
        seen, since = None, 0.0
        while True:
            await asyncio.sleep(LOOK_INTERVAL)
            if "cluster_block" not in (search.backend.problem or ""):
                continue
            if await search.uuids(settings.es_index) != first:
                raise Stuck(f"{settings.es_index} stands for another index now")
            hit, record = await load(settings, search)
            if not (hit and record and record.is_blocking):
                continue
            if hit.seq_no != seen:
                seen, since = hit.seq_no, time.monotonic()
            elif time.monotonic() - since > PATIENCE:
                log.warning("lifting the write block of a rebuild that stopped", index=record.old)
                await lift_block(search, record)
                await search.swap(hit.index_name, hit.id, hit, record.model_dump(mode="json"))

    async def until_the_drain(first: list[str]) -> None:
        with suppress(Abandoned):
            await watch(first)

    async with asyncio.TaskGroup() as tasks:
        watcher = tasks.create_task(until_the_drain(await search.uuids(settings.es_index)))
        yield
        watcher.cancel()
