"""A table that Headrace creates is quick to query, and keeps every text whole."""

import json

import pytest

from headrace.sql.rejects import Rejects
from headrace.sql.schema import TableName

SETTINGS = """
    SELECT number_of_shards AS shards, settings['write']['wait_for_active_shards'] AS copies
    FROM information_schema.tables WHERE table_name = $1
"""


@pytest.mark.parametrize("key", [(), ("id",)])
@pytest.mark.parametrize("one_by_one", [False, True])
async def test_text_is_indexed_and_a_longer_one_is_kept_whole(crate, sink, key, one_by_one):
    fits, long = "é" * 16_383, "a" + "🙂" * 9000
    rows = [(0, "WARN", "disk is full"), (1, fits, long), (2, long, None), (3, None, "")]
    table = sink(crate, {"id": "int", "level": "text", "message": "text"}, key=key)
    for batch in [[row] for row in rows] if one_by_one else [rows]:
        assert (await table.store(batch)).inserted == len(batch)
    await crate.refresh()
    found = await crate.fetch(f"SELECT * FROM {crate.table} ORDER BY id")
    assert [row["level"] for row in found] == ["WARN", fits, f"{long[:8190]}…", None]
    assert [row["message"] for row in found] == [row[2] for row in rows]
    overflow = [json.loads(row["headrace_overflow"] or "null") for row in found]
    assert overflow == [None, None, {"level": long}, None]
    for match in ("level, 'WARN'", "message_words, 'Disk'"):
        assert await crate.fetch(f"SELECT id FROM {crate.table} WHERE MATCH({match})") == [
            {"id": 0}
        ]


async def test_a_write_waits_for_two_copies_where_there_can_be_two(crate, sink):
    table, rejects = (
        sink(crate, {"at": "timestamp"}, partition_by="at"),
        Rejects(TableName.parse(crate.table)),
    )
    await table.store([("2024-01-01",), ("2024-02-01",)])
    [nodes] = await crate.fetch("SELECT count(*) AS n FROM sys.nodes")
    async with table.database, table.database.session() as session:
        shape = (await rejects.table.open(session)).shape
        [settings] = await crate.fetch(SETTINGS, shape.name.name)
        assert settings == {"shards": 1, "copies": "2" if nodes["n"] > 1 else "ALL"}
        assert await session.dialect.weakness(session, shape) is None
        await crate.execute(
            f"CREATE TABLE {crate.table}_old (n int, m int)"
            " CLUSTERED INTO 1 SHARDS PARTITIONED BY (n)"
        )
        await crate.execute(f"INSERT INTO {crate.table}_old (n) VALUES (1)")
        old = await session.dialect.inspect(session, TableName.parse(f"{crate.table}_old"))
        weakness = await session.dialect.weakness(session, old)
        assert bool(weakness) == (nodes["n"] > 1)
        if weakness:
            await crate.execute(weakness.partition(": ")[2])
            assert await session.dialect.weakness(session, old) is None
            assert await crate.execute(f"INSERT INTO {old.name} (n) VALUES (2)") == "INSERT 0 1"


@pytest.mark.parametrize("key", [(), ("at",)])
async def test_a_time_keeps_its_millisecond_in_any_year(crate, sink, key):
    times = ["1500-02-03T04:05:06.007", "1969-12-31T23:59:59.999", "1970-01-01T00:00:00.005"]
    times += ["2023-11-26T15:06:40.000", "9999-12-31T23:59:59.999"]
    table = sink(crate, {"at": "timestamp"}, key=key)
    for batch in (times[:1], times[1:]):
        assert (await table.store([(f"{each}9Z",) for each in batch])).inserted == len(batch)
    await crate.refresh()
    spelt = "date_format('%Y-%m-%dT%H:%i:%s.%f', at)"
    found = await crate.fetch(f"SELECT {spelt} AS spelt FROM {crate.table} ORDER BY at")
    assert [row["spelt"] for row in found] == [f"{each}000" for each in times]


async def test_filters_find_the_elements_of_an_array_without_an_index(crate, sink):
    rows = [(0, [1.5, 2]), (1, [2, None]), (2, []), (3, None)]
    await sink(crate, {"id": "int", "volts": "float[]"}).store(rows)
    await crate.refresh()
    for condition, ids in [
        ("2 = ANY(volts)", [0, 1]),
        ("volts[1] < 2", [0]),
        ("volts = []", [2]),
        ("volts IS NULL", [3]),
    ]:
        found = await crate.fetch(f"SELECT id FROM {crate.table} WHERE {condition} ORDER BY id")
        assert [row["id"] for row in found] == ids, condition
