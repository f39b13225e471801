"""What CrateDB says of its tables, and how one is created."""

import re
from collections.abc import Sequence
from dataclasses import replace

from headrace.errors import TryAgain
from headrace.rows import Column, Kind
from headrace.rows.columns import NUMBER_ARRAYS
from headrace.sql.commits import History
from headrace.sql.crate import copies
from headrace.sql.schema import ExistingColumn, Location, Shape, TableName, TableSpec, quote_name
from headrace.sql.session import Session

TYPES: dict[Kind, str] = {
    "text": "text",
    "int": "bigint",
    "float": "double precision",
    "decimal": "numeric(38, 18)",  # it stores no numeric without a scale, or of over 38 digits
    "bool": "boolean",
    "timestamp": "timestamptz",
    "date": "timestamp without time zone",  # at midnight, since it stores no date
    "json": "object(ignored)",  # ignored, so that one key may hold a number now and text later
    "text[]": "array(text)",
    "int[]": "array(bigint)",
    "float[]": "array(double precision)",
}
WITHOUT_LENGTH_LIMIT = "INDEX OFF STORAGE WITH (columnstore = false)"
OVERFLOW = "headrace_overflow"
# These hold whole records, which are often long, and are searched by their words.
FREE_TEXT = ("message", "line")
_NO_CLUSTER = "_na_"  # the id that a node gives from its start until it has found a master

_COLUMNS = """
    SELECT column_name, data_type, is_nullable::text IN ('NO', 'f', 'false'),
           column_default IS NOT NULL, generation_expression IS NOT NULL
    FROM information_schema.columns
    WHERE table_schema = $1 AND table_name = $2 AND column_name NOT LIKE '%[%'
    ORDER BY ordinal_position
"""
_KEY = """
    SELECT column_name FROM information_schema.key_column_usage
    WHERE table_schema = $1 AND table_name = $2 ORDER BY ordinal_position
"""


def qualified(table: TableName, url_path: str) -> TableName:
    """Name the schema: left to the driver, it would be the user's name."""
    return table if table.schema else TableName(url_path or "doc", table.name)


async def refresh(session: Session, table: TableName) -> None:
    await session.execute(f"REFRESH TABLE {session.qualified(table).sql}")


async def greet(session: Session) -> None:
    if await may(session, "SELECT", TableName("sys", "cluster")):
        [(cluster,)] = await session.fetch("SELECT id FROM sys.cluster")
        if cluster == _NO_CLUSTER:
            raise TryAgain("the node has not joined its cluster yet")
        session.history = History(cluster, started=0, recovered_to=0)


async def locate(session: Session, table: TableName) -> Location:
    cluster = session.history.cluster if session.history else ""
    return Location(cluster, "", str(session.qualified(table)))


async def may_create(session: Session, table: TableName) -> bool:
    query = "SELECT has_schema_privilege($1::text, 'CREATE')"
    return bool((await session.fetch(query, session.qualified(table).schema))[0][0])


async def may(session: Session, privilege: str, table: TableName) -> bool:
    """It would take quotes for a part of the name."""
    query = "SELECT has_table_privilege($1::text, $2::text)"
    return bool((await session.fetch(query, str(table), privilege))[0][0])


def grant(privileges: Sequence[str]) -> str:
    return "DQL, DML"


async def inspect(session: Session, name: TableName) -> Shape | None:
    name = session.qualified(name)
    columns = {}
    for column, kind, not_null, default, generated in await session.fetch(
        _COLUMNS, name.schema, name.name
    ):
        base = kind.removesuffix("_array")
        declared = TYPES["json"] if base == "object" else base
        if base != kind:
            base, declared = f"{base}[]", f"array({declared})"
        if base == "numeric":
            declared = await _with_scale(session, name, column)
        required = not_null and not default and not generated
        columns[column] = ExistingColumn(base, declared, required, generated)
    if not columns:
        return None
    key = await session.fetch(_KEY, name.schema, name.name)
    given = tuple(part for (part,) in key if _is_given(part, columns))
    has_overflow = columns.pop(OVERFLOW, None) is not None
    return Shape(name, columns, [given], has_overflow=has_overflow)


async def _with_scale(session: Session, table: TableName, column: str) -> str:
    """information_schema leaves the scale out."""
    [(definition,)] = await session.fetch(f"SHOW CREATE TABLE {table.sql}")
    line = rf"^   {re.escape(quote_name(column))} (NUMERIC\(\d+, \d+\))"
    found = re.search(line, definition, re.MULTILINE)
    return found[1].lower() if found else "numeric"


def _is_given(name: str, columns: dict[str, ExistingColumn]) -> bool:
    return name not in columns or not columns[name].generated


async def create(session: Session, spec: TableSpec) -> None:
    parts, key, partitions = [_definition(spec, each) for each in spec.columns], list(spec.key), ""
    if any(may_overflow(spec, each) for each in spec.columns):
        parts.append(f"{OVERFLOW} {TYPES['json']}")
    for each in spec.columns:
        if each.kind == "text" and each.name in FREE_TEXT and each.index is None:
            index = quote_name(f"{each.name}_words")
            parts.append(f"INDEX {index} USING FULLTEXT ({quote_name(each.name)})")
    if spec.partition_by:
        month = "month"
        while any(column.name == month for column in spec.columns):
            month = f"partition_{month}"
        truncated = f"date_trunc('month', {quote_name(spec.partition_by)})"
        parts.append(f"{quote_name(month)} timestamptz GENERATED ALWAYS AS {truncated}")
        partitions = f" PARTITIONED BY ({quote_name(month)})"
        key += [month] if key else []
    if key:
        parts.append(f"PRIMARY KEY ({', '.join(map(quote_name, key))})")
    table = session.qualified(spec.name).sql
    shards = " CLUSTERED INTO 1 SHARDS" * spec.is_ours
    await session.execute(
        f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(parts)}){shards}{partitions} "
        f"WITH ({await copies.for_new_table(session)})"
    )


def add_column(spec: TableSpec, shape: Shape, column: Column) -> str:
    if may_overflow(spec, column) and not shape.has_overflow:
        column = replace(column, index=False)
    return f"ALTER TABLE {shape.name.sql} ADD COLUMN {_definition(spec, column)}"


def may_overflow(spec: TableSpec, column: Column) -> bool:
    """An index takes 32 KB at most, so a longer text is cut there, and kept whole in `OVERFLOW`."""
    is_plain = column.kind == "text" and column.name not in spec.key and not spec.is_ours
    return is_plain and column.index is None and column.name not in FREE_TEXT


def _definition(spec: TableSpec, column: Column) -> str:
    is_indexed = column.index or column.name in spec.key or may_overflow(spec, column)
    is_unlimited = column.kind.startswith("text") and not is_indexed
    storage = f" {WITHOUT_LENGTH_LIMIT}" * is_unlimited
    if column.kind in NUMBER_ARRAYS and not column.index:
        storage = " INDEX OFF"  # each element would be indexed, and the column store serves filters
    return f"{quote_name(column.name)} {TYPES[column.kind]}{storage}"
