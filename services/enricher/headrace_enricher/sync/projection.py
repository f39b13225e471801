"""What `sync` wants the index to hold for a CouchDB document, and how it signs its work."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from headrace.documents.paths import Document, Path
from headrace.errors import SetAside, Stop
from headrace_enricher.flow.wire import dumps
from headrace_enricher.rules.fields import value_of, with_value, without
from headrace_enricher.rules.joins import (
    LARGEST_JOINED,
    OVERSIZE,
    Inherited,
    Join,
    KeyJoin,
    NamedJoin,
    ParentIds,
    listed,
)
from headrace_enricher.rules.keys import as_key
from headrace_enricher.rules.omissions import omitted
from headrace_enricher.rules.selection import NO_KEY, Selection, Skipped
from headrace_enricher.rules.sources import reader
from headrace_enricher.search.partial import changes
from headrace_enricher.settings import STAMP, EnricherSettings, path_of

STAMP_VERSION = 1
# `rivals` are other CouchDB documents with the same index id. One moves up if `id` goes.
SEARCHED_STAMP_FIELDS = ("db", "id", "parent", "rivals")
MOST_DUPLICATES = 16
LONGEST_ID = 512
LITTLE = 2**16  # bytes. A document to which joins add no more need not be measured


class Indexable(NamedTuple):
    """A CouchDB document that belongs in the index."""

    couch_id: str
    index_id: str
    share_key: str  # the parent's id by KEY_FIELD, or else its own
    document: Document
    parent_ids: Sequence[ParentIds]  # for each join


Reading = Indexable | SetAside | Skipped


class Stamp(NamedTuple):
    couch_ids: list[str]  # the document's source, then its duplicates
    marks: list[str]  # its share key, then the marks of its joins
    fields: list[str] | None  # what we wrote; None in a stamp that lists none

    @property
    def share_key(self) -> str:
        return self.marks[0]


def _texts(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def _may_lead_into(path: Path, field: str) -> bool:
    names = field.split(".")
    fits = (step.keys_in({name: None}) for step, name in zip(path.steps, names, strict=False))
    return len(path.steps) > len(names) and all(fits)


class Projection:
    """`unlisted` is the fields that we wrote into documents whose stamps list none."""

    def __init__(self, settings: EnricherSettings, unlisted: Sequence[str] = ()) -> None:
        self.database = settings.couch_db
        self.by_key = KeyJoin(settings)
        self.keys = self.by_key.keys
        named = sorted(settings.joins.items()) if settings.is_general else []
        self._named = [NamedJoin(name, join) for name, join in named]
        self.joins: list[Join] = [self.by_key, *self._named] if settings.fills else [*self._named]
        self._selection, self._needs_key = Selection(settings), not settings.is_general
        sources, joined = settings.mapped_fields, settings.joined_fields
        self._readers = {field: reader(source) for field, source in sources.items()}
        self._omit = list(map(path_of, settings.omit))
        # A path that is a joined field, or holds one, only makes room for it.
        self._omit_inherited = [
            path
            for path in self._omit
            if any(_may_lead_into(path, field) for field in (*joined, *settings.fills))
        ]
        paths = dict.fromkeys([*sources, *settings.fills, *joined] if sources else [])
        # Empty where whole documents are copied.
        self.owned = [p for p in paths if not any(p.startswith(f"{o}.") for o in sources)]
        self._is_flat = not any("." in path for path in self.owned)
        self._unlisted = unlisted
        # Many children share a key that is nothing but their parent's name.
        is_reference = settings.fills and not settings.parent_pattern
        id_field = settings.id_field or ("_id" if is_reference or settings.is_general else None)
        self._id = reader(id_field) if id_field else self.by_key.read_key

    async def read(self, documents: Collection[Document]) -> dict[str, Reading]:
        """What each document is to the index, by its CouchDB id."""
        chosen = list(documents)
        readings: dict[str, Reading] = {**self._selection.left_out(chosen)}
        if readings:
            chosen = [each for each in chosen if each["_id"] not in readings]
        by_key = await self.by_key.parent_ids(chosen)
        columns = [await join.parent_ids(chosen) for join in self._named]
        first = int(self.by_key not in self.joins)
        for document, row in zip(chosen, zip(by_key, *columns, strict=True), strict=True):
            readings[document["_id"]] = self._reading(document, row, first)
        return readings

    def wanted(self, indexables: Iterable[Indexable]) -> list[set[str]]:
        """For each join, the parents that these documents name."""
        wanted: list[set[str]] = [set() for _ in self.joins]
        columns = zip(*[each.parent_ids for each in indexables], strict=True)
        for ids, column in zip(wanted, columns, strict=False):
            ids.update(*map(listed, column))
        return wanted

    def source(
        self, indexable: Indexable, inherited: Sequence[Inherited], duplicates: Sequence[str] = ()
    ) -> Document | SetAside:
        """Our fields, joined and stamped. `inherited` is what `Parents` has of `wanted`."""
        source = self._fields(indexable.document)
        if self._omit:
            source = omitted(source, self._omit)
        marks, sizes = [indexable.share_key], []
        for join, ids, found in zip(self.joins, indexable.parent_ids, inherited, strict=True):
            if isinstance(joined := join.applied(source, ids, found), SetAside):
                return joined
            source = joined
            if self._named:
                marks += join.marks(ids, found)
                sizes.append(join.size(ids, found))
        if self._omit_inherited:
            source = omitted(source, self._omit_inherited)
        # A parent that a list names again and again would make even the measuring too large.
        if (added := sum(sizes)) > LITTLE and (
            added > LARGEST_JOINED or len(dumps(source)) > LARGEST_JOINED
        ):
            name = self.joins[sizes.index(max(sizes))].name
            return SetAside("too_large", f"join {name}: {OVERSIZE}")
        stamp: Document = {
            "version": STAMP_VERSION,
            "db": self.database,
            "id": indexable.couch_id,
            "parent": marks if len(marks) > 1 else marks[0],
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
        stamp = indexed.get(STAMP)
        if not isinstance(stamp, dict) or stamp.get("db") != self.database:
            return None
        if isinstance(version := stamp.get("version"), int) and version > STAMP_VERSION:
            raise Stop(
                f"the index holds stamps of format {version}, and this version reads format"
                f" {STAMP_VERSION}: run the newer version that wrote them"
            )
        source, marks = stamp.get("id"), stamp.get("parent")
        marks = [marks] if isinstance(marks, str) else _texts(marks)
        if not isinstance(source, str) or not marks:
            return None
        ids = [source, *_texts(stamp["rivals"])] if "rivals" in stamp else [source]
        return Stamp(ids, marks, _texts(stamp["fields"]) if "fields" in stamp else None)

    def _reading(self, document: Document, row: Sequence[Any], first: int) -> Reading:
        """`row` has the parent by KEY_FIELD, then those of JOINS. The joins begin at `first`."""
        if row[0] is None and self._needs_key:
            return NO_KEY
        for each in row:
            if type(each) is SetAside:
                return each
        couch_id, index_id = document["_id"], as_key(self._id(document))
        if index_id and len(index_id.encode()) <= LONGEST_ID:
            return Indexable(couch_id, index_id, row[0] or couch_id, document, row[first:])
        need = f"the index needs a text or a whole number of at most {LONGEST_ID} bytes"
        return SetAside("bad_id", need)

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
