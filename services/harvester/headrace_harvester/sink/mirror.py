"""One host's part of the ledger, held in memory for as long as it is known to be true."""

import time
from collections.abc import Collection

from headrace.runtime.logs import log
from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.sftp.listing import Listing
from headrace_harvester.sink import audit, reloading
from headrace_harvester.sink.audit import Finding
from headrace_harvester.sink.places import Places
from headrace_harvester.sink.stored import LedgerRow, Owner
from headrace_harvester.sink.tables import Sink

TRUSTED_FOR = 30.0  # seconds. A daemon that writes nothing would never learn of a killed reload


class Mirror:
    """`rows` follows the ledger, commit by commit. During a poll, `catalog` runs ahead of it.

    Each call that is awaited makes one try at the database, and raises what that raises.
    """

    def __init__(self, sink: Sink, host: str, named_hosts: Collection[str], settings: str) -> None:
        """`settings` is their fingerprint."""
        self.rows: dict[int, LedgerRow] = {}
        self.catalog = Catalog()
        self.owner = Owner(host)
        self.places = Places()
        self.was_read = False
        self._sink, self._ledger = sink, sink.tables.ledger
        self._named_hosts = named_hosts
        self._is_in_step = self._is_audited = self._doubts_tables = False
        self._connects, self._compared_at = 0, 0.0
        self._settings = settings
        self._adopted: set[str] = set()  # reloads that are ours to finish
        self._watched: dict[str, int] = {}  # the others, each with its entry's revision

    @property
    def file_count(self) -> int:
        return sum(row.content.is_tracked for row in self.rows.values())

    def committed(self) -> Catalog:
        return Catalog(row.content for row in self.rows.values())

    def doubt_tables(self) -> None:
        self._is_in_step, self._doubts_tables = False, True

    async def is_outdated(self) -> bool:
        """After a new connection another server may answer, which lacks our last commits."""
        database = self._sink.database
        is_due = time.monotonic() - self._compared_at >= TRUSTED_FOR
        if self._is_in_step and (is_due or self._connects != database.connects):
            async with database.session() as session:
                self._connects, self._compared_at = database.connects, time.monotonic()
                theirs = await self._ledger.summary(session, self.owner.host)
            ours = len(self.rows), sum(row.revision for row in self.rows.values())
            self._is_in_step = theirs == ours
        return not self._is_in_step

    async def read(self) -> None:
        if self._doubts_tables:
            await self._sink.open_tables()
            self._doubts_tables = False
        async with self._sink.database.session() as session:
            self._connects, self._compared_at = self._sink.database.connects, time.monotonic()
            found = await self._ledger.of_host(session, self.owner.host)
            await reloading.remove_latecomers(self._sink.tables, session, found)
        if not self.was_read:
            self._adopted = {row.reload.id for row in found if row.reload}
        rows = {row.content.slot: row for row in found}
        if undone := sum(_went_back(old, rows.get(slot)) for slot, old in self.rows.items()):
            self._is_audited = False
            await self._sink.open_tables()  # which stops if the ledger alone was emptied
            message = "the ledger has gone back; reading the files again from where it stands"
            log.warning(message, host=self.owner.host, files=undone)
        self.rows, self.places = rows, Places()
        self.catalog, self._is_in_step, self.was_read = self.committed(), True, True

    async def audit(self, host_key: str, listing: Listing) -> Finding | None:
        """Why the host must not be read, if there is a reason."""
        tables, host = self._sink.tables, self.owner.host
        self.owner = Owner(host, host_key, tables.location)
        if finding := self._foreign_reload():
            self.doubt_tables()
            return finding
        if self._is_audited:
            return None
        async with self._sink.database.session() as session:
            rows = [self.rows[slot] for slot in sorted(self.rows)]
            finding = await audit.audit(
                session, tables, self.owner, rows, listing, self._named_hosts
            )
        if finding:
            self.doubt_tables()
        self._is_audited = finding is None
        return finding

    def gives_way(self) -> bool:
        """To a reload that has got on since the last call. Two would overtake each other."""
        reloads = ((row.reload.id, row.revision) for row in self.rows.values() if row.reload)
        before, self._watched = self._watched, {k: v for k, v in reloads if k not in self._adopted}
        if self._watched in ({}, before):
            self._adopted.update(self._watched)
            return False
        self._is_in_step = False
        return True

    def _foreign_reload(self) -> Finding | None:
        """To join in would bring back the very rows that it is to replace."""
        for row in self.rows.values():
            reload = row.reload
            if reload and reload.settings != self._settings and reload.id not in self._adopted:
                return Finding(
                    "foreign_state",
                    f"{row.host} waits while {row.content.path} is reloaded under other settings: "
                    "restart this harvester with those, which also finishes a killed reload",
                )
        return None

    def lend_catalog(self) -> Catalog:
        """For a poll. Unless `confirm` follows, the ledger is read again."""
        self._is_in_step = False
        if self.rows and (last := self.rows[max(self.rows)]).owner != self.owner:
            self.catalog.put(last.content, even_if_same=True)  # the last row speaks for the host
        return self.catalog

    async def confirm(self) -> None:
        """All of the poll's commits are done."""
        if expired := [self.rows[each.slot] for each in self.catalog.expired(time.time())]:
            async with self._sink.database.session() as session:
                await self._ledger.remove(session, expired)
        self._is_in_step = not expired


def _went_back(old: LedgerRow, new: LedgerRow | None) -> bool:
    if new is None:
        return old.content.absent_since is None
    return new.revision < old.revision or old.content.id not in (new.content.id, *new.former)
