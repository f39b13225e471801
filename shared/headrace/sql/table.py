"""A table that is created if it is missing, checked, and filled batch by batch."""

import math
import time
from collections import Counter

from headrace.errors import Stop, TryAgain
from headrace.rows import Cells
from headrace.runtime.logs import log
from headrace.sql.batches import Batch, text_form
from headrace.sql.schema import Shape, TableName, TableSpec, Target, mismatches
from headrace.sql.session import Session
from headrace.sql.storing import Row, Stored, Storing, dialect_of

MOST_ROWS = 2**20  # in one statement, until one runs out of time


async def inspect(session: Session, name: TableName) -> Shape | None:
    return await dialect_of(session).inspect(session, name)


class Table:
    def __init__(self, spec: TableSpec, *, recreate: bool = True) -> None:
        """With `recreate`, a table that is dropped while we run is created again."""
        self.spec = spec
        self._recreate = recreate
        self._target: Target | None = None
        self._was_open = False
        self._statement_rows = MOST_ROWS
        # Rows that a failed batch left in a CrateDB table with no key. A retry leaves them out.
        self._left_behind: Counter[Row] = Counter()

    async def open(self, session: Session) -> Target:
        """Create the table if it is missing, and make sure that it fits."""
        dialect = dialect_of(session)
        shape = await dialect.inspect(session, self.spec.name)
        if shape is None and (self._recreate or not self._was_open):
            await dialect.create(session, self.spec)
            log.info("created the table", table=self.spec.name)
            shape = await dialect.inspect(session, self.spec.name)
        if shape is None:
            raise TryAgain(f"the table {self.spec.name} is gone, or this user may not see it")
        if problems := "; ".join(mismatches(self.spec, shape)):
            message = f"the table {self.spec.name} does not fit: {problems}"
            raise (TryAgain if self._was_open else Stop)(f"{message}. Change it, TABLE or COLUMNS")
        self._target, self._was_open = Target(self.spec, shape), True
        return self._target

    def encode(self, session: Session, cells: Cells) -> Batch:
        return text_form(for_crate=session.is_crate).of(self.spec.columns, cells)

    async def store(self, session: Session, batch: Batch, *, locate: bool = False) -> Stored:
        """Store each row or refuse it. A fault of the table or the server is raised instead.

        A row that fails for no clear reason is refused only if others of its batch succeed.
        So a caller that retries should add any newer rows to the batch. With `locate`, a
        PostgreSQL table gives each row's ctid, by which it is found again without an index.
        """
        if not batch.count:
            return Stored()
        target = self._target or await self.open(session)
        started, at_once = time.monotonic(), min(self._statement_rows, batch.count)
        try:
            stored = await Storing(session, target, batch, self._left_behind, locate).run(at_once)
        except BaseException:
            self._target = None  # it may have been dropped or altered
            if time.monotonic() - started >= session.timeout:
                # Over a slow link, the same statement would run out of time for ever.
                self._statement_rows = max(at_once // 4, 1)
            raise
        each_took = (time.monotonic() - started) / math.ceil(batch.count / at_once)
        if at_once < batch.count and each_took < session.timeout / 8:
            self._statement_rows = at_once * 4
        return stored
