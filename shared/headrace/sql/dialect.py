"""What the modules `postgres` and `crate` both offer, in words that hold for both servers."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

import asyncpg

from headrace.sql.batches import Batch, Form
from headrace.sql.schema import Shape, TableName, TableSpec, Target
from headrace.sql.session import Session
from headrace.sql.spelling import Texts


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


class Dialect(Protocol):
    async def inspect(self, session: Session, name: TableName) -> Shape | None: ...

    async def create(self, session: Session, spec: TableSpec) -> None: ...

    def fastest_form(self, target: Target) -> Form: ...

    async def insert(
        self, session: Session, target: Target, batch: Batch, locate: bool
    ) -> Inserted: ...

    async def find(self, session: Session, target: Target, cells: Texts) -> set[int]: ...

    def classify(self, error: asyncpg.PostgresError, target: Target) -> Fault: ...
