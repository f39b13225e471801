"""Replaces a file's rows and rejects as it is read again.

`begin` takes the file's entry back to its start, and deletes nothing. Each commit then removes the
old records of the bytes that it brings. So any harvester can finish the work after a kill, and a
file that vanishes meanwhile keeps the rows that were not replaced.

Without transactions, a process that was overtaken may still insert or delete. So there the new
rows get a new `source_file`, and only those of a former one are ever deleted.

These wait for the database, and raise what a commit raises.
"""

import secrets
from collections.abc import Iterable, Sequence

from headrace.errors import Stop, TryAgain
from headrace.sql.schema import TableName
from headrace.sql.session import Session
from headrace_harvester.identity.catalog import new_id
from headrace_harvester.identity.content import Content
from headrace_harvester.identity.position import Position
from headrace_harvester.sink.places import Places, Stretch
from headrace_harvester.sink.provisional import ROW_KEY_COLUMNS, reject_id
from headrace_harvester.sink.stored import LedgerRow, Reload
from headrace_harvester.sink.tables import Tables

KEPT_FORMER = 4
_FILES_AT_ONCE = 200
_ALL = 10**15 - 1  # the last offset that a reject's id can have


async def begin(tables: Tables, session: Session, entry: LedgerRow, settings: str) -> None:
    """`settings` is the fingerprint of those that are to make the new rows."""
    old = entry.content
    names = {path: seen._replace(done=False, refusal="") for path, seen in old.names.items()}
    content, former = old._replace(position=Position(), names=names, archives={}), entry.former
    if not session.dialect.has_transactions:
        content = content._replace(id=new_id())
        former = (*(former if entry.reload else former[-KEPT_FORMER:]), old.id)
    again = LedgerRow(
        entry.owner,
        content,
        revision=entry.revision,
        row_version=entry.row_version,
        reload=Reload(secrets.token_hex(4), settings, old.known),
        former=former,
    )
    await tables.ledger.write(session, [again])


async def require_deletable(tables: Tables, session: Session, entries: Sequence[LedgerRow]) -> None:
    """Raise `Stop` unless a trial shows that their rows can be removed."""
    files = [file for each in entries for file in (each.content.id, *each.former)]
    query = f"""
        SELECT source_file::text, source_offset::bigint FROM {session.qualified(tables.name).sql}
        WHERE source_file = ANY(string_to_array($1, ',')) LIMIT 1
    """
    await session.refresh(tables.name)
    rows = {tuple(row): "" for row in await session.fetch(query, ",".join(files))}
    # Row security may hide rows that are there.
    is_blind = tables.is_view and not (rows or tables.ages) and any(e.rows for e in entries)
    if (
        is_blind
        or not await session.dialect.may(session, "DELETE", session.qualified(tables.name))
        or await session.dialect.undeletable(session, tables.name, ROW_KEY_COLUMNS, rows)
    ):
        raise Stop(
            f"{tables.name} does not let these rows be found and deleted, so nothing was changed: "
            "check the user's rights, and the table's triggers and policies. If it is too large "
            "to scan within DB_TIMEOUT, index (source_file, source_offset)"
        )


async def remove_replaced(
    tables: Tables, session: Session, places: Places, moves: Iterable[tuple[LedgerRow, Content]]
) -> dict[str, LedgerRow]:
    """Each entry comes with its content after the commit. Give those whose reload has got on."""
    stretches, moved = [], {}
    for entry, content in moves:
        if not (reload := entry.reload):
            continue
        end = content.position.loaded
        is_read = any(e.done and e.length >= reload.until for e in content.names.values())
        if end >= reload.until or is_read:
            end, moved[content.id] = _ALL, entry._replace(reload=None)
            places.forget(content.id)
        elif end > reload.cleared:
            moved[content.id] = entry._replace(reload=reload._replace(cleared=end))
        else:
            continue
        start = 0 if entry.former else reload.cleared
        stretches += [Stretch(file, start, end) for file in entry.former or [content.id]]
    has_ctids = session.dialect.has_transactions and not tables.is_view
    left = [
        each
        for each in stretches
        if not (has_ctids and each.end < _ALL and await places.delete(session, tables.name, each))
    ]
    await _remove_rows(tables, session, left)
    await _remove_rejects(tables, session, stretches)
    return moved


async def remove_latecomers(tables: Tables, session: Session, entries: Iterable[LedgerRow]) -> None:
    """What a harvester stored under a former `source_file` before it learnt of the reload."""
    files = [file for each in entries if not each.reload for file in each.former]
    stretches = [Stretch(file, 0, _ALL) for file in files]
    await _remove_rows(tables, session, stretches)
    await _remove_rejects(tables, session, stretches)


async def _remove_rows(tables: Tables, session: Session, stretches: Sequence[Stretch]) -> None:
    for first in range(0, len(stretches), _FILES_AT_ONCE):
        some = stretches[first : first + _FILES_AT_ONCE]
        places = [f"${number}" for number in range(1, len(some) + 1)]
        ranges = " OR ".join(
            f"source_file = {place} AND source_offset >= {start:d} AND source_offset < {end:d}"
            for place, (_, start, end) in zip(places, some, strict=True)
        )
        where, files = (
            f"source_file IN ({', '.join(places)}) AND ({ranges})",
            [e.file for e in some],
        )
        is_plain = tables.is_heap and not tables.is_view
        await _delete(session, tables.name, where, files, is_plain=is_plain)


async def _remove_rejects(tables: Tables, session: Session, stretches: Sequence[Stretch]) -> None:
    for first in range(0, len(stretches), _FILES_AT_ONCE):
        some = stretches[first : first + _FILES_AT_ONCE]
        ids = [reject_id((file, offset)) for file, *offsets in some for offset in offsets]
        where = " OR ".join(f"id >= ${n} AND id < ${n + 1}" for n in range(1, len(ids), 2))
        await _delete(session, tables.rejects.name, where, ids, is_plain=False)


async def _delete(
    session: Session, table: TableName, where: str, texts: Sequence[str], *, is_plain: bool
) -> None:
    """A trigger, a rule or a policy may keep rows without an error, and they would be doubled."""
    rows = f"FROM {session.qualified(table).sql} WHERE {where}"
    await session.refresh(table)
    if await session.execute(f"DELETE {rows}", *texts) and is_plain:
        return
    await session.refresh(table)
    if await session.fetch(f"SELECT 1 {rows} LIMIT 1", *texts):
        raise TryAgain(
            f"{table} keeps rows that a reload has deleted: check its triggers and rules"
        )
