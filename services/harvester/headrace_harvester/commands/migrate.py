"""`migrate`: the columns that the format has gained."""

from headrace.runtime.lifecycle import Run
from headrace.sql.database import Database
from headrace.sql.migration import migrate
from headrace.sql.schema import TableSpec
from headrace.sql.session import Session
from headrace_harvester.settings import MigrateSettings
from headrace_harvester.sink.tables import Tables


async def migrate_table(settings: MigrateSettings, run: Run, *, dry_run: bool) -> None:
    tables = Tables(settings.table, settings.record_format)

    async def find_spec(session: Session) -> TableSpec:
        await tables.survey(session)
        return tables.spec(tables.format)

    async with Database(settings.db, run) as database:
        await migrate(database, find_spec, dry_run=dry_run)
