"""What `csv` and `w3c` share: rows of cells, whose names come from a header."""

from collections.abc import Sequence
from itertools import repeat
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


def with_extra(wanted: Sequence[str], fields: ByName, count: int) -> list[Sequence[Any]]:
    """The values of each wanted field, and then `extra`, which takes the fields that are left."""
    left = {name: cells for name, cells in fields.items() if name not in wanted}
    extra: list[Any] = list(map(dict, map(zip, repeat(left), zip(*left.values(), strict=True))))
    if any(None in cells for cells in left.values()):
        extra = [{k: v for k, v in each.items() if v is not None} or None for each in extra]
    nothing = [None] * count
    return [*(fields.get(name, nothing) for name in wanted), extra or nothing]
