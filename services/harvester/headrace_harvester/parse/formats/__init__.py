"""The log formats. Each turns the texts of many records into their fields."""

from collections.abc import Sequence
from importlib import import_module
from typing import Literal

from headrace.csv.headers import CsvOptions
from headrace.documents.syntax import Vocabulary
from headrace.rows import Column
from headrace.rows.mapping import Options
from headrace_harvester.parse.formats.base import EXTRA, SOURCE_COLUMNS, Context, Format
from headrace_harvester.parse.formats.csv import Csv
from headrace_harvester.parse.formats.patterns.choices import Choices
from headrace_harvester.parse.formats.patterns.format import Patterned

__all__ = [
    "EXTRA",
    "SOURCE_COLUMNS",
    "Context",
    "Csv",
    "Format",
    "FormatName",
    "build",
    "vocabulary",
]

FormatName = Literal[
    "lines",
    "regex",
    "grok",
    "nginx",
    "apache",
    "json",
    "logfmt",
    "csv",
    "combined",
    "syslog",
    "w3c",
]

_FORMATS: dict[FormatName, tuple[str, str]] = {
    "lines": ("lines", "Lines"),
    "json": ("keyed", "Json"),
    "logfmt": ("keyed", "Logfmt"),
    "csv": ("csv", "Csv"),
    "combined": ("combined", "Combined"),
    "syslog": ("syslog", "Syslog"),
    "w3c": ("w3c", "W3c"),
}


def _format(name: FormatName) -> type[Format]:
    """Patterns take long to compile, so a start, and each worker's, imports only what it uses."""
    module, title = _FORMATS[name]
    found: type[Format] = getattr(import_module(f"{__name__}.{module}"), title)
    return found


def vocabulary(name: FormatName, patterns: Choices | None) -> Vocabulary:
    """What the records of that format offer to a path."""
    return patterns.vocabulary if patterns else _format(name).vocabulary


def build(
    name: FormatName,
    columns: Sequence[Column],
    options: Options,
    patterns: Choices | None,
    csv: CsvOptions,
) -> Format:
    if patterns:
        return Patterned(columns, options, patterns)
    return Csv(columns, options, csv) if name == "csv" else _format(name)(columns, options)
