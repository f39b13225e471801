"""Messages with no time of their own, which the broker sends again."""

import pytest

from headrace_writer.broker.numbering import Habit, Numbering
from headrace_writer.broker.redeliveries import Redeliveries, receipt_for
from headrace_writer.messages import Publish
from tests.support import eventually

STATE = {"state": {"type": "text", "from": "@payload"}}
PUBACK = 0x40


async def rows_after_lost_acks(pg, broker, relay, writer_for, version):
    """Of 10 acknowledged messages, 10 whose acks are lost, and 10 sent after the crash."""
    link = await relay(broker)
    writer = writer_for(pg, broker, mqtt_url=link.url, columns=STATE, mqtt_version=version)
    await writer.up()
    for count in range(1, 11):
        await writer.send(b"ON")
        await eventually(lambda: writer.metric("headrace_records_received_total"), count)
    await eventually(pg.count, 10)
    link.to_broker = lambda packet: b"" if packet[0] == PUBACK else packet
    await writer.send(*[b"ON"] * 10)
    await eventually(pg.count, lambda rows: rows > 10)  # HiveMQ may hold the others back
    await eventually(lambda: writer.metric("headrace_spool_messages"), 0)
    await writer.kill()
    await writer.send(*[b"ON"] * 10)
    link.to_broker = lambda packet: packet  # only now, since it may still have held some acks
    assert (await writer.run("run", "--once")).code == 0
    return await pg.count()


@pytest.mark.parametrize("version", ["5", "3.1.1"])
async def test_a_crash_repeats_no_message_at_mosquitto(pg, mosquitto, relay, writer_for, version):
    assert await rows_after_lost_acks(pg, mosquitto, relay, writer_for, version) == 30


@pytest.mark.parametrize("version", ["5", "3.1.1"])
async def test_a_crash_repeats_only_where_the_manual_says(pg, broker, relay, writer_for, version):
    rows = await rows_after_lost_acks(pg, broker, relay, writer_for, version)
    assert rows in ([30] if type(broker).__name__ == "Mosquitto" else range(31, 41))


def publishes(packet_ids, payload=b"ON"):
    return [Publish("lamp", payload, len(payload), False, each) for each in packet_ids]


@pytest.mark.parametrize(
    ("spooled", "sent", "loaded"),
    [
        ([5, 6, 7], publishes([-6, -7, 8]), [8]),
        ([5, 6, 7], publishes([-6, 0, -7, -8]), [0, -8]),
        ([65_534, 65_535, 1], publishes([-65_535, -1]), []),
        ([5, 6, 7], publishes([-5, -6, 8]), [-5, -6, 8]),  # not up to the latest
        ([5, 6, 7], publishes([-5, -7]), [-5, -7]),  # not in order
        ([5, 6, 7], publishes([-6, -7], b"OFF"), [-6, -7]),
        ([5, 6, 7], publishes([6, 7]), [6, 7]),  # not marked as sent before
        ([5], publishes([-5]), [-5]),  # no rise was seen
        ([5, 5, 6, 7], publishes([-6, -7]), [-6, -7]),  # an id was reused
        ([1, 2, 3], publishes([-1, -2, -3]), [-1, -2, -3]),  # as if numbered afresh
        ([2, 3], publishes([-1, -2, -3]), [-1, -2, -3]),
    ],
)
def test_only_a_certain_redelivery_is_dropped(spooled, sent, loaded):
    numbering = Numbering(Habit(), is_version_5=True)
    numbering.observe(spooled)
    redeliveries = Redeliveries([receipt_for(publishes(spooled), numbering.habit)], numbering)
    numbering.start_connection(session_present=True)
    for each in sent:
        numbering.observe([each.packet_id])
        redeliveries.observe([each])
    assert not redeliveries.is_undecided
    assert [each.packet_id for each in redeliveries.without_repeats(sent)] == loaded
