"""What PostgreSQL says of its tables, and how one is created."""

from collections.abc import Sequence

from headrace.rows import Column, Kind
from headrace.sql.schema import (
    ExistingColumn,
    Location,
    Shape,
    TableName,
    TableSpec,
    quote_name,
    time_column,
)
from headrace.sql.session import Session

TYPES: dict[Kind, str] = {
    "text": "text",
    "int": "bigint",
    "float": "double precision",
    "decimal": "numeric",
    "bool": "boolean",
    "timestamp": "timestamp with time zone",
    "date": "date",
    "json": "jsonb",
    "text[]": "text[]",
    "int[]": "bigint[]",
    "float[]": "double precision[]",
}
_TABLE = """
    SELECT c.oid, n.nspname, c.relkind IN ('r', 'p') AND NOT row_security_active(c.oid),
           c.relkind = 'r' AND NOT c.relhastriggers AND NOT EXISTS (
               SELECT FROM pg_index WHERE indrelid = c.oid AND (indisunique OR indisexclusion))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass($1)
"""
_COLUMNS = """
    SELECT attname, format_type(atttypid, NULL), format_type(atttypid, atttypmod),
           attnotnull AND NOT atthasdef AND attidentity = '', attgenerated <> ''
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_KEYS = """
    SELECT array(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = indrelid AND attnum = ANY(indkey[:indnkeyatts - 1])
                 ORDER BY array_position(indkey::int2[], attnum))
    FROM pg_index WHERE indrelid = $1 AND indisunique AND indpred IS NULL AND indexprs IS NULL
    ORDER BY NOT indisprimary
"""
# The bits of tgtype: 4 is INSERT, 2 is BEFORE and 64 is INSTEAD OF.
_TRIGGERS = """
    SELECT tgname, tgtype & (2 | 64) <> 0 FROM pg_trigger
    WHERE tgrelid IN (SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits WHERE inhparent = $1)
      AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & 4 <> 0
    ORDER BY 1
"""
_RANGE_INDEXES = """
    SELECT FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
    WHERE indrelid = to_regclass($1) AND amname = 'brin'
"""
_LOCATION = """
    SELECT current_database(),
           coalesce((SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                     WHERE pg_class.oid = to_regclass($1)), $2::text, current_schema())
"""
_MAY_CREATE = """
    SELECT CASE WHEN $1::text IS NULL THEN has_schema_privilege(current_schema(), 'CREATE')
                WHEN EXISTS (SELECT FROM pg_namespace WHERE nspname = $1::text)
                    THEN has_schema_privilege($1::text, 'CREATE')
                ELSE has_database_privilege(current_database(), 'CREATE') END
"""


def qualified(table: TableName, url_path: str) -> TableName:
    return table  # the server's search path finds it


async def refresh(session: Session, table: TableName) -> None:
    """Each query sees all that was committed before it."""


async def cluster_id(session: Session) -> str:
    [(may_read,)] = await session.fetch(
        "SELECT has_function_privilege('pg_control_system()', 'EXECUTE')"
    )
    query = "SELECT system_identifier::text FROM pg_control_system()"
    return str((await session.fetch(query))[0][0]) if may_read else ""


async def locate(session: Session, table: TableName) -> Location:
    [(database, schema)] = await session.fetch(_LOCATION, table.sql, table.schema)
    return Location(await cluster_id(session), database, str(TableName(schema, table.name)))


async def may_create(session: Session, table: TableName) -> bool:
    return bool((await session.fetch(_MAY_CREATE, table.schema))[0][0])


async def may(session: Session, privilege: str, table: TableName) -> bool:
    query = "SELECT has_table_privilege($1::text, $2::text)"
    return bool((await session.fetch(query, table.sql, privilege))[0][0])


def grant(privileges: Sequence[str]) -> str:
    return ", ".join(privileges)


async def inspect(session: Session, name: TableName) -> Shape | None:
    found = await session.fetch(_TABLE, name.sql)
    if not found:
        return None
    oid, schema, takes_copy, is_heap = found[0]
    columns = {
        column: ExistingColumn(*rest) for column, *rest in await session.fetch(_COLUMNS, oid)
    }
    keys = [tuple(key) for (key,) in await session.fetch(_KEYS, oid)]
    triggers = dict(map(tuple, await session.fetch(_TRIGGERS, oid)))
    return Shape(TableName(schema, name.name), columns, keys, takes_copy, is_heap, triggers)


async def create(session: Session, spec: TableSpec) -> None:
    # Replicas start together, and IF NOT EXISTS does not hold against an open transaction.
    await session.execute("SELECT pg_advisory_xact_lock(hashtext('headrace.create'))")
    schema = spec.name.schema
    if schema and not await session.fetch("SELECT FROM pg_namespace WHERE nspname = $1", schema):
        await session.execute(f"CREATE SCHEMA IF NOT EXISTS {quote_name(schema)}")
    parts = [f"{quote_name(column.name)} {TYPES[column.kind]}" for column in spec.columns]
    if spec.key:
        parts.append(f"PRIMARY KEY ({', '.join(map(quote_name, spec.key))})")
    await session.execute(f"CREATE TABLE IF NOT EXISTS {spec.name.sql} ({', '.join(parts)})")
    if not spec.is_ours and (time := _unindexed_time(spec)):
        await _index_by_time(session, spec.name, time)


def _unindexed_time(spec: TableSpec) -> str | None:
    try:
        name = time_column(spec.columns).name
    except ValueError:
        return None
    return None if spec.key[:1] == (name,) else name


async def _index_by_time(session: Session, table: TableName, time: str) -> None:
    """Rows come roughly in the order of their times, so a block range index costs little."""
    if not await session.fetch(_RANGE_INDEXES, table.sql):  # a replica may have been first
        await session.execute(
            f"CREATE INDEX ON {table.sql} USING brin ({quote_name(time)}) "
            "WITH (pages_per_range = 64, autosummarize = on)"
        )


def add_column(spec: TableSpec, shape: Shape, column: Column) -> str:
    definition = f"{quote_name(column.name)} {TYPES[column.kind]}"
    return f"ALTER TABLE {shape.name.sql} ADD COLUMN IF NOT EXISTS {definition}"


async def alter(session: Session, statement: str) -> None:
    # While it waits behind a long query, every other use of the table waits behind it.
    await session.execute(f"SET LOCAL lock_timeout = '2s'; {statement}")
