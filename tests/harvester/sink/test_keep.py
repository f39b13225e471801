"""`KEEP`, through the commands."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.harvester.support import messages, once, summaries, write
from tests.support import eventually

TIMED = {
    "format": "regex",
    "pattern": r"^(?<time>\d\S+) (?<message>.*)",
    "columns": {"time": "timestamp"},
}


def line(days_ago, message):
    return f"{(datetime.now(UTC) - timedelta(days=days_ago)).isoformat()} {message}"


async def test_old_rows_and_rejects_go_and_nothing_loads_again(harvester, db, sshd):
    write(sshd.root / "app.log", [line(90, "old"), "bad", line(1, "new")])
    follower, rejects = harvester(db, **TIMED), f"{db.table}_rejects"
    await once(follower)
    await db.refresh(rejects)
    await db.execute(f"UPDATE {rejects} SET rejected_at = '2020-01-01'")
    write(sshd.root / "app.log", ["worse"])
    shown = (await follower.run("check", keep="30d")).stdout
    assert re.findall(r"(?m)^ok    KEEP: (.*) is before", shown) == [
        "would remove 1 rows whose time",
        "would remove 1 rejects whose rejected_at",
    ]
    assert await db.count() == 2
    await once(follower, keep="30d")
    assert await messages(db) == ["new"]
    assert [row["payload"] for row in await db.rows(rejects)] == ["worse"]
    await once(follower, keep="1h")
    assert await db.count() == 0
    assert summaries(await once(follower)) == ["0 received, 0 written, 0 rejected, 0 skipped"]
    assert (await follower.run("check")).code == 0


async def test_a_daemon_removes_rows_as_they_age_also_a_provisional_one(harvester, db, sshd):
    follower = await harvester(db, keep="2s", **TIMED).start()
    log = sshd.root / "app.log"
    log.write_text(f"{line(-1, 'stays')}\n{line(0, 'half')}")
    await eventually(lambda: follower.metric("headrace_records_aged_out_total", kind="rows"), 1)
    write(log, [" and whole", line(-1, "stays too")])
    await eventually(lambda: messages(db), ["stays", "stays too"])
    await follower.wait_ready()
    assert await db.count(f"{db.table}_rejects") == 0


async def test_a_moved_table_that_keep_has_emptied_is_not_foreign(harvester, db, sshd):
    write(sshd.root / "app.log", [line(90, "old")])
    follower, moved = harvester(db, keep="30d", **TIMED), f"{db.table}_moved"
    await once(follower)
    for suffix in ("", "_files", "_rejects"):
        await db.execute(f"ALTER TABLE {db.table}{suffix} RENAME TO {moved}{suffix}")
    write(sshd.root / "app.log", [line(1, "new")])
    assert (await follower.run("check", table=moved, keep=None)).code == 1
    assert "If it was not KEEP that removed them" in (await once(follower, table=moved)).stderr
    assert [row["message"] for row in await db.rows(moved)] == ["new"]


async def test_cratedb_drops_whole_partitions(harvester, db, sshd):
    if not db.is_crate:
        pytest.skip("only CrateDB's partitions are dropped")
    await db.execute(f"""
        CREATE TABLE {db.table} (
            time timestamptz, message text, source_host text, source_path text, source_file text,
            source_offset bigint, month timestamptz GENERATED ALWAYS AS date_trunc('month', time),
            PRIMARY KEY (source_file, source_offset, month)
        ) CLUSTERED INTO 1 SHARDS PARTITIONED BY (month)
    """)
    write(sshd.root / "app.log", [line(200, "older"), line(100, "old"), line(1, "new")])
    await once(harvester(db, keep="30d", **TIMED))
    assert await messages(db) == ["new"]
    partitions = "SELECT 1 FROM information_schema.table_partitions WHERE table_name = $1"
    assert len(await db.fetch(partitions, db.table)) == 1


async def test_rows_load_though_none_may_be_removed(harvester, pg, sshd, name):
    await once(harvester(pg, **TIMED))
    await pg.execute(f"""
        CREATE ROLE {name} LOGIN PASSWORD 'sesame'; GRANT SELECT, INSERT ON {pg.table} TO {name};
        GRANT ALL ON {pg.table}_files, {pg.table}_rejects TO {name}
    """)
    write(sshd.root / "app.log", [line(90, "old")])
    follower = harvester(pg, keep="30d", db_user=name, db_password="sesame", **TIMED)
    result = await follower.run("run", "--once")
    assert (result.code, await messages(pg)) == (1, ["old"])
    assert result.stderr.splitlines()[-1] == (
        f"error: KEEP cannot remove the old rows of {pg.table}: "
        f"permission denied for table {pg.table}"
    )
    failure = f"FAIL  KEEP: cannot remove rows: GRANT SELECT, DELETE ON TABLE public.{pg.table}"
    assert failure in (await follower.run("check")).stdout.splitlines()


@pytest.mark.parametrize(
    ("keep", "why"),
    [
        ("30", "'30' needs a number and a unit, such as 500ms, 10s, 5m, 2h or 7d"),
        ("30d", "needs a column of the type timestamp in COLUMNS, and there is none"),
    ],
)
async def test_an_age_without_a_unit_or_a_time_is_refused(harvester, pg, keep, why):
    result = await harvester(pg, keep=keep).run("run")
    assert (result.code, result.stderr) == (78, f"error: HARVESTER_KEEP: {why}\n")
