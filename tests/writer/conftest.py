import asyncio
import json

import pytest

from headrace_sandbox.traffic import boxes
from tests.support import eventually


@pytest.fixture
def writer_for(daemon, mosquitto, name):
    """A writer with a topic and a session of its own. `.send` publishes under that topic."""

    def create(db, broker=mosquitto, **settings):
        usual = {"mqtt_url": broker.url, "mqtt_topics": f"{name}/#", "db_url": db.url}
        writer = daemon("writer", **usual | {"table": db.table} | settings)

        async def publish(messages, **options):
            await asyncio.to_thread(boxes.publish, broker.url, messages, **options)

        async def send(*payloads, topic="device", **options):
            encoded = [p if isinstance(p, bytes) else json.dumps(p).encode() for p in payloads]
            await publish([(f"{name}/{topic}", each) for each in encoded], **options)

        async def send_readings(count, first=0, **options):
            await publish(boxes.messages(count, topic=name, first=first), **options)

        async def up(**more):
            await writer.start(**more)
            await writer.wait_ready()
            return writer

        writer.send, writer.send_readings, writer.up = send, send_readings, up
        return writer

    return create


@pytest.fixture
def holds_readings():
    """Wait until the writer has nothing left, and the table has each reading once."""

    async def check(db, writer, count):
        await eventually(db.count, lambda rows: rows >= count, timeout=120, interval=0.2)
        if writer.running:
            await eventually(lambda: writer.metric("headrace_spool_messages"), 0)
        await db.refresh()
        rows = await db.fetch(f'SELECT tool, "timestamp" FROM {db.table}')
        expected = [(each["ID"], boxes.time_of(each["TS"])) for each in boxes.readings(count)]
        assert sorted(tuple(row.values()) for row in rows) == sorted(expected)

    return check


@pytest.fixture
def routes(name):
    """A routes file. Each route has the table `<db.table>_<key>`, and takes the topic `<key>`."""

    def write(db, **tables):
        lines = []
        for key, settings in tables.items():
            lines.append(f"[{db.table}_{key}]")
            given = {"mqtt_topics": [f"{name}/{key}"]} | settings
            for setting, value in given.items():
                text = json.dumps(value) if isinstance(value, dict) else value
                lines.append(f"{setting} = {json.dumps(text)}")
        return "\n".join(lines)

    return write
