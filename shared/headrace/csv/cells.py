"""Rows of cells, whose names come from a header, as in CSV and in the harvester's `w3c`."""

from collections.abc import Sequence
from typing import Any

from headrace.errors import SetAside, quote

LONGEST_HEADER = 64 * 1024  # it is kept in the ledger, and with each reject

ByName = dict[str, Sequence[Any]]


def wrong_width(width: int, names: Sequence[str], header: str, advice: str = "") -> SetAside:
    problem = f"has {width} fields, and the header {quote(header)} {len(names)}"
    return SetAside("no_match", f"{problem}: {advice}" if advice else problem)


def by_name(names: Sequence[str], rows: Sequence[Sequence[str]], missing: str) -> ByName:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return {
        name: [None if cell == missing else cell for cell in cells] if missing in cells else cells
        for name, cells in zip(names, columns, strict=True)
    }
