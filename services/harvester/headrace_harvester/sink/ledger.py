"""The table `<table>_files`. Each write is a compare-and-set, so no two harvesters both win."""

from collections.abc import Sequence
from typing import Any

from headrace.errors import Stop, TryAgain
from headrace.sql.dialect import Revised
from headrace.sql.schema import TableName, TableSpec
from headrace.sql.session import Session
from headrace.sql.table import Table, inspect
from headrace_harvester.sink.stored import COLUMNS, VERSION, LedgerRow, decode, encode

# What lies at a provisional offset: one of these, or else the row's pin.
ROW, REJECT, UNKNOWN = "row", "reject", "unknown"

_NAMES = [f'"{column.name}"' for column in COLUMNS]
_PAGE = 500
_NEWEST = 2000


class Overtaken(TryAgain):
    """The ledger is not as we last saw it: another process wrote, or a lost commit went through."""


class Ledger:
    def __init__(self, table: TableName) -> None:
        self.name = table.suffixed("_files")
        self.table = Table(TableSpec(self.name, COLUMNS, key=("host", "slot"), is_ours=True))

    async def exists(self, session: Session) -> bool:
        """Raises `Stop` for a ledger that a later release wrote, whatever its other columns."""
        shape = await inspect(session, self.name)
        if shape is None:
            return False
        if "version" in shape.columns:
            await session.refresh(self.name)
            [(version,)] = await session.fetch(f"SELECT max(version) FROM {self._sql(session)}")
            self._require_readable(version or VERSION)
        if not {"host", "slot", "version"} <= shape.columns.keys():  # or it would be upgraded
            raise Stop(f"the table {self.name} is no ledger: rename it, or change TABLE")
        return True

    async def is_empty(self, session: Session) -> bool:
        await session.refresh(self.name)
        return not await session.fetch(f"SELECT 1 FROM {self._sql(session)} LIMIT 1")

    async def has_loaded(self, session: Session) -> bool:
        query = f"SELECT 1 FROM {self._sql(session)} WHERE bytes_loaded > 0 LIMIT 1"
        return bool(await session.fetch(query))

    async def summary(self, session: Session, host: str) -> tuple[int, int]:
        """The number of a host's rows and the sum of their revisions, which each write changes."""
        await session.refresh(self.name)
        query = f"SELECT count(*), sum(revision) FROM {self._sql(session)} WHERE host = $1"
        [(count, revisions)] = await session.fetch(query, host)
        return count, int(revisions or 0)

    async def require(self, session: Session, row: LedgerRow) -> None:
        """Raise `Overtaken` if it is gone. A new row alone would not show an emptied ledger."""
        query = f"SELECT 1 FROM {self._sql(session)} WHERE host = $1 AND slot = $2"
        if not await session.fetch(query, row.host, row.content.slot):
            raise Overtaken("rows of the ledger are gone")

    async def at(self, session: Session, host: str, slot: int) -> LedgerRow | None:
        return next(iter(await self._select(session, "host = $1 AND slot = $2", host, slot)), None)

    async def newest(self, session: Session, host: str) -> list[LedgerRow]:
        return await self._select(session, f"host = $1 ORDER BY slot DESC LIMIT {_NEWEST}", host)

    async def hosts(self, session: Session) -> list[str]:
        await session.refresh(self.name)
        query = f"SELECT DISTINCT host FROM {self._sql(session)} ORDER BY 1"
        return [host for (host,) in await session.fetch(query)]

    async def of_host(self, session: Session, host: str) -> list[LedgerRow]:
        # The last slot comes first: all before it are older, so none of them can be missed.
        await session.refresh(self.name)
        query = f"SELECT max(slot) FROM {self._sql(session)} WHERE host = $1"
        [(last,)] = await session.fetch(query, host)
        await session.refresh(self.name)
        rows: list[LedgerRow] = []
        where = f"host = $1 AND slot > $2 AND slot <= $3 ORDER BY slot LIMIT {_PAGE}"
        while last and (after := rows[-1].content.slot if rows else 0) < last:
            if not (page := await self._select(session, where, host, after, last)):
                break
            rows += page
        return rows

    async def of_files(self, session: Session, files: Sequence[str]) -> list[LedgerRow]:
        await session.refresh(self.name)
        return await self._select(session, "file = ANY(string_to_array($1, ','))", ",".join(files))

    async def write(self, session: Session, rows: Sequence[LedgerRow]) -> list[LedgerRow]:
        """Give the rows as they are now stored, or raise `Overtaken`."""
        # New slots go last and in order, so whoever wins one has seen all that came before.
        ordered = sorted(rows, key=lambda each: (each.revision == 0, each.content.slot))
        written = [each._replace(revision=each.revision + 1) for each in ordered]
        revised = [
            Revised(
                encode(e, is_unicode=session.is_unicode), e.row_version if e.revision > 1 else None
            )
            for e in written
        ]
        same = ("host", "slot", "file")
        versions = await session.dialect.compare_and_set(session, self.table.spec, revised, same)
        if versions is None:
            raise Overtaken("another process wrote to the ledger, or it takes no writes")
        return [row._replace(row_version=v) for row, v in zip(written, versions, strict=True)]

    async def remove(self, session: Session, rows: Sequence[LedgerRow]) -> None:
        statement = (
            f"DELETE FROM {self._sql(session)} WHERE host = $1 AND slot = $2 AND revision = $3"
        )
        await session.refresh(self.name)
        for each in rows:
            await session.execute(statement, each.host, each.content.slot, each.revision)

    async def _select(self, session: Session, where: str, *parameters: object) -> list[LedgerRow]:
        version = session.dialect.row_version
        query = f"SELECT {', '.join(_NAMES)}, {version} FROM {self._sql(session)} WHERE {where}"
        return [self._decode(values) for values in await session.fetch(query, *parameters)]

    def _decode(self, values: Any) -> LedgerRow:
        self._require_readable(values["version"])
        return decode(values, (values[-2], values[-1]))

    def _require_readable(self, version: int) -> None:
        if version > VERSION:
            raise Stop(
                f"{self.name} has the format {version}, and this release reads up to {VERSION}: "
                "run the release that wrote it"
            )

    def _sql(self, session: Session) -> str:
        return session.qualified(self.name).sql
