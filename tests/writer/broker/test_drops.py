"""What a broker leaves out: delayed messages are fetched, and lost ones are reported."""

import pytest

from headrace_sandbox.servers import Mosquitto
from headrace_writer.broker.numbering import IDS, Habit, Numbering
from tests.support import eventually

NUMBERED = {"n": "int"}


def numbered(first, count, padding=0):
    return ({"n": n, "padding": "x" * padding} for n in range(first, first + count))


async def test_bursts_over_a_slow_link_all_arrive_with_no_restart(
    pg, serve, proxy, writer_for, size
):
    broker, (bursts, each) = serve(Mosquitto(stock=True)), size((2, 12_000), (6, 12_000))
    link = proxy(broker.url, bandwidth=size(6_000_000, 2_500_000))
    writer = await writer_for(pg, broker, mqtt_url=link.url_for(broker.url), columns=NUMBERED).up()
    for turn in range(bursts):
        await writer.send(*numbered(turn * each, each, padding=1000))
        await eventually(pg.count, lambda rows, turn=turn: rows >= (turn + 1) * each, interval=0.2)
    [counts] = await pg.fetch(f"SELECT count(*), count(DISTINCT n) AS n FROM {pg.table}")
    assert counts == {"count": bursts * each, "n": bursts * each}
    assert await writer.metric("headrace_mqtt_reconnects_total") > 0
    assert await writer.metric("headrace_mqtt_dropped_total") == 0
    assert await writer.ready()


async def test_bursts_all_arrive_from_a_broker_that_publishes_no_counter(
    pg, serve, proxy, writer_for
):
    broker = serve(Mosquitto(stock=True, config=["sys_interval 0"]))
    link = proxy(broker.url, bandwidth=6_000_000)
    writer = await writer_for(pg, broker, mqtt_url=link.url_for(broker.url), columns=NUMBERED).up()
    for first in (0, 9000):
        await writer.send(*numbered(first, 9000, padding=1000))
        await eventually(pg.count, lambda rows, first=first: rows > first + 1000, interval=0.2)
    await eventually(pg.count, 18_000, interval=0.2)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
async def test_what_a_full_queue_dropped_during_a_stop_is_counted(pg, serve, writer_for, version):
    broker = serve(Mosquitto(stock=True, config=["sys_interval 1"]))
    writer = await writer_for(pg, broker, columns=NUMBERED, mqtt_version=version).up()
    await writer.terminate()
    await writer.send(*numbered(0, 3000))
    result = await writer.run("run", "--once")
    assert (result.code, await pg.count()) == (1, 1000)
    assert "error: the broker dropped 2,000 messages for this writer" in result.stderr
    assert (
        "warn  queue: for a writer that is away or slow, Mosquitto queues up to "
        "max_queued_messages (1,000 by default) and drops the rest; it has dropped 2,000 for"
    ) in (await writer.run("check")).stdout


async def test_a_burst_past_the_queue_raises_an_alert(pg, serve, writer_for):
    broker = serve(Mosquitto(stock=True))
    writer = await writer_for(pg, broker, columns=NUMBERED, mqtt_version="3.1.1").up()
    await writer.send(*numbered(0, 20_000))
    await eventually(lambda: writer.metric("headrace_needs_attention", concern="broker_drops"), 1)
    # Under MQTT 3.1.1 a gap of a few ids is not counted, since overlapping filters leave one too.
    dropped = await eventually(lambda: writer.metric("headrace_mqtt_dropped_total"))
    assert await pg.count() + dropped <= 20_000
    assert "max_queued_messages" in (await writer.get("/readyz"))[1]


async def test_another_clients_drops_are_only_a_metric(pg, serve, writer_for, name):
    broker = serve(Mosquitto(stock=True, config=["sys_interval 1"]))
    away = await writer_for(pg, broker, mqtt_topics=f"{name}/away", mqtt_client_id=name).up()
    await away.terminate()
    writer = await writer_for(pg, broker, mqtt_topics=f"{name}/here").up()
    await writer.send(*numbered(0, 1500), topic="away")
    await eventually(lambda: writer.metric("headrace_mqtt_broker_dropped_messages"), 500)
    assert await writer.ready()
    assert await writer.metric("headrace_records_received_total") == 0


def test_a_gap_across_the_last_id_is_lost_only_where_no_connection_brings_it():
    numbering = Numbering(Habit(IDS - 3, 0, is_mosquitto=True), is_version_5=True)
    assert numbering.observe([IDS - 2, 4]) == 0
    assert (numbering.has_skipped, numbering.missing) == (True, {IDS - 1, IDS, 1, 2, 3})
    numbering.start_connection(session_present=True)
    assert numbering.observe([-1, -2, -3, 5]) == 2
    assert not numbering.missing


def test_ids_in_any_order_show_no_drop():
    numbering = Numbering(Habit(), is_version_5=True)
    assert numbering.observe([1, 2, 3, 1, 50, 2, 900, 1, 40_000] * 50) == 0
    assert (numbering.has_skipped, numbering.has_only_risen) == (False, False)
