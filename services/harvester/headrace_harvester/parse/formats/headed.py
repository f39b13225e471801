"""What `csv` and `w3c` share: rows of cells, whose names come from a header."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from headrace.errors import SetAside, quote
from headrace.rows import Column
from headrace_harvester.parse.formats.base import distinct, plain

LONGEST_HEADER = 64 * 1024  # it is kept in the ledger, and with each reject

ByName = dict[str, Sequence[Any]]


def field_names(cells: Iterable[str]) -> list[str]:
    return distinct(plain(cell) or f"column_{number}" for number, cell in enumerate(cells, 1))


def wrong_width(width: int, names: Sequence[str], header: str) -> SetAside:
    return SetAside("no_match", f"has {width} fields, and the header {quote(header)} {len(names)}")


def by_name(names: Sequence[str], rows: Sequence[Sequence[str]], missing: str) -> ByName:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return {
        name: [None if cell == missing else cell for cell in cells] if missing in cells else cells
        for name, cells in zip(names, columns, strict=True)
    }


def with_extra(columns: Sequence[Column], fields: ByName, count: int) -> list[Sequence[Any]]:
    """The values of each column. The last is `extra`, which takes the fields that are left."""
    wanted = [plain(column.origin) for column in columns[:-1]]
    left = {name: cells for name, cells in fields.items() if name not in wanted}
    extra: list[Any] = list(map(dict, map(zip, repeat(left), zip(*left.values(), strict=True))))
    if any(None in cells for cells in left.values()):
        extra = [{k: v for k, v in each.items() if v is not None} or None for each in extra]
    nothing = [None] * count
    return [*(fields.get(name, nothing) for name in wanted), extra or nothing]
