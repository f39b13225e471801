"""What the table or the database refuses of one file holds up no other."""

import base64

import pytest

from tests.harvester.support import messages, numbered, once, write
from tests.support import Database, eventually

COLUMNS = "message text, source_host text, source_path text, source_file text, source_offset bigint"


async def with_trigger(pg, body):
    await pg.execute(
        f"""CREATE TABLE {pg.table} ({COLUMNS}); CREATE TABLE {pg.table}_other ({COLUMNS});
        CREATE FUNCTION {pg.table}() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN IF NEW.message LIKE 'debug%' THEN {body}; END IF; RETURN NEW; END $$;
        CREATE TRIGGER sieve BEFORE INSERT ON {pg.table}
        FOR EACH ROW EXECUTE FUNCTION {pg.table}()"""
    )


@pytest.fixture
def latin1(postgres, name):
    postgres.sql(f"CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    return Database(f"{postgres.url.rpartition('/')[0]}/{name}")


async def test_rows_that_a_trigger_drops_are_rejects_that_name_it(harvester, pg, sshd):
    await with_trigger(pg, "RETURN NULL")
    write(sshd.root / "a.log", numbered(0, 30, "debug"))
    lines = write(sshd.root / "b.log", numbered(0, 30))
    await once(harvester(pg, retry_budget="2s"))
    assert await messages(pg) == lines
    details = [each["detail"] for each in await pg.rows(f"{pg.table}_rejects")]
    assert details == ["the database reported no row as inserted (triggers: sieve)"] * 30


@pytest.mark.parametrize("body", ["RETURN NULL", "RAISE 'no debugging'"])
async def test_a_file_that_a_trigger_refuses_whole_holds_up_no_other(harvester, pg, sshd, body):
    await with_trigger(pg, body)
    refused = write(sshd.root / "a.log", numbered(0, 60, "debug" + "x" * 100_000))
    lines = write(sshd.root / "b.log", numbered(0, 30))
    follower = harvester(pg, retry_budget="2s")
    result = await follower.run("run", "--once")
    assert (result.code, await messages(pg)) == (1, lines)
    why = "no debugging" if "RAISE" in body else "the database reported no row as inserted"
    assert result.stderr.endswith(
        f"{sshd.root}/a.log: waits, since for its records the table public.{pg.table} "
        f"takes no rows: {why} (triggers: sieve)\n"
    )
    assert "back end is away" not in result.stderr
    await pg.execute(f"DROP TRIGGER sieve ON {pg.table}")
    await once(follower)
    assert await messages(pg) == refused + lines


async def test_a_table_that_takes_no_files_rows_is_waited_for(harvester, pg, sshd):
    await with_trigger(pg, "RETURN NULL")
    lines = write(sshd.root / "a.log", numbered(0, 30, "debug"))
    follower = harvester(pg)
    await follower.start()
    await eventually(lambda: follower.metric("headrace_errors_total", backend="database"))
    assert not await follower.ready()
    await pg.execute(f"DROP TRIGGER sieve ON {pg.table}")
    await eventually(lambda: messages(pg), lines)
    await follower.wait_ready()


async def test_rows_that_a_trigger_reroutes_are_stored_once(harvester, pg, sshd):
    await with_trigger(pg, f"INSERT INTO {pg.table}_other VALUES (NEW.*); RETURN NULL")
    follower, log = harvester(pg, retry_budget="2s"), sshd.root / "a.log"
    log.write_text("debug 1\ndebug 2")
    await once(follower)
    write(log, ["3", "info"])
    await once(follower)
    rerouted = await pg.rows(f"{pg.table}_other", order_by="source_offset")
    assert [row["message"] for row in rerouted] == ["debug 1", "debug 23"]
    assert (await messages(pg), await pg.count(f"{pg.table}_rejects")) == (["info"], 0)


async def test_a_character_that_the_database_lacks_costs_one_reject(harvester, latin1, sshd):
    write(sshd.root / "app.log", ["5 £", "5 €", "5 $"])
    follower = harvester(latin1, retry_budget="2s")
    await once(follower)
    assert await messages(latin1) == ["5 $", "5 £"]
    [reject] = await latin1.rows(f"{latin1.table}_rejects")
    assert (reject["reason"], base64.b64decode(reject["payload"]).decode()) == ("refused", "5 €")
    await follower.run("replay", format="regex", pattern=r"(?<message>\d+)")
    assert await messages(latin1) == ["5", "5 $", "5 £"]


async def test_such_a_character_in_a_name_or_a_header_holds_up_no_file(harvester, latin1, sshd):
    write(sshd.root / "a€.csv", ["item,price", "tea,1"])
    write(sshd.root / "b.csv", ["item,price €", "jam,2"])
    follower = harvester(latin1, format="csv", retry_budget="2s")
    for _ in range(2):
        await once(follower)
        assert [(row["item"], row["price"]) for row in await latin1.rows()] == [("jam", "2")]
        assert await latin1.count(f"{latin1.table}_rejects") == 1
