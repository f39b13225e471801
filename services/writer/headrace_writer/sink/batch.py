"""A batch: messages from the spool, with the rows that they decoded to."""

import asyncio
from collections import deque
from dataclasses import dataclass

from headrace.sql import batches
from headrace_writer.decode.decoded import Decoded
from headrace_writer.decode.mapping import Mapping
from headrace_writer.messages import Message
from headrace_writer.settings import WriterSettings
from headrace_writer.sink.tables import Sink
from headrace_writer.spool.queue import Slice, Spool
from headrace_writer.standings import BORN


@dataclass
class Taken:
    """A slice may give rows for many batches. It stays in the spool until all are written."""

    part: Slice
    undecoded: list[Message]
    unwritten: int = 0  # its portions in batches that are under way


class Feed:
    """The spool's messages in their order, whichever batch asks for them."""

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self.waiting: deque[Taken] = deque()
        self.is_closed = False  # then it only gives the rest of what it has taken

    async def first(self, wanted: float) -> Taken | None:
        await self.spool.give_way()
        if not (self.waiting or self.is_closed) and (taken := await self.spool.take(wanted)):
            self.waiting.append(Taken(*taken))
        return self.waiting[0] if self.waiting else None


class Batch:
    """The cells of its rows are encoded portion by portion, and only kept in that form."""

    def __init__(self, settings: WriterSettings, feed: Feed, mapping: Mapping, sink: Sink) -> None:
        self._settings, self._feed, self.mapping, self._sink = settings, feed, mapping, sink
        self.portions: list[Taken] = []
        self.rows = Decoded([])
        self.births: list[Message] = []  # Sparkplug's
        self._size = 0.0
        self._encoded: list[batches.Batch] = []

    @property
    def fullness(self) -> float:
        records = len(self.rows.ids) + len(self.rows.refusals) + self.rows.skipped.total()
        size = self._size + self.rows.growth
        return max(records / self._settings.batch_size, size / self._settings.batch_bytes)

    def encoded(self) -> batches.Batch:
        self._encoded = [self._sink.join(self._encoded)]
        return self._encoded[0]

    async def fill(self, fullness: float) -> None:
        """Take in what is waiting, and never wait for more."""
        while (room := (fullness - self.fullness) * self._settings.batch_size) > 0:
            if not (taken := await self._feed.first(room)):
                return
            self._add(taken, room)
            await asyncio.sleep(0)  # the broker and the database are served between slices

    def finish(self) -> list[Slice]:
        """Call it once the rows are stored. It gives the slices that no batch needs any more."""
        # It has left the room that bounds memory, but may live on: each route keeps its last.
        self.rows, self.births, self._encoded = Decoded([]), [], []
        done = []
        for taken in self.portions:
            taken.unwritten -= 1
            if not (taken.unwritten or taken.undecoded):
                done.append(taken.part)
        return done

    def _add(self, taken: Taken, room: float) -> None:
        messages, rejected = taken.undecoded, self._feed.spool.rejected
        rows = self.mapping.decode(messages, room)
        news = [each for each in rows.refusals if not rejected.is_repeat(each.message)]
        rows.skipped["duplicate"] += len(rows.refusals) - len(news)
        rows.refusals = news
        self._encoded.append(self._sink.encode(rows))
        self.rows.extend(rows)
        if self._sink.births:
            done = messages[: len(messages) - len(rows.left_over)]
            self.births += [e for e in done if e.standing and e.standing.remark == BORN]
        self._size += taken.part.size * (len(messages) - len(rows.left_over)) / taken.part.messages
        # Last, so that nothing is trimmed without its rows.
        self.portions.append(taken)
        taken.undecoded, taken.unwritten = rows.left_over, taken.unwritten + 1
        if not rows.left_over:
            rejected.advance_to(messages[-1])
            self._feed.waiting.popleft()
