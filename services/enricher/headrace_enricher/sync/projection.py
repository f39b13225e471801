"""What `sync` wants the index to hold for a CouchDB document, and how it signs its work."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

from headrace.documents.paths import Document, Path, is_blank
from headrace.errors import SetAside, Stop
from headrace_enricher.flow.wire import dumps
from headrace_enricher.rules.fields import value_of, with_value, without
from headrace_enricher.rules.fills import Fills, Inheritance
from headrace_enricher.rules.keys import Keys, as_key, key_at
from headrace_enricher.search.partial import changes
from headrace_enricher.settings import STAMP, EnricherSettings, source_of

STAMP_VERSION = 1
# `rivals` are other CouchDB documents with the same index id. One moves up if `id` goes.
SEARCHED_STAMP_FIELDS = ("db", "id", "parent", "rivals")
MOST_DUPLICATES = 16
LONGEST_ID = 512


class Indexable(NamedTuple):
    """A CouchDB document that belongs in the index."""

    couch_id: str
    index_id: str
    parent_id: str
    document: Document


# None is a document without a key, such as a headquarters, which is not indexed.
Reading = Indexable | SetAside | None


class Stamp(NamedTuple):
    couch_ids: list[str]  # the document's source, then its duplicates
    parent_id: str
    fields: list[str] | None  # what we wrote; None in a stamp that lists none


def _reader(text: str) -> Callable[[Document], Any]:
    if isinstance(source := source_of(text), Path):
        return source.get

    def render(document: Document) -> str | None:
        parts = [_as_text(path.get(document)) for path in source.paths]
        return source.form.format(*parts).strip() if any(parts) else None

    return render


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    return "" if is_blank(value) else dumps(value).decode()


def _texts(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def _key_reader(text: str) -> Callable[[Document], object]:
    if isinstance(source := source_of(text), Path):
        return partial(key_at, path=source)
    render = _reader(text)

    def read(document: Document) -> object:
        # A template would spell a list as text, and so move the document to another id.
        parts = (key_at(document, path) for path in source.paths)
        wrong = [part for part in parts if isinstance(part, list | dict | SetAside)]
        return wrong[0] if wrong else render(document)

    return read


class Projection:
    """`unlisted` is the fields that we wrote into documents whose stamps list none."""

    def __init__(self, settings: EnricherSettings, unlisted: Sequence[str] = ()) -> None:
        self.database = settings.couch_db
        self.keys, self.fills = Keys(settings), Fills(settings)
        self._sources = settings.mapped_fields
        self._readers = {field: _reader(source) for field, source in self._sources.items()}
        paths = dict.fromkeys([*self._sources, *settings.fill] if self._sources else [])
        # Empty where whole documents are copied.
        self.owned = [p for p in paths if not any(p.startswith(f"{o}.") for o in self._sources)]
        self._is_flat = not any("." in path for path in self.owned)
        self._unlisted = unlisted
        self._key = _key_reader(self._sources.get(settings.key_name, settings.key_field))
        # Many children share a key that is nothing but their parent's name.
        is_reference = settings.fill and not settings.parent_pattern
        id_field = settings.id_field or ("_id" if is_reference else None)
        self._id = _reader(id_field) if id_field else None

    async def read(self, documents: Collection[Document]) -> dict[str, Reading]:
        """What each document is to the index, by its CouchDB id."""
        values = list(map(self._key, documents))
        readings: dict[str, Reading] = {}
        for document, key, parent_id in zip(
            documents, values, await self.keys.parent_ids(values), strict=True
        ):
            couch_id = document["_id"]
            if not isinstance(parent_id, str):
                readings[couch_id] = parent_id
                continue
            index_id = as_key(self._id(document) if self._id else key)
            if index_id and len(index_id.encode()) <= LONGEST_ID:
                readings[couch_id] = Indexable(couch_id, index_id, parent_id, document)
            else:
                need = f"the index needs a text or a whole number of at most {LONGEST_ID} bytes"
                readings[couch_id] = SetAside("bad_id", need)
        return readings

    def source(
        self, indexable: Indexable, inheritance: Inheritance | None, duplicates: Sequence[str] = ()
    ) -> Document:
        """Our fields, filled and stamped."""
        source = self.fills.completed(self._fields(indexable.document), inheritance)
        stamp: Document = {
            "version": STAMP_VERSION,
            "db": self.database,
            "id": indexable.couch_id,
            "parent": indexable.parent_id,
            "fields": self._written(source),
        }
        if duplicates:
            stamp["rivals"] = list(duplicates[:MOST_DUPLICATES])
        source[STAMP] = stamp
        return source

    def merged(self, indexed: Document, ours: Document) -> Document:
        """Our fields in place of all that we wrote before, beside what other writers have added."""
        stamp, merged = self.stamp(indexed), indexed
        before = () if stamp is None else self._unlisted if stamp.fields is None else stamp.fields
        retired = [path for path in before if path not in (self.owned or ours)]
        for path in retired:
            merged = without(merged, path)
        for path in self.owned:
            merged = with_value(merged, path, value_of(ours, path))
        merged = merged | ({STAMP: ours[STAMP]} if self.owned else ours)
        if stamp and stamp.fields is None and self.owned and not retired:
            # A list of the fields is not worth a write of its own.
            unlisted = merged | {STAMP: without(ours[STAMP], "fields")}
            return merged if changes(indexed, unlisted) else indexed
        return merged

    def stamp(self, indexed: Document) -> Stamp | None:
        """None unless the document came from our database. One of a newer format raises `Stop`."""
        match stamp := indexed.get(STAMP, {}):
            case {"db": self.database, "version": int(version)} if version > STAMP_VERSION:
                raise Stop(
                    f"the index holds stamps of format {version}, and this version reads format"
                    f" {STAMP_VERSION}: run the newer version that wrote them"
                )
            case {"db": self.database, "id": str(source), "parent": str(parent)}:
                ids = [source, *_texts(stamp.get("rivals"))]
                return Stamp(ids, parent, _texts(stamp["fields"]) if "fields" in stamp else None)
        return None

    def _written(self, source: Document) -> list[str]:
        if not self.owned:
            return list(source)
        if self._is_flat:
            return sorted(source)  # the order of FIELDS means nothing
        return sorted(path for path in self.owned if value_of(source, path) is not None)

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
