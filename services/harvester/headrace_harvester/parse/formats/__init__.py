"""The log formats. Each turns the texts of many records into their fields."""

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Literal

from headrace.csv.headers import CsvOptions
from headrace.documents.syntax import Vocabulary
from headrace.rows import Column
from headrace.rows.mapping import Options
from headrace_harvester.parse.formats.base import EXTRA, SOURCE_COLUMNS, Context, Format, only
from headrace_harvester.parse.formats.csv import Csv
from headrace_harvester.parse.formats.patterns import Regex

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

FormatName = Literal["lines", "regex", "json", "logfmt", "csv", "combined", "syslog", "w3c"]

_FORMATS: dict[FormatName, tuple[str, str]] = {
    "lines": ("patterns", "Lines"),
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


def vocabulary(name: FormatName, pattern: re.Pattern[str] | None) -> Vocabulary:
    """What the records of that format offer to a path."""
    return only(pattern.groupindex) if pattern else _format(name).vocabulary


def build(
    name: FormatName,
    columns: Sequence[Column],
    options: Options,
    pattern: re.Pattern[str] | None,
    csv: CsvOptions,
) -> Format:
    if name == "regex":
        assert pattern is not None
        return Regex(columns, options, pattern)
    return Csv(columns, options, csv) if name == "csv" else _format(name)(columns, options)
