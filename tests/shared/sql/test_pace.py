"""A statement's size follows the server, both ways."""

import itertools

import asyncpg
import pytest

from headrace.sql.pace import Pace


def statements_for(pace, rows, seconds_a_row, limit, overhead=0.001):
    """The statements, and how many of them a server with this time limit cuts short."""
    statements = cuts = 0
    while rows:
        sent, statements = min(pace.rows, rows), statements + 1
        if (seconds := overhead + sent * seconds_a_row) > limit:
            pace.was_cut(sent, limit)
            cuts += 1
        else:
            pace.succeeded(sent, seconds, deadline=60)
            rows -= sent
    return statements, cuts


def test_a_stall_under_a_trickle_does_not_slow_the_backlog():
    pace = Pace()
    for _ in range(6):
        pace.was_cut(2, seconds=3)
    assert statements_for(pace, 21_000, 1e-5, limit=3) == (5, 0)


@pytest.mark.parametrize("overhead", [0.001, 0.3])
def test_a_servers_own_limit_is_found_and_used_well(overhead):
    statements, cuts = statements_for(Pace(), 5000, 0.005, limit=1, overhead=overhead)
    assert cuts <= 6
    assert statements <= 90


async def test_small_statements_grow_within_one_batch(pg, sink):
    await pg.execute(f"CREATE TABLE {pg.table} (n bigint)")
    table = sink(pg, {"n": "int"})
    table.table.pace.was_cut(1, seconds=3)
    await table.store([(number,) for number in range(21_000)])
    [found] = await pg.fetch(f"SELECT count(DISTINCT xmin::text), count(*) AS n FROM {pg.table}")
    assert found == {"count": 5, "n": 21_000}


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
async def test_a_batch_that_outlasts_a_transaction_is_committed_in_parts(pg, sink, key):
    await pg.execute(f"CREATE TABLE {pg.table} (n bigint {key} CHECK (pg_sleep(0.01)::text = ''))")
    table = sink(pg, {"n": "int"}, url=f"{pg.url}?options=-c%20transaction_timeout%3D500")
    for _ in range(12):
        try:
            await table.store([(number,) for number in range(200)], in_parts=True)
            break
        except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError):
            continue
    assert [row["n"] for row in await pg.rows(order_by="n")] == list(range(200))


@pytest.mark.parametrize("cut", range(1, 5))
async def test_no_part_is_repeated_when_the_answer_to_a_commit_is_lost(pg, sink, monkeypatch, cut):
    await pg.execute(f"CREATE TABLE {pg.table} (n bigint)")
    table, commits = sink(pg, {"n": "int"}), itertools.count(1)
    execute = asyncpg.Connection.execute

    async def losing_one_answer(connection, statement, *parameters):
        status = await execute(connection, statement, *parameters)
        if statement == "COMMIT" and next(commits) == cut:
            connection.terminate()
            raise ConnectionResetError
        return status

    async def store(session):
        table.table.pace.rows, table.table.pace.time_limit = 1, 1e-9
        batch = table.table.encode(session, [["1", "2", "3"]])
        await table.table.store(session, batch, in_parts=True)

    monkeypatch.setattr(asyncpg.Connection, "execute", losing_one_answer)
    async with table.database:
        await table.database.call(store)
    assert [row["n"] for row in await pg.rows(order_by="n")] == [1, 2, 3]
