"""A file that cannot be loaded is shown by `check`, `files` and `run`, and holds up no other."""

import gzip
import io
import json
import tarfile

import pytest

from tests.harvester.containers import entry
from tests.harvester.support import assert_exact, numbered, once, write
from tests.support import eventually


def tar_gz(data):
    member, packed = tarfile.TarInfo("app.log"), io.BytesIO()
    member.size = len(data)
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


async def refused(follower):
    shown = [json.loads(line) for line in (await follower.run("files")).stdout.splitlines()]
    return {each["path"]: each["problem"] for each in shown if each["state"] == "refused"}


async def test_archives_are_refused_until_they_are_gone(harvester, db, sshd):
    lines, follower = write(sshd.root / "app.log", ["one"]), harvester(db)
    files = {"logs.tar.gz": tar_gz(b"two\n"), "old.lz4": b"\x04\x22\x4d\x18" + bytes(range(99))}
    for name, data in files.items():
        (sshd.root / name).write_bytes(data)
    checked = await follower.run("check")
    await follower.start()
    await eventually(lambda: follower.metric("headrace_needs_attention", concern="unread_files"), 1)
    problems = await refused(harvester(db))
    assert sorted(problems) == [f"{sshd.root}/{name}" for name in files]
    assert sorted(line for line in checked.stdout.splitlines() if line.startswith("FAIL")) == [
        f"FAIL  sftp:127.0.0.1:{sshd.port}: {path} {why}" for path, why in sorted(problems.items())
    ]
    assert (checked.code, await follower.ready()) == (1, False)
    for name in files:
        (sshd.root / name).unlink()
    await follower.wait_ready()
    await eventually(lambda: refused(harvester(db)), {})
    await assert_exact(db, lines)


async def test_damage_deep_in_a_gzip_file_fails_check_until_it_is_excluded(harvester, pg, sshd):
    packed = bytearray(gzip.compress("\n".join(numbered(0, 50_000)).encode()))
    packed[-6] ^= 1
    (sshd.root / "app.log.gz").write_bytes(packed)
    follower = harvester(pg)
    assert (await follower.run("run", "--once")).code == 1
    assert f"{sshd.root}/app.log.gz is damaged gzip" in (await follower.run("check")).stdout
    await once(follower, exclude="*.gz")
    assert (await refused(follower), await pg.count()) == ({}, 0)


@pytest.mark.parametrize("unwrap", ["", "cri"])
async def test_check_knows_of_a_csv_file_without_a_header(harvester, pg, sshd, unwrap):
    lines = ["only", "one", "column"]
    write(sshd.root / "a.csv", [entry(unwrap, e).decode()[:-1] for e in lines] if unwrap else lines)
    follower = harvester(pg, format="csv", unwrap=unwrap)
    assert [(await follower.run(*each)).code for each in (["check"], ["run", "--once"])] == [1, 1]
    assert list(await refused(follower)) == [f"{sshd.root}/a.csv"]
