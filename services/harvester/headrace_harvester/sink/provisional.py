"""A record that may yet grow: its row is stored only if it can be removed for the longer one.

These run inside a commit, wait for the database, and raise what the commit raises.
"""

import math
from collections.abc import Mapping, Sequence

import asyncpg

from headrace.errors import SetAside
from headrace.rows.cells import pick
from headrace.sql.batches import Batch
from headrace.sql.session import Session
from headrace.sql.storing import Stored
from headrace_harvester.sink.ledger import REJECT, ROW, Overtaken
from headrace_harvester.sink.tables import Tables

Key = tuple[str, int]  # file and offset
Versions = dict[tuple[str, Key], tuple[int, ...]]

_ROW = "source_file = $1 AND source_offset = $2"
_ROWS = "(source_file, source_offset) IN (SELECT * FROM unnest($1::text[], $2::bigint[]))"
# SQLSTATEs that say nothing of the table: the link, a deadlock, resources, a lock, a shutdown.
_PASSING = ("08", "25", "40", "53", "55P03", "57", "58")

FOR_GOOD = (
    "may be unfinished, and the table would not let its row be deleted if it grew: it loads once "
    "it is complete. If its file has ended, run replay"
)
STUCK = (
    "has grown, but the table did not let its shorter row be deleted: delete the row with this "
    "source_file and source_offset, then run replay"
)


def reject_id(key: Key) -> str:
    return f"{key[0]}-{key[1]:015}"


def _lookups(tables: Tables, session: Session, key: Key) -> list[tuple[str, tuple[object, ...]]]:
    rows, rejects = (session.qualified(name).sql for name in (tables.name, tables.rejects.name))
    by_id = (f"{rejects} WHERE id = $1", (reject_id(key),))
    return [by_id, (f"{rows} WHERE {_ROW}", key)] if tables.has_plain_key else [by_id]


async def versions(tables: Tables, session: Session, stale: Mapping[Key, str]) -> Versions:
    """On CrateDB, read these before the claim. Then we can never delete a later harvester's row."""
    found: Versions = {}
    for key in () if session.dialect.has_transactions else stale:
        for place, parameters in _lookups(tables, session, key):
            query = f"SELECT _seq_no, _primary_term FROM {place}"
            for row in await session.fetch(query, *parameters):
                found[place, key] = tuple(row)
    return found


async def clear(
    tables: Tables, session: Session, stale: Mapping[Key, str], seen: Versions
) -> dict[Key, SetAside]:
    """Give the records whose shorter row would not go, which must not be stored beside it."""
    if not session.dialect.has_transactions:
        for key in stale:
            await _clear_on_crate(tables, session, key, seen)
            if not tables.has_plain_key:
                await session.refresh(tables.name)
                await session.execute(f"DELETE FROM {_rows(tables, session)} WHERE {_ROW}", *key)
        return {}
    rows = {key: place for key, place in stale.items() if place != REJECT}
    if rejects := {reject_id(key): key for key in stale.keys() - rows.keys()}:
        table = session.qualified(tables.rejects.name).sql
        statement = f"DELETE FROM {table} WHERE id = ANY($1::text[]) RETURNING id, detail"
        removed = await session.fetch(statement, list(rejects))
        rows |= {rejects[each]: ROW for each, detail in removed if detail == STUCK}
    if not rows:
        return {}
    await session.execute("SAVEPOINT clearing")
    left = await _delete(tables, session, rows)
    if left is None:
        await session.execute("ROLLBACK TO clearing")
    stuck = await _may_remain(tables, session, list(rows) if left is None else left)
    return dict.fromkeys(stuck, SetAside("conflict", STUCK))


async def store(
    tables: Tables, session: Session, batch: Batch, stuck: Mapping[Key, SetAside], *, is_tail: bool
) -> Stored:
    """Like `Table.store`, but it refuses a row that would be false now or once its record grows.

    Policies, triggers, rules and rights can each keep a row from being deleted, so that is tried.
    """
    if not (session.dialect.has_transactions and batch.count and (stuck or is_tail)):
        return await tables.rows.store(session, batch, locate=is_tail)
    cells = batch.cells()
    keys = [(str(file), int(offset or 0)) for file, offset in zip(*cells[-2:], strict=True)]

    async def store_without(refused: Mapping[Key, SetAside]) -> Stored:
        kept = [at for at, key in enumerate(keys) if key not in refused]
        rest = tables.rows.encode(session, pick(cells, kept)) if refused else batch
        part = await tables.rows.store(session, rest, locate=is_tail)
        faults = {at: refused[key] for at, key in enumerate(keys) if key in refused}
        faults |= {kept[at]: fault for at, fault in part.refused.items()}
        return Stored(part.inserted, faults, {kept[at]: ctid for at, ctid in part.places.items()})

    if not is_tail:
        return await store_without(stuck)
    await session.execute("SAVEPOINT tails")
    stored = await store_without(stuck)
    rows = {k: stored.places.get(at, ROW) for at, k in enumerate(keys) if at not in stored.refused}
    # In a view or under row security it takes a scan, which may be too slow to be of use.
    patience = math.ceil(session.timeout * 1000 / 2)
    await session.execute(f"SAVEPOINT trial; SET LOCAL statement_timeout = {patience}")
    try:
        left = await _delete(tables, session, rows)
    except asyncpg.QueryCanceledError:
        left = None
    await session.execute("ROLLBACK TO trial" if left == [] else "ROLLBACK TO tails")
    if left == []:
        return stored
    refused = {keys[at]: fault for at, fault in stored.refused.items()}
    return await store_without(refused | dict.fromkeys(left or rows, SetAside("refused", FOR_GOOD)))


async def _delete(tables: Tables, session: Session, rows: Mapping[Key, str]) -> list[Key] | None:
    """Give those that were not deleted, or None if the table raised. Then roll back."""
    delete = f"DELETE FROM {_rows(tables, session)} WHERE {_ROWS}"
    returning = "RETURNING source_file, source_offset"
    left = list(rows)
    try:
        if places := [place for place in rows.values() if place != ROW]:
            by_place = f"{delete} AND ctid = ANY($3::text[]::tid[]) {returning}"
            gone = set(map(tuple, await session.fetch(by_place, *_arrays(left), places)))
            left = [key for key in left if key not in gone]
        if left:  # it has no place, it was replayed, or a rewrite of the table moved it
            gone = set(map(tuple, await session.fetch(f"{delete} {returning}", *_arrays(left))))
            left = [key for key in left if key not in gone]
    except asyncpg.PostgresError as error:
        if (error.sqlstate or "").startswith(_PASSING):
            raise
        return None
    return left


async def _may_remain(tables: Tables, session: Session, keys: Sequence[Key]) -> Sequence[Key]:
    """A row that was not deleted may have been gone already. But we may also be blind to it."""
    if not keys:
        return []
    table = _rows(tables, session)
    query = "SELECT row_security_active($1::text) OR NOT has_table_privilege($1::text, 'SELECT')"
    [(is_blind,)] = await session.fetch(query, table)
    if is_blind:
        return keys
    query = f"SELECT source_file, source_offset FROM {table} WHERE {_ROWS}"
    return [(file, offset) for file, offset in await session.fetch(query, *_arrays(keys))]


def _rows(tables: Tables, session: Session) -> str:
    return session.qualified(tables.name).sql


def _arrays(keys: Sequence[Key]) -> tuple[list[str], list[int]]:
    return [file for file, _ in keys], [offset for _, offset in keys]


async def _clear_on_crate(tables: Tables, session: Session, key: Key, seen: Versions) -> None:
    for place, parameters in _lookups(tables, session, key):
        if version := seen.get((place, key)):
            same = "_seq_no = {:d} AND _primary_term = {:d}".format(*version)
            try:
                await session.execute(f"DELETE FROM {place} AND {same}", *parameters)
            except asyncpg.PostgresError as error:
                if "conflict" not in str(error):
                    raise
                raise Overtaken("another process replaced a provisional record") from None
