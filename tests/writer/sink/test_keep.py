"""KEEP, through the writer's commands."""

import re
import time

import pytest

from tests.support import eventually

TIMED = {"at": {"type": "timestamp", "format": "s", "key": True}, "age": "int"}
DAY = 86_400


def aged(*days):
    return ({"at": int(time.time()) - each * DAY, "age": each} for each in days)


async def ages(db):
    return sorted(row["age"] for row in await db.rows())


async def test_once_removes_what_check_announced(db, writer_for):
    rejects = f"{db.table}_rejects"
    writer = await writer_for(db, columns=TIMED).up()
    await writer.send(*aged(0, 29, 31, 400), b"old", b"new")
    await eventually(lambda: db.count(rejects), 2)
    await writer.terminate()
    await db.execute(f"UPDATE {rejects} SET rejected_at = '2020-01-01' WHERE payload = 'old'")
    checked = await writer.run("check", keep="30d")
    announced = re.findall(
        r"^ok    KEEP: would remove (.*) is before", checked.stdout, re.MULTILINE
    )
    assert announced == ["2 rows whose at", "1 rejects whose rejected_at"]
    assert await ages(db) == [0, 29, 31, 400]

    assert (await writer.run("run", "--once", keep="30d")).code == 0
    assert await ages(db) == [0, 29]
    assert [row["payload"] for row in await db.rows(rejects)] == ["new"]
    if db.is_crate:
        months = await db.fetch(
            'SELECT "values"::text AS month FROM information_schema.table_partitions'
            f" WHERE table_name = '{db.table}'"
        )
        starts = [int(re.search(r"\d{13}", each["month"])[0]) / 1000 for each in months]
        assert min(starts) > time.time() - 62 * DAY


async def test_a_daemon_removes_rows_as_they_age(db, writer_for):
    writer = await writer_for(db, columns=TIMED, keep="10s").up()
    await writer.send(*aged(-1, 1))
    await eventually(lambda: writer.metric("headrace_records_written_total"), 2)
    await eventually(lambda: ages(db), [-1])
    assert await writer.ready()


async def test_rows_still_load_without_the_right_to_delete(pg, writer_for, name):
    await (await writer_for(pg, columns=TIMED, mqtt_client_id=name).up()).terminate()
    await pg.execute(f"CREATE USER {name} PASSWORD 'secret'")
    await pg.execute(f"GRANT SELECT, INSERT ON {pg.table}, {pg.table}_rejects TO {name}")
    writer = writer_for(pg, columns=TIMED, keep="1d", db_user=name, db_password="secret")
    remedy = f"FAIL  KEEP: cannot remove rows: GRANT SELECT, DELETE ON TABLE public.{pg.table}"
    assert remedy in (await writer.run("check")).stdout.splitlines()
    await writer.start()
    await eventually(lambda: writer.metric("headrace_needs_attention", concern="not_ageing"), 1)
    await eventually(lambda: writer.metric("headrace_backend_up", backend="mqtt"), 1)
    await writer.send(*aged(0))
    await eventually(lambda: ages(pg), [0])


@pytest.mark.parametrize(
    ("keep", "columns", "why"),
    [
        ("30", TIMED, "'30' needs a number and a unit, such as 500ms, 10s, 5m, 2h or 7d"),
        ("3m", TIMED, "m may be minutes or months: write 3min, or days such as 90d"),
        ("3d", {"n": "int"}, "needs a column of the type timestamp in COLUMNS, and there is none"),
    ],
)
async def test_an_age_that_could_be_misread_is_refused(pg, writer_for, keep, columns, why):
    result = await writer_for(pg, columns=columns, keep=keep).run("run")
    assert (result.code, result.stderr) == (78, f"error: WRITER_KEEP: {why}\n")
