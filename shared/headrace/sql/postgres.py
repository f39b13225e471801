"""PostgreSQL: rows go in by COPY, inside a savepoint, so that all of them are stored or none."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg

from headrace.rows import Kind
from headrace.sql import binary
from headrace.sql.batches import Batch, CopyText, Form
from headrace.sql.binary import CopyBinary
from headrace.sql.dialect import Fault, Inserted
from headrace.sql.schema import ExistingColumn, Shape, TableName, TableSpec, Target, quote_name
from headrace.sql.session import Session
from headrace.sql.spelling import Texts

TYPES: dict[Kind, str] = {
    "text": "text",
    "int": "bigint",
    "float": "double precision",
    "bool": "boolean",
    "timestamp": "timestamp with time zone",
    "json": "jsonb",
    "text[]": "text[]",
    "int[]": "bigint[]",
    "float[]": "double precision[]",
}
# Messages are translated, and quote the row. The SQLSTATE and the place in the source are not.
_BAD_VALUE = ("22", "23", "44")
_SEQUENCE_USED_UP = "2200H"
_PROGRAM_LIMIT = "54"
_LIMITS_OF_THE_SERVER = ("varsup.c", "multixact.c", "md.c", "bufmgr.c")  # wraparound, table size
_LIMITS_OF_A_ROW = ("indextuple.c", "nbtutils.c", "hashinsert.c", "ginentrypage.c", "hio.c")
# From triggers and functions, and from the input of types such as ltree and geometry.
_FROM_USERS_CODE = ("P0", "2F", "38", "39", "42601", "XX000")
_ROW_SECURITY = "ExecWithCheckOptions"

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
_DECLARED = """
    SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = to_regclass($1)
"""
_KEYS = """
    SELECT array(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = indrelid AND attnum = ANY(indkey[:indnkeyatts - 1]))
    FROM pg_index WHERE indrelid = $1 AND indisunique AND indpred IS NULL AND indexprs IS NULL
    ORDER BY NOT indisprimary
"""


async def inspect(session: Session, name: TableName) -> Shape | None:
    found = await session.fetch(_TABLE, name.sql)
    if not found:
        return None
    oid, schema, takes_copy, is_heap = found[0]
    columns = {
        column: ExistingColumn(*rest) for column, *rest in await session.fetch(_COLUMNS, oid)
    }
    keys = [tuple(key) for (key,) in await session.fetch(_KEYS, oid)]
    return Shape(TableName(schema, name.name), columns, keys, takes_copy, is_heap)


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


def fastest_form(target: Target) -> Form:
    columns, existing = target.spec.columns, target.shape.columns
    is_ours = all(
        c.name in existing and existing[c.name].declared == TYPES[c.kind] for c in columns
    )
    is_binary = is_ours and target.shape.takes_copy and CopyBinary.suits(columns)
    return CopyBinary if is_binary else CopyText


async def insert(session: Session, target: Target, batch: Batch, locate: bool) -> Inserted:
    if isinstance(batch, CopyBinary) and not await _still_takes_binary(session, target):
        batch = CopyText.of(target.spec.columns, batch.cells())
    places: list[str] = []
    async with _savepoint(session):
        if target.shape.takes_copy and locate:
            statement = f"{_insert_statement(target)} RETURNING ctid::text"
            places = [place for (place,) in await session.fetch(statement, *batch.cells())]
            count = len(places)
        elif target.shape.takes_copy:
            count = await _copy(session, target, batch)
        else:  # a view, or a table with row-level security
            count = await session.execute(_insert_statement(target), *batch.cells())
        if count == batch.count:
            return Inserted(count, [], places=places)
        await session.execute("ROLLBACK TO rows")  # a trigger dropped some, and we know not which
        return Inserted(0, list(range(batch.count)), as_a_whole=count > 0)


async def _still_takes_binary(session: Session, target: Target) -> bool:
    """A column that was altered from bigint to float would read our bytes as another number."""
    if fastest_form(target) is not CopyBinary:
        return False
    await session.execute(f"LOCK TABLE ONLY {target.shape.name.sql} IN ROW EXCLUSIVE MODE")
    found = await session.fetch(_DECLARED, target.shape.name.sql)
    return {(c.name, TYPES[c.kind]) for c in target.spec.columns} <= set(map(tuple, found))


async def _copy(session: Session, target: Target, batch: Batch) -> int:
    if isinstance(batch, CopyBinary):
        data = b"".join([binary.START, batch.data, binary.END])
        return await session.copy(target.shape.name, target.names, data, "binary")
    assert isinstance(batch, CopyText)
    return await session.copy(target.shape.name, target.names, batch.data, "text")


async def find(session: Session, target: Target, cells: Texts) -> set[int]:
    """The positions of the rows that the table has already."""
    tests = []
    for number, place in enumerate(target.identity, 1):
        name = target.names[place]
        stored = f"stored.{quote_name(name)}"
        new = f"new.c{number}::{target.shape.columns[name].declared}"
        equal = f"{stored}::text IS NOT DISTINCT FROM {new}::text"  # json has no equality
        tests.append(f"{stored} = {new}" if name in target.key else equal)
    query = f"""
        SELECT position - 1 FROM {_unnest(len(tests))}
        WHERE EXISTS (SELECT FROM {target.shape.name.sql} stored WHERE {" AND ".join(tests)})
    """
    async with _savepoint(session):
        found = await session.fetch(query, *(cells[place] for place in target.identity))
    return {position for (position,) in found}


def classify(error: asyncpg.PostgresError, target: Target) -> Fault:
    state, fields = error.sqlstate or "", error.as_dict()
    if isinstance(error, asyncpg.UniqueViolationError):
        return Fault.UNCLEAR if _is_the_tables_own_key(error, target) else Fault.DUPLICATE
    if isinstance(error, asyncpg.NotNullViolationError) and error.column_name:
        # Any other column is new, or a trigger's: that may fail for one row, or for all.
        return Fault.ROW if target.depends_on_row(error.column_name) else Fault.UNCLEAR
    if isinstance(error, asyncpg.CheckViolationError) and not error.constraint_name:
        return Fault.UNCLEAR  # no partition for this row: a stray date, or next month's is missing
    if state.startswith(_BAD_VALUE):
        return Fault.TABLE if state == _SEQUENCE_USED_UP else Fault.ROW
    if state.startswith(_PROGRAM_LIMIT):
        source = fields.get("server_source_filename")
        if source in _LIMITS_OF_A_ROW:
            return Fault.ROW
        return Fault.TABLE if source in _LIMITS_OF_THE_SERVER else Fault.UNCLEAR
    by_policy = fields.get("server_source_function") == _ROW_SECURITY
    return Fault.UNCLEAR if by_policy or state.startswith(_FROM_USERS_CODE) else Fault.TABLE


def _is_the_tables_own_key(error: asyncpg.UniqueViolationError, target: Target) -> bool:
    """Such as a serial whose sequence fell behind in a restore: no row is to blame for that."""
    key = re.match(r"[^(]*\(([^()]*)\)=\(", error.detail or "")
    names = [name.strip('"') for name in key[1].split(", ")] if key else []
    return any(name in target.shape.columns and not target.depends_on_row(name) for name in names)


def _insert_statement(target: Target) -> str:
    # Cast to the type without its length: a cast to varchar(n) would cut text short.
    types = [target.shape.columns[name].type for name in target.names]
    values = ", ".join(
        f"c{number}" if kind == "character" else f"c{number}::{kind}"
        for number, kind in enumerate(types, 1)
    )
    names = ", ".join(map(quote_name, target.names))
    return (
        f"INSERT INTO {target.shape.name.sql} ({names}) SELECT {values} FROM {_unnest(len(types))}"
    )


def _unnest(width: int) -> str:
    arrays = ", ".join(f"${number}::text[]" for number in range(1, width + 1))
    names = ", ".join(f"c{number}" for number in range(1, width + 1))
    return f"unnest({arrays}) WITH ORDINALITY AS new ({names}, position)"


@asynccontextmanager
async def _savepoint(session: Session) -> AsyncIterator[None]:
    await session.execute("SAVEPOINT rows")
    try:
        yield
    except asyncpg.PostgresError:
        if not session.connection.is_closed():
            await session.execute("ROLLBACK TO rows; RELEASE rows")
        raise
    await session.execute("RELEASE rows")
