"""Finds out, for each row of a batch, whether the table has it by the server's own word."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import asyncpg

from headrace.errors import SetAside, TryAgain, quote
from headrace.rows.cells import pick
from headrace.sql.batches import Batch
from headrace.sql.commits import Commit, CommitInDoubt, Fate
from headrace.sql.dialect import Fault, Inserted
from headrace.sql.pace import Pace
from headrace.sql.schema import Target, holds
from headrace.sql.session import Session
from headrace.sql.spelling import Text, Texts

REFUSAL_REASONS = ("conflict", "refused")
FEW = 4  # rows that are not worth halving again
# Rows that may fail for no clear reason, with none stored, before the table is blamed.
PATIENCE = 16
LONGEST_DETAIL = 500

Row = tuple[Text, ...]


class TakesNoRows(TryAgain):
    """Each row failed for no clear reason, so it is not known whether they or the table are bad."""


@dataclass
class Stored:
    """The rows that are neither inserted nor refused were in the table already."""

    inserted: int = 0
    refused: dict[int, SetAside] = field(default_factory=dict)
    places: dict[int, str] = field(default_factory=dict)


@dataclass
class Experience:
    """What the earlier batches of one table have shown."""

    pace: Pace = field(default_factory=Pace)
    # Rows that a failed batch left in a table with no key. A retry leaves them out.
    left_behind: Counter[Row] = field(default_factory=Counter)
    # And those that it left there only if their commit, which got no answer, went through.
    in_doubt: dict[Commit, list[Row]] = field(default_factory=dict)
    # A row that the table's triggers let through, as its batch and its position there.
    good_row: tuple[Batch, int] | None = None


class Storing:
    """One batch on its way in: whole if it can, else by halves, and at last row by row."""

    def __init__(
        self,
        session: Session,
        target: Target,
        batch: Batch,
        experience: Experience,
        *,
        locate: bool,
        in_parts: bool,
    ) -> None:
        self._session = session
        self._dialect = session.dialect
        self._target = target
        self._batch = batch
        self._experience = experience
        self._locate = locate
        self._in_parts = in_parts and session.dialect.has_transactions
        self._cells: Texts = []
        self._result = Stored()
        self._settled: set[int] = set()  # in the table, though perhaps not committed
        self._committed: set[int] = set()
        self._unclear: dict[int, str] = {}
        self._last_sent = batch.count
        self._has_tried_table = False

    async def run(self) -> Stored:
        experience, waiting = self._experience, list(range(self._batch.count))
        if self._refuse_roundings():
            waiting = [at for at in waiting if at not in self._result.refused]
        await self._resolve_doubts()
        if experience.left_behind:
            waiting = [at for at in waiting if not self._claim_left_behind(at)]
            self._committed = set(self._settled)
        try:
            start = 0
            while part := waiting[start : start + experience.pace.rows]:
                await self._store(part)
                start += len(part)
            await self._judge_unclear()
            # After a later failure, nobody would know which rows to leave out.
            if self._in_parts and self._committed:
                await self._commit()
        except BaseException as error:
            is_timeout = isinstance(error, TimeoutError | asyncpg.QueryCanceledError)
            if is_timeout or self._session.connection.is_closed():
                experience.pace.was_cut(self._last_sent, self._session.age)
            if not self._target.key:
                stay = self._committed if self._dialect.has_transactions else self._settled
                experience.left_behind.update(map(self._row, stay))
                if isinstance(error, CommitInDoubt):
                    experience.in_doubt[error.commit] = list(map(self._row, self._settled - stay))
            raise
        if self._target.shape.triggers and self._result.inserted:
            good = next(at for at in range(self._batch.count) if at not in self._result.refused)
            experience.good_row = self._batch, good
        return self._result

    async def _resolve_doubts(self) -> None:
        doubts = self._experience.in_doubt
        for commit in list(doubts):
            fate = await self._dialect.fate_of(self._session, commit)
            # Another batch may have asked meanwhile.
            rows = [] if fate is Fate.PENDING else doubts.pop(commit, [])
            if fate is Fate.COMMITTED:
                self._experience.left_behind.update(rows)

    def _refuse_roundings(self) -> bool:
        """Both servers round a number to its column's scale, and say nothing."""
        for place, (precision, scale) in self._target.scales.items():
            name = self._target.names[place]
            for position, cell in enumerate(self._decoded()[place]):
                if cell and not holds(cell, precision, scale):
                    why = f"{quote(cell)} has more digits than numeric({precision}, {scale}) holds"
                    self._refuse(position, "refused", f"column {name}: {why}")
        return bool(self._result.refused)

    async def _store(self, positions: list[int]) -> None:
        if len(positions) <= 1:
            for position in positions:
                await self._store_alone(position)
            return
        try:
            inserted = await self._insert(positions)
        except asyncpg.PostgresError as error:
            await self._blame(error)
            inserted = Inserted(0, list(range(len(positions))), as_a_whole=True)
        if not inserted.unconfirmed:
            return
        left = await self._not_in_table([positions[at] for at in inserted.unconfirmed])
        left, repeats = self._without_repeats(left)
        if not inserted.as_a_whole or len(left) <= FEW:
            parts = [[position] for position in left]
        elif len(left) < len(positions):
            parts = [left]
        else:
            parts = [left[: len(left) // 2], left[len(left) // 2 :]]
        all_were_judged = len(positions) == self._batch.count and not inserted.as_a_whole
        for part in parts:
            await self._store(part)
            if all_were_judged and len(self._unclear) >= PATIENCE:
                await self._blame_table_unless_others_succeed()
        await self._store(await self._not_in_table(repeats))

    async def _store_alone(self, position: int) -> None:
        try:
            if not (await self._insert([position])).unconfirmed:
                return
            fault, why = Fault.UNCLEAR, "the database reported no row as inserted"
        except asyncpg.PostgresError as error:
            fault, why = await self._blame(error), str(error).partition("\n")[0]
        if fault is Fault.ROW:
            self._refuse(position, "refused", why)
        elif not await self._not_in_table([position], are_readable=fault is Fault.DUPLICATE):
            return
        elif fault is Fault.DUPLICATE:
            self._refuse(position, "conflict", f"another row has this key: {why}")
        else:
            triggers = ", ".join(self._target.shape.triggers)
            self._unclear[position] = f"{why} (triggers: {triggers})" if triggers else why

    async def _blame(self, error: asyncpg.PostgresError) -> Fault:
        """Raise if the table is at fault: the error says so, or an insert of no rows fails too."""
        fault = self._dialect.classify(error, self._target)
        if fault is Fault.TABLE or self._session.connection.is_closed():
            raise error
        if fault is Fault.UNCLEAR and not self._has_tried_table:
            await self._dialect.try_no_rows(self._session, self._target)
            self._has_tried_table = True
        return fault

    async def _judge_unclear(self) -> None:
        """Refuse the rows that fail once more on their own, though others were stored."""
        suspects = list(self._unclear)
        if suspects:
            await self._blame_table_unless_others_succeed()
        self._unclear.clear()
        for position in suspects:
            await self._store_alone(position)
        for position, why in self._unclear.items():
            self._refuse(position, "refused", why)

    async def _blame_table_unless_others_succeed(self) -> None:
        # Without transactions, a retry finds the rows that its first try stored. They count too.
        lasting = self._committed if self._dialect.has_transactions else self._settled
        if not (self._result.inserted or lasting or await self._still_takes_good_row()):
            why = next(iter(self._unclear.values()))
            raise TakesNoRows(f"the table {self._target.shape.name} takes no rows: {why}")

    async def _still_takes_good_row(self) -> bool:
        """An old row vouches only once, since a trigger may have come to fail for all new ones."""
        if self._experience.good_row is None:
            return False
        batch, position = self._experience.good_row
        row = self._dialect.text_form.of(self._target.spec.columns, pick(batch.cells(), [position]))
        try:
            takes = await self._dialect.would_take(self._session, self._target, row)
        except asyncpg.PostgresError as error:
            is_past_triggers = all(self._target.shape.triggers.values())
            takes = await self._blame(error) is Fault.DUPLICATE and is_past_triggers
        if takes:
            self._experience.good_row = None
        return takes

    async def _commit(self) -> None:
        await self._session.commit()
        self._committed = set(self._settled)

    async def _send(self, batch: Batch) -> Inserted:
        session, pace = self._session, self._experience.pace
        # The server may limit the time of a transaction, and not only that of a statement.
        if self._in_parts and self._settled and session.age > pace.time_limit / 4:
            await self._commit()
            await session.begin()
        started, self._last_sent = time.monotonic(), batch.count
        inserted = await self._dialect.insert(session, self._target, batch, self._locate)
        pace.succeeded(batch.count, time.monotonic() - started, session.timeout)
        return inserted

    async def _insert(self, positions: Sequence[int]) -> Inserted:
        batch = self._batch
        if len(positions) < batch.count:
            cells = pick(self._decoded(), positions)
            batch = self._dialect.text_form.of(self._target.spec.columns, cells)
        inserted = await self._send(batch)
        self._result.inserted += inserted.count
        self._result.places.update(zip(positions, inserted.places, strict=False))
        if inserted.unconfirmed or batch is not self._batch:
            self._settled.update(set(positions) - {positions[at] for at in inserted.unconfirmed})
        return inserted

    async def _not_in_table(self, positions: list[int], *, are_readable: bool = False) -> list[int]:
        if not (positions and self._target.key):
            return positions
        cells = pick(self._decoded(), positions)
        try:
            found = await self._dialect.find(self._session, self._target, cells)
        except asyncpg.PostgresError as error:
            fault = self._dialect.classify(error, self._target)
            if fault is Fault.TABLE or (fault is Fault.UNCLEAR and are_readable):
                raise
            return positions  # one of them does not fit its column, and halving will find it
        self._settled.update(positions[at] for at in found)
        return [position for at, position in enumerate(positions) if at not in found]

    def _without_repeats(self, positions: list[int]) -> tuple[list[int], list[int]]:
        """Hold back the rows that repeat an earlier one: they would fail every half."""
        if not self._target.key:
            return positions, []
        identity = [self._decoded()[place] for place in self._target.identity]
        firsts: dict[Row, int] = {}
        for position in positions:
            firsts.setdefault(tuple(column[position] for column in identity), position)
        return list(firsts.values()), sorted(set(positions) - set(firsts.values()))

    def _claim_left_behind(self, position: int) -> bool:
        row = self._row(position)
        if row not in self._experience.left_behind:
            return False
        self._experience.left_behind[row] -= 1
        if not self._experience.left_behind[row]:
            del self._experience.left_behind[row]
        self._settled.add(position)
        return True

    def _refuse(self, position: int, reason: str, why: str) -> None:
        self._result.refused[position] = SetAside(reason, why[:LONGEST_DETAIL])

    def _decoded(self) -> Texts:
        self._cells = self._cells or self._batch.cells()
        return self._cells

    def _row(self, position: int) -> Row:
        return tuple(column[position] for column in self._decoded())
