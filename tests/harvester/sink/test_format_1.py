"""Tables that commit 42d2fbc wrote: with a rotated, a gzipped and a provisional file."""

import os
import shutil
from pathlib import Path
from string import Template

import pytest

from headrace_sandbox.traffic import logs
from tests.harvester.support import messages, more_polls, numbered, once, write

FIXTURE = Path(__file__).parents[2] / "fixtures/harvester"
TIMES = {"app.log.2.gz": 1_700_000_000, "app.log.1": 1_700_000_100, "app.log": 1_700_000_200}
LOADED = numbered(0, 13)


@pytest.fixture(autouse=True)
async def stored(db, sshd):
    for name, modified in TIMES.items():
        shutil.copyfile(FIXTURE / f"logs/{name}.stored", sshd.root / name)
        os.utime(sshd.root / name, (modified, modified))
    script = Template((FIXTURE / ("cratedb.sql" if db.is_crate else "postgres.sql")).read_text())
    names = {"table": db.table, "root": sshd.root, "host": f"127.0.0.1:{sshd.port}"}
    for statement in script.substitute(names).split(";\n\n"):
        await db.execute(statement)


async def test_an_upgrade_opens_no_file(harvester, db, sshd):
    follower = await harvester(db).start()
    await more_polls(follower, sshd, 3)
    assert await follower.metric("headrace_files_tracked") == 3
    assert await follower.metric("headrace_bytes_read_total") == 0
    assert await messages(db) == sorted([*LOADED, "half a"])


@pytest.mark.parametrize("glob", ["app.log*", "app.log"])
async def test_the_files_grow_and_rotate_after_an_upgrade(harvester, db, sshd, glob):
    log, follower = sshd.root / "app.log", harvester(db, sources=sshd.source(glob))
    lines = [*LOADED, "half a line"]
    write(log, [" line"])
    for _ in range(2):
        logs.rotate(log)
        lines += write(log, numbered(len(lines), 2))
        await once(follower)
        assert await messages(db) == sorted(lines)
    assert await db.count(f"{db.table}_rejects") == 1
    assert {row["version"] for row in await db.rows(f"{db.table}_files")} == {2}


async def test_a_newer_format_is_refused_and_left_untouched(harvester, db, sshd):
    ledger, follower = f"{db.table}_files", harvester(db)
    await db.refresh(ledger)
    await db.execute(f"UPDATE {ledger} SET version = 3 WHERE slot = 2")
    write(sshd.root / "app.log", [" line"])
    before = await db.rows(ledger, order_by="slot"), await messages(db)
    for command in ("run", "check", "files", "replay"):
        result = await follower.run(command)
        message = f"{ledger} has the format 3, and this release reads up to 2"
        assert (result.code, message in result.output) == (1, True), command
    assert (await db.rows(ledger, order_by="slot"), await messages(db)) == before
