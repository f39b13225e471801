"""The three tables, and the rules for creating them."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field

from headrace.documents.syntax import LABELS, PATH, STREAM
from headrace.errors import Stop
from headrace.rows import Column, Kind
from headrace.sql.commits import History
from headrace.sql.database import Database
from headrace.sql.dialect import Dialect
from headrace.sql.postgres.dialect import Postgres
from headrace.sql.rejects import Rejects
from headrace.sql.schema import Shape, TableName, TableSpec
from headrace.sql.session import Session
from headrace.sql.table import Table, inspect
from headrace_harvester.parse.formats import EXTRA, SOURCE_COLUMNS, Csv, Format
from headrace_harvester.parse.workers import Workers
from headrace_harvester.sink.budget import Budget
from headrace_harvester.sink.ledger import Ledger

ROW_KEY = ("source_file", "source_offset")
REJECT_CONTEXT = (
    *SOURCE_COLUMNS,
    Column("header", "text"),
    Column("file_encoding", "text"),  # only where a byte-order mark names it
    Column("file_timezone", "text"),  # only where the host has its own
    Column("file_modified", "timestamp"),
)
# The time is kept as it was written, since it may be the reason for the reject.
WRAPPER_CONTEXT = (Column("stream", "text"), Column("stream_time", "text"))
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("bigint", "integer", "smallint"), "int"),
    **dict.fromkeys(("double precision", "real"), "float"),
    **dict.fromkeys(("timestamp with time zone", "timestamp without time zone"), "timestamp"),
    **dict.fromkeys(("json", "jsonb", "object"), "json"),
    "numeric": "decimal",
    "date": "date",
    "boolean": "bool",
}


def rejects_of(
    table: TableName, without_hosts: Collection[str] = (), *, unwraps: bool = False
) -> Rejects:
    """Another route's rejects are left out, since only its own settings read them rightly."""
    context = (*REJECT_CONTEXT, *WRAPPER_CONTEXT * unwraps)
    return Rejects(table, context, without={"source_host": without_hosts})


class Tables:
    def __init__(
        self,
        name: TableName,
        form: Format,
        hosts_of_others: Collection[str] = (),
        *,
        ages: bool = False,
    ) -> None:
        self.ages = ages  # KEEP removes its rows
        self.name = name
        self.format = form
        self.ledger = Ledger(name)
        unwraps = any(STREAM in source.reserved for source in form.mapping.sources)
        self.rejects = rejects_of(name, hosts_of_others, unwraps=unwraps)
        self.dialect: Dialect = Postgres()  # until the survey
        self.server: History | None = None
        # Whether a row can be looked up by file and offset alone, as CrateDB's versions need.
        self.has_plain_key = False
        self.is_heap = False
        self.exists = self.is_view = False
        self.doubles_rows = True  # it has no key to refuse a record that is loaded again
        self.location = ""
        self.rows = Table(self.spec(form), recreate=False)

    @property
    def awaits_header(self) -> bool:
        """Without COLUMNS, a new table for CSV takes its columns from the first header."""
        return isinstance(self.format, Csv) and self.format.needs_columns

    def spec(self, form: Format) -> TableSpec:
        # With transactions, the table need not pay for an index on each row.
        key = () if self.dialect.has_transactions else ROW_KEY
        # After a crash and a rotation, the same row comes again under another path.
        by_path = (
            column.name
            for column, source in zip(form.columns, form.mapping.sources, strict=True)
            if any(name.startswith((PATH, LABELS)) for name in source.reserved)
        )
        volatile = frozenset({"source_path", *by_path})
        return TableSpec(self.name, (*form.columns, *SOURCE_COLUMNS), key, volatile)

    async def survey(self, session: Session) -> Shape | None:
        """Stop if the tables contradict each other. This writes nothing."""
        self.dialect, self.server = session.dialect, session.history
        found = await session.locate(self.name)
        self.location = f"{found.database}/{found.table}".lstrip("/")
        has_ledger = await self.ledger.exists(session)
        has_loaded = has_ledger and await self.ledger.has_loaded(session)
        shape = await inspect(session, self.name)
        self.exists = shape is not None and {*ROW_KEY, "source_host"} <= shape.columns.keys()
        if shape is None:
            if has_loaded:
                raise Stop(
                    f"the table {self.name} is missing, but {self.ledger.name} says files were "
                    f"loaded: restore the table, or drop {self.ledger.name} to load them again"
                )
            return None
        if not has_loaded and (lack := await self._lack_of_ledger(session)):
            raise Stop(
                f"{self.name} has harvested rows, but {self.ledger.name} is {lack}, so they would "
                "be loaded twice: restore it, or empty the table"
            )
        self.doubles_rows = not any(set(ROW_KEY) <= set(key) for key in shape.keys)
        if self.doubles_rows and not self.dialect.has_transactions:
            key = ", ".join(ROW_KEY)
            raise Stop(f"on {self.dialect.name}, {self.name} needs the primary key ({key})")
        self.is_heap = shape.is_heap
        self.is_view = self.dialect.has_transactions and not shape.takes_copy
        generated = any(column.generated for column in shape.columns.values())
        self.has_plain_key = not generated and any(set(ROW_KEY) == set(key) for key in shape.keys)
        if isinstance(self.format, Csv) and self.awaits_header:
            self.format = self.format.with_columns(_columns_of(shape))
            self.rows = Table(self.spec(self.format), recreate=False)
        return shape

    async def open(self, session: Session, header: str = "") -> None:
        await self.survey(session)
        await self.ledger.table.open(session)
        await self.rejects.table.open(session)
        form = self.format
        if isinstance(form, Csv) and self.awaits_header:
            if not header:
                return
            form = form.with_columns(form.columns_in(header))
        is_same = self.exists and self.rows.spec == self.spec(form)  # it then keeps its pace
        rows = self.rows if is_same else Table(self.spec(form), recreate=False)
        await rows.open(session)
        self.format, self.rows = form, rows
        await self.survey(session)

    async def hold(self, session: Session) -> None:
        """Or DDL could queue between two batches, of which the second waits for the first."""
        if self.is_heap:
            await session.dialect.hold(session, self.name)

    async def _lack_of_ledger(self, session: Session) -> str | None:
        """The rows are looked at first, since a second harvester may just have begun."""
        table = session.qualified(self.name).sql
        await session.refresh(self.name)
        query = f"SELECT 1 FROM {table} WHERE source_file IS NOT NULL LIMIT 1"
        if not self.exists or not await session.fetch(query):
            return None
        if not await self.ledger.exists(session):
            return "missing"
        return "empty" if await self.ledger.is_empty(session) else None


@dataclass(frozen=True)
class Sink:
    """What the loaders of all hosts share."""

    database: Database
    tables: Tables
    workers: Workers
    budget: Budget
    _opening: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def open_tables(self, header: str = "") -> None:
        async with self._opening, self.database.session() as session:
            await self.tables.open(session, header)


def _columns_of(shape: Shape) -> list[Column]:
    ours = [column.name for column in (*SOURCE_COLUMNS, EXTRA)]
    return [
        Column(name, _KINDS.get(column.type, "text"))
        for name, column in shape.columns.items()
        if name not in ours and not column.generated
    ]
