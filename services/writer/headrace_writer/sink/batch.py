"""A batch: slices of the spool, with the rows that they decoded to."""

import asyncio
from collections.abc import Sequence

from headrace.sql import batches
from headrace_writer.decode.mapping import Decoded, Mapping
from headrace_writer.messages import Message
from headrace_writer.settings import WriterSettings
from headrace_writer.sink.tables import Sink
from headrace_writer.spool.queue import Slice, Spool


class Batch:
    """The cells of its rows are encoded slice by slice, and only kept in that form."""

    def __init__(
        self, settings: WriterSettings, spool: Spool, mapping: Mapping, sink: Sink
    ) -> None:
        self._settings, self._spool, self._mapping, self._sink = settings, spool, mapping, sink
        self.slices: list[Slice] = []
        self.rows = Decoded([])
        self._encoded: list[batches.Batch] = []

    @property
    def fullness(self) -> float:
        records = len(self.rows.ids) + len(self.rows.refusals) + self.rows.skipped.total()
        size = sum(each.size for each in self.slices)
        return max(records / self._settings.batch_size, size / self._settings.batch_bytes)

    def encoded(self) -> batches.Batch:
        self._encoded = [self._sink.join(self._encoded)]
        return self._encoded[0]

    async def fill(self, fullness: float) -> None:
        """Take in what is waiting, and never wait for more."""
        while self.fullness < fullness:
            if self.rows.left_over:
                self._add(self.rows.left_over)
            elif taken := await self._spool.take(
                (fullness - self.fullness) * self._settings.batch_size
            ):
                part, messages = taken
                self._add(messages)
                self.slices.append(part)  # last, so that nothing is trimmed without its rows
            else:
                return
            await asyncio.sleep(0)  # the broker and the database are served between slices

    def go_on(self) -> bool:
        """Replace the rows with the next of its slices, if arrays gave too many to hold at once."""
        if not (left_over := self.rows.left_over):
            return False
        self.rows, self._encoded = Decoded([]), []
        self._add(left_over)
        return True

    def _add(self, messages: Sequence[Message]) -> None:
        rows = self._mapping.decode(messages, self._settings.batch_size)
        news = [each for each in rows.refusals if not self._spool.rejected.is_repeat(each.message)]
        rows.skipped["duplicate"] = len(rows.refusals) - len(news)
        rows.refusals = news
        if not rows.left_over:
            self._spool.rejected.advance_to(messages[-1])
        self._encoded.append(self._sink.encode(rows))
        self.rows.left_over = []
        self.rows.extend(rows)
