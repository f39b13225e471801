from zoneinfo import ZoneInfo

import pytest

from headrace.rows import Clock, Column, Notation, convert
from headrace.sql.spelling import as_texts


@pytest.fixture(scope="session")
def cells():
    """Each value as the text that the database gets, or as the detail of its reject after a `!`."""

    def read(kind, values, notation=None, zone="Europe/Berlin", **options):
        columns = [Column("c", kind, **options)]
        rows = convert(columns, [values], Clock(ZoneInfo(zone)), notation=notation or Notation())
        outcome = dict(zip(rows.kept, as_texts(columns, rows.cells)[0], strict=True))
        outcome |= {at: f.detail.replace("column c: ", "!") for at, f in rows.refused.items()}
        return [outcome[at] for at in range(len(values))]

    return read
