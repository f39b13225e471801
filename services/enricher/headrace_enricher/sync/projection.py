"""What `sync` wants the index to hold for a CouchDB document, and how it signs its work."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from headrace.documents.paths import Document, is_blank, lookup, with_value
from headrace_enricher.rules.fills import Inheritance, Rules, as_key
from headrace_enricher.settings import PLACEHOLDER, STAMP, EnricherSettings
from headrace_enricher.wire import dumps

STAMP_VERSION = 1
# `rivals` are other CouchDB documents with the same index id. One moves up if `id` goes.
SEARCHED_STAMP_FIELDS = ("db", "id", "parent", "rivals")
MOST_DUPLICATES = 16
LONGEST_ID = 512

_WORDS = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}


class Indexable(NamedTuple):
    """A CouchDB document that belongs in the index."""

    couch_id: str
    index_id: str | None  # None if it has no id that the cluster would take
    parent_id: str
    document: Document


class Stamp(NamedTuple):
    couch_ids: list[str]  # the document's source, then its duplicates
    parent_id: str
    fields: list[str]  # what was copied, where whole documents are


def _reader(source: str) -> Callable[[Document], Any]:
    if not (paths := [path.strip() for path in PLACEHOLDER.findall(source)]):
        return partial(lookup, path=source)
    form = PLACEHOLDER.sub("{}", source)

    def render(document: Document) -> str | None:
        parts = [_as_text(lookup(document, path)) for path in paths]
        return form.format(*parts).strip() if any(parts) else None

    return render


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    return "" if is_blank(value) else dumps(value).decode()


def _texts(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


class Projection:
    def __init__(self, settings: EnricherSettings, rules: Rules) -> None:
        self.database = settings.couch_db
        self._rules = rules
        self._sources = settings.mapped_fields
        self._readers = {field: _reader(source) for field, source in self._sources.items()}
        self._owned = [*self._sources, *settings.fill] if self._sources else []
        self._key = _reader(self._sources.get(rules.key_field, rules.key_field))
        # Many children share a key that is nothing but their parent's name.
        is_reference = settings.fill and not settings.parent_pattern
        id_field = settings.id_field or ("_id" if is_reference else None)
        self._id = _reader(id_field) if id_field else self._key

    def indexable(self, document: Document) -> Indexable | None:
        """None for a document without a key, such as a headquarters: it is not indexed."""
        if (parent_id := self._rules.parent_id(self._key(document))) is None:
            return None
        index_id = as_key(self._id(document))
        if index_id and len(index_id.encode()) > LONGEST_ID:
            index_id = None
        return Indexable(document["_id"], index_id, parent_id, document)

    def source(
        self, indexable: Indexable, inheritance: Inheritance | None, duplicates: Sequence[str] = ()
    ) -> Document:
        """Our fields, filled and stamped."""
        source = self._rules.completed(self._fields(indexable.document), inheritance)
        stamp: Document = {
            "version": STAMP_VERSION,
            "db": self.database,
            "id": indexable.couch_id,
            "parent": indexable.parent_id,
        }
        if duplicates:
            stamp["rivals"] = list(duplicates[:MOST_DUPLICATES])
        if not self._readers:
            stamp["fields"] = list(source)
        source[STAMP] = stamp
        return source

    def merged(self, indexed: Document, ours: Document) -> Document:
        """Our fields in place of their old values, beside what other writers have added."""
        stamp = self.stamp(indexed)
        copied = set(stamp.fields if stamp else ())
        merged = {name: value for name, value in indexed.items() if name not in copied}
        if not self._owned:
            return merged | ours
        for path in self._owned:
            inside_another = any(path.startswith(f"{outer}.") for outer in self._sources)
            if not inside_another:
                merged = with_value(merged, path, lookup(ours, path))
        return merged | {STAMP: ours[STAMP]}

    def stamp(self, indexed: Document) -> Stamp | None:
        """None unless the document came from our database."""
        match stamp := indexed.get(STAMP, {}):
            case {"db": self.database, "id": str(source), "parent": str(parent)}:
                ids = [source, *_texts(stamp.get("rivals"))]
                return Stamp(ids, parent, _texts(stamp.get("fields")))
        return None

    def mapping(self) -> Document:
        """For a new index. Fields whose type the settings don't tell are mapped on first sight."""
        templates = [field for field, source in self._sources.items() if "{" in source]
        names = [
            rule.field
            for rule in self._rules.fills
            if any(isinstance(marker, str) for marker in rule.markers)
        ]
        properties: Document = dict.fromkeys([*templates, *names], _WORDS)
        if self._rules.key_field in self._sources:
            properties[self._rules.key_field] = {"type": "keyword"}
        # One text that looks like a date would otherwise shut out all that don't.
        return {"date_detection": False, "properties": properties}

    def _fields(self, document: Document) -> Document:
        if not self._readers:
            # Names with an underscore are CouchDB's own, and the cluster refuses some of them.
            return {n: v for n, v in document.items() if not n.startswith("_") and n != STAMP}
        fields: Document = {}
        for field, read in self._readers.items():
            if (value := read(document)) is None:
                continue
            if "." in field:
                fields = with_value(fields, field, value)
            else:
                fields[field] = value
        return fields
