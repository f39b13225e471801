"""One small job for each daemon, so that the same promise can be tested on all three."""

import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import pytest

from headrace_sandbox.traffic import boxes, companies, logs
from tests.contract.installing import ROOT, call


@dataclass
class Job:
    name: str
    settings: dict
    links: dict  # the proxy in front of each back end, by the back end's name in /readyz
    feed: Callable[[], None]
    is_done: Callable[[], Awaitable[bool]]


@pytest.fixture
def writer_job(mosquitto, pg, proxy, name):
    broker, database = proxy(mosquitto.url), proxy(pg.url)
    settings = {
        "mqtt_url": broker.url_for(mosquitto.url),
        "mqtt_topics": f"{name}/#",
        "db_url": database.url_for(pg.url),
        "table": pg.table,
    }

    async def is_done():
        return await pg.count() == 100

    def feed():
        boxes.publish(mosquitto.url, boxes.messages(100, topic=name))

    return Job("writer", settings, {"mqtt": broker, "database": database}, feed, is_done)


@pytest.fixture
def harvester_job(sshd, pg, proxy):
    source = sshd.source("*.log")
    host, database = proxy(source), proxy(pg.url)
    settings = {
        "sources": host.url_for(source),
        "ssh_key_file": sshd.client_key,
        "ssh_known_hosts": sshd.known_hosts.replace(f"]:{sshd.port} ", f"]:{host.port} "),
        "db_url": database.url_for(pg.url),
        "table": pg.table,
        "poll_interval": "200ms",
    }

    async def is_done():
        return await pg.count() == 100

    def feed():
        logs.append(sshd.root / logs.NAME, logs.records(100))

    return Job("harvester", settings, {"sftp": host, "database": database}, feed, is_done)


@pytest.fixture
def enricher_job(couchdb, es_url, proxy, name):
    families = list(companies.families(25))
    companies.load_couch(couchdb.url, name, companies.documents(families))
    companies.load_index(es_url, name, companies.enriched(families))
    couch, search = proxy(couchdb.url), proxy(es_url)
    settings = {
        "couch_url": couch.url_for(couchdb.url),
        "couch_db": name,
        "es_url": search.url_for(es_url),
        "es_index": name,
        "interval": "200ms",
    }

    async def is_done():
        return companies.read_index(es_url, name) == companies.by_id(companies.enriched(families))

    def feed():
        companies.load_index(es_url, name, companies.with_markers(families))

    return Job("enricher", settings, {"couchdb": couch, "search": search}, feed, is_done)


@pytest.fixture(
    params=[
        "writer",
        "harvester",
        pytest.param("enricher", marks=pytest.mark.xdist_group("opensearch")),
    ]
)
def job(request):
    return request.getfixturevalue(f"{request.param}_job")


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))
