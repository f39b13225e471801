"""A lone writer's settings move into a route, and a route leaves the file."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import aiomqtt
import pytest

from headrace_sandbox.servers import Mosquitto
from headrace_sandbox.traffic.publisher import publish
from tests.support import eventually

RELEASED = Path(__file__).parents[2] / "fixtures/writer/format-1.spool"  # 0 to 9, and a bad one
NUMBERED = {"n": "int"}


def client_ids(writer):
    return {each.stem for each in writer.home.glob(".local/state/headrace/*.spool")}


async def numbers(db, key):
    return sorted(row["n"] for row in await db.rows(f"{db.table}_{key}"))


async def leave_backlog(writer, link, topic):
    """0 to 9 in the spool, and 10 to 19 in the session."""
    await writer.up()
    link.refuse()
    await writer.send(*({"n": n} for n in range(10)), topic=topic)
    await eventually(lambda: writer.metric("headrace_spool_messages"), 10)
    await writer.kill()
    await writer.send(*({"n": n} for n in range(10, 20)), topic=topic)
    link.allow()


@pytest.mark.parametrize(
    "variables", [(), ("mqtt_client_id",), ("mqtt_client_id", "mqtt_share_group")]
)
async def test_a_route_takes_over_the_lone_writers_spool_and_session(
    pg, proxy, writer_for, routes, name, variables
):
    link, topic = proxy(pg.url), f"{name}/old"
    given = dict.fromkeys(variables, name) | {"db_url": link.url_for(pg.url), "columns": NUMBERED}
    writer = writer_for(pg, table=f"{pg.table}_old", mqtt_topics=topic, **given)
    await leave_backlog(writer, link, "old")
    [lone] = client_ids(writer)
    writer.settings |= {"routes": routes(pg, new={"mqtt_topics": topic}, old={}), "db_url": pg.url}
    checked = await writer.run("check")
    assert (checked.code, checked.stdout.count("share group: ")) == (0, len(variables) == 2)
    assert (await writer.run("run", "--once")).code == 0
    await writer.send({"n": 20}, topic="old")
    assert (await writer.run("run", "--once")).code == 0
    assert (await numbers(pg, "old"), await numbers(pg, "new")) == (list(range(21)), [20])
    [new] = client_ids(writer) - {lone}
    assert (new == f"{name}-{pg.table}_new") == bool(variables)


@pytest.mark.parametrize("new_topics", ["other/#", "plant/#"])
@pytest.mark.parametrize("is_replica", [False, True])
async def test_a_route_takes_over_from_the_released_writer(
    pg, serve, writer_for, routes, is_replica, new_topics
):
    broker = serve(Mosquitto())
    client_id = "headrace-writer-0" if is_replica else f"headrace-writer-{pg.table}_old"
    wanted = "$share/headrace/plant/#" if is_replica else "plant/#"
    async with aiomqtt.Client(
        "127.0.0.1", broker.port, identifier=client_id, clean_session=False
    ) as released:
        await released.subscribe(wanted, qos=1)
    publish(broker.url, [("plant/press", b'{"n": 10}')])
    await pg.execute(f"CREATE TABLE {pg.table}_old (n bigint)")
    file = routes(pg, new={"mqtt_topics": new_topics}, old={"mqtt_topics": "plant/#"})
    writer = writer_for(pg, broker, columns=NUMBERED, routes=file)
    if is_replica:
        writer.settings |= {"mqtt_client_id": client_id, "mqtt_share_group": "headrace"}
    spool = writer.home / f".local/state/headrace/{client_id}.spool"
    spool.parent.mkdir(parents=True)
    shutil.copy(RELEASED, spool)

    def subscriptions(*update):
        with closing(sqlite3.connect(spool)) as notes, notes:
            change = "UPDATE notes SET value = coalesce(?, value) WHERE name = 'subscriptions'"
            return notes.execute(f"{change} RETURNING value", update or [None]).fetchall()

    before = subscriptions(f'["{wanted}"]')
    assert (await writer.run("run", "--once")).code == 0
    assert (await numbers(pg, "old"), await numbers(pg, "new")) == (list(range(11)), [])
    assert (subscriptions(), len(client_ids(writer))) == (before, 2)


async def test_replicas_share_each_routes_messages(pg, writer_for, routes, name):
    file = routes(pg, a={}, b={"mqtt_topics": f"{name}/a"})
    shared = {"columns": NUMBERED, "routes": file, "mqtt_share_group": name}
    replicas = [await writer_for(pg, mqtt_client_id=f"{name}-{n}", **shared).up() for n in (0, 1)]
    await replicas[0].send(*({"n": n} for n in range(100)), topic="a")
    for key in "ab":
        for each in replicas:
            written = {"name": "headrace_records_written_total", "route": f"{pg.table}_{key}"}
            await eventually(lambda each=each, written=written: each.metric(**written), 50)
        assert await numbers(pg, key) == list(range(100))


@pytest.mark.parametrize("is_named", [False, True])
async def test_a_route_that_left_the_file_with_a_backlog_is_reported_once(
    pg, proxy, writer_for, routes, name, is_named
):
    link, gone, whole = proxy(pg.url), f"{pg.table}_gone", routes(pg, a={}, b={}, gone={})
    writer = writer_for(pg, columns=NUMBERED, db_url=link.url_for(pg.url), routes=whole)
    writer.settings["mqtt_client_id"] = name if is_named else None
    await leave_backlog(writer, link, "gone")
    assert (await writer.run("check", "--route", f"{pg.table}_a")).code == 0

    writer.settings["routes"] = routes(pg, a={}, b={})
    checked = await writer.run("check")
    [finding] = [line for line in checked.stdout.splitlines() if "other spool" in line]
    assert (checked.code, finding[:4]) == (1, "FAIL")
    assert f", which holds 10 messages for the table {gone} at " in finding
    assert f"put the route {gone} back in the routes file, and run `" in finding
    await writer.start()
    await eventually(lambda: writer.metric("headrace_backend_up", backend="mqtt"), 2)
    assert await writer.metric("headrace_needs_attention", concern="orphaned_state") == 1
    assert (await writer.run("run", "--once", "--route", gone, routes=whole)).code == 0
    assert await numbers(pg, "gone") == list(range(20))
    await writer.wait_ready()
