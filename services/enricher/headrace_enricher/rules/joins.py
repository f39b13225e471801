"""A join: which parents a document names, what they hand down, and where that goes.

A join leaves marks in each child's stamp. A link says who the parent is, so a search finds the
children. A state says what it handed down, so that search can leave out those that are right.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any

from headrace.documents.paths import Document, Path
from headrace.errors import SetAside, quote
from headrace_enricher.flow.wire import dumps
from headrace_enricher.rules.fields import value_of, with_value
from headrace_enricher.rules.fills import Fills, Inheritance
from headrace_enricher.rules.keys import Keys, as_key
from headrace_enricher.rules.sources import key_reader, reader
from headrace_enricher.settings import EnricherSettings, JoinSetting, source_of

MOST_KEYS = 1000
LARGEST_JOINED = 8 * 2**20  # or the document could not be read back
OVERSIZE = f"it makes the document larger than {LARGEST_JOINED >> 20} MiB"

# One parent's CouchDB id, a list of them, or None for a document without a key.
ParentIds = str | list[str] | None
Inherited = Mapping[str, Inheritance]  # by parent, of those that exist


def listed(parent_ids: ParentIds) -> Sequence[str]:
    return (parent_ids,) if isinstance(parent_ids, str) else parent_ids or ()


class Join(ABC):
    name: str
    key: str  # the path or template that it reads from a child
    template: str
    leaves_states = False

    @abstractmethod
    async def parent_ids(self, documents: Sequence[Document]) -> Sequence[ParentIds | SetAside]: ...

    @abstractmethod
    def inheritance(self, parent: Document) -> Inheritance:
        """What a parent hands down. It is JSON, so that a cache knows its size."""

    @abstractmethod
    def applied(self, child: Document, ids: ParentIds, found: Inherited) -> Document | SetAside:
        """The child with what it inherits. It may change the top level of `child`."""

    @abstractmethod
    def link(self, parent_id: str) -> str: ...

    def state(self, parent_id: str, inheritance: Inheritance | None) -> str | None:
        """None if the join leaves no state, so that only a child's source can tell."""
        return None

    def marks(self, ids: ParentIds, found: Inherited) -> list[str]:
        return []

    def size(self, ids: ParentIds, found: Inherited) -> int:
        """By how many bytes a list of parents, or one of several joins, makes a child grow."""
        return 0

    def may_name(self, couch_id: str) -> bool:
        pieces = self.template.split("{key}")
        return couch_id.startswith(pieces[0]) and couch_id.endswith(pieces[-1])


class KeyJoin(Join):
    """That of KEY_* and FILL. Its link is the parent's id, with which each stamp begins.

    It leaves no state, which would rewrite each child that has a value of its own.
    """

    def __init__(self, settings: EnricherSettings) -> None:
        self.name, self.template = "FILL", settings.key_template
        self.key = settings.mapped_fields.get(settings.key_name, settings.key_text)
        self.keys, self.fills = Keys(settings), Fills(settings)
        self.read_key = key_reader(self.key)

    async def parent_ids(self, documents: Sequence[Document]) -> Sequence[str | SetAside | None]:
        return await self.keys.parent_ids(list(map(self.read_key, documents)))

    def inheritance(self, parent: Document) -> Inheritance:
        return self.fills.inheritance(parent)

    def applied(self, child: Document, ids: ParentIds, found: Inherited) -> Document:
        return self.fills.completed(child, found.get(ids) if isinstance(ids, str) else None)

    def link(self, parent_id: str) -> str:
        return parent_id


class NamedJoin(Join):
    """One of JOINS. A parent hands down its link, its state, a size, and then each field."""

    leaves_states = True

    def __init__(self, name: str, setting: JoinSetting) -> None:
        self.name, self.key, self.template = name, setting.key, setting.template
        self._read_key = key_reader(setting.key)
        source = source_of(setting.key)
        self._path = source if isinstance(source, Path) else None
        # In a fixed order, since the order of the setting must not change a state.
        self._fields = sorted(setting.fields)
        self._readers = [reader(setting.fields[field]) for field in self._fields]

    async def parent_ids(self, documents: Sequence[Document]) -> list[ParentIds | SetAside]:
        if self._path is None:
            return [self._ids(self._read_key(each)) for each in documents]
        values, blocked = self._path.pluck(documents)
        found = list(map(self._ids, values))
        for at, way in blocked.items():
            found[at] = self._fault("bad_key", way.fault.detail)
        return found

    def inheritance(self, parent: Document) -> Inheritance:
        values = [read(parent) for read in self._readers]
        text = dumps(values, sort_keys=True)
        return [self.link(parent["_id"]), self._mark(parent["_id"], text), len(text), *values]

    def applied(self, child: Document, ids: ParentIds, found: Inherited) -> Document | SetAside:
        parents = [found[each] for each in listed(ids) if each in found]
        for at, field in enumerate(self._fields, 3):
            value: Any = None
            if isinstance(ids, list):
                value = [parent[at] for parent in parents]
            elif parents:
                value = parents[0][at]
            if "." in field:
                child = with_value(child, field, value)
                if value_of(child, field) is not value:
                    why = f"{field} leads into a value of the document's own that is no object"
                    return self._fault("bad_value", f"{why}: OMIT that, or name another field")
            elif value is None:
                child.pop(field, None)
            else:
                child[field] = value
        return child

    def link(self, parent_id: str) -> str:
        return self._mark(parent_id, b"")

    def state(self, parent_id: str, inheritance: Inheritance | None) -> str:
        return str(inheritance[1]) if inheritance else self._mark(parent_id, b"missing")

    def marks(self, ids: ParentIds, found: Inherited) -> list[str]:
        marks: list[str] = []
        for each in listed(ids):
            marks += found[each][:2] if each in found else (self.link(each), self.state(each, None))
        return marks

    def size(self, ids: ParentIds, found: Inherited) -> int:
        return sum([found[each][2] for each in listed(ids) if each in found])

    def _mark(self, parent_id: str, text: bytes) -> str:
        """A digest, since an id may be longer than a keyword."""
        return blake2b(dumps([self.name, parent_id]) + text, digest_size=8).hexdigest()

    def _ids(self, value: object) -> ParentIds | SetAside:
        if key := as_key(value):
            return self.template.replace("{key}", key)
        if value is None or value == "":
            return None
        if isinstance(value, SetAside):
            return self._fault(value.reason, value.detail)
        if not isinstance(value, list):
            return self._wrong_type("is", value)
        if len(value) > MOST_KEYS:
            why = f"{self.key} finds {len(value):,} keys, and the limit is {MOST_KEYS:,}"
            return self._fault("too_large", why)
        ids = []
        for each in value:
            if key := as_key(each):
                ids.append(self.template.replace("{key}", key))
            elif each is not None and each != "":
                return self._wrong_type("holds", each)
        return ids

    def _wrong_type(self, verb: str, value: object) -> SetAside:
        why = f"{self.key} {verb} {quote(value)}, not a text or a whole number"
        return self._fault("bad_key", why)

    def _fault(self, reason: str, why: str) -> SetAside:
        return SetAside(reason, f"join {self.name}: {why}")
