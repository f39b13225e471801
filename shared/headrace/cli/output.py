"""Prints records as a table, CSV or JSON lines. Text stays text in each."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Literal

import click
import orjson

from headrace.redaction import printable
from headrace.runtime.series import current_route

Style = Literal["table", "csv", "json"]
Record = Sequence[object]

# A table takes its widths from the first records, so that any number can stream.
MEASURED_RECORDS = 1000
WIDEST_PADDING = 60
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def of_route(line: str) -> str:
    """The line, after the name of the route that it is about."""
    return f"route {route}: {line}" if (route := current_route()) else line


def print_records(
    names: Sequence[str], records: Iterable[Record], style: Style | None, widest: int | None = None
) -> None:
    """`widest` cuts the cells of a table short. CSV and JSON are always whole."""
    if route := current_route():
        label = "_route" if "route" in names else "route"  # no column starts with _
        names, records = (label, *names), ((route, *each) for each in records)
    match style or ("table" if sys.stdout.isatty() else "json"):
        case "table":
            _print_table(names, records, widest)
        case "csv":
            every = chain([names] if _is_new_header(names) else [], records)
            rows = ([_for_spreadsheet(value) for value in each] for each in every)
            csv.writer(sys.stdout, lineterminator="\r\n").writerows(rows)
        case _:
            sys.stdout.flush()
            sys.stdout.buffer.writelines(_json_line(names, each) for each in records)
    sys.stdout.flush()


def _json_line(names: Sequence[str], record: Record) -> bytes:
    """JSON escapes only the first 32 control codes, and a terminal obeys others, such as U+009B."""
    line = orjson.dumps(dict(zip(names, record, strict=True))).decode()
    if not line.isprintable():
        line = "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in line)
    return f"{line}\n".encode()


def _is_new_header(names: Sequence[str]) -> bool:
    """The records of several routes make one CSV file, as long as their columns are the same."""
    context = click.get_current_context(silent=True)
    printed = context.meta if context else {}
    is_new, printed["header"] = printed.get("header") != tuple(names), tuple(names)
    return is_new


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.isoformat()
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _for_spreadsheet(value: object) -> str:
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        value = f"'{value}"
    return printable(_text(value)) if sys.stdout.isatty() else _text(value)


def _print_table(names: Sequence[str], records: Iterable[Record], widest: int | None) -> None:
    from rich.cells import cell_len

    def cell(value: object) -> str:
        text = _text(value)
        return printable(f"{text[:widest]}…" if widest and len(text) > widest else text)

    rows = (list(map(cell, each)) for each in chain([names], records))
    first = list(islice(rows, MEASURED_RECORDS))
    widths = [min(max(map(cell_len, cells)), WIDEST_PADDING) for cells in zip(*first, strict=True)]
    for row in chain(first, rows):
        cells = (c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        print("  ".join(cells).rstrip())
