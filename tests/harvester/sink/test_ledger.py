"""A ledger that is emptied, behind, foreign or of a host's other name never doubles a row."""

import os

import pytest

from headrace_sandbox.servers import Postgres
from tests.harvester.support import assert_exact, more_polls, numbered, once, write
from tests.support import Database, eventually


async def assert_held(follower, concern, message, **settings):
    checked = await follower.run("check", **settings)
    assert (checked.code, f"FAIL  ledger: {message}" in checked.stdout) == (1, True), checked.stdout
    await follower.start(**settings)
    await eventually(lambda: follower.metric("headrace_needs_attention", concern=concern), 1)
    status, body = await follower.get("/readyz")
    assert (status, message in body) == (503, True)


async def test_a_failover_to_a_standby_that_lacks_the_last_commits(harvester, sshd, serve):
    primary = serve(Postgres())
    standby = serve(Postgres(standby_of=primary))
    before, after = Database(primary.url), Database(standby.url)
    after.table = before.table
    both = primary.url.replace(f":{primary.port}", f":{primary.port},127.0.0.1:{standby.port}")
    lines = write(sshd.root / "a.log", numbered(0, 250))
    follower = await harvester(before, db_url=both).start()
    await eventually(before.count, 250)
    standby.catch_up(primary)
    standby.stop_streaming()
    lines += write(sshd.root / "a.log", numbered(250, 50))
    lines += write(sshd.root / "b.log", numbered(300, 50))
    await eventually(before.count, 350)
    done = f"SELECT FROM {before.table}_files WHERE state LIKE '%,true,%'"
    await eventually(lambda: before.fetch(done), lambda rows: len(rows) == 2)
    primary.kill()
    standby.promote()
    await eventually(after.count, 350)
    await more_polls(follower, sshd, 2)
    await assert_exact(after, lines)


@pytest.mark.parametrize("while_running", [False, True])
async def test_an_emptied_ledger_stops_it(harvester, db, sshd, while_running):
    lines, follower = write(sshd.root / "a.log", numbered(0, 10)), harvester(db)
    os.utime(sshd.root / "a.log", (1e9, 1e9))  # so that its row is not written again meanwhile
    await once(follower)
    if while_running:
        await more_polls(await follower.start(), sshd, 2)
    await db.refresh(f"{db.table}_files")
    await db.execute(f"DELETE FROM {db.table}_files")
    write(sshd.root / "b.log", ["new"])
    result = await (follower.wait() if while_running else follower.run("run", "--once"))
    message = f"{db.table} has harvested rows, but {db.table}_files is empty"
    assert (result.code, message in result.stderr) == (1, True)
    assert f"FAIL  ledger: {message}" in (await follower.run("check")).stdout
    await assert_exact(db, lines)


@pytest.mark.parametrize("later", ["a.log", "b.log"])
async def test_a_ledger_from_an_older_backup_holds_the_host(harvester, pg, sshd, later):
    ledger, follower = f"{pg.table}_files", harvester(pg)
    lines = write(sshd.root / "a.log", numbered(0, 10))
    await once(follower)
    await pg.execute(f"CREATE TABLE {ledger}_old AS TABLE {ledger}")
    lines += write(sshd.root / later, numbered(10, 10))
    await once(follower)
    await pg.execute(f"TRUNCATE {ledger}; INSERT INTO {ledger} TABLE {ledger}_old")
    await assert_held(follower, "lost_state", f"{ledger} is behind {pg.table}")
    await assert_exact(pg, lines)


async def test_a_host_whose_part_of_the_ledger_is_gone_holds_up_no_other(harvester, db, sshd_pair):
    lines = [write(host.root / "a.log", [str(host.port)])[0] for host in sshd_pair]
    sources = " ".join(host.source() for host in sshd_pair)
    known = "".join(host.known_hosts for host in sshd_pair)
    follower = harvester(db, sources=sources, ssh_known_hosts=known)
    await once(follower)
    await db.refresh(f"{db.table}_files")
    await db.execute(f"DELETE FROM {db.table}_files WHERE host LIKE '%:{sshd_pair[0].port}'")
    lines += write(sshd_pair[1].root / "a.log", ["more"])
    result = await follower.run("run", "--once")
    assert (result.code, f"{db.table}_files is behind {db.table}" in result.stderr) == (1, True)
    await assert_exact(db, lines)


async def test_a_host_that_is_spelt_anew_is_known_by_its_key(harvester, db, sshd, proxy):
    lines, follower = write(sshd.root / "a.log", numbered(0, 10)), harvester(db)
    await once(follower)
    lines += write(sshd.root / "a.log", numbered(10, 10))
    link = proxy(sshd.port)
    await assert_held(
        follower,
        "orphaned_state",
        f"127.0.0.1:{link.port} seems to be the host that {db.table}_files knows as "
        f"127.0.0.1:{sshd.port}",
        sources=link.url_for(sshd.source()),
        ssh_known_hosts=sshd.known_hosts_at(link.port),
    )
    await follower.terminate()
    await once(follower)
    await assert_exact(db, lines)


async def test_a_ledger_may_move_with_its_table_but_not_without(harvester, pg, sshd):
    lines, old, new = write(sshd.root / "a.log", numbered(0, 10)), pg.table, f"{pg.table}_new"
    await once(harvester(pg))
    await pg.execute(
        f"CREATE TABLE {new} (LIKE {old}); ALTER TABLE {old}_files RENAME TO {new}_files"
    )
    follower = harvester(pg, table=new)
    await assert_held(follower, "foreign_state", f"{new}_files was written for the table ")
    await pg.execute(f"INSERT INTO {new} TABLE {old}")
    lines += write(sshd.root / "a.log", ["more"])
    await eventually(lambda: pg.count(new), len(lines))
    await follower.wait_ready()
