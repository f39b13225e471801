"""Removes old rows from CrateDB: whole partitions at once, and the rest row by row."""

import json
import re
from datetime import datetime

from headrace.sql.dialect import Removed
from headrace.sql.schema import Shape, TableName, quote_name
from headrace.sql.session import Session

_PARTITION_COLUMNS = """
    SELECT column_name, generation_expression
    FROM information_schema.columns c JOIN information_schema.tables t
        ON c.table_schema = t.table_schema AND c.table_name = t.table_name
    WHERE t.table_schema = $1 AND t.table_name = $2 AND column_name = ANY(partitioned_by)
"""
_PARTITIONS = """
    SELECT "values"::text FROM information_schema.table_partitions
    WHERE table_schema = $1::text AND table_name = $2::text
"""
_TRUNCATED = re.compile(r"""date_trunc\('(?P<unit>\w+)', (?P<column>".*"|\w+)\)""")


async def partition_times(session: Session, table: TableName) -> list[int]:
    name = session.qualified(table)
    rows = await session.fetch(_PARTITIONS, name.schema, name.name)
    values = [value for (text,) in rows for value in json.loads(text).values()]
    return [milliseconds * 1000 for milliseconds in values if type(milliseconds) is int]


async def remove_older(session: Session, shape: Shape, time: str, than: str) -> Removed:
    # Not a parameter, which the server would give the column's type, and the driver then refuse.
    limit = f"{int(datetime.fromisoformat(than).timestamp()) * 1000}::timestamptz"
    table, column = shape.name.sql, quote_name(time)
    await session.refresh(shape.name)
    old = f"FROM {table} WHERE {column} < {limit}"
    [(rows,)] = await session.fetch(f"SELECT count(*) {old}")
    for name, expression in await session.fetch(
        _PARTITION_COLUMNS, shape.name.schema, shape.name.name
    ):
        # A DELETE that names only a partition's column drops it, which also frees its shards.
        truncated = _TRUNCATED.fullmatch(expression or "")
        if truncated and truncated["column"] in (time, column):
            start = f"date_trunc('{truncated['unit']}', {limit})"
            await session.execute(f"DELETE FROM {table} WHERE {quote_name(name)} < {start}")
    if rows:
        await session.execute(f"DELETE {old}")
    return Removed(rows, is_all=True)
