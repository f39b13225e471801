"""One poll of one host: remote -> identity -> records -> formats -> table and ledger.

`read` opens the waiting files, `_identify` says which content each holds, and a `Reading` cuts its
new bytes into records. The loader has those parsed, and commits the rows with the offset.
"""

import asyncio
import time
from collections import Counter, deque

from headrace.runtime.logs import log
from headrace_harvester.following import Following, Watch
from headrace_harvester.hosts import backlog
from headrace_harvester.hosts.backlog import CLOCK_STEP
from headrace_harvester.hosts.turns import Allowance
from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.identity.content import (
    Content,
    Sighting,
    Survey,
)
from headrace_harvester.identity.recognition import Undecided, Unsettled
from headrace_harvester.reading import Reading
from headrace_harvester.records.compression import Undecodable
from headrace_harvester.sftp.files import RemoteFile, Unfinished
from headrace_harvester.sftp.listing import Listed, Listing
from headrace_harvester.sftp.sftp import Changed, Missing, Sftp, Unreadable
from headrace_harvester.sink.loader import Loader

OPEN_AHEAD = 32
CLOSING_TIME = 2.0
# A file that differs from its listing in so many polls in a row is not just being rotated.
RESTLESS = 4


class Poll:
    """Afterwards it says whether the next should follow at once, and why."""

    def __init__(
        self, following: Following, sftp: Sftp, listing: Listing, catalog: Catalog, loader: Loader
    ) -> None:
        self.has_more = False
        self.has_unsettled = False
        self.saw_change = False
        self.problems = dict(listing.problems)
        self._following = following
        self._settings = following.settings
        self._sftp = sftp
        self._listing = listing
        self._catalog = catalog
        self._loader = loader
        self._allowance = Allowance(following.turns, following.runs)
        self._earlier_changes, following.changes = following.changes, Counter()
        self._may_wait_no_more, following.undecided = following.undecided, set()

    async def read(self, files: list[Listed]) -> None:
        waiting = deque(files)
        opening: deque[tuple[Listed, asyncio.Task[RemoteFile]]] = deque()
        patience: float | None = CLOSING_TIME
        try:
            while (waiting or opening) and not self._allowance.is_over():
                while waiting and len(opening) < OPEN_AHEAD:
                    if self._allowance.permits((listed := waiting.popleft()).path):
                        opening.append((listed, asyncio.create_task(self._open(listed.path))))
                if opening:
                    await self._visit(*opening[0])
                    opening.popleft()
                    await self._loader.flush_if_full()
            patience = None  # the connection goes on, and must keep no handle
        finally:
            discards = (_discard(task, patience) for _, task in opening)
            await asyncio.gather(*discards, return_exceptions=True)
        if not (waiting or opening):
            self._following.runs.clear()
        if self._allowance.has_run_out:
            self.has_more = True
            self._following.undecided.clear()  # the file that decides them may have been left out

    def _note_change(self, path: str) -> bool:
        """Say whether the next poll may well find it at rest."""
        count = self._following.changes[path] = self._earlier_changes[path] + 1
        self.saw_change |= count < RESTLESS
        return count < RESTLESS

    async def _open(self, path: str) -> RemoteFile:
        if path not in self._listing.files:
            raise Missing(path)
        raw_path = self._listing.files[path].raw_path
        return await RemoteFile.open(self._sftp, raw_path, self._following.read_ahead)

    async def _visit(self, listed: Listed, opening: asyncio.Task[RemoteFile]) -> None:
        path, watch = listed.path, self._following.watches[listed.path]
        try:
            file = await opening
            watch = self._following.watch(path, file.size, file.modified, file.opened_at)
            if file.size < listed.size:
                self._note_change(path)
            if self._allowance.permits(path):
                await self._take_in(listed, file, watch)
        except (Missing, Changed):
            if not self._note_change(path):
                self.problems[path] = "is listed, but is gone or has changed whenever it is read"
        except Unsettled:
            self.has_unsettled = True
        except Undecided:
            self._following.undecided.add(path)
            self.has_more = True
        except Unfinished:
            watch.is_shelved = watch.is_unfinished = True
            say = log.warning if self._following.once else log.debug
            say("waiting for a gzip file's end", host=self._following.host.name, path=path)
        except Undecodable as error:
            watch.is_shelved = True
            watch.problem = self.problems[path] = str(error)
        except Unreadable as error:
            self.problems[path] = str(error)
        if not opening.exception():
            await opening.result().aclose()

    async def _take_in(self, listed: Listed, file: RemoteFile, watch: Watch) -> None:
        path, catalog = listed.path, self._catalog
        is_settled = file.opened_at - min(file.modified, watch.since) >= CLOCK_STEP
        archive = await file.fingerprint() if file.is_gzip else ""
        if content := catalog.in_archive(archive):
            length = content.archives[archive]
            catalog.sight(content, path, Sighting(file.size, file.modified, length, is_settled))
            return

        is_quiet = file.is_gzip or file.opened_at - watch.since >= self._settings.quiet_period
        content, survey = await self._identify(path, file, is_quiet)
        is_stale = backlog.is_stale(listed, catalog, self._settings.ignore_older, time.time())
        if content is None and (is_stale or not survey.length):
            watch.is_shelved = watch.is_ignored = is_settled
            return
        seen = Sighting(file.size, file.modified, survey.length, done=False)
        if content:
            catalog.sight(content, path, seen)
        content = content or catalog.new(path)

        with_tail = is_quiet or self._following.once
        is_whole = survey.length <= content.position.loaded
        if not is_whole:
            reading = Reading(self._following, catalog, self._loader, self._allowance, path, file)
            is_whole = await reading.hand_over(content, survey, seen, with_tail=with_tail)
        if loaded := catalog.contents.get(content.slot):
            if is_whole and archive:
                loaded = loaded.with_archive(archive, survey.length)
            catalog.sight(loaded, path, seen._replace(done=is_whole and is_settled))
        else:
            watch.is_shelved = is_whole and is_settled  # it holds nothing but NULs

    async def _identify(
        self, path: str, file: RemoteFile, is_quiet: bool
    ) -> tuple[Content | None, Survey]:
        catalog, status = self._catalog, self._following.status
        content, survey = None, Survey(0, {}, b"")
        if file.size:
            may_wait = path not in self._may_wait_no_more or self._allowance.has_run_out
            recognize = self._following.recognizer.recognize
            content, survey = await recognize(
                path, file, catalog, self._open, may_wait=may_wait, is_quiet=is_quiet
            )
        before = catalog.at(path)
        if before and (content is None or content.slot != before.slot):
            catalog.unsight(path)
            if content is None or content.known > survey.length:
                status.rotated()
        if content and self._is_copy(content, path, survey):
            status.found_copy(path, content)
        return content, survey

    def _is_copy(self, content: Content, path: str, survey: Survey) -> bool:
        """As opposed to a file that was renamed: the original is still in its place."""
        if path in content.sightings or survey.length > content.position.loaded:
            return False
        others = ((self._listing.files.get(name), seen) for name, seen in content.sightings.items())
        stays = any(at and (at.size, at.modified) == seen[:2] for at, seen in others)
        return stays or survey.length < content.known


async def _discard(opening: asyncio.Task[RemoteFile], patience: float | None) -> None:
    async with asyncio.timeout(patience):
        await (await opening).aclose()
