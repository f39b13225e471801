"""A commit, by the marks that let a server say later whether it has it."""

from dataclasses import dataclass
from enum import Enum, auto

from headrace.errors import TryAgain, describe


@dataclass(frozen=True)
class History:
    """One life of one server. Within it, a transaction's number is never used twice."""

    cluster: str
    started: float
    recovered_to: int  # the end of the log that it replayed, or 0 after a clean start


@dataclass(frozen=True)
class Commit:
    history: History
    transaction: int
    position: int  # in the log, between the transaction's rows and its commit record
    time: float


class Fate(Enum):
    COMMITTED = auto()
    PENDING = auto()  # it may still commit, as while it waits for a synchronous standby
    ABSENT = auto()
    UNKNOWN = auto()


class CommitInDoubt(TryAgain):
    """COMMIT was sent and not answered. Ask for its fate before the work is done again."""

    def __init__(self, commit: Commit, cause: Exception) -> None:
        super().__init__(f"a commit was not confirmed: {describe(cause)}")
        self.commit = commit
