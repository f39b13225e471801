"""Carries one reading of a container's log through `Joiner`, and fetches what that lacks."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from itertools import groupby
from typing import Any

from headrace.runtime.logs import log
from headrace_harvester.identity.content import Content
from headrace_harvester.identity.evidence import Measure, may_hold
from headrace_harvester.identity.history import History
from headrace_harvester.identity.marks import agree
from headrace_harvester.identity.names import log_name
from headrace_harvester.identity.position import Span, Stream
from headrace_harvester.identity.succession import Predecessor
from headrace_harvester.identity.verdict import MOST_PUT_OFF
from headrace_harvester.parse.workers import Workers
from headrace_harvester.records.compression import Undecodable
from headrace_harvester.records.joining import Joined, Joiner
from headrace_harvester.records.pieces import Piece
from headrace_harvester.records.source import SourceFile, SourceFiles
from headrace_harvester.records.splitting import Splitter
from headrace_harvester.records.streams import left_in_line
from headrace_harvester.sftp.listing import Listing
from headrace_harvester.sftp.sftp import Changed, Unreadable


class Unwrapping:
    """Each call that is awaited raises what a file raises."""

    def __init__(
        self,
        joiner: Joiner,
        file: SourceFile,
        files: SourceFiles,
        history: History,
        workers: Workers,
        put_off: int,
    ) -> None:
        self._joiner, self._file, self._slot = joiner, file, joiner.slot
        self._files, self._history, self._workers = files, history, workers
        self._put_off = put_off
        self._at_start, self._has_read = joiner.streams, False

    @property
    def streams(self) -> tuple[Stream, ...]:
        return self._joiner.streams

    async def feed(self, piece: Piece) -> list[Joined]:
        self._has_read = True
        for stream in self._joiner.lacks(piece.data):
            if self._continuation(stream):  # the next file has gone on with it, and this one grew
                self._joiner.forget(stream.name)
            else:
                await self._recall_or_forget(stream)
        return await self._call(self._joiner.feed, piece)

    def is_due(self, *, with_tail: bool) -> bool:
        """Whether `finish` has an open record to load."""
        return bool(self._due(with_tail))

    async def finish(self, tail: Piece, *, with_tail: bool) -> list[Joined]:
        due, path = self._due(with_tail), self._file.path
        is_rotated = log_name(path) != path
        is_fresh = not self._put_off or (self._has_read and self._put_off < MOST_PUT_OFF)
        if is_rotated and is_fresh and any(each.in_line for each in due):
            raise Changed  # the next file gets its turn first: with the rest, this is no reject
        names = [each.name for each in due]
        for stream in self._joiner.lacks(tail.data, names):
            await self._recall_or_forget(stream)
        for stream in due:  # a shorter record never replaces a longer one
            await self._recall(stream.name, self._continuation(stream))
        return await self._call(self._joiner.finish, names, tail)

    def _due(self, with_tail: bool) -> list[Stream]:
        """A busy file never rests, but one of its streams may."""
        waiting = (each for each in self.streams if each.waits)
        return [e for e in waiting if with_tail or (self._has_read and e in self._at_start)]

    async def _call(
        self, step: Callable[..., tuple[Joiner, list[Joined]]], *given: Any
    ) -> list[Joined]:
        if self._joiner.splitter.is_cheap:
            return step(*given)[1]
        self._joiner, joined = await self._workers.call(step, *given)
        return joined

    def _continuation(self, stream: Stream) -> tuple[Span, ...]:
        """The spans with which later files have gone on from the end of this open record."""
        spans = self._history.catalog.contents[self._slot].continued.get(stream.name, ())
        return spans[1:] if spans and stream.ends_with(spans[0]) else ()

    async def _recall_or_forget(self, stream: Stream) -> None:
        earlier = {span.slot: span for span in stream.spans if span.slot != self._slot}
        is_left_open = all(map(self._leaves_open, earlier.values()))
        if not (is_left_open and await self._recall(stream.name, stream.spans)):
            if stream.waits and not earlier:
                message = "the file was truncated before its open record could be loaded"
                log.warning(message, path=self._file.path, stream=stream.name)
            is_kept = earlier and (stream.waits or stream.in_line)  # or else its row is stored
            own = tuple(span for span in stream.spans if is_kept and span.slot == self._slot)
            self._joiner.forget(stream.name, own)
            await self._recall(stream.name, own)

    def _leaves_open(self, last: Span) -> bool:
        """An earlier file that has grown since has gone on with the record itself."""
        if (content := self._history.catalog.contents.get(last.slot)) is None:
            return False
        position = content.position  # which a crash on CrateDB may have left behind ours
        return position.offset < last.end or any(e.ends_with(last) for e in position.streams)

    async def _recall(self, name: str, spans: Sequence[Span]) -> bool:
        """Say whether they were all there."""
        for slot, of_one_file in groupby(spans, lambda span: span.slot):
            async with AsyncExitStack() as stack:
                file = self._file if slot == self._slot else await self._open(slot, stack)
                if file is None:
                    return False
                wanted = list(of_one_file)
                async with aclosing(file.stretches(wanted)) as stretches:
                    found = None
                    async for found, data in stretches:
                        self._joiner.recall(name, found, data)
                if found != wanted[-1]:
                    return False
        return True

    async def _open(self, slot: int, stack: AsyncExitStack) -> SourceFile | None:
        history = self._history
        if (content := history.catalog.contents.get(slot)) is None:
            return None
        names = content.names
        for path in sorted(names, key=lambda each: -names[each].length):
            if names[path].refusal or not (listed := history.listing.get(path)):
                continue
            file = await stack.enter_async_context(aclosing(await self._files.open(listed)))
            if not agree(content.marks, file.head_marks):
                continue
            # A live log has grown since its last turn, so its size and time prove nothing.
            if history.stays(content, path) or may_hold(
                await file.measure(Measure(path, [content.known])), content, content.known
            ):
                return file
        if names and self._put_off < MOST_PUT_OFF:  # it may be on its way to another name
            raise Changed
        return None


async def streams_after(
    before: Predecessor, files: SourceFiles, listing: Listing, splitter: Splitter
) -> tuple[Stream, ...]:
    """What the file after this one starts with. It raises `Changed` during a rotation."""
    for listed in filter(None, map(listing.get, before.unloaded)):
        with suppress(Unreadable, Undecodable):
            async with aclosing(await files.open(listed)) as file:
                return left_in_line(splitter, await file.ending())
    # The numbers may have moved up between the opening of that file and of the next.
    if before.content and before.streams and (place := listing.get(before.path)):
        async with aclosing(await files.open(place)) as file:
            if not agree(before.content.marks, file.head_marks):
                raise Changed
    return before.streams


def with_continuation(content: Content, joined: Joined) -> Content:
    """An earlier file, once a later one has loaded its open record."""
    continued, streams = dict(joined.continued), content.position.streams
    assert joined.piece.wrapping
    again = joined.piece.wrapping.again
    streams = tuple(
        each._replace(is_loaded=True) if each.first_offset(content.slot) in again else each
        for each in streams
    )
    position = content.position._replace(streams=streams)
    return content._replace(continued={**content.continued, **continued}, position=position)
