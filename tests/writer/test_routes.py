"""Several routes in one process: each is what a lone writer is, and none holds up another."""

import json

import pytest

from tests.support import eventually

NUMBERED = {"n": "int"}


def numbered(*span):
    return ({"n": n} for n in range(*span))


async def numbers(db, key):
    return sorted(row["n"] for row in await db.rows(f"{db.table}_{key}"))


async def test_each_route_fills_its_own_table_and_each_command_covers_them(db, writer_for, routes):
    a, b = f"{db.table}_a", f"{db.table}_b"
    writer = await writer_for(db, columns=NUMBERED, routes=routes(db, a={}, b={})).up()
    await writer.send(*numbered(3), topic="a")
    await writer.send({"n": 7}, {"n": "x"}, topic="b")
    await eventually(lambda: writer.metric("headrace_records_written_total", route=a), 3)
    await eventually(lambda: writer.metric("headrace_records_rejected_total", route=b), 1)
    assert (await writer.terminate()).code == 0
    assert (await numbers(db, "a"), await numbers(db, "b"), await db.columns()) == (
        [0, 1, 2],
        [7],
        {},
    )

    await writer.send({"n": 3}, topic="a")
    await writer.send({"n": 8}, topic="b")
    once = await writer.run("run", "--once", "--route", b)
    [summary] = once.stdout.splitlines()
    assert (once.code, summary.split(", ")[:2]) == (0, [f"route {b}: 1 received", "1 written"])
    assert (await numbers(db, "a"), await numbers(db, "b")) == ([0, 1, 2], [7, 8])
    checked = await writer.run("check")
    assert (checked.code, checked.stdout.count("other spool")) == (0, 0)
    listed = await writer.run("rejects")
    assert [json.loads(line)["route"] for line in listed.stdout.splitlines()] == [b]


async def test_parse_shows_only_the_routes_that_a_topic_reaches(pg, writer_for, routes, name):
    everything = {"mqtt_topics": [f"{name}/#"], "mqtt_exclude": [f"{name}/b"]}
    writer = writer_for(pg, columns=NUMBERED, routes=routes(pg, a={}, b={}, c=everything))
    (writer.home / "sample").write_text('{"n": 1}')
    for options, keys in (
        ([], "abc"),
        (["--topic", f"{name}/a"], "ac"),
        (["--topic", f"{name}/b"], "b"),
    ):
        shown = (await writer.run("parse", "sample", *options)).stdout.splitlines()
        assert list(map(json.loads, shown)) == [{"route": f"{pg.table}_{k}", "n": 1} for k in keys]
    result = await writer.run("parse", "sample", "--topic", "other", "--route", f"{pg.table}_a")
    last = f"Error: the topic 'other' reaches none of these routes: {pg.table}_a"
    assert (result.code, result.stderr.splitlines()[-1]) == (2, last)


@pytest.mark.parametrize(
    ("both", "mistake"),
    [
        (
            'table = "t"',
            "mqtt_client_id: would share the spool or the session of the table t",
        ),
        ('mqtt_client_id = "x"', "mqtt_client_id: would share the spool or the session 'x'"),
        ('mqtt_share_group = "g"', "mqtt_share_group: would share the messages of 'messbox/#'"),
    ],
)
async def test_two_routes_that_would_share_their_state_are_refused(pg, writer_for, both, mistake):
    writer = writer_for(pg, mqtt_topics=None, routes=f"[a]\n{both}\n[b]\n{both}")
    result = await writer.run("run", "--route", "a")
    assert (result.code, result.stderr) == (78, f"error: route b: {mistake} with the route a\n")


async def test_one_routes_keep_may_not_remove_anothers_rows(pg, writer_for):
    file = '[t]\n[b]\ntable = "t"\nkeep = "1d"'
    result = await writer_for(pg, mqtt_client_id="x", routes=file).run("run")
    assert (result.code, result.stderr) == (
        78,
        "error: route b: keep: must be as in the route t, which fills the same table: "
        "an age removes the rows of both\n",
    )


async def test_a_route_spools_while_its_table_is_broken_and_catches_up(db, writer_for, routes):
    broken = f"{db.table}_a"
    await db.execute(f"CREATE TABLE {broken} (other text)")
    writer = writer_for(db, columns=NUMBERED, routes=routes(db, a={}, b={}))
    await writer.start()
    await eventually(lambda: writer.metric("headrace_backend_up", backend="mqtt"), 2)
    await writer.send(*numbered(50), topic="a")
    await writer.send(*numbered(50), topic="b")
    await eventually(lambda: numbers(db, "b"), list(range(50)))
    await eventually(lambda: writer.metric("headrace_spool_messages", route=broken), 50)
    await eventually(lambda: writer.metric("headrace_needs_attention", concern="stopped"), 1)
    status, body = await writer.get("/readyz")
    [line] = [each for each in body.splitlines() if "route " in each]
    assert status == 503
    assert line.startswith(f"route {broken}: stopped: the table {broken} does not fit: ")
    assert (await writer.run("migrate")).code == 0
    await eventually(lambda: numbers(db, "a"), list(range(50)))
    await writer.wait_ready()


async def test_locked_tables_and_full_spools_hold_up_no_other_route(pg, writer_for, routes):
    stuck = {key: {"spool_limit": "64KiB", "batch_size": 100} for key in "abcd"}
    writer = await writer_for(pg, columns=NUMBERED, routes=routes(pg, **stuck, free={})).up()
    async with pg.connect() as holder, holder.transaction():
        await holder.execute(f"LOCK {', '.join(f'{pg.table}_{key}' for key in stuck)}")
        for key in stuck:
            await writer.send(*numbered(3000), topic=key)
        await eventually(lambda: writer.metric("headrace_spool_full"), len(stuck))
        await writer.send(*numbered(3000), topic="free")
        await eventually(lambda: numbers(pg, "free"), list(range(3000)))
        lines = (await writer.get("/readyz"))[1].splitlines()
        assert f"route {pg.table}_a: spool: full: it has reached SPOOL_LIMIT" in lines
    for key in stuck:
        await eventually(lambda key=key: numbers(pg, key), list(range(3000)))
    await writer.wait_ready()


async def test_a_quiet_route_is_written_before_a_busy_ones_backlog_ends(pg, writer_for, routes):
    busy = f"{pg.table}_busy"
    await pg.execute(f"CREATE TABLE {busy} (n bigint CHECK (pg_sleep(0.1)::text = ''))")
    file = routes(pg, busy={"batch_size": 5}, quiet={})
    writer = await writer_for(pg, columns=NUMBERED, routes=file).up()
    await writer.send(*numbered(3000), topic="busy")
    await eventually(lambda: pg.count(busy))
    await writer.send({"n": 1}, topic="quiet")
    await eventually(lambda: numbers(pg, "quiet"), [1])
    assert await writer.metric("headrace_spool_messages", route=busy) > 0


async def test_a_route_whose_spool_is_in_use_starts_once_it_is_free(pg, writer_for, routes):
    first = writer_for(pg, columns=NUMBERED, routes=routes(pg, a={}))
    first.settings["state_dir"] = first.home
    await first.up()
    second = writer_for(pg, columns=NUMBERED, routes=routes(pg, a={}, b={}), state_dir=first.home)
    await second.start()
    await eventually(lambda: second.metric("headrace_needs_attention", concern="stopped"), 1)
    await first.terminate()
    await first.send({"n": 1}, topic="a")
    await eventually(lambda: numbers(pg, "a"), [1])
    await second.wait_ready()
