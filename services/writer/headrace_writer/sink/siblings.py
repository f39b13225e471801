"""Rejects that are parts of one message, of which one holds the payload for the empty others.

Each function is one try, as those of `Sink` are.
"""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from headrace.sql.rejects import Reject, Rejects
from headrace.sql.session import Session

_OF_THESE = "array_digest = ANY(string_to_array($1, ','))"


async def with_payloads(
    session: Session, table: Rejects, rejects: Sequence[Reject]
) -> AsyncIterator[dict[int, Reject]]:
    """All of them by position, in groups, so that one borrowed payload is in memory at a time."""
    groups: dict[str, dict[int, Reject]] = {}
    for at, each in enumerate(rejects):
        borrows = _is_part(each) and not each.size
        groups.setdefault(each.context["array_digest"] if borrows else "", {})[at] = each
    if own := groups.pop("", None):
        yield own
    if not groups:
        return
    await session.refresh(table.name)
    query = f"SELECT array_digest, id FROM {_sql(session, table)} WHERE {_OF_THESE} AND size > 0"
    holders = dict(map(tuple, await session.fetch(f"{query} ORDER BY size", ",".join(groups))))
    for digest, group in groups.items():
        payload = await table.payload_of(session, holders[digest]) if digest in holders else b""
        yield {at: replace(each, payload=payload, size=len(payload)) for at, each in group.items()}


async def hand_over(session: Session, table: Rejects, leaving: Sequence[Reject]) -> None:
    """Call it before these are removed. A sibling that stays gets the payload that it needs."""
    holders = {e.context["array_digest"]: e for e in leaving if _is_part(e) and e.size}
    if session.rehearses or not holders:
        return
    await session.refresh(table.name)
    # The last one, since a replay goes in the order of the ids.
    heirs = await session.fetch(
        f"SELECT array_digest, max(id) FROM {_sql(session, table)} WHERE {_OF_THESE} "
        "AND size = 0 AND NOT (id = ANY(string_to_array($2, ','))) GROUP BY 1",
        ",".join(holders),
        ",".join(each.id for each in leaving),
    )
    for digest, heir in heirs:
        await table.set_payload(session, heir, holders[digest].payload)
    await session.refresh(table.name)


def _is_part(reject: Reject) -> bool:
    return reject.context["element"] is not None


def _sql(session: Session, table: Rejects) -> str:
    return session.qualified(table.name).sql
