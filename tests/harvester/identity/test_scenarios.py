"""Files that look alike, and logs that rotate out of the glob, through the real daemon."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

from headrace_sandbox.traffic import logs
from tests.harvester.support import assert_exact, more_polls, numbered, once, write
from tests.support import eventually

BANNER = ["#Software: shop 4.2 (build 1187)", "#Fields: time level message"]


async def by_name(db):
    return Counter((Path(row["source_path"]).name, row["message"]) for row in await db.rows())


def prices(count, changed):
    """Of one size, head and tail, whatever is changed."""
    edge = count * 15 // 200
    return [f"{n:07},{changed if edge <= n < count - edge else 1}.00" for n in range(count)]


@pytest.mark.parametrize("second", ["prices-02.csv", "prices-01.csv.1", "prices-01.csv"])
async def test_a_file_that_differs_only_in_its_middle_loads(harvester, db, sshd, size, second):
    count, follower = size(20_000, 100_000), harvester(db)
    lines = write(first := sshd.root / "prices-01.csv", prices(count, 2))
    os.utime(first, (1e9, 1e9))
    await once(follower)
    (sshd.root / second).unlink(missing_ok=True)
    lines += write(sshd.root / second, prices(count, 3))
    await once(follower)
    await assert_exact(db, lines)


async def test_equal_content_under_other_names_loads_each_time(harvester, db, sshd):
    names = ["line1/count.csv", "line2/count.csv", *(f"backup-2024-03-0{d}.log" for d in "123")]
    for name in names:
        (sshd.root / name).parent.mkdir(exist_ok=True)
        write(sshd.root / name, ["all is well"])
    follower = await harvester(db, sources=sshd.source("**")).start()
    for number in range(3):
        write(orders := sshd.root / f"orders-{number}.csv", ["all is well"])
        names.append(orders.name)
        await eventually(db.count, len(names))
        orders.unlink()
    await more_polls(follower, sshd, 2)
    paths = sorted(row["source_path"] for row in await db.rows())
    assert paths == sorted(f"{sshd.root}/{name}" for name in names)


@pytest.mark.parametrize(("second", "more"), [("job-b.log", 10), ("job-a-2.log", 0)])
async def test_logs_that_start_alike_keep_their_own_lines(harvester, db, sshd, second, more):
    follower, written = harvester(db), Counter()

    def add(name, lines):
        written.update((name, line) for line in write(sshd.root / name, lines))

    add("job-a.log", numbered(0, 1000))
    add("web.log", BANNER)
    add("api.log", BANNER)
    await once(follower)
    add(second, numbered(0, 1000 + more))
    await once(follower)
    for step in range(2):
        for name in ("job-a.log", second, "web.log", "api.log"):
            add(name, numbered(step * 5, 5, name))
        await once(follower)
    assert await by_name(db) == written


@pytest.mark.parametrize("glob", ["app.log", "*.log"])
async def test_rotated_copies_are_followed_outside_the_glob(harvester, db, sshd, glob):
    log, follower = sshd.root / "app.log", harvester(db, sources=sshd.source(glob))
    for generation in range(2):
        write(log, [*BANNER, f"older than the tracking {generation}"])
        logs.rotate(log)
    lines = write(log, BANNER + numbered(0, 10))
    await once(follower)
    lines += write(log, numbered(10, 100))
    logs.rotate(log)
    lines += write(log, BANNER + numbered(110, 100, "came and went"))
    logs.rotate(log)
    lines += write(log, BANNER + numbered(210, 5))
    await once(follower)
    await assert_exact(db, lines)
    logs.rotate(log)
    assert (await once(follower)).stdout.startswith("0 received")
    shown = [json.loads(line) for line in (await follower.run("files")).stdout.splitlines()]
    assert [Path(each["path"]).name for each in shown] == [
        *("app.log.3.gz", "app.log.2.gz", "app.log.1")
    ]


async def test_an_empty_log_is_tracked_and_only_its_rotations_are_followed(harvester, pg, sshd):
    log = sshd.root / "app.log"
    log.touch()
    follower = harvester(pg, sources=sshd.source("app.log"), exclude="*.9")
    await once(follower)
    lines = write(log, numbered(0, 100))
    logs.rotate(log)
    for name in ("app.log.9", "app-2.log", "other.log.1"):
        write(sshd.root / name, ["nobody asked for this"])
    await once(follower)
    await assert_exact(pg, lines)


async def test_copies_that_were_left_out_load_once_the_glob_matches_them(harvester, pg, sshd):
    lines = write(sshd.root / "app.log.1", ["old"]) + write(sshd.root / "app.log", ["live"])
    await once(harvester(pg, sources=sshd.source("app.log")))
    await assert_exact(pg, ["live"])
    await once(harvester(pg))
    await assert_exact(pg, lines)


async def test_a_log_is_followed_into_a_subfolder(harvester, pg, sshd):
    log, old = sshd.root / "app.log", sshd.root / "old"
    follower, lines = harvester(pg, sources=sshd.source("*.log")), write(log, numbered(0, 10))
    old.mkdir()
    await once(follower)
    for days in ([1], [2, 3]):
        for day in days:
            lines += write(log, numbered(len(lines), 10))
            logs.compress(log.rename(old / f"app.log-2024030{day}"))
        lines += write(log, numbered(len(lines), 10))
        await once(follower)
    await assert_exact(pg, lines)


async def test_a_log_behind_a_link_is_followed_where_it_rotates(harvester, pg, sshd):
    (pods := sshd.root / "pods").mkdir()
    (link := sshd.root / "web.log").symlink_to(pods / "0.log")
    follower, lines = harvester(pg, sources=sshd.source("*.log")), write(link, numbered(0, 10))
    await once(follower)
    lines += write(link, numbered(10, 10))
    (pods / "0.log").rename(pods / "0.log.20240301-120000")
    lines += write(link, numbered(20, 10))
    await once(follower)
    lines += write(link, numbered(30, 10))
    link.unlink()
    link.symlink_to(pods / "1.log")
    lines += write(link, numbered(40, 10))
    await once(follower)
    await assert_exact(pg, lines)


async def test_each_kind_of_link_is_one_file(harvester, pg, sshd):
    (folder := sshd.root / "v1").mkdir()
    (sshd.root / "latest").symlink_to(folder)
    lines = write(log := folder / "app.log", numbered(0, 10))
    (folder / "soft").symlink_to("app.log")
    os.link(log, folder / "hard")
    follower = harvester(pg, sources=sshd.source("*/*"))
    for count in (5000, 10):
        await once(follower)
        lines += write(log, numbered(len(lines), count))
    await once(follower)
    await once(follower, sources=sshd.source("latest/app.log"))
    await assert_exact(pg, lines)


async def test_a_file_that_grew_and_moved_is_not_loaded_again(harvester, pg, sshd):
    for name in ("in", "done"):
        (sshd.root / name).mkdir()
    log, follower = sshd.root / "in/job.log", harvester(pg, sources=sshd.source("**"))
    lines = write(log, numbered(0, 100))
    await once(follower)
    lines += write(log, numbered(100, 5))
    log.rename(sshd.root / "done/finished.txt")
    await once(follower)
    await assert_exact(pg, lines)


async def test_a_copy_that_ends_before_what_was_read_of_a_truncated_log(harvester, pg, sshd):
    log, hidden = sshd.root / "app.log", sshd.root / ".copy"
    lines = write(log, numbered(0, 5000))
    shutil.copy(log, hidden)
    lines += write(log, numbered(5000, 2000))
    follower = await harvester(pg).start()
    await eventually(pg.count, len(lines))
    await more_polls(follower, sshd, 2)
    os.truncate(log, 0)
    hidden.rename(sshd.root / "app.log.1")
    lines += write(log, ["after"])
    await eventually(pg.count, lambda count: count >= len(lines))
    await more_polls(follower, sshd, 2)
    await assert_exact(pg, lines)
