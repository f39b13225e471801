"""A table that is created if it is missing, checked, and filled batch by batch."""

from dataclasses import replace

import asyncpg

from headrace.errors import Stop, TryAgain
from headrace.rows import Cells
from headrace.rows.cells import pick
from headrace.runtime.logs import log
from headrace.sql.batches import Batch
from headrace.sql.dialect import Fault
from headrace.sql.pace import Pace
from headrace.sql.schema import Shape, TableName, TableSpec, Target, mismatches, missing_columns
from headrace.sql.session import Session
from headrace.sql.storing import Experience, Stored, Storing


async def inspect(session: Session, name: TableName) -> Shape | None:
    return await session.dialect.inspect(session, name)


def additions(session: Session, spec: TableSpec, shape: Shape) -> list[str]:
    """The statements that give the table the columns that it lacks."""
    return [session.dialect.add_column(spec, shape, each) for each in missing_columns(spec, shape)]


def misfit(session: Session, spec: TableSpec, shape: Shape) -> str | None:
    """Why the table cannot take these columns, and the remedy."""
    if not (problems := list(mismatches(spec, shape))):
        return None
    statements = additions(session, spec, shape)
    if len(statements) < len(problems):
        return f"{'; '.join(problems)}. Change it, TABLE or COLUMNS"
    return f"{'; '.join(problems)}. Run `migrate`, which does this: {'; '.join(statements)};"


class Table:
    def __init__(self, spec: TableSpec, *, recreate: bool = True) -> None:
        """With `recreate`, a table that is dropped while we run is created again."""
        self.spec = spec
        self._recreate = recreate
        self._target: Target | None = None
        self._was_open = False
        self._experience = Experience()

    @property
    def pace(self) -> Pace:
        return self._experience.pace

    async def open(self, session: Session) -> Target:
        """Create the table if it is missing, and make sure that it fits."""
        if session.rehearses:
            return Target(self.spec, Shape(self.spec.name, {}, []))
        session.require_writes()
        dialect = session.dialect
        shape = await dialect.inspect(session, self.spec.name)
        if shape is None and (self._recreate or not self._was_open):
            await dialect.create(session, self.spec)
            log.info("created the table", table=self.spec.name)
            shape = await dialect.inspect(session, self.spec.name)
        if shape is None:
            raise TryAgain(f"the table {self.spec.name} is gone, or this user may not see it")
        if self.spec.is_ours and (statements := additions(session, self.spec, shape)):
            for statement in statements:
                await dialect.alter(session, statement)
            log.info("upgraded the table", table=self.spec.name)
            return await self.open(session)
        if problem := misfit(session, self.spec, shape):
            error = TryAgain if self._was_open else Stop
            raise error(f"the table {self.spec.name} does not fit: {problem}")
        self._target, self._was_open = Target(self.spec, shape), True
        return self._target

    def encode(self, session: Session, cells: Cells) -> Batch:
        return session.dialect.text_form.of(self.spec.columns, cells)

    async def find(self, session: Session, batch: Batch, positions: list[int]) -> set[int]:
        """Those of these rows that a table with no key has already. It may scan the table."""
        if session.rehearses or not positions:
            return set()
        shape = (self._target or await self.open(session)).shape
        key = tuple(each.name for each in self.spec.columns if each.key)
        target, cells = Target(self.spec, replace(shape, keys=[key])), batch.cells()

        async def among(some: list[int]) -> set[int]:
            try:
                found = await session.dialect.find(session, target, pick(cells, some))
                return {some[at] for at in found}
            except asyncpg.PostgresError as error:
                if session.dialect.classify(error, target) is not Fault.ROW:
                    raise
            half = len(some) // 2  # a value does not fit its column, so its row is not there
            return await among(some[:half]) | await among(some[half:]) if half else set()

        return await among(positions)

    async def store(
        self, session: Session, batch: Batch, *, locate: bool = False, in_parts: bool = False
    ) -> Stored:
        """Store each row or refuse it. A fault of the table or the server is raised instead.

        A row that fails for no clear reason is refused only if others of its batch succeed.
        So a caller that retries should add any newer rows to the batch. With `locate`, a
        PostgreSQL table gives each row's ctid, by which it is found again without an index.
        With `in_parts`, rows may be committed on the way, where a transaction has little time.
        The session may then have ended, so this must be the last of its work.
        """
        if not batch.count:
            return Stored()
        if session.rehearses:
            return Stored(inserted=batch.count)
        target = self._target or await self.open(session)
        storing = Storing(
            session, target, batch, self._experience, locate=locate, in_parts=in_parts
        )
        try:
            return await storing.run()
        except BaseException:
            self._target = None  # it may have been dropped or altered
            raise
