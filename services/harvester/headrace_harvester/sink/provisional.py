"""A record that may yet grow: its row is stored only if it can be removed for the longer one.

These run inside a commit, wait for the database, and raise what the commit raises.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from headrace.errors import SetAside
from headrace.rows import Column
from headrace.rows.cells import pick
from headrace.sql.batches import Batch
from headrace.sql.session import Session
from headrace.sql.storing import Stored
from headrace_harvester.parse.formats import SOURCE_COLUMNS
from headrace_harvester.sink.ledger import REJECT, ROW, Overtaken
from headrace_harvester.sink.tables import ROW_KEY, Tables

Key = tuple[str, int]  # file and offset

ROW_KEY_COLUMNS = [column for column in SOURCE_COLUMNS if column.name in ROW_KEY]
_REJECT_KEY = [Column("id", "text")]

FOR_GOOD = (
    "may be unfinished, and the table would not let its row be deleted if it grew: it loads once "
    "it is complete. If its file has ended, run replay"
)
STUCK = (
    "has grown, but the table did not let its shorter row be deleted: delete the row with this "
    "source_file and source_offset, then run replay"
)


def reject_id(key: Key) -> str:
    return reject_ids(key[0], key[1:])[0]


def reject_ids(file: str, offsets: Iterable[int]) -> list[str]:
    return [f"{file}-{digits.zfill(15)}" for digits in map(str, offsets)]


class Pins(NamedTuple):
    rejects: Mapping[tuple[str], str]
    rows: Mapping[Key, str]


async def pin(tables: Tables, session: Session, stale: Collection[Key]) -> Pins:
    """Do it before the claim. Then we never delete a later harvester's row, even with no locks."""
    dialect, ids = session.dialect, [(reject_id(key),) for key in stale]
    rejects = await dialect.pin(session, tables.rejects.name, _REJECT_KEY, ids)
    if not tables.has_plain_key:
        return Pins(rejects, dict.fromkeys(stale, ""))
    return Pins(rejects, await dialect.pin(session, tables.name, ROW_KEY_COLUMNS, list(stale)))


async def clear(
    tables: Tables, session: Session, stale: Mapping[Key, str], pins: Pins
) -> dict[Key, SetAside]:
    """Give the records whose shorter row would not go, which must not be stored beside it."""
    delete = session.dialect.delete
    if not session.dialect.has_transactions:  # after a crash, each may be a row or a reject
        left = await delete(session, tables.rejects.name, _REJECT_KEY, pins.rejects)
        if left or await delete(session, tables.name, ROW_KEY_COLUMNS, pins.rows):
            raise Overtaken("another process replaced a provisional record")
        return {}
    rows = {key: "" if what == ROW else what for key, what in stale.items() if what != REJECT}
    if rejects := {reject_id(key): key for key in stale.keys() - rows.keys()}:
        table, among = session.qualified(tables.rejects.name).sql, "ANY(string_to_array($1, ','))"
        statement = f"DELETE FROM {table} WHERE id = {among} RETURNING id, detail"
        removed = await session.fetch(statement, ",".join(rejects))
        rows |= {rejects[each]: "" for each, detail in removed if detail == STUCK}
    stuck = await delete(session, tables.name, ROW_KEY_COLUMNS, rows) if rows else []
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
        return Stored(part.inserted, faults, {kept[at]: pin for at, pin in part.places.items()})

    if not is_tail:
        return await store_without(stuck)
    await session.execute("SAVEPOINT tails")
    stored = await store_without(stuck)
    rows = {k: stored.places.get(at, "") for at, k in enumerate(keys) if at not in stored.refused}
    if not (left := await session.dialect.undeletable(session, tables.name, ROW_KEY_COLUMNS, rows)):
        return stored
    await session.execute("ROLLBACK TO tails")
    refused = {keys[at]: fault for at, fault in stored.refused.items()}
    return await store_without(refused | dict.fromkeys(left, SetAside("refused", FOR_GOOD)))
