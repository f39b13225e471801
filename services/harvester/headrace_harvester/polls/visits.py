"""The files that one poll opens, and what it notes of each. A bad one holds up no other."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from headrace.runtime.logs import log
from headrace_harvester.hosts.turns import Allowance
from headrace_harvester.identity import outcome
from headrace_harvester.identity.backlog import CLOCK_STEP
from headrace_harvester.identity.content import Content
from headrace_harvester.identity.evidence import Measured, Opened
from headrace_harvester.identity.history import History
from headrace_harvester.identity.names import family
from headrace_harvester.identity.position import Stream
from headrace_harvester.identity.succession import predecessor
from headrace_harvester.identity.verdict import MOST_PUT_OFF, Later, New, Same, Verdict
from headrace_harvester.identity.waiting import Waiting, Watch
from headrace_harvester.polls.unwrapping import streams_after
from headrace_harvester.records.compression import Undecodable, without_its_end
from headrace_harvester.records.source import SourceFile, SourceFiles
from headrace_harvester.records.splitting import Splitter
from headrace_harvester.sftp.listing import Listed
from headrace_harvester.sftp.login import HostAway
from headrace_harvester.sftp.sftp import Changed, Missing, Unreadable
from headrace_harvester.sink.loader import Loader

OPEN_AHEAD = 32
CLOSING_TIME = 2.0

TakeIn = Callable[[Listed, SourceFile], Awaitable[None]]


@dataclass
class Polled:
    """What a poll leaves for the next."""

    problems: dict[str, str]  # by path
    has_visited: bool = False  # any file
    has_more: bool = False  # its turn was over, or a file that was passed over can now be read
    awaits_rest: bool = False  # a file has to rest before it can be identified
    put_off: Counter[str] = field(default_factory=Counter)  # files that need a newer listing
    rotated: set[str] = field(default_factory=set)  # logs that have started anew
    lost_link: HostAway | None = None  # what was read until then is still committed

    @property
    def needs_listing(self) -> bool:
        """A file that is put off again and again is not just being rotated."""
        return any(count <= MOST_PUT_OFF + 1 for count in self.put_off.values())


class Visits:
    def __init__(
        self,
        files: SourceFiles,
        history: History,
        waiting: Waiting,
        loader: Loader,
        allowance: Allowance,
        *,
        once: bool,
    ) -> None:
        self._files = files
        self.history, self._catalog = history, history.catalog
        self._waiting = waiting
        self._loader, self._status = loader, loader.status
        self._allowance = allowance
        self._once = once
        self._unread: set[str] = set()  # the files that this poll or the next may get on with
        self._awaited: set[str] = set()  # those for which a later generation was passed over
        self._result = Polled(dict(history.listing.problems))

    async def run(self, listed_files: list[Listed], take_in: TakeIn) -> Polled:
        """It waits for the host, and while the loader is full. A commit that fails cancels it.

        The caller flushes the loader.
        """
        waiting, allowance = deque(listed_files), self._allowance
        self._result.has_visited = bool(listed_files)
        self._unread = {each.path for each in listed_files if each.size}
        opening: deque[tuple[Listed, asyncio.Task[SourceFile]]] = deque()
        patience: float | None = CLOSING_TIME
        try:
            while (waiting or opening) and not allowance.is_over():
                while waiting and len(opening) < OPEN_AHEAD:
                    if not (listed := waiting.popleft()).size and not self._catalog.at(listed.path):
                        self._note_empty(listed)
                    elif allowance.permits(family(listed.path)):
                        opening.append((listed, asyncio.create_task(self._files.open(listed))))
                if opening:
                    await self._visit(*opening[0], take_in)
                    opening.popleft()
                await self._loader.flush_if_full()
            patience = None
        except HostAway as error:
            return replace(self._result, lost_link=error)
        finally:
            # None is cancelled: that would leave its handle open on a connection that goes on.
            closing = asyncio.gather(*(_close(task) for _, task in opening), return_exceptions=True)
            await asyncio.wait([closing], timeout=patience)
        if not (waiting or opening):
            allowance.start_over()
        return replace(self._result, has_more=allowance.has_run_out or self._result.has_more)

    async def _visit(
        self, listed: Listed, opening: asyncio.Task[SourceFile], take_in: TakeIn
    ) -> None:
        path = listed.path
        try:
            file = await asyncio.shield(opening)
            if self._allowance.permits(family(path)):
                await take_in(listed, file)
        except (Missing, Changed):
            if self._waiting.put_off[path] > MOST_PUT_OFF:
                self._fail(listed, "is listed, but is gone or has changed whenever it is read")
            self._put_off(path)
        except Undecodable as error:
            outcome.refuse(listed, str(error), self.history)
            self._watch(listed).is_shelved = True
        except Unreadable as error:
            self._fail(listed, str(error))
        if path in self._result.problems:
            self._unread.discard(path)
        elif self._waiting.is_shelved(path) or self.history.is_read(path):
            self._unread.discard(path)
            self._result.has_more |= path in self._awaited
        if not opening.exception():
            await opening.result().aclose()

    async def describe(self, file: SourceFile) -> Opened:
        watch = self._watch_opened(file)
        return Opened(
            *(file.path, file.size, file.modified, file.head_marks, file.is_compressed),
            fingerprint=await file.fingerprint() if file.is_compressed else "",
            is_settled=_is_settled(file, watch),
            is_quiet=file.is_compressed or self._waiting.is_quiet(watch, file.opened_at),
            put_off=self._waiting.put_off[file.path],
        )

    def accept(self, listed: Listed, file: SourceFile, verdict: Verdict) -> Same | New | None:
        """The verdict, if the file is to be read now. Otherwise it notes what the file awaits."""
        watch = self._watch_opened(file)
        if file.codec and file.lacks_its_end:
            watch.is_shelved, watch.lack = True, without_its_end(file.codec)
            say = log.warning if self._once else log.debug
            say(f"waiting for {file.codec.a_file}'s end", host=self._status.host, path=file.path)
        elif verdict is Later.RELIST:
            self._put_off(file.path)
        elif verdict is Later.REST:
            self._result.awaits_rest = True
        elif isinstance(verdict, New) and self._waiting.is_stale(listed, self.history, time.time()):
            watch.is_shelved = watch.is_ignored = _is_settled(file, watch)
        else:
            return verdict
        return None

    async def streams_before(
        self, listed: Listed, file: SourceFile, verdict: Same | New, splitter: Splitter
    ) -> tuple[Stream, ...] | None:
        """Where a container's streams stand. None if the file must wait for the one before it."""
        if not (splitter.unwrap and file.size):
            return ()
        if isinstance(verdict, Same) and verdict.content.position.loaded:
            return verdict.content.position.streams
        if file.size < listed.size:  # it was rotated since, so the listing shows the wrong order
            raise Changed
        is_first_try = not self._waiting.put_off[file.path]
        slot = verdict.content.slot if isinstance(verdict, Same) else math.inf
        before = predecessor(file.path, slot, self.history, self._unread, is_first_try=is_first_try)
        self._awaited.update(before.awaited)
        if before.may_be_moving:
            self._put_off(file.path)
        if before.awaited or before.may_be_moving:
            return None
        return await streams_after(before, self._files, self.history.listing, splitter)

    def enter(self, listed: Listed, opened: Opened, verdict: Same | New) -> Content:
        path, before = listed.path, self._catalog.at(listed.path)
        is_copy = isinstance(verdict, Same) and outcome.is_copy(path, verdict, self.history)
        content = outcome.enter(listed, opened, verdict, self.history)
        if before and before.known and before.names[path].size and isinstance(verdict, New):
            self._status.rotated()
            self._result.rotated.add(path)
        if is_copy:
            self._status.found_copy(path, content.path)
        if isinstance(verdict, New) and verdict.starts_like:
            self._status.found_unproven_copy(path, verdict.starts_like.path)
        elif isinstance(verdict, New) and content.is_left_out:
            self._status.left_out(path, content.log)
        return content

    def takes_tail(self, opened: Opened) -> bool:
        """Whether to load a last record that may be unfinished."""
        return opened.is_quiet or self._once

    def finish(self, file: SourceFile, opened: Opened) -> None:
        """All of the file's records are with the loader."""
        is_done = _is_settled(file, self._watch_opened(file))
        fingerprint = opened.fingerprint if file.fingerprint_covers else ""
        outcome.finish(file.path, fingerprint, self._catalog, is_done=is_done)

    def _note_empty(self, listed: Listed) -> None:
        """It needs no opening."""
        if not self._waiting.is_stale(listed, self.history, time.time()):
            empty = Opened(listed.path, 0, listed.modified, {})
            outcome.enter(listed, empty, New(Measured()), self.history)
            outcome.finish(listed.path, "", self._catalog, is_done=True)

    def _put_off(self, path: str) -> None:
        self._result.put_off[path] = self._waiting.put_off[path] + 1

    def _fail(self, listed: Listed, problem: str) -> None:
        if listed.path in self.history.listing.files or self.history.is_missed_generation(listed):
            self._result.problems[listed.path] = problem
        else:  # an old copy outside the glob, which nobody asked for
            self._watch(listed).is_shelved = True

    def _watch_opened(self, file: SourceFile) -> Watch:
        return self._waiting.watch(file.path, file.size, file.modified, file.opened_at)

    def _watch(self, listed: Listed) -> Watch:
        return self._waiting.watch(listed.path, listed.size, listed.modified, time.time())


def _is_settled(file: SourceFile, watch: Watch) -> bool:
    """Whether a later change is sure to show in the file's size or time."""
    return file.opened_at - min(file.modified, watch.since) >= CLOCK_STEP


async def _close(opening: asyncio.Task[SourceFile]) -> None:
    await (await opening).aclose()
