"""One connection, for one unit of work. Each statement has a deadline."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from headrace.sql.schema import Location, TableName

if TYPE_CHECKING:
    import asyncpg

_LOCATION = """
    SELECT CASE WHEN has_function_privilege('pg_control_system()', 'EXECUTE')
               THEN (SELECT system_identifier::text FROM pg_control_system()) ELSE '' END,
           current_database(),
           coalesce((SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                     WHERE pg_class.oid = to_regclass($1)), $2::text, current_schema())
"""


class Session:
    """On PostgreSQL this is one transaction. CrateDB has none: each statement stands alone."""

    def __init__(self, connection: "asyncpg.Connection[Any]", timeout: float, schema: str) -> None:
        self.connection = connection
        self.timeout = timeout
        settings = connection.get_settings()
        self.is_crate = hasattr(settings, "crate_version")
        self.server = (
            f"CrateDB {settings.crate_version}"
            if self.is_crate
            else f"PostgreSQL {settings.server_version}"
        )
        self._crate_schema = schema or "doc"

    async def locate(self, table: TableName) -> Location:
        """Which table this is, however the URL and the name are spelt. It need not exist yet."""
        if self.is_crate:
            return Location(await self._crate_cluster(), "", str(self.qualified(table)))
        [(server, database, schema)] = await self.fetch(_LOCATION, table.sql, table.schema)
        return Location(server, database, str(TableName(schema, table.name)))

    async def _crate_cluster(self) -> str:
        [(may,)] = await self.fetch("SELECT has_table_privilege('sys.cluster', 'SELECT')")
        return str((await self.fetch("SELECT id FROM sys.cluster"))[0][0]) if may else ""

    def qualified(self, table: TableName) -> TableName:
        """Name CrateDB's schema: left to the driver, it would be the user's name."""
        if self.is_crate and table.schema is None:
            return TableName(self._crate_schema, table.name)
        return table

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
        if self.is_crate:
            await self.execute(f"REFRESH TABLE {self.qualified(table).sql}")


def _count(status: str) -> int:
    last = status.rpartition(" ")[2]
    return int(last) if last.isdigit() else 0
