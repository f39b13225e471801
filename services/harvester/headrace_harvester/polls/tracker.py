"""What is known of one host's files from poll to poll, in the ledger and beside it."""

import time

from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace_harvester.hosts.sources import Host
from headrace_harvester.hosts.status import Status
from headrace_harvester.identity.departures import Departures
from headrace_harvester.identity.digests import Excerpts
from headrace_harvester.identity.history import History
from headrace_harvester.identity.waiting import Waiting
from headrace_harvester.polls.visits import Polled
from headrace_harvester.settings import HarvesterSettings
from headrace_harvester.sftp.listing import Listed, Listing, list_files
from headrace_harvester.sftp.sftp import Sftp
from headrace_harvester.sink.mirror import Mirror
from headrace_harvester.sink.refusals import Refusals
from headrace_harvester.sink.tables import Sink


class Tracker:
    """A poll calls its methods in their order here. One that is awaited makes a single try."""

    def __init__(
        self, settings: HarvesterSettings, host: Host, run: Run, sink: Sink, status: Status
    ) -> None:
        self.host, self.status = host, status
        named = settings.named_hosts(run.process.routes)
        self.mirror = Mirror(sink, host.name, named, settings.fingerprint)
        self.waiting = Waiting(settings.ignore_older, settings.quiet_period, once=run.once)
        self.departures = Departures()
        self.refusals = Refusals()
        self._excluded, self._once = settings.exclude, run.once
        self._excerpts = Excerpts()

    async def list_files(self, sftp: Sftp) -> Listing:
        globs = self.host.globs
        if not self.mirror.was_read:  # it says into which other folders the logs are rotated
            await self.mirror.read()
        also, below = self.departures.folders_to_search(self.mirror.catalog, Listing(globs))
        with metrics.REQUEST_DURATION.labels(self.host.backend).time():
            return await list_files(sftp, globs, self._excluded, also, below)

    async def history(self, host_key: str, listing: Listing) -> History | None:
        """The listing beside the ledger, or None while that must not be relied on or written."""
        if await self.mirror.is_outdated():
            self._excerpts = Excerpts()  # they may hold bytes that were never committed
            # The backlog is to show even if the database is away.
            self.files_to_open(History(self.mirror.committed(), listing, self._excerpts))
            await self.mirror.read()
        finding = await self.mirror.audit(host_key, listing)
        self.status.hold(finding)
        if finding or (not self._once and self.mirror.gives_way()):
            return None
        return History(self.mirror.lend_catalog(), listing, self._excerpts)

    def files_to_open(self, history: History) -> list[Listed]:
        """It also brings the backlog's gauge up to date."""
        files, behind = self.waiting.files(history, time.time())
        self.status.set_behind(behind)
        return [file for file in files if file.path not in self.refusals.sitting_out]

    def note_departures(self, history: History, polled: Polled) -> None:
        if polled.lost_link:
            return
        is_complete = not (polled.has_more or polled.needs_listing or self.refusals.sitting_out)
        for content in self.departures.note(history, polled.rotated, time.time(), is_complete):
            self.status.lost(content.path, content.unread)

    async def confirm(self, history: History, polled: Polled) -> None:
        """Once all of the poll's commits are done. Without it, the ledger is read again."""
        await self.mirror.confirm()
        self.waiting.put_off = polled.put_off
        self.files_to_open(history)
        refused = self.waiting.refusals(history, time.time())
        if not polled.has_more:
            refused |= self.refusals.end_round(self.status.loaded)
        self.status.polled(self.mirror.file_count, polled.problems, refused)
        metrics.LAST_SUCCESS.set(time.time())
