"""One promise on every broker: each message is one row. Only the commands are driven."""

import asyncio
import json
import time
from collections import Counter

import pytest

from headrace_sandbox.servers import RabbitMQ
from headrace_sandbox.traffic.publisher import publish
from tests.support import eventually

UNTIMED = {"n": "int", "text": "text", "topic": {"type": "text", "from": "@topic"}}
TIMED = UNTIMED | {"at": {"type": "timestamp", "format": "ms", "key": True}}
EPOCH = int(time.time() - 86_400) * 1000


class Plant:
    """Devices that number their messages, and the table that should hold each one once."""

    def __init__(self, broker, db, topic):
        self._broker, self._db, self._topic = broker, db, topic
        self._count = 0
        self._expected = Counter()

    async def send(self, count, *, to="a/one", text="", is_wanted=True, **options):
        numbers, topic = range(self._count, self._count + count), f"{self._topic}/{to}"
        self._count += count
        if is_wanted:
            self._expected.update((n, topic, text) for n in numbers)
        payloads = (json.dumps({"n": n, "at": EPOCH + n, "text": text}) for n in numbers)
        messages = [(topic, payload.encode()) for payload in payloads]
        await asyncio.to_thread(publish, self._broker.url, messages, **options)

    async def assert_stored(self, *writers, may_repeat=False):
        """Wait for every row, then stop the writers, so that no late copy escapes the count."""
        await eventually(self._missing, 0, interval=0.2)
        for writer in writers:
            assert (await writer.terminate()).code == 0
        surplus = await self._stored() - self._expected
        assert [row[:2] for row in surplus if not (may_repeat and row in self._expected)] == []
        assert await self._db.count(f"{self._db.table}_rejects") == 0

    async def _missing(self):
        return (self._expected - await self._stored()).total()

    async def _stored(self):
        return Counter((row["n"], row["topic"], row["text"]) for row in await self._db.rows())


@pytest.fixture(params=["5", "3.1.1"])
def version(request):
    return request.param


@pytest.fixture
def plant(broker, pg, name):
    return Plant(broker, pg, name)


@pytest.fixture
def new_writer(daemon, broker, version, pg, name):
    usual = {
        "mqtt_url": broker.url,
        "mqtt_version": version,
        "mqtt_topics": f"{name}/#",
        "db_url": pg.url,
        "table": pg.table,
        "columns": TIMED,
    }
    return lambda **settings: daemon("writer", **usual | settings)


async def up(writer, **settings):
    await writer.start(**settings)
    await writer.wait_ready()
    return writer


async def subscribe_and_leave(writer, **settings):
    await up(writer, **settings)
    assert (await writer.terminate()).code == 0


async def under_way(writer, plant, count):
    """Start a burst, and return its task once the writer has taken a part of it."""

    def received():
        return writer.metric("headrace_records_received_total")

    before = await received()
    sending = asyncio.create_task(plant.send(count))
    await eventually(received, lambda now: now > before, interval=0.001)
    return sending


async def test_bursts_arrive_once_with_no_key_to_hide_a_copy(new_writer, plant, size):
    writer = await up(new_writer(columns=UNTIMED))
    for device in ("a/one", "a/two", "b/Grüße aus Köln"):
        await plant.send(size(1500, 20_000), to=device)
    await plant.assert_stored(writer)


async def test_what_queued_while_the_writer_was_away_arrives_once(new_writer, plant, size):
    writer = new_writer(columns=UNTIMED)
    await subscribe_and_leave(writer)
    await plant.send(size(2500, 50_000))

    result = await writer.run("run", "--once")

    assert result.code == 0
    await plant.assert_stored()


@pytest.mark.parametrize("columns", [TIMED, UNTIMED], ids=["timed", "untimed"])
async def test_kills_under_way_lose_nothing(new_writer, plant, size, columns):
    writer = await up(new_writer(columns=columns, batch_size=200))
    for _ in range(size(2, 6)):
        sending = await under_way(writer, plant, size(1500, 5000))
        await writer.kill()
        await sending
        await up(writer)
    await plant.assert_stored(writer, may_repeat=columns is UNTIMED)


async def test_a_link_cut_under_way_loses_and_doubles_nothing(
    new_writer, plant, broker, proxy, size
):
    link = proxy(broker.url)
    writer = await up(new_writer(mqtt_url=link.url_for(broker.url)))
    for _ in range(size(2, 6)):
        sending = await under_way(writer, plant, size(1500, 5000))
        link.refuse()
        await sending
        link.allow()
    await plant.assert_stored(writer)


async def test_a_broker_restart_keeps_the_queue_and_the_subscription(
    new_writer, plant, broker, proxy
):
    link = proxy(broker.url)
    writer = await up(new_writer(mqtt_url=link.url_for(broker.url)))
    await plant.send(300)
    link.refuse()
    await plant.send(300)

    await asyncio.to_thread(broker.restart)
    await plant.send(300)
    link.allow()

    await plant.assert_stored()
    assert await writer.metric("headrace_mqtt_sessions_lost_total") == 0
    await plant.send(300)
    await plant.assert_stored(writer)


@pytest.mark.parametrize("columns", [TIMED, UNTIMED], ids=["timed", "untimed"])
async def test_a_retained_message_is_never_stored_twice(new_writer, plant, name, columns):
    # RabbitMQ replays retained messages only to a filter without wildcards.
    writer = new_writer(mqtt_topics=f"{name}/a/one", columns=columns)
    await plant.send(1, retain=True, is_wanted=columns is TIMED)
    await up(writer)
    await plant.send(1, retain=True)
    await plant.assert_stored(writer)

    await up(writer)
    await plant.send(1)
    await plant.assert_stored(writer)


async def test_large_messages_arrive_whole_among_small_ones(new_writer, plant):
    writer = await up(new_writer())
    for length in (127, 16_384, 200_000, 1_000_000):
        await plant.send(3, text="x" * length)
        await plant.send(20)
    await plant.assert_stored(writer)


async def test_a_wider_filter_takes_over_the_queue_of_the_old_one(new_writer, plant, name, size):
    writer = new_writer(columns=UNTIMED)
    await subscribe_and_leave(writer, mqtt_topics=f"{name}/a/#")
    await plant.send(size(3000, 20_000))

    await up(writer, mqtt_topics=f"{name}/#")
    await plant.assert_stored()
    await plant.send(100, to="b/one")
    await plant.assert_stored(writer)


async def test_a_dropped_filter_gives_its_queue_and_then_nothing(new_writer, plant, name):
    writer = new_writer(mqtt_topics=f"{name}/b/#")
    await subscribe_and_leave(writer, mqtt_topics=f"{name}/a/#,{name}/b/#")
    await plant.send(1500, to="a/one")
    assert (await writer.run("run", "--once")).code == 0

    await plant.send(100, to="a/one", is_wanted=False)
    await plant.send(100, to="b/one")
    await up(writer)
    await plant.assert_stored(writer)


async def test_a_group_shares_the_messages_or_is_refused(new_writer, plant, broker, name):
    members = [
        new_writer(mqtt_share_group=name, mqtt_client_id=f"{name}-{number}", columns=UNTIMED)
        for number in range(2)
    ]
    if isinstance(broker, RabbitMQ):  # it would grant the filter, and deliver nothing
        for command in (["check"], ["run", "--once"]):
            result = await members[0].run(*command)
            assert result.code != 0
            assert "MQTT_SHARE_GROUP" in result.output
        return

    for member in members:
        await up(member)
    await plant.send(2000)
    await plant.assert_stored()
    shares = [await member.metric("headrace_records_received_total") for member in members]
    assert sum(shares) == 2000  # the split is the broker's choice: HiveMQ may give one member all
    await plant.assert_stored(*members)
