"""What `sync` has asked a person to look at.

It is stored beside the checkpoint, so that it outlasts a restart and a new snapshot. It is a
document of its own, so that `verify --repair` can remove it while `sync` saves checkpoints.
"""

from collections.abc import Sequence

from headrace.documents.paths import Document
from headrace.runtime.lifecycle import Concern, Run
from headrace_enricher.search import Hit, Search, Shape
from headrace_enricher.servers import Servers
from headrace_enricher.settings import STAMP, EnricherSettings
from headrace_enricher.sync.checkpoint import FORMAT, Objection, require_known_format
from headrace_enricher.sync.claims import from_database

STORED: tuple[Concern, ...] = ("held_deletes", "foreign_state", "lost_commits")


def _id(settings: EnricherSettings, shape: Shape, share: int) -> str:
    return f"concerns:{shape.uuid}:{settings.couch_db}:{share}"


async def load(settings: EnricherSettings, search: Search, shape: Shape, share: int) -> Hit | None:
    if hit := await search.load(settings.checkpoint_index, _id(settings, shape, share)):
        require_known_format(hit.source, f"{hit.id} in {hit.index_name}")
    return hit


async def stored(settings: EnricherSettings, search: Search, shape: Shape) -> dict[Concern, str]:
    hit = await load(settings, search, shape, settings.share.number)
    return {each: str(hit.source[each]) for each in STORED if hit and each in hit.source}


def about_objection(settings: EnricherSettings, objection: Objection) -> str:
    return (
        f"{objection.reason}, so a snapshot makes {settings.es_index} agree with what"
        f" {settings.couch_db} holds now: check ENRICHER_COUCH_URL, and confirm with"
        " `verify --repair` that this database is the right one"
    )


async def about_orphans(
    settings: EnricherSettings, servers: Servers, shape: Shape, databases: Sequence[str]
) -> str | None:
    """Several databases may fill one index, so only one that is gone proves neglect."""
    couch, search, _ = servers
    for name in databases:
        if await couch.lacks_database(name) and (
            count := await search.count(shape.name, from_database(shape, name))
        ):
            return (
                f"{settings.es_index} holds {count:,} documents from the database {name}, which"
                f" this CouchDB server lacks, so nothing keeps them up: delete those whose"
                f" {STAMP}.db is {name}, or bring the database back. If another server has it,"
                " give each server its own ENRICHER_CHECKPOINT_INDEX"
            )
    return None


class Concerns:
    def __init__(
        self,
        settings: EnricherSettings,
        run: Run,
        servers: Servers,
        shape: Shape,
        other_databases: Sequence[str],
    ) -> None:
        self._settings, self._run, self._servers, self._shape = settings, run, servers, shape
        self._other_databases = other_databases

    async def refresh(self) -> dict[Concern, str]:
        """Show in `/readyz` what holds now, and return the stored part of that."""
        settings, shape = self._settings, self._shape
        messages = await stored(settings, self._servers.search, shape)
        for concern in STORED:
            self._run.set_concern(concern, messages.get(concern))
        orphans = await about_orphans(settings, self._servers, shape, self._other_databases)
        self._run.set_concern("orphaned_state", orphans)
        return messages

    async def set(self, concern: Concern, message: str | None) -> None:
        settings, search = self._settings, self._servers.search
        messages = await stored(settings, search, self._shape) | {concern: message}
        kept: Document = {name: text for name, text in messages.items() if text}
        document_id = _id(settings, self._shape, settings.share.number)
        await search.store(settings.checkpoint_index, document_id, {"version": FORMAT, **kept})
        self._run.set_concern(concern, message)
