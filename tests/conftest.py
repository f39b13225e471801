"""Fixtures for all tests. Servers are real, and start when a test first asks for them.

Shared by the whole run, so never stop these, and use `name` to keep apart from other tests:

    postgres, mosquitto, couchdb, opensearch    .url .port .log; the last two have .request()
    es_url          TEST_ES_URL, or else the URL of `opensearch`; but see below
    certificates    .ca .server_cert .server_key .client_cert .client_key, as paths

For one test:

    name            a unique name for a topic, client id, database or index
    db              PostgreSQL, then CrateDB (skipped without TEST_CRATEDB_URL): .url .is_crate
                    .table, and awaitable execute(sql), fetch(sql), count(table=None),
                    rows(table=None, order_by=None), columns(table=None), refresh(table=None).
                    Tables whose names start with .table are dropped afterwards
    pg              the same, on PostgreSQL alone
    sshd, sshd_pair .root .source("*.log*") .client_key .known_hosts .address .logins
                    .open_connections .change_host_key(); one key opens both of the pair
    serve(server)   starts a server of the test's own, to stop(), kill(), start() or restart():
                    serve(Mosquitto(stock=True)), serve(Postgres(tls=certificates)),
                    serve(Sshd(password="x")). See headrace_sandbox.servers. These calls block
    proxy(url)      faults in front of a server: .url_for(url) refuse() allow() reset() stall()
                    resume() cut_after(b"COMMIT") .cuts .latency .connections .open_connections
    daemon(name, **settings)
                    writer = daemon("writer", db_url=db.url, table=db.table)
                    result = await writer.run("run", "--once")    # .code .stdout .stderr .output
                    await writer.start(); await writer.wait_ready()
                    await writer.metric("headrace_records_rejected_total", reason="x")
                    await writer.ready(), .get("/readyz"), .kill(), .terminate(), .wait()
                    writer.signal(n), .running .output .settings .home .peak_memory .cpu_seconds
                    Its output is shown when the test fails
    size(small, full)   the first, or the second under `pytest --full`

A test that needs one of the further servers has the mark `servers`. Only `pytest -m servers` and
`make test-servers` run it, and it skips if the server can't be downloaded. These set the mark:

    artemis, hivemq, rabbitmq       as `mosquitto`. With serve(HiveMQ(stock=True)), set it yourself
    broker          each of the four brokers in turn. A test may restart(), and must leave it up
    mina, rclone    as `sshd`, but no jump hosts. Clients know .root as .remote_root
    sftp_server     each of the three SFTP servers in turn; .shows_links
    elasticsearch   version 9, with TLS and a login: .url .request() .user .password, and
                    .add_user(name, role), which gives the URL of a user with those rights alone

Each test in tests/enricher that uses `es_url` or `search_server`, even through another fixture,
runs twice: as [opensearch], and with the mark as [elasticsearch]. There, and in any test that
asks for `elasticsearch`, its URL is https and holds the login. The test and its enricher trust the
certificate through SSL_CERT_FILE, and `proxy(es_url)` takes plain http, so `cut_after` works.
For an enricher that trusts nobody, pass env={"SSL_CERT_FILE": ""}.

    search_server   makes a server of the kind under test, for a fixture of module scope or a test:
                    serve(search_server(settings={"thread_pool.write.size": 1}, heap="256m"))
    search_kind     "opensearch" or "elasticsearch"
    @pytest.mark.only_on("opensearch")      leaves the other run out. This Elasticsearch has no
                    `GET /`, ingest processors, scripts, reindex or API keys

Wait with `await eventually(db.count, 500)`, from tests.support. Sample data comes from
headrace_sandbox.traffic: boxes, logs and companies.
"""

import os
import secrets
import shutil
import ssl
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from headrace_sandbox.certificates import Certificates
from headrace_sandbox.daemon import Daemon
from headrace_sandbox.packages import NotDownloaded
from headrace_sandbox.proxy import Proxy
from headrace_sandbox.servers import (
    Artemis,
    CouchDB,
    Elasticsearch,
    HiveMQ,
    Mina,
    Mosquitto,
    OpenSearch,
    Postgres,
    RabbitMQ,
    Rclone,
    Sshd,
)
from tests.support import Database

FURTHER_SERVERS = {"artemis", "hivemq", "rabbitmq", "elasticsearch", "mina", "rclone"}
DAEMONS = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the scenarios at full size")


def pytest_make_parametrize_id(val, argname):
    """xdist's workers must agree on the tests' names, and compressed bytes hold the time of day."""
    return argname if isinstance(val, bytes) and not val.isascii() else None


def pytest_generate_tests(metafunc):
    in_enricher = metafunc.definition.path.is_relative_to(Path(__file__).with_name("enricher"))
    if in_enricher and "search_kind" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only_on")
        kinds = [
            pytest.param(kind, marks=[pytest.mark.servers] if kind == "elasticsearch" else [])
            for kind in (only.args if only else ("opensearch", "elasticsearch"))
        ]
        metafunc.parametrize("search_kind", kinds, indirect=True, scope="session")


@pytest.hookimpl(tryfirst=True)  # xdist and `-m` read the marks in their own hooks
def pytest_collection_modifyitems(items):
    """Send the tests that share a server which is slow to start to one worker."""
    for item in items:
        used = _fixtures_of(item)
        further = used & FURTHER_SERVERS
        if further:
            item.add_marker(pytest.mark.servers)
        if "es_url" in used and not further:
            used.add("opensearch")
        if slow := used & {*FURTHER_SERVERS, "opensearch"}:
            item.add_marker(pytest.mark.xdist_group(min(slow)))


def _fixtures_of(item):
    """The fixtures that a test asks for, with the servers that its parameters choose."""
    chosen = item.callspec.params if hasattr(item, "callspec") else {}
    used = {*item.fixturenames, chosen.get("broker"), chosen.get("sftp_server")}
    return used | {chosen.get("search_kind")} if "es_url" in used else used


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    missing = call.excinfo and call.excinfo.errisinstance(NotDownloaded)
    if missing and item.get_closest_marker("servers"):
        # With one place for all such skips, the summary has one line for each server.
        report.outcome, report.longrepr = "skipped", (__file__, 1, str(call.excinfo.value))
    if report.failed and call.when != "teardown":
        for daemon in item.stash.get(DAEMONS, []):
            report.sections.append((f"Output of headrace-{daemon.name}", daemon.output[-20_000:]))
    return report


@pytest.fixture(scope="session")
def size(pytestconfig):
    return lambda small, full: full if pytestconfig.getoption("--full") else small


@pytest.fixture
def name():
    return f"test_{secrets.token_hex(6)}"


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mosquitto():
    with Mosquitto() as server:
        yield server


@pytest.fixture(scope="session")
def artemis():
    with Artemis() as server:
        yield server


@pytest.fixture(scope="session")
def hivemq():
    with HiveMQ() as server:
        yield server


@pytest.fixture(scope="session")
def rabbitmq():
    with RabbitMQ() as server:
        yield server


@pytest.fixture(
    params=[pytest.param("mosquitto", marks=pytest.mark.servers), "artemis", "hivemq", "rabbitmq"]
)
def broker(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def couchdb():
    with CouchDB() as server:
        yield server


@pytest.fixture(scope="session")
def opensearch():
    with OpenSearch() as server:
        yield server


@pytest.fixture(scope="session")
def elasticsearch(certificates):
    with Elasticsearch(tls=certificates) as server:
        yield server


@pytest.fixture(scope="session")
def search_kind(request):
    return getattr(request, "param", "opensearch")


@pytest.fixture(scope="session")
def search_server(search_kind, certificates):
    return OpenSearch if search_kind == "opensearch" else partial(Elasticsearch, tls=certificates)


@pytest.fixture(scope="session")
def es_url(request, search_kind):
    own = search_kind == "opensearch" and os.environ.get("TEST_ES_URL")
    return own or request.getfixturevalue(search_kind).url


@pytest.fixture(autouse=True)
def _search_ca(request, monkeypatch):
    """On Elasticsearch, the CA of its certificate, which then stands in for the system's."""
    names = request.fixturenames
    kind = "search_kind" in names and request.getfixturevalue("search_kind")
    if kind != "elasticsearch" and "elasticsearch" not in names:
        return None
    ca = request.getfixturevalue("certificates").ca
    monkeypatch.setenv("SSL_CERT_FILE", str(ca))
    return ca


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield servers.enter_context


@pytest.fixture
def sshd(serve):
    return serve(Sshd())


@pytest.fixture(scope="session")
def _mina():
    with Mina() as server:
        yield server


@pytest.fixture
def mina(_mina):
    """The run's one JVM, with its folder emptied."""
    for path in _mina.root.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    _mina.start()
    return _mina


@pytest.fixture
def rclone(serve):
    return serve(Rclone())


@pytest.fixture(params=[pytest.param("sshd", marks=pytest.mark.servers), "mina", "rclone"])
def sftp_server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def sshd_pair(sshd, serve):
    return sshd, serve(Sshd(client_key=sshd.client_key))


@pytest.fixture
def proxy(serve, _search_ca):
    def create(target, **options):
        if _search_ca and str(target).startswith("https:"):
            options.setdefault("server_tls", ssl.create_default_context(cafile=_search_ca))
        return serve(Proxy(target, **options))

    return create


@pytest.fixture(params=["postgres", "cratedb"])
def database_url(request):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").url
    return os.environ.get("TEST_CRATEDB_URL") or pytest.skip("TEST_CRATEDB_URL is not set")


@pytest.fixture
async def db(request, database_url):
    database = Database(database_url, is_crate=database_url == os.environ.get("TEST_CRATEDB_URL"))
    yield database
    await _clear_away(request, database)


@pytest.fixture
async def pg(request, postgres):
    database = Database(postgres.url)
    yield database
    await _clear_away(request, database)


async def _clear_away(request, database):
    # A daemon that is still running could hold a lock on its table, or create it again.
    for daemon in request.node.stash.get(DAEMONS, []):
        if daemon.running:
            await daemon.kill()
    await database.drop_tables()


@pytest.fixture
def daemon(request, _search_ca):
    daemons = request.node.stash.setdefault(DAEMONS, [])

    trust = {"SSL_CERT_FILE": str(_search_ca)} if _search_ca else {}

    def create(name, env=None, **settings):
        daemons.append(Daemon(name, env=trust | (env or {}), **settings))
        return daemons[-1]

    yield create
    while daemons:
        daemons.pop().close()
