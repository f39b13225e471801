import json
import secrets
from contextlib import asynccontextmanager

import asyncpg


class Database:
    """A test's view of PostgreSQL or CrateDB. Each call connects anew, so restarts do no harm."""

    def __init__(self, url, *, is_crate=False):
        self.url = url
        self.is_crate = is_crate
        self.table = f"t{secrets.token_hex(6)}"

    @asynccontextmanager
    async def connect(self):
        connection = await asyncpg.connect(self.url)
        try:
            yield connection
        finally:
            await connection.close()

    async def execute(self, statement, *arguments):
        async with self.connect() as connection:
            return await connection.execute(statement, *arguments)

    async def fetch(self, query, *arguments):
        async with self.connect() as connection:
            return [dict(row) for row in await connection.fetch(query, *arguments)]

    async def columns(self, table=None):
        """Each column's type, in order, without CrateDB's overflow. A missing table has none."""
        found = await self.fetch(
            "SELECT column_name, data_type FROM information_schema.columns"
            " WHERE table_schema = current_schema AND table_name = $1::text"
            " ORDER BY ordinal_position",
            table or self.table,
        )
        # CrateDB lists the fields of an object as columns too, named like a['b'].
        types = {c["column_name"]: c["data_type"] for c in found if "['" not in c["column_name"]}
        return {name: kind for name, kind in types.items() if name != "headrace_overflow"}

    async def refresh(self, table=None):
        if self.is_crate:
            await self.execute(f"REFRESH TABLE {_quoted(table or self.table)}")

    async def count(self, table=None):
        table = table or self.table
        if not await self.columns(table):
            return 0
        await self.refresh(table)
        [row] = await self.fetch(f"SELECT count(*) AS n FROM {_quoted(table)}")
        return row["n"]

    async def rows(self, table=None, *, order_by=None):
        """Every row as a dict, with arrays as lists and JSON as text on both databases."""
        table = table or self.table
        columns = await self.columns(table)
        if not columns:
            return []
        await self.refresh(table)
        # asyncpg cannot read CrateDB's arrays, so each travels inside a JSON object.
        arrays = {name for name, kind in columns.items() if kind.endswith("_array")}
        selected = ", ".join(
            f"{{v = {_quoted(name)}}} AS {_quoted(name)}" if name in arrays else _quoted(name)
            for name in columns
        )
        order = f" ORDER BY {order_by}" if order_by else ""
        rows = await self.fetch(f"SELECT {selected} FROM {_quoted(table)}{order}")
        return [row | {name: json.loads(row[name])["v"] for name in arrays} for row in rows]

    async def drop_tables(self):
        """Drop every table whose name starts with `.table`."""
        tables = await self.fetch(
            "SELECT table_schema, table_name FROM information_schema.tables"
            " WHERE table_type = 'BASE TABLE' AND table_name LIKE $1::text",
            f"{self.table}%",
        )
        for table in tables:
            name = f"{_quoted(table['table_schema'])}.{_quoted(table['table_name'])}"
            await self.execute(f"DROP TABLE IF EXISTS {name}{'' if self.is_crate else ' CASCADE'}")


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'
