"""Several routes in one harvester."""

import json

import pytest

from headrace_sandbox.servers import Sshd
from tests.harvester.support import numbered, once, summaries, toml, write
from tests.support import eventually


def routes_on(sshd, db, *names, **keys):
    """Each follows the log of its name, into a table that the fixture drops."""
    return {
        name: {"sources": [sshd.source(f"{name}.log*")], "table": f"{db.table}_{name}", **keys}
        for name in names
    }


async def loaded(db, route, count):
    await eventually(lambda: db.count(f"{db.table}_{route}"), count)


async def unready(harvester):
    """The names of the routes that `/readyz` blames."""
    _, text = await harvester.get("/readyz")
    return {line.split(":")[0].removeprefix("route ") for line in text.splitlines()} - {"ready"}


async def test_a_lone_harvester_moves_into_a_route_and_loads_nothing_again(harvester, db, sshd):
    write(sshd.root / "app.log", numbered(0, 10))
    await once(harvester(db))
    write(sshd.root / "app.log", numbered(10, 3))
    routes = toml({db.table: {"exclude": ["a b,c"]}})
    write(sshd.root / "a b,c", ["left out"])
    result = await once(harvester(db, table="ignored", routes=routes))
    assert summaries(result) == [f"route {db.table}: 3 received, 3 written, 0 rejected, 0 skipped"]
    assert await db.count() == 13


async def test_more_routes_than_a_server_has_sessions_share_one_login(harvester, pg, serve):
    host, names = serve(Sshd(config=["MaxSessions 1"])), [f"r{n}" for n in range(12)]
    ssh = {"ssh_key_file": host.client_key, "ssh_known_hosts": host.known_hosts}
    follower = await harvester(pg, routes=toml(routes_on(host, pg, *names)), **ssh).start()
    for logins in (1, 2):
        for name in names:
            write(host.root / f"{name}.log", numbered(5 * logins, 5, name))
        for name in names:
            await loaded(pg, name, 5 * logins)
        assert (host.logins, host.open_connections) == (logins, 1)
        host.restart()
    for name in ("r1", "r11"):
        size = (host.root / f"{name}.log").stat().st_size
        assert await follower.metric("headrace_bytes_read_total", route=name) >= size
        assert await follower.metric("headrace_records_written_total", route=name) == 10


async def test_a_route_with_a_wrong_key_does_not_ride_on_anothers_login(harvester, pg, sshd, serve):
    routes = routes_on(sshd, pg, "good")
    routes |= routes_on(sshd, pg, "bad1", "bad2", ssh_key_file=str(serve(Sshd()).client_key))
    for name in routes:
        write(sshd.root / f"{name}.log", ["one"])
    result = await harvester(pg, routes=toml(routes)).run("run", "--once")
    assert [await pg.count(each["table"]) for each in routes.values()] == [1, 0, 0]
    assert (result.code, result.stderr.count("refused the login")) == (1, 2)
    await eventually(lambda: sshd.log.count("authenticating user"), 1)


async def test_routes_that_would_share_state_are_refused(harvester, pg):
    def route(**keys):
        return {"sources": "sftp://u@127.0.0.1/a", "table": "logs"} | keys

    other_host = {"sources": "sftp://u@127.0.0.1:1/a", "format": "syslog"}
    for second, line in [
        (
            route(sources="sftp://v@127.0.0.1:22/b", table="public.LOGS"),
            "table: would share the host 127.0.0.1 in the ledger public.logs_files "
            "with the route a",
        ),
        (route(table="logs_files"), "table: would share the table logs_files with the route a"),
        (
            route(keep="7d", **other_host),
            "keep: must be that of the route a, which fills the same table",
        ),
        (
            route(workers=2, **other_host),
            "workers: is a setting of the whole process: give it as HARVESTER_WORKERS",
        ),
    ]:
        result = await harvester(pg, routes=toml({"a": route(), "b": second})).run("run")
        assert (result.code, result.stderr) == (78, f"error: route b: {line}\n")


async def test_one_ledger_under_two_addresses_is_known_by_the_server(harvester, pg, sshd, proxy):
    write(sshd.root / "app.log", numbered(0, 10))
    other_url = proxy(pg.url).url_for(pg.url)
    routes = {"a": {"table": pg.table}, "b": {"table": pg.table, "db_url": other_url}}
    result = await harvester(pg, routes=toml(routes)).run("run", "--once")
    assert (result.code, await pg.count()) == (78, 10)


async def test_a_locked_table_holds_up_no_other_route(harvester, pg, sshd):
    follower = harvester(pg, routes=toml(routes_on(sshd, pg, "locked", "free")), max_hosts=1)
    await (await follower.start()).wait_ready()
    async with pg.connect() as holder, holder.transaction():
        await holder.execute(f"LOCK {pg.table}_locked")
        # More than its budget, and all at once, or a poll could stop at the lock with a small part.
        write(sshd.root / "new", numbered(0, 15_000, "x" * 1000))
        (sshd.root / "new").rename(sshd.root / "locked.log")
        fill = "headrace_queue_fill_ratio"
        await eventually(lambda: follower.metric(fill, route="locked"), lambda ratio: ratio > 0.5)
        write(sshd.root / "free.log", numbered(0, 15_000, "y" * 1000))
        await loaded(pg, "free", 15_000)
        await eventually(lambda: unready(follower), {"locked"})
    await loaded(pg, "locked", 15_000)
    await follower.wait_ready()
    assert sshd.logins == 1


async def test_a_misfit_table_and_a_dead_host_show_by_name_and_catch_up(harvester, pg, sshd_pair):
    near, far = sshd_pair
    routes = routes_on(near, pg, "well", "misfit") | routes_on(far, pg, "dead")
    for host, name in ((near, "well"), (near, "misfit"), (far, "dead")):
        write(host.root / f"{name}.log", numbered(0, 10))
    await pg.execute(f"CREATE TABLE {pg.table}_misfit (other text)")
    far.stop()
    known = near.known_hosts + far.known_hosts
    follower = await harvester(pg, routes=toml(routes), ssh_known_hosts=known).start()
    await loaded(pg, "well", 10)
    await eventually(lambda: unready(follower), {"misfit", "dead"})
    far.start()
    assert (await follower.run("migrate", "--route", "misfit")).code == 0
    await loaded(pg, "dead", 10)
    await loaded(pg, "misfit", 10)
    await follower.wait_ready()
    assert (await follower.terminate()).code == 0


@pytest.mark.parametrize("load", ["backlog", "runaway pattern"])
async def test_a_busy_route_does_not_starve_a_quiet_one(harvester, pg, sshd, load):
    routes = routes_on(sshd, pg, "busy", "quiet")
    if load == "backlog":
        await once(harvester(pg, routes=toml(routes)))
        slowly = "ALTER TABLE {} ADD CHECK (pg_sleep(0.005) IS NOT NULL)"
        await pg.execute(slowly.format(routes["busy"]["table"]))
        write(sshd.root / "busy.log", numbered(0, 30_000, "x" * 1000))
    else:
        routes["busy"] |= {"format": "regex", "pattern": "^(?<word>(a+)+)$"}
        write(sshd.root / "busy.log", numbered(0, 30_000, "a" * 40))
    follower = await harvester(pg, routes=toml(routes)).start()
    await eventually(lambda: follower.metric("headrace_queue_fill_ratio", route="busy"))
    for count in (1, 2):
        write(sshd.root / "quiet.log", numbered(count, 1))
        await loaded(pg, "quiet", count)
    assert await follower.metric("headrace_bytes_behind", route="busy") > 0


async def test_a_backlog_on_a_slow_link_lets_another_route_through(harvester, pg, sshd, proxy):
    link = proxy(sshd.url, bandwidth=2_000_000)
    routes = routes_on(sshd, pg, "busy", "quiet")
    for keys in routes.values():
        keys["sources"] = keys["sources"][0].replace(f":{sshd.port}/", f":{link.port}/")
    write(sshd.root / "busy.log", numbered(0, 40_000, "x" * 1000))
    known = sshd.known_hosts_at(link.port)
    follower = await harvester(pg, routes=toml(routes), ssh_known_hosts=known).start()
    await eventually(lambda: follower.metric("headrace_bytes_read_total"), lambda n: n > 10**6)
    write(sshd.root / "quiet.log", ["one"])
    await loaded(pg, "quiet", 1)
    assert await follower.metric("headrace_bytes_read_total", route="busy") < 25_000_000


async def test_commands_keep_apart_the_routes_of_one_table(harvester, db, sshd_pair):
    routes = {
        name: {"sources": host.source(), "table": db.table, "format": "regex", "pattern": pattern}
        for name, host, pattern in zip("ab", sshd_pair, ("^a(?<n>.)", "^b(?<n>.)"), strict=True)
    }
    routes["c"] = routes["a"] | {"table": f"{db.table}_c"}
    for host in sshd_pair:
        write(host.root / "app.log", ["a1", "b2"])
    follower = harvester(db, routes=toml(routes))
    follower.settings["ssh_known_hosts"] = trusted = (await follower.run("trust")).stdout
    assert trusted.splitlines()[1::2] == [host.known_hosts.strip() for host in sshd_pair]
    await once(follower)
    checked = await follower.run("check")
    assert (checked.code, "warn" in checked.stdout) == (0, False)
    for command in ("files", "rejects"):
        records = map(json.loads, (await follower.run(command)).stdout.splitlines())
        assert [each["route"] for each in records] == ["a", "b", "c"]
    assert summaries(await follower.run("replay", ssh_key_file="/missing")) == [
        f"route {name}: 1 received, 0 written, 1 rejected (no_match 1), 0 skipped" for name in "abc"
    ]
    assert await db.count() == 2
