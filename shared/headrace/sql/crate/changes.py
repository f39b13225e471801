"""Changes to single rows of CrateDB, each on condition that the row has the version we read."""

from collections.abc import Mapping, Sequence

import asyncpg

from headrace.rows import Column
from headrace.sql.dialect import Key, Revised, Version
from headrace.sql.schema import TableName, TableSpec, quote_name
from headrace.sql.session import Session

ROW_VERSION = "_seq_no, _primary_term"


async def compare_and_set(
    session: Session, spec: TableSpec, rows: Sequence[Revised], same: Sequence[str]
) -> list[Version] | None:
    table = session.qualified(spec.name).sql
    given = {each.name: f"${number}" for number, each in enumerate(spec.columns, 1)}
    equal = {name: f"{quote_name(name)} = {parameter}" for name, parameter in given.items()}
    names, values = ", ".join(map(quote_name, given)), ", ".join(given.values())
    insert = f"INSERT INTO {table} ({names}) VALUES ({values})"
    update = f"""
        UPDATE {table} SET {", ".join(equal[name] for name in given if name not in spec.key)}
        WHERE {" AND ".join(equal[name] for name in spec.key)}
        AND _seq_no = ${len(given) + 1} AND _primary_term = ${len(given) + 2}
    """
    versions = []
    for cells, version in rows:
        statement = f"{insert if version is None else update} RETURNING {ROW_VERSION}"
        try:
            found = await session.fetch(statement, *cells, *version or ())
        except asyncpg.PostgresError as error:
            if not _is_conflict(error):
                raise
            return None
        if not found:
            return None
        versions.append((found[0][0], found[0][1]))
    return versions


async def pin(
    session: Session, table: TableName, key: Sequence[Column], rows: Sequence[Key]
) -> dict[Key, str]:
    query, pins = f"SELECT {ROW_VERSION} {_by_key(session, table, key)}", {}
    for row in rows:
        for version in await session.fetch(query, *row):
            pins[row] = " AND _seq_no = {:d} AND _primary_term = {:d}".format(*version)
    return pins


async def delete(
    session: Session, table: TableName, key: Sequence[Column], rows: Mapping[Key, str]
) -> list[Key]:
    if not all(rows.values()):
        await session.refresh(table)
    for done, (row, pinned) in enumerate(rows.items()):
        try:
            await session.execute(f"DELETE {_by_key(session, table, key)}{pinned}", *row)
        except asyncpg.PostgresError as error:
            if not _is_conflict(error):
                raise
            return list(rows)[done:]
    return []


def _by_key(session: Session, table: TableName, key: Sequence[Column]) -> str:
    equal = (f"{quote_name(each.name)} = ${number}" for number, each in enumerate(key, 1))
    return f"FROM {session.qualified(table).sql} WHERE {' AND '.join(equal)}"


def _is_conflict(error: asyncpg.PostgresError) -> bool:
    return isinstance(error, asyncpg.UniqueViolationError) or "conflict" in str(error)
