"""A PostgreSQL primary and its standby, which change places at each failover."""

import asyncio
import shutil

from headrace_sandbox.servers import Postgres
from tests.chaos import faults
from tests.chaos.schedule import Fault
from tests.support import Database


class Member(Postgres):
    def follow(self, primary):
        """Start again as a copy of the new primary, on the port that the daemons know."""
        shutil.rmtree(self.folder / "data")
        source = f"--dbname={primary.url}?application_name=standby"
        self._tool("pg_basebackup", "-D", "data", "--no-sync", source, "-R", "-c", "fast")
        self.start()


class Cluster:
    """A synchronous standby has each commit that was confirmed. Any other may lack the last ones.

    A writer needs the first kind, since a message leaves its spool with the commit. A harvester
    must cope with both, since its ledger goes back with the rows.
    """

    def __init__(self, site, name, *, is_synchronous):
        settings = {"wal_retrieve_retry_interval": "200ms", "shared_buffers": "32MB"}
        if is_synchronous:
            settings["synchronous_standby_names"] = "standby"
        first = site.cleanup.enter_context(Member(settings=settings))
        second = site.cleanup.enter_context(Member(settings=settings, standby_of=first))
        self._site, self._tables = site, []
        self._members = self._primary, self._standby = first, second
        site.faults += faults.of_server(name, lambda: self._primary)
        site.faults.append(Fault("database failover", name, self._fail_over))
        if not is_synchronous:
            site.faults.append(Fault("database failover that loses commits", name, self._fall_back))

    def table(self, link_name):
        """A table, and a URL with both hosts. The link that suffers is the one to the primary."""
        self._tables.append(Database(self._primary.url))
        return self._tables[-1], self._site.shared(link_name, lambda: self._link(link_name))

    def _link(self, name):
        links = {member: self._site.proxy(member.url) for member in self._members}

        def current():
            return links[self._primary]

        self._site.faults += faults.of_link(name, current)
        self._site.faults.append(faults.of_commit(name, current, b"COMMIT\0"))
        hosts = ",".join(f"127.0.0.1:{link.port}" for link in links.values())
        query = "target_session_attrs=read-write&connect_timeout=3"
        return f"postgresql://postgres@{hosts}/postgres?{query}"

    async def _fail_over(self, seconds):
        await asyncio.to_thread(self._standby.catch_up, self._primary)
        await self._change_places(seconds)
        return True

    async def _fall_back(self, seconds):
        await asyncio.to_thread(self._standby.catch_up, self._primary)
        await asyncio.to_thread(self._standby.stop_streaming)
        await asyncio.sleep(seconds / 2)

        async def is_behind():
            return await self._rows_on(self._primary) > await self._rows_on(self._standby)

        hit = await faults.happens(is_behind, within=4)
        await self._change_places(seconds)
        return hit

    async def _rows_on(self, member):
        return sum([await Database(member.url).count(each.table) for each in self._tables])

    async def _change_places(self, seconds):
        await asyncio.to_thread(self._primary.kill)
        await asyncio.sleep(seconds / 4)
        await asyncio.to_thread(self._standby.promote)
        self._primary, self._standby = self._standby, self._primary
        for table in self._tables:
            table.url = self._primary.url
        await asyncio.to_thread(self._standby.follow, self._primary)
