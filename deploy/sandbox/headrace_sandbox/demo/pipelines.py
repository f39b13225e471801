"""Starts the demo's servers and traffic, and gives each daemon its settings."""

import json
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from headrace_sandbox.daemon import Daemon
from headrace_sandbox.process import Child
from headrace_sandbox.servers import CouchDB, Mosquitto, OpenSearch, Postgres, Server, Sshd
from headrace_sandbox.traffic import companies, logs

S = TypeVar("S", bound=Server)

WRITER_ROUTES = """
[messbox]

[power]
columns.timestamp = { type = "timestamp", from = "TS", format = "filetime", key = true }
columns.tool = { type = "text", from = "ID", key = true }
columns.first_phase = { type = "float", from = "P.0" }
"""
HARVESTER_ROUTES = f"""
[logs]
format = "regex"
pattern = {json.dumps(logs.PATTERN)}
columns = '{json.dumps(logs.COLUMNS)}'

[raw_lines]
"""


@dataclass(frozen=True)
class Pipeline:
    daemon: Daemon
    about: str
    routes: tuple[str, ...]
    backlog_metric: str
    backlog_unit: str
    query: str  # a shell command that shows its results


def set_up(cleanup: ExitStack, say: Callable[[str], None]) -> list[Pipeline]:
    def launch(name: str, create: Callable[[], S]) -> S:
        say(f"Starting {name}")
        server = create()
        cleanup.callback(server.close)
        server.launch()
        return server

    search = launch("OpenSearch", OpenSearch)  # first, since it takes longest
    couch = launch("CouchDB", CouchDB)
    broker = launch("Mosquitto", Mosquitto)
    database = launch("PostgreSQL", Postgres)
    first_host = launch("the first SFTP host", Sshd)
    second_host = launch("the second SFTP host", lambda: Sshd(client_key=first_host.client_key))
    say("Waiting for the servers")
    for server in (broker, database, first_host, second_host, couch, search):
        server.start()
    say("Starting the sample traffic")
    return [
        _writer(cleanup, broker, database),
        _harvester(cleanup, [first_host, second_host], database),
        _enricher(cleanup, couch, search),
    ]


def _writer(cleanup: ExitStack, broker: Mosquitto, database: Postgres) -> Pipeline:
    _start_traffic(cleanup, broker, "boxes", "--mqtt-url", broker.url)
    daemon = Daemon("writer", mqtt_url=broker.url, db_url=database.url, routes=WRITER_ROUTES)
    return Pipeline(
        cleanup.enter_context(daemon),
        about="MQTT to PostgreSQL",
        routes=("messbox", "power"),
        backlog_metric="headrace_spool_messages",
        backlog_unit="messages",
        query=_psql(database, "SELECT timestamp, tool, p FROM messbox ORDER BY 1 DESC LIMIT 5"),
    )


def _harvester(cleanup: ExitStack, hosts: list[Sshd], database: Postgres) -> Pipeline:
    for seed, host in enumerate(hosts):
        _start_traffic(cleanup, host, "logs", "--folder", host.root, "--seed", str(seed))
    daemon = Daemon(
        "harvester",
        sources=" ".join(host.source(f"{logs.NAME}*") for host in hosts),
        ssh_key_file=hosts[0].client_key,
        ssh_known_hosts="".join(host.known_hosts for host in hosts),
        db_url=database.url,
        routes=HARVESTER_ROUTES,
        poll_interval="1s",
    )
    return Pipeline(
        cleanup.enter_context(daemon),
        about="SFTP to PostgreSQL",
        routes=("logs", "raw_lines"),
        backlog_metric="headrace_bytes_behind",
        backlog_unit="bytes",
        query=_psql(database, "SELECT source_host, count(*) FROM logs GROUP BY 1"),
    )


def _enricher(cleanup: ExitStack, couch: CouchDB, search: OpenSearch) -> Pipeline:
    backlog = list(companies.families(1_000))
    companies.load_couch(couch.url, "company", companies.documents(backlog))
    companies.load_index(search.url, "company_idx", companies.with_markers(backlog))
    _start_traffic(cleanup, couch, "companies", "--couch-url", couch.url, "--es-url", search.url)
    daemon = Daemon(
        "enricher", couch_url=couch.url, es_url=search.url, interval="2s", routes="[company_idx]"
    )
    return Pipeline(
        cleanup.enter_context(daemon),
        about="CouchDB to OpenSearch",
        routes=("company_idx",),
        backlog_metric="headrace_markers_remaining",
        backlog_unit="markers",
        query=shlex.join(["curl", f"{search.url}/company_idx/_search?size=3&pretty"]),
    )


def _start_traffic(cleanup: ExitStack, server: Server, *arguments: str | Path) -> None:
    log = server.folder / "traffic.log"
    command = [sys.executable, "-m", "headrace_sandbox", "traffic", *arguments]
    cleanup.callback(Child(command, stdout=log, stderr=log).kill)


def _psql(database: Postgres, query: str) -> str:
    return shlex.join([str(database.psql), database.url, "-c", query])
