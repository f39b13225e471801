"""Host lists, standbys, and commits whose fate is not known."""

import asyncio
from dataclasses import replace

import pytest

from headrace.errors import Stop
from headrace.runtime.lifecycle import Run
from headrace.sql.database import Database
from headrace.sql.settings import DatabaseEndpoint
from headrace_sandbox.servers import Postgres
from tests.support import eventually

LACKS = "it lacks the last of them now, as after a failover to a standby that was behind"
WAITING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


def listing(*urls, query=""):
    """One URL with the hosts of all these."""
    login, path = urls[0].split("@")[0], urls[0].rsplit("/", 1)[1]
    return f"{login}@{','.join(url.split('@')[1].split('/')[0] for url in urls)}/{path}{query}"


def database(url, budget=20, **endpoint):
    made = Database(DatabaseEndpoint(url=url, **endpoint), Run(once=True, retry_budget=budget))
    made.losses = []
    made.on_lost_commits = lambda message: made.losses.append(message.partition("UTC, but ")[2])
    return made


def insert(number):
    return lambda session: session.execute("INSERT INTO t VALUES ($1)", number)


@pytest.fixture
def pair(serve):
    primary = serve(Postgres())
    primary.sql("CREATE TABLE t (n int)")
    return primary, serve(Postgres(standby_of=primary))


def test_a_url_lists_its_hosts_as_in_libpq():
    endpoint = DatabaseEndpoint(url="postgresql://ann:p,@x@a,[::1]:5433,b:1/logs?sslmode=disable")
    assert [str(each) for each in endpoint.addresses] == [
        *("postgresql://a:5432/logs", "postgresql://[::1]:5433/logs", "postgresql://b:1/logs")
    ]
    assert endpoint.credentials == ("ann", "p,@x")
    assert DatabaseEndpoint(url="postgresql://ann:secret@localhost,far/logs").guards_password


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("postgresql://a,,b/x", "names no host"),
        ("postgresql://a/x,postgresql://b/x", "takes one URL, which may list hosts"),
        ("postgresql://a,b/x?target_session_attrs=standby", "any, read-write, primary, to write"),
    ],
)
def test_a_list_that_cannot_work_is_refused(url, problem):
    with pytest.raises(ValueError, match=problem):
        DatabaseEndpoint(url=url)


@pytest.mark.parametrize("attrs", ["any", "read-write", "primary"])
async def test_the_next_host_takes_over_from_a_dead_or_a_silent_one(db, proxy, attrs):
    dead, silent, first, second = (proxy(db.url) for _ in range(4))
    dead.refuse()
    silent.stall()
    urls = (each.url_for(db.url) for each in (dead, silent, first, second))
    query = f"?target_session_attrs={attrs}&connect_timeout=2"
    async with database(listing(*urls, query=query)) as hosts:
        await hosts.call(lambda session: session.fetch("SELECT 1"))
        first.refuse()
        await hosts.call(lambda session: session.fetch("SELECT 1"))
    assert (second.connections > 0, hosts.losses) == (True, [])


async def test_a_standby_is_passed_over_and_fails_the_check(pair, daemon):
    primary, standby = pair
    async with database(listing(standby.url, primary.url)) as hosts:
        await hosts.call(insert(1))
    assert primary.sql("SELECT count(*) FROM t") == "1"
    async with database(standby.url) as reader:
        assert await reader.call(lambda session: session.fetch("SELECT 1"))
    async with database(f"{standby.url}?target_session_attrs=read-write", budget=0) as strict:
        with pytest.raises(Stop, match=r"is a standby, and takes no writes$"):
            await strict.call(lambda session: session.fetch("SELECT 1"))
    result = await daemon("writer", db_url=standby.url, mqtt_url="mqtt://127.0.0.1:1").run("check")
    address = standby.url.replace("postgres@", "")
    assert (
        f"FAIL  database: {address} is a standby, and takes no writes: "
        "give the primary in DB_URL, or list all the hosts"
    ) in result.stdout.splitlines()


@pytest.mark.parametrize("is_behind", [False, True])
async def test_a_failover_is_reported_only_if_commits_are_missing(pair, is_behind):
    primary, standby = pair
    async with database(listing(primary.url, standby.url)) as hosts:
        await hosts.call(insert(1))
        standby.catch_up(primary)
        if is_behind:
            standby.stop_streaming()
            await hosts.call(insert(2))
        primary.kill()
        standby.promote()
        for _ in range(5):  # others use up the numbers and the log positions of what was lost
            standby.sql("INSERT INTO t SELECT generate_series(1, 1000)")
        await hosts.call(insert(3))
        await hosts.call(insert(4))
    assert hosts.losses == [LACKS] * is_behind


async def test_a_restart_or_a_crash_is_no_loss_but_another_cluster_is_reported(serve):
    server, other = serve(Postgres()), serve(Postgres())
    for each in (server, other):
        each.sql("CREATE TABLE t (n int)")
    async with database(listing(server.url, f"{other.url}")) as hosts:
        for end in (server.stop, server.kill, server.stop):
            await hosts.call(insert(1))
            end()
            server.start()
        await hosts.call(insert(1))
        assert (server.sql("SELECT count(*) FROM t"), hosts.losses) == ("4", [])
        server.stop()
        await hosts.call(insert(1))
    assert hosts.losses == ["another cluster answers now, which may lack them"]


async def test_a_commit_that_waits_for_its_standby_is_not_sent_again(pair):
    primary, standby = pair
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = 'standby'")
    primary.sql("SELECT pg_reload_conf()")
    await eventually(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication"), "sync")
    standby.stop()
    async with database(primary.url, budget=60, timeout="500ms") as waiting:
        call = asyncio.create_task(waiting.call(insert(1)))
        await eventually(lambda: "synchronous standby" in waiting.backend.problem)
        await eventually(lambda: waiting.connects >= 4)
        assert primary.sql(WAITING) == "1"
        await asyncio.to_thread(standby.start)
        assert await call == 1
    assert primary.sql("SELECT count(*) FROM t") == "1"


async def test_a_commit_whose_answer_is_lost_is_not_repeated(pg, proxy):
    await pg.execute(f"CREATE TABLE {pg.table} (n int)")
    link = proxy(pg.url)
    link.cut_after(b"COMMIT\0")
    async with database(link.url_for(pg.url)) as cut:
        await cut.call(lambda session: session.execute(f"INSERT INTO {pg.table} VALUES (1)"))
    assert (link.cuts, await pg.count()) == (1, 1)


async def test_nothing_is_committed_on_a_server_that_a_pooler_has_swapped(pg):
    await pg.execute(f"CREATE TABLE {pg.table} (n int)")
    async with database(pg.url) as pooled:
        async with pooled.session() as session:
            actual = session.history
        session.history = replace(actual, started=0)  # as if another server had greeted us
        await pooled.call(lambda session: session.execute(f"INSERT INTO {pg.table} VALUES (1)"))
    assert (await pg.count(), [each.history for each in pooled.confirmed]) == (1, [actual])
