import asyncio
import gzip
import json
import signal
import sqlite3
from contextlib import closing

import aiomqtt
import pytest

from headrace_sandbox.ports import HOST
from headrace_sandbox.servers import Mosquitto
from headrace_writer.sparkplug.addresses import check_filters
from tests.support import eventually
from tests.writer.sparkplug import wire
from tests.writer.sparkplug.wire import Edge, metric


def born(*names):
    return [metric(name, alias, wire.INT16, null=True) for alias, name in enumerate(names)]


def minus(number, alias=0):
    return metric(alias=alias, int=2**32 - number)


async def stored(db):
    """Each data row's number, with its metric."""
    rows = [row for row in await db.rows() if (row["value"] or 0) < 0]
    return sorted((int(-row["value"]), row["metric"]) for row in rows)


async def rejects(db):
    return await db.rows(f"{db.table}_rejects", order_by="received_us")


async def test_aliases_survive_kills_and_apply_in_order_across_a_backlog(listener, pg, proxy, name):
    link, edge, expected = proxy(pg.url), Edge(name), []
    writer = await listener(pg, db_url=link.url_for(pg.url), batch_size=20).up()
    link.refuse()
    link.reset()
    for turn, metric_name in enumerate(["a", "b", "a", "c"]):
        await writer.tell(edge.birth(), edge.birth(*born(metric_name), device="d"))
        await eventually(lambda: writer.metric("headrace_spool_messages"), turn * 302 + 2)
        if turn % 2:
            await writer.kill()
            await writer.start()
            await eventually(lambda: writer.output.count('"subscribed"'), turn // 2 + 2)
        numbers = range(turn * 300 + 1, turn * 300 + 301)
        await writer.tell(*(edge.data(minus(each), device="d") for each in numbers))
        expected += [(each, metric_name) for each in numbers]
    link.allow()

    await eventually(lambda: stored(pg), expected)

    await eventually(lambda: writer.metric("headrace_spool_messages"), 0)
    assert await writer.metric("headrace_sparkplug_gaps_total") == len(await rejects(pg)) == 0
    await writer.terminate()
    [path] = writer.home.rglob("*.spool")
    with closing(sqlite3.connect(path)) as spool:
        assert spool.execute("SELECT device FROM births ORDER BY 1").fetchall() == [("",), ("d",)]


async def test_replay_loads_what_the_births_before_and_after_agree_on(listener, db, name):
    writer, edge = await listener(db).up(), Edge(name)
    messages = [edge.data(minus(1)), edge.birth(*born("same", "old")), edge.data(minus(2))]
    edge.data()
    messages += [edge.data(minus(3), metric("named", double=-4)), edge.data(minus(5, alias=1))]
    messages += [edge.birth(*born("same", "new")), edge.will(), edge.data(minus(6))]
    await writer.tell(*messages)
    await eventually(lambda: writer.metric("headrace_records_rejected_total"), 4)
    assert await stored(db) == [(2, "same"), (4, "named")]
    assert await writer.metric("headrace_sparkplug_gaps_total") == 1

    assert (await writer.run("replay")).code == 0

    assert await stored(db) == [(2, "same"), (3, "same"), (4, "named")]
    assert [each["detail"].split(". ")[0] for each in await rejects(db)] == [
        "alias 0: it has only an alias, and no birth came before it",
        "alias 1: it has only an alias, and the births before and after it do not agree on that",
        "alias 0: it has only an alias, and no birth has come since",
    ]


@pytest.mark.parametrize(
    "columns",
    [
        "readings",
        {"timestamp": {"type": "timestamp", "key": True}, "metric": "text", "value": "float"},
    ],
)
async def test_a_metric_that_was_named_replays_without_a_further_birth(listener, pg, name, columns):
    writer, edge = await listener(pg, columns=columns, compression="gzip").up(), Edge(name)
    birth = edge.birth(*born("t"), metric("list", 1, wire.INT8_ARRAY, null=True))
    data = edge.data(minus(1), metric(alias=1, bytes=b"\xfe\xfd", at=10**12))
    await writer.tell(*((topic, gzip.compress(each)) for topic, each in (birth, data)))
    await eventually(lambda: writer.metric("headrace_records_rejected_total"))

    await writer.run("replay", max_age="20000d")

    assert await stored(pg) == [(1, "t"), (2, "list/0"), (3, "list/1")]
    assert await rejects(pg) == []


async def test_only_with_rebirth_is_anything_published(listener, pg, serve, name):
    broker, edge, other = serve(Mosquitto()), Edge(name), Edge(name, "other")
    writer = listener(pg, broker, mqtt_topics=None, mqtt_exclude="spBv1.0/+/DDATA/+/noisy")

    async def published_after(*messages, rejected):
        await writer.tell(*messages)
        await eventually(lambda: writer.metric("headrace_records_rejected_total"), rejected)
        await writer.terminate()
        await spy.publish("end")
        found = []
        while (message := await anext(spy.messages)).topic.value != "end":
            if (message.topic.value, message.payload) not in messages:
                found.append(message)
        return found

    async with aiomqtt.Client(HOST, broker.port) as spy:
        await spy.subscribe("#")
        await writer.up()
        messages = other.birth(*born("t")), other.data(device="noisy"), edge.data(minus(1))
        assert await published_after(*messages, rejected=1) == []
        await writer.up(sparkplug_rebirth=True)
        messages = other.data(minus(2)), *(edge.data(minus(1)) for _ in range(50))
        [command] = await published_after(*messages, rejected=50)
        await writer.up(sparkplug_rebirth=True)
        [second] = await published_after(other.data(minus(3, alias=9)), rejected=1)

    assert [command.topic.value, second.topic.value] == [edge.topic("NCMD"), other.topic("NCMD")]
    assert b"\n\x14Node Control/Rebirth" in command.payload
    assert command.payload.endswith(metric(datatype=wire.BOOLEAN, bool=True))
    assert await stored(pg) == [(2, "t")]


async def test_a_burst_at_qos_0_that_outruns_the_reader_is_stored_whole(listener, pg, name, size):
    writer, edge, count = await listener(pg).up(), Edge(name), size(1000, 20_000)
    ballast = wire.field(99, bytes(8000))  # a field that a later version may have
    burst = [edge.birth(*born("t")), *(edge.data(minus(n + 1) + ballast) for n in range(count))]
    writer.signal(signal.SIGSTOP)
    await writer.tell(*burst)

    writer.signal(signal.SIGCONT)

    await eventually(lambda: stored(pg), [(n + 1, "t") for n in range(count)])


async def test_a_lost_session_ends_every_birth(listener, pg, serve, name):
    broker, edge = serve(Mosquitto()), Edge(name)
    writer = await listener(pg, broker).up()
    await writer.tell(edge.birth(*born("t")), edge.data(minus(1)))
    await eventually(lambda: stored(pg), [(1, "t")])
    await asyncio.to_thread(broker.restart, forget_sessions=True)
    await eventually(lambda: writer.output.count('"subscribed"'), 2)
    await writer.kill()
    await writer.up()

    await writer.tell(edge.data(minus(2)))

    assert [each["reason"] for each in await eventually(lambda: rejects(pg))] == ["unknown_alias"]


async def test_keep_removes_old_births_but_each_senders_last(listener, db, name):
    writer, births = listener(db), f"{db.table}_births"
    await (await writer.up()).terminate()
    old = "('a', 1, ''), ('a', 2, ''), ('b', 3, ''), ('a', 9000000000000000, '')"
    await db.execute(f"INSERT INTO {births} (sender, received_us, declarations) VALUES {old}")

    await writer.up(keep="30d")

    async def times():
        return [row["received_us"] for row in await db.rows(births, order_by="received_us")]

    await eventually(times, [2, 3, 9 * 10**15])


async def test_check_names_the_limits_and_refuses_a_shared_subscription(listener, pg):
    writer = listener(pg)

    done, shared = await writer.run("check"), await writer.run("check", mqtt_share_group="g")

    assert done.code == 0
    assert f"{pg.table}_births" in done.stdout
    assert "SPARKPLUG_REBIRTH=true asks for one" in done.stdout
    assert shared.code == 78
    assert (
        "WRITER_MQTT_SHARE_GROUP: a shared subscription would split Sparkplug's births from their "
        "data: unset it, and give each writer its own groups in MQTT_TOPICS\n"
    ) in shared.stderr


def test_filters_must_take_all_that_a_nodes_seq_counts():
    kinds = [f"spBv1.0/+/{who}{what}/#" for who in "ND" for what in ("BIRTH", "DATA", "DEATH")]
    for good in ("#", "spBv1.0/#", "spBv1.0/g/#", "site/spBv1.0/g/+/n/#", "spBv1.0/g/+/n"):
        check_filters([good, "spBv1.0/STATE/#"])
    check_filters(kinds)
    for bad in (["spBv1.0/g/+/n/d"], ["spBv1.0/g/NDATA/n"], kinds[1:], kinds[:-1]):
        with pytest.raises(ValueError, match="since one seq counts all messages of a node"):
            check_filters(bad)


async def test_parse_takes_a_birth_and_then_its_data(daemon, tmp_path):
    edge, arguments = Edge(), []
    birth, _, data = edge.birth(*born("t")), edge.data(), edge.data(minus(10))
    for name, (topic, content) in {"birth": birth, "data": data}.items():
        (tmp_path / name).write_bytes(content)
        arguments += ["--topic", topic, tmp_path / name]

    done = await daemon("writer", format="sparkplug").run("parse", *arguments)

    assert json.loads(done.stdout.splitlines()[-1]) | {"timestamp": None} == {
        **dict.fromkeys(["timestamp", "value_text", "tags"]),
        "source": "g/n",
        "metric": "t",
        "value": -10,
    }
    assert done.stderr == "4 rows, 0 rejected, 0 skipped\n"


async def test_a_node_with_a_slow_clock_is_online_after_its_next_birth(db, listener, name):
    writer, edge = await listener(db).up(), Edge(name)
    await writer.tell(edge.birth(), edge.will(), edge.birth(bd_seq=1))
    await eventually(db.count, 6)
    received = "tags['received']::text" if db.is_crate else "tags->>'received'"
    query = f"SELECT value FROM {db.table} WHERE metric = '@online' ORDER BY {received} DESC"
    assert [row["value"] for row in await db.fetch(query)] == [1, 0, 1]
