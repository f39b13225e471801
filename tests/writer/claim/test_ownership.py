"""A spool and its session belong to one table, however the settings spell it."""

import resource
import shutil

import pytest

from headrace_sandbox.servers import Mosquitto, Postgres
from tests.support import Database, eventually

NUMBERED = {"n": "int"}


def spools(writer):
    return sorted(writer.home.glob(".local/state/headrace/*.spool"))


async def numbers(db, table=None):
    return sorted(row["n"] for row in await db.rows(table))


def concern(writer, kind):
    return lambda: writer.metric("headrace_needs_attention", concern=kind)


@pytest.fixture
def with_backlog(proxy, writer_for):
    """A killed writer, with 0 to 299 in its spool and 300 to 599 in its session."""

    async def create(db, *, has_reached_db=True, **settings):
        link = proxy(db.url)
        writer = writer_for(db, db_url=link.url_for(db.url), columns=NUMBERED, **settings)
        if has_reached_db:
            await writer.up()
        link.refuse()
        if not has_reached_db:
            await writer.start()
            await eventually(lambda: writer.metric("headrace_backend_up", backend="mqtt"))
        await writer.send(*({"n": n} for n in range(300)))
        await eventually(lambda: writer.metric("headrace_spool_messages"), 300)
        await writer.kill()
        await writer.send(*({"n": n} for n in range(300, 600)))
        link.allow()
        return writer

    return create


@pytest.fixture
async def staging(pg, name):
    await pg.execute(f"CREATE DATABASE {name}")
    other = Database(f"{pg.url.rpartition('/')[0]}/{name}")
    other.table = pg.table
    return other


@pytest.mark.parametrize("has_reached_db", [True, False])
async def test_another_spelling_of_the_table_and_its_server_finds_the_backlog(
    db, with_backlog, has_reached_db
):
    writer = await with_backlog(db, has_reached_db=has_reached_db)
    writer.settings |= {
        "db_url": db.url,
        "table": f"{'doc' if db.is_crate else 'public'}.{db.table}",
    }
    assert (await writer.run("check")).code == 0
    assert (await writer.run("run", "--once")).code == 0
    assert await numbers(db) == list(range(600))
    assert len(spools(writer)) == 1


async def test_another_table_reports_the_backlog_until_it_is_written(db, with_backlog):
    writer, other = await with_backlog(db), f"{db.table}_y"
    [spool] = spools(writer)
    checked = await writer.run("check", table=other)
    assert checked.code == 1
    assert f"no writer uses the spool {spool}, which holds 300 messages for" in checked.stdout
    await writer.start(table=other)
    await eventually(concern(writer, "orphaned_state"), 1)
    remedy = f"WRITER_TABLE={db.table} WRITER_MQTT_CLIENT_ID={spool.stem} headrace-writer run"
    assert remedy in (await writer.get("/readyz"))[1]
    assert (await writer.run("run", "--once", mqtt_client_id=spool.stem)).code == 0
    await writer.wait_ready()
    assert (await numbers(db), await db.count(other)) == (list(range(600)), 0)
    assert (await writer.run("check", table=other)).code == 0


async def test_a_session_left_on_our_topics_is_reported_though_its_spool_is_empty(pg, writer_for):
    writer = await writer_for(pg).up()
    await writer.terminate()
    checked = await writer.run("check", table=f"{pg.table}_y")
    assert (checked.code, "its session at the broker may hold more" in checked.stdout) == (1, True)
    assert (await writer.run("check", table=f"{pg.table}_y", mqtt_topics="other")).code == 0


async def test_a_named_spool_is_not_written_to_another_table_until_a_person_says_so(
    pg, with_backlog, name
):
    writer, other = await with_backlog(pg, mqtt_client_id=name), f"{pg.table}_y"
    writer.settings["table"] = other
    [spool] = spools(writer)
    for result in (await writer.run("check"), await writer.run("run", "--once")):
        assert result.code == 1
        assert f"the spool {spool} holds messages for the table {pg.table} at" in result.output
    assert await pg.count(other) == 0
    spool.with_suffix(".owner").unlink()
    assert (await writer.run("run", "--once")).code == 0
    assert await numbers(pg, other) == list(range(600))


@pytest.mark.parametrize("in_one_folder", [False, True])
async def test_production_and_staging_each_get_all_of_their_own(
    pg, staging, writer_for, name, in_one_folder
):
    one = await writer_for(pg, columns=NUMBERED, mqtt_topics=f"{name}/both,{name}/one").up()
    await one.terminate()
    folder = spools(one)[0].parent if in_one_folder else None
    two = writer_for(staging, columns=NUMBERED, mqtt_topics=f"{name}/both", state_dir=folder)
    await two.up()
    await one.up()
    await one.send({"n": 100}, topic="one")
    await one.send(*({"n": n} for n in range(100)), topic="both")
    await eventually(lambda: numbers(pg), list(range(101)))
    await eventually(lambda: numbers(staging), list(range(100)))
    assert await two.metric("headrace_mqtt_reconnects_total") == 0


async def test_a_writer_whose_database_is_away_spools_beside_a_running_twin(pg, proxy, writer_for):
    running, link = await writer_for(pg).up(), proxy(pg.url)
    link.refuse()
    twin = writer_for(pg, db_url=link.url_for(pg.url), state_dir=spools(running)[0].parent)
    await twin.start()
    await eventually(lambda: twin.metric("headrace_backend_up", backend="mqtt"))
    await twin.send({"n": 1})
    await eventually(lambda: twin.metric("headrace_spool_messages"), 1)


async def test_a_spool_taken_while_the_database_was_away_is_given_back(
    pg, serve, proxy, with_backlog
):
    writer, other = await with_backlog(pg), Database(serve(Postgres()).url)
    link = proxy(other.url)
    link.refuse()
    await writer.start(db_url=link.url_for(other.url))
    await eventually(lambda: writer.metric("headrace_spool_messages"), 600)
    link.allow()
    assert (await writer.wait()).code == 1
    assert await other.count(pg.table) == 0
    assert (await writer.run("run", "--once")).code == 0
    assert await numbers(pg) == list(range(600))


@pytest.mark.parametrize(("version", "is_named"), [("5", False), ("5", True), ("3.1.1", False)])
async def test_a_session_without_its_spool_is_reported_as_a_lost_spool(
    pg, with_backlog, name, version, is_named
):
    writer = await with_backlog(pg, mqtt_version=version, mqtt_client_id=name if is_named else None)
    shutil.rmtree(spools(writer)[0].parent)
    await writer.start()
    await eventually(concern(writer, "lost_state"), 1)
    await eventually(lambda: numbers(pg), list(range(300, 600)))
    assert "lost_state: the broker had a session for" in (await writer.get("/readyz"))[1]
    checked = await writer.run("check")
    assert (checked.code, "Messages that waited in the lost spool" in checked.stdout) == (1, True)


async def test_a_spool_that_made_way_on_a_full_disk_is_not_lost(pg, writer_for):
    writer = await writer_for(pg, columns=NUMBERED, log_level="error").up()
    [spool] = spools(writer)
    resource.prlimit(writer.pid, resource.RLIMIT_FSIZE, (4096, 4096))
    await writer.send({"n": 1})
    await eventually(lambda: not spool.exists() or spool.stat().st_size <= 4096)
    await writer.kill()
    assert (await writer.run("run", "--once")).code == 0
    assert await numbers(pg) == [1]


async def test_another_broker_is_reported_and_the_spool_still_written(pg, serve, with_backlog):
    writer = await with_backlog(pg)
    result = await writer.run("run", "--once", mqtt_url=serve(Mosquitto()).url)
    assert (result.code, "If that is another broker" in result.stderr) == (1, True)
    assert await numbers(pg) == list(range(300))
