"""Gathers pieces into batches. They are parsed and sent side by side, and committed in order."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from headrace.errors import quote
from headrace.runtime import metrics
from headrace.runtime.logs import log
from headrace.sql.pace import MOST_ROWS
from headrace_harvester.hosts.status import Status
from headrace_harvester.identity.content import Content
from headrace_harvester.parse.hours import is_held
from headrace_harvester.parse.parsing import Origin, Parsed, parse_pieces
from headrace_harvester.records.pieces import Piece, weight
from headrace_harvester.sink.commit import Commit, Receipt
from headrace_harvester.sink.mirror import Mirror
from headrace_harvester.sink.stored import LedgerRow
from headrace_harvester.sink.tables import Sink

Pieces = list[tuple[Origin, Piece]]

BATCH_FILES = 500
PIECE_WEIGHT = 4 * 1024  # of the objects around a piece, which outweigh a small file's records
# A file is called hopeless once it has this many rejects, and ten for each row.
MANY_REJECTS = 10


class _Turn(NamedTuple):
    """How far a batch has come, which the one behind it waits for."""

    connected: asyncio.Event
    committed: asyncio.Event


class Loader:
    """It serves one poll of one host. A commit that fails ends the task group."""

    def __init__(
        self,
        sink: Sink,
        status: Status,
        mirror: Mirror,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.sink = sink
        self.status = status
        self._catalog, self._stored, self._owner = mirror.catalog, mirror.rows, mirror.owner
        self._places, self._tasks = mirror.places, tasks
        self._pieces: Pieces = []
        self._weight = self._lines = 0
        self._with_tail: set[str] = set()
        self._last: _Turn | None = None
        self._first_done = asyncio.Event()
        self._has_committed = self._has_had_tail = False

    async def add(self, origin: Origin, piece: Piece, content: Content) -> None:
        """`content` is the file's state after the piece. The two are committed together."""
        if origin.file in self._with_tail:  # a row cannot be replaced in its own batch
            await self.flush()
        self._catalog.put(content, even_if_same=True)
        self._pieces.append((origin, piece))
        self._weight += weight(piece.data) + PIECE_WEIGHT
        self._lines += piece.data.count(b"\n") if self.most_lines else 0
        if piece.is_provisional:
            self._with_tail.add(origin.file)
            self._has_had_tail = True

    def is_reloading(self, content: Content) -> bool:
        entry = self._stored.get(content.slot)
        return bool(entry and entry.reload)

    @property
    def most_lines(self) -> int | None:
        """For one commit, once the server has cut a larger one short."""
        rows = self.sink.tables.rows.pace.rows
        return rows if rows < MOST_ROWS else None

    async def flush_if_full(self) -> None:
        is_enough = self._lines * 2 > (self.most_lines or math.inf)
        is_heavy = self._weight >= self.sink.budget.batch_weight
        if is_enough or is_heavy or self._catalog.change_count >= BATCH_FILES:
            await self.flush()

    async def flush(self) -> None:
        size, self._lines = self._weight, 0
        await self.sink.budget.take(size)
        pieces, self._pieces, self._weight, self._with_tail = self._pieces, [], 0, set()
        ahead, self._last = self._last, _Turn(asyncio.Event(), asyncio.Event())
        load = self._load(pieces, self._catalog.take_changes(), ahead, self._last)
        self._tasks.create_task(load).add_done_callback(lambda _: self.sink.budget.give_back(size))

    async def _load(
        self, pieces: Pieces, contents: list[Content], ahead: _Turn | None, turn: _Turn
    ) -> None:
        tables = self.sink.tables
        parsed = await self._parse(pieces)
        if ahead:  # or a batch that is parsed quickly would miss its chance to go early
            await self._first_done.wait()
        is_early = self._may_send_early(contents)
        if ahead:  # connections are taken in order, or the last could hold one that the first needs
            await (ahead.connected if is_early else ahead.committed).wait()
        if contents:
            with metrics.REQUEST_DURATION.labels("database").time():
                async with self.sink.database.session() as session:
                    await tables.hold(session)
                    turn.connected.set()
                    commit = Commit(tables, session, pieces, parsed, self._places)
                    if ahead and is_early:
                        await commit.store_early()
                        await ahead.committed.wait()
                    receipt = await commit.run(self._owner, contents, self._stored)
            self._note(parsed, receipt)
        turn.connected.set()
        turn.committed.set()
        self._first_done.set()

    async def _parse(self, pieces: Pieces) -> Parsed:
        tables = self.sink.tables
        if not pieces:
            return parse_pieces(tables.format, [], tables.dialect.text_form)
        return await self.sink.workers.call(
            parse_pieces, tables.format, pieces, tables.dialect.text_form
        )

    def _may_send_early(self, contents: list[Content]) -> bool:
        """A poll's first commit goes alone, so that each poll gets on however slow the link is."""
        entries = (self._stored.get(each.slot) for each in contents)
        may_replace = self._has_had_tail or any(e and (e.provisional or e.reload) for e in entries)
        return (
            bool(contents) and self.sink.tables.is_heap and self._has_committed and not may_replace
        )

    def _note(self, parsed: Parsed, receipt: Receipt) -> None:
        self._has_committed = True
        self._count(parsed, receipt)
        loaded = 0
        for row in receipt.ledger_rows:
            old = self._stored.get(row.content.slot)
            loaded += row.content.position.loaded - (old.content.position.loaded if old else 0)
            self._stored[row.content.slot] = row
            if _is_hopeless(row) and not (old and _is_hopeless(old)):
                _report_hopeless(row, receipt)
        self.status.committed(loaded)

    def _count(self, parsed: Parsed, receipt: Receipt) -> None:
        skipped = _total(outcome.skipped for outcome in parsed.outcomes)
        records = sum(len(outcome.bounds) - 1 for outcome in parsed.outcomes)
        skipped["duplicate"] = records - skipped.total() - receipt.inserted - len(receipt.rejects)
        metrics.RECEIVED.inc(records)
        metrics.WRITTEN.inc(receipt.inserted)
        metrics.LAST_SUCCESS.set(time.time())
        for column, count in _total(each.nulled for each in parsed.outcomes).items():
            metrics.NULLED.labels(column).inc(count)
        for reason, count in skipped.items():
            metrics.SKIPPED.labels(reason).inc(count)
        faults = Counter(zip(receipt.rejects.reasons, receipt.rejects.details, strict=True))
        for (reason, detail), count in faults.items():
            if not is_held(detail):
                metrics.REJECTED.labels(reason).inc(count)


def _total(counters: Iterable[Counter[str]]) -> Counter[str]:
    total = Counter[str]()
    for each in filter(None, counters):
        total.update(each)
    return total


def _is_hopeless(row: LedgerRow) -> bool:
    return row.rejects - row.trail.held >= MANY_REJECTS * max(row.rows, 1)


def _report_hopeless(row: LedgerRow, receipt: Receipt) -> None:
    if row.content.id in (files := receipt.rejects.context.get("source_file", [])):
        first = files.index(row.content.id)
        log.warning(
            "nearly everything in this file is rejected: find the cause with `parse`",
            host=row.host,
            path=row.content.path,
            why=receipt.rejects.details[first],
            example=quote(receipt.rejects.payloads[first].decode(errors="replace")),
        )
