"""Past each limit there is one reject, and the records around it load."""

import json
import re
import zlib

import pytest

from headrace.runtime import deadline
from tests.harvester.support import messages, once


async def test_a_gzip_that_expands_to_one_endless_line(harvester, pg, sshd, size):
    megabytes, packer = size(64, 3000), zlib.compressobj(wbits=31)
    parts = [b"first\n", *[b"x" * 2**20] * megabytes, b"\nlast\n"]
    (sshd.root / "app.log.gz").write_bytes(b"".join(map(packer.compress, parts)) + packer.flush())
    await once(harvester(pg))
    [reject] = await pg.rows(f"{pg.table}_rejects")
    assert (reject["reason"], reject["size"]) == ("too_large", megabytes * 2**20)
    assert len(reject["payload"]) == 2**20
    assert await messages(pg) == ["first", "last"]


@pytest.mark.parametrize("depth", [300, 100_000])
def test_deeply_nested_json(parse, depth):
    result = parse('{"a":' * depth + "1" + "}" * depth + '\n{"a": 1}\n', format="json")
    assert result.rows == [{"extra": {"a": 1}}]
    assert "too_deep" in result.rejects[0]


@pytest.mark.parametrize(("name", "start"), [("csv", "b,"), ("w3c", "#Fields: b ")])
def test_a_header_that_is_too_long_is_none(parse, name, start):
    result = parse(f"{start}{'a' * 70_000}\n1 2,3\n", format=name)
    assert result.rows == []
    assert "no_header" in result.rejects[-1]


def test_each_runaway_gets_less_time_than_the_one_before(monkeypatch):
    ticks, set_timer = [], deadline.signal.setitimer

    def noting(which, *times):
        ticks.append(times[0])
        set_timer(which, *times)

    monkeypatch.setattr(deadline.signal, "setitimer", noting)
    found, runaways = deadline.match_each(re.compile("(a+)+$").match, ["a" * 60 + "!"] * 9 + ["a"])
    assert (runaways, found[-1][0]) == (list(range(9)), "a")
    assert ticks[:2] + ticks[-2:] == [deadline.TICK, deadline.TICK / 2, deadline.SHORTEST_TICK, 0]


async def test_hostile_names_and_lines_stay_text(harvester, db, sshd):
    name, line = "=x'); DROP TABLE t;--\x1b[2J\nforged\\N", "=1+1\t\\N'); --\x1b[2J\\."
    (sshd.root / name).write_bytes(line.encode() + b"\n" + line.encode() + b"\xff\n")
    (sshd.root / f"{name}2").write_text("closed")
    (sshd.root / f"{name}2").chmod(0)
    follower = harvester(db, log_format="text")
    assert (await follower.run("run", "--once")).code == 1
    [row] = await db.rows()
    assert (row["message"], row["source_path"]) == (line, f"{sshd.root}/{name}")
    for command in (["check"], ["files", "-o", "table"], ["rejects", "-o", "table"]):
        await follower.run(*command)
    assert not re.search("\x1b|^(error: )?forged", follower.output, re.MULTILINE)
    assert json.loads((await follower.run("files")).stdout)["path"] == row["source_path"]
