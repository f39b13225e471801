"""The servers that all contestants share. Each starts when a case first needs it."""

import asyncio
import os
import secrets
from contextlib import ExitStack
from functools import cached_property, wraps

from headrace_sandbox.certificates import Certificates
from headrace_sandbox.process import make_scratch, remove_scratch
from headrace_sandbox.servers import CouchDB, Mosquitto, OpenSearch, Postgres, Sshd
from tests.bench.trial import PROGRAMS


class Lab(ExitStack):
    def __init__(self):
        super().__init__()
        self.folder = make_scratch("bench")
        self.callback(remove_scratch, self.folder)
        self.wait = self.enter_context(asyncio.Runner()).run
        self.made = {}

    @cached_property
    def postgres(self):
        # Commit times say when each row arrived, so nothing needs to poll.
        return self.enter_context(Postgres(settings={"track_commit_timestamp": "on"}))

    @cached_property
    def certificates(self):
        return Certificates(self.folder / "certificates")

    @cached_property
    def broker(self):
        # Saving a long queue would stall whichever run it fell into.
        config = ["autosave_interval 0", "max_queued_messages 0"]
        return self.enter_context(Mosquitto(config=config, tls=self.certificates))

    @cached_property
    def sshd(self):
        return self.enter_context(Sshd())

    @cached_property
    def couch_url(self):
        return self.enter_context(CouchDB()).url

    @cached_property
    def search_url(self):
        return self.enter_context(OpenSearch(heap="2g", full_jit=True)).url

    def database_url(self, database):
        return self.postgres.url if database == "postgres" else os.environ["TEST_CRATEDB_URL"]


def once(make):
    """Keep what `make(lab, *arguments)` gives for as long as the lab lasts."""

    @wraps(make)
    def remembered(lab, *arguments):
        if (make, arguments) not in lab.made:
            lab.made[make, arguments] = make(lab, *arguments)
        return lab.made[make, arguments]

    return remembered


def new_name():
    return f"bench_{secrets.token_hex(5)}"


def once_for_programs(make):
    """Like `once`, for what a daemon makes: the baseline's may differ from ours."""
    remembered = once(lambda lab, _, *arguments: make(lab, *arguments))
    return lambda lab, *arguments: remembered(lab, PROGRAMS.get(), *arguments)
