"""The mapping that `sync` gives a new index, and what it adds to any other."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from headrace.documents.paths import Document
from headrace.documents.syntax import Template
from headrace_enricher.search import Shape
from headrace_enricher.search.shape import UNLIMITED
from headrace_enricher.settings import STAMP, EnricherSettings, source_of
from headrace_enricher.sync.projection import SEARCHED_STAMP_FIELDS, Projection

EXACT_IN_A_DOUBLE = 2**53
MOST_LONG_FIELDS = 100

_WORDS = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}
# Left alone, the cluster takes a field for `long` if its first value is 10, and then cuts 10.99
# down to 10. If the first is 10.99, it takes `float`, which keeps seven digits.
_NUMBERS = [
    {f"{kind}_as_double": {"match_mapping_type": kind, "mapping": {"type": "double"}}}
    for kind in ("long", "double")
]


def new_index(settings: EnricherSettings, long_fields: Iterable[str] = ()) -> Document:
    """Fields whose type the settings don't tell are mapped on first sight."""
    sources = (settings.mapped_fields | settings.joined_fields).items()
    templates = [field for field, source in sources if isinstance(source_of(source), Template)]
    names = [
        field
        for field, fill in settings.fills.items()
        if any(isinstance(marker, str) for marker in fill.markers)
    ]
    properties: Document = {path: {"type": "long"} for path in long_fields}
    properties |= dict.fromkeys([*templates, *names], _WORDS)
    if settings.key_name in settings.mapped_fields:
        properties[settings.key_name] = {"type": "keyword"}
    mapping = {
        "date_detection": False,  # one text that looks like a date would shut out all that don't
        "dynamic_templates": _NUMBERS,
        "properties": properties | _stamp(SEARCHED_STAMP_FIELDS),
        "_meta": {STAMP: {settings.couch_db: Projection(settings).owned}},
    }
    return {"mappings": mapping}


def missing_stamp(shape: Shape) -> Document | None:
    """What the mapping lacks of the stamp, by which deletes and children are found."""
    missing = [name for name in SEARCHED_STAMP_FIELDS if f"{STAMP}.{name}" not in shape.fields]
    return {"properties": _stamp(missing)} if missing else None


def unlisted_fields(shape: Shape, database: str) -> list[str] | None:
    """What we wrote into documents whose stamps list no fields, if the mapping has a note of it."""
    fields: list[str] | None = shape.mapping.get("_meta", {}).get(STAMP, {}).get(database)
    return fields


def note_of_fields(shape: Shape, database: str, fields: list[str]) -> Document:
    meta = shape.mapping.get("_meta", {})  # the cluster replaces it whole
    return {"_meta": meta | {STAMP: meta.get(STAMP, {}) | {database: fields}}}


def leaves(document: Document) -> Iterator[tuple[str, Any]]:
    """Each plain value, with the name of the field that the cluster puts it in."""
    waiting = list(document.items())
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, dict):
            waiting += [(f"{path}.{name}", inner) for name, inner in value.items()]
        elif isinstance(value, list):
            waiting += [(path, inner) for inner in value]
        elif value is not None:
            yield path, value


class LongIntegers:
    """Finds fields of whole numbers that a double would round, such as times in nanoseconds."""

    def __init__(self) -> None:
        self._long: set[str] = set()
        self._other: set[str] = set()

    def add(self, document: Document) -> None:
        for path, value in leaves(document):
            if type(value) is not int or abs(value) >= 2**63:
                self._other.add(path)
            elif abs(value) > EXACT_IN_A_DOUBLE:
                self._long.add(path)

    def fields(self) -> list[str]:
        """Only those for which a mapping is sure to be valid, or the index could not be created."""
        seen = self._long | self._other
        return [
            path
            for path in sorted(self._long - self._other)
            if re.fullmatch(r"[^\W_]\w*(\.\w+){0,9}", path)
            and not any(each.startswith(f"{path}.") or path.startswith(f"{each}.") for each in seen)
        ][:MOST_LONG_FIELDS]


def _stamp(names: Iterable[str]) -> Document:
    # An index can set a default for `ignore_above`, and a longer id would never be found.
    keyword = {"type": "keyword", "doc_values": False, "ignore_above": UNLIMITED}
    return {STAMP: {"dynamic": False, "properties": dict.fromkeys(names, keyword)}}
