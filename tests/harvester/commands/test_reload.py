import asyncio
import json
import os
import signal
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest

from headrace.errors import Stop, leaves
from headrace.runtime.lifecycle import Process, Run
from headrace_harvester import pipeline
from headrace_harvester.commands.reload import reload_files
from headrace_harvester.polls import follower as following
from headrace_harvester.sink import budget, mirror, places, reloading
from headrace_harvester.sink.commit import Commit
from headrace_harvester.sink.ledger import Ledger
from headrace_sandbox.traffic import logs
from tests.harvester.support import (
    harvest_here,
    messages,
    once,
    settings_for,
    summaries,
    toml,
    write,
)
from tests.support import eventually

COUNT = 6000
# The old pattern rejects every other line, and gives the rest a wrong word.
OLD = {"format": "regex", "pattern": r"n=(?<n>\d*[02468]) (?<word>\w)"}
NEW = {"format": "regex", "pattern": r"n=(?<n>\d+) (?<word>\w+)"}


def lines(first, count):
    return [f"n={number} word {'.' * 60}" for number in range(first, first + count)]


def as_old(numbers):
    return [(n, "w") for n in numbers if n % 2 == 0]


def as_new(numbers):
    return [(n, "word") for n in numbers]


async def stored(db):
    return sorted((int(row["n"]), row["word"]) for row in await db.rows())


async def counted_rows(db):
    return sum(each["row_count"] for each in await db.rows(f"{db.table}_files"))


async def assert_holds(db, rows, rejects):
    assert await stored(db) == sorted(rows)
    assert await db.count(f"{db.table}_rejects") == rejects
    ledger = await db.rows(f"{db.table}_files")
    counted = [sum(each[name] for each in ledger) for name in ("row_count", "reject_count")]
    assert counted == [len(rows), rejects]


async def reload_here(settings, glob, host=None):
    run = Run(once=True, retry_budget=60, process=Process([settings], [settings]))
    async with run.process.cleanup:
        await reload_files(settings, run, glob, host, lambda h: pipeline.harvest(settings, run, h))


async def test_only_the_file_that_has_the_path_now_on_that_host_is_replaced(
    harvester, db, sshd_pair
):
    one, other = sshd_pair
    write(log := one.root / "app.log", lines(0, 4))
    write(other.root / "app.log", lines(100, 4))
    old, new = (settings_for(sshd_pair, db.url, table=db.table, **each) for each in (OLD, NEW))
    await harvest_here(old)
    log.rename(one.root / "app.log.1")
    write(log, lines(4, 4))
    await harvest_here(old)
    command = harvester(db, sources=f"{one.source()} {other.source()}", **NEW)
    command.settings["ssh_known_hosts"] = one.known_hosts + other.known_hosts
    result = await command.run("reload", "--host", f"127.0.0.1:{one.port}", "app.log")
    assert (result.code, summaries(result), result.stderr) == (
        0,
        ["4 received, 4 written, 0 rejected, 0 skipped"],
        f"127.0.0.1:{one.port}{log}: replacing 2 rows and 2 rejects\n",
    )
    await assert_holds(db, [*as_old([0, 2, 100, 102]), *as_new(range(4, 8))], 4)
    # No poll has seen this rotation.
    logs.compress((one.root / "app.log.1").rename(one.root / "app.log.2"))
    log.rename(one.root / "app.log.1")
    await reload_here(new, f"{one.root}/app.log.2.gz")
    await harvest_here(new)
    await assert_holds(db, [*as_old([100, 102]), *as_new(range(8))], 2)


async def test_it_refuses_when_the_host_lacks_the_bytes(db, sshd):
    write(sshd.root / "app.log.1", lines(5000, 2))
    write(log := sshd.root / "app.log", lines(0, 2000))
    old, new = (settings_for([sshd], db.url, table=db.table, **each) for each in (OLD, NEW))
    await harvest_here(old)
    whole, times = log.read_bytes(), log.stat()

    def edit_unnoticed():
        log.write_bytes(whole.replace(b"n=1300 word", b"n=1300 edit"))
        os.utime(log, (times.st_atime, times.st_mtime))

    async def refusal(glob):
        with pytest.raises((Stop, ExceptionGroup)) as error:
            await reload_here(new, glob)
        return str(next(leaves(error.value)))

    gone = f"127.0.0.1:{sshd.port}{log} no longer has the bytes that were loaded from it"
    for damage in (edit_unnoticed, lambda: log.write_bytes(whole[:-9]), log.touch, log.unlink):
        damage()
        assert await refusal("app.log*") == f"{gone}\nnothing was deleted"
        log.write_bytes(b"")
    log.unlink()
    await harvest_here(old)
    assert await refusal("app.log") == f"{gone}\nnothing was deleted"
    assert await refusal("x") == "no file of SOURCES matches 'x': `files` shows their paths"
    await assert_holds(db, as_old([*range(2000), 5000]), 1001)
    await reload_here(new, "app.log*")
    await assert_holds(db, [*as_old(range(2000)), *as_new([5000, 5001])], 1000)


async def test_it_refuses_a_table_that_keeps_its_rows(pg, sshd):
    write(sshd.root / "app.log", lines(0, 2))
    await harvest_here(settings_for([sshd], pg.url, table=pg.table, **OLD))
    await pg.execute(f"CREATE RULE keep AS ON DELETE TO {pg.table} DO INSTEAD NOTHING")
    with pytest.RaisesGroup(pytest.RaisesExc(Stop, match="does not let these rows be found and")):
        await reload_here(settings_for([sshd], pg.url, table=pg.table, **NEW), "app.log")
    await assert_holds(pg, as_old([0]), 1)


@asynccontextmanager
async def held(monkeypatch, work, owner, name, call):
    """Runs the work until it is about to make that call for the nth time. Gives its release."""
    real, calls, reached, release = getattr(owner, name), [], asyncio.Event(), asyncio.Event()

    async def stalling(*arguments, **options):
        calls.append(None)
        if len(calls) == call:
            reached.set()
            await release.wait()
        return await real(*arguments, **options)

    async def finish():
        release.set()
        await task

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, stalling)
        task = asyncio.create_task(work)
        await eventually(lambda: reached.is_set() or task.done(), True)
        assert reached.is_set(), task.result()
    try:
        yield finish
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


@pytest.fixture
async def loaded(db, sshd, monkeypatch):
    """A log of several batches under the old pattern. Gives the old and the new settings."""
    monkeypatch.setattr(budget, "BATCH_WEIGHT", 2**18)
    write(sshd.root / "app.log", lines(0, COUNT))
    old, new = (settings_for([sshd], db.url, table=db.table, **each) for each in (OLD, NEW))
    await harvest_here(old)
    return old, new


async def test_a_stop_at_each_step_is_finished_by_run_or_reload(db, loaded, monkeypatch):
    old, new = loaded
    monkeypatch.setattr(places, "ROWS_PER_SCAN", COUNT // 3)
    steps = [(Ledger, "write", 2), (Commit, "_store_rejects", 2), (reloading, "_remove_rejects", 4)]
    steps += [(Ledger, "write", 5)]
    for number, step in enumerate(steps):
        settings = (new, old)[number % 2]
        async with held(monkeypatch, reload_here(settings, "app.log"), *step):
            pass
        await (harvest_here(settings) if number < 3 else reload_here(settings, "app.log"))
        rows = (as_new, as_old)[number % 2](range(COUNT))
        await assert_holds(db, rows, COUNT - len(rows))


async def test_a_file_that_vanishes_halfway_keeps_its_other_rows(db, sshd, loaded, monkeypatch):
    _, new = loaded
    async with held(monkeypatch, reload_here(new, "app.log"), Commit, "run", 2):
        pass
    (sshd.root / "app.log").unlink()
    await harvest_here(new)
    rows = await stored(db)
    done = sum(word == "word" for _, word in rows)
    assert 0 < done < COUNT
    assert rows == [*as_new(range(done)), *as_old(range(done, COUNT))]


async def test_rows_that_move_during_a_reload_are_replaced_too(db, loaded, monkeypatch):
    _, new = loaded
    async with held(monkeypatch, reload_here(new, "app.log"), Commit, "run", 2) as finish:
        await db.execute(f"UPDATE {db.table} SET word = word WHERE n LIKE '%00'")
        await finish()
    await assert_holds(db, as_new(range(COUNT)), 0)


async def test_an_idle_daemon_finishes_a_killed_reload(pg, sshd, monkeypatch):
    write(log := sshd.root / "app.log", lines(0, 4))
    os.utime(log, (1e9, 1e9))
    await harvest_here(settings_for([sshd], pg.url, table=pg.table, **OLD))
    new = settings_for([sshd], pg.url, table=pg.table, poll_interval="50ms", **NEW)
    monkeypatch.setattr(mirror, "TRUSTED_FOR", 0)
    monkeypatch.setattr(following, "PAUSE_WHILE_HELD", 0)
    run = Run(once=False, retry_budget=60)
    daemon = held(monkeypatch, pipeline.harvest(new, run), mirror.Mirror, "is_outdated", 3)
    async with run.process.cleanup, daemon as finish:
        async with held(monkeypatch, reload_here(new, "app.log"), Commit, "run", 1):
            pass
        running = asyncio.create_task(finish())
        await eventually(lambda: stored(pg), as_new(range(4)))
        run.stopping.set()
        await running


async def test_a_killed_process_leaves_no_gap_and_run_finishes(harvester, pg, sshd):
    write(sshd.root / "app.log", lines(0, 30_000))
    await once(follower := harvester(pg, **OLD))
    await pg.execute(f"CREATE UNIQUE INDEX ON {pg.table} (n)")
    follower.settings |= NEW
    async with pg.connect() as lock, lock.transaction():
        await lock.execute(f"SELECT FROM {pg.table} WHERE n = '29998' FOR UPDATE")
        await follower.start("reload", "app.log")
        waiting = (
            f"SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query ~ '{pg.table}'"
        )
        await eventually(lambda: pg.fetch(waiting), lambda found: found)
        follower.signal(signal.SIGKILL)
        await follower.wait()
    rows = await stored(pg)
    done = sum(word == "word" for _, word in rows)
    assert 0 < done < 30_000
    assert rows == [*as_new(range(done)), *as_old(range(done, 30_000))]
    assert json.loads((await follower.run("files")).stdout)["state"] == "reloading"
    await once(follower)
    await assert_holds(pg, as_new(range(30_000)), 0)


async def test_a_harvester_that_stalls_through_a_reload_doubles_nothing(
    db, sshd, loaded, monkeypatch
):
    old, new = loaded
    write(sshd.root / "app.log", lines(COUNT, 2))
    # On PostgreSQL a later step would hold a lock, for which the reload waits.
    step = "_store" if db.is_crate else "_claim"
    async with held(monkeypatch, harvest_here(old), Commit, step, 1) as finish:
        await reload_here(new, "app.log")
        await finish()
    await assert_holds(db, as_new(range(COUNT + 2)), 0)


async def test_a_daemon_finishes_a_stalled_reload_only_with_the_same_settings(
    harvester, db, sshd, loaded, monkeypatch
):
    _, new = loaded
    log, daemon = sshd.root / "app.log", harvester(db, **OLD)
    await daemon.start()
    await daemon.wait_ready()
    async with held(monkeypatch, reload_here(new, "app.log"), Commit, "run", 2) as finish:
        write(log, lines(COUNT, 2))
        await eventually(
            lambda: daemon.metric("headrace_needs_attention", concern="foreign_state"), 1
        )
        await daemon.kill()
        await finish()
    daemon.settings |= NEW
    await daemon.start()
    await eventually(lambda: counted_rows(db), COUNT + 2)
    await assert_holds(db, as_new(range(COUNT + 2)), 0)
    await daemon.wait_ready()
    async with held(monkeypatch, reload_here(new, "app.log"), Commit, "run", 2) as finish:
        write(log, lines(COUNT + 2, 2))
        await eventually(lambda: counted_rows(db), COUNT + 4)
        await finish()
    await assert_holds(db, as_new(range(COUNT + 4)), 0)


async def test_each_route_reloads_its_own_files_and_keep_holds(harvester, pg, sshd):
    now = datetime.now(UTC)
    write(sshd.root / "a.log", [f"{now - timedelta(days=age):%FT%T} a{age}" for age in (9, 1)])
    write(sshd.root / "b.log", ["1.2.3.4"])
    timed = {"format": "regex", "pattern": r"(?<t>\S+) (?<m>.+)", "columns": '{"t": "timestamp"}'}
    routes = {
        "a": {"sources": sshd.source("a.log"), "table": pg.table, "keep": "5d", **timed},
        "b": {"sources": sshd.source("b.log"), "table": f"{pg.table}_b"},
    }
    await once(follower := harvester(pg, routes=toml(routes)))
    for glob, wanted in (("a.log", ["1.2.3.4"]), ("*.log", ["***.2.3.4"])):
        result = await follower.run("reload", glob, mask=r"^1|(?<= )a")
        assert result.code == 0, result.output
        assert [row["m"] for row in await pg.rows()] == ["***1"]
        assert [row["message"] for row in await pg.rows(f"{pg.table}_b")] == wanted
    assert (await follower.run("reload", "--host", "web9", "a.log")).code == 2


async def test_a_line_without_its_start_keeps_no_rest_of_an_address(pg, sshd):
    write(sshd.root / "app.log.2", ["2024-03-01T10:00:00Z stdout P from 203.0."])
    write(sshd.root / "app.log", ["2024-03-01T10:00:00Z stdout F 113.7 to 1.2.3.4"])
    for mask, rest in (("", "113.7 to 1.2.3.4"), ("ip", "*** to 0.0.0.0")):
        settings = settings_for([sshd], pg.url, table=pg.table, unwrap="cri", mask=mask)
        await reload_here(settings, "app.log*")
        kept = sorted(each["payload"] for each in await pg.rows(f"{pg.table}_rejects"))
        assert (kept, await pg.count()) == ([rest, "from 203.0."], 0)


async def test_a_container_s_line_across_a_rotation_is_reloaded_whole_and_masked(db, sshd):
    def entries(*parts):
        return [f"2024-03-01T10:00:00Z stdout {part}" for part in parts]

    write(log := sshd.root / "app.log", entries("F one 1.2.3.4", "P two ali", "P ce@exam"))
    plain, masked = (
        settings_for([sshd], db.url, table=db.table, unwrap="cri", **each)
        for each in ({}, {"mask": "email,ip"})
    )
    await harvest_here(plain)
    log.rename(sshd.root / "app.log.1")
    write(log, entries("F ple.com", "P three 5.6", "F .7.8", "P four bob@exam"))
    await harvest_here(plain)
    for settings, glob, wanted in (
        (masked, "app.log.1", ["one 0.0.0.0", "three 5.6.7.8", "two masked@email.invalid"]),
        (plain, "app.log*", ["one 1.2.3.4", "three 5.6.7.8", "two alice@example.com"]),
        (masked, "app.log", ["one 1.2.3.4", "three 0.0.0.0", "two masked@email.invalid"]),
    ):
        await reload_here(settings, glob)
        assert await messages(db) == wanted
    [reject] = await db.rows(f"{db.table}_rejects")
    assert (reject["reason"], reject["payload"]) == ("unfinished", "four masked@email.invalid")
    assert await counted_rows(db) == 3
