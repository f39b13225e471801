"""Starts the demo's servers and traffic, and gives each daemon its connection settings alone."""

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
from headrace_sandbox.traffic import logs, shop

S = TypeVar("S", bound=Server)

EARLIER = 500  # log lines and orders that are there before the traffic starts


@dataclass(frozen=True)
class Pipeline:
    daemon: Daemon
    about: str
    backlog_metric: str
    backlog_unit: str
    query: Callable[[str], str]  # for a route, a shell command that shows its results
    suggest_options: tuple[str, ...] = ()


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
    return Pipeline(
        cleanup.enter_context(Daemon("writer", mqtt_url=broker.url, db_url=database.url)),
        about="MQTT to PostgreSQL",
        backlog_metric="headrace_spool_messages",
        backlog_unit="messages",
        query=_psql(database),
        suggest_options=("--for", "3s"),
    )


def _harvester(cleanup: ExitStack, hosts: list[Sshd], database: Postgres) -> Pipeline:
    for seed, host in enumerate(hosts):
        logs.append(host.root / "access.log", logs.access_lines(EARLIER, seed=seed))
        logs.append(host.root / logs.NAME, logs.records(EARLIER, seed=seed))
        _start_traffic(cleanup, host, "logs", "--folder", host.root, "--seed", str(seed))
    daemon = Daemon(
        "harvester",
        sources=" ".join(host.source("*.log") for host in hosts),
        ssh_key_file=hosts[0].client_key,
        ssh_known_hosts="".join(host.known_hosts for host in hosts),
        db_url=database.url,
        poll_interval="1s",
    )
    return Pipeline(
        cleanup.enter_context(daemon),
        about="SFTP to PostgreSQL",
        backlog_metric="headrace_bytes_behind",
        backlog_unit="bytes",
        query=_psql(database),
    )


def _enricher(cleanup: ExitStack, couch: CouchDB, search: OpenSearch) -> Pipeline:
    shop.load(couch.url, "shop", [*shop.catalogue(), *shop.orders(EARLIER)])
    _start_traffic(cleanup, couch, "shop", "--couch-url", couch.url)
    daemon = Daemon("enricher", couch_url=couch.url, couch_db="shop", es_url=search.url)
    return Pipeline(
        cleanup.enter_context(daemon),
        about="CouchDB to OpenSearch",
        backlog_metric="headrace_changes_pending",
        backlog_unit="changes",
        query=lambda index: shlex.join(
            ["curl", "-s", f"{search.url}/{index}/_search?size=1&pretty"]
        ),
    )


def _start_traffic(cleanup: ExitStack, server: Server, *arguments: str | Path) -> None:
    log = server.folder / "traffic.log"
    command = [sys.executable, "-m", "headrace_sandbox", "traffic", *arguments]
    cleanup.callback(Child(command, stdout=log, stderr=log).kill)


def _psql(database: Postgres) -> Callable[[str], str]:
    client = [str(database.psql), database.url, "-xc"]
    return lambda table: shlex.join([*client, f'TABLE "{table}" LIMIT 2'])
