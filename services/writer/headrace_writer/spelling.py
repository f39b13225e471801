"""Names for a table and a server that need no answer from either."""

import json
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from headrace.settings import Address
from headrace.sql.schema import TableName
from headrace.sql.settings import DatabaseEndpoint

ID_PREFIX = "headrace-writer-"


@dataclass(frozen=True)
class Spelling:
    """A table as the settings give it, without what makes no difference. It needs no server."""

    servers: str
    database: str
    table: str

    @classmethod
    def of(cls, db: DatabaseEndpoint, table: TableName) -> Self:
        address = db.address
        database = unquote(address.path.strip("/"))
        paths = [address.query.get(each, "") for each in ("search_path", "options")]
        if search_path := " ".join(each for each in paths if each):
            database = f"{database} ({search_path})"
        elif table.schema in ("public", "doc", database):
            table = TableName(None, table.name)
        servers = ",".join(sorted(map(host_and_port, db.addresses)))
        return cls(servers, database, str(table))

    @property
    def client_id(self) -> str:
        """The same for a writer that has lost its spool, so that it finds its session."""
        parts = [self.servers, self.database, self.table]
        if self.servers.startswith("localhost:"):  # which is another server on each machine
            with suppress(OSError):
                parts.append(Path("/etc/machine-id").read_bytes().hex())
        return f"{ID_PREFIX}{self.table}-{sha256(json.dumps(parts).encode()).hexdigest()[:8]}"

    def __str__(self) -> str:
        return f"the table {self.table} at {self.servers}/{self.database}"


def host_and_port(address: Address) -> str:
    return f"{'localhost' if address.is_loopback else address.host}:{address.port}"
