"""What the writer's and the harvester's `check` say of the database and its tables."""

from collections.abc import Sequence

from headrace.cli.checks import Report
from headrace.sql.database import Database
from headrace.sql.schema import TableSpec, Target, mismatches
from headrace.sql.session import Session
from headrace.sql.table import inspect

CONNECTION_REMEDY = "check DB_URL, DB_USER and DB_PASSWORD, and that the server is up"


async def check_connection(report: Report, database: Database) -> bool:
    async with report.step("database", CONNECTION_REMEDY), database.session() as session:
        [(user,)] = await session.fetch("SELECT current_user")
        report.ok("database", f"{session.server}, as {user}")
        return True
    return False


async def check_table(
    report: Report, database: Database, spec: TableSpec, privileges: Sequence[str]
) -> Target | None:
    """Report on one table. Give it if it exists and fits."""
    subject = f"table {spec.name}"
    async with report.step(subject, CONNECTION_REMEDY), database.session() as session:
        shape = await inspect(session, spec.name)
        if shape is None:
            if await _may_create(session, spec):
                report.ok(subject, "is missing, and will be created")
            else:
                report.fail(subject, "is missing: create it, or grant this user the right to")
            return None
        if problems := "; ".join(mismatches(spec, shape)):
            report.fail(subject, f"{problems}: change it, TABLE or COLUMNS")
            return None
        query = "SELECT has_table_privilege($1::text, $2::text)"
        lacking = [
            p for p in privileges if not (await session.fetch(query, shape.name.sql, p))[0][0]
        ]
        if lacking:
            grant = "DQL, DML" if session.is_crate else ", ".join(lacking)
            report.fail(subject, f"is closed to this user: GRANT {grant} ON TABLE {shape.name}")
        else:
            report.ok(subject, "fits, and may be written")
        return Target(spec, shape)
    return None


async def _may_create(session: Session, spec: TableSpec) -> bool:
    schema = session.qualified(spec.name).schema
    query = "SELECT has_schema_privilege(coalesce($1::text, current_schema()), 'CREATE')"
    if not session.is_crate and schema:
        query = """
            SELECT CASE WHEN EXISTS (SELECT FROM pg_namespace WHERE nspname = $1::text)
                THEN has_schema_privilege($1::text, 'CREATE')
                ELSE has_database_privilege(current_database(), 'CREATE') END
        """
    return bool((await session.fetch(query, schema))[0][0])
