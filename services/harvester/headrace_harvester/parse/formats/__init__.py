"""The log formats. Each turns the texts of many records into raw values, a column at a time."""

import re
from collections.abc import Sequence
from typing import Literal

from headrace.rows import Column
from headrace_harvester.parse.formats.base import EXTRA, SOURCE_COLUMNS, Context, Format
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
]

FormatName = Literal["lines", "regex", "json", "logfmt", "csv", "combined", "syslog", "w3c"]


def build(
    name: FormatName, columns: Sequence[Column], pattern: re.Pattern[str] | None, csv: CsvOptions
) -> Format:
    if name == "regex":
        assert pattern is not None
        return Regex(columns, pattern)
    if name == "csv":
        return Csv(columns, csv)
    plain = {"lines": Lines, "json": Json, "logfmt": Logfmt}
    built_in = {"combined": Combined, "syslog": Syslog, "w3c": W3c}
    return (plain | built_in)[name](columns)  # type: ignore[abstract]
