"""Hosts and files that answer oddly, slowly or not at all."""

import asyncio
import stat
from contextlib import ExitStack
from pathlib import Path

import asyncssh
import psutil
import pytest

from headrace_harvester.sftp import sftp
from headrace_harvester.sftp.login import HostAway
from tests.harvester.support import assert_exact, harvest_here, numbered, settings_for, write

OVERSTATED = Path("/sys/class/net/lo/mtu")  # its size says 4096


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
        with pytest.raises(
            HostAway, match=rf"^lost the link to 127.0.0.1:{sshd.port}: no answer in time$"
        ):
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
    with pytest.raises(sftp.Unreadable, match=r"^the server does not tell its size$"):
        sftp._stat(asyncssh.SFTPAttrs())
