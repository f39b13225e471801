"""The rules that both modes share: whose child a document is, and what replaces its markers."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from headrace.documents.paths import Document, edited, is_blank, lookup
from headrace_enricher.settings import EnricherSettings

# What a parent hands down: a value or None for each rule of FILL, in order.
Inheritance = Sequence[Any]


def as_key(value: object) -> str | None:
    """A text or a whole number as an id. Nothing else names a document."""
    if isinstance(value, str):
        is_unicode = value.isascii() or not re.search("[\ud800-\udfff]", value)
        return value if value and is_unicode else None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value) if type(value) is int else None


class FillRule:
    def __init__(self, field: str, markers: list[object], source: str) -> None:
        self.field = field
        self.source = source
        self.markers = [each for each in markers if each is not None]
        self.fills_empty = None in markers

    def is_marker(self, value: object) -> bool:
        if value in self.markers:
            is_bool = isinstance(value, bool)  # Python takes false for 0
            return any(value == each and is_bool == isinstance(each, bool) for each in self.markers)
        return self.fills_empty and value in (None, "", [])

    def replacing_markers(self, inherited: object) -> Callable[[Any], Any]:
        return lambda value: inherited if self.is_marker(value) else value

    def completing(self, inherited: object) -> Callable[[Any], Any]:
        """For a loader, a blank counts as a marker too, and becomes one if nothing fills it."""

        def complete(value: Any) -> Any:
            if is_blank(value):
                stand_in = self.markers[0] if self.markers else value
            elif self.is_marker(value):
                stand_in = value
            else:
                return value
            return stand_in if inherited is None else inherited

        return complete


class Rules:
    def __init__(self, settings: EnricherSettings) -> None:
        self.key_field = settings.key_field
        self.fills = [
            FillRule(field, fill.markers, fill.source) for field, fill in settings.fill.items()
        ]
        self._pattern = re.compile(settings.parent_pattern) if settings.parent_pattern else None
        self._strip = str.maketrans("", "", settings.key_strip)
        self._template = settings.key_template
        self._share = settings.share

    def parent_id(self, value: object) -> str | None:
        """The CouchDB id that a value of KEY_FIELD leads to."""
        key = as_key(value)
        if key and self._pattern:
            match = self._pattern.search(key)
            key = match[1] if match else None
        if key and self._strip:
            key = key.translate(self._strip)
        return self._template.replace("{key}", key) if key else None

    def is_ours(self, key: str) -> bool:
        return self._share.total == 1 or self._share.holds(key)

    def inheritance(self, parent: Document) -> Inheritance:
        values = ((rule, lookup(parent, rule.source)) for rule in self.fills)
        return [None if is_blank(v) or rule.is_marker(v) else v for rule, v in values]

    def holds_marker(self, document: Document) -> bool:
        return any(
            edited(document, rule.field, rule.replacing_markers(...)) is not document
            for rule in self.fills
        )

    def filled(self, document: Document, inheritance: Inheritance) -> Document:
        """Only a field that holds its marker changes. With none, the document itself returns."""
        for rule, inherited in zip(self.fills, inheritance, strict=True):
            if inherited is not None:
                document = edited(document, rule.field, rule.replacing_markers(inherited))
        return document

    def completed(self, document: Document, inheritance: Inheritance | None) -> Document:
        for position, rule in enumerate(self.fills):
            inherited = inheritance[position] if inheritance else None
            document = edited(document, rule.field, rule.completing(inherited))
        return document
