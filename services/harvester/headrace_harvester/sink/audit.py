"""Does the ledger tell the truth about this table and this host? `check` and `run` both ask here.

With a ledger that does not, rows would be doubled or files skipped. So the host waits for a person.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from headrace.runtime.lifecycle import Concern
from headrace.runtime.logs import log
from headrace.sql.session import Session
from headrace_harvester.sftp.listing import Listing
from headrace_harvester.sink.stored import LedgerRow, Owner
from headrace_harvester.sink.tables import Tables

# The table has no index on its source columns, so only a bounded part of it is looked at.
FIRST_ROWS = 10_000
FIRST_ROWS_FOR_A_NEW_HOST = 200_000


class Finding(NamedTuple):
    concern: Concern
    message: str


async def audit(
    session: Session,
    tables: Tables,
    owner: Owner,
    rows: Sequence[LedgerRow],
    listing: Listing,
    named_hosts: Collection[str],
) -> Finding | None:
    """`rows` are the host's, in the order of their slots. This writes nothing."""
    if not rows and (found := await _against_others(session, tables, owner, listing, named_hosts)):
        return found
    return await _against_table(session, tables, owner.host, rows) if tables.exists else None


async def _against_table(
    session: Session, tables: Tables, host: str, rows: Sequence[LedgerRow]
) -> Finding | None:
    reached = await _furthest_offsets(session, tables, host, is_new=not rows)
    known = _known_ends(rows)
    if any(offset >= known.get(file, 0) for file, offset in reached.items()):
        rows = await tables.ledger.of_host(session, host)  # a second harvester may be at work
        known = _known_ends(rows)
    # A gap in the slots is a file that was forgotten, and a view may show another ledger's rows.
    knows_all = not rows or (len(rows) == rows[-1].content.slot and not tables.is_view)
    ahead = [
        file
        for file, offset in reached.items()
        if (offset >= known[file] and tables.doubles_rows if file in known else knows_all)
    ]
    ledger, other = tables.ledger.name, rows[-1].owner.table if rows else ""
    has_moved = other not in ("", tables.location) and any(row.rows for row in rows)
    if has_moved and not reached and not await _has_rows_from(session, tables, host):
        lack = (
            f"{ledger} was written for the table {other}, and {tables.location} has none of its "
            f"rows from {host}"
        )
        remedy = f"delete the host from {ledger} to load its files again"
        if not tables.ages:
            return Finding("foreign_state", f"{lack}: restore those rows, or {remedy}")
        log.warning(f"{lack}. If it was not KEEP that removed them, {remedy}")
    if ahead:
        return Finding(
            "lost_state",
            f"{ledger} is behind {tables.name}, which has rows from {host} (source_file "
            f"{ahead[0]}) that would be loaded twice: restore the ledger from the same moment as "
            "the table, or delete this host's rows from both",
        )
    return None


def _known_ends(rows: Sequence[LedgerRow]) -> dict[str, int]:
    return {file: row.content.known for row in rows for file in (row.content.id, *row.former)}


async def _has_rows_from(session: Session, tables: Tables, host: str) -> bool:
    table = session.qualified(tables.name).sql
    query = f"SELECT 1 FROM {table} WHERE source_host::text = $1 LIMIT 1"
    return bool(await session.fetch(query, host))


async def _furthest_offsets(
    session: Session, tables: Tables, host: str, *, is_new: bool
) -> dict[str, int]:
    table = session.qualified(tables.name).sql
    columns = f"SELECT source_host, source_file, source_offset FROM {table}"
    samples = [f"{columns} LIMIT {FIRST_ROWS_FOR_A_NEW_HOST if is_new else FIRST_ROWS}"]
    # An older ledger lacks the newest rows.
    if tables.is_heap and (newest := await session.dialect.newest_rows(session, tables.name)):
        samples.append(f"{columns} WHERE {newest}")
    await session.refresh(tables.name)
    found: dict[str, int] = {}
    for sample in samples:
        query = f"""
            SELECT source_file::text, max(source_offset::bigint) FROM ({sample}) AS sample
            WHERE source_host::text = $1 AND source_file IS NOT NULL GROUP BY 1
        """
        for file, offset in await session.fetch(query, host):
            found[file] = max(offset or 0, found.get(file, 0))
    return found


async def _against_others(
    session: Session, tables: Tables, owner: Owner, listing: Listing, named: Collection[str]
) -> Finding | None:
    """For a host that the ledger lacks: is it there under a name that SOURCES no longer has?

    It is not simply taken over, since machines that are cloned from one image may share a key.
    """
    for other in await tables.ledger.hosts(session):
        rows = await tables.ledger.newest(session, other) if other not in named else []
        if any(
            _is_on_this_host(row, rows[0].owner.host_key, owner.host_key, listing) for row in rows
        ):
            return Finding(
                "orphaned_state",
                f"{owner.host} seems to be the host that {tables.ledger.name} knows as {other}, so "
                "its files would be loaded twice: spell it as before in SOURCES. If it is another "
                "machine, name both in SOURCES, or give it a host key of its own",
            )
    return None


def _is_on_this_host(row: LedgerRow, its_key: str, key: str, listing: Listing) -> bool:
    content = row.content
    if its_key:
        return its_key == key and any(listing.get(p) for p in (content.log, *content.names))
    listed = ((listing.get(path), seen) for path, seen in content.names.items())  # in format 1
    return any(at and (at.size, at.modified) == (seen.size, seen.modified) for at, seen in listed)
