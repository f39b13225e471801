"""Rows, rejects and replays, in the writer's own tables and in users'."""

import json
import re
from datetime import UTC, datetime

from headrace_sandbox.traffic import boxes
from tests.support import eventually

TIMED = {"at": {"type": "timestamp", "format": "s", "key": True}, "n": "int"}
T = 1_700_000_000


async def settled(writer, received):
    await eventually(lambda: writer.metric("headrace_records_received_total"), received)
    await eventually(lambda: writer.metric("headrace_spool_messages"), 0, timeout=120)


async def column(db, name, table=None, order_by=None):
    return [row[name] for row in await db.rows(table, order_by=order_by or name)]


async def is_unready_with_errors(writer):
    errors = await writer.metric("headrace_errors_total", backend="database")
    return errors > 1 and not await writer.ready()


async def test_bad_payloads_become_rejects_and_never_come_again(db, writer_for):
    payloads = []
    for reading in boxes.readings(500):
        wrong = [reading | {"P": "high"}, reading | {"P": [{}]}, reading | {"TS": T}]
        payloads += [reading, *wrong, b"", b"", b"not json", b"\xff\x00", b'{"ID": ', b"7", b"{}"]
    writer = await writer_for(db).up()
    await writer.send(*payloads)
    await settled(writer, 5500)
    await writer.terminate()
    assert (await db.count(), await db.count(f"{db.table}_rejects")) == (500, 5000)
    assert (await writer.run("run", "--once")).stdout.startswith("0 received")
    listed = await writer.run("rejects", "-n", "3", "--reason", "bad_timestamp")
    assert listed.stderr.startswith("5,000 rejects: not_json 1,500, bad_value 1,000, empty 1,000, ")
    details = [json.loads(line)["detail"] for line in listed.stdout.splitlines()]
    assert ['"format": "s" would fit' in each for each in details] == [True] * 3


async def test_a_repeat_adds_no_row_and_a_different_reading_does(db, writer_for):
    [reading] = boxes.readings(1)
    writer = await writer_for(db).up()
    await writer.send(reading, reading)
    await settled(writer, 2)
    await writer.send(reading)
    await settled(writer, 3)
    assert await db.count() == 1
    await writer.send(reading | {"P": [1, 2, 3]})
    await settled(writer, 4)
    assert await db.count() == 2
    assert await writer.metric("headrace_records_skipped_total", reason="duplicate") == 2


async def test_equal_payloads_without_a_time_are_separate_events(db, writer_for):
    columns = {
        "state": {"type": "text", "from": "@payload"},
        "device": {"type": "text", "from": "@topic.1"},
        "at": {"type": "timestamp", "from": "@received"},
    }
    writer = writer_for(db, columns=columns)
    await writer.send(b"STALE", topic="lamp", retain=True)
    await writer.up()
    before = datetime.now(UTC).replace(microsecond=0)
    await writer.send(b"ON", b"OFF", b"ON", topic="lamp", retain=True)
    await settled(writer, 4)
    rows = await db.rows(order_by="message_id")
    assert [row["state"] for row in rows] == ["ON", "OFF", "ON"]
    assert all(row["device"] == "lamp" and before <= row["at"] <= datetime.now(UTC) for row in rows)
    assert await writer.metric("headrace_records_skipped_total", reason="retained") == 1


async def test_a_row_that_breaks_a_constraint_is_rejected_alone(db, writer_for):
    await db.execute(f'CREATE TABLE {db.table} ("at" timestamptz, n bigint CHECK (n <> 500))')
    writer = await writer_for(db, columns=TIMED).up()
    await writer.send(*({"at": T + n, "n": n} for n in range(1000)))
    await settled(writer, 1000)
    await writer.send({"at": T, "n": 1000})
    await settled(writer, 1001)
    assert await column(db, "n") == [n for n in range(1001) if n != 500]
    [reject] = await db.rows(f"{db.table}_rejects")
    assert (reject["reason"], json.loads(reject["payload"])["n"]) == ("refused", 500)


async def test_a_users_key_is_never_overwritten(db, writer_for):
    await db.execute(
        f'CREATE TABLE {db.table} ("at" timestamptz PRIMARY KEY, n bigint, seen timestamptz)'
    )
    columns = TIMED | {"seen": {"type": "timestamp", "from": "@received"}}
    writer = await writer_for(db, columns=columns).up()
    for count, n in enumerate([1, 1, 2], 1):
        await writer.send({"at": T, "n": n})
        await settled(writer, count)
    assert await column(db, "n") == [1]
    assert await column(db, "reason", f"{db.table}_rejects") == ["conflict"]
    assert "exactly once for each (at)" in (await writer.run("check")).stdout


async def swallow_rows(db, when="true"):
    """Make a table take inserts with a short count and no error. Gives the way back."""
    if db.is_crate:
        await db.execute(f'ALTER TABLE {db.table} SET ("blocks.write" = true)')
        return f'ALTER TABLE {db.table} SET ("blocks.write" = false)'
    await db.execute(f"""
        CREATE FUNCTION {db.table}_f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER swallow BEFORE INSERT ON {db.table}
            FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION {db.table}_f()
    """)
    return f"DROP TRIGGER swallow ON {db.table}"


async def test_a_silent_short_count_keeps_the_spool(db, writer_for, holds_readings):
    writer = await writer_for(db).up()
    await writer.send_readings(1)
    await settled(writer, 1)
    mend = await swallow_rows(db)
    await writer.send_readings(300, first=1)
    await eventually(lambda: is_unready_with_errors(writer))
    await eventually(lambda: writer.metric("headrace_spool_messages"), 300)
    await db.execute(mend)
    await holds_readings(db, writer, 301)
    assert await db.count(f"{db.table}_rejects") == 0


async def test_a_row_that_fails_alone_is_rejected_once_newer_rows_succeed(pg, writer_for):
    writer = await writer_for(pg, columns=TIMED).up()
    await swallow_rows(pg, "NEW.n = 13")
    await writer.send({"at": T, "n": 13})
    await eventually(lambda: is_unready_with_errors(writer))
    await writer.send({"at": T, "n": 14})
    await settled(writer, 2)
    assert await column(pg, "n") == [14]
    assert await column(pg, "reason", f"{pg.table}_rejects") == ["refused"]


async def test_a_revoked_permission_is_waited_out(db, proxy, writer_for, holds_readings, name):
    owner = await writer_for(db, mqtt_client_id=name).up()  # creates the tables
    await owner.terminate()
    rights = "DQL, DML" if db.is_crate else "SELECT, INSERT"
    insert = f"{'DML' if db.is_crate else 'INSERT'} ON TABLE {db.table}"
    login = "WITH (password = 'secret')" if db.is_crate else "PASSWORD 'secret'"
    await db.execute(f"CREATE USER {name} {login}")
    try:
        await db.execute(f"GRANT {rights} ON TABLE {db.table}, {db.table}_rejects TO {name}")
        link = proxy(db.url)
        writer = writer_for(db, db_url=link.url_for(db.url), db_user=name, db_password="secret")
        await writer.up()
        await db.execute(f"REVOKE {insert} FROM {name}")
        if db.is_crate:  # an open connection keeps the rights that it started with
            link.reset()
        await writer.send_readings(300)
        await eventually(lambda: is_unready_with_errors(writer))
        checked = await writer.run("check")
        assert (checked.code, "GRANT" in checked.stdout) == (1, True)
        await db.execute(f"GRANT {insert} TO {name}")
        await holds_readings(db, writer, 300)
        assert await db.count(f"{db.table}_rejects") == 0
        await writer.wait_ready()
    finally:
        if db.is_crate:
            await db.execute(f"DROP USER {name}")


async def test_a_dropped_table_is_created_again(db, writer_for, holds_readings):
    writer = await writer_for(db).up()
    await db.execute(f"DROP TABLE {db.table}")
    await writer.send_readings(10)
    await holds_readings(db, writer, 10)


async def test_text_arrives_unchanged_in_a_table_of_another_schema(db, writer_for, name):
    texts = ["", " ", "null", "\\N", "a\tb\r\nc", "'; --", '"\\', "\x1f\x1e", "温度🌡", "x" * 40_000]
    table = f"{name}.{db.table}"
    writer = await writer_for(db, table=table, columns={"n": "int", "s": "text"}).up()
    await writer.send(*({"n": n, "s": text} for n, text in enumerate(texts)))
    await settled(writer, len(texts))
    if db.is_crate:
        await db.execute(f"REFRESH TABLE {table}")
    whole = "coalesce(headrace_overflow['s']::text, s)" if db.is_crate else "s"
    found = await db.fetch(f"SELECT {whole} AS s FROM {table} ORDER BY n")
    assert [row["s"] for row in found] == texts


async def test_arrays_that_outgrow_a_batch_are_written_in_parts(pg, writer_for):
    writer = await writer_for(pg, columns={"n": "int"}, batch_size=10).up()
    await writer.terminate()
    arrays = [[7, *({"n": n} for n in range(first, first + 8))] for first in range(0, 400, 8)]
    await writer.send(*arrays)
    result = await writer.run("run", "--once")
    assert result.stdout.startswith("50 received, 400 written, 50 rejected")
    assert await column(pg, "n") == list(range(400))


async def test_replay_adds_a_mended_element_and_doubles_no_other(db, writer_for):
    array = [{"at": T, "n": 1}, {"at": T, "n": "two"}, {"at": T, "n": 1}, 7]
    writer = await writer_for(
        db, columns=TIMED | {"n": "text", "v": {"type": "int", "from": "n"}}
    ).up()
    await writer.send(array)
    await settled(writer, 1)
    await writer.terminate()
    assert await column(db, "n") == ["1", "1"]
    writer.settings["columns"] = TIMED | {"n": "text"}
    result = await writer.run("replay")
    assert result.stdout.startswith("2 received, 1 written, 1 rejected (not_object 1)")
    await writer.up()
    await writer.send(array)  # the same ids as the first time, and as the replay gave
    await settled(writer, 1)
    assert await column(db, "n") == ["1", "1", "two"]


async def test_oversized_payloads_are_rejects_and_stall_nothing(db, writer_for):
    columns = {"n": "int", "at": {"type": "timestamp", "from": "@received"}}
    writer = await writer_for(db, columns=columns, max_payload="1KiB").up()
    large = [{"n": 1, "padding": "x" * 2000}, {"n": "one"}]
    await writer.send(large, b"y" * 20_000_000, {"n": 2})
    await settled(writer, 3)
    rejects = await db.rows(f"{db.table}_rejects", order_by="size")
    assert [each["reason"] for each in rejects] == ["too_large"] * 2
    assert (rejects[1]["size"], rejects[1]["payload"]) == (20_000_000, "y" * 4096)
    for _ in range(2):
        assert (await writer.run("replay", max_payload="1MiB")).code == 0
        assert await column(db, "n", order_by="message_id") == [1, 2]
        assert await column(db, "reason", f"{db.table}_rejects") == ["bad_value", "too_large"]
    first = (await db.rows(order_by="message_id"))[0]
    assert abs(first["at"].timestamp() * 1e6 - rejects[0]["received_us"]) < 1001


async def test_check_names_the_guarantee_and_writes_nothing(db, writer_for):
    writer = writer_for(db)

    async def guarantee(**settings):
        result = await writer.run("check", **settings)
        assert result.code == 0
        return re.search("guarantee: (.*)", result.stdout)[1]

    assert (await guarantee()).startswith("exactly once: a repeated message")
    assert (await guarantee(columns={"n": "int"})).startswith("at least once: without a key time")
    assert not await db.columns()
    assert not list(writer.home.iterdir())
    await db.execute(f'CREATE TABLE {db.table} ("at" timestamptz, n bigint)')
    assert (await guarantee(columns=TIMED)).startswith("at least once: the table has no key")
    misfit = await writer.run("run", "--once")
    assert (misfit.code, "it has no column timestamp" in misfit.stderr) == (1, True)
