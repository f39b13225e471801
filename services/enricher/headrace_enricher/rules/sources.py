"""Reads a path or a template of the settings from a CouchDB document."""

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace.documents.paths import Document, Path, is_blank
from headrace.errors import SetAside
from headrace_enricher.flow.wire import dumps
from headrace_enricher.rules.keys import key_at
from headrace_enricher.settings import source_of


def reader(text: str) -> Callable[[Document], Any]:
    if isinstance(source := source_of(text), Path):
        return source.get

    def render(document: Document) -> str | None:
        parts = [_as_text(path.get(document)) for path in source.paths]
        return source.form.format(*parts).strip() if any(parts) else None

    return render


def key_reader(text: str) -> Callable[[Document], object]:
    if isinstance(source := source_of(text), Path):
        return partial(key_at, path=source)
    render = reader(text)

    def read(document: Document) -> object:
        # A template would spell a list as text, and so move the document to another id.
        parts = (key_at(document, path) for path in source.paths)
        wrong = [part for part in parts if isinstance(part, list | dict | SetAside)]
        return wrong[0] if wrong else render(document)

    return read


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    return "" if is_blank(value) else dumps(value).decode()
