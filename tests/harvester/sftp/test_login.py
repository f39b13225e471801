import os
import subprocess

import asyncssh
import pytest

from headrace_sandbox.servers import Sshd
from tests.harvester.support import assert_exact, once, write
from tests.support import eventually


@pytest.mark.parametrize("change", [False, True], ids=["unknown", "changed"])
async def test_an_untrusted_host_key_is_refused(harvester, db, sshd, change):
    write(sshd.root / "app.log", ["one"])
    follower = harvester(db, ssh_known_hosts=sshd.known_hosts if change else None)
    (follower.home / ".ssh").mkdir()
    (follower.home / ".ssh/config").write_text("UserKnownHostsFile none\n")
    if change:
        sshd.change_host_key()
    result = await follower.run("run", "--once")
    assert (result.code, sshd.logins) == (1, 0)
    assert sshd.fingerprint in result.stderr
    assert "headrace-harvester trust" in result.stderr
    trusted = (await follower.run("trust", db_url=None)).stdout
    assert sshd.fingerprint in trusted
    await once(follower, ssh_known_hosts=trusted)
    await assert_exact(db, ["one"])


async def test_a_passphrase_a_jump_host_and_a_hosts_own_password(harvester, pg, sshd, serve):
    password, key = "p@ss/w#rd$1", asyncssh.read_private_key(sshd.client_key)
    inner = serve(Sshd(user="other", password=password))
    lines = write(sshd.root / "a", ["outer"]) + write(inner.root / "a", ["inner"])
    own = {"url": inner.source(), "ssh_password": password, "ssh_key": None}
    follower = harvester(
        pg,
        sources=[sshd.source(), own | {"ssh_jump": sshd.address}],
        ssh_key_file=None,
        ssh_key=key.export_private_key(passphrase="open sesame").decode(),
        ssh_key_passphrase="open sesame",
        ssh_known_hosts=sshd.known_hosts + inner.known_hosts,
        log_level="debug",
    )
    await once(follower)
    await assert_exact(pg, lines)
    assert sshd.logins == 2
    assert inner.fingerprint in (await follower.run("trust")).stdout
    await follower.run("settings")
    wrong = await follower.run("check", ssh_key_passphrase="wrong one")
    assert (wrong.code, "SSH_KEY_PASSPHRASE" in wrong.stderr) == (78, True)
    assert password not in follower.output
    assert "open sesame" not in follower.output


async def test_check_shows_what_waits_and_what_the_glob_misses(harvester, pg, sshd):
    write(sshd.root / "app.log", ["live"])
    write(sshd.root / "app.log.1", ["rotated"])
    result = await harvester(pg, sources=sshd.source("app.log.*")).run("check")
    assert result.code == 0
    assert (
        f"ok    sftp:127.0.0.1:{sshd.port}: 1 files match; 1 wait, with 8 bytes"
        in result.stdout.splitlines()
    )
    assert f"of the same log: {sshd.root}/app.log." in result.stdout
    assert await pg.columns(f"{pg.table}_files") == {}


async def test_a_key_in_the_agent(harvester, pg, sshd):
    socket = sshd.folder / "agent"
    command = [sshd.prefix / "bin/ssh-agent", "-D", "-a", socket]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as agent:
        try:
            await eventually(socket.exists)
            async with asyncssh.connect_agent(str(socket)) as client:
                await client.add_keys([asyncssh.read_private_key(sshd.client_key)])
            lines = write(sshd.root / "a", ["one"])
            await once(harvester(pg, ssh_key_file=None, env={"SSH_AUTH_SOCK": str(socket)}))
        finally:
            agent.kill()
    await assert_exact(pg, lines)


async def test_a_renamed_file_is_no_backlog(harvester, pg, sshd):
    log = sshd.root / "app.log"
    write(log, ["rotated"])
    os.utime(log, (1e9, 1e9))
    await once(harvester(pg))
    log.rename(sshd.root / "app.log.1")
    write(log, ["live"])
    shown = (await harvester(pg).run("check")).stdout.splitlines()
    assert f"ok    sftp:127.0.0.1:{sshd.port}: 2 files match; 1 wait, with 5 bytes" in shown
