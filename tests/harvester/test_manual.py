"""The harvester's page of the manual, followed from top to bottom on real servers."""

import asyncio
import os
import re
import shutil
import sysconfig
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

from headrace_sandbox.ports import HOST
from headrace_sandbox.servers import Sshd
from tests.support.database import Database

DOCS = Path(__file__).parents[2] / "docs"
FIRST_RESULT, TASKS = (DOCS / "harvester.md").read_text().split("\n## ")[1:3]
ROUTES = "\n".join(re.findall(r"```toml\n(.*?)```", TASKS, re.DOTALL))
PARSED = dict(re.findall(r"```sh\n([^`]*)```\n\n```text\n([^`]*)```", TASKS))

# Its year lies ahead, so that the page's `keep` never removes it.
REQUEST = '192.0.2.7 - - [01/Jul/2126:10:00:04 +0200] "GET / HTTP/1.1" 200 512 "-" "curl/8.5.0"\n'
LOGS = {
    "nginx/access.log": REQUEST,
    "auth.log": "Jul  1 10:00:04 web1 sshd[812]: Accepted publickey for logs\n",
    "jobs/nightly/export.log": "wanted\n",
    "jobs/nightly/debug-export.log": "excluded by its name\n",
    "jobs/tmp/export.log": "excluded by its folder\n",
    "audit.log": "audited\n",
    "shop.log": "2026-07-01T08:00:04Z ERROR Failed\n  at pay\n2026-07-01T08:00:05Z info Again\n",
    "signups.log": "ann@shop.example has token=f00d\n",
    "api.log": "called\n",
}


def blocks(language, text):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


async def shell(script, home):
    """What it prints. Every command must succeed."""
    process = await asyncio.create_subprocess_exec(
        *("bash", "-ec", script),
        cwd=home,
        env={"PATH": f"{sysconfig.get_path('scripts')}:{os.defpath}", "HOME": home},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    output = b"".join(await process.communicate()).decode()
    assert process.returncode == 0, output
    return output


@dataclass
class Reader:
    """Someone at a shell, who puts their own servers in place of the page's."""

    home: Path
    db: Database
    names: dict[str, str]

    def own(self, text):
        return re.sub("|".join(map(re.escape, self.names)), lambda name: self.names[name[0]], text)

    async def type(self, *commands):
        script = re.sub(r"(?m)harvester run$", "harvester run --once", "".join(commands))
        await shell(self.own(script), self.home)

    async def column(self, table, name):
        return [row[name] for row in await self.db.rows(table, order_by=name)]


@pytest.fixture
async def reader(tmp_path, pg, sshd, serve):
    hosts = {"web1": sshd} | {n: serve(Sshd(client_key=sshd.client_key)) for n in ("web2", "db1")}
    for host in hosts.values():
        for name, text in LOGS.items():
            (path := host.root / "var/log" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    (tmp_path / ".ssh").mkdir()
    shutil.copy(sshd.client_key, tmp_path / ".ssh/id_ed25519")
    await pg.execute(f"CREATE DATABASE {pg.table}")
    db = Database(f"{pg.url.rpartition('/')[0]}/{pg.table}")
    names = {f"sftp://logs@{name}/var/log": f"{host.url}/var/log" for name, host in hosts.items()}
    names |= {
        "/var/log": f"{sshd.root}/var/log",
        "--host web1": f"--host {HOST}:{sshd.port}",
        "logs@bastion": hosts["web2"].address,
        "/run/secrets/db1": str(sshd.client_key),
        "postgresql://headrace@localhost/logs": db.url,
    }
    (tmp_path / ".ssh/known_hosts").write_text("".join(h.known_hosts for h in hosts.values()))
    yield Reader(tmp_path, db, names)
    await pg.execute(f"DROP DATABASE {pg.table} WITH (FORCE)")


async def test_a_first_result(reader):
    (reader.home / ".ssh/known_hosts").unlink()
    _install, *steps = blocks("sh", FIRST_RESULT)
    [query] = blocks("sql", FIRST_RESULT)

    await reader.type(*steps)

    [row] = await reader.db.fetch(query)
    assert (row["source_path"], row["count"]) == (reader.own("/var/log/nginx/access.log"), 1)
    assert await reader.column("nginx_access", "status") == [200]


async def test_the_common_tasks(reader):
    _install, connect, *_ = blocks("sh", FIRST_RESULT)
    check, *tasks = (each for each in blocks("sh", TASKS) if each not in PARSED)
    (reader.home / "routes.toml").write_text(reader.own(ROUTES))

    await reader.type(connect, check, "headrace-harvester run\n", *tasks)

    counts = {name: await reader.db.count(name) for name in tomllib.loads(ROUTES)}
    on_two_hosts = ("nginx_access", "audit", "api")
    assert counts == {name: 2 if name in on_two_hosts else 1 for name in counts}
    assert await reader.column("jobs", "message") == ["wanted"]
    assert await reader.column("shop", "message") == ["Failed\n  at pay"]
    assert await reader.column("shop_rejects", "reason") == ["no_match"]
    assert await reader.column("signups", "message") == ["masked@email.invalid has token=***"]
    assert await reader.column("api", "site") == ["berlin", "paris"]


@pytest.mark.parametrize("command", PARSED, ids=range(len(PARSED)))
async def test_parse_prints_what_the_page_shows(tmp_path, command):
    (tmp_path / "routes.toml").write_text(ROUTES)
    script = f"export HARVESTER_ROUTES_FILE=routes.toml\n{command}"
    assert await shell(script, tmp_path) == PARSED[command]


def test_the_route_for_a_container_skips_stderr_and_renames_the_stream(parse):
    [route] = blocks("toml", (DOCS / "containers.md").read_text())
    lines = f"stdout F {REQUEST}", "stderr F [error] 29#29: open() failed\n"
    result = parse("".join(f"2026-07-01T08:00:04Z {line}" for line in lines), routes=route)
    assert [(row["pipe"], "stream" in row) for row in result.rows] == [("stdout", False)]
    assert result.stderr == "1 rows, 0 rejects, 1 skipped\n"
