"""The step back in a log decides the hour that repeats, wherever and whenever it comes."""

import gzip
import os
from datetime import timedelta

import pytest

from tests.harvester.parse.times import SETTINGS, TURN, around, lines_of
from tests.harvester.support import once, write
from tests.support import eventually


async def assert_times(db, moments, rejects=0):
    rows = await db.rows()
    assert [row["at"].timestamp() for row in rows] == [row["truth"] for row in rows]
    assert sorted(row["truth"] for row in rows) == sorted(each.timestamp() for each in moments)
    assert await db.count(f"{db.table}_rejects") == rejects
    ledger = await db.rows(f"{db.table}_files")
    counts = [sum(each[name] for each in ledger) for name in ("row_count", "reject_count")]
    assert counts == [len(moments), rejects]


async def test_an_old_log_is_exact_across_batches_and_workers(harvester, db, sshd):
    moments = around(-70, 70, 1)
    write(sshd.root / "app.log", [f"{line} {'x' * 600}" for line in lines_of(moments)])
    result = await once(harvester(db, **SETTINGS, workers=2))
    await assert_times(db, moments)
    assert result.stdout.startswith("8,400 received, 8,400 written, 0 rejected, 0 skipped")


async def test_records_wait_as_rejects_for_a_step_back_after_a_restart(harvester, db, sshd):
    follower = harvester(db, **SETTINGS)
    write(sshd.root / "app.log", lines_of(around(-70, -20)))
    await once(follower)
    await assert_times(db, around(-70, -60), rejects=40)
    await follower.start()
    for start, end in ((-20, 1), (1, 50), (50, 70)):
        write(sshd.root / "app.log", lines_of(around(start, end)))
        await eventually(db.count, end + 70)
    await follower.terminate()
    await assert_times(db, around(-70, 70))


@pytest.mark.parametrize("has_true_times", [False, True])
@pytest.mark.parametrize("cuts", [[-30], [30], [-60, 0, 60], [-45, -15, 15, 45]], ids=str)
async def test_rotation_inside_the_hour(harvester, pg, sshd, cuts, has_true_times):
    for number, (start, end) in enumerate(zip([-70, *cuts], [*cuts, 70], strict=True)):
        age = len(cuts) - number
        path = sshd.root / ("app.log" + f".{age}" * (age > 0) + ".gz" * (age > 1))
        data = "".join(f"{line}\n" for line in lines_of(around(start, end))).encode()
        path.write_bytes(gzip.compress(data) if age > 1 else data)
        if has_true_times:
            os.utime(path, ((TURN + timedelta(minutes=end)).timestamp(),) * 2)
    await once(harvester(pg, **SETTINGS))
    await assert_times(pg, around(-70, 70))


async def test_logs_that_are_written_side_by_side_prove_nothing_together(harvester, pg, sshd):
    write(sshd.root / "worker-1.log", lines_of(around(-70, -10)))
    write(sshd.root / "worker-2.log", lines_of(around(-55, -5)))
    result = await once(harvester(pg, **SETTINGS))
    await assert_times(pg, around(-70, -60), rejects=100)
    assert result.stdout.startswith("110 received, 10 written, 100 rejected (bad_timestamp 100)")


async def test_an_open_record_of_several_lines_is_decided_and_then_replaced(harvester, db, sshd):
    follower = harvester(db, **SETTINGS, record_start=r"\d{4}-")
    moments = around(-10, 20, 1200)
    write(sshd.root / "app.log", lines_of(moments))
    await once(follower)
    await assert_times(db, moments)
    write(sshd.root / "app.log", ["  at more"])
    await once(follower)
    await assert_times(db, moments)


async def test_a_cut_commit_doubles_none_of_them(harvester, pg, sshd, proxy):
    link = proxy(pg.url)
    link.cut_after(b'_rejects" WHERE id = ANY')
    write(sshd.root / "app.log", lines_of(around(-70, 70)))
    await once(harvester(pg, **SETTINGS, db_url=link.url_for(pg.url)))
    await assert_times(pg, around(-70, 70))
    assert link.cuts == 1


async def test_replay_finds_the_step_back_among_the_rejects(harvester, db, sshd):
    moments = around(-70, 70, 1)
    write(sshd.root / "app.log", lines_of(moments))
    follower = harvester(db, **SETTINGS)
    await once(follower, pattern="^(?<at>x)(?<truth>y)")
    assert (await follower.run("replay")).code == 0
    await assert_times(db, moments)


async def test_a_person_can_give_the_zone_of_rejects_that_nothing_decides(harvester, db, sshd):
    write(sshd.root / "app.log", lines_of(around(10, 20)))
    follower = harvester(db, **SETTINGS)
    await once(follower)
    await follower.run("replay")
    await assert_times(db, [], rejects=10)
    await db.execute(f"UPDATE {db.table}_rejects SET file_timezone = 'Etc/GMT-1'")
    await follower.run("replay")
    await assert_times(db, around(10, 20))


async def test_replay_takes_no_step_back_across_loaded_rows_for_the_clocks(harvester, pg, sshd):
    one_device = around(-70, 0) + around(60, 70)
    write(sshd.root / "by-device.log", lines_of(one_device * 2))
    follower = harvester(pg, **SETTINGS)
    await once(follower)
    # As in a ledger of the first format, which has no trail.
    await pg.execute(f"UPDATE {pg.table}_files SET state = (state::jsonb - 'trail')::text")
    assert (await follower.run("replay")).code == 0
    await assert_times(pg, (around(-70, -60) + around(60, 70)) * 2, rejects=120)
