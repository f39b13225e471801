"""The servers, links and daemons of one campaign, and the faults that each of them brings."""

import os
import secrets
from functools import cached_property

from headrace_sandbox.daemon import Daemon
from headrace_sandbox.proxy import Proxy
from headrace_sandbox.servers import CouchDB, OpenSearch
from tests.chaos import faults
from tests.chaos.cluster import Cluster
from tests.chaos.patient import Patient
from tests.support import Database


class Site:
    """What several routes share is made when the first of them asks for it.

    A process has one link to each server, since only then do its routes share connections.
    """

    def __init__(self, options, cleanup):
        self.options, self.cleanup = options, cleanup
        self.name = f"chaos_{secrets.token_hex(4)}"  # keeps apart from others on a shared server
        self.faults = []
        self.patients = []
        self.skipped = []
        self.warm_ups = []  # awaited once the daemons are ready, before the first fault
        self.keepers = []  # given a folder after a failure, for what the servers hold
        self._made = {}

    def shared(self, name, make):
        if name not in self._made:
            self._made[name] = make()
        return self._made[name]

    def serve(self, name, server, **how):
        self.faults += faults.of_server(name, lambda: server, **how)
        return self.cleanup.enter_context(server)

    def link(self, name, url, commits=()):
        def make():
            proxy = self.proxy(url)
            self.faults += faults.of_link(name, lambda: proxy)
            return proxy

        proxy = self.shared(name, make)
        for marker in commits:
            self.faults.append(faults.of_commit(name, lambda: proxy, marker))
        return proxy

    def proxy(self, url):
        return self.cleanup.enter_context(Proxy(url))

    def patient(self, route, program, equip=lambda _: {}):
        """The process for a route. `equip(name)` gives a new one its `Daemon`'s arguments."""
        is_lone = route.startswith("lone-")
        name = route if is_lone else f"{program}s"

        def admit():
            daemon = self.cleanup.enter_context(Daemon(program, **equip(name)))
            self.patients.append(patient := Patient(name, daemon, is_lone=is_lone))
            self.faults += patient.faults
            return patient

        return self.shared(name, admit)

    def table(self, patient, *markers, may_lose_commits=False):
        """A table, and the settings that reach it. `markers` occur in the values of its writes."""
        link_name = f"{patient.name} to database"
        if self._cratedb_url:
            db = Database(self._cratedb_url, is_crate=True)
            self.cleanup.push_async_callback(db.drop_tables)
            # It has no COMMIT, and a statement's text travels a round trip ahead of its values.
            url = self.link(link_name, db.url, markers).url_for(db.url)
        else:
            cluster = self._asynchronous if may_lose_commits else self._synchronous
            db, url = cluster.table(link_name)
        return db, {"db_url": url, "table": db.table, "db_timeout": "5s"}

    @cached_property
    def couch_url(self):
        return self.serve("CouchDB", CouchDB()).url

    @cached_property
    def search_url(self):
        if url := os.environ.get("TEST_ES_URL"):
            self.skipped.append("restarts of the search server: TEST_ES_URL is not ours")
            return url
        return self.serve("OpenSearch", OpenSearch(), every=faults.SLOW_SERVER).url

    @cached_property
    def _synchronous(self):
        return Cluster(self, "PostgreSQL of writers", is_synchronous=True)

    @cached_property
    def _asynchronous(self):
        return Cluster(self, "PostgreSQL of harvesters", is_synchronous=False)

    @cached_property
    def _cratedb_url(self):
        if not (url := os.environ.get("TEST_CRATEDB_URL")):
            return None
        self.skipped.append("database failovers: they need PostgreSQL")
        if self.options.restart_cratedb:
            self.faults += faults.of_command("CrateDB", self.options.restart_cratedb)
        else:
            self.skipped.append("restarts of CrateDB: no --restart-cratedb")
        return url
