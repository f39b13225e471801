"""The log formats. Each turns the texts of many records into their fields."""

import re
from collections.abc import Sequence
from typing import Literal

from headrace.documents.syntax import Vocabulary
from headrace.rows import Column
from headrace.rows.mapping import Options
from headrace_harvester.parse.formats.base import EXTRA, SOURCE_COLUMNS, Context, Format, only
from headrace_harvester.parse.formats.combined import Combined
from headrace_harvester.parse.formats.csv import Csv
from headrace_harvester.parse.formats.csv_headers import CsvOptions
from headrace_harvester.parse.formats.keyed import Json, Logfmt
from headrace_harvester.parse.formats.patterns import Lines, Regex
from headrace_harvester.parse.formats.syslog import Syslog
from headrace_harvester.parse.formats.w3c import W3c

__all__ = [
    "EXTRA",
    "SOURCE_COLUMNS",
    "Context",
    "Csv",
    "CsvOptions",
    "Format",
    "FormatName",
    "build",
    "vocabulary",
]

FormatName = Literal["lines", "regex", "json", "logfmt", "csv", "combined", "syslog", "w3c"]

_FORMATS: dict[FormatName, type[Format]] = {
    "lines": Lines,
    "json": Json,
    "logfmt": Logfmt,
    "csv": Csv,
    "combined": Combined,
    "syslog": Syslog,
    "w3c": W3c,
}


def vocabulary(name: FormatName, pattern: re.Pattern[str] | None) -> Vocabulary:
    """What the records of that format offer to a path."""
    return only(pattern.groupindex) if pattern else _FORMATS[name].vocabulary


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
    return Csv(columns, options, csv) if name == "csv" else _FORMATS[name](columns, options)
