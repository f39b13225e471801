"""`date` and `decimal`, in the tables that we create and in users' own."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from headrace.errors import Stop

COLUMNS = {"due": "date", "amount": "decimal"}
LONG = "12345678901234567890.123456789012345678"
ROWS = [("2025-07-01", LONG), ("1500-02-03", "-1.10"), ("9999-12-31", "0"), ("2025-07-02", "1e-18")]


async def stored(db):
    rows = await db.fetch(f"SELECT due, amount FROM {db.table}") if await db.count() else []
    return {(str(row["due"])[:10], Decimal(row["amount"])) for row in rows}


def exact(rows):
    return {(day, Decimal(amount)) for day, amount in rows}


@pytest.mark.parametrize("key", [(), ("amount",), ("due", "amount")])
async def test_a_new_table_holds_each_day_and_each_digit(db, sink, key):
    table = sink(db, COLUMNS, key=key)
    await table.store(ROWS[:1])
    await table.store(ROWS[1:])
    assert await stored(db) == exact(ROWS)
    [row] = await db.fetch(f"SELECT due FROM {db.table} WHERE due = '2025-07-01'")
    assert row["due"] == (datetime(2025, 7, 1) if db.is_crate else date(2025, 7, 1))
    if key:
        neighbour = ("2025-07-01", LONG[:-1] + "9")
        again = await table.store([*ROWS, neighbour])
        assert (again.inserted, again.refused) == (1, {})


@pytest.mark.parametrize(
    "types",
    [("timestamp without time zone", "numeric(38, 2)"), ("timestamptz", "text"), ("text", "text")],
)
async def test_a_users_table_holds_them_too(db, sink, types):
    await db.execute("CREATE TABLE {} (due {}, amount {})".format(db.table, *types))
    rows = [("2025-07-01", "1" * 36 + ".25"), ("2025-07-02", "2.50")]
    assert not (await sink(db, COLUMNS).store(rows)).refused
    assert await stored(db) == exact(rows)


async def test_a_float_column_cannot_hold_a_decimal(db, sink):
    await db.execute(f"CREATE TABLE {db.table} (amount double precision)")
    with pytest.raises(Stop, match="amount is double precision, which cannot hold decimal"):
        await sink(db, {"amount": "decimal"}).store([("1.10",)])


async def test_a_decimal_that_its_column_would_round_is_refused(db, sink):
    await db.execute(f"CREATE TABLE {db.table} (due text, amount numeric(6, 2))")
    good, bad = ["1.2300", "-9999.99", "0.000", "0.05", "1000"], ["1.239", "0.001", "10000"]
    result = await sink(db, COLUMNS).store([("2025-07-01", each) for each in bad + good])
    assert [fault.detail for fault in result.refused.values()] == [
        f"column amount: '{each}' has more digits than numeric(6, 2) holds" for each in bad
    ]
    assert await stored(db) == exact(("2025-07-01", each) for each in good)


@pytest.mark.parametrize("amount", ["0.0000000000000000001", "1e20"])
async def test_a_new_table_rounds_no_decimal_even_if_it_comes_alone(db, sink, amount):
    rows = [("2025-07-01", amount)]
    result = await sink(db, COLUMNS).store(rows)
    assert (len(result.refused), await stored(db)) == (
        (1, set()) if db.is_crate else (0, exact(rows))
    )
