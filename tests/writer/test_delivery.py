"""From the broker to the table, through crashes and outages."""

import asyncio
import resource
import signal
from datetime import UTC, datetime

import aiomqtt
import pytest

from headrace_sandbox.servers import Mosquitto
from headrace_sandbox.traffic import boxes
from tests.support import eventually

SAMPLE = (
    b'{"ID": "MB1", "TS": 133111640608230000, "V_RMS": [227.77, 227.82, 227.78],'
    b' "I_RMS": [0.65, 0.68, 0.67], "P": [115.3, 115.5, 24.96], "S_ap": [148.6, 154.9, 153.7],'
    b' "PF": [0.776, 0.746, 0.162], "f": [50.03, 50.03, 50.03], "W": [1.412, 1.422, 0.482]}'
)
NUMBERED = {"n": "int"}


def metric(writer, name, **labels):
    return lambda: writer.metric(f"headrace_{name}", **labels)


async def numbers(db):
    return sorted(row["n"] for row in await db.rows())


async def test_a_box_message_becomes_one_row(db, writer_for):
    writer = await writer_for(db).up()
    await writer.send(SAMPLE)
    [row] = await eventually(db.rows)
    assert len(row.pop("message_id")) == 32
    if db.is_crate:
        assert row.pop("month") == datetime(2022, 10, 1, tzinfo=UTC)
    assert row == {
        "timestamp": datetime(2022, 10, 25, 9, 34, 20, 823000, UTC),
        "vrms": [227.77, 227.82, 227.78],
        "irms": [0.65, 0.68, 0.67],
        "p": [115.3, 115.5, 24.96],
        "sap": [148.6, 154.9, 153.7],
        "pf": [0.776, 0.746, 0.162],
        "f": [50.03, 50.03, 50.03],
        "w": [1.412, 1.422, 0.482],
        "tool": "MB1",
    }
    await eventually(metric(writer, "commit_delay_seconds_count"), 1)
    assert (await writer.terminate()).code == 0


async def test_a_minute_of_three_boxes_keeps_every_time_exact(db, writer_for, holds_readings):
    writer = await writer_for(db).up()
    await writer.send_readings(4500)
    await holds_readings(db, writer, 4500)
    assert await writer.metric("headrace_records_received_total") == 4500
    assert await writer.metric("headrace_records_written_total") == 4500


@pytest.mark.parametrize("version", ["5", "3.1.1"])
async def test_kills_under_way_lose_and_double_nothing(
    db, writer_for, holds_readings, size, version
):
    step, kills = size((2000, 3), (5000, 5))
    writer = await writer_for(db, mqtt_version=version, batch_size=200).up()
    for turn in range(kills):
        sending = asyncio.create_task(writer.send_readings(step, first=turn * step))
        await eventually(metric(writer, "records_received_total"), interval=0.001)
        await writer.kill()
        await sending
        await writer.start()
    await writer.send_readings(step, first=kills * step)
    await holds_readings(db, writer, (kills + 1) * step)


async def test_a_small_window_never_waits_for_a_batch_to_fill(db, serve, writer_for):
    writer = await writer_for(db, serve(Mosquitto(stock=True)), mqtt_version="3.1.1").up()
    for sent in range(3):
        await writer.send_readings(1, first=sent)
        await eventually(db.count, sent + 1)
    await writer.send_readings(900, first=3)
    await eventually(db.count, 903)


@pytest.mark.parametrize("qos", [0, 1])
async def test_an_outage_outlasts_the_brokers_own_queue(
    db, serve, proxy, writer_for, holds_readings, size, qos
):
    link, count = proxy(db.url), size(4000, 20_000)
    writer = await writer_for(db, serve(Mosquitto(stock=True)), db_url=link.url_for(db.url)).up()
    link.refuse()
    for first in range(0, count, 500):
        await writer.send_readings(500, first=first, qos=qos)
        await eventually(metric(writer, "spool_messages"), first + 500, interval=0.01)
    await eventually(lambda: writer.get("/readyz"), lambda answer: "database" in answer[1])
    assert await writer.metric("headrace_spool_bytes") > count * 400
    assert await writer.metric("headrace_spool_oldest_age_seconds") > 0
    link.allow()
    await holds_readings(db, writer, count)
    assert await writer.metric("headrace_spool_oldest_age_seconds") == 0


async def test_a_forgotten_session_is_reported_and_renewed(db, serve, writer_for, holds_readings):
    broker = serve(Mosquitto())
    writer = await writer_for(db, broker).up()
    await writer.send_readings(100)
    await eventually(db.count, 100)
    broker.restart(forget_sessions=True)
    await eventually(metric(writer, "mqtt_sessions_lost_total"), 1)
    await writer.wait_ready()
    await writer.send_readings(100, first=100)
    await holds_readings(db, writer, 200)
    assert await writer.metric("headrace_mqtt_reconnects_total") == 1
    assert "lost our session" in writer.output


async def test_what_is_published_during_a_stop_arrives(db, writer_for, holds_readings):
    writer = await writer_for(db).up()
    await writer.terminate()
    await writer.send_readings(500)
    result = await writer.run("run", "--once")
    assert (result.code, result.stdout[:26]) == (0, "500 received, 500 written,")
    await holds_readings(db, writer, 500)


async def test_a_stop_under_load_repeats_no_message(pg, proxy, writer_for):
    link = proxy(pg.url)
    writer = await writer_for(pg, columns=NUMBERED, db_url=link.url_for(pg.url)).up()
    link.refuse()
    await writer.terminate()
    await writer.send(*({"n": n} for n in range(30_000)))
    for _ in range(2):
        await writer.start()
        await eventually(metric(writer, "records_received_total"), interval=0.001)
        assert (await writer.terminate()).code == 0
    link.allow()
    assert (await writer.run("run", "--once")).code == 0
    assert await numbers(pg) == list(range(30_000))


async def test_a_full_spool_leaves_messages_with_the_broker(db, proxy, writer_for):
    link = proxy(db.url)
    writer = writer_for(db, db_url=link.url_for(db.url), columns=NUMBERED, spool_limit="1MiB")
    await writer.up()
    link.refuse()
    await writer.send(*({"n": n, "padding": "x" * 1000} for n in range(4000)))
    await eventually(metric(writer, "spool_full"), 1)
    assert "spool: full" in (await writer.get("/readyz"))[1]
    assert await writer.metric("headrace_spool_bytes") < 1.5 * 2**20
    link.allow()
    await eventually(db.count, lambda rows: rows >= 4000)
    await writer.wait_ready()
    assert await numbers(db) == list(range(4000))


async def test_a_disk_that_the_spool_filled_recovers_by_itself(
    db, proxy, writer_for, holds_readings
):
    link = proxy(db.url)
    writer = await writer_for(db, db_url=link.url_for(db.url)).up()
    resource.prlimit(writer.pid, resource.RLIMIT_FSIZE, (2 * 2**20, 2 * 2**20))
    link.refuse()
    await writer.send_readings(8000)
    await eventually(metric(writer, "spool_full"), 1)
    assert "cannot use the spool" in (await writer.get("/readyz"))[1]
    link.allow()
    await holds_readings(db, writer, 8000)


async def test_qos_0_in_hand_waits_for_a_full_disk(pg, writer_for, holds_readings):
    writer = await writer_for(pg, log_level="error").up()
    _, most = resource.prlimit(writer.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    await writer.send_readings(1, qos=0)
    await eventually(metric(writer, "spool_full"), 1)
    resource.prlimit(writer.pid, resource.RLIMIT_FSIZE, (most, most))
    await holds_readings(pg, writer, 1)


async def test_a_share_group_survives_the_kill_of_a_member(db, writer_for, holds_readings, name):
    one, two = (writer_for(db, mqtt_share_group="g", mqtt_client_id=name + n) for n in "12")
    await asyncio.gather(one.up(), two.up())
    sending = asyncio.create_task(one.send_readings(3000))
    await eventually(metric(two, "records_received_total"), interval=0.001)
    await two.kill()
    await sending
    await two.up()
    await holds_readings(db, two, 3000)
    assert 0 < await one.metric("headrace_records_received_total") < 3000


@pytest.mark.parametrize("version", ["5", "3.1.1"])
async def test_two_writers_with_one_client_id_name_the_clash(pg, writer_for, version):
    one, two = (writer_for(pg, mqtt_version=version) for _ in range(2))
    await asyncio.gather(one.start(), two.start())
    clash = f"the client id 'headrace-writer-{pg.table}-"
    await eventually(lambda: clash in one.output + two.output)


async def test_a_spool_has_one_owner(pg, writer_for):
    writer = await writer_for(pg).up()
    result = await writer.run("run", "--once")
    assert result.code == 1
    assert "another writer with the same client id" in result.stderr
    assert await writer.metric("headrace_mqtt_reconnects_total") == 0


async def test_a_damaged_spool_is_kept(pg, proxy, writer_for):
    link = proxy(pg.url)
    link.refuse()
    writer = await writer_for(pg, db_url=link.url_for(pg.url)).start()
    await eventually(metric(writer, "backend_up", backend="mqtt"))
    await writer.send(SAMPLE)
    await eventually(metric(writer, "spool_messages"), 1)
    assert (await writer.terminate()).code == 0
    link.allow()
    [spool] = writer.home.glob(".local/state/headrace/*.spool")
    sound = spool.read_bytes()
    for content, words in (
        (sound.replace(b"227.77", b"927.77"), "is damaged"),
        (b"x" * 100 + sound[100:], "is damaged"),
        (sound[:63] + b"\x09" + sound[64:], "has format 9"),
    ):
        spool.write_bytes(content)
        result = await writer.run("run", "--once")
        assert (result.code, words in result.stderr) == (1, True)
        assert spool.read_bytes() == content
    assert await pg.count() == 0


async def test_a_changed_topic_list_drops_the_old_filter(pg, writer_for, name):
    writer = await writer_for(pg, columns=NUMBERED, mqtt_topics=f"{name}/old").up()
    await writer.terminate()
    await writer.up(mqtt_topics=f"{name}/new/#,{name}/new/a", mqtt_exclude=f"{name}/+/noise")
    for n, topic in enumerate(["old", "new/noise", "new/a"]):
        await writer.send({"n": n}, topic=topic)
    assert await eventually(lambda: numbers(pg)) == [2]
    assert await writer.metric("headrace_records_received_total") == 2
    assert await writer.metric("headrace_records_skipped_total", reason="excluded") == 1


async def test_qos_2_arrives_also_in_a_session_left_by_another_client(
    pg, mosquitto, writer_for, name
):
    address = "127.0.0.1", mosquitto.port
    async with aiomqtt.Client(*address, identifier=name, clean_session=False) as predecessor:
        await predecessor.subscribe(f"{name}/#", qos=2)
    writer = writer_for(pg, columns=NUMBERED, mqtt_client_id=name, mqtt_version="3.1.1")
    async with aiomqtt.Client(*address) as device:
        for n in range(30):  # more than the window, which only the whole handshake frees
            await device.publish(f"{name}/a", f'{{"n": {n}}}', qos=2)
        await writer.start()
        await device.publish(f"{name}/a", '{"n": 30}', qos=2)
    await eventually(lambda: numbers(pg), list(range(31)))


async def test_once_ends_at_max_time_under_live_traffic(pg, writer_for):
    writer = await writer_for(pg, columns=NUMBERED).up()
    await writer.terminate()
    await writer.start("run", "--once", "--max-time", "2s")
    sent = 0
    while writer.running:
        await writer.send({"n": sent})
        sent += 1
        await asyncio.sleep(0.02)
    assert (await writer.wait()).code == 0
    assert await pg.count() > 0
    await writer.run("run", "--once")
    assert await numbers(pg) == list(range(sent))


@pytest.mark.parametrize("backend", ["mqtt", "db"])
async def test_once_gives_up_on_a_server_that_stays_away(pg, proxy, writer_for, backend):
    writer = writer_for(pg, retry_budget="500ms")
    url = writer.settings[f"{backend}_url"]
    link = proxy(url)
    link.refuse()
    result = await writer.run("run", "--once", **{f"{backend}_url": link.url_for(url)})
    assert result.code == 1
    assert "gave up on" in result.stderr
    assert "Traceback" not in result.stderr


async def test_a_lost_commit_reply_doubles_nothing(pg, proxy, writer_for, holds_readings):
    link = proxy(pg.url)
    writer = await writer_for(pg, db_url=link.url_for(pg.url)).up()
    link.cut_after(b"COMMIT\0", times=2)
    await writer.send_readings(1000)
    await holds_readings(pg, writer, 1000)
    assert link.cuts == 2


async def test_ctrl_c_drains_the_spool(pg, writer_for):
    writer = await writer_for(pg, batch_size=50).up()
    await writer.send(*boxes.readings(3000))
    await eventually(metric(writer, "records_received_total"), 3000, interval=0.001)
    writer.signal(signal.SIGINT)
    assert (await writer.wait()).code == 0
    assert await pg.count() == 3000


async def test_a_bad_message_that_is_sent_again_is_one_reject(pg, proxy, mosquitto, writer_for):
    link = proxy(mosquitto.url)
    writer = await writer_for(pg, mqtt_url=link.url_for(mosquitto.url)).up()
    link.latency = 1.0  # so that the acknowledgements are still on their way at the kill
    await writer.send(*[b"not JSON"] * 3)
    await eventually(metric(writer, "records_received_total"), 3, interval=0.001)
    link.stall()
    await eventually(lambda: pg.count(f"{pg.table}_rejects"), 3)
    await eventually(metric(writer, "spool_messages"), 0)
    await writer.kill()
    link.reset()
    link.latency = 0
    link.resume()
    await writer.send(b"not JSON")
    result = await writer.run("run", "--once")
    assert result.stdout.startswith(
        "4 received, 0 written, 1 rejected (not_json 1), 3 skipped (duplicate 3) in "
    )
    assert await pg.count(f"{pg.table}_rejects") == 4
