"""What an index is created with: MAPPING, laid over what `sync` would choose by itself."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

from headrace.documents.paths import Document
from headrace_enricher.flow.wire import dumps
from headrace_enricher.search import Shape
from headrace_enricher.search.shape import takes_fields
from headrace_enricher.settings import STAMP, EnricherSettings
from headrace_enricher.sync import mapping

MOST_SHOWN = 5
_DIGEST = f"{STAMP}_mapping"
# The cluster leaves a parameter out of a mapping if it has its usual value.
_USUAL = {
    **dict.fromkeys(("index", "enabled", "doc_values", "dynamic", "coerce", "norms"), "true"),
    **dict.fromkeys(("store", "ignore_malformed", "numeric_detection", "fielddata"), "false"),
    "date_detection": "true",
    "type": "object",
}


def definition(settings: EnricherSettings, long_fields: Iterable[str] = ()) -> Document:
    ours = mapping.new_index(settings, long_fields)["mappings"]
    if not (given := settings.mapping):
        return {"mappings": ours}
    theirs = given.mappings
    fields = described(settings, {"mappings": theirs}).fields
    unopposed = {p: each for p, each in ours["properties"].items() if not is_decided(p, fields)}
    templates = theirs.get("dynamic_templates", [])
    names = {name for each in templates for name in each}
    merged = {
        "properties": unopposed | theirs.get("properties", {}),
        "dynamic_templates": [
            *templates,  # the first that matches counts
            *(each for each in ours["dynamic_templates"] if names.isdisjoint(each)),
        ],
        "_meta": theirs.get("_meta", {}) | ours["_meta"] | {_DIGEST: digest(settings)},
    }
    return {"settings": flat_settings(given.settings), "mappings": ours | theirs | merged}


def digest(settings: EnricherSettings) -> str:
    given = settings.mapping.model_dump() if settings.mapping else None
    return sha256(dumps(given, sort_keys=True)).hexdigest()


def is_decided(path: str, fields: dict[str, Document]) -> bool:
    """Whether these fields say what the path is, or that it is not mapped."""
    around = [each for outer, each in fields.items() if path.startswith(f"{outer}.")]
    return path in fields or not takes_fields(around)


def described(settings: EnricherSettings, given: Document) -> Shape:
    """The index that a definition would give, but for what templates add."""
    flat = flat_settings(given.get("settings", {}))
    texts = {name: _text(value) for name, value in flat.items()} | {"index.uuid": ""}
    return Shape(settings.es_index, {"mappings": _nested(given["mappings"]), "settings": texts})


def flat_settings(given: Document) -> Document:
    return {f"index.{name.removeprefix('index.')}": value for name, value in _leaves(given)}


def difference(settings: EnricherSettings, shape: Shape) -> str | None:
    """What MAPPING asks for and the index lacks, with the remedy."""
    if not settings.mapping or shape.mapping.get("_meta", {}).get(_DIGEST) == digest(settings):
        return None
    wanted = {**_nested(settings.mapping.mappings), **flat_settings(settings.mapping.settings)}
    found = dict(_leaves(shape.mapping)) | shape.settings
    templates = found.get("dynamic_templates", [])
    lacks = [
        f"the dynamic template {name} is missing"
        for each in wanted.pop("dynamic_templates", [])
        for name in each
        if not any(name in other for other in templates)
    ]
    for name, value in _leaves(wanted):
        holder, _, parameter = name.rpartition(".")
        is_there = not holder or any(other.startswith(f"{holder}.") for other in found)
        has = found.get(name, _USUAL.get(parameter) if is_there else None)
        if _text(has) != _text(value):
            shown = name.replace("properties.", "")
            lacks.append(f"{shown} is {'unset' if has is None else _text(has)}, not {_text(value)}")
    if not lacks:
        return None
    more = f"; and {len(lacks) - MOST_SHOWN} more" if len(lacks) > MOST_SHOWN else ""
    command = "rebuild --replace" if shape.name == settings.es_index else "rebuild"
    return (
        f"{shape.name} differs from ENRICHER_MAPPING, which shapes only a new index"
        f" ({'; '.join(lacks[:MOST_SHOWN])}{more}): `{command}` applies it"
    )


def _text(value: object) -> str:
    """The cluster gives settings, and some parameters, back as text."""
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return value if isinstance(value, str) else dumps(value, sort_keys=True).decode()


def _leaves(node: Document, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in node.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _nested(node: Document) -> Document:
    """The mapping as the cluster keeps it, where a field "a.b" is `b` in an object `a`."""
    if "properties" not in node:
        return node
    fields: Document = {}
    for path, field in node["properties"].items():
        name, dot, rest = path.partition(".")
        new, old = {"properties": {rest: field}} if dot else field, fields.get(name, {})
        inner = old.get("properties", {}) | new.get("properties", {})
        fields[name] = old | new | ({"properties": inner} if inner else {})
    return node | {"properties": {name: _nested(each) for name, each in fields.items()}}
