"""Servers that refuse, stall, run out of time and fail over, under a running writer."""

import asyncio
import json
import re

import pytest

from headrace_sandbox.servers import Postgres
from tests.support import Database, eventually

NUMBERED = {"n": "int"}
LOSS = (
    r"the database confirmed our commits until [-\d]+ [:\d]+ UTC, but it lacks the last of them "
    r"now, as after a failover to a standby that was behind"
)


def numbered(*span):
    return ({"n": n} for n in range(*span))


async def numbers(db):
    return sorted(row["n"] for row in await db.rows())


async def is_drained(writer, received):
    now = await writer.metrics()
    counts = now.total("headrace_records_received_total"), now.total("headrace_spool_messages")
    return counts == (received, 0)


async def add_trigger(pg, body, key=""):
    await pg.execute(f"""
        CREATE TABLE {pg.table} (n bigint {key});
        CREATE FUNCTION {pg.table}_f() RETURNS trigger LANGUAGE plpgsql
            AS $$BEGIN {body}; RETURN NEW; END$$;
        CREATE TRIGGER each BEFORE INSERT ON {pg.table} FOR EACH ROW EXECUTE FUNCTION {pg.table}_f()
    """)


@pytest.fixture
def pair(serve):
    primary = serve(Postgres())
    standby = serve(Postgres(standby_of=primary))
    hosts = f"127.0.0.1:{primary.port},127.0.0.1:{standby.port}"
    return primary, standby, primary.url.replace(f"127.0.0.1:{primary.port}", hosts)


@pytest.mark.parametrize("state", ["45000", "21000"])
async def test_a_trigger_that_raises_for_one_row_rejects_that_row(pg, writer_for, state):
    await add_trigger(pg, f"IF NEW.n = 77 THEN RAISE SQLSTATE '{state}'; END IF")
    writer = await writer_for(pg, columns=NUMBERED).up()
    await writer.send(*numbered(200))
    await eventually(lambda: is_drained(writer, 200))
    assert await numbers(pg) == [n for n in range(200) if n != 77]
    [reject] = await pg.rows(f"{pg.table}_rejects")
    assert (reject["reason"], reject["payload"]) == ("refused", '{"n": 77}')


async def test_text_that_the_encoding_lacks_is_one_reject_that_replays(postgres, writer_for, name):
    postgres.sql(f"CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    db = Database(f"{postgres.url.rpartition('/')[0]}/{name}")
    writer = await writer_for(db, columns={"n": "int", "s": "text"}).up()
    prices = ({"n": n, "s": text} for n, text in enumerate(["5 £", "5 €", "5 $"]))
    await writer.send(
        *(json.dumps(each, ensure_ascii=False).encode() for each in prices), topic="€"
    )
    await eventually(lambda: is_drained(writer, 3))
    assert (await numbers(db), await db.count(f"{db.table}_rejects")) == ([0, 2], 1)
    assert (await writer.run("replay", columns=NUMBERED)).code == 0
    assert (await numbers(db), await db.count(f"{db.table}_rejects")) == ([0, 1, 2], 0)


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
async def test_a_batch_that_outlasts_the_transaction_timeout_loads_exactly(pg, writer_for, key):
    await add_trigger(pg, "PERFORM pg_sleep(0.005)", key)
    url = f"{pg.url}?options=-c%20transaction_timeout%3D1s"
    writer = await writer_for(pg, columns=NUMBERED, db_url=url).up()
    await writer.send(list(numbered(400)))
    await eventually(lambda: is_drained(writer, 1))
    assert (await numbers(pg), await pg.count(f"{pg.table}_rejects")) == (list(range(400)), 0)


async def test_a_stall_under_a_trickle_leaves_no_tiny_statements(pg, writer_for, size):
    await pg.execute(f"CREATE TABLE {pg.table} (n bigint)")
    writer = await writer_for(pg, columns=NUMBERED, db_timeout=size("500ms", "3s")).up()
    async with pg.connect() as holder, holder.transaction():
        await holder.execute(f"LOCK {pg.table}")
        await writer.send(*numbered(2))
        await eventually(lambda: writer.metric("headrace_errors_total"), lambda n: n >= size(4, 6))
        await writer.send(*numbered(2, 21_000))
        await eventually(lambda: writer.metric("headrace_spool_messages"), 21_000)
    await eventually(lambda: is_drained(writer, 21_000))
    assert await numbers(pg) == list(range(21_000))
    statements = f"SELECT DISTINCT xmin::text, cmin::text FROM {pg.table}"
    assert len(await pg.fetch(statements)) < 50


async def test_a_commit_that_waits_for_its_standby_is_not_repeated(pair, writer_for):
    primary, standby, _ = pair
    db = Database(primary.url)
    await db.execute(f"CREATE TABLE {db.table} (n bigint)")
    writer = await writer_for(db, columns=NUMBERED, db_timeout="500ms").up()
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = 'standby'")
    primary.sql("SELECT pg_reload_conf()")
    await eventually(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication"), "sync")
    standby.stop()
    await writer.send(list(numbered(10)))
    await eventually(lambda: writer.metric("headrace_errors_total"), lambda n: n >= 4)
    assert primary.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") == "1"
    await asyncio.to_thread(standby.start)
    await eventually(lambda: is_drained(writer, 1))
    assert await numbers(db) == list(range(10))


@pytest.mark.parametrize(("is_behind", "is_running"), [(True, True), (True, False), (False, False)])
async def test_a_failover_that_loses_our_commits_is_reported(
    pair, writer_for, is_behind, is_running
):
    primary, standby, both = pair
    writer = await writer_for(Database(primary.url), columns=NUMBERED, db_url=both).up()
    standby.catch_up(primary)
    if is_behind:
        standby.stop_streaming()
    await writer.send({"n": 1})
    await eventually(lambda: is_drained(writer, 1))
    if not is_running:
        await writer.send({"n": 2})  # the gauge falls before the spool is trimmed
        await eventually(lambda: is_drained(writer, 2))
        await writer.kill()
    if not is_behind:
        standby.catch_up(primary)
    primary.kill()
    standby.promote()
    if is_running:
        await writer.send({"n": 2})
        await eventually(lambda: writer.metric("headrace_needs_attention", concern="lost_commits"))
        assert re.search(f"^lost_commits: {LOSS}", (await writer.get("/readyz"))[1], re.MULTILINE)
        return
    checked, once = await writer.run("check"), await writer.run("run", "--once")
    assert (checked.code, once.code) == (is_behind, is_behind)
    assert bool(re.search(f"^FAIL  commits: {LOSS}$", checked.stdout, re.MULTILINE)) == is_behind
    assert bool(re.search(f"^error: {LOSS}", once.stderr, re.MULTILINE)) == is_behind
    assert (await writer.run("check")).code == 0


async def test_a_move_to_another_cluster_is_no_loss(pg, serve, writer_for, name):
    writer = await writer_for(pg, columns=NUMBERED, mqtt_client_id=name).up()
    await writer.send({"n": 1})
    await eventually(lambda: is_drained(writer, 1))
    await writer.terminate()
    assert (await writer.run("run", "--once", db_url=serve(Postgres()).url)).code == 0
