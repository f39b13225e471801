"""The real command, on a real broker."""

import asyncio
import json
import signal
import time
import tomllib

import pytest

from headrace_sandbox.servers import Mosquitto
from headrace_sandbox.traffic.publisher import publish
from tests.support import eventually


def traffic(prefix, first):
    now = int(time.time()) * 1000 + 1
    for n in range(first, first + 2):
        reading = {"ts": now + n, "celsius": 21, **({"battery": 9} if first else {})}
        yield f"{prefix}/rooms/r{first}/climate", json.dumps(reading).encode()
        yield f"{prefix}/shellies/plug{first}/relay/0", b"on"


async def test_the_routes_pass_check_and_store_a_new_device_and_a_new_field(
    db, daemon, mosquitto, name
):
    writer = daemon("writer", mqtt_url=mosquitto.url, mqtt_topics=f"{name}/#")
    await writer.start("suggest", "--for", "5m")
    await eventually(lambda: "listening to" in writer.output)
    await asyncio.to_thread(publish, mosquitto.url, traffic(name, 0))
    await eventually(lambda: "4 messages on 2 topics so far" in writer.output)
    writer.signal(signal.SIGINT)
    result = await writer.wait()
    assert result.code == 0
    assert "route rooms_climate: 2 rows, 0 rejected, 0 skipped\n" in result.stderr
    assert list(writer.home.iterdir()) == []

    routes = result.stdout
    assert list(tomllib.loads(routes)) == ["rooms_climate", "shellies"]
    for each in tomllib.loads(routes):
        routes = routes.replace(f"[{each}]", f"[{db.table}_{each}]")
    writer.settings |= {"routes": routes, "db_url": db.url}
    assert (await writer.run("check")).code == 0
    await writer.start()
    await writer.wait_ready()
    await asyncio.to_thread(publish, mosquitto.url, traffic(name, 5))
    for table in ("rooms_climate", "shellies"):
        await eventually(lambda table=table: db.count(f"{db.table}_{table}"), 2, interval=0.2)
    battery = "extra['battery']" if db.is_crate else "(extra->>'battery')"
    rows = await db.fetch(f"SELECT room, celsius, {battery}::int FROM {db.table}_rooms_climate")
    assert [tuple(each.values()) for each in rows] == [("r5", 21.0, 9)] * 2


@pytest.mark.parametrize("version", ["5", "3.1.1"])
async def test_it_leaves_a_running_writers_session_and_share_alone(pg, writer_for, name, version):
    settings = {"mqtt_client_id": name, "mqtt_share_group": name, "mqtt_version": version}
    writer = await writer_for(pg, columns="readings", **settings).up()
    other = writer_for(pg, **settings)
    await other.start("suggest", "--for", "5m")
    await eventually(lambda: "listening to" in other.output)
    await writer.send(*range(20))
    await eventually(pg.count, 20)
    await other.terminate()
    assert "another client" not in writer.output


async def test_a_silent_broker_is_an_error(daemon, serve):
    broker = serve(Mosquitto())
    writer = daemon("writer", mqtt_url=broker.url)
    result = await writer.run("suggest", "--for", "0.2")
    assert (result.code, result.stdout) == (1, "")
    assert result.stderr.splitlines()[-1] == (
        "error: no message came on #: listen for longer with --for 5m, or name the topics in "
        "MQTT_TOPICS, since a broker may keep silent about those that this login may not read"
    )
