"""Finds out, for each row of a batch, whether the table has it by the server's own word."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import asyncpg

from headrace.errors import SetAside, TryAgain
from headrace.rows.cells import pick
from headrace.sql import crate, postgres
from headrace.sql.batches import Batch, text_form
from headrace.sql.dialect import Dialect, Fault, Inserted
from headrace.sql.schema import Target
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


def dialect_of(session: Session) -> Dialect:
    return crate if session.is_crate else postgres


class Storing:
    """One batch on its way in: whole if it can, else by halves, and at last row by row."""

    def __init__(
        self,
        session: Session,
        target: Target,
        batch: Batch,
        left_behind: Counter[Row],
        locate: bool,
    ) -> None:
        self._session = session
        self._target = target
        self._batch = batch
        self._left_behind = left_behind
        self._locate = locate
        self._dialect = dialect_of(session)
        self._cells: Texts = []
        self._result = Stored()
        self._settled: set[int] = set()
        self._unclear: dict[int, str] = {}

    async def run(self, at_once: int) -> Stored:
        everything = list(range(self._batch.count))
        if self._left_behind:
            self._cells = self._batch.cells()
            everything = [at for at in everything if not self._claim_left_behind(at)]
        try:
            for start in range(0, len(everything), at_once):
                await self._store(everything[start : start + at_once])
            await self._judge_unclear()
        except BaseException:
            if self._session.is_crate and not self._target.key and self._cells:
                self._left_behind.update(map(self._row, self._settled))
            raise
        return self._result

    async def _store(self, positions: list[int]) -> None:
        if len(positions) <= 1:
            for position in positions:
                await self._store_alone(position)
            return
        try:
            inserted = await self._insert(positions)
        except asyncpg.PostgresError as error:
            if self._dialect.classify(error, self._target) is Fault.TABLE:
                raise
            inserted = Inserted(0, list(range(len(positions))), as_a_whole=True)
        if not inserted.unconfirmed:
            return
        left = await self._not_in_table([positions[at] for at in inserted.unconfirmed])
        left, twins = self._without_twins(left)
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
                self._blame_table_unless_others_succeed()
        await self._store(await self._not_in_table(twins))

    async def _store_alone(self, position: int) -> None:
        try:
            if not (await self._insert([position])).unconfirmed:
                return
            fault, why = Fault.UNCLEAR, "the database reported no row as inserted"
        except asyncpg.PostgresError as error:
            fault, why = self._dialect.classify(error, self._target), str(error).partition("\n")[0]
            if fault is Fault.TABLE:
                raise
        if fault is Fault.ROW:
            self._refuse(position, "refused", why)
        elif not await self._not_in_table([position], are_readable=fault is Fault.DUPLICATE):
            return
        elif fault is Fault.DUPLICATE:
            self._refuse(position, "conflict", f"another row has this key: {why}")
        else:
            self._unclear[position] = why

    async def _judge_unclear(self) -> None:
        """Refuse the rows that fail once more on their own, though others were stored."""
        suspects = list(self._unclear)
        if suspects:
            self._blame_table_unless_others_succeed()
        self._unclear.clear()
        for position in suspects:
            await self._store_alone(position)
        for position, why in self._unclear.items():
            self._refuse(position, "refused", why)

    def _blame_table_unless_others_succeed(self) -> None:
        # On CrateDB a retry finds the rows that its first try stored. They are witnesses too.
        if not (self._result.inserted or (self._session.is_crate and self._settled)):
            why = next(iter(self._unclear.values()))
            raise TakesNoRows(f"the table {self._target.shape.name} takes no rows: {why}")

    async def _insert(self, positions: Sequence[int]) -> Inserted:
        batch = self._batch
        if len(positions) < batch.count:
            cells = pick(self._decoded(), positions)
            batch = text_form(for_crate=self._session.is_crate).of(self._target.spec.columns, cells)
        inserted = await self._dialect.insert(self._session, self._target, batch, self._locate)
        self._result.inserted += inserted.count
        self._result.places.update(zip(positions, inserted.places, strict=False))
        if inserted.unconfirmed or batch is not self._batch:
            self._decoded()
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

    def _without_twins(self, positions: list[int]) -> tuple[list[int], list[int]]:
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
        if row not in self._left_behind:
            return False
        self._left_behind[row] -= 1
        if not self._left_behind[row]:
            del self._left_behind[row]
        self._settled.add(position)
        return True

    def _refuse(self, position: int, reason: str, why: str) -> None:
        self._result.refused[position] = SetAside(reason, why[:LONGEST_DETAIL])

    def _decoded(self) -> Texts:
        self._cells = self._cells or self._batch.cells()
        return self._cells

    def _row(self, position: int) -> Row:
        return tuple(column[position] for column in self._cells)
