"""How far `sync` has come, and whether that still holds."""

from hashlib import sha256
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ValidationError

from headrace.documents.paths import Document
from headrace.errors import Stop
from headrace.runtime.lifecycle import Concern
from headrace_enricher.couch.client import Info
from headrace_enricher.couch.ranges import KeyRange
from headrace_enricher.flow.wire import dumps
from headrace_enricher.settings import EnricherSettings

FORMAT = 1
# Checkpoints are fetched by id, or all together.
INDEX_DEFINITION = {
    "settings": {"number_of_shards": 1, "auto_expand_replicas": "0-1"},
    "mappings": {"dynamic": False},
}


def _digest(value: object) -> str:
    return sha256(dumps(value, sort_keys=True)).hexdigest()


def checkpoint_id(settings: EnricherSettings) -> str:
    return f"{settings.es_index}:{settings.couch_db}:{settings.share.number}"


def fingerprint(settings: EnricherSettings) -> str:
    """Of the settings that decide what this replica puts in the index."""
    fills = {field: [fill.markers, fill.source] for field, fill in settings.fills.items()}
    keys = [settings.key_text, settings.parent_pattern, settings.key_strip, settings.key_template]
    rules = [keys, fills, settings.mapped_fields, settings.id_field, settings.share.total]
    joins = {name: join.model_dump() for name, join in settings.joins.items()}
    further = [settings.select, settings.skip or None, joins, sorted(settings.omit)]
    return _digest([*rules, further] if settings.is_general or settings.omit else rules)


def _updates(sequence: str) -> int:
    count = sequence.partition("-")[0]
    return int(count) if count.isdecimal() else 0


def require_known_format(stored: Document, name: str) -> None:
    if isinstance(version := stored.get("version"), int) and version > FORMAT:
        raise Stop(
            f"the checkpoint {name} has format {version}, and this version reads format {FORMAT}:"
            " run the newer version that wrote it"
        )


class Objection(NamedTuple):
    """Why the work cannot go on from a checkpoint, and whether a person must hear of it."""

    reason: str
    concern: Concern | None = None


FOREIGN = Objection("the checkpoint belongs to another CouchDB server", "foreign_state")


class Checkpoint(BaseModel):
    """A field that is added needs a default, which is what older checkpoints get."""

    version: Literal[1] = 1
    server_uuid: str | None = None
    database_created: str
    index_uuid: str
    rules: str
    adopted: bool
    sequence: str  # noted before the snapshot, then moved by each batch of changes
    ranges: list[KeyRange | None]  # what the snapshot has yet to load
    rows_loaded: int = 0
    must_prune: bool  # the index may hold documents without a source, which no change will name
    absences_deleted: int = 0  # since `absences_since`, in seconds of the epoch
    absences_since: int = 0
    parents_waiting: list[str] = []  # changed before `sequence`, with children still to rewrite
    rejected_children: dict[str, list[str]] = {}  # each with its parents, by CouchDB id

    def sealed(self) -> Document:
        """With a checksum: a damaged sequence can look valid, and would skip changes."""
        content = self.model_dump(mode="json")
        return content | {"checksum": _digest(content)}

    @classmethod
    def unsealed(cls, stored: Document) -> Self | None:
        """None if it is damaged. The checksum is of the fields that its writer knew."""
        content = {name: value for name, value in stored.items() if name != "checksum"}
        known = {name: value for name, value in content.items() if name in cls.model_fields}
        if stored.get("checksum") not in (_digest(content), _digest(known)):
            return None
        try:
            return cls.model_validate(known)
        except ValidationError:
            return None

    def objection(
        self, settings: EnricherSettings, database: Info, index_uuids: list[str]
    ) -> Objection | None:
        if index_uuids != [self.index_uuid]:
            return Objection("the index was deleted or replaced")
        if database.created != self.database_created:
            return Objection("the database was created again")
        # Copies of a shard count updates differently, so a cluster's count may step back.
        count_is_telling = database.copies == 1 or database.created == "0"
        if count_is_telling and _updates(database.sequence) < _updates(self.sequence):
            return Objection("the database is behind the checkpoint", "lost_commits")
        if fingerprint(settings) != self.rules:
            return Objection("the rules or the number of shares changed")
        if settings.adopt and not self.adopted:
            return Objection("ADOPT was set")
        return None

    @property
    def has_seen_changes(self) -> bool:
        return _updates(self.sequence) > 0
