"""Values that the writer and the harvester must read alike, under TIMEZONE=Europe/Berlin."""

import json
from datetime import UTC, datetime
from decimal import Decimal

COLUMNS = {
    "id": "int",
    "iso": "timestamp",
    "zulu": {"type": "timestamp", "format": "%Y-%m-%dT%H:%M:%SZ"},
    "gmt": {"type": "timestamp", "format": "%e %b %Y %T GMT"},
    "evening": {"type": "timestamp", "format": "%F %H:%M %p"},
    "seconds": {"type": "timestamp", "format": "%s"},
    "due": "date",
    "words": "text",
    "whole": "int",
    "reading": "float",
    "amount": "decimal",
    "lenient": {"type": "int", "strict": False},
    "several": "float[]",
}
SETTINGS = {"columns": COLUMNS, "timezone": "Europe/Berlin"}
MORNING = datetime(2025, 7, 1, 8, 0, 5, tzinfo=UTC)

# The column, the value as JSON spells it, and what is stored.
READ = [
    ("zulu", '"2025-07-01T08:00:05Z"', MORNING),
    ("gmt", '" 1 Jul 2025 08:00:05 GMT"', MORNING),
    ("evening", '"2025-07-01 08:00 PM"', MORNING.replace(hour=18, second=0)),
    ("seconds", "1751356805", MORNING),
    ("iso", '"2025-07-01 10:00:05 CEST"', MORNING),
    ("iso", '"2025-07-01 09:00:05 CET"', MORNING),
    ("iso", '"2025-07-01 08:00:05 +0000 UTC"', MORNING),
    ("iso", '"2025-07-01T10:00:05+02:00[Europe/Berlin]"', MORNING),
    ("iso", '"2025/07/01 10:00:05"', MORNING),
    ("iso", '"unknown"', None),
    ("due", '"2025-07-01"', "2025-07-01"),
    *[("words", sent, sent) for sent in ("1.10", "1234567890123456.78", "1E5", '{"a":[2.50]}')],
    ("words", '"N/A"', "N/A"),
    *[(c, json.dumps(w), None) for c in ("whole", "reading") for w in ("-", "NULL", "\\N", "N/A")],
    ("reading", '"2,50"', 2.5),
    ("reading", '"1,234.50"', 1234.5),
    ("amount", "1234567890123456.78", Decimal("1234567890123456.78")),
    ("amount", '"1.234,50"', Decimal("1234.5")),
    ("lenient", '"high"', None),
    ("lenient", "7", 7),
    ("several", "1.5", [1.5]),
]
# The column, the text, and what the reject says after it.
REFUSED = [
    ("iso", "2025-07-01_10-15", 'is not a time in the format iso: "format": "%F_%H-%M" would fit'),
    ("iso", "2025-07-01 10.15", 'is not a time in the format iso: "format": "%F %H.%M" would fit'),
    (
        "iso",
        "2025-07-01 08:00:05 EST",
        "names the zone EST, and TIMEZONE is Europe/Berlin: set it to a zone of that name",
    ),
    ("reading", "2,500", 'may be 2.5 or 2500: set DECIMAL to the decimal mark, "." or ","'),
    ("whole", "none", "is not a whole number: if it means no value, add it to NULLS"),
]


def records(more=""):
    """One JSON object for each case, with `more` among its fields."""
    cases = [*READ, *((column, json.dumps(text), None) for column, text, _ in REFUSED)]
    return [f'{{"id": {at}, {more}"{case[0]}": {case[1]}}}' for at, case in enumerate(cases)]


async def assert_read(db, other_rejects=()):
    rows = {row["id"]: row for row in await db.rows()}
    for row in rows.values():
        row["due"] = row["due"] and f"{row['due']:%F}"
    assert [(c, sent, rows[at][c]) for at, (c, sent, _) in enumerate(READ) if at in rows] == READ
    details = [row["detail"] for row in await db.rows(f"{db.table}_rejects")]
    expected = [f"column {column}: {text!r} {why}" for column, text, why in REFUSED]
    assert sorted(details) == sorted([*expected, *other_rejects])
    assert len(rows) == len(READ)
