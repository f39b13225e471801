"""Passwords, TLS and WebSockets, and what belongs to one connection."""

import asyncio
from contextlib import closing, suppress

import pytest

from headrace_sandbox.servers import Mosquitto, Postgres
from headrace_sandbox.traffic import boxes
from headrace_writer.broker import client, connection
from headrace_writer.broker.connection import Connection
from headrace_writer.settings import WriterSettings
from tests.support import Database, eventually


@pytest.fixture(scope="module")
def secure(certificates):
    with Mosquitto(tls=certificates, client_certificates=True, websockets=True) as broker:
        yield broker


def identity(prefix, certificates):
    files = {
        "ca": certificates.ca,
        "cert": certificates.client_cert,
        "key": certificates.client_key,
    }
    return {f"{prefix}_tls_{name}": path for name, path in files.items()}


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize("transport", ["tls_url", "ws_url", "wss_url"])
async def test_each_transport_carries_small_and_huge_messages(
    pg, secure, certificates, writer_for, holds_readings, transport, version
):
    tls = {} if transport == "ws_url" else identity("mqtt", certificates)
    url = getattr(secure, transport)
    writer = await writer_for(pg, secure, mqtt_url=url, mqtt_version=version, **tls).up()
    await writer.send(b"x" * 6_000_000)
    await writer.send_readings(1000)
    await holds_readings(pg, writer, 1000)
    assert await writer.metric("headrace_records_rejected_total", reason="too_large") == 1
    assert await writer.metric("headrace_mqtt_reconnects_total") == 0
    assert (await writer.terminate()).code == 0


@pytest.mark.parametrize(
    ("left_out", "remedy"), [(["ca"], "MQTT_TLS_CA"), (["cert", "key"], "MQTT_TLS_CERT")]
)
async def test_a_failed_handshake_names_its_remedy(
    pg, secure, certificates, writer_for, left_out, remedy
):
    tls = identity("mqtt", certificates) | {f"mqtt_tls_{name}": None for name in left_out}
    result = await writer_for(pg, mqtt_url=secure.tls_url, **tls).run("check")
    assert (result.code, remedy in result.stdout) == (1, True)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
async def test_a_password_logs_in_and_is_never_shown(pg, serve, writer_for, name, version):
    broker = serve(Mosquitto(passwords={"plant": "p@ss/#$word", "box": "box"}))
    url = broker.url.replace("//", "//plant:p@ss/#$word@")
    writer = await writer_for(pg, mqtt_url=url, mqtt_version=version, log_level="debug").up()
    boxes.publish(broker.url.replace("//", "//box:box@"), boxes.messages(3, topic=name))
    await eventually(pg.count, 3)
    refused = await writer.run("check", mqtt_password="wrong-word")
    assert (refused.code, "MQTT_PASSWORD" in refused.stdout) == (1, True)
    assert "$word" not in writer.output
    assert "wrong-word" not in writer.output


@pytest.mark.parametrize("command", [["settings"], ["check"], ["run", "--once"]])
async def test_no_secret_shows_when_both_servers_refuse(pg, mosquitto, writer_for, command):
    result = await writer_for(pg).run(
        *command,
        mqtt_url=f"ws://ann:q~q@127.0.0.1:{mosquitto.port}/mqtt?token=q~q-token",
        db_url=f"{pg.url}?user=nobody&password=q~q%40",
        db_user="nobody",
        log_level="debug",
        retry_budget="300ms",
    )
    assert result.code == (0 if command == ["settings"] else 1)
    assert "q~q" not in result.stdout + result.stderr


async def test_the_database_is_reached_over_tls_with_a_certificate(
    serve, certificates, writer_for, holds_readings
):
    server = serve(Postgres(tls=certificates, client_certificates=True))
    db, url = Database(server.url), server.add_role("plant", "secret")
    writer = await writer_for(db, db_url=url, **identity("db", certificates)).up()
    await writer.send_readings(10)
    await holds_readings(db, writer, 10)
    assert (await writer.run("check", db_tls_cert=None, db_tls_key=None)).code == 1


def settings_for(url, name):
    return WriterSettings(
        mqtt={"url": url, "client_id": name}, db={"url": "postgresql://127.0.0.1/unused"}
    )


async def test_an_old_ack_frees_no_message_of_a_new_session(serve, name):
    broker = serve(Mosquitto())
    settings = settings_for(broker.url, name)

    async def session_with(payload):
        link = await Connection(settings, name).open()
        assert not link.session_present
        await link.subscribe([name])
        boxes.publish(broker.url, [(name, payload)])
        return link, await eventually(lambda: link.receive(1))

    old, forgotten = await session_with(b"old")
    broker.restart(forget_sessions=True)
    new, unacknowledged = await session_with(b"new")
    assert forgotten.acks == unacknowledged.acks  # the packet id is in use again
    old.acknowledge(forgotten)
    old.close()
    await new.ping()
    await new.leave()

    for expected in ([b"new"], []):
        link = await Connection(settings, name).open()
        await link.ping()
        group = await link.receive(0)
        assert [each.payload for each in (group.messages if group else [])] == expected
        if group:
            link.acknowledge(group)
        await link.leave()


async def test_the_brokers_shorter_keep_alive_is_kept(serve, name):
    broker = serve(Mosquitto(config=["max_keepalive 10"]))
    with closing(await Connection(settings_for(broker.url, name), name).open()) as link:
        assert link._client._client.keepalive == 10


async def test_a_backlog_on_a_slow_link_outlasts_no_deadline(mosquitto, name, monkeypatch):
    async def relay(reader, writer, pause):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(5000):
                writer.write(data)
                await asyncio.sleep(pause)

    async def slowly(requests, answers):
        backlog, broker = await asyncio.open_connection("127.0.0.1", mosquitto.port)
        await asyncio.gather(relay(requests, broker, 0), relay(backlog, answers, 0.05))

    first = await Connection(settings_for(mosquitto.url, name), name).open()
    await first.subscribe([name])
    await first.leave()
    boxes.publish(mosquitto.url, [(name, b"x" * 5000)] * 200)  # ten seconds' worth
    monkeypatch.setattr(client, "KEEP_ALIVE", 3)
    monkeypatch.setattr(connection, "DEADLINE", 4)
    async with await asyncio.start_server(slowly, "127.0.0.1") as slow:
        url = f"mqtt://127.0.0.1:{slow.sockets[0].getsockname()[1]}"
        with closing(await Connection(settings_for(url, name), name).open()) as link:
            subscribing, received = asyncio.create_task(link.subscribe([name])), 0
            while received < 200 and not link.error:
                if group := await link.receive(1):
                    link.acknowledge(group)
                    received += len(group.messages)
            assert link.error is None
            await subscribing


async def test_a_websocket_query_is_sent_as_it_was_given(name):
    query = "token=a+b/c%3D&bare&date=1%202"
    link = Connection(settings_for(f"ws://127.0.0.1/broker?{query}", name), name)
    assert link._client._client._websocket_path == f"/broker?{query}"
