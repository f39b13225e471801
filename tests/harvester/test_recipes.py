"""The recipes of the manual, on its samples and on the logs of real servers."""

import asyncio
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import asyncpg
import pytest

from headrace_sandbox.maven import class_path
from headrace_sandbox.packages import installed
from headrace_sandbox.ports import HOST
from headrace_sandbox.servers import Apache, HAProxy, MySQL, Nginx, Postgres
from tests.harvester.support import once
from tests.support import eventually

PAGE = Path(__file__).parents[2] / "docs/harvester-recipes.md"


class Recipe(NamedTuple):
    sample: str
    route: str
    query: str
    result: str


def _recipes():
    for section in PAGE.read_text().split("\n## ")[1:]:
        recipe = Recipe(*re.findall(r"```\w+\n(.*?)```", section, re.DOTALL))
        [name] = tomllib.loads(recipe.route)
        yield name, recipe


RECIPES = dict(_recipes())


@pytest.fixture
def load(harvester, sshd):
    """Puts each log where its recipe looks for it, and loads them all without a reject."""

    async def run(db, **logs):
        routes = ""
        for name, log in logs.items():
            source, glob = re.search(r'(sftp://[^/]+/([^"]+))', RECIPES[name].route).groups()
            (path := sshd.root / name / glob.replace("*", "x")).parent.mkdir(parents=True)
            path.write_text(log)
            route = RECIPES[name].route.replace(source, sshd.source(f"{name}/{glob}"))
            routes += route.replace(f"[{name}]\n", f'[{name}]\ntable = "{db.table}_{name}"\n')
        await once(harvester(db, routes=routes))
        for name in logs:
            assert await db.rows(f"{db.table}_{name}_rejects") == []
        return [await db.rows(f"{db.table}_{name}", order_by="source_offset") for name in logs]

    return run


def fields(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def directive(name):
    """The recipe's log format, under the name that the sandbox's servers use."""
    return tomllib.loads(RECIPES[name].route)[name]["pattern"].replace("timed", "main")


async def ask(port, request):
    reader, writer = await asyncio.open_connection(HOST, port)
    writer.write(request + b"\r\n\r\n")
    await reader.read()
    writer.close()


async def test_each_query_gives_the_result_on_the_page(load, db):
    await load(db, **{name: recipe.sample for name, recipe in RECIPES.items()})
    for name, recipe in RECIPES.items():
        rows = await db.fetch(recipe.query.replace(f"FROM {name}", f"FROM {db.table}_{name}"))
        lines = [" | ".join("NULL" if v is None else str(v) for v in r.values()) for r in rows]
        assert lines == recipe.result.splitlines(), name


async def test_postgresqls_own_logs(load, pg, serve):
    logging = {"logging_collector": "on", "log_destination": "stderr,csvlog"}
    logging |= {"log_min_duration_statement": 0, "log_line_prefix": "%m [%p] %q%u@%d "}
    server = serve(Postgres(settings=logging | {"log_timezone": "UTC"}))
    slow, wrong = "SELECT 'a,\"b\"\n2027-01-01 c'", "SELECT 1 / 0"
    connection = await asyncpg.connect(server.url)
    await connection.execute(slow)
    with pytest.raises(asyncpg.DivisionByZeroError):
        await connection.execute(wrong)
    await connection.close()

    def log(suffix):
        return "".join(each.read_text() for each in server.folder.glob(f"data/log/*.{suffix}"))

    await eventually(lambda: wrong in log("log") and wrong in log("csv"))
    plain, csv = await load(pg, postgres=log("log"), postgres_csv=log("csv"))
    ours = [row for row in plain if row["user_name"] == "postgres" and row["level"] != "FATAL"]
    assert fields(ours, "level", "message") == [
        ("LOG", "statement: " + slow.replace("\n", "\n\t")),
        ("ERROR", "division by zero"),
        ("STATEMENT", wrong),
    ]
    assert ours[0]["duration_ms"] > 0
    assert sum(row["message"].endswith(slow) for row in csv) == 1
    assert ("22012", wrong) in fields(csv, "sql_state_code", "query")


async def test_pythons_own_tracebacks(load, pg):
    program = """if True:
        import logging
        logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s %(message)s")
        logging.warning("two\\nlines")
        try:
            try:
                {}["key"]
            except KeyError:
                1 / 0
        except ArithmeticError:
            logging.getLogger("shop.jobs").exception("Export failed")
    """
    log = subprocess.check_output(
        [sys.executable, "-c", program], stderr=subprocess.STDOUT, text=True
    )
    [rows] = await load(pg, python=log)
    assert fields(rows, "logger", "message", "error") == [
        ("root", "two\nlines", None),
        ("shop.jobs", "Export failed", "ZeroDivisionError: division by zero"),
    ]
    assert rows[1]["traceback"] == log[log.index("Traceback") :].rstrip()


@pytest.mark.servers
async def test_log4js_own_stack_traces(load, pg, tmp_path):
    (tmp_path / "log4j2.properties").write_text(
        "appender.out.type = Console\nappender.out.name = out\n"
        "appender.out.layout.type = PatternLayout\n"
        "appender.out.layout.pattern = %d{ISO8601} %-5p [%t] %c - %m%n\n"
        "rootLogger.level = info\nrootLogger.appenderRef.out.ref = out\n"
    )
    (tmp_path / "Shop.java").write_text("""void main() {
        var log = org.apache.logging.log4j.LogManager.getLogger("shop.Checkout");
        log.info("Started - [1] of 2");
        log.error("Payment failed", new IllegalStateException("no card", new Error("deep")));
    }""")
    jars = class_path("org.apache.logging.log4j:log4j-core:2.25.3")
    command = [installed("java") / "lib/jvm/bin/java", "-cp", f"{jars}:.", "Shop.java"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    [rows] = await load(pg, java=log)
    assert fields(rows, "level", "thread", "logger", "message", "trace") == [
        ("INFO", "main", "shop.Checkout", "Started - [1] of 2", None),
        ("ERROR", "main", "shop.Checkout", "Payment failed", log.split("\n", 2)[2].rstrip()),
    ]


@pytest.mark.servers
async def test_the_own_logs_of_nginx_apache_and_haproxy(load, pg, serve):
    nginx, apache = serve(Nginx(directive("nginx_access"))), serve(Apache(directive("apache")))
    haproxy = serve(HAProxy(nginx.port))
    await ask(haproxy.port, b"GET /retried HTTP/1.0\r\nHost: shop.example")
    await ask(haproxy.port, b"\x16\x03junk")
    await ask(haproxy.tcp_port, b"GET /nothing HTTP/1.0")
    await ask(apache.port, b'GET /a"b HTTP/1.0')
    await eventually(lambda: haproxy.log.count(f" {HOST}:"), 3)
    nginx.stop()
    apache.stop()
    access, errors, served, proxied = await load(
        pg,
        nginx_access=nginx.access_log.read_text(),
        nginx_error=nginx.error_log.read_text(),
        apache=apache.access_log.read_text(),
        haproxy=haproxy.log,
    )
    assert [row["status"] for row in access] == [200, 404]
    assert len(access[0]["upstream_response_time"]) == 2
    assert [(row["client"], row["message"].split()[0]) for row in errors if row["connection"]] == [
        (HOST, "connect()"),
        (HOST, "open()"),
    ]
    assert fields(served, "path", "status") == [('/a"b', 404)]
    requests = [row for row in proxied if row["timestamp"]]
    assert set(fields(requests, "frontend", "status", "headers", "request")) == {
        ("web", 200, "{shop.example}", "GET /retried HTTP/1.0"),
        ("web", 400, None, "<BADREQ>"),
        ("sql", None, None, None),
    }


@pytest.mark.servers
async def test_mysqls_own_slow_log(load, pg, serve):
    query = "SELECT SLEEP(0.2),\n  2;"
    server = serve(MySQL())
    server.sql(f"CREATE DATABASE shop; USE shop; {query}")
    server.stop()
    log = server.slow_log.read_text()
    [rows] = await load(pg, mysql_slow=log * 2)  # with the banner of a restart in the middle
    assert len(rows) == log.count("# Time: ") * 2
    slow = [row for row in rows if row["query"] == query]
    assert [(row["seconds"] >= 0.2, row["rows_sent"]) for row in slow] == [(True, 1)] * 2
