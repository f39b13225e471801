"""What a broker grants or refuses, and changes of the filters."""

import asyncio

import pytest

from headrace_sandbox.servers import RabbitMQ
from tests.support import eventually

NUMBERED = {"n": "int"}
CONNACK, SUBSCRIBE, UNSUBACK = 0x20, 0x82, 0xB0


def instead_of(kind, replacement):
    return lambda packet: replacement(packet) if packet[0] == kind else packet


async def refusals(writer):
    """The last line of `check` that failed, and the error of `run --once`."""
    checked, ran = await writer.run("check"), await writer.run("run", "--once")
    assert (checked.code, ran.code) == (1, 1)
    failed = [line for line in checked.stdout.splitlines() if line.startswith("FAIL")]
    return failed[-1].split(": ", 1)[1], ran.stderr.splitlines()[-1].removeprefix("error: ")


@pytest.mark.servers
@pytest.mark.xdist_group("rabbitmq")
@pytest.mark.parametrize("version", ["5", "3.1.1"])
async def test_a_share_group_is_refused_where_the_broker_has_none(
    pg, rabbitmq, writer_for, version
):
    writer = writer_for(pg, rabbitmq, mqtt_share_group="g", mqtt_version=version)
    why = "the broker has no shared subscriptions: unset MQTT_SHARE_GROUP"
    assert await refusals(writer) == (why, why)
    checked = await writer.run("check", mqtt_share_group=None, mqtt_version="5")
    assert "the broker grants an expiry of 86400 s (1 day, 0:00:00) after a stop" in checked.stdout


@pytest.mark.servers
async def test_a_session_that_expires_at_once_is_refused(pg, serve, writer_for):
    broker = serve(RabbitMQ(config=["mqtt.max_session_expiry_interval_seconds = 0"]))
    why = (
        "the broker grants a session expiry of 0 s, so it queues nothing while the writer is "
        "away: allow lasting sessions there"
    )
    assert await refusals(writer_for(pg, broker)) == (why, why)


async def test_a_wildcard_is_refused_where_the_broker_has_none(pg, mosquitto, relay, writer_for):
    link = await relay(mosquitto)
    link.to_client = instead_of(CONNACK, lambda _: bytes([CONNACK, 5, 0, 0, 2, 0x28, 0]))
    why = "the broker takes no wildcard subscriptions: name each topic in MQTT_TOPICS"
    assert await refusals(writer_for(pg, mqtt_url=link.url)) == (why, why)


@pytest.mark.parametrize(
    ("version", "connack", "cause"),
    [("5", b"\x20\x03\x00\x89\x00", "Server busy"), ("3.1.1", b"\x20\x02\x00\x03", "unavailable")],
)
async def test_a_busy_broker_is_not_blamed_on_the_password(
    pg, mosquitto, relay, writer_for, version, connack, cause
):
    link = await relay(mosquitto)
    link.to_client = instead_of(CONNACK, lambda _: connack)
    writer = writer_for(pg, mqtt_url=link.url, mqtt_version=version, retry_budget="200ms")
    ending = f"{cause}): the broker takes no more clients for now; its log may say why"
    assert [each.endswith(ending) for each in await refusals(writer)] == [True, True]


async def test_nine_filters_at_a_broker_that_takes_eight_at_once(
    pg, mosquitto, relay, writer_for, name
):
    link = await relay(mosquitto)
    link.to_broker = instead_of(SUBSCRIBE, lambda p: None if p.count(name.encode()) > 8 else p)
    filters = ",".join(f"{name}/{n}" for n in range(9))
    writer = await writer_for(pg, mqtt_url=link.url, mqtt_topics=filters, columns=NUMBERED).up()
    for n in range(9):
        await writer.send({"n": n}, topic=n)
    await eventually(pg.count, 9)


async def test_a_hang_up_at_a_subscription_is_not_blamed_on_the_id(
    pg, mosquitto, relay, writer_for
):
    link = await relay(mosquitto)
    link.to_broker = instead_of(SUBSCRIBE, lambda _: None)
    result = await writer_for(pg, mqtt_url=link.url, retry_budget="1s").run("run", "--once")
    assert result.stderr.endswith("allows each filter of MQTT_TOPICS, and that many\n")
    assert "client id" not in result.stderr


async def test_a_refused_unsubscribe_fails_the_run_and_is_tried_again(
    pg, mosquitto, relay, writer_for, name
):
    link = await relay(mosquitto)
    writer = await writer_for(pg, mqtt_url=link.url).up()
    await writer.terminate()
    link.to_client = instead_of(UNSUBACK, lambda packet: packet[:-1] + b"\x87")
    writer.settings["mqtt_topics"] = "headrace/retired"
    for _ in range(2):
        result = await writer.run("run", "--once")
        assert result.code == 1
        assert f"refused to unsubscribe from {name}/# (Not authorized), so" in result.stderr


@pytest.mark.parametrize("version", ["5", "3.1.1"])
async def test_a_wider_filter_keeps_the_old_ones_backlog(
    pg, broker, writer_for, name, size, version
):
    count = size(2000, 5000)
    writer = writer_for(pg, broker, columns=NUMBERED, mqtt_version=version)
    await writer.up(mqtt_topics=f"{name}/a/#")
    await writer.terminate()
    await writer.send(*({"n": n} for n in range(count)), topic="a/1")
    await writer.up()
    await writer.send({"n": count}, topic="a/1")
    await writer.send({"n": count + 1}, topic="b")
    await eventually(pg.count, lambda rows: rows >= count + 2)
    await writer.terminate()
    assert sorted(row["n"] for row in await pg.rows()) == list(range(count + 2))


@pytest.mark.servers
@pytest.mark.xdist_group("artemis")
async def test_an_old_filter_goes_though_its_devices_never_pause(pg, artemis, writer_for, name):
    writer = writer_for(pg, artemis, columns=NUMBERED)
    await writer.up(mqtt_topics=f"{name}/old")
    await writer.terminate()
    await writer.send(*({"n": n} for n in range(1000)), topic="old")
    await writer.start(mqtt_topics=f"{name}/new")
    async with asyncio.timeout(60):
        while not await writer.ready():
            await writer.send({"n": -1}, topic="old")
            await asyncio.sleep(0.1)
    await writer.terminate()
    assert sorted(row["n"] for row in await pg.rows() if row["n"] >= 0) == list(range(1000))
