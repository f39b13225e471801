"""The table `<table>_files`. Each write is a compare-and-set, so no two harvesters both win."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import asyncpg
import orjson

from headrace.errors import Stop, TryAgain
from headrace.rows import Column
from headrace.sql.schema import TableName, TableSpec
from headrace.sql.session import Session
from headrace.sql.table import Table
from headrace_harvester.identity.content import Content, Sighting
from headrace_harvester.parse.hours import Trail
from headrace_harvester.records.pieces import Position

VERSION = 1
# What lies at a provisional offset: one of these, or else the row's place on PostgreSQL.
ROW, REJECT, UNKNOWN = "row", "reject", "unknown"

_NUMBERS = ("bytes_seen", "bytes_loaded", "row_count", "reject_count", "revision", "version")
COLUMNS = (
    Column("host", "text"),
    Column("slot", "int"),
    Column("file", "text", index=True),
    Column("path", "text"),
    *(Column(name, "int") for name in _NUMBERS),
    Column("state", "text"),
)
_NAMES = [f'"{column.name}"' for column in COLUMNS]
_PAGE = 2000


class Overtaken(TryAgain):
    """The ledger is not as we last saw it: another process wrote, or a lost commit went through."""


@dataclass(frozen=True, slots=True)
class Entry:
    host: str
    content: Content
    rows: int = 0
    rejects: int = 0
    provisional: Mapping[int, str] = field(default_factory=dict)
    revision: int = 0  # 0 until it is in the table
    crate_version: tuple[int, int] = (0, 0)
    trail: Trail = field(default_factory=Trail)


class Ledger:
    def __init__(self, table: TableName) -> None:
        self.name = table.suffixed("_files")
        self.table = Table(TableSpec(self.name, COLUMNS, key=("host", "slot")))

    async def is_empty(self, session: Session) -> bool:
        await session.refresh(self.name)
        return not await session.fetch(f"SELECT 1 FROM {self._sql(session)} LIMIT 1")

    async def hosts(self, session: Session) -> list[str]:
        await session.refresh(self.name)
        query = f"SELECT DISTINCT host FROM {self._sql(session)} ORDER BY 1"
        return [host for (host,) in await session.fetch(query)]

    async def of_host(self, session: Session, host: str) -> list[Entry]:
        # The last slot comes first: all before it are older, so none of them can be missed.
        await session.refresh(self.name)
        query = f"SELECT max(slot) FROM {self._sql(session)} WHERE host = $1"
        [(last,)] = await session.fetch(query, host)
        await session.refresh(self.name)
        entries: list[Entry] = []
        where = f"host = $1 AND slot > $2 AND slot <= $3 ORDER BY slot LIMIT {_PAGE}"
        while last and (after := entries[-1].content.slot if entries else 0) < last:
            if not (page := await self._select(session, where, host, after, last)):
                break
            entries += page
        return entries

    async def of_files(self, session: Session, files: Sequence[str]) -> list[Entry]:
        await session.refresh(self.name)
        return await self._select(session, "file = ANY(string_to_array($1, ','))", ",".join(files))

    async def write(self, session: Session, entries: Sequence[Entry]) -> list[Entry]:
        """Give the entries as they are now stored, or raise `Overtaken`."""
        # New slots go last and in order, so whoever wins one has seen all that came before.
        ordered = sorted(entries, key=lambda each: (each.revision == 0, each.content.slot))
        written = [replace(each, revision=each.revision + 1) for each in ordered]
        if session.is_crate:
            return [await self._write_to_crate(session, each) for each in written]
        for is_new in (False, True):
            if some := [_row(each) for each in written if (each.revision == 1) == is_new]:
                statement = self._bulk_statement(session, is_new)
                if await session.execute(statement, *zip(*some, strict=True)) < len(some):
                    raise Overtaken("another process wrote to the ledger")
        return written

    async def remove(self, session: Session, entries: Sequence[Entry]) -> None:
        statement = (
            f"DELETE FROM {self._sql(session)} WHERE host = $1 AND slot = $2 AND revision = $3"
        )
        await session.refresh(self.name)
        for each in entries:
            await session.execute(statement, each.host, each.content.slot, each.revision)

    def _bulk_statement(self, session: Session, is_new: bool) -> str:
        types = ("text" if column.kind == "text" else "bigint" for column in COLUMNS)
        arrays = ", ".join(f"${number}::{kind}[]" for number, kind in enumerate(types, 1))
        table, names = self._sql(session), ", ".join(_NAMES)
        given = f"unnest({arrays})"
        if is_new:
            return f"INSERT INTO {table} ({names}) SELECT * FROM {given} ON CONFLICT DO NOTHING"
        changes = ", ".join(f"{name} = new.{name}" for name in _NAMES[3:])
        return f"""
            UPDATE {table} old SET {changes} FROM {given} AS new ({names})
            WHERE (old.host, old.slot, old.file) = (new.host, new.slot, new.file)
              AND old.revision = new.revision - 1
        """

    async def _write_to_crate(self, session: Session, entry: Entry) -> Entry:
        table, row = self._sql(session), _row(entry)
        if entry.revision == 1:
            values = ", ".join(f"${number}" for number in range(1, len(row) + 1))
            statement = f"INSERT INTO {table} ({', '.join(_NAMES)}) VALUES ({values})"
        else:
            changes = ", ".join(f"{name} = ${at}" for at, name in enumerate(_NAMES[2:], 3))
            statement = f"""
                UPDATE {table} SET {changes} WHERE host = $1 AND slot = $2
                AND _seq_no = ${len(row) + 1} AND _primary_term = ${len(row) + 2}
            """
            row += entry.crate_version
        try:
            found = await session.fetch(f"{statement} RETURNING _seq_no, _primary_term", *row)
        except asyncpg.PostgresError as error:
            if not isinstance(error, asyncpg.UniqueViolationError) and "conflict" not in str(error):
                raise
            found = []
        if not found:
            raise Overtaken("another process wrote to the ledger, or it takes no writes")
        return replace(entry, crate_version=(found[0][0], found[0][1]))

    async def _select(self, session: Session, where: str, *parameters: object) -> list[Entry]:
        version = "_seq_no, _primary_term" if session.is_crate else "0, 0"
        query = f"SELECT {', '.join(_NAMES)}, {version} FROM {self._sql(session)} WHERE {where}"
        return [self._entry(row) for row in await session.fetch(query, *parameters)]

    def _entry(self, row: Any) -> Entry:
        if row["version"] != VERSION:
            raise Stop(
                f"{self.name} has the format {row['version']}, and this release reads {VERSION}"
            )
        state = orjson.loads(row["state"])
        content = Content(
            *(row["slot"], row["file"], row["path"], row["bytes_seen"], state["modified"]),
            marks=dict(state["marks"]),
            ends=tuple(state["ends"]),
            position=Position(*state["position"]),
            sightings={path: Sighting(*seen) for path, seen in state["sightings"].items()},
            archives=state["archives"],
            absent_since=state["absent_since"],
        )
        counts = row["row_count"], row["reject_count"]
        provisional = dict(state["provisional"])
        return Entry(
            row["host"],
            content,
            *counts,
            provisional,
            row["revision"],
            (row[-2], row[-1]),
            Trail.of(state.get("trail")),
        )

    def _sql(self, session: Session) -> str:
        return session.qualified(self.name).sql


def _row(entry: Entry) -> tuple[object, ...]:
    content = entry.content
    state = {
        "modified": content.modified,
        "marks": list(content.marks.items()),
        "ends": content.ends,
        "position": content.position,
        "sightings": content.sightings,
        "archives": content.archives,
        "absent_since": content.absent_since,
        "provisional": list(entry.provisional.items()),
        "trail": entry.trail,
    }
    return (
        *(entry.host, content.slot, content.id, content.path),
        *(max(content.length, content.position.loaded), content.position.loaded),
        *(entry.rows, entry.rejects, entry.revision, VERSION),
        orjson.dumps(state, default=list).decode(),
    )
