"""One connection, for one unit of work. Each statement has a deadline."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

from headrace.errors import TryAgain
from headrace.sql.commits import Commit, History
from headrace.sql.dialect import Dialect
from headrace.sql.schema import Location, TableName

if TYPE_CHECKING:
    import asyncpg


class Session:
    """On PostgreSQL this is one transaction. CrateDB has none: each statement stands alone."""

    def __init__(
        self, connection: "asyncpg.Connection[Any]", dialect: Dialect, timeout: float, url_path: str
    ) -> None:
        self.connection = connection
        self.dialect = dialect
        self.timeout = timeout
        settings = connection.get_settings()
        self.server = f"{dialect.name} {getattr(settings, dialect.version_setting)}"
        self.is_unicode = getattr(settings, "server_encoding", "UTF8") in ("UTF8", "SQL_ASCII")
        self.read_only: str | None = None  # why the server takes no writes
        self.history: History | None = None
        self.last_commit: Commit | None = None
        self.rehearses = False
        self._url_path = url_path
        self._begun = 0.0
        self._is_open = False

    async def begin(self) -> None:
        self._begun, self._is_open = time.monotonic(), True
        await self.dialect.begin(self)

    async def commit(self) -> None:
        """Work that has committed for itself meets no further step that could fail."""
        if self._is_open:
            self._is_open = False
            self.last_commit = await self.dialect.commit(self) or self.last_commit

    async def start_over(self) -> None:
        """Take back what has not been committed."""
        if self.dialect.has_transactions:
            await self.execute("ROLLBACK")
            await self.begin()

    @contextmanager
    def rehearsing(self, rehearses: bool) -> Iterator[None]:
        """For a dry run: a `Table` then counts rows as stored, and creates or changes nothing."""
        self.rehearses = rehearses
        try:
            yield
        finally:
            self.rehearses = False

    def require_writes(self) -> None:
        if self.read_only:
            raise TryAgain(f"{self.read_only}: give the primary in DB_URL, or list all the hosts")

    @property
    def age(self) -> float:
        """Of the transaction, in seconds."""
        return time.monotonic() - self._begun

    def qualified(self, table: TableName) -> TableName:
        return self.dialect.qualified(table, self._url_path)

    async def locate(self, table: TableName) -> Location:
        """Which table this is, however the URL and the name are spelt. It need not exist yet."""
        return await self.dialect.locate(self, table)

    async def execute(self, statement: str, *parameters: object) -> int:
        """Run a statement, and give the number of rows that the server says it changed."""
        async with asyncio.timeout(self.timeout):
            return _count(await self.connection.execute(statement, *parameters))

    async def fetch(self, query: str, *parameters: object) -> "list[asyncpg.Record]":
        """On CrateDB, neither a parameter nor a result can be an array or an object."""
        async with asyncio.timeout(self.timeout):
            return await self.connection.fetch(query, *parameters)

    async def copy(
        self, table: TableName, columns: Sequence[str], data: bytes, form: Literal["text", "binary"]
    ) -> int:
        source: Any = memoryview(data)  # plain bytes would be taken for a path
        async with asyncio.timeout(self.timeout):
            status = await self.connection.copy_to_table(
                table.name, schema_name=table.schema, columns=columns, source=source, format=form
            )
        return _count(status)

    async def refresh(self, table: TableName) -> None:
        """Let queries see all writes. CrateDB needs it for any but a look-up by primary key."""
        await self.dialect.refresh(self, table)


def _count(status: str) -> int:
    last = status.rpartition(" ")[2]
    return int(last) if last.isdigit() else 0
