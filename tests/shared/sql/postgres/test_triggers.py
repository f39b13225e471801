"""A trigger may raise anything, drop a row or store it elsewhere. Trials tell who is at fault."""

import asyncpg
import pytest

from headrace.errors import TryAgain

NUMBERS = {"n": "int", "word": "text"}


async def with_trigger(pg, body, *, key="", when="BEFORE", each="ROW"):
    await pg.execute(f"""
        CREATE TABLE IF NOT EXISTS {pg.table} (n bigint {key}, word text);
        CREATE OR REPLACE FUNCTION {pg.table}() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {body}; RETURN NEW; END $$;
        CREATE OR REPLACE TRIGGER gate {when} INSERT ON {pg.table}
            FOR EACH {each} EXECUTE FUNCTION {pg.table}()
    """)


def rows(numbers):
    return [(number, "w") for number in numbers]


@pytest.mark.parametrize("when", ["BEFORE", "AFTER"])
@pytest.mark.parametrize(
    "failure",
    [
        *(f"RAISE SQLSTATE '{state}'" for state in ("45000", "21000", "42501", "53100", "U0001")),
        "PERFORM (SELECT generate_series(1, 2))",
        "EXECUTE 'INSERT INTO no_such_table VALUES (1)'",
    ],
)
async def test_any_error_for_one_row_refuses_that_row_alone(pg, sink, failure, when):
    await with_trigger(pg, f"IF NEW.n = 77 THEN {failure}; END IF", when=when)
    stored = await sink(pg, NUMBERS).store(rows(range(200)))
    assert (list(stored.refused), await pg.count()) == ([77], 199)
    assert stored.refused[77].detail.endswith(" (triggers: gate)")


async def test_an_error_for_every_row_refuses_none(pg, sink):
    await with_trigger(pg, "NULL")
    table = sink(pg, NUMBERS)
    await table.store(rows([0]))
    await with_trigger(pg, "RAISE 'closed' USING ERRCODE = '45000'")
    with pytest.raises(TryAgain, match=r"takes no rows: closed \(triggers: gate\)$"):
        await table.store(rows(range(1, 20)))
    await with_trigger(pg, "RAISE 'closed' USING ERRCODE = '45000'", each="STATEMENT")
    with pytest.raises(asyncpg.PostgresError, match=r"^closed$"):
        await table.store(rows(range(1, 20)))


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
@pytest.mark.parametrize("failure", ["RAISE SQLSTATE '45000'", "RETURN NULL"])
async def test_an_earlier_row_vouches_for_the_table_once(pg, sink, key, failure):
    await with_trigger(pg, f"IF NEW.n > 0 THEN {failure}; END IF", key=key)
    table = sink(pg, NUMBERS)
    await table.store(rows([0]))
    assert list((await table.store(rows([1]))).refused) == [0]
    with pytest.raises(TryAgain, match="takes no rows"):
        await table.store(rows([2]))
    assert await pg.count() == 1


@pytest.mark.parametrize("other", ["() INHERITS ({})", "(LIKE {})"])
async def test_rows_that_a_trigger_moves_are_stored_and_those_it_drops_are_refused(pg, sink, other):
    await with_trigger(
        pg,
        f"IF NEW.n >= 100 THEN INSERT INTO {pg.table}_b VALUES (NEW.*); END IF;"
        "IF NEW.n >= 100 OR NEW.n = 7 THEN RETURN NULL; END IF",
    )
    await pg.execute(f"CREATE TABLE {pg.table}_b {other.format(pg.table)}")
    table = sink(pg, NUMBERS)
    assert (await table.store(rows(range(200, 300)))).inserted == 100
    stored = await table.store(rows([*range(10), *range(100, 110)]))
    assert (stored.inserted, list(stored.refused)) == (19, [7])
    assert await pg.count(f"{pg.table}_b") == 110


async def test_a_note_in_an_audit_table_is_not_the_row(pg, sink):
    await pg.execute(f"CREATE TABLE {pg.table}_audit (at timestamptz)")
    await with_trigger(
        pg, f"INSERT INTO {pg.table}_audit VALUES (now()); IF NEW.n > 0 THEN RETURN NULL; END IF"
    )
    assert list((await sink(pg, NUMBERS).store(rows(range(3)))).refused) == [1, 2]
