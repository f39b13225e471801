"""Follows one host: when to poll it, and the way back after a failure.

That way is always to start again from the ledger, whether after a crash, a broken link, a lost
commit, a failover or the writes of a second harvester.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from headrace.errors import Abandoned, Stop, leaves
from headrace.redaction import printable
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.runtime.retries import Attempts, Backend, back_off
from headrace_harvester.polls.tracker import Tracker
from headrace_harvester.polls.visits import Polled
from headrace_harvester.settings import HarvesterSettings
from headrace_harvester.sftp.links import link_to
from headrace_harvester.sftp.login import HostAway, Refused
from headrace_harvester.sftp.sftp import Sftp
from headrace_harvester.sink.ledger import Overtaken
from headrace_harvester.sink.refusals import FilesRefused

Poll = Callable[[Tracker, Sftp], Awaitable[Polled | None]]

PAUSE_WHILE_HELD = 5.0
MOST_HURRIED = 8  # polls in a row that follow at once, to see the files at rest
MOST_DEFEATS = 20  # in a row, after which it is the ledger that is at fault and not another process


class Follower:
    def __init__(self, settings: HarvesterSettings, run: Run, tracker: Tracker, poll: Poll) -> None:
        self._run, self._tracker, self._poll = run, tracker, poll
        self._host, self._interval = tracker.host, settings.poll_interval
        self._link = link_to(self._host, settings.ssh_timeout, run.process)
        self._backend = run.backend(self._host.backend)
        self._hurried = self._defeats = 0
        self._failure: str | None = None

    def failures(self) -> list[str]:
        problems = [
            printable(f"{self._host.name}{path}: {why}")
            for path, why in self._tracker.status.problems.items()
        ]
        shown = [*problems[:10], f"and {len(problems) - 10:,} more"] if problems[10:] else problems
        return [self._failure, *shown] if self._failure else shown

    async def follow(self, database: Backend) -> None:
        """Until the drain, or with `--once` until nothing waits. It raises only `Stop`."""
        with (
            suppress(Abandoned),
            self._backend.attempts() as reaching,
            database.attempts() as storing,
        ):
            self._tracker.status.attempts = (reaching, storing)
            while not self._run.stopping.is_set() and not self._failure:
                try:
                    sftp = await self._run.unless_stopped(self._link.sftp())
                    if not (sftp and await self._rest_after(await self._poll(self._tracker, sftp))):
                        return
                except Exception as error:
                    await self._blame(error, reaching, storing)

    async def _rest_after(self, polled: Polled | None) -> bool:
        """Say whether there is to be another poll."""
        if polled is None:  # the drain has begun, or the ledger is not to be trusted
            return not self._run.once and await self._run.rest(PAUSE_WHILE_HELD)
        self._defeats = 0
        if polled.has_more or (self._run.once and await self._tracker.mirror.is_outdated()):
            return True
        needs_listing = polled.needs_listing
        # Where files come and go all the time, a daemon leaves their departure to its next poll.
        may_confirm = self._run.once or not self._hurried
        is_hurried = needs_listing or (self._tracker.departures.are_unconfirmed and may_confirm)
        self._hurried = self._hurried + 1 if is_hurried else 0
        if 0 < self._hurried <= MOST_HURRIED:
            return True
        if self._run.once and needs_listing:
            self._failure = f"the files on {self._host.name} kept changing while they were read"
        goes_on = not self._run.once or (polled.awaits_rest and not self._failure)
        return goes_on and await self._run.rest(self._interval)

    async def _blame(self, error: Exception, reaching: Attempts, storing: Attempts) -> None:
        """The one place that decides whose fault an error is. It waits for the next try.

        `sftp/` turns each error of a host into `HostAway`, so any other is the database's.
        """
        causes = [each for each in leaves(error) if not isinstance(each, HostAway)]
        if not causes:
            await self._wait_for_host(error, reaching)
            return
        reaching.succeeded()
        if isinstance(causes[0], FilesRefused):
            self._tracker.refusals.note(causes[0])
        elif isinstance(causes[0], Overtaken) and self._defeats < MOST_DEFEATS:
            self._defeats += 1
            log.info("the ledger moved on without us; reading it again", host=self._host.name)
            await self._run.rest(back_off(self._defeats))
        else:
            self._tracker.mirror.doubt_tables()
            await storing.failed(error)

    async def _wait_for_host(self, error: Exception, reaching: Attempts) -> None:
        if isinstance(cause := next(leaves(error)), Refused) and self._run.once:
            self._failure = str(cause)
            return
        try:
            await reaching.failed(error)
        except Abandoned:
            raise
        except Stop as gave_up:  # on this host: the others go on
            self._failure = str(gave_up)
