"""Carries requests over an SSH channel, and gives each its reply. The deadline is kept here."""

import asyncio
from contextlib import suppress

import asyncssh

from headrace.errors import describe
from headrace_harvester.sftp.login import Connection, HostAway
from headrace_harvester.sftp.packets import HEADER, INIT, PROTOCOL_VERSION, VERSION

LARGEST_REPLY = 4 * 2**20
_TYPE_AND_NUMBER = 5  # bytes

Reply = tuple[int, bytes]  # its type, and what follows its number


class Channel(asyncssh.SSHClientSession[bytes]):
    """The requests of one turn of the event loop leave together, since each SSH packet is dear."""

    def __init__(self, connection: Connection, timeout: float) -> None:
        self.timeout = timeout
        self.failure: BaseException | None = None
        self.lag = 0.0  # how long the last answer took
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        # The first packet has the version where all others have their number.
        self._number = PROTOCOL_VERSION
        self._asked: dict[int, tuple[asyncio.Future[Reply | None], float]] = {}
        self._unsent: list[bytes] = []
        self._received: list[bytes] = []
        self._lacking = HEADER.size  # bytes, before what is received is worth a look
        self._silent_since = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def ask(self, kind: int, body: bytes) -> asyncio.Future[Reply | None]:
        """The reply is None once there is a `failure`. It need not be awaited."""
        reply: asyncio.Future[Reply | None] = self._loop.create_future()
        if self.failure:
            reply.set_result(None)
            return reply
        now = self._loop.time()
        if not self._asked:
            self._silent_since = now
            self._timer = self._timer or self._loop.call_at(now + self.timeout, self._watch)
        if not self._unsent:
            self._loop.call_soon(self._send)
        self._unsent += HEADER.pack(len(body) + _TYPE_AND_NUMBER, kind, self._number), body
        self._asked[self._number] = reply, now
        self._number = (self._number + 1) % 2**32
        return reply

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self._channel = chan

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        if datatype or self.failure:  # the first is the server's standard error
            return
        self._received.append(data)
        self._lacking -= len(data)
        if self._lacking > 0:
            return
        data, at = b"".join(self._received), 0
        while (end := at + HEADER.size) <= len(data):
            length, kind, number = HEADER.unpack_from(data, at)
            if number not in self._asked or not _TYPE_AND_NUMBER <= length <= LARGEST_REPLY:
                self.fail(HostAway("its answer is not in SFTP version 3"))
                return
            if (end := end + length - _TYPE_AND_NUMBER) > len(data):
                break
            reply, asked_at = self._asked.pop(number)
            self._silent_since = self._loop.time()
            self.lag = self._silent_since - asked_at
            if not reply.cancelled():
                reply.set_result((kind, data[at + HEADER.size : end]))
            at = end
        self._received, self._lacking = [data[at:]], end - len(data)

    def eof_received(self) -> bool:
        self.connection_lost(None)
        return False

    def connection_lost(self, exc: Exception | None) -> None:
        self.fail(exc or HostAway("Connection closed"))

    def fail(self, cause: BaseException) -> None:
        """Ends the connection, and answers all who wait."""
        self.failure = self.failure or cause
        self._connection.abort()
        if self._timer:
            self._timer.cancel()
        asked, self._asked = self._asked, {}
        for reply, _ in asked.values():
            if not reply.cancelled():
                reply.set_result(None)

    def _send(self) -> None:
        unsent, self._unsent = self._unsent, []
        with suppress(BrokenPipeError):  # `connection_lost` follows, with the cause
            self._channel.write(b"".join(unsent))

    def _watch(self) -> None:
        """The deadline is on the host's silence: on a slow link a reply waits behind others."""
        self._timer, due = None, self._silent_since + self.timeout
        if self._asked and due > self._loop.time():
            self._timer = self._loop.call_at(due, self._watch)
        elif self._asked:
            self.fail(TimeoutError())


async def open_channel(connection: Connection, timeout: float) -> tuple[Channel, bytes]:
    """Also gives the server's extensions. It raises `OSError`, `HostAway` or asyncssh's errors."""
    channel = Channel(connection, timeout)
    async with asyncio.timeout(timeout):
        await connection.create_session(lambda: channel, subsystem="sftp", encoding=None)
    reply = await channel.ask(INIT, b"")
    if not reply or reply[0] != VERSION:
        raise HostAway(describe(channel.failure) if channel.failure else "it names no version")
    return channel, reply[1]
