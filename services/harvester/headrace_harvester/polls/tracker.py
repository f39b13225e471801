"""What is known of one host's files from poll to poll, in the ledger and beside it."""

import time
from typing import NamedTuple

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

LONGEST_REST = 600.0  # seconds, after which the ledger may have files to forget


class _Rest(NamedTuple):
    """The last poll had nothing to do. Nor has the next, if the host gives the same answers."""

    folders: tuple[set[str], set[str]]  # to search
    until: float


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
        self._listing = Listing()
        self._rest: _Rest | None = None

    async def list_files(self, sftp: Sftp) -> Listing:
        if not self.mirror.was_read:  # it says into which other folders the logs are rotated
            await self.mirror.read()
        folders, last = self._rest.folders if self._rest else self._folders(), self._listing
        with metrics.REQUEST_DURATION.labels(self.host.backend).time():
            listing = await list_files(
                sftp,
                self.host.globs,
                self._excluded,
                *folders,
                included=self.host.included,
                last=last,
            )
        self._listing, self._rest = listing, self._rest if listing == last else None
        return listing

    async def rests(self, host_key: str) -> bool:
        """Whether the poll ends here, which spares it several passes over all of the files."""
        rest, self._rest = self._rest, None
        if not rest or time.monotonic() > rest.until or host_key != self.mirror.owner.host_key:
            return False
        if await self.mirror.is_outdated():
            return False
        self._rest = rest
        self.status.succeeded()
        metrics.LAST_SUCCESS.set(time.time())
        return True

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
        is_busy = self.files_to_open(history) or self.refusals.sitting_out or polled.has_visited
        refused = self.waiting.refusals(history, time.time())
        if not polled.has_more:
            refused |= self.refusals.end_round(self.status.loaded)
        self.status.polled(self.mirror.file_count, polled.problems, refused)
        metrics.LAST_SUCCESS.set(time.time())
        if not (is_busy or self.departures.are_unconfirmed or self.waiting.awaits_an_end):
            self._rest = _Rest(self._folders(), time.monotonic() + LONGEST_REST)

    def _folders(self) -> tuple[set[str], set[str]]:
        return self.departures.folders_to_search(self.mirror.catalog, Listing(self.host.globs))
