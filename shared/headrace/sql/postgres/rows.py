"""PostgreSQL: rows go in by COPY, inside a savepoint, so that all of them are stored or none."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg

from headrace.sql.batches import Batch, Form
from headrace.sql.dialect import Inserted, Removed
from headrace.sql.postgres.catalog import TYPES
from headrace.sql.postgres.copy_binary import END, START, CopyBinary
from headrace.sql.postgres.copy_text import CopyText
from headrace.sql.schema import Shape, Target, quote_name
from headrace.sql.session import Session
from headrace.sql.spelling import Texts

REMOVED_AT_ONCE = 10_000
_WRITES = """
    SELECT relid, EXISTS (SELECT FROM pg_inherits
                          WHERE inhrelid = relid AND inhparent = to_regclass($1)),
           n_tup_ins + n_tup_upd
    FROM pg_stat_xact_user_tables
    WHERE n_tup_ins + n_tup_upd > 0
      AND $2::text[] <@ array(SELECT attname::text FROM pg_attribute WHERE attrelid = relid)
"""
_DECLARED = """
    SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = to_regclass($1)
"""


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
    async with _savepoint(session):
        count, places = await _send(session, target, batch, locate)
        if count == batch.count:
            return Inserted(count, [], places=places)
        await session.execute("ROLLBACK TO rows")  # a trigger took some, and we know not which
        if count == 0 and target.shape.triggers:
            count = await _rerouted(session, target, batch)
            if count == batch.count:
                return Inserted(count, [])
            await session.execute("ROLLBACK TO rows")
        return Inserted(0, list(range(batch.count)), as_a_whole=count > 0)


async def would_take(session: Session, target: Target, batch: Batch) -> bool:
    """Try the rows, and take them back."""
    async with _savepoint(session):
        inserted = await insert(session, target, batch, locate=False)
        await session.execute("ROLLBACK TO rows")
    return not inserted.unconfirmed


async def try_no_rows(session: Session, target: Target) -> None:
    async with _savepoint(session):
        await _send(session, target, CopyText(0, b""), locate=False)
        await session.execute("ROLLBACK TO rows")  # what a statement's trigger did


async def _send(
    session: Session, target: Target, batch: Batch, locate: bool
) -> tuple[int, list[str]]:
    if target.shape.takes_copy and not locate:
        return await _copy(session, target, batch), []
    statement, cells = _insert_statement(target), batch.cells() or [[]] * len(target.names)
    if not target.shape.takes_copy:  # a view, or a table with row-level security
        return await session.execute(statement, *cells), []
    places = [ctid for (ctid,) in await session.fetch(f"{statement} RETURNING ctid::text", *cells)]
    return len(places), places


async def _rerouted(session: Session, target: Target, batch: Batch) -> int:
    """Send rows that the table counts as dropped, and count those that a trigger stored elsewhere.

    The trigger's word is the same for both. So the proof is the transaction's own count of
    writes to tables that have all our columns.
    """

    async def writes() -> Counter[tuple[int, bool]]:
        found = await session.fetch(_WRITES, target.shape.name.sql, target.names)
        return Counter({(table, is_child): count for table, is_child, count in found})

    before = await writes()
    await _send(session, target, batch, locate=False)
    written = await writes() - before
    # With a second table, one row's two copies could make up for another row that was dropped.
    is_exact = len(written) == 1 or all(is_child for _, is_child in written)
    if batch.count == 1 or (is_exact and written.total() <= batch.count):
        return min(written.total(), batch.count)
    return min(written.total(), batch.count - 1)


async def _still_takes_binary(session: Session, target: Target) -> bool:
    """A column that was altered from bigint to float would read our bytes as another number."""
    if fastest_form(target) is not CopyBinary:
        return False
    await session.execute(f"LOCK TABLE ONLY {target.shape.name.sql} IN ROW EXCLUSIVE MODE")
    found = await session.fetch(_DECLARED, target.shape.name.sql)
    return {(c.name, TYPES[c.kind]) for c in target.spec.columns} <= set(map(tuple, found))


async def _copy(session: Session, target: Target, batch: Batch) -> int:
    if isinstance(batch, CopyBinary):
        data = b"".join([START, batch.data, END])
        return await session.copy(target.shape.name, target.names, data, "binary")
    assert isinstance(batch, CopyText)
    return await session.copy(target.shape.name, target.names, batch.data, "text")


async def find(session: Session, target: Target, cells: Texts) -> set[int]:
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


async def remove_older(session: Session, shape: Shape, time: str, than: str) -> Removed:
    column = quote_name(time)
    old = f"{shape.name.sql} WHERE {column} < $1::text::{shape.columns[time].type}"
    if shape.takes_copy:  # the age is asked twice, since partitions have the same ctids
        some = f"ctid = ANY(array(SELECT ctid FROM {old} LIMIT {REMOVED_AT_ONCE}))"
    else:  # a view has no ctid
        oldest = f"SELECT {column} FROM {old} ORDER BY 1 LIMIT {REMOVED_AT_ONCE}"
        some = f"{column} <= (SELECT max({column}) FROM ({oldest}) oldest)"
    rows = await session.execute(f"DELETE FROM {old} AND {some}", than)
    return Removed(rows, is_all=rows < REMOVED_AT_ONCE)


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
