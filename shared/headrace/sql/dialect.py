"""All that differs between PostgreSQL and CrateDB, in words that hold for both."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from headrace.rows import Column
from headrace.sql.batches import Batch, Form
from headrace.sql.commits import Commit, Fate
from headrace.sql.schema import Location, Shape, TableName, TableSpec, Target
from headrace.sql.spelling import Texts

if TYPE_CHECKING:
    from asyncpg import PostgresError

    from headrace.sql.session import Session


Key = tuple[Any, ...]  # the values that identify a row
Version = tuple[int, int]  # as `row_version` selects it


class Fault(Enum):
    ROW = auto()  # this row can never be stored
    DUPLICATE = auto()  # the table has a row under this key
    TABLE = auto()  # no row can be stored now
    UNCLEAR = auto()  # only the fate of other rows can tell


@dataclass(frozen=True)
class Inserted:
    """What one statement did."""

    count: int
    unconfirmed: list[int]
    # The rows were not judged one by one, so good ones may be among the unconfirmed.
    as_a_whole: bool = False
    places: Sequence[str] = ()  # where PostgreSQL put each row, if that was asked


class Revised(NamedTuple):
    values: tuple[object, ...]
    version: Version | None  # of the row that it replaces, if there is one


class Removed(NamedTuple):
    rows: int
    is_all: bool


class Dialect(ABC):
    """A call that is given a session may block for `DB_TIMEOUT`, and raises the driver's errors."""

    name: ClassVar[str]
    version_setting: ClassVar[str]  # what the server announces at login
    # Without them, each statement stands alone, and so must be safe to repeat.
    has_transactions: ClassVar[bool]
    row_version: ClassVar[str]  # two columns for a compare-and-set, where rows cannot be locked
    text_form: ClassVar[Form]  # it suits columns of any type

    @abstractmethod
    async def greet(self, session: Session) -> None:
        """Fill in what a new session knows of its server."""

    # Transactions. The defaults suit a server that has none.

    async def begin(self, session: Session) -> None:
        return None

    async def commit(self, session: Session) -> Commit | None:
        """Give the commit, unless nothing was written. Raise `CommitInDoubt` if no answer comes."""
        return Commit(session.history, 0, 0, time.time()) if session.history else None

    async def fate_of(self, session: Session, commit: Commit) -> Fate:
        return Fate.UNKNOWN

    async def would_take(self, session: Session, target: Target, batch: Batch) -> bool:
        """Whether a trial, which leaves no trace, shows that the table takes these rows."""
        return False

    # Tables

    @abstractmethod
    def qualified(self, table: TableName, url_path: str) -> TableName: ...

    @abstractmethod
    async def refresh(self, session: Session, table: TableName) -> None: ...

    @abstractmethod
    async def locate(self, session: Session, table: TableName) -> Location: ...

    @abstractmethod
    async def inspect(self, session: Session, name: TableName) -> Shape | None: ...

    @abstractmethod
    async def may_create(self, session: Session, table: TableName) -> bool: ...

    @abstractmethod
    async def may(self, session: Session, privilege: str, table: TableName) -> bool: ...

    @abstractmethod
    def grant(self, privileges: Sequence[str]) -> str:
        """These privileges, as the server's GRANT spells them."""

    @abstractmethod
    async def create(self, session: Session, spec: TableSpec) -> None: ...

    @abstractmethod
    def add_column(self, spec: TableSpec, shape: Shape, column: Column) -> str:
        """The statement that adds the column as a new table would have it."""

    async def alter(self, session: Session, statement: str) -> None:
        await session.execute(statement)

    async def partition_times(self, session: Session, table: TableName) -> list[int]:
        """In microseconds, the times of the partitions that the server has made by itself."""
        return []

    async def weakness(self, session: Session, shape: Shape) -> str | None:
        """Why a write that this table confirms may still be lost, with the remedy."""
        return None

    @abstractmethod
    async def remove_older(self, session: Session, shape: Shape, time: str, than: str) -> Removed:
        """One short step of removing the rows whose column `time` is before the ISO time `than`."""

    # Rows

    @abstractmethod
    def fastest_form(self, target: Target) -> Form: ...

    @abstractmethod
    async def insert(
        self, session: Session, target: Target, batch: Batch, locate: bool
    ) -> Inserted:
        """After an error the session can go on, unless its connection is gone."""

    @abstractmethod
    async def try_no_rows(self, session: Session, target: Target) -> None:
        """Insert nothing. If that raises, no row can be to blame."""

    @abstractmethod
    async def find(self, session: Session, target: Target, cells: Texts) -> set[int]:
        """The positions of the rows that the table has already."""

    @abstractmethod
    def classify(self, error: PostgresError, target: Target) -> Fault: ...

    # Single rows. A pin is the server's own text for one very row: its ctid, or its version.

    @abstractmethod
    async def compare_and_set(
        self, session: Session, spec: TableSpec, rows: Sequence[Revised], same: Sequence[str]
    ) -> list[Version] | None:
        """Write rows whose column `revision` has grown by 1, and give their versions.

        None means that another writer came first. `same` is the key, and what else never changes.
        """

    async def pin(
        self, session: Session, table: TableName, key: Sequence[Column], rows: Sequence[Key]
    ) -> dict[Key, str]:
        """Where rows cannot be locked: the pins of those that exist, by their primary key."""
        return {}

    @abstractmethod
    async def delete(
        self, session: Session, table: TableName, key: Sequence[Column], rows: Mapping[Key, str]
    ) -> list[Key]:
        """Each row has its pin, or no text. Give those that may still be there."""

    async def undeletable(
        self, session: Session, table: TableName, key: Sequence[Column], rows: Mapping[Key, str]
    ) -> list[Key]:
        """Those that a trial, which leaves no trace, fails to delete."""
        return []

    # Tables whose shape `is_heap`

    async def hold(self, session: Session, table: TableName) -> None:
        """Keep changes of the table's shape out until the commit."""
        return

    async def newest_rows(self, session: Session, table: TableName) -> str | None:
        """A condition that finds about the last rows without a scan, if there is one."""
        return None
