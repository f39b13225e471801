"""The examples of the writer's pages, with the pages' own routes, commands, messages and queries.

Those that set only variables and run `parse` are in tests/contract/test_mapping_manual.py.
"""

import asyncio
import os
import re
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest

from headrace.settings import Environment
from headrace.settings.routes import load_routes, read_routes
from headrace_sandbox.servers import Mosquitto
from headrace_sandbox.traffic.publisher import publish
from headrace_writer.settings import WriterSettings
from tests.support import eventually
from tests.writer.test_recipes import RECIPES, Recipe, shown

DOCS = Path(__file__).parents[2] / "docs"
URLS = {"WRITER_MQTT_URL": "mqtt://localhost", "WRITER_DB_URL": "postgresql://localhost/plant"}


def section(heading, page="writer.md"):
    text = (DOCS / page).read_text()
    return re.search(rf"^#+ {heading}\n(.*?)(?=^##+ |\Z)", text, re.DOTALL | re.MULTILINE)[1]


def blocks(kind, text):
    return re.findall(rf"```{kind}\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def shell(tmp_path):
    """Runs a block of commands in a folder of its own, with a routes file if one is given."""

    def run(commands, routes=None, **variables):
        env = {"PATH": f"{sysconfig.get_path('scripts')}:{os.defpath}", "HOME": str(tmp_path)}
        if routes:
            (tmp_path / "routes.toml").write_text(routes)
            env["WRITER_ROUTES_FILE"] = "routes.toml"
        options = {"env": env | variables, "cwd": tmp_path, "capture_output": True, "text": True}
        result = subprocess.run(["sh", "-ec", commands], check=False, **options)
        assert result.returncode == 0, result.stderr
        return result

    return run


@pytest.mark.parametrize("page", ["writer.md", "routes.md", "mapping.md"])
def test_each_routes_file_is_valid(page):
    files = blocks("toml", (DOCS / page).read_text())
    assert files
    for text in files:
        routes = read_routes(Environment(URLS | {"WRITER_ROUTES": text}), WriterSettings)
        names = [each.route for each in load_routes(routes, WriterSettings)]
        assert names == re.findall(r"^\[(\w+)\]", text, re.MULTILINE)


@pytest.mark.parametrize("heading", ["Choose the columns", "Leave messages out"])
def test_parse_prints_what_the_page_shows(heading, shell):
    all_routes = "\n".join(blocks("toml", (DOCS / "writer.md").read_text()))
    [command], [output] = (blocks(kind, section(heading)) for kind in ("sh", "text"))
    result = shell(command, all_routes)
    assert result.stdout + result.stderr == output


def test_parse_names_a_sparkplug_alias_by_the_birth_before_it(shell, tmp_path):
    _, birth, data = (payload for _, payload in RECIPES["Sparkplug B"].messages)
    (tmp_path / "birth.bin").write_bytes(birth)
    (tmp_path / "data.bin").write_bytes(data)
    [commands] = blocks("sh", section("Trying samples", "sparkplug.md"))
    _capture, parse = commands.split("\n", 1)
    result = shell(parse)
    assert '"metric":"Celsius","value":181.5' in result.stdout.splitlines()[-1]
    assert result.stderr == "4 rows, 0 rejected, 0 skipped\n"


async def test_the_first_result(pg, daemon, serve, shell, tmp_path):
    broker = serve(Mosquitto())  # of its own, for `suggest` listens to every topic
    _install, commands = blocks("sh", section("A first result"))
    suggest, run = commands.splitlines()
    assert run == "WRITER_ROUTES_FILE=routes.toml headrace-writer run"

    async def send():
        messages = [(f"sensors/room{n}", b'{"celsius": 21.5}') for n in range(3)]
        await asyncio.to_thread(publish, broker.url, messages)

    briefly = suggest.replace("suggest", "suggest --for 2s")
    suggesting = asyncio.create_task(asyncio.to_thread(shell, briefly, WRITER_MQTT_URL=broker.url))
    while not suggesting.done():
        await send()
        await asyncio.wait([suggesting], timeout=0.1)
    await suggesting

    suggested = (tmp_path / "routes.toml").read_text()
    assert list(tomllib.loads(suggested)) == ["sensors"]
    routes = suggested.replace("[sensors]", f"[{pg.table}]")  # the database is shared
    writer = daemon("writer", mqtt_url=broker.url, db_url=pg.url, routes=routes)
    await writer.start()
    await writer.wait_ready()
    await send()
    await eventually(pg.count, 3, interval=0.2)
    [query] = blocks("sql", section("A first result"))
    rows = await pg.fetch(query.replace("sensors", pg.table))
    assert [row["celsius"] for row in rows] == [21.5] * 3


async def test_the_common_tasks_on_real_servers(db, daemon, serve, shell):
    broker = serve(Mosquitto())  # of its own, for the topics are not the test's to choose
    tables = {name: f"{db.table}_{name}" for name in ("readings", "climate", "meters", "plant")}
    readings = Recipe.of(section("Store every value").rpartition("```sql")[0])
    [climate] = blocks("toml", section("Choose the columns"))
    [meters] = blocks("toml", section("Use a table that you already have"))
    plant = RECIPES["Sparkplug B"]
    routes = (
        f'{readings.route}table = "{tables["readings"]}"\n'
        + meters.replace("billing.meter_readings", tables["meters"])
        + f'{plant.route}table = "{tables["plant"]}"\n'
        + f'{climate}table = "{tables["climate"]}"\n'
    )
    await db.execute(
        f"CREATE TABLE {tables['meters']} (read_at timestamptz, meter text, kwh numeric(9, 2),"
        " PRIMARY KEY (read_at, meter))"
    )
    writer = daemon("writer", mqtt_url=broker.url, db_url=db.url, routes=routes)
    await writer.start()
    await writer.wait_ready()
    samples = re.findall(r"^\{.*", blocks("sh", section("Choose the columns"))[0], re.MULTILINE)
    messages = [
        *readings.messages,
        *plant.messages,
        *(("home/hall/climate", each.encode()) for each in samples),
        ("meters/m1", b'{"time": "2026-07-01T08:00:00Z", "kwh": 12.25}'),
    ]
    await asyncio.to_thread(publish, broker.url, messages)
    counts = {"readings": 3, "climate": 1, "climate_rejects": 1, "meters": 1, "plant": 6}
    for name, count in counts.items():
        await eventually(lambda name=name: db.count(f"{db.table}_{name}"), count, interval=0.2)

    async def ask(query):
        query = re.sub(r"(FROM|ON) (\w+)", lambda found: f"{found[1]} {tables[found[2]]}", query)
        return [[*map(shown, row.values())] for row in await db.fetch(query)]

    assert await ask(readings.query) == readings.result[1:]
    if not db.is_crate:
        await ask(blocks("sql", section("Store every value"))[-1])  # the index

    latest, online = blocks("sql", (DOCS / "sparkplug.md").read_text())
    assert (await ask(latest))[0][1:] == ["Celsius", "181.5", ""]
    if db.is_crate:
        online = online.replace("tags->>'received'", "tags['received']::text")
    assert await ask(online) == [["1"]]

    replaying = section("Replaying rejects")
    mended = routes + re.search(r"add `(.*?)` to the route", replaying)[1]
    await asyncio.to_thread(shell, blocks("sh", replaying)[0], mended, WRITER_DB_URL=db.url)
    rows = await db.rows(tables["climate"], order_by='"time"')
    assert [(row["room"], row["celsius"]) for row in rows] == [("hall", 21.5), ("hall", None)]
    assert await db.count(f"{tables['climate']}_rejects") == 0
