"""Follows one host: its connection, its polls, and the way back after a failure.

That way is always to start again from the ledger, whether after a crash, a broken link, a lost
commit, a failover or the writes of a second harvester.
"""

import asyncio
import time
from contextlib import suppress

from headrace.errors import Abandoned, Stop, leaves
from headrace.redaction import printable
from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.runtime.retries import Attempts, back_off
from headrace_harvester.hosts.status import Status
from headrace_harvester.hosts.turns import Turns
from headrace_harvester.identity.departures import Departures
from headrace_harvester.identity.digests import Excerpts
from headrace_harvester.identity.history import History
from headrace_harvester.identity.verdict import MOST_PUT_OFF
from headrace_harvester.pipeline import Poll, Polled
from headrace_harvester.reading import Reader
from headrace_harvester.settings import HarvesterSettings, Host
from headrace_harvester.sftp.files import ReadAhead
from headrace_harvester.sftp.links import link_to
from headrace_harvester.sftp.listing import Listed, Listing, list_files
from headrace_harvester.sftp.login import HostAway, Refused
from headrace_harvester.sftp.sftp import Sftp
from headrace_harvester.sink.ledger import Overtaken
from headrace_harvester.sink.loader import Loader
from headrace_harvester.sink.mirror import Mirror
from headrace_harvester.sink.refusals import FilesRefused, Refusals
from headrace_harvester.sink.settling import settle
from headrace_harvester.sink.tables import Sink
from headrace_harvester.source import Sources
from headrace_harvester.waiting import Waiting

PAUSE_WHILE_HELD = 5.0
MOST_HURRIED = 8  # polls in a row that follow at once, to see the files at rest
MOST_DEFEATS = 20  # in a row, after which it is the ledger that is at fault and not another process


class Follower:
    """Follows the files of one host, over one connection."""

    def __init__(
        self,
        settings: HarvesterSettings,
        host: Host,
        run: Run,
        sink: Sink,
        status: Status,
        turns: Turns,
        read_ahead: ReadAhead,
    ) -> None:
        self._settings, self._host, self._run = settings, host, run
        self._sink, self._status = sink, status
        self._turns, self._read_ahead = turns, read_ahead
        self._backend = run.backend(f"sftp:{host.name}")
        self._mirror = Mirror(sink, host.name, settings.named_hosts(run.process.routes))
        self._link = link_to(host, settings.ssh_timeout, run.process)
        self._waiting = Waiting(settings, once=run.once)
        self._departures = Departures()
        self._refusals = Refusals()
        self._excerpts = Excerpts()
        self._hurried = self._defeats = 0
        self._failure: str | None = None

    def failures(self) -> list[str]:
        problems = [
            printable(f"{self._host.name}{path}: {why}")
            for path, why in self._status.problems.items()
        ]
        shown = [*problems[:10], f"and {len(problems) - 10:,} more"] if problems[10:] else problems
        return [self._failure, *shown] if self._failure else shown

    async def follow(self) -> None:
        """Until the drain, or with `--once` until nothing waits. It raises only `Stop`."""
        database = self._sink.database.backend
        with (
            suppress(Abandoned),
            self._backend.attempts() as reaching,
            database.attempts() as storing,
        ):
            self._status.attempts = (reaching, storing)
            while not self._run.stopping.is_set() and not self._failure:
                try:
                    sftp = await self._run.unless_stopped(self._link.sftp())
                    if not (sftp and await self._rest_after(await self._poll(sftp))):
                        return
                except Exception as error:
                    if all(isinstance(each, HostAway) for each in leaves(error)):
                        await self._wait_for_host(next(leaves(error)), reaching)
                    else:
                        reaching.succeeded()
                        await self._wait_for_database(error, storing)

    async def _rest_after(self, polled: Polled | None) -> bool:
        """Say whether there is to be another poll."""
        if polled is None:  # the drain has begun, or the ledger is not to be trusted
            return not self._run.once and await self._run.rest(PAUSE_WHILE_HELD)
        if polled.has_more or (self._run.once and await self._mirror.is_outdated()):
            return True
        needs_listing = _needs_listing(polled)
        # Where files come and go all the time, a daemon leaves their departure to its next poll.
        may_confirm = self._run.once or not self._hurried
        is_hurried = needs_listing or (self._departures.are_unconfirmed and may_confirm)
        self._hurried = self._hurried + 1 if is_hurried else 0
        if 0 < self._hurried <= MOST_HURRIED:
            return True
        if self._run.once and needs_listing:
            self._failure = f"the files on {self._host.name} kept changing while they were read"
        goes_on = not self._run.once or (polled.awaits_rest and not self._failure)
        return goes_on and await self._run.rest(self._settings.poll_interval)

    async def _poll(self, sftp: Sftp) -> Polled | None:
        async with asyncio.TaskGroup() as commits, self._turns:
            listing = await self._run.unless_stopped(self._list(sftp))
            if listing is None or not await self._catch_up(sftp, listing):
                return None
            history = History(self._mirror.lend_catalog(), listing, self._excerpts)
            loader = Loader(self._sink, self._status, self._mirror, commits)
            polled, broken = None, None
            try:
                polled = await self._run.unless_stopped(self._read(sftp, history, loader))
            except* HostAway as errors:
                broken = next(leaves(errors))
            await loader.flush()  # also after a broken link: what was read is good
        if broken:
            raise broken
        if polled is None or self._run.stopping.is_set():
            return None
        self._mirror.rows |= await settle(self._settings, self._sink, self._mirror.rows)
        await self._mirror.confirm()
        self._defeats, self._waiting.put_off = 0, polled.put_off
        self._files_to_open(history)
        refusals = self._waiting.refusals(history, time.time())
        if not polled.has_more:
            refusals |= self._refusals.end_round(self._status.loaded)
        self._status.polled(self._mirror.file_count, polled.problems, refusals)
        metrics.LAST_SUCCESS.set(time.time())
        return polled

    async def _list(self, sftp: Sftp) -> Listing:
        globs, excluded = self._host.globs, self._settings.exclude
        if not self._mirror.was_read:  # it says into which other folders the logs are rotated
            await self._mirror.read()
        also, below = self._departures.folders_to_search(self._mirror.catalog, Listing(globs))
        with metrics.REQUEST_DURATION.labels(self._backend.name).time():
            return await list_files(sftp, globs, excluded, also, below)

    async def _catch_up(self, sftp: Sftp, listing: Listing) -> bool:
        """Say whether the ledger may be relied on."""
        if await self._mirror.is_outdated():
            self._excerpts = Excerpts()  # they may hold bytes that were never committed
            self._files_to_open(History(self._mirror.committed(), listing, self._excerpts))
            await self._mirror.read()
        finding = await self._mirror.audit(sftp.host_key, listing)
        self._status.hold(finding)
        return finding is None

    async def _read(self, sftp: Sftp, history: History, loader: Loader) -> Polled:
        allowance = self._turns.allowance(self._host.name)
        sources = Sources(sftp, history.listing, self._read_ahead)
        reader = Reader(self._settings, self._host, history, loader, allowance)
        poll = Poll(sources, history, self._waiting, reader, loader, allowance, once=self._run.once)
        out = self._refusals.sitting_out
        polled = await poll.run([f for f in self._files_to_open(history) if f.path not in out])
        is_complete = not (polled.has_more or _needs_listing(polled) or out)
        for content in self._departures.note(history, polled.rotated, time.time(), is_complete):
            self._status.lost(content.path, content.unread)
        return polled

    def _files_to_open(self, history: History) -> list[Listed]:
        """It also brings the backlog's gauge up to date."""
        files, behind = self._waiting.files(history, time.time())
        self._status.set_behind(behind)
        return files

    async def _wait_for_database(self, error: Exception, storing: Attempts) -> None:
        cause = next(leaves(error))
        if isinstance(cause, FilesRefused):
            self._refusals.note(cause)
        elif isinstance(cause, Overtaken) and self._defeats < MOST_DEFEATS:
            self._defeats += 1
            log.info("the ledger moved on without us; reading it again", host=self._host.name)
            await self._run.rest(back_off(self._defeats))
        else:
            self._mirror.doubt_tables()
            await storing.failed(error)

    async def _wait_for_host(self, error: BaseException, reaching: Attempts) -> None:
        assert isinstance(error, HostAway)
        if isinstance(error, Refused) and self._run.once:
            self._failure = str(error)
            return
        try:
            await reaching.failed(error)
        except Abandoned:
            raise
        except Stop as gave_up:  # on this host: the others go on
            self._failure = str(gave_up)


def _needs_listing(polled: Polled) -> bool:
    """A file that is put off again and again is not just being rotated."""
    return any(count <= MOST_PUT_OFF + 1 for count in polled.put_off.values())
