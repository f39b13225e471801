"""How far `sync` has come, and whether that still holds."""

from hashlib import sha256
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from headrace.documents.paths import Document
from headrace_enricher.couch.client import Info
from headrace_enricher.couch.ranges import KeyRange
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.wire import dumps

# A checkpoint is only ever fetched by its id.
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
    fills = {field: [fill.markers, fill.source] for field, fill in settings.fill.items()}
    keys = [settings.key_field, settings.parent_pattern, settings.key_strip, settings.key_template]
    return _digest([keys, fills, settings.mapped_fields, settings.id_field, settings.share.total])


def _updates(sequence: str) -> int:
    count = sequence.partition("-")[0]
    return int(count) if count.isdecimal() else 0


class Checkpoint(BaseModel):
    version: Literal[1] = 1
    database_created: str
    index_uuid: str
    rules: str
    adopted: bool
    sequence: str  # noted before the snapshot, then moved by each batch of changes
    ranges: list[KeyRange | None]  # what the snapshot has yet to load
    rows_loaded: int = 0
    must_prune: bool  # the index held our documents before the snapshot

    def sealed(self) -> Document:
        """With a checksum: a damaged sequence can look valid, and would skip changes."""
        content = self.model_dump(mode="json")
        return content | {"checksum": _digest(content)}

    @classmethod
    def unsealed(cls, stored: Document) -> Self | None:
        try:
            checkpoint = cls.model_validate(stored)
        except ValidationError:
            return None
        return checkpoint if checkpoint.sealed() == stored else None

    def objection(
        self, settings: EnricherSettings, database: Info, index_uuids: list[str]
    ) -> str | None:
        """Why the work cannot go on from here."""
        if index_uuids != [self.index_uuid]:
            return "the index was deleted or replaced"
        if database.created != self.database_created:
            return "the database was created again"
        # Copies of a shard count updates differently, so a cluster's count may step back.
        count_is_telling = database.copies == 1 or database.created == "0"
        if count_is_telling and _updates(database.sequence) < _updates(self.sequence):
            return "the database is behind the checkpoint"
        if fingerprint(settings) != self.rules:
            return "the rules or the number of shares changed"
        if settings.adopt and not self.adopted:
            return "ADOPT was set"
        return None
