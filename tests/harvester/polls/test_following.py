import gzip
import json
import os
import shutil
import time

from headrace_sandbox.traffic import logs
from tests.harvester.support import (
    REGEX,
    all_written,
    assert_exact,
    assert_sequence,
    messages,
    more_polls,
    numbered,
    once,
    summaries,
    write,
)
from tests.support import eventually


async def test_files_of_one_name_on_two_hosts_load_once(harvester, db, sshd_pair, size):
    each = size(5_000, 150_000)
    for number, host in enumerate(sshd_pair):
        logs.append(host.root / "epf_perf.log.1", logs.records(each, first=number * each))
    sources = " ".join(host.source("epf_perf.log*") for host in sshd_pair)
    known = "".join(host.known_hosts for host in sshd_pair)
    both = harvester(db, sources=sources, ssh_known_hosts=known, workers=2, **REGEX)
    assert summaries(await once(both)) == all_written(2 * each)
    assert summaries(await once(both)) == all_written(0)
    await assert_sequence(db, 2 * each)
    [row] = await db.fetch(f"SELECT * FROM {db.table} WHERE seq = 2")
    assert row["source_host"] == f"127.0.0.1:{sshd_pair[0].port}"
    assert (row["source_path"], row["source_offset"]) == (
        f"{sshd_pair[0].root}/epf_perf.log.1",
        2000,
    )


async def test_growth_and_compression_while_stopped(harvester, db, sshd):
    log, follower = sshd.root / "app.log", harvester(db)
    lines = write(log, numbered(0, 1000))
    await once(follower)
    lines += write(log, numbered(1000, 50))
    logs.compress(log.rename(sshd.root / "app.log.1"))
    lines += write(log, numbered(1050, 10))
    assert summaries(await once(follower)) == all_written(60)
    await assert_exact(db, lines)
    shown = [json.loads(line) for line in (await follower.run("files")).stdout.splitlines()]
    assert [(f["path"], f["rows"], f["bytes_behind"]) for f in shown] == [
        (f"{log}.1.gz", 1050, 0),
        (str(log), 10, 0),
    ]


async def test_a_half_written_gzip_beside_its_original(harvester, db, sshd):
    plain, packed, follower = sshd.root / "app.log.1", sshd.root / "app.log.1.gz", harvester(db)
    lines = write(plain, numbered(0, 5000))
    whole = gzip.compress(plain.read_bytes())
    packed.write_bytes(whole[: len(whole) // 2])
    os.utime(packed, (1e9, 1e9))
    await once(follower)
    packed.write_bytes(whole)
    plain.unlink()
    await once(follower)
    await assert_exact(db, lines)


async def test_generations_that_share_a_header(harvester, db, sshd):
    log, header = sshd.root / "app.log", numbered(0, 90, "head")
    follower, lines = harvester(db), []
    for generation, steps in enumerate([(100,), (0, 20, 200), (30,), (500,)]):
        lines += write(log, header)
        for step, count in enumerate(steps):
            lines += write(log, numbered(step * 1000, count, f"gen{generation}"))
            await once(follower)
        logs.rotate(log)
    await once(follower)
    await assert_exact(db, lines)


async def test_a_tiny_file_grows_across_a_restart_and_a_rename(harvester, db, sshd):
    log, lines = sshd.root / "app.log", ["x" * 41]
    write(log, lines)
    follower = await harvester(db, quiet_period="1h").start()
    await eventually(db.count, 1)
    assert (await follower.terminate()).code == 0
    lines += write(log.rename(sshd.root / "app.log-20240301"), numbered(0, 300))
    await once(follower)
    await assert_exact(db, lines)


async def test_copy_and_truncate_between_two_polls(harvester, db, sshd):
    log, follower = sshd.root / "app.log", harvester(db)
    lines = write(log, numbered(0, 1000))
    await once(follower)
    lines += write(log, numbered(1000, 100))
    shutil.copy(log, sshd.root / "app.log.1")
    os.truncate(log, 0)
    lines += write(log, numbered(1100, 2000))
    await once(follower)
    await assert_exact(db, lines)


async def test_links_and_shorter_copies_add_no_rows(harvester, db, sshd):
    log, follower = sshd.root / "app.log", harvester(db)
    lines = write(log, numbered(0, 5000) + ["again"] * 3)
    (sshd.root / "current").symlink_to(log)
    (sshd.root / "dangling").symlink_to(sshd.root / "nothing")
    os.mkfifo(sshd.root / "pipe")
    await once(follower)
    (sshd.root / "app.log.1").write_bytes(log.read_bytes()[:70_001])
    assert "not loading a copy" in (await once(follower)).stderr
    log.unlink()
    logs.compress(sshd.root / "app.log.1")
    await once(follower)
    await assert_exact(db, lines)


async def test_half_a_line_becomes_one_row(harvester, db, sshd):
    log, line = sshd.root / "app.log", "Grüße aus Köln\n".encode()
    logs.append(log, [b"first\n", line[:3]])
    follower = await harvester(db).start()
    await eventually(lambda: db.count(f"{db.table}_rejects"), 1)
    logs.append(log, [line[3:7]])
    await eventually(lambda: messages(db), ["Grüße", "first"])
    logs.append(log, [line[7:]])
    await eventually(lambda: messages(db), ["Grüße aus Köln", "first"])
    await assert_exact(db, ["first", "Grüße aus Köln"])
    shown = json.loads((await follower.run("files")).stdout)
    assert (shown["rows"], shown["rejects"]) == (2, 0)


async def test_an_open_record_is_replaced_even_if_its_row_moved(harvester, pg, sshd):
    log, follower = sshd.root / "app.log", harvester(pg, record_start=r"\d+ ")
    logs.append(log, [b"1 ok\n2 failed\n  at a\n3"])
    await once(follower)
    await pg.execute(f"UPDATE {pg.table} SET message = message")
    logs.append(log, [b" next\n  at b\n"])
    await once(follower)
    await assert_exact(pg, ["1 ok", "2 failed\n  at a", "3 next\n  at b"])


async def test_files_padded_with_nuls(harvester, pg, sshd):
    log, follower = sshd.root / "app.log", harvester(pg)
    for content in (b"one\n", b"one\ntwo\n"):
        log.write_bytes(content.ljust(65536, b"\0"))
        await once(follower)
    log.write_bytes(b"\0" * 3_000_000 + b"three\n")
    await once(follower)
    await assert_exact(pg, ["one", "two", "three"])


async def test_globs_exclusions_and_old_files(harvester, pg, sshd):
    (sshd.root / "a/b").mkdir(parents=True)
    for name in ("top.log", "a/b/deep.log", "a/debug.log", "a/old.log", "a/.hidden.log", "a/x.txt"):
        write(sshd.root / name, [name])
    write(sshd.root / os.fsdecode(b"caf\xe9.log"), ["latin"])
    os.utime(sshd.root / "a/old.log", (time.time() - 3 * 86400,) * 2)
    await once(harvester(pg, sources=sshd.source("**/*.log"), exclude="debug*", ignore_older="1d"))
    await assert_exact(pg, ["top.log", "a/b/deep.log", "latin"])


async def test_rotated_generations_load_oldest_first_and_are_not_read_again(harvester, pg, sshd):
    log = sshd.root / "app.log"
    for generation in range(4):
        write(log, [f"generation {generation}"])
        logs.rotate(log)
    for path in sshd.root.iterdir():
        os.utime(path, (1e9, 1e9))
    follower = harvester(pg)
    await once(follower)
    assert [row["message"][-1] for row in await pg.rows(order_by="ctid")] == list("0123")
    await follower.start()
    await eventually(lambda: follower.metric("headrace_files_tracked"), 4)
    assert await follower.metric("headrace_bytes_read_total") == 0


async def test_metrics_count_rotations_and_vanished_bytes(harvester, pg, sshd):
    log = sshd.root / "app.log"
    log.write_bytes(b"whole\nhalf")
    follower = await harvester(pg, quiet_period="1h").start()
    await eventually(pg.count, 1)
    await eventually(lambda: follower.metric("headrace_bytes_behind"), 4)
    write(sshd.root / ".new", ["another"])
    (sshd.root / ".new").rename(log)
    await eventually(lambda: follower.metric("headrace_bytes_vanished_total"), 4)
    assert await follower.metric("headrace_rotations_total") == 1
    await eventually(lambda: follower.metric("headrace_bytes_behind"), 0)


async def test_the_ledger_forgets_what_has_long_been_gone(harvester, db, sshd):
    follower, ledger = harvester(db), f"{db.table}_files"
    for name in "ab":
        write(sshd.root / name, [name])
    await once(follower)
    (sshd.root / "a").unlink()
    await once(follower)
    assert await db.count(ledger) == 2
    await db.execute(
        f"""UPDATE {ledger} SET state = regexp_replace(state, 'since":[0-9]+', 'since":1000')"""
    )
    await once(follower)
    assert [row["path"] for row in await db.rows(ledger)] == [f"{sshd.root}/b"]


async def test_replicas_share_the_hosts(harvester, pg, sshd_pair):
    lines = [write(host.root / "a", [str(host.port)])[0] for host in sshd_pair]
    sources = " ".join(host.source() for host in sshd_pair)
    known = "".join(host.known_hosts for host in sshd_pair)
    for share in ("0/2", "1/2"):
        await once(harvester(pg, sources=sources, ssh_known_hosts=known, share=share))
    await assert_exact(pg, lines)
    assert [host.logins for host in sshd_pair] == [1, 1]


async def test_a_gzip_file_that_grows_by_small_members(harvester, db, sshd):
    log, follower, lines = sshd.root / "app.log.gz", harvester(db), []
    for _ in range(2):
        lines += (new := numbered(len(lines), 2000))
        logs.append(log, (gzip.compress(f"{line}\n".encode()) for line in new))
        await once(follower)
    await assert_exact(db, lines)


async def test_a_file_that_is_uploaded_again_over_itself(harvester, pg, sshd):
    log = sshd.root / "app.log"
    lines = write(log, numbered(0, 10_000))
    follower = await harvester(pg, quiet_period="1h").start()
    await eventually(pg.count, 10_000)
    whole = log.read_bytes()
    log.write_bytes(whole[:100_000])
    await more_polls(follower, sshd, 4)
    logs.append(log, [whole[100_000:]])
    lines += write(log, ["new"])
    await eventually(lambda: messages(pg), lambda found: "new" in found)
    await assert_exact(pg, lines)


async def test_a_shorter_file_with_a_long_shared_start_loads_once_it_rests(harvester, pg, sshd):
    log, header = sshd.root / "app.log", numbered(0, 1000, "head")
    lines = write(log, header + numbered(0, 1000, "old"))
    await once(harvester(pg))
    log.unlink()
    lines += write(log, [*header, "new"])
    await once(harvester(pg))
    await assert_exact(pg, lines)


async def test_a_gzip_file_that_never_gets_its_end_is_reported(harvester, pg, sshd):
    (sshd.root / "app.log.gz").write_bytes(gzip.compress(b"one\n")[:-4])
    follower = await harvester(pg).start()
    await eventually(lambda: follower.metric("headrace_files_unreadable"), 1)
    assert "without its end" in follower.output


async def test_a_change_among_files_at_rest_is_found(harvester, pg, sshd):
    paths, lines = [sshd.root / f"{number}.log" for number in range(250)], []
    for number, path in enumerate(paths):
        lines += write(path, numbered(number, 1))
        os.utime(path, (1e9, 1e9))
    follower = await harvester(pg).start()
    await eventually(pg.count, len(lines))
    for path in (paths[0], paths[-1], sshd.root / "new.log"):
        await more_polls(follower, sshd, 4)
        lines += write(path, numbered(len(lines), 1))
        os.utime(path, (1e9, 1e9))
        await eventually(pg.count, len(lines))
    await assert_exact(pg, lines)
