"""Whose a spool is: the note `<client id>.owner` beside it, and what to make of one.

It is a file of its own, since a running writer keeps everybody else out of its SQLite file.
"""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from headrace.errors import Stop
from headrace.sql.schema import Location
from headrace_writer.settings import WriterSettings
from headrace_writer.spelling import Spelling, host_and_port

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Owner:
    spelling: Spelling
    broker: str
    topics: list[str]
    is_named: bool  # by MQTT_CLIENT_ID, so that no writer without that setting takes it
    location: Location | None = None  # once the database has been reached
    is_drained: bool = False  # its last use was a `run --once` that emptied it
    lost_at: float = 0  # when its session was found without a spool
    route: str = ""
    share_group: str | None = None  # that it last joined

    @classmethod
    def of(cls, settings: WriterSettings) -> Self:
        mqtt = settings.mqtt
        broker = host_and_port(mqtt.address)
        return cls(settings.spelling, broker, sorted(mqtt.topics), bool(mqtt.client_id))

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
