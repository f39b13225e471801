"""Whose a spool is: the note `<client id>.owner` beside it, and what to make of one.

It is a file of its own, since a running writer keeps everybody else out of its SQLite file.
"""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from headrace.errors import Stop
from headrace.settings import Address
from headrace.sql.schema import Location, TableName
from headrace_writer.settings import WriterSettings

FORMAT_VERSION = 1
ID_PREFIX = "headrace-writer-"


@dataclass(frozen=True)
class Spelling:
    """A table as the settings give it, without what makes no difference. It needs no server."""

    servers: str
    database: str
    table: str

    @classmethod
    def of(cls, settings: WriterSettings) -> Self:
        address, table = settings.db.address, settings.table
        database = unquote(address.path.strip("/"))
        paths = [address.query.get(each, "") for each in ("search_path", "options")]
        if search_path := " ".join(each for each in paths if each):
            database = f"{database} ({search_path})"
        elif table.schema in ("public", "doc", database):
            table = TableName(None, table.name)
        servers = ",".join(sorted(map(host_and_port, settings.db.addresses)))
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


@dataclass(frozen=True)
class Owner:
    spelling: Spelling
    broker: str
    topics: list[str]
    is_named: bool  # by MQTT_CLIENT_ID, so that no writer without that setting takes it
    location: Location | None = None  # once the database has been reached
    is_drained: bool = False  # its last use was a `run --once` that emptied it
    lost_at: float = 0  # when its session was found without a spool

    @classmethod
    def of(cls, settings: WriterSettings) -> Self:
        mqtt = settings.mqtt
        broker = host_and_port(mqtt.address)
        return cls(Spelling.of(settings), broker, sorted(mqtt.topics), bool(mqtt.client_id))

    def has_table_of(self, other: "Owner") -> bool | None:
        """By the servers' own word. None if they have not said enough."""
        ours, theirs = self.location, other.location
        if not ours or not theirs:
            return None
        if (ours.database, ours.table) != (theirs.database, theirs.table):
            return False
        if ours.server and theirs.server:
            return ours.server == theirs.server
        return self.spelling.servers == other.spelling.servers

    def may_be(self, other: "Owner") -> bool:
        """Whether only the database's address differs, while no server can settle the matter."""
        ours, theirs = (
            (each.spelling.database, each.spelling.table, each.broker, each.topics)
            for each in (self, other)
        )
        return ours == theirs and self.has_table_of(other) is None


def owner_path(spool: Path) -> Path:
    return spool.with_suffix(".owner")


def read_owner(spool: Path) -> Owner | None:
    """None for a new spool, and for one from before there were such notes."""
    path = owner_path(spool)
    try:
        fields = json.loads(path.read_bytes())
        if (version := fields.pop("format")) != FORMAT_VERSION:
            raise Stop(
                f"{path} has format {version}, and this writer reads {FORMAT_VERSION}: "
                "empty its spool with the writer that made it, or move both away"
            )
        fields["spelling"] = Spelling(**fields["spelling"])
        fields["location"] = fields["location"] and Location(**fields["location"])
        return Owner(**fields)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Stop(
            f"cannot read {path} ({error}): delete it if the spool beside it is for this table"
        ) from None


def write_owner(spool: Path, owner: Owner) -> None:
    """Blocks until it is durable. After an `OSError` the note is as it was."""
    draft = spool.with_suffix(".owner-draft")
    draft.touch(0o600)
    with draft.open("w") as file:
        json.dump({"format": FORMAT_VERSION} | asdict(owner), file, indent=2)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(owner_path(spool))
