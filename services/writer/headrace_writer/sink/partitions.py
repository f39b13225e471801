"""The months for which a table has a partition already."""

import json

from headrace.rows.timestamps import PLAUSIBLE, moment_of
from headrace.sql.schema import TableName
from headrace.sql.session import Session
from headrace_writer.decode.times import Month

_HAS_CATALOG = """
    SELECT 1 FROM information_schema.tables
    WHERE table_schema = 'information_schema' AND table_name = 'table_partitions'
"""
_PARTITIONS = """
    SELECT "values"::text FROM information_schema.table_partitions
    WHERE table_schema = $1::text AND table_name = $2::text
"""


async def months_of(session: Session, table: TableName) -> frozenset[Month]:
    """Only a server that makes partitions by itself has this catalog. Its times are in ms."""
    if not await session.fetch(_HAS_CATALOG):
        return frozenset()
    name = session.qualified(table)
    rows = await session.fetch(_PARTITIONS, name.schema, name.name)
    values = [value for (text,) in rows for value in json.loads(text).values()]
    times = [each * 1000 for each in values if type(each) is int]
    moments = [moment_of(each) for each in times if abs(each) < PLAUSIBLE.stop]
    return frozenset((each.year, each.month) for each in moments)
