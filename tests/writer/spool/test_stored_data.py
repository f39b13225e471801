"""Carrying on from what commit 42d2fbc wrote, and keeping away from what a later one writes.

The fixture's spool holds the messages 0 to 9 and a bad one. Its tables have 0 to 4 and that reject
already, as after a crash between a commit and the trimming of the spool.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import aiomqtt
import pytest

from headrace_sandbox.servers import Mosquitto
from headrace_sandbox.traffic.publisher import publish

FIXTURES = Path(__file__).parents[2] / "fixtures/writer"
COLUMNS = {
    "time": {"type": "timestamp", "from": "@received"},
    "device": {"type": "text", "from": "@topic.1"},
    "n": "int",
}


def released_spool(writer, table):
    folder = writer.home / ".local/state/headrace"
    folder.mkdir(parents=True)
    return Path(shutil.copy(FIXTURES / "format-1.spool", folder / f"headrace-writer-{table}.spool"))


@pytest.mark.parametrize("with_schema", [False, True])
async def test_an_upgrade_keeps_its_spool_its_session_and_its_tables(
    db, serve, writer_for, with_schema
):
    script = (FIXTURES / ("cratedb.sql" if db.is_crate else "postgres.sql")).read_text()
    for statement in script.replace("released_readings", db.table).split(";")[:-1]:
        await db.execute(statement)
    broker = serve(Mosquitto())
    session = {"identifier": f"headrace-writer-{db.table}", "clean_session": False}
    async with aiomqtt.Client("127.0.0.1", broker.port, **session) as released:
        await released.subscribe("plant/#", qos=1)
    publish(broker.url, [("plant/press", b'{"n": %d}' % n) for n in range(10, 15)])
    schema = ("doc." if db.is_crate else "public.") * with_schema
    writer = writer_for(db, broker, mqtt_topics="plant/#", columns=COLUMNS, table=schema + db.table)
    spool = released_spool(writer, db.table)

    assert (await writer.run("check")).code == 0
    assert spool.read_bytes() == (FIXTURES / "format-1.spool").read_bytes()
    assert (await writer.run("run", "--once")).code == 0
    publish(broker.url, [("plant/press", b'{"n": 15}')])
    assert (await writer.run("run", "--once")).code == 0
    assert sorted(row["n"] for row in await db.rows()) == list(range(16))
    assert await db.count(f"{db.table}_rejects") == 1
    assert list(spool.parent.glob("*.spool")) == [spool]


async def test_a_released_spool_of_another_table_is_reported(pg, writer_for):
    writer = writer_for(pg)
    spool = released_spool(writer, "before")
    checked = await writer.run("check")
    assert checked.code == 1
    assert f"{spool}, which holds 11 messages for the table before," in checked.stdout


@pytest.mark.parametrize("suffix", [".spool", ".owner"])
async def test_a_newer_format_is_refused_by_name_and_left_untouched(pg, writer_for, suffix):
    writer = writer_for(pg)
    newer = released_spool(writer, pg.table).with_suffix(suffix)
    if suffix == ".owner":
        newer.write_text('{"format": 2}')
    else:
        with closing(sqlite3.connect(newer)) as spool:
            spool.execute("PRAGMA user_version = 2")
    before = {each: each.read_bytes() for each in newer.parent.iterdir()}
    for result in (await writer.run("check"), await writer.run("run", "--once")):
        assert result.code == 1
        assert f"{newer} has format 2, and this writer reads 1: " in result.output
    assert {each: each.read_bytes() for each in newer.parent.iterdir()} == before
