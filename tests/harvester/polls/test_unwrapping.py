"""Containers' logs through the whole pipeline: rotations and crashes between a line's parts."""

import gzip
import os
import random
from collections import Counter
from datetime import timedelta
from itertools import count

import pytest

from headrace.errors import Stop
from headrace_harvester.polls.tracker import Tracker
from headrace_harvester.sink.ledger import Ledger
from tests.harvester.containers import RECORD_START, START, entry, written
from tests.harvester.support import (
    all_written,
    assert_exact,
    harvest_here,
    messages,
    once,
    settings_for,
    summaries,
)
from tests.support import eventually


class Container:
    """Its files get times in the past, a minute apart, so that none has to rest."""

    def __init__(self, root, wrapper, name):
        self.rotations, self._minutes = 0, 0
        self._rotate = self._as_docker if wrapper == "docker" else self._as_the_kubelet
        self.path = root / "pods" / name / ("0.log" if wrapper == "cri" else f"{name}-json.log")
        self.path.parent.mkdir(parents=True)
        self.write(b"")
        (root / "containers").mkdir(exist_ok=True)
        (root / "containers" / f"{name}.log").symlink_to(self.path)

    def write(self, data):
        with self.path.open("ab") as file:
            file.write(data)
        self._minutes += 1
        os.utime(self.path, ((START + timedelta(minutes=self._minutes)).timestamp(),) * 2)

    def rotate(self, *, compress=False):
        self.rotations += 1
        self._rotate(compress)
        self.write(b"")

    def older(self, suffix):
        return self.path.with_name(f"{self.path.name}.{suffix}")

    def _as_docker(self, compress):
        for number in range(self.rotations - 1, 0, -1):
            for ending in ("", ".gz"):
                if (path := self.older(f"{number}{ending}")).exists():
                    path.rename(self.older(f"{number + 1}{ending}"))
        older = self.path.rename(self.older(1))
        if compress:
            _compress(older)

    def _as_the_kubelet(self, compress):
        for older in self.path.parent.glob("0.log.*[0-9]") if compress else ():
            _compress(older)
        self.path.rename(self.older(f"20240301-1015{self.rotations:02}"))


def _compress(path, ending="gz"):
    packed = path.with_name(f"{path.name}.{ending}")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    os.utime(packed, (path.stat().st_mtime + 1,) * 2)
    if ending == "gz":
        path.unlink()


async def rejects(db):
    found = await db.rows(f"{db.table}_rejects")
    return sorted((row["reason"], row["payload"]) for row in found)


@pytest.mark.parametrize(
    ("wrapper", "glob", "has_traces"),
    [
        ("docker", "pods/*/*.log*", True),
        ("cri", "containers/*.log", True),
        ("cri", "pods/*/*.log", False),
    ],
)
async def test_rotations_and_crashes_at_any_point(
    db, sshd, size, monkeypatch, wrapper, glob, has_traces
):
    chance = random.Random(f"{wrapper} {has_traces}")
    logs = {
        Container(sshd.root, wrapper, f"c{n}"): written(
            wrapper, chance, 10, has_traces=has_traces, name=f"c{n}-"
        )
        for n in range(size(6, 40))
    }
    left = {container: b"".join(log.entries) for container, log in logs.items()}
    layout = {"record_start": RECORD_START} if has_traces else {}
    given = {"sources": sshd.source(glob), "table": db.table, "unwrap": wrapper, "workers": "1"}
    settings = settings_for([sshd], db.url, poll_interval="50ms", **given, **layout)
    write, writes_left = Ledger.write, 0

    async def crashing(ledger, session, rows):
        nonlocal writes_left
        if writes_left := writes_left - 1:
            return await write(ledger, session, rows)
        await write(
            ledger, session, [row for row in rows if row.revision and chance.random() < 0.5]
        )
        raise Stop("a crash")

    await harvest_here(settings)
    for step in range(6, 0, -1):
        for container in logs:
            for _ in range(chance.randint(1, 3)):
                data = left[container]
                end = chance.randrange(len(data) // step // 2 + 1)
                if rotates := chance.random() < 0.6:
                    end = data.find(b"\n", end) + 1
                container.write(data[:end])
                left[container] = data[end:]
                if rotates and end:
                    container.rotate(compress=chance.random() < 0.5)
        with monkeypatch.context() as patch:
            patch.setattr(Ledger, "write", crashing)
            writes_left = chance.choice([0, 2, 3, 4, 6])
            try:
                await harvest_here(settings)
            except* Stop as stopped:
                assert "a crash" in repr(stopped)
    for container in logs:
        container.write(left[container])
    await harvest_here(settings)
    wanted = Counter(record[1:] for log in logs.values() for record in log.records)
    found = Counter((row["stream"], row["stream_time"], row["message"]) for row in await db.rows())
    wrong = list(wanted - found), list(found - wanted), await rejects(db)
    assert wrong == ([], [], []), f"(lost, doubled, rejected): {wrong}"


def following(harvester, db, sshd, wrapper, glob="pods/*/*.log*"):
    return harvester(db, sources=sshd.source(glob), unwrap=wrapper)


async def test_a_line_in_three_files_is_one_row_and_never_a_reject(harvester, db, sshd):
    container = Container(sshd.root, "docker", "c")
    container.older("20240101").write_bytes(entry("docker", "from the time of dates"))
    os.utime(container.older("20240101"), (1000, 1000))
    for part in ("a" * 16384, "b" * 16384):
        container.write(entry("docker", part, is_part=True))
        container.rotate(compress=True)
    container.write(entry("docker", "c"))
    result = await once(following(harvester, db, sshd, "docker"))
    await assert_exact(db, ["from the time of dates", "a" * 16384 + "b" * 16384 + "c"])
    assert summaries(result) == all_written(2)


async def test_generations_whose_times_run_backwards_are_read_in_the_order_of_their_names(pg, sshd):
    container = Container(sshd.root, "docker", "c")
    for number in range(12):
        container.write(entry("docker", "end") + entry("docker", f"{number} ", is_part=True))
        container.rotate()
    container.write(entry("docker", "end"))
    for number in range(1, 13):
        os.utime(container.older(number), (1000 + number,) * 2)
    given = {"sources": sshd.source("pods/*/*.log*"), "table": pg.table, "workers": "1"}
    await harvest_here(settings_for([sshd], pg.url, unwrap="docker", **given))
    await assert_exact(pg, ["end", *(f"{number} end" for number in range(12))])


@pytest.mark.parametrize("missing", ["the first file", "a file between"])
async def test_parts_that_cannot_be_proved_one_line_are_rejects(harvester, pg, sshd, missing):
    container = Container(sshd.root, "docker", "c")
    follower = following(harvester, pg, sshd, "docker")
    container.write(entry("docker", "one") + entry("docker", "start", is_part=True))
    await once(follower)
    assert await rejects(pg) == [("unfinished", "start")]
    container.rotate()
    if missing == "a file between":
        container.write(entry("docker", "its end") + entry("docker", "another", is_part=True))
        container.rotate()
    container.older(1).unlink()
    container.write(entry("docker", "error", "stderr") + entry("docker", "end"))
    container.write(entry("docker", "two"))
    await once(follower)
    assert (await follower.run("replay")).code == 0
    assert await messages(pg) == ["error", "one", "two"]
    assert await rejects(pg) == [("unfinished", "end"), ("unfinished", "start")]
    assert (await follower.run("replay", "--reason", "unfinished")).code == 0
    await assert_exact(pg, ["error", "one", "two", "start", "end"])


async def test_the_rest_of_a_line_from_before_the_tracking_is_a_reject(harvester, pg, sshd):
    container = Container(sshd.root, "docker", "c")
    container.write(entry("docker", "old") + entry("docker", "start", is_part=True))
    container.rotate(compress=True)
    container.write(entry("docker", "end") + entry("docker", "new"))
    container.write(b"")
    await once(following(harvester, pg, sshd, "docker", "containers/*.log"))
    assert (await messages(pg), await rejects(pg)) == (["new"], [("unfinished", "end")])


async def test_reload_keeps_a_line_that_lies_in_two_files(harvester, db, sshd):
    container = Container(sshd.root, "docker", "c")
    container.write(entry("docker", "one") + entry("docker", "tw", is_part=True))
    container.rotate()
    container.write(entry("docker", "o") + entry("docker", "three"))
    follower = following(harvester, db, sshd, "docker")
    await once(follower)
    for glob in ("*.log.1", "*.log", "*"):
        result = await follower.run("reload", glob)
        assert result.code == 0, result.output
        await assert_exact(db, ["one", "two", "three"])


async def test_the_kubelets_temporary_archive_is_a_copy(harvester, pg, sshd):
    container, follower = Container(sshd.root, "cri", "c"), following(harvester, pg, sshd, "cri")
    container.write(entry("cri", "one"))
    container.rotate()
    _compress(container.older("20240301-101501"), "tmp")
    await once(follower)
    container.older("20240301-101501.tmp").rename(container.older("20240301-101501.gz"))
    container.older("20240301-101501").unlink()
    await once(follower)
    await assert_exact(pg, ["one"])


async def test_a_trace_on_stderr_loads_while_stdout_never_rests(harvester, db, sshd):
    container = Container(sshd.root, "cri", "c")
    container.write(entry("cri", "S failed", "stderr") + entry("cri", "\tat a", "stderr"))
    follower = following(harvester, db, sshd, "cri")
    await follower.start(record_start=RECORD_START, quiet_period="1h")

    async def errors():
        container.write(entry("cri", "S busy"))
        return [text for text in await messages(db) if "failed" in text]

    await follower.wait_ready()
    await eventually(errors, ["S failed\n\tat a"])
    container.write(entry("cri", "\tat b", "stderr"))
    await eventually(errors, ["S failed\n\tat a\n\tat b"])


async def test_a_rotated_file_comes_to_rest_while_the_next_keeps_growing(pg, sshd, monkeypatch):
    """Its last whole record is then loaded, and the line that the next file ended stays whole."""
    container, polls = Container(sshd.root, "cri", "c"), count()
    container.write(entry("cri", "S one") + entry("cri", "S tw", is_part=True))
    container.rotate()
    container.write(entry("cri", "o"))
    list_files = Tracker.list_files

    async def growing(tracker, sftp):
        container.write(entry("cri", f"S {next(polls)}"))
        return await list_files(tracker, sftp)

    monkeypatch.setattr(Tracker, "list_files", growing)
    given = {"sources": sshd.source("pods/*/*.log*"), "table": pg.table, "workers": "1"}
    await harvest_here(settings_for([sshd], pg.url, unwrap="cri", record_start="S ", **given))
    await assert_exact(pg, ["S one", "S two", *(f"S {n}" for n in range(next(polls)))])


async def test_replay_keeps_the_stream_and_reads_rejects_from_before_unwrap(harvester, db, sshd):
    container = Container(sshd.root, "cri", "c")
    columns = {"n": "int", "stream": {"type": "text", "from": "@stream"}}
    follower = harvester(db, sources=sshd.source("pods/*/*.log"), format="logfmt")
    container.write(entry("cri", "n=1 is text"))
    await once(follower, format="json")
    await db.execute(f"DELETE FROM {db.table}")
    given = {"format": "regex", "pattern": "n=(?<n>[0-9]+)", "columns": columns, "unwrap": "cri"}
    assert (await follower.run("migrate", **given)).code == 0
    assert (await follower.run("replay", **given)).code == 0
    container.write(entry("cri", "m=", "stderr", is_part=True) + entry("cri", "2", "stderr"))
    await once(follower, **given)
    assert await rejects(db) == [("no_match", "m=2")]
    assert (await follower.run("replay", **given | {"pattern": "m=(?<n>[0-9]+)"})).code == 0
    rows = sorted((row["n"], row["stream"], row["stream_time"]) for row in await db.rows())
    assert (rows, await rejects(db)) == ([(1, "stdout", START), (2, "stderr", START)], [])


async def test_csv_takes_its_columns_from_stdout_and_keeps_its_header(harvester, pg, sshd):
    container = Container(sshd.root, "docker", "c")
    container.write(entry("docker", "starting", "stderr") + entry("docker", "id,name"))
    container.write(b"".join(entry("docker", f"{n},ann") for n in range(30)))
    container.rotate()
    container.write(entry("docker", "30,bob"))
    await once(following(harvester, pg, sshd, "docker"), format="csv")
    rows = {(row["id"], row["name"], row["stream"]) for row in await pg.rows()}
    assert rows == {*((str(n), "ann", "stdout") for n in range(30)), ("30", "bob", "stdout")}
    assert [payload for _, payload in await rejects(pg)] == ["starting"]
