"""Eclipse Tahu's edge client, the specification's reference, feeds the writer."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiomqtt
import pytest

from headrace_sandbox import maven
from headrace_sandbox.packages import installed
from headrace_sandbox.ports import HOST
from headrace_sandbox.process import Child
from headrace_sandbox.servers.java import QUICK_START
from tests.support import eventually

pytestmark = pytest.mark.servers

ROUNDS = 300  # so that seq goes round
START = datetime.fromtimestamp(1_750_000_000, UTC)
PRESS = {
    "Int8": -128,
    "Int16": -300,
    "Int32": -(2**31),
    "Int64": "-9223372036854775807",
    "UInt8": 255,
    "UInt16": 65535,
    "UInt32": 2**32 - 1,
    "UInt64": "18446744073709551615",
    "Float": -1.5,
    "Double": 0.1,
    "Boolean": 1,
    "String": "größer",
    "Null": None,
    "DateTime": "2009-10-21T05:27:55.335Z",
    "Bytes": "AP8=",
    "Old": 0.5,
    "Int16Array/0": -30000,
    "Int16Array/1": 2,
    "FloatArray/0": 1.25,
    "BooleanArray/0": 1,
    "BooleanArray/1": 0,
    "BooleanArray/2": 0,
    "StringArray/0": "a",
    "StringArray/1": "b",
    "DateTimeArray/0": "1970-01-01T00:00:01.000Z",
    "Steps/0/step": -1,
    "Steps/0/name": "heat",
    "Motor/rpm": -1500,
    "Motor/Parameters/offset": -3,
}


@pytest.fixture
async def tahu(mosquitto, name, tmp_path):
    """A node whose births have passed the broker."""
    log, source = tmp_path / "tahu.log", Path(__file__).with_name("TahuNode.java")
    jars = maven.class_path("org.eclipse.tahu:tahu-edge:1.0.14")
    java = [installed("java") / "lib/jvm/bin/java", *QUICK_START, "-cp", jars]
    url = mosquitto.url.replace("mqtt:", "tcp:")
    async with aiomqtt.Client(HOST, mosquitto.port) as spy:
        await spy.subscribe(f"spBv1.0/{name}/DBIRTH/#")
        child = Child([*java, source, url, name, str(ROUNDS)], stdout=log, stderr=log, cwd=tmp_path)
        try:
            await eventually(lambda: len(spy.messages) or child.exit_code is not None, timeout=120)
            assert child.exit_code is None
            yield child
        finally:
            child.kill()
            print(log.read_text()[-5000:])


async def test_a_running_tahu_node_is_asked_for_its_birth_and_gives_exact_rows(
    db, tahu, listener, name
):
    writer = await listener(db, sparkplug_rebirth=True).up()

    async def events():
        rows = [row for row in await db.rows() if row["metric"] == "@online"]
        return sorted(
            (json.loads(row["tags"])["event"], row["value"], row["source"]) for row in rows
        )

    await eventually(events, lambda found: len(found) == 3, interval=0.2)
    tahu.kill()

    node, press = f"{name}/tahu", f"{name}/tahu/press"
    await eventually(
        events,
        [("DBIRTH", 1, press), ("DDEATH", 0, press), ("NBIRTH", 1, node), ("NDEATH", 0, node)],
    )
    await eventually(lambda: writer.metric("headrace_spool_messages"), 0)
    rows = [
        row for row in await db.rows() if row["metric"] not in ("@online", "Node Control/Rebirth")
    ]
    found = [
        (
            (row["timestamp"] - START) // timedelta(milliseconds=1),
            row["source"],
            row["metric"],
            row["value_text"] or row["value"],
        )
        for row in rows
    ]
    assert sorted(found) == sorted(
        [
            *[(0, node, "bdSeq", 7)] * 2,
            *((each, node, "Count", -each) for each in range(ROUNDS + 1)),
            *((time, press, *each) for time in (0, 1) for each in PRESS.items()),
        ]
    )
    tags = [json.loads(row["tags"]) for row in rows if row["metric"] == "Old"]
    assert tags == [{"Quality": 500, "is_historical": True}] * 2
    assert {row["reason"] for row in await db.rows(f"{db.table}_rejects")} == {"unknown_alias"}
    assert await writer.metric("headrace_sparkplug_rebirths_total") == 1
