import asyncio
import os
import random
import shutil
from datetime import UTC, datetime

import psutil
import pytest

from headrace_sandbox.traffic import logs
from tests.harvester.support import (
    REGEX,
    all_written,
    assert_exact,
    assert_sequence,
    numbered,
    once,
    summaries,
    write,
)
from tests.support import eventually


async def test_a_kill_during_a_load_and_three_rotations(harvester, db, sshd, proxy, size):
    log, count, link = sshd.root / logs.NAME, size(12_000, 200_000), proxy(db.url, latency=0.02)
    logs.append(log, logs.records(count))
    follower = await harvester(db, **REGEX).start(db_url=link.url_for(db.url))
    await eventually(db.count)
    workers = psutil.Process(follower.pid).children()
    os.kill(follower.pid, 9)
    await eventually(lambda: not any(map(_is_alive, workers)))
    for generation in range(3):
        logs.rotate(log)
        logs.append(log, logs.records(100, first=count + 100 * generation))
    await once(follower)
    await assert_sequence(db, count + 300)


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_links_that_are_cut_after_a_commit(harvester, db, sshd, proxy):
    ssh, sql, log = proxy(sshd.port), proxy(db.url), sshd.root / logs.NAME
    logs.append(log, logs.records(6000))
    follower = harvester(
        db,
        sources=ssh.url_for(sshd.source()),
        ssh_known_hosts=sshd.known_hosts_at(ssh.port),
        db_url=sql.url_for(db.url),
        **REGEX,
    )
    sql.cut_after(b'"position"' if db.is_crate else b"COMMIT\0", times=2, skip=2)
    await follower.start()
    await eventually(db.count)
    ssh.reset()
    logs.append(log, logs.records(3000, first=6000))
    await eventually(db.count, lambda count: count >= 9000)
    await eventually(lambda: follower.metric("headrace_bytes_behind"), 0)
    assert (await follower.terminate()).code == 0
    assert sql.cuts == 2
    await assert_sequence(db, 9000)


async def test_rows_that_were_sent_early_go_with_the_commit_ahead_of_them(harvester, pg, sshd):
    follower = harvester(pg, **REGEX)
    await once(follower)
    gate = f"'{pg.table}'::regclass::oid::bigint"
    waits = f"seq <> 5000 OR pg_advisory_xact_lock_shared({gate})::text = ''"
    await pg.execute(f"ALTER TABLE {pg.table} ADD CHECK ({waits})")
    logs.append(sshd.root / logs.NAME, logs.records(16_000))
    ours = (
        f"FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE relation = '{pg.table}'::regclass"
    )
    async with pg.connect() as keeper:
        await keeper.execute(f"SELECT pg_advisory_lock({gate})")
        await follower.start()
        await eventually(lambda: pg.fetch(f"SELECT {ours} AND wait_event = 'advisory'"))
        await eventually(lambda: pg.fetch(f"SELECT {ours} AND state = 'idle in transaction'"))
        ahead = f"SELECT pg_terminate_backend(pid) {ours} AND wait_event = 'advisory'"
        await eventually(lambda: pg.fetch(ahead))
    await eventually(pg.count, lambda count: count >= 16_000)
    assert (await follower.terminate()).code == 0
    await assert_sequence(pg, 16_000)


async def test_unreadable_files_and_a_hung_host_hold_up_nothing(
    harvester, db, sshd_pair, proxy, size
):
    (good, other), count = sshd_pair, size(60, 2000)
    hung = proxy(other.port)
    hung.stall()
    lines = [write(good.root / f"{n}.log", [f"file {n} alone"])[0] for n in range(count)]
    for number in range(5):
        write(good.root / f"secret{number}", [f"secret {number}"])
        (good.root / f"secret{number}").chmod(0)
    follower = await harvester(
        db,
        sources=f"{hung.url_for(other.source())} {good.source()}",
        poll_interval="10ms",
        max_hosts=1,
    ).start()
    await eventually(db.count, count)

    async def handles_after(polls):
        name, backend = "headrace_request_duration_seconds_count", f"sftp:127.0.0.1:{good.port}"
        await eventually(lambda: follower.metric(name, backend=backend), lambda n: n >= polls)
        server = psutil.Process(good.pid).children(recursive=True)
        return psutil.Process(follower.pid).num_fds() + len(server)

    assert await handles_after(10) + 5 >= await handles_after(60)
    assert good.logins == 1
    assert await follower.metric("headrace_files_unreadable") == 5
    assert follower.output.count("cannot read") == 5
    assert f"sftp:127.0.0.1:{hung.port}" in (await follower.get("/readyz"))[1]
    await assert_exact(db, lines)


async def test_odd_lines_are_stored_or_rejected_once(harvester, db, sshd):
    lines = [b"%d fine\n" % number for number in range(10_000)]
    odd = [
        b"1 a\0b",
        b"2 caf\xe9",
        b"9" * 25 + b" big",
        b"4 " + b"x" * 70_000,
        b"5 " + b"y" * 40_000,
    ]
    lines[100:600:100] = [line + b"\n" for line in odd]
    logs.append(sshd.root / "app.log", lines)
    settings = {"format": "regex", "pattern": r"^(?<n>\d+) (?<text>.*)", "columns": {"n": "int"}}
    follower = harvester(db, max_record="64KiB", **settings)
    await once(follower)
    await once(follower)
    rejects = await db.rows(f"{db.table}_rejects", order_by="source_offset")
    assert [r["reason"] for r in rejects] == ["bad_encoding"] * 2 + ["bad_value", "too_large"]
    assert rejects[0]["source_offset"] == len(b"".join(lines[:100]))
    assert await db.count() == 9_996
    assert (
        await follower.run("rejects")
    ).stderr == "4 rejects: bad_encoding 2, bad_value 1, too_large 1\n"
    [summary] = summaries(await follower.run("replay", encoding="latin-1"))
    assert summary.split(" (")[0] == "4 received, 1 written, 3 rejected"
    assert len(await db.fetch(f"SELECT 1 FROM {db.table} WHERE n = 2")) >= 1
    assert "café" in {row["text"] for row in await db.rows()}


async def test_two_harvesters_on_the_same_sources(harvester, db, sshd):
    lines = [line for n in range(8) for line in write(sshd.root / f"{n}", numbered(n * 99, 99))]
    pair = await asyncio.gather(*(harvester(db, quiet_period="0").start() for _ in range(2)))
    for line in numbered(0, 12, "live"):
        for part in (line[:9], f"{line[9:]}\n"):
            logs.append(sshd.root / "live", [part.encode()])
            await asyncio.sleep(0.1)
        lines.append(line)
    await eventually(db.count, lambda count: count >= len(lines))
    assert [(await each.terminate()).code for each in pair] == [0, 0]
    await once(pair[0])
    await assert_exact(db, lines)


async def test_a_row_that_the_table_refuses_is_a_reject(harvester, pg, sshd):
    follower = harvester(pg)
    await once(follower)
    await pg.execute(f"ALTER TABLE {pg.table} ADD CHECK (message <> 'bad')")
    (sshd.root / "app.log").write_bytes(b"good\nbad\nfine\nbad")
    await once(follower)
    rejects = await pg.rows(f"{pg.table}_rejects", order_by="id")
    assert [(r["payload"], r["source_offset"]) for r in rejects] == [("bad", 5), ("bad", 14)]
    assert await pg.count() == 2


@pytest.mark.parametrize("suffix", ["", "_files"])
async def test_a_missing_table_or_ledger_stops_it(harvester, pg, sshd, suffix):
    write(sshd.root / "app.log", ["one"])
    await once(harvester(pg))
    await pg.execute(f"DROP TABLE {pg.table}{suffix}")
    result = await harvester(pg).run("run")
    assert result.code == 1
    assert f"{pg.table}{suffix} is missing" in result.stderr


async def test_commits_shrink_to_fit_the_servers_time_limit(harvester, pg, sshd):
    follower = harvester(pg, retry_budget="60s")
    await once(follower)
    await pg.execute(f"ALTER TABLE {pg.table} ADD CHECK (pg_sleep(0.001)::text = '')")
    await pg.execute(f"CREATE ROLE {pg.table} LOGIN SUPERUSER PASSWORD 'x'")
    await pg.execute(f"ALTER ROLE {pg.table} SET transaction_timeout = '1s'")
    lines = write(sshd.root / "app.log", numbered(0, 1500))
    await once(follower, db_url=pg.url.replace("postgres@", f"{pg.table}:x@") + "?sslmode=disable")
    await assert_exact(pg, lines)


async def test_csv_takes_its_columns_from_the_header(harvester, db, sshd):
    log, follower = sshd.root / "app.csv", harvester(db, format="csv")
    write(other := sshd.root / "other.csv", ["Id^User Name", "9^zed"])
    result = await follower.run("run", "--once")
    assert (result.code, "CSV_DELIMITER" in result.stderr) == (1, True)
    other.unlink()
    write(log, ["Id,User Name", "1,ann"])
    await once(follower)
    write(log, ['2,"bob', 'by"', "User Name,Id,a.b", "cy,3,x"])
    await once(follower)
    rows = await db.rows(order_by="id")
    assert [row["user_name"] for row in rows] == ["ann", "bob\nby", "cy"]
    assert "a_b" in str(rows[2]["extra"])


@pytest.mark.parametrize("seed", range(2))
async def test_random_appends_rotations_and_restarts_end_exact(harvester, db, sshd, seed, size):
    chance, log, lines = random.Random(seed), sshd.root / "app.log", []
    header = numbered(0, chance.choice([0, 3, 90]), "head")
    follower = await harvester(db, poll_interval="20ms", quiet_period="0").start()

    async def append():
        lines.extend(new := numbered(len(lines), chance.choice([1, 2, 30, 4000])))
        data = "".join(f"{line}\n" for line in new).encode()
        cut = chance.randrange(len(data))
        for part in (data[:cut], data[cut:]):
            logs.append(log, [part])
            await asyncio.sleep(chance.random() / 10)

    def begin():  # a generation that only starts like another could pass for its copy
        lines.extend(write(log, header + numbered(len(lines), 1, "first")))

    begin()
    for step in range(size(25, 400)):
        action = chance.choices(["append", "rename", "copy", "restart"], [12, 4, 3, 1])[0]
        if action == "append":
            await append()
        elif action == "restart":
            await (follower.kill() if chance.random() < 0.5 else follower.terminate())
            await follower.start()
        else:
            if action == "rename":
                logs.rotate(log)
            else:
                shutil.copy(log, sshd.root / f"app.log-{step:04}")
                os.truncate(log, 0)
            begin()
    await follower.kill()
    await once(follower)
    await assert_exact(db, lines)


async def test_a_file_that_is_rewritten_during_its_read(harvester, pg, sshd, proxy):
    log, ssh = sshd.root / logs.NAME, proxy(sshd.port, latency=0.1)
    logs.append(log, logs.records(30_000))
    newer = b"".join(logs.records(30_000, first=30_000))
    source, known = ssh.url_for(sshd.source()), sshd.known_hosts_at(ssh.port)
    follower = await harvester(pg, sources=source, ssh_known_hosts=known, **REGEX).start()
    await eventually(pg.count)
    ssh.stall()
    shutil.copy(log, f"{log}.1")
    log.write_bytes(newer)
    ssh.latency = 0
    ssh.resume()
    await eventually(pg.count, lambda count: count >= 60_000, timeout=180)
    await follower.terminate()
    await assert_sequence(pg, 60_000)
    assert (
        await pg.fetch(f"SELECT count(*) AS n FROM {pg.table} GROUP BY source_file")
        == [{"n": 30_000}] * 2
    )


async def test_the_backlog_shows_while_the_database_is_away(harvester, pg, sshd, proxy):
    link, log = proxy(pg.url), sshd.root / "app.log"
    lines = write(log, ["before"])
    follower = await harvester(pg, db_url=link.url_for(pg.url)).start()
    await eventually(pg.count, 1)
    link.refuse()
    lines += write(log, ["during"])
    await eventually(lambda: follower.metric("headrace_bytes_behind"), 7)
    await eventually(follower.ready, False)
    link.allow()
    await eventually(pg.count, 2)
    await follower.wait_ready()
    await assert_exact(pg, lines)
    assert sshd.logins == 1


async def test_a_wrong_format_is_reported_once_and_replayed(harvester, db, sshd):
    log, follower = sshd.root / "app.log", harvester(db, format="regex", pattern="^x(?<message>.*)")
    lines = write(log, numbered(0, 50))
    assert lines[0] in (await once(follower)).stderr
    logs.append(log, [b"half"])
    await once(follower)
    assert follower.output.count("nearly everything") == 1
    follower.settings["pattern"] = "(?<message>.*)"
    assert summaries(await follower.run("replay")) == all_written(51)
    write(log, [" a line"])
    await once(follower)
    await assert_exact(db, [*lines, "half a line"])


async def test_a_renamed_file_is_no_conflict_under_a_wider_key(harvester, db, sshd):
    if not db.is_crate:
        pytest.skip("only CrateDB can hold rows that the ledger does not know of")
    await db.execute(f"""
        CREATE TABLE {db.table} (message text, source_host text, source_path text,
            source_file text, source_offset bigint,
            PRIMARY KEY (source_host, source_file, source_offset))
    """)
    lines, follower = write(sshd.root / "app.log", numbered(0, 3)), harvester(db)
    await once(follower)
    await db.refresh(f"{db.table}_files")
    await db.execute(rf"""
        UPDATE {db.table}_files
        SET state = regexp_replace(state, 'position":.[0-9]+,[0-9]+', 'position":[0,0')
    """)  # as after a crash between the rows and their offset
    (sshd.root / "app.log").rename(sshd.root / "app.log.1")
    await once(follower)
    await assert_exact(db, lines)


async def test_csv_that_lost_its_header_to_a_truncation_is_rejected(harvester, pg, sshd):
    log, follower = sshd.root / "app.csv", harvester(pg, format="csv")
    write(log, ["level,message", "info,one"])
    await once(follower)
    log.write_text("info,two\ninfo,three\n")
    await once(follower)
    rejects = await pg.rows(f"{pg.table}_rejects", order_by="source_offset")
    assert [(r["reason"], r["payload"]) for r in rejects] == [
        ("no_header", "info,two"),
        ("no_header", "info,three"),
    ]
    assert await pg.count() == 1


async def test_a_replay_keeps_the_encoding_of_a_byte_order_mark(harvester, pg, sshd):
    (sshd.root / "app.log").write_text("one\ncafé\n", encoding="utf-8-sig")
    follower = harvester(pg, encoding="cp1252", format="regex", pattern="(?<message>one)")
    await once(follower)
    await follower.run("replay", pattern="(?<message>.+)")
    await assert_exact(pg, ["one", "café"])


async def test_a_replay_in_which_nothing_parses_keeps_the_rejects(harvester, db, sshd):
    write(sshd.root / "access.log", ["junk"])
    follower = harvester(db, format="combined")
    await once(follower)
    assert summaries(await follower.run("replay")) == [
        "1 received, 0 written, 1 rejected (no_match 1), 0 skipped"
    ]
    assert (await db.count(), await db.count(f"{db.table}_rejects")) == (0, 1)


async def test_a_followed_log_keeps_its_times_through_the_hour_that_repeats(harvester, pg, sshd):
    log, columns = sshd.root / "app.log", {"at": {"type": "timestamp", "from": "message"}}
    follower = harvester(pg, columns=columns, timezone="Europe/Berlin")
    moments = [datetime(2024, 10, 27, *time, tzinfo=UTC) for time in ((0, 50), (1, 10))]
    for moment, local in zip(moments, ("02:50", "02:10"), strict=True):
        write(log, [f"2024-10-27 {local}"])
        os.utime(log, (moment.timestamp(),) * 2)
        await once(follower)
    assert [row["at"] for row in await pg.rows(order_by="source_offset")] == moments
