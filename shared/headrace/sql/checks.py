"""What the writer's and the harvester's `check` say of the database and its tables."""

from collections.abc import Sequence
from dataclasses import replace

import asyncpg

from headrace.cli.checks import Report
from headrace.sql.database import Database
from headrace.sql.schema import TableSpec, Target, missing_columns
from headrace.sql.session import Session
from headrace.sql.table import inspect, misfit

CONNECTION_REMEDY = "check DB_URL, DB_USER and DB_PASSWORD, and that the server is up"


async def check_connection(report: Report, database: Database) -> bool:
    async with report.step("database", CONNECTION_REMEDY), database.session() as session:
        session.require_writes()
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
            if await session.dialect.may_create(session, spec.name):
                report.ok(subject, "is missing, and will be created")
            else:
                report.fail(subject, "is missing: create it, or grant this user the right to")
            return None
        if spec.is_ours and (missing := missing_columns(spec, shape)):
            report.ok(subject, f"will be given the column {', '.join(e.name for e in missing)}")
            spec = replace(spec, columns=tuple(e for e in spec.columns if e not in missing))
        if problem := misfit(session, spec, shape):
            report.fail(subject, problem)
            return None
        if weakness := await session.dialect.weakness(session, shape):
            report.warn(subject, weakness)
        lacking = [p for p in privileges if not await session.dialect.may(session, p, shape.name)]
        if lacking:
            grant = session.dialect.grant(lacking)
            report.fail(subject, f"is closed to this user: GRANT {grant} ON TABLE {shape.name}")
        else:
            await _try_writing(report, subject, session, Target(spec, shape))
        return Target(spec, shape)
    return None


async def _try_writing(report: Report, subject: str, session: Session, target: Target) -> None:
    """By the same trial with which `run` tells a table's fault from a row's."""
    try:
        await session.dialect.try_no_rows(session, target)
    except asyncpg.PostgresError as error:
        report.fail(subject, f"takes no rows: {str(error).partition(chr(10))[0]}")
    else:
        report.ok(subject, "fits, and may be written")
