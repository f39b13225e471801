"""One poll of one host: sftp -> identity -> records -> parse -> sink.

`_take_in` is that diagram for one file. It is opened, `identify` says which content it holds, and
the `Reader` cuts its new bytes into records. The loader has those parsed, and commits the rows
together with the content's new position.
"""

import asyncio
import time
from collections import Counter, deque
from dataclasses import dataclass, field, replace

from headrace.runtime.logs import log
from headrace_harvester.hosts.turns import Allowance
from headrace_harvester.identity import outcome
from headrace_harvester.identity.backlog import CLOCK_STEP
from headrace_harvester.identity.content import Content
from headrace_harvester.identity.evidence import Measured, Opened
from headrace_harvester.identity.history import History
from headrace_harvester.identity.names import family
from headrace_harvester.identity.verdict import MOST_PUT_OFF, Later, New, Same, Verdict, identify
from headrace_harvester.reading import Reader
from headrace_harvester.records.compression import Undecodable
from headrace_harvester.sftp.listing import Listed
from headrace_harvester.sftp.sftp import Changed, Missing, Unreadable
from headrace_harvester.sink.loader import Loader
from headrace_harvester.source import SourceFile, Sources
from headrace_harvester.waiting import Waiting, Watch

OPEN_AHEAD = 32
CLOSING_TIME = 2.0


@dataclass
class Polled:
    """What a poll leaves for the next."""

    problems: dict[str, str]  # by path
    has_more: bool = False  # its turn was over
    awaits_rest: bool = False  # a file has to rest before it can be identified
    put_off: Counter[str] = field(default_factory=Counter)  # files that need a newer listing
    rotated: set[str] = field(default_factory=set)  # logs that have started anew


class Poll:
    def __init__(
        self,
        sources: Sources,
        history: History,
        waiting: Waiting,
        reader: Reader,
        loader: Loader,
        allowance: Allowance,
        *,
        once: bool,
    ) -> None:
        self._sources = sources
        self._history, self._catalog = history, history.catalog
        self._waiting = waiting
        self._reader = reader
        self._loader, self._status = loader, loader.status
        self._allowance = allowance
        self._once = once
        self._result = Polled(dict(history.listing.problems))

    async def run(self, files: list[Listed]) -> Polled:
        """Raises `HostAway`. A commit's failure cancels it. The caller flushes the loader."""
        waiting, allowance = deque(files), self._allowance
        opening: deque[tuple[Listed, asyncio.Task[SourceFile]]] = deque()
        patience: float | None = CLOSING_TIME
        try:
            while (waiting or opening) and not allowance.is_over():
                while waiting and len(opening) < OPEN_AHEAD:
                    if not (listed := waiting.popleft()).size and not self._catalog.at(listed.path):
                        self._note_empty(listed)
                    elif allowance.permits(family(listed.path)):
                        opening.append((listed, asyncio.create_task(self._sources.open(listed))))
                if opening:
                    await self._visit(*opening[0])
                    opening.popleft()
                await self._loader.flush_if_full()
            patience = None  # the connection goes on, and must keep no handle
        finally:
            discards = (_discard(task, patience) for _, task in opening)
            await asyncio.gather(*discards, return_exceptions=True)
        if not (waiting or opening):
            allowance.start_over()
        return replace(self._result, has_more=allowance.has_run_out)

    async def _visit(self, listed: Listed, opening: asyncio.Task[SourceFile]) -> None:
        """One file's trouble holds up no other."""
        path = listed.path
        try:
            file = await opening
            if self._allowance.permits(family(path)):
                await self._take_in(listed, file)
        except (Missing, Changed):
            if self._waiting.put_off[path] > MOST_PUT_OFF:
                self._fail(listed, "is listed, but is gone or has changed whenever it is read")
            self._put_off(path)
        except Undecodable as error:
            outcome.refuse(listed, str(error), self._history)
            self._watch(listed).is_shelved = True
        except Unreadable as error:
            self._fail(listed, str(error))
        if not opening.exception():
            await opening.result().aclose()

    async def _take_in(self, listed: Listed, file: SourceFile) -> None:
        watch = self._waiting.watch(file.path, file.size, file.modified, file.opened_at)
        opened = await self._describe(file, watch)
        verdict = await self._identify(opened, file)
        if file.lacks_its_end:
            watch.is_shelved = watch.lacks_its_end = True
            say = log.warning if self._once else log.debug
            say("waiting for a gzip file's end", host=self._status.host, path=file.path)
        elif verdict is Later.RELIST:
            self._put_off(file.path)
        elif verdict is Later.REST:
            self._result.awaits_rest = True
        elif isinstance(verdict, New) and self._waiting.is_stale(
            listed, self._history, time.time()
        ):
            watch.is_shelved = watch.is_ignored = _is_settled(file, watch)
        else:
            content = self._enter(listed, opened, verdict)
            is_whole = content.is_left_out or verdict.found.length <= content.position.loaded
            if not is_whole:
                with_tail = opened.is_quiet or self._once
                is_whole = await self._reader.read(
                    file, content, verdict.found, with_tail=with_tail
                )
            if is_whole:
                await self._finish(file, opened, verdict.found, is_done=_is_settled(file, watch))
            self._history.decided(file.path)

    async def _describe(self, file: SourceFile, watch: Watch) -> Opened:
        return Opened(
            *(file.path, file.size, file.modified, file.head_marks, file.is_compressed),
            fingerprint=await file.fingerprint() if file.is_compressed else "",
            is_settled=_is_settled(file, watch),
            is_quiet=file.is_compressed or self._waiting.is_quiet(watch, file.opened_at),
            put_off=self._waiting.put_off[file.path],
        )

    async def _identify(self, opened: Opened, file: SourceFile) -> Verdict:
        """Do the reads that `identify` asks for."""
        steps = identify(opened, self._history)
        try:
            request = next(steps)
            while True:
                request = steps.send(await self._sources.answer(request, file))
        except StopIteration as end:
            verdict: Verdict = end.value
            return verdict

    def _enter(self, listed: Listed, opened: Opened, verdict: Same | New) -> Content:
        path, before = listed.path, self._catalog.at(listed.path)
        is_copy = isinstance(verdict, Same) and outcome.is_copy(path, verdict, self._history)
        content = outcome.enter(listed, opened, verdict, self._history)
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

    async def _finish(
        self, file: SourceFile, opened: Opened, found: Measured, *, is_done: bool
    ) -> None:
        is_covered = file.is_compressed and await file.fingerprint_covers(found.length)
        fingerprint = opened.fingerprint if is_covered else ""
        outcome.finish(file.path, fingerprint, self._catalog, is_done=is_done)

    def _note_empty(self, listed: Listed) -> None:
        """It needs no opening."""
        if not self._waiting.is_stale(listed, self._history, time.time()):
            empty = Opened(listed.path, 0, listed.modified, {})
            outcome.enter(listed, empty, New(Measured()), self._history)
            outcome.finish(listed.path, "", self._catalog, is_done=True)

    def _put_off(self, path: str) -> None:
        self._result.put_off[path] = self._waiting.put_off[path] + 1

    def _fail(self, listed: Listed, problem: str) -> None:
        if listed.path in self._history.listing.files or self._history.is_missed_generation(listed):
            self._result.problems[listed.path] = problem
        else:  # an old copy outside the glob, which nobody asked for
            self._watch(listed).is_shelved = True

    def _watch(self, listed: Listed) -> Watch:
        return self._waiting.watch(listed.path, listed.size, listed.modified, time.time())


def _is_settled(file: SourceFile, watch: Watch) -> bool:
    """Whether a later change is sure to show in the file's size or time."""
    return file.opened_at - min(file.modified, watch.since) >= CLOCK_STEP


async def _discard(opening: asyncio.Task[SourceFile], patience: float | None) -> None:
    async with asyncio.timeout(patience):
        await (await opening).aclose()
