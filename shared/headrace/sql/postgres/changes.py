"""Changes to single rows of PostgreSQL, inside the session's transaction."""

import math
from collections.abc import Mapping, Sequence

import asyncpg

from headrace.rows import Column
from headrace.sql.dialect import Key, Revised, Version
from headrace.sql.postgres.catalog import TYPES
from headrace.sql.schema import TableName, TableSpec, quote_name
from headrace.sql.session import Session

LAST_PAGES = 500
# SQLSTATEs that say nothing of the table: the link, a deadlock, resources, a lock, a shutdown.
_PASSING = ("08", "25", "40", "53", "55P03", "57", "58")


async def hold(session: Session, table: TableName) -> None:
    await session.execute(f"LOCK TABLE ONLY {table.sql} IN ROW EXCLUSIVE MODE")


async def newest_rows(session: Session, table: TableName) -> str | None:
    if session.connection.get_server_version().major < 14:  # it would scan all the pages
        return None
    pages = "pg_relation_size($1::text::regclass) / current_setting('block_size')::int"
    [(count,)] = await session.fetch(f"SELECT {pages}", table.sql)
    return f"ctid >= '({max(count - LAST_PAGES, 0):d},0)'"


async def compare_and_set(
    session: Session, spec: TableSpec, rows: Sequence[Revised], same: Sequence[str]
) -> list[Version] | None:
    table, names, given = spec.name.sql, _names(spec.columns), _unnest(spec.columns)
    changed = [quote_name(each.name) for each in spec.columns if each.name not in same]
    update = f"""
        UPDATE {table} old SET {", ".join(f"{name} = new.{name}" for name in changed)}
        FROM {given} AS new ({names}) WHERE old.revision = new.revision - 1
        AND {" AND ".join(f"old.{name} = new.{name}" for name in map(quote_name, same))}
    """
    insert = f"INSERT INTO {table} ({names}) SELECT * FROM {given} ON CONFLICT DO NOTHING"
    for statement, is_new in ((update, False), (insert, True)):
        some = [each.values for each in rows if (each.version is None) == is_new]
        if some and await session.execute(statement, *zip(*some, strict=True)) < len(some):
            return None
    return [(0, 0)] * len(rows)


async def delete(
    session: Session, table: TableName, key: Sequence[Column], rows: Mapping[Key, str]
) -> list[Key]:
    await session.execute("SAVEPOINT clearing")
    left = await _delete(session, table, key, rows)
    if left is None:
        await session.execute("ROLLBACK TO clearing")
    return await _may_remain(session, table, key, list(rows) if left is None else left)


async def undeletable(
    session: Session, table: TableName, key: Sequence[Column], rows: Mapping[Key, str]
) -> list[Key]:
    # In a view or under row security it takes a scan, which may be too slow to be of use.
    patience = math.ceil(session.timeout * 1000 / 2)
    await session.execute(f"SAVEPOINT trial; SET LOCAL statement_timeout = {patience}")
    try:
        left = await _delete(session, table, key, rows)
    except asyncpg.QueryCanceledError:
        left = None
    await session.execute("ROLLBACK TO trial")
    return list(rows) if left is None else left


async def _delete(
    session: Session, table: TableName, key: Sequence[Column], rows: Mapping[Key, str]
) -> list[Key] | None:
    """Give those that were not deleted, or None if the table raised. Then roll back."""
    left = list(rows)

    async def delete_where(condition: str, *parameters: object) -> list[Key]:
        statement = f"DELETE {_among(table, key)} AND {condition} RETURNING {_names(key)}"
        gone = set(map(tuple, await session.fetch(statement, *_arrays(left), *parameters)))
        return [each for each in left if each not in gone]

    try:
        if ctids := list(filter(None, rows.values())):
            left = await delete_where(f"ctid = ANY(${len(key) + 1}::text[]::tid[])", ctids)
        if left:  # it had no ctid, or an update or a rewrite of the table has moved it
            left = await delete_where("true")
    except asyncpg.PostgresError as error:
        if (error.sqlstate or "").startswith(_PASSING):
            raise
        return None
    return left


async def _may_remain(
    session: Session, table: TableName, key: Sequence[Column], rows: list[Key]
) -> list[Key]:
    """A row that was not deleted may have been gone already. But we may also be blind to it."""
    if not rows:
        return []
    query = "SELECT row_security_active($1::text) OR NOT has_table_privilege($1::text, 'SELECT')"
    [(is_blind,)] = await session.fetch(query, table.sql)
    if is_blind:
        return rows
    query = f"SELECT {_names(key)} {_among(table, key)}"
    return list(map(tuple, await session.fetch(query, *_arrays(rows))))


def _among(table: TableName, key: Sequence[Column]) -> str:
    return f"FROM {table.sql} WHERE ({_names(key)}) IN (SELECT * FROM {_unnest(key)})"


def _names(columns: Sequence[Column]) -> str:
    return ", ".join(quote_name(each.name) for each in columns)


def _unnest(columns: Sequence[Column]) -> str:
    arrays = (f"${number}::{TYPES[each.kind]}[]" for number, each in enumerate(columns, 1))
    return f"unnest({', '.join(arrays)})"


def _arrays(rows: Sequence[Key]) -> list[tuple[object, ...]]:
    return list(zip(*rows, strict=True))
