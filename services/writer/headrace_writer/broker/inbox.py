"""What the broker's side needs of the stage after it."""

from collections.abc import Callable, Sequence
from typing import Protocol

from headrace_writer.messages import Publish
from headrace_writer.standings import Changes, Standing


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

    async def append(
        self,
        messages: Sequence[Publish],
        receipt: bytes,
        standings: Sequence[Standing] = (),
        changes: Changes | None = None,
    ) -> None: ...

    def set_burst(self, is_on: bool) -> None:
        """While it is on, filling the inbox comes before emptying it."""

    async def forget_receipts(self) -> None: ...

    async def note_subscriptions(self, filters: list[str]) -> None: ...

    async def has_room(self) -> bool: ...


Send = Callable[[str, bytes], None]  # publishes a payload under a topic


class Follower(Protocol):
    """For a format whose messages depend on earlier ones. It stands before the inbox."""

    async def start_connection(self, send: Send, *, session_present: bool) -> None: ...

    async def append(
        self, messages: Sequence[Publish], wanted: Sequence[Publish], receipt: bytes
    ) -> None:
        """As the inbox's own, for those of the messages that are wanted."""


class SessionKeeper(Protocol):
    """Knows whose session this is."""

    @property
    def client_id(self) -> str: ...

    def note_connected(self, *, session_present: bool) -> None: ...

    def note_lost_spool(self) -> None: ...
