"""Whose fault an error is: a row's text never decides it, and a table's fault is no reject."""

import secrets

import asyncpg
import pytest

from headrace.errors import TryAgain

# Words of the server's own faults, and text that would end or forge the fields of its reply.
STEERING = [
    *("node\nx", "blocked by: disk", "Validation Failed", 'site" must not be null'),
    *("long\0é", "long\0\0", "long\0C42P01\0\0", "long\0C23505\0\0", "long\0MValidation Failed"),
]


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
async def test_a_bad_row_is_refused_whatever_its_text_says(db, sink, key):
    await db.execute(f"CREATE TABLE {db.table} (id integer {key}, word varchar(3))")
    rows = list(enumerate(["ok", *STEERING, "ok"]))
    stored = await sink(db, {"id": "int", "word": "text"}).store(rows)
    assert {at: fault.reason for at, fault in stored.refused.items()} == dict.fromkeys(
        range(1, len(STEERING) + 1), "refused"
    )
    assert await db.count() == 2


async def test_a_bad_object_is_refused_whatever_its_keys_say(crate, sink):
    await crate.execute(f"CREATE TABLE {crate.table} (o object(dynamic) AS (n bigint))")
    documents = [{"disk[": 1}, {"node\n": 1}, {"a.b": 1}, {"m": 10**30}, {"m": [1, {}]}]
    table = sink(crate, {"o": "json"})
    for document in documents:  # alone, so that no other row can vouch for the table
        assert list((await table.store([(document,)])).refused) == [0]
    stored = await table.store([({"n": text},) for text in STEERING] + [({"n": 1},)])
    assert (len(stored.refused), await crate.count()) == (len(STEERING), 1)


async def test_a_blocked_table_refuses_no_row_whatever_its_text_says(crate, sink):
    table = sink(crate, {"word": "text"})
    await table.store([("first",)])
    await crate.execute(f'ALTER TABLE {crate.table} SET ("blocks.write" = true)')
    for text in [*STEERING, "Failed CONSTRAINT"]:
        with pytest.raises((TryAgain, asyncpg.PostgresError)):
            await table.store([(text,)])
    await crate.execute(f'ALTER TABLE {crate.table} SET ("blocks.write" = false)')


async def test_a_key_too_long_for_its_index_is_refused_with_no_other_row(db, sink):
    table = sink(db, {"tool": "text"}, key=("tool",))
    for length in [20_000] if db.is_crate else [2000, 20_000]:
        assert list((await table.store([(secrets.token_hex(length),)])).refused) == [0]


async def test_a_generated_column_that_the_row_leaves_null_is_the_rows_fault(db, sink):
    generated = "GENERATED ALWAYS AS (n + 1)" + ("" if db.is_crate else " STORED")
    await db.execute(f"CREATE TABLE {db.table} (n bigint, m bigint {generated} NOT NULL)")
    assert list((await sink(db, {"n": "int"}).store([(None,)])).refused) == [0]


async def test_a_sequence_that_is_used_up_refuses_no_row(pg, sink):
    identity = "GENERATED ALWAYS AS IDENTITY (MAXVALUE 2)"
    await pg.execute(f"CREATE TABLE {pg.table} (id integer {identity}, n bigint)")
    with pytest.raises(asyncpg.SequenceGeneratorLimitExceededError):
        await sink(pg, {"n": "int"}).store([(1,), (2,), (3,)])


async def test_a_sequence_that_fell_behind_refuses_no_row(pg, sink):
    await pg.execute(f"""
        CREATE TABLE {pg.table} (id serial PRIMARY KEY, n bigint);
        INSERT INTO {pg.table} SELECT generate_series(1, 100), 0
    """)
    table = sink(pg, {"n": "int"})
    with pytest.raises(TryAgain, match="duplicate key"):
        await table.store([(1,), (2,), (3,)])
    await pg.execute(f"SELECT setval('{pg.table}_id_seq', 100)")
    assert (await table.store([(1,), (2,), (3,)])).inserted == 3


async def test_a_value_that_an_unusual_type_cannot_read_blocks_no_other(pg, sink):
    await pg.execute(f"CREATE TABLE {pg.table} (id integer PRIMARY KEY, words tsvector)")
    stored = await sink(pg, {"id": "int", "words": "text"}).store([(1, "a"), (2, "'open")])
    assert (stored.inserted, list(stored.refused)) == (1, [1])


async def test_a_row_that_a_policy_forbids_blocks_no_other(pg, sink):
    await pg.execute(f"""
        CREATE TABLE {pg.table} (n bigint);
        CREATE ROLE {pg.table}; GRANT ALL ON {pg.table} TO {pg.table};
        ALTER TABLE {pg.table} ENABLE ROW LEVEL SECURITY;
        CREATE POLICY positive ON {pg.table} USING (n > 0)
    """)
    table = sink(pg, {"n": "int"}, url=f"{pg.url}?options=-c%20role%3D{pg.table}")
    stored = await table.store([(1,), (-1,), (2,)])
    assert (stored.inserted, list(stored.refused)) == (2, [1])


async def test_rows_for_existing_partitions_pass_the_shard_limit(crate, sink):
    table = sink(crate, {"id": "int", "at": "timestamp"}, key=("id",), partition_by="at")
    await table.store([(0, "2020-01-05")])
    await crate.execute(f"ALTER TABLE ONLY {crate.table} SET (number_of_shards = 1024)")
    with pytest.raises(TryAgain, match="takes no rows: Validation Failed"):
        await table.store([(1, "2021-01-05")])
    stored = await table.store([(n, f"{2020 + (n % 7 == 1)}-01-05") for n in range(1, 15)])
    assert (list(stored.refused), await crate.count()) == ([0, 7], 13)


async def test_a_trial_with_no_rows_finds_a_blocked_table(crate, sink):
    table = sink(crate, {"word": "text", "levels": "float[]", "document": "json"})
    async with table.database, table.database.session() as session:
        target = await table.table.open(session)
        await session.dialect.try_no_rows(session, target)
        await crate.execute(f'ALTER TABLE {crate.table} SET ("blocks.write" = true)')
        with pytest.raises(asyncpg.PostgresError, match="allow INSERT"):
            await session.dialect.try_no_rows(session, target)
    await crate.execute(f'ALTER TABLE {crate.table} SET ("blocks.write" = false)')
    assert await crate.count() == 0
