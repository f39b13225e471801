"""Real servers write the logs, which are rotated while requests go on."""

import asyncio
import base64
import gzip
from datetime import UTC, datetime, timedelta

import pytest

from headrace_sandbox.servers import Apache, Nginx
from tests.harvester.support import once
from tests.support import eventually

pytestmark = pytest.mark.servers

NGINX = """log_format  main  '$remote_addr:$remote_port - $remote_user [$time_local] "$request" '
        '$status $body_bytes_sent "$http_user_agent" '  # as usual
        'seq=${http_x_seq} rt=$request_time ua=$upstream_addr us=$upstream_status'
        "\\t$upstream_response_time";"""
NGINX_JSON = """log_format main escape=json '{"t":$msec,"user":"$remote_user","r":"$request",'
    '"s":$status,"agent":"$http_user_agent","seq":"$http_x_seq","us":"$upstream_status",'
    '"ut":"$upstream_response_time"}';"""
APACHE = r"""LogFormat "%v:%p %h %l %u [%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t] \"%r\" %>s %O \
    \"%!404{User-Agent}i\" %D\t%{X-Seq}i" main"""
AGENTS = ["curl/8.5.0", 'a "quoted" 200 \\x22 back\\slash', "Zoë's 日本 browser", "tab\there", None]
# Each path's status, and those of the servers that nginx asked.
PATHS = {"/": (200, None), "/absent": (404, None)}
UPSTREAMS = {"/retried": (200, [502, 200]), "/redirected": (200, [502, 502, 200])}


async def request(server, seq, path):
    agent, user = AGENTS[seq % len(AGENTS)], base64.b64encode(b"Ann Lee:secret").decode()
    lines = [f"GET {path}?seq={seq} HTTP/1.0", f"X-Seq: {seq}"]
    lines += [f"User-Agent: {agent}"] * bool(agent) + [f"Authorization: Basic {user}"] * (seq % 2)
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    writer.write("\r\n".join([*lines, "", ""]).encode())
    await reader.read()
    writer.close()


async def serve_and_rotate(server, paths, count, loaded):
    """Four clients ask without a pause. The log is rotated as logrotate's `delaycompress` does."""
    sent, is_rotating = [], True

    async def client():
        while is_rotating:
            sent.append(path := paths[len(sent) % len(paths)])
            await request(server, len(sent) - 1, path)

    def lines():
        return server.access_log.read_bytes().count(b"\n") if server.access_log.exists() else 0

    async with asyncio.TaskGroup() as clients:
        for _ in range(4):
            clients.create_task(client())
        await eventually(loaded, lambda rows: rows > 0)
        for generation in range(3):
            await eventually(lines, lambda found: found >= count)
            if generation < 2:
                if generation:
                    server.logs.joinpath("access.log.1").rename(server.logs / "access.log.2")
                server.access_log.rename(server.logs / "access.log.1")
                server.reopen_logs()
        is_rotating = False
    oldest = server.logs / "access.log.2"
    await eventually(
        lambda: sum(each.read_bytes().count(b"\n") for each in server.logs.glob("access.log*")),
        len(sent),
    )
    oldest.with_suffix(".2.gz").write_bytes(gzip.compress(oldest.read_bytes()))
    oldest.unlink()
    return sent


@pytest.fixture
def load(db, harvester, sshd, serve, size):
    """Gives the paths that were asked for, and the rows, both in the order of the requests."""

    async def run(kind, log_format, paths, seq):
        (logs := sshd.root / "web").mkdir()
        logs.chmod(0o777)
        server, start = serve(kind(log_format, logs)), datetime.now(UTC)
        name = kind.__name__.lower()
        settings = {"format": name, "pattern": log_format, "columns": {seq: "int"}}
        daemon = harvester(db, sources=sshd.source("web/access.log*"), **settings)
        await daemon.start()
        await daemon.wait_ready()
        sent = await serve_and_rotate(server, list(paths), size(300, 20_000), db.count)
        await eventually(db.count, lambda count: count >= len(sent))
        await daemon.terminate()
        await once(daemon)
        rows = await db.rows(order_by=seq)
        assert [row[seq] for row in rows] == list(range(len(sent)))
        assert await db.count(f"{db.table}_rejects") == 0
        earliest, latest = start - timedelta(seconds=1), datetime.now(UTC)
        assert all(earliest <= row["timestamp"] <= latest for row in rows)
        return sent, rows

    return run


@pytest.mark.parametrize("log_format", [NGINX, NGINX_JSON], ids=["default", "json"])
async def test_nginx(load, log_format):
    answers = PATHS | UPSTREAMS
    sent, rows = await load(Nginx, log_format, answers, "http_x_seq")
    for seq, (path, row) in enumerate(zip(sent, rows, strict=True)):
        assert row["request"] == f"GET {path}?seq={seq} HTTP/1.0"
        assert (row["status"], row["upstream_status"]) == answers[path]
        assert len(row["upstream_response_time"] or ()) == len(answers[path][1] or ())
        assert row["http_user_agent"] == AGENTS[seq % len(AGENTS)]
        assert row["remote_user"] == ("Ann Lee" if seq % 2 else None)


async def test_apache(load):
    sent, rows = await load(Apache, APACHE, PATHS, "x_seq")
    for seq, (path, row) in enumerate(zip(sent, rows, strict=True)):
        assert (row["method"], row["path"]) == ("GET", f"{path}?seq={seq}")
        assert (row["vhost"], row["remote_addr"]) == ("localhost", "127.0.0.1")
        assert row["status"] == PATHS[path][0]
        assert row["user_agent"] == (AGENTS[seq % len(AGENTS)] if path == "/" else None)
        assert row["bytes"] > 0
