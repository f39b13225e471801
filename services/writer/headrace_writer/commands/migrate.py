"""`migrate`: it touches neither the spool nor the session, so a writer may be running."""

from headrace.runtime.lifecycle import Run
from headrace.sql.database import Database
from headrace.sql.migration import migrate
from headrace.sql.schema import TableSpec
from headrace.sql.session import Session
from headrace_writer.settings import TableSettings
from headrace_writer.sink.tables import find_layout


async def add_columns(settings: TableSettings, run: Run, *, dry_run: bool) -> None:
    async def find_spec(session: Session) -> TableSpec:
        return (await find_layout(session, settings)).spec

    async with Database(settings.db, run) as database:
        await migrate(database, find_spec, dry_run=dry_run)
