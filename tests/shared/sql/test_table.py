import json
import random
from datetime import UTC, datetime

import asyncpg
import pytest

from headrace.errors import Stop, TryAgain

READINGS = {"id": "int", "value": "float"}
EVERY_TYPE = {
    "id": "int",
    "Word": "text",
    "number": "float",
    "flag": "bool",
    "at": "timestamp",
    "document": "json",
    "words": "text[]",
    "counts": "int[]",
    "levels": "float[]",
}
AWKWARD = [
    *("", " ", "null", "NULL", "\\N", "\\.", "a\\", "\\\\n", "\t", "\r\n", "'", '"', "{}", "{a,b}"),
    *("\x1f", "\x1e", "\x1f\x1e", "$1", "'); DROP TABLE x; --", "日本語 🙂", "\u2028", "\ufeff"),
]


def reasons(stored):
    return {position: fault.reason for position, fault in stored.refused.items()}


@pytest.mark.parametrize("key", [(), ("id",)])
@pytest.mark.parametrize("one_by_one", [False, True])
async def test_every_type_arrives_unchanged(db, sink, key, one_by_one):
    full = (1, "é", 0.1 + 0.2, True, "2022-10-25T11:34:20.823+02:00", {"a.b": [1, None]})
    rows = [
        (*full, ["null", None, ""], [2**63 - 2, None], [1e-7, 227.77123456789012, 3]),
        (2, "", -1e300, False, None, {}, [], [], []),
        (3, *[None] * 8),
    ]
    table = sink(db, EVERY_TYPE, key=key)
    for batch in [[row] for row in rows] if one_by_one else [rows]:
        assert (await table.store(batch)).inserted == len(batch)
    found = await db.rows(order_by="id")
    for row in found:
        row["document"] = row["document"] and json.loads(row["document"])
    moment = datetime(2022, 10, 25, 9, 34, 20, 823000, UTC)
    expected = [dict(zip(EVERY_TYPE, row, strict=True)) for row in rows]
    assert found == [expected[0] | {"at": moment}, *expected[1:]]


@pytest.mark.parametrize("seed", range(3))
async def test_any_text_stays_in_its_own_row_also_when_it_comes_again(db, sink, seed):
    chance = random.Random(seed)
    texts = AWKWARD + ["".join(chance.choices(AWKWARD, k=3)) for _ in range(200)] + ["x" * 40_000]
    rows = [(number, text, [text, text]) for number, text in enumerate(texts)]
    columns = {"id": "int", "message": "text", "words": "text[]"}
    await sink(db, columns, key=("id",)).store(rows)
    again = await sink(db, columns).store(rows)
    assert (again.inserted, again.refused) == (0, {})
    assert [tuple(row.values()) for row in await db.rows(order_by="id")] == rows


async def test_json_that_is_no_object_is_kept(db, sink):
    await sink(db, {"id": "int", "document": "json"}).store([(1, [1, 2]), (2, "ON")])
    documents = [json.loads(row["document"]) for row in await db.rows(order_by="id")]
    assert documents == ([{"value": [1, 2]}, {"value": "ON"}] if db.is_crate else [[1, 2], "ON"])


async def test_a_row_that_comes_again_adds_nothing(db, sink):
    table = sink(db, READINGS, key=("id",))
    assert (await table.store([(n // 2, 1.5) for n in range(200)])).inserted == 100
    stored = await table.store([(n, 1.5) for n in range(50, 150)])
    assert (stored.inserted, stored.refused, await db.count()) == (50, {}, 150)


async def test_another_reading_under_a_users_key_is_refused_and_overwrites_nothing(db, sink):
    await db.execute(
        f"CREATE TABLE {db.table} (tool text, at timestamp, levels real[], seen timestamptz,"
        " PRIMARY KEY (tool, at))"
    )
    columns = {"tool": "text", "at": "timestamp", "levels": "float[]", "seen": "timestamp"}
    table = sink(db, columns, volatile=frozenset({"seen"}))
    at = "2024-01-01T01:00:00.123456+01:00"
    await table.store([("", at, [0.1], "2024-01-01"), ("b", at, [0.5], "2024-01-01")])
    stored = await table.store(
        [
            ("", at, [0.1], "2024-01-02"),
            ("b", at, [9], "2024-01-02"),
            ("c", at, [1], None),
            ("c", at, [2], None),
        ]
    )
    assert (stored.inserted, reasons(stored)) == (1, {1: "conflict", 3: "conflict"})
    rows = await db.rows(order_by="tool")
    assert [row["levels"] for row in rows[1:]] == [[0.5], [1]]
    assert rows[0]["at"].replace(microsecond=0, tzinfo=None) == datetime(2024, 1, 1)


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
async def test_a_row_that_breaks_the_table_is_refused_alone(db, sink, key):
    await db.execute(
        f"CREATE TABLE {db.table} (id integer {key}, value real NOT NULL CHECK (value >= 0),"
        " word varchar(3))"
    )
    rows = [(number, 0.1, "ok") for number in range(1000)]
    rows[0], rows[500] = (0, -1, "ok"), (500, None, "ok")
    rows[501], rows[999] = (2**40, 1, "ok"), (999, 1, "too long")
    stored = await sink(db, READINGS | {"word": "text"}).store(rows)
    assert reasons(stored) == dict.fromkeys([0, 500, 501, 999], "refused")
    assert (stored.inserted, await db.count()) == (996, 996)


async def test_a_batch_of_nothing_but_bad_rows_is_refused(db, sink):
    await db.execute(f"CREATE TABLE {db.table} (id integer, value real CHECK (value >= 0))")
    stored = await sink(db, READINGS).store([(number, -1) for number in range(40)])
    assert reasons(stored) == dict.fromkeys(range(40), "refused")


async def test_nul_is_stored_or_refused_alone(db, sink):
    table = sink(db, {"id": "int", "word": "text"}, key=("id",))
    stored = await table.store([(1, "a"), (2, "b\0c"), (3, "d")])
    assert reasons(stored) == ({} if db.is_crate else {1: "refused"})
    words = [row["word"] for row in await db.rows(order_by="id")]
    assert words == (["a", "b\0c", "d"] if db.is_crate else ["a", "d"])


async def block_writes(db, condition="true"):
    if db.is_crate:
        await db.execute(f'ALTER TABLE {db.table} SET ("blocks.write" = true)')
        return f'ALTER TABLE {db.table} SET ("blocks.write" = false)'
    await db.execute(f"""
        CREATE FUNCTION {db.table}() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN RETURN CASE WHEN {condition} THEN NULL ELSE NEW END; END';
        CREATE TRIGGER swallow BEFORE INSERT ON {db.table} FOR EACH ROW EXECUTE FUNCTION {db.table}()
    """)  # noqa: E501
    return f"DROP TRIGGER swallow ON {db.table}"


@pytest.mark.parametrize("key", [(), ("id",)])
@pytest.mark.parametrize("count", [1, 3, 500])
async def test_a_table_that_takes_nothing_refuses_no_row(db, sink, key, count):
    table = sink(db, READINGS, key=key)
    await table.store([(-1, 0)])
    unblock = await block_writes(db)
    rows = [(number, 0) for number in range(count)]
    with pytest.raises((TryAgain, asyncpg.PostgresError)):
        await table.store(rows)
    await db.execute(unblock)
    assert (await table.store(rows)).inserted == count
    assert await db.count() == count + 1


async def test_rows_that_vanish_while_others_are_stored_are_refused(pg, sink):
    table = sink(pg, READINGS)
    await table.store([(1000, 0)])
    await block_writes(pg, "NEW.id < 60")
    stored = await table.store([(number, 0) for number in range(100)])
    assert (reasons(stored), await pg.count()) == (dict.fromkeys(range(60), "refused"), 41)


@pytest.mark.parametrize("key", [(), ("id",)])
async def test_a_blocked_partition_is_waited_for_and_doubles_nothing(db, sink, key):
    if not db.is_crate:
        pytest.skip("only CrateDB can store a part of a batch")
    table = sink(db, {"id": "int", "at": "timestamp"}, key=key, partition_by="at")
    await table.store([(0, "2020-01-05")])
    january = f"ALTER TABLE {db.table} PARTITION (month = 1577836800000)"
    await db.execute(f'{january} SET ("blocks.write" = true)')
    rows = [(1, "2020-02-05"), (2, "2020-01-06"), (3, "2020-02-06")]
    for _ in range(2):
        with pytest.raises((TryAgain, asyncpg.PostgresError)):
            await table.store(rows)
    await db.execute(f'{january} SET ("blocks.write" = false)')
    assert not (await table.store(rows)).refused
    assert [row["id"] for row in await db.rows(order_by="id")] == [0, 1, 2, 3]


async def test_a_dropped_table_is_created_again(db, sink):
    table = sink(db, READINGS, key=("id",))
    await table.store([(1, 0), (2, 0)])
    await db.execute(f"DROP TABLE {db.table}")
    with pytest.raises(asyncpg.UndefinedTableError):
        await table.store([(3, 0), (4, 0)])
    assert (await table.store([(3, 0), (4, 0)])).inserted == 2


async def test_a_column_that_is_added_as_required_refuses_no_row(pg, sink):
    table = sink(pg, READINGS)
    await table.store([(1, 0)])
    await pg.execute(f"TRUNCATE {pg.table}; ALTER TABLE {pg.table} ADD site text NOT NULL")
    with pytest.raises(TryAgain, match="takes no rows"):
        await table.store([(2, 0), (3, 0)])
    with pytest.raises(TryAgain, match="column site needs a value"):
        await table.store([(2, 0), (3, 0)])


async def test_a_table_that_does_not_fit_stops_with_every_reason(db, sink):
    await db.execute(f"CREATE TABLE {db.table} (value integer, site text NOT NULL)")
    with pytest.raises(Stop) as error:
        await sink(db, READINGS).store([(1, 0)])
    for reason in ("no column id", "value is integer", "site needs a value"):
        assert reason in str(error.value)


async def test_a_table_may_be_in_another_schema_and_have_any_name(db, sink):
    name = f'{db.table}s."{db.table}-Mixed;"'
    await sink(db, {'a "b"; --': "int"}, table=name).store([(1,), (2,)])
    if db.is_crate:
        await db.execute(f"REFRESH TABLE {name}")
    assert await db.fetch(f"SELECT * FROM {name} ORDER BY 1") == [{'a "b"; --': n} for n in (1, 2)]
    await db.execute(f"DROP TABLE {name}")


async def test_a_view_takes_rows_without_cutting_text_short(pg, sink):
    await pg.execute(f"""
        CREATE TABLE {pg.table} (id int, word varchar(3));
        CREATE VIEW {pg.table}_view AS SELECT * FROM {pg.table}
    """)
    table = sink(pg, {"id": "int", "word": "text"}, table=f"{pg.table}_view")
    stored = await table.store([(1, "a\tb"), (2, "too long")])
    assert (reasons(stored), await pg.rows()) == ({1: "refused"}, [{"id": 1, "word": "a\tb"}])


async def test_postgres_says_where_it_put_each_row(pg, sink):
    await pg.execute(f"CREATE TABLE {pg.table} (id integer CHECK (id <> 7), value real)")
    stored = await sink(pg, READINGS).store([(number, 0) for number in range(20)], locate=True)
    found = await pg.fetch(f"SELECT id, ctid::text FROM {pg.table}")
    assert stored.places == {row["id"]: row["ctid"] for row in found}


async def test_a_batch_that_outlasts_the_time_limit_goes_in_smaller_statements(pg, sink):
    await pg.execute(f"""
        CREATE TABLE {pg.table} (id integer, value real CHECK (pg_sleep(0.02)::text = ''))
    """)
    table = sink(pg, READINGS, timeout="2s")
    rows = [(number, 0) for number in range(120)]
    with pytest.raises((TimeoutError, asyncpg.QueryCanceledError)):
        await table.store(rows)
    assert (await table.store(rows)).inserted == await pg.count() == 120
