"""What replaces a document's markers."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace.documents.paths import Document, is_blank
from headrace_enricher.rules.fields import edited
from headrace_enricher.settings import EnricherSettings, path_of

# What a parent hands down: a value or None for each rule of FILL, in order.
Inheritance = Sequence[Any]


class FillRule:
    def __init__(self, field: str, markers: list[object], source: str) -> None:
        self.field = field
        self.source = path_of(source)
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


class Fills:
    def __init__(self, settings: EnricherSettings) -> None:
        self.rules = [
            FillRule(field, fill.markers, fill.source) for field, fill in settings.fills.items()
        ]

    def inheritance(self, parent: Document) -> Inheritance:
        values = ((rule, rule.source.get(parent)) for rule in self.rules)
        return [None if is_blank(v) or rule.is_marker(v) else v for rule, v in values]

    def holds_marker(self, document: Document) -> bool:
        return any(
            edited(document, rule.field, rule.replacing_markers(...)) is not document
            for rule in self.rules
        )

    def filled(self, document: Document, inheritance: Inheritance) -> Document:
        """Only a field that holds its marker changes. With none, the document itself returns."""
        for rule, inherited in zip(self.rules, inheritance, strict=True):
            if inherited is not None:
                document = edited(document, rule.field, rule.replacing_markers(inherited))
        return document

    def completed(self, document: Document, inheritance: Inheritance | None) -> Document:
        for position, rule in enumerate(self.rules):
            inherited = inheritance[position] if inheritance else None
            document = edited(document, rule.field, rule.completing(inherited))
        return document
