"""`migrate`: gives a table of rows the columns that the mapping has gained."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

import asyncpg
import click

from headrace.cli.output import of_route
from headrace.errors import Stop
from headrace.redaction import printable
from headrace.sql.database import Database
from headrace.sql.schema import TableSpec, mismatches, missing_columns
from headrace.sql.session import Session
from headrace.sql.table import additions, inspect


async def migrate(
    database: Database, find_spec: Callable[[Session], Awaitable[TableSpec]], *, dry_run: bool
) -> None:
    """Print each statement. Raise `Stop`, and change nothing, if adding would not be enough."""

    async def attempt(session: Session) -> tuple[list[str], str]:
        spec = await find_spec(session)
        if (shape := await inspect(session, spec.name)) is None:
            return [], f"the table {spec.name} is missing, and `run` will create it"
        missing = missing_columns(spec, shape)
        present = replace(spec, columns=tuple(e for e in spec.columns if e not in missing))
        if problems := "; ".join(mismatches(present, shape)):
            raise Stop(f"the table {spec.name} needs more than new columns: {problems}")
        statements = additions(session, spec, shape)
        for statement in () if dry_run else statements:
            await _alter(session, statement)
        verb = "would add" if dry_run else "added"
        names = ", ".join(each.name for each in missing)
        return statements, f"{verb} {names} to {spec.name}" if names else f"{spec.name} fits"

    statements, summary = await database.call(attempt)
    for statement in statements:
        print(f"{printable(statement)};", flush=True)
    click.echo(printable(of_route(summary)), err=True)


async def _alter(session: Session, statement: str) -> None:
    session.require_writes()
    try:
        await session.dialect.alter(session, statement)
    except asyncpg.PostgresError as error:
        if isinstance(error, asyncpg.LockNotAvailableError) or session.connection.is_closed():
            raise
        raise Stop(f"the database refused {statement}: {error}") from None
