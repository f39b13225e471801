"""Follows one host: its connection, its polls, and the way back after a failure.

That way is always to start again from the ledger, whether after a crash, a broken link, a lost
commit or a rival harvester.
"""

import asyncio
import time
from contextlib import AsyncExitStack, suppress

from headrace.errors import Abandoned, Stop, leaves
from headrace.redaction import printable
from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.runtime.retries import Attempts, back_off
from headrace_harvester.following import Following
from headrace_harvester.hosts import backlog
from headrace_harvester.hosts.globs import matches_any
from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.pipeline import Poll
from headrace_harvester.sftp.listing import Listed, Listing, list_files
from headrace_harvester.sftp.login import HostAway, Refused
from headrace_harvester.sftp.sftp import Sftp, session
from headrace_harvester.sink.ledger import Entry, Overtaken
from headrace_harvester.sink.loader import Loader
from headrace_harvester.sink.settling import settle

PAUSE_AFTER_REFUSAL = 15.0  # quick retries of a wrong password get an address banned
MOST_CHANGES = 5  # polls in a row that a rotation may cut short before they slow down
MOST_DEFEATS = 20  # in a row, after which it is the ledger that is at fault and not a rival


class Follower:
    """Follows the files of one host, over one connection."""

    def __init__(self, following: Following, run: Run) -> None:
        self._following = following
        self._settings, self._host = following.settings, following.host
        self._sink, self._status = following.sink, following.status
        self._run = run
        self._backend = run.backend(f"sftp:{self._host.name}")
        self._stored: dict[int, Entry] = {}
        self._catalog = Catalog()
        self._is_in_step = False  # whether the catalog equals the ledger
        self._doubts_tables = False
        self._changes = self._defeats = 0
        self._failure: str | None = None

    def failures(self) -> list[str]:
        problems = [
            printable(f"{self._host.name}{path}: {why}")
            for path, why in self._status.problems.items()
        ]
        shown = [*problems[:10], f"and {len(problems) - 10:,} more"] if problems[10:] else problems
        return [self._failure, *shown] if self._failure else shown

    async def follow(self) -> None:
        database = self._sink.database.backend
        with (
            suppress(Abandoned),
            self._backend.attempts() as reaching,
            database.attempts() as storing,
        ):
            self._status.attempts = (reaching, storing)
            while not self._run.stopping.is_set() and not self._failure:
                try:
                    await self._stay_connected(reaching, storing)
                    return
                except* HostAway as errors:
                    away = next(leaves(errors))
                await self._wait_for_host(away, reaching)

    async def _stay_connected(self, reaching: Attempts, storing: Attempts) -> None:
        async with AsyncExitStack() as stack:
            connecting = stack.enter_async_context(session(self._host, self._settings.ssh_timeout))
            sftp = await self._run.unless_stopped(connecting)
            while sftp and not self._run.stopping.is_set():
                try:
                    if not await self._poll_and_rest(sftp):
                        return
                except Exception as error:
                    if all(isinstance(each, HostAway) for each in leaves(error)):
                        raise
                    reaching.succeeded()
                    await self._wait_for_database(error, storing)

    async def _poll_and_rest(self, sftp: Sftp) -> bool:
        """Say whether there is to be another poll."""
        poll = await self._poll(sftp)
        if poll is None:
            return False
        self._changes = self._changes + 1 if poll.saw_change else 0
        if poll.has_more or 0 < self._changes <= MOST_CHANGES:
            return True
        if self._run.once and self._changes:
            self._failure = f"the files on {self._host.name} kept changing while they were read"
        goes_on = not self._run.once or (poll.has_unsettled and not self._failure)
        return goes_on and await self._run.rest(self._settings.poll_interval)

    async def _poll(self, sftp: Sftp) -> Poll | None:
        async with asyncio.TaskGroup() as commits, self._following.turns:
            with metrics.REQUEST_DURATION.labels(self._backend.name).time():
                walk = list_files(sftp, self._host.globs, self._settings.exclude)
                listing = await self._run.unless_stopped(walk)
            if listing is None:
                return None
            await self._catch_up_with_ledger(listing)
            self._is_in_step = False
            loader = Loader(self._sink, self._status, self._catalog, self._stored, commits)
            poll = Poll(self._following, sftp, listing, self._catalog, loader)
            broken = await self._read(poll, listing)
            await loader.flush()  # also after a broken link: what was read is good
        if broken:
            raise broken
        if self._run.stopping.is_set():
            return None
        self._stored |= await settle(self._settings, self._sink, self._stored)
        self._is_in_step, self._defeats = True, 0
        await self._forget_the_long_gone()
        self._waiting(listing)
        shelved = self._following.shelved_problems(time.time())
        self._status.polled(len(self._stored), poll.problems | shelved)
        metrics.LAST_SUCCESS.set(time.time())
        return poll

    async def _read(self, poll: Poll, listing: Listing) -> BaseException | None:
        broken = None
        try:
            await self._run.unless_stopped(poll.read(self._waiting(listing)))
        except* HostAway as errors:
            broken = next(leaves(errors))
        if not (broken or poll.has_more or poll.saw_change or self._run.stopping.is_set()):
            for content in self._catalog.sweep(
                lambda path: self._is_gone(path, listing), time.time()
            ):
                self._status.lost(content)
        return broken

    def _waiting(self, listing: Listing) -> list[Listed]:
        """The files to open. It also brings the backlog gauge up to date."""
        following, catalog, now = self._following, self._catalog, time.time()
        files = backlog.unread(listing.files.values(), catalog)
        following.watches = {
            f.path: following.watch(f.path, f.size, f.modified, now) for f in files
        }
        files = backlog.without_stale(files, catalog, self._settings.ignore_older, now)
        files = [file for file in files if not following.watches[file.path].is_ignored]
        self._status.set_behind(sum(backlog.bytes_behind(files, catalog)))
        return [file for file in files if not following.watches[file.path].is_shelved]

    def _is_gone(self, path: str, listing: Listing) -> bool:
        """A path that we did not look for, or could not, may well be there."""
        if path in listing.files or path.startswith(tuple(listing.problems)):
            return False
        return matches_any(self._host.globs, path) and not matches_any(self._settings.exclude, path)

    async def _catch_up_with_ledger(self, listing: Listing) -> None:
        if self._is_in_step:
            return
        self._following.recognizer.forget()  # it may hold bytes that were never committed
        self._following.undecided.clear()  # the poll that was to decide them did not count
        if self._stored:  # so that the backlog shows while the database is away
            self._catalog = Catalog(entry.content for entry in self._stored.values())
        self._waiting(listing)
        if self._doubts_tables:
            await self._sink.open_tables()
            self._doubts_tables = False
        async with self._sink.database.session() as database:
            entries = await self._sink.tables.ledger.of_host(database, self._host.name)
        self._stored = {entry.content.slot: entry for entry in entries}
        self._catalog = Catalog(entry.content for entry in entries)

    async def _forget_the_long_gone(self) -> None:
        if expired := [self._stored[each.slot] for each in self._catalog.expired(time.time())]:
            self._is_in_step = False
            async with self._sink.database.session() as database:
                await self._sink.tables.ledger.remove(database, expired)

    async def _wait_for_database(self, error: Exception, storing: Attempts) -> None:
        if isinstance(next(leaves(error)), Overtaken) and self._defeats < MOST_DEFEATS:
            self._defeats += 1
            log.info("the ledger moved on without us; reading it again", host=self._host.name)
            await self._run.rest(back_off(self._defeats))
        else:
            self._doubts_tables = True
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
        if isinstance(error, Refused):
            await self._run.rest(PAUSE_AFTER_REFUSAL)
