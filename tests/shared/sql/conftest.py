import json

import pytest

from headrace.rows import Clock, convert
from headrace.rows.columns import parse_columns
from headrace.runtime.lifecycle import Run
from headrace.sql.database import Database
from headrace.sql.schema import TableName, TableSpec
from headrace.sql.settings import DatabaseEndpoint
from headrace.sql.table import Table


class Sink:
    """A table that takes rows as tuples, one try at a time."""

    def __init__(self, url, table, columns, timeout="60s", form=None, **spec):
        self.form = form
        self.run = Run(once=True, retry_budget=5)
        self.database = Database(DatabaseEndpoint(url=url, timeout=timeout), self.run)
        columns = parse_columns(json.loads(json.dumps(columns)))
        self.table = Table(TableSpec(TableName.parse(table), columns, **spec))

    async def store(self, rows, **options):
        converted = convert(self.table.spec.columns, list(zip(*rows, strict=True)), Clock())
        assert not converted.refused
        async with self.database, self.database.session() as session:
            batch = self.table.encode(session, converted.cells)
            if self.form:
                batch = self.form.of(self.table.spec.columns, converted.cells)
            return await self.table.store(session, batch, **options)


@pytest.fixture
def sink():
    def create(db, columns, *, url=None, table=None, **spec):
        return Sink(url or db.url, table or db.table, columns, **spec)

    return create


@pytest.fixture
def crate(db):
    if not db.is_crate:
        pytest.skip("about CrateDB alone")
    return db
