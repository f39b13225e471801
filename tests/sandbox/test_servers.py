from urllib.parse import urlsplit

import aiohttp
import aiomqtt
import asyncpg
import asyncssh
import psutil
import pytest

from headrace_sandbox.json_http import request
from headrace_sandbox.ports import is_listening
from headrace_sandbox.servers import CouchDB, Mina, Mosquitto, Postgres, Prometheus, Rclone, Sshd
from tests.support import eventually


def addresses_in_use(server):
    tree = {server.pid, *(child.pid for child in psutil.Process(server.pid).children(True))}
    return {
        address.ip.removeprefix("::ffff:")
        for connection in psutil.net_connections()
        if connection.pid in tree
        for address in (connection.laddr, connection.raddr)
        if address
    }


def ssh(server, **options):
    options = {
        "client_keys": [server.client_key],
        "known_hosts": server.known_hosts.encode(),
    } | options
    return asyncssh.connect(
        "127.0.0.1", server.port, username=server.user, config=None, agent_path=None, **options
    )


async def echo(url, **options):
    async with aiomqtt.Client("127.0.0.1", urlsplit(url).port, **options) as client:
        await client.subscribe("echo")
        await client.publish("echo", b"hello")
        return (await anext(client.messages)).payload


@pytest.mark.parametrize("fixture", ["postgres", "mosquitto", "sshd", "couchdb"])
def test_a_server_uses_loopback_alone(request, fixture):
    assert addresses_in_use(request.getfixturevalue(fixture)) == {"127.0.0.1"}


async def test_a_broker_echoes_on_loopback_alone(broker):
    for version in (aiomqtt.ProtocolVersion.V5, aiomqtt.ProtocolVersion.V311):
        assert await echo(broker.url, protocol=version) == b"hello"
    assert addresses_in_use(broker) == {"127.0.0.1"}


async def test_an_sftp_server_serves_its_folder_on_loopback_alone(sftp_server):
    (sftp_server.root / "app.log").write_text("hello")
    before = sftp_server.logins
    async with ssh(sftp_server) as connection, connection.start_sftp_client() as sftp:
        async with sftp.open(f"{sftp_server.remote_root}/app.log") as file:
            assert await file.read() == "hello"
        assert addresses_in_use(sftp_server) == {"127.0.0.1"}
    await eventually(lambda: sftp_server.logins, before + 1)


@pytest.mark.servers
@pytest.mark.parametrize("kind", [Mina, Rclone])
async def test_an_sftp_server_takes_the_right_password_alone(serve, kind):
    server = serve(kind(password="p@ss word"))
    async with ssh(server, client_keys=None, password="p@ss word"):
        pass
    with pytest.raises(asyncssh.PermissionDenied):
        await ssh(server, client_keys=None, password="wrong")


def test_elasticsearch_holds_a_user_to_its_rights_on_loopback_alone(elasticsearch, name):
    rights = {"indices": [{"names": [name], "privileges": ["read"]}]}
    reader = elasticsearch.add_user(name, rights, password="p@ss/w#rd$")
    elasticsearch.request("PUT", f"/{name}/_doc/1", {"a": 1})

    assert reader.startswith("https://")
    assert request("GET", f"{reader}/{name}/_source/1") == {"a": 1}
    assert request("DELETE", f"{reader}/{name}", tolerate=(403,))["status"] == 403
    stranger = elasticsearch.url_as(name, "wrong")
    assert request("GET", f"{stranger}/{name}", tolerate=(401,))["status"] == 401
    assert addresses_in_use(elasticsearch) == {"127.0.0.1"}


def test_opensearch_uses_loopback_alone(opensearch):
    assert opensearch.request("GET", "/")["version"]["distribution"] == "opensearch"
    assert addresses_in_use(opensearch) == {"127.0.0.1"}


def test_postgres_keeps_its_port_and_data_through_a_kill(serve):
    server = serve(Postgres())
    server.sql("CREATE TABLE kept AS SELECT 42")
    server.kill()
    assert not is_listening(server.port)
    server.start()
    assert server.sql("TABLE kept") == "42"


async def test_postgres_demands_password_tls_and_certificate(serve, certificates):
    url = serve(Postgres(tls=certificates, client_certificates=True)).add_role("app", "p@ss'/")
    complete = certificates.client_context(with_certificate=True)
    await (await asyncpg.connect(url, ssl=complete)).close()
    for options in (
        {"ssl": False},
        {"ssl": certificates.client_context()},
        {"ssl": complete, "password": "wrong"},
    ):
        with pytest.raises(asyncpg.InvalidAuthorizationSpecificationError):
            await asyncpg.connect(url, **options)


async def test_mosquitto_speaks_every_transport(serve, certificates):
    broker = serve(
        Mosquitto(
            passwords={"box": "secret"}, tls=certificates, client_certificates=True, websockets=True
        )
    )
    login = {"username": "box", "password": "secret"}
    tls = {"tls_context": certificates.client_context(with_certificate=True)}
    assert await echo(broker.url, **login) == b"hello"
    assert await echo(broker.tls_url, **login, **tls) == b"hello"
    assert await echo(broker.ws_url, transport="websockets", **login) == b"hello"
    assert await echo(broker.wss_url, transport="websockets", **login, **tls) == b"hello"
    with pytest.raises(aiomqtt.MqttError, match="Not authorized"):
        await echo(broker.url)


@pytest.mark.parametrize(("forget", "first"), [(False, b"queued"), (True, b"fresh")])
async def test_mosquitto_keeps_or_forgets_sessions_over_a_restart(serve, forget, first):
    broker = serve(Mosquitto())
    lasting = {"identifier": "lasting", "clean_session": False}
    async with aiomqtt.Client("127.0.0.1", broker.port, **lasting) as client:
        await client.subscribe("news", qos=1)
    async with aiomqtt.Client("127.0.0.1", broker.port) as client:
        await client.publish("news", b"queued", qos=1)
    broker.restart(forget_sessions=forget)
    async with aiomqtt.Client("127.0.0.1", broker.port, **lasting) as client:
        await client.subscribe("news", qos=1)
        await client.publish("news", b"fresh", qos=1)
        assert (await anext(client.messages)).payload == first


async def test_sshd_serves_its_folder_through_a_jump_host(sshd_pair):
    jump, target = sshd_pair
    (target.root / "a.log").write_text("line\n")
    (target.root / "closed.log").touch(mode=0)
    async with (
        ssh(jump) as tunnel,
        ssh(target, tunnel=tunnel) as connection,
        connection.start_sftp_client() as sftp,
    ):
        async with sftp.open(target.root / "a.log") as log:
            assert await log.read() == "line\n"
        with pytest.raises(asyncssh.SFTPPermissionDenied):
            await sftp.open(target.root / "closed.log")
        assert (target.logins, target.open_connections) == (1, 1)


async def test_sshd_checks_a_password(serve):
    server = serve(Sshd(password="open sesame"))
    async with ssh(server, client_keys=None, password="open sesame"):
        assert server.logins == 1
    with pytest.raises(asyncssh.PermissionDenied):
        await ssh(server, client_keys=None, password="wrong")


async def test_a_changed_host_key_ends_connections_and_trust(sshd):
    trusted = sshd.known_hosts.encode()
    async with ssh(sshd) as connection:
        sshd.change_host_key()
        await connection.wait_closed()
    with pytest.raises(asyncssh.HostKeyNotVerifiable):
        await ssh(sshd, known_hosts=trusted)
    async with ssh(sshd) as connection:
        assert connection.get_server_host_key().get_fingerprint() == sshd.fingerprint


async def test_couchdb_keeps_its_data_and_serves_https(serve, certificates):
    server = serve(CouchDB(tls=certificates))
    server.request("PUT", "/kept")
    server.restart()
    async with aiohttp.ClientSession() as http:
        reply = await http.get(f"{server.tls_url}/kept", ssl=certificates.client_context())
        assert (await reply.json())["db_name"] == "kept"
    assert addresses_in_use(server) == {"127.0.0.1"}


async def test_prometheus_reports_a_target_that_is_down(serve, mosquitto):
    server = serve(Prometheus({"broker": [mosquitto.port]}))
    [series] = await eventually(lambda: server.query("up"))
    assert (series["metric"]["job"], series["value"][1]) == ("broker", "0")


async def test_the_database_fixture_reads_alike_on_both(db):
    assert (await db.count(), await db.rows()) == (0, [])
    await db.execute(f"CREATE TABLE {db.table} (n int, v double precision[], t text[])")
    await db.execute(f"INSERT INTO {db.table} VALUES (2, NULL, NULL), (1, ARRAY[0.1], ARRAY['a'])")
    assert await db.count() == 2
    assert await db.rows(order_by="n") == [
        {"n": 1, "v": [0.1], "t": ["a"]},
        {"n": 2, "v": None, "t": None},
    ]
    await db.drop_tables()
    assert await db.columns() == {}
