"""`<table>_births`: what each Sparkplug birth declared, so that `replay` can name old aliases.

The spool knows only the births that still hold, and a running writer keeps it to itself.
"""

import asyncio
from bisect import bisect
from collections.abc import Sequence
from contextlib import suppress

from headrace.errors import SetAside, describe
from headrace.rows import Clock, Column, convert
from headrace.runtime.logs import log
from headrace.sql.database import Database
from headrace.sql.escapes import escaped, is_ascii
from headrace.sql.schema import TableSpec
from headrace.sql.session import Session
from headrace.sql.table import Table, inspect
from headrace_writer.messages import Message, now
from headrace_writer.settings import TableSettings
from headrace_writer.sparkplug import births
from headrace_writer.sparkplug.addresses import BIRTHS, DATA, address_of
from headrace_writer.sparkplug.payloads import open_message
from headrace_writer.standings import BORN, Standing

COLUMNS = (
    Column("sender", "text", key=True),
    Column("received_us", "int", key=True),
    Column("declarations", "text", index=False),
)
PRUNING_PAUSE = 600.0


class Births:
    """A call that takes a session is one try, as the sink's are."""

    def __init__(self, settings: TableSettings) -> None:
        self._settings, self._name = settings, settings.table.suffixed("_births")
        self.table = Table(TableSpec(self._name, COLUMNS, ("sender", "received_us"), is_ours=True))

    async def add(self, session: Session, messages: Sequence[Message]) -> None:
        records = [
            (_sender(each.topic, BIRTHS), each.received, each.standing.birth.declarations)
            for each in messages
            if each.standing and each.standing.birth
        ]
        if records:
            rows = convert(COLUMNS, list(zip(*records, strict=True)), Clock())
            await self.table.store(session, self.table.encode(session, rows.cells))

    async def with_standings(self, session: Session, rejects: Sequence[Message]) -> list[Message]:
        """Data gets what the births before and after it both declare."""
        await self.add(session, list(map(self._as_birth, rejects)))
        if not await inspect(session, self._name):
            return list(rejects)
        await session.refresh(self._name)
        times: dict[str, list[int]] = {}
        standings: dict[tuple[str, int], Standing] = {}
        found = []
        for message in rejects:
            standing = None
            if sender := _sender(message.topic, DATA):
                if sender not in times:
                    times[sender] = await self._times(session, sender)
                place = sender, bisect(times[sender], message.received)
                if place not in standings:
                    standings[place] = await self._between(session, *place, times[sender])
                standing = standings[place]
            found.append(message._replace(standing=standing))
        return found

    async def keep_pruning(self, database: Database, keep: float) -> None:
        """Remove those past KEEP, but for each sender's last, which may hold yet. Never returns."""
        while True:
            try:
                async with database.side_session() as session:
                    await self._prune(session, now() - int(keep * 1e6))
            except Exception as error:
                log.warning("KEEP cannot remove old births", table=self._name, why=describe(error))
            await asyncio.sleep(PRUNING_PAUSE)

    async def _prune(self, session: Session, limit: int) -> None:
        await session.refresh(self._name)
        table = session.qualified(self._name).sql
        for sender, last in await session.fetch(
            f"SELECT sender, max(received_us) FROM {table} WHERE received_us < $1 "
            "GROUP BY sender HAVING count(*) > 1",
            limit,
        ):
            older = f"DELETE FROM {table} WHERE sender = $1 AND received_us < $2"
            await session.execute(older, sender, last)

    def _as_birth(self, reject: Message) -> Message:
        """A birth that was too large can be read now, if MAX_PAYLOAD has been raised."""
        address = address_of(reject.topic)
        if address and address.kind in BIRTHS and reject.element is None:
            with suppress(SetAside):
                payload = open_message(self._settings, reject).whole()
                standing = Standing(births.birth_of(address.sender, payload), BORN)
                return reject._replace(standing=standing)
        return reject

    async def _times(self, session: Session, sender: str) -> list[int]:
        query = f"SELECT received_us FROM {session.qualified(self._name).sql} WHERE sender = $1"
        return sorted(row[0] for row in await session.fetch(query, sender))

    async def _between(self, session: Session, sender: str, at: int, times: list[int]) -> Standing:
        if not 0 < at < len(times):
            return Standing(None, "no birth has come since" if at else "no birth came before it")
        both = await session.fetch(
            f"SELECT declarations FROM {session.qualified(self._name).sql} "
            "WHERE sender = $1 AND received_us IN ($2, $3)",
            sender,
            *times[at - 1 : at + 1],
        )
        before, after = [*(row[0] or "" for row in both), "", ""][:2]  # KEEP may have taken one
        remark = "the births before and after it do not agree on that"
        return Standing(births.agreed(sender, before, after), remark)


def _sender(topic: str, kinds: Sequence[str]) -> str | None:
    address = address_of(topic)
    return str(escaped(address.sender, is_ascii)) if address and address.kind in kinds else None
