"""Times and numbers as logs write them, from the file to the table."""

from decimal import Decimal

from tests.harvester.support import once, write
from tests.support import eventually, values


async def test_each_value_is_read_as_a_person_would_or_refused_with_its_remedy(db, harvester, sshd):
    write(sshd.root / "app.log", values.records())
    running = harvester(db, format="json", **values.SETTINGS)
    await running.start()
    await eventually(db.count, len(values.READ))
    await eventually(lambda: db.count(f"{db.table}_rejects"), len(values.REFUSED))
    await values.assert_read(db)
    await eventually(lambda: running.metric("headrace_values_nulled_total", column="lenient"), 1)


async def test_a_point_is_in_doubt_among_semicolons_until_decimal_is_set(db, harvester, sshd):
    write(sshd.root / "german.log", ["id;price", "1;2,50", "2;2.500", "3;N/A"])
    write(sshd.root / "english.log", ["id,price", '4,"1,234.50"', "5,2.500"])
    shop = harvester(db, format="csv", columns={"id": "int", "price": "decimal"})

    async def prices():
        return [row["price"] for row in await db.rows(order_by="id")]

    await once(shop)
    assert await prices() == [Decimal("2.5"), None, Decimal("1234.5"), Decimal("2.5")]
    assert [row["detail"] for row in await db.rows(f"{db.table}_rejects")] == [
        """column price: '2.500' may be 2.5 or 2500: set DECIMAL to the decimal mark, "." or ",\""""
    ]
    assert (await shop.run("replay", decimal=",")).code == 0
    assert (await prices())[1] == 2500


def test_a_time_format_that_leaves_doubt_stops_the_start(parse):
    columns = {"at": {"type": "timestamp", "format": "%F %H:%m"}}
    result = parse('{"at": "2025-07-01 08:07"}\n', format="json", columns=columns)
    assert result.exit_code == 78
    assert "'%F %H:%m' has the month twice: %m is the month, and %M the minute" in result.output
