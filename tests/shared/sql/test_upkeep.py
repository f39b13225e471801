"""KEEP on users' own tables, and beside a database that has trouble."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from headrace.rows.columns import parse_columns
from headrace.runtime.lifecycle import Run
from headrace.sql.database import Database
from headrace.sql.schema import TableName
from headrace.sql.settings import DatabaseEndpoint
from headrace.sql.upkeep import Upkeep
from tests.support import eventually

DAY = 86_400
TIMED = {"at": "timestamp", "n": "int"}


def upkeep_of(url, table, columns=TIMED, *, keep=30 * DAY, once=True):
    run = Run(once=once, retry_budget=5)
    database = Database(DatabaseEndpoint(url=url), run)
    return Upkeep(database, TableName.parse(table), parse_columns(columns), keep), database, run


async def age_out(url, table, columns=TIMED, **options):
    """The concerns that are left."""
    upkeep, database, run = upkeep_of(url, table, columns, **options)
    async with database, upkeep.around(run):
        pass
    return run.concerns


async def fill(db, *days, spelling="%Y-%m-%dT%H:%M:%SZ"):
    times = {n: f"'{datetime.now(UTC) - timedelta(days=n):{spelling}}'" for n in days}
    rows = ", ".join(f"({time}, {n})" for n, time in times.items())
    await db.execute(f"INSERT INTO {db.table} (at, n) VALUES (NULL, -1), {rows}")


async def left(db):
    return sorted(row["n"] for row in await db.rows())


@pytest.mark.parametrize("kind", ["timestamp with time zone", "timestamp without time zone"])
async def test_a_partitioned_table_keeps_its_new_rows_and_those_without_a_time(db, kind):
    if db.is_crate:
        await db.execute(
            f"CREATE TABLE {db.table} (at {kind}, n int, y {kind} GENERATED ALWAYS AS "
            "date_trunc('year', at)) CLUSTERED INTO 1 SHARDS PARTITIONED BY (y)"
        )
    else:
        await db.execute(f"""
            CREATE TABLE {db.table} (at {kind}, n int) PARTITION BY RANGE (n);
            CREATE TABLE {db.table}_a PARTITION OF {db.table} FOR VALUES FROM (-1) TO (30);
            CREATE TABLE {db.table}_b PARTITION OF {db.table} DEFAULT
        """)
    await fill(db, 29, 31, 800)
    assert (await age_out(db.url, db.table), await left(db)) == ({}, [-1, 29])


async def test_a_day_stays_until_all_of_it_is_too_old(db):
    kind = "timestamp without time zone" if db.is_crate else "date"
    await db.execute(f"CREATE TABLE {db.table} (at {kind}, n int)")
    await fill(db, 0, 1, 3, spelling="%Y-%m-%d")
    assert await age_out(db.url, db.table, {"at": "date", "n": "int"}, keep=DAY) == {}
    assert await left(db) == [-1, 0, 1]


async def test_a_table_that_the_mapping_does_not_fill_is_left_alone(pg):
    await pg.execute(f"CREATE TABLE {pg.table} (at timestamptz, n int)")
    await fill(pg, 90)
    await age_out(pg.url, pg.table, TIMED | {"device": "text"})
    assert await left(pg) == [-1, 90]


@pytest.mark.parametrize(
    ("kind", "spelling"), [("text", "01.%m.%Y"), ("time without time zone", "00:00")]
)
async def test_only_a_time_has_an_age(pg, kind, spelling):
    await pg.execute(f"CREATE TABLE {pg.table} (at {kind}, n int)")
    await fill(pg, 0, spelling=spelling)
    why = f"KEEP cannot remove the old rows of {pg.table}: its column at is {kind}, not a timestamp"
    assert await age_out(pg.url, pg.table, {"at": "date", "n": "int"}) == {"not_ageing": why}
    assert await left(pg) == [-1, 0]


async def test_rows_are_removed_through_a_view(pg):
    await pg.execute(f"""
        CREATE TABLE {pg.table} (at timestamptz, n int);
        CREATE VIEW {pg.table}_v AS TABLE {pg.table};
        INSERT INTO {pg.table}
        SELECT now() - interval '40 days' - n * interval '1s', 40 FROM generate_series(1, 25000) n
    """)
    await fill(pg, 29, 31)
    assert (await age_out(pg.url, f"{pg.table}_v"), await left(pg)) == ({}, [-1, 29])


async def test_a_missing_right_is_reported_at_the_start(pg, postgres, name):
    await pg.execute(f"CREATE TABLE {pg.table} (at timestamptz, n int)")
    upkeep, database, run = upkeep_of(postgres.add_role(name, "sesame"), pg.table, once=False)
    async with database, upkeep.around(run):
        await eventually(lambda: list(run.concerns), ["not_ageing"])


async def test_an_outage_is_no_fault_of_keep(pg, proxy):
    await pg.execute(f"CREATE TABLE {pg.table} (at timestamptz, n int)")
    await fill(pg, 90)
    link = proxy(pg.url)
    upkeep, database, run = upkeep_of(link.url_for(pg.url), pg.table, once=False)
    await database.call(lambda session: session.fetch("SELECT 1"))
    link.refuse()
    async with database, upkeep.around(run):
        await asyncio.sleep(0.5)  # for an alarm that must not come
        assert run.concerns == {}
        link.allow()
        await eventually(lambda: left(pg), [-1])


async def test_a_removal_that_waits_holds_up_no_write_and_is_no_commit_to_lose(pg):
    await pg.execute(f"CREATE TABLE {pg.table} (at timestamptz, n int)")
    await fill(pg, 90)
    upkeep, database, run = upkeep_of(pg.url, pg.table, once=False)
    async with database, pg.connect() as user:
        await user.execute(f"BEGIN; SELECT FROM {pg.table} FOR UPDATE")
        async with upkeep.around(run), asyncio.timeout(20):
            await eventually(lambda: pg.fetch("SELECT 1 FROM pg_locks WHERE NOT granted"))
            await database.call(lambda session: session.fetch("SELECT 1"))
            await user.execute("COMMIT")
            await eventually(lambda: left(pg), [-1])
    assert not database.confirmed
