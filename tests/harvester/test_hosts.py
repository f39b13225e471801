"""Hosts and files that answer oddly, slowly or not at all."""

import asyncio
import stat
from contextlib import ExitStack
from pathlib import Path

import asyncssh
import psutil
import pytest

from headrace.runtime.lifecycle import Run
from headrace.settings import Environment
from headrace_harvester import startup
from headrace_harvester.hosts import turns
from headrace_harvester.settings import HarvesterSettings
from headrace_harvester.sftp import sftp
from headrace_harvester.sftp.login import HostAway
from tests.harvester.support import assert_exact, numbered, write

OVERSTATED = Path("/sys/class/net/lo/mtu")  # its size says 4096


def settings_for(hosts, db_url="postgresql://unused/db", **more):
    given = {
        "sources": " ".join(host.source() for host in hosts),
        "ssh_key_file": str(hosts[0].client_key),
        "ssh_known_hosts": "".join(host.known_hosts for host in hosts),
        "db_url": db_url,
    }
    variables = {f"HARVESTER_{name.upper()}": value for name, value in (given | more).items()}
    return Environment(variables).load(HarvesterSettings)


async def harvest_here(settings):
    """In this process, where a test can change the code."""
    run = Run(once=True, retry_budget=60)
    async with run.process.cleanup:
        await startup.harvest(settings, run)


async def test_one_bad_entry_is_reported_and_the_rest_loads(harvester, pg, sshd):
    lines = write(sshd.root / "app.log", ["one"])
    (sshd.root / "long").symlink_to("x" * 300)
    (sshd.root / "closed").mkdir()
    write(sshd.root / "closed/app.log", ["two"])
    (sshd.root / "closed").chmod(0o744)
    result = await harvester(pg, sources=sshd.source("**"), retry_budget="1s").run("run", "--once")
    assert result.code == 1
    assert f"{sshd.root}/long: Bad message" in result.stderr
    assert f"{sshd.root}/closed/: Permission denied" in result.stderr
    await assert_exact(pg, lines)


@pytest.mark.skipif(not OVERSTATED.exists(), reason="there is no sysfs")
async def test_a_file_that_never_matches_its_listing_is_named(harvester, pg, sshd):
    (sshd.root / "odd").symlink_to(OVERSTATED)
    result = await harvester(pg).run("run", "--once")
    assert f"{sshd.root}/odd: is listed, but" in result.stderr


async def test_a_server_that_hangs_within_a_listing_is_given_up(sshd, monkeypatch, request):
    read_folder = asyncssh.sftp.SFTPClientHandler.readdir

    async def after_stopping_the_server(handler, handle):
        for process in psutil.Process(sshd.pid).children(recursive=True):
            if not process.children():
                process.suspend()
                request.addfinalizer(process.kill)
        return await read_folder(handler, handle)

    with ExitStack() as cleanup:
        session = await sftp.start_session(settings_for([sshd]).hosts[0], 60, cleanup)
        monkeypatch.setattr(session, "_timeout", 0.5)
        monkeypatch.setattr(asyncssh.sftp.SFTPClientHandler, "readdir", after_stopping_the_server)
        with pytest.raises(HostAway, match="no answer in time"):
            await asyncio.wait_for(session.entries(bytes(sshd.root)), 30)


@pytest.mark.parametrize("fault", ["size 0", "no attributes", "failure"])
async def test_a_server_whose_fstat_is_wrong_loads_by_its_listing(pg, sshd, monkeypatch, fault):
    async def fstat(*_, **__):
        if fault == "failure":
            raise asyncssh.SFTPOpUnsupported("not supported")
        return asyncssh.SFTPAttrs(size=0, mtime=0) if fault == "size 0" else asyncssh.SFTPAttrs()

    monkeypatch.setattr(asyncssh.sftp.SFTPClientHandler, "fstat", fstat)
    log, lines = sshd.root / "app.log", []
    for count in (10, 5000):
        lines += write(log, numbered(len(lines), count))
        await harvest_here(settings_for([sshd], pg.url, table=pg.table))
        await assert_exact(pg, lines)


def test_attributes_that_a_server_leaves_out():
    assert stat.S_ISREG(sftp._listed(asyncssh.SFTPAttrs(size=1, permissions=0o644)).mode)
    assert stat.S_ISLNK(sftp._listed(asyncssh.SFTPAttrs()).mode)
    with pytest.raises(sftp.Unreadable, match="size"):
        sftp._stat(asyncssh.SFTPAttrs())


async def test_a_backlog_makes_way_for_other_logs_and_hosts(pg, sshd_pair, monkeypatch):
    monkeypatch.setattr(turns, "LONGEST_TURN", 0)
    monkeypatch.setattr(turns, "LONGEST_RUN", 3 * 2**20)
    lines = []
    for host in sshd_pair:
        for age in (3, 2, 1):
            lines += write(host.root / f"big.log.{age}", numbered(len(lines), 2500, "x" * 1000))
        lines += write(host.root / "small.log", [f"small {host.port}"])
    settings = settings_for(sshd_pair, pg.url, table=pg.table, max_hosts="1")
    await harvest_here(settings)
    await assert_exact(pg, lines)
    runs = await pg.fetch(f"""
        SELECT source_host AS host, source_path AS path FROM {pg.table}
        GROUP BY 1, 2 ORDER BY max(xmin::text::bigint), max(ctid)
    """)
    for host in sshd_pair:
        names = [Path(run["path"]).name for run in runs if run["host"].endswith(f":{host.port}")]
        assert names.index("small.log") < names.index("big.log.1")
        assert [name for name in names if "big" in name] == ["big.log.3", "big.log.2", "big.log.1"]
    assert len({run["host"] for run in runs[:4]}) == 2
