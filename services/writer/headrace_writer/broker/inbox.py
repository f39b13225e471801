"""What the broker's side needs of the stage after it."""

from collections.abc import Sequence
from typing import Protocol

from headrace_writer.messages import Publish


class Inbox(Protocol):
    """A write is durable when it returns. It may raise `DiskTrouble`, and then wrote nothing."""

    messages: int

    @property
    def is_full(self) -> bool: ...

    @property
    def subscriptions(self) -> list[str]: ...

    @property
    def receipts(self) -> Sequence[bytes]:
        """Those of the latest appends, oldest first."""

    async def append(self, messages: Sequence[Publish], receipt: bytes) -> None: ...

    async def forget_receipts(self) -> None: ...

    async def note_subscriptions(self, filters: list[str]) -> None: ...

    async def has_room(self) -> bool: ...


class SessionKeeper(Protocol):
    """Knows whose session this is."""

    @property
    def client_id(self) -> str: ...

    def note_connected(self, *, session_present: bool) -> None: ...

    def note_lost_spool(self) -> None: ...
