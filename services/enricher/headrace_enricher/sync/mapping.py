"""The mapping that `sync` gives a new index, and what it adds to any other."""

from collections.abc import Iterable, Iterator
from typing import Any

from headrace.documents.paths import Document
from headrace_enricher.search import Shape
from headrace_enricher.search.shape import UNLIMITED
from headrace_enricher.settings import STAMP, EnricherSettings
from headrace_enricher.sync.projection import SEARCHED_STAMP_FIELDS, Projection

EXACT_IN_A_DOUBLE = 2**53

_WORDS = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}
# Left alone, the cluster takes a field for `long` if its first value is 10, and then cuts 10.99
# down to 10. If the first is 10.99, it takes `float`, which keeps seven digits.
_NUMBERS = [
    {f"{kind}_as_double": {"match_mapping_type": kind, "mapping": {"type": "double"}}}
    for kind in ("long", "double")
]


def new_index(settings: EnricherSettings, sample: Iterable[Document]) -> Document:
    """Fields that neither the settings nor a sample of the sources explain are mapped on sight."""
    templates = [field for field, source in settings.mapped_fields.items() if "{" in source]
    names = [
        field
        for field, fill in settings.fill.items()
        if any(isinstance(marker, str) for marker in fill.markers)
    ]
    properties: Document = {path: {"type": "long"} for path in _long_integers(sample)}
    properties |= dict.fromkeys([*templates, *names], _WORDS)
    if settings.key_field in settings.mapped_fields:
        properties[settings.key_field] = {"type": "keyword"}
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


def _long_integers(sample: Iterable[Document]) -> list[str]:
    """Fields of whole numbers that a double would round, such as ids and times in nanoseconds."""
    long, other = set(), set()
    for document in sample:
        for path, value in leaves(document):
            if type(value) is not int or abs(value) >= 2**63:
                other.add(path)
            elif abs(value) > EXACT_IN_A_DOUBLE:
                long.add(path)
    is_holder = {path for path in long for each in long | other if each.startswith(f"{path}.")}
    return sorted(path for path in long - other - is_holder if all(map(str.strip, path.split("."))))


def _stamp(names: Iterable[str]) -> Document:
    # An index can set a default for `ignore_above`, and a longer id would never be found.
    keyword = {"type": "keyword", "doc_values": False, "ignore_above": UNLIMITED}
    return {STAMP: {"dynamic": False, "properties": dict.fromkeys(names, keyword)}}
