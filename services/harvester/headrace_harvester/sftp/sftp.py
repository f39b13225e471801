"""One SFTP session: what may be asked of a host, and what its answers mean."""

import asyncio
import stat
import struct
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, suppress
from itertools import pairwise
from typing import TypeVar

import asyncssh

from headrace.errors import HeadraceError, describe
from headrace_harvester import metrics
from headrace_harvester.hosts.sources import Host
from headrace_harvester.sftp import packets
from headrace_harvester.sftp.channel import Channel, open_channel
from headrace_harvester.sftp.login import Connection, HostAway, connect
from headrace_harvester.sftp.packets import Entries, Stat, string

Result = TypeVar("Result")

_SAFE_REQUEST = 16 * 1024  # bytes, of a server that names no limit
_LARGEST_REQUEST = 255 * 1024
_REPEATED = 4096  # bytes at most, which two requests share
_AS_A_LINK = Stat(0, 0, stat.S_IFLNK)
LONGEST_LAG = 0.5  # seconds that one route's reads may keep another's requests waiting


class Unreadable(HeadraceError):
    """One file or folder cannot be read. The others go on."""


class Missing(Unreadable):
    pass


class Changed(HeadraceError):
    """A file was truncated or rewritten while we read it."""


def _decoded(read: Callable[[bytes], Result], body: bytes) -> Result:
    try:
        return read(body)
    except (struct.error, ValueError) as error:
        raise Unreadable(f"the server's answer is malformed: {error}") from None


def _sized(found: Stat) -> Stat:
    if not found.has_size and stat.S_ISREG(found.mode):
        raise Unreadable("the server does not tell its size")
    return found


class Sftp:
    """Paths are bytes, since one name that is not UTF-8 would fail a whole listing."""

    def __init__(self, connection: Connection, channel: Channel, host: Host) -> None:
        self._connection = connection
        self.channel = channel
        self.host = host.name
        self.is_shared = False
        self.block = _SAFE_REQUEST

    @property
    def is_broken(self) -> bool:
        return self.channel.failure is not None

    async def pages(self, folder: bytes) -> list[bytes]:
        """A folder's entries as the server sent them, for `entries` to read."""
        handle, pages = await self._open(packets.OPENDIR, string(folder)), []
        try:
            while page := await self.request(packets.READDIR, handle, packets.NAME):
                pages.append(page)
        finally:
            self.channel.ask(packets.CLOSE, handle)
        if not pages:  # OpenSSH lists a folder that may be read, but not entered, as empty
            with suppress(Missing):
                await self.request(packets.STAT, string(folder.rstrip(b"/") + b"/."), packets.ATTRS)
        return pages

    @staticmethod
    def entries(page: bytes) -> Entries:
        """An entry that is listed without its size gets a request of its own, as a link does."""
        return [
            (name, found if found.has_size or stat.S_ISDIR(found.mode) else _AS_A_LINK)
            for name, found in _decoded(packets.names_in, page)
            if name not in (b".", b"..")
        ]

    async def stat(self, path: bytes) -> Stat:
        found = await self.attributes(packets.STAT, string(path))
        if not found.has_size and await self.read_link(path) is not None:
            raise Missing("is a link that leads to no file")  # as MINA answers for a loop
        return _sized(found)

    async def resolve(self, path: bytes) -> bytes:
        """The path without links. Some servers resolve none, and give it back as it is."""
        return await self._name(packets.REALPATH, path) or path

    async def read_link(self, path: bytes) -> bytes | None:
        return await self._name(packets.READLINK, path)

    @property
    def host_key(self) -> str:
        key = self._connection.get_server_host_key()
        return key.get_fingerprint() if key else ""

    async def open(self, path: bytes) -> "Handle":
        return Handle(self, await self._open(packets.OPEN, string(path) + packets.FOR_READING))

    async def attributes(self, kind: int, subject: bytes) -> Stat:
        return _decoded(packets.stat_at, await self.request(kind, subject, packets.ATTRS))[0]

    async def request(self, kind: int, body: bytes, expected: int) -> bytes:
        """The reply, which is empty at the end of a file or folder.

        It raises `Unreadable` or `HostAway`, as all calls of a session and its handles do.
        """
        reply = await self.channel.ask(kind, body)
        if reply and reply[0] == expected:
            return reply[1]
        if reply:
            if reply[0] != packets.STATUS:
                raise Unreadable(f"the server's answer has the unexpected type {reply[0]}")
            code, reason = _decoded(packets.status_of, reply[1])
            if code == packets.EOF and kind in (packets.READ, packets.READDIR):
                return b""
            if code not in (packets.NO_CONNECTION, packets.CONNECTION_LOST):
                raise (Missing if code == packets.NO_SUCH_FILE else Unreadable)(reason)
            self.channel.fail(HostAway(reason))
        assert self.channel.failure
        raise HostAway(f"lost the link to {self.host}: {describe(self.channel.failure)}")

    async def learn_limits(self, extensions: bytes) -> None:
        with suppress(Unreadable):
            if _decoded(packets.extensions_in, extensions).get(packets.LIMITS) == b"1":
                asking = packets.EXTENDED, string(packets.LIMITS), packets.EXTENDED_REPLY
                [limit] = _decoded(packets.LIMITS_REPLY.unpack_from, await self.request(*asking))
                self.block = min(limit or _SAFE_REQUEST, _LARGEST_REQUEST)

    async def _open(self, kind: int, body: bytes) -> bytes:
        """The handle, in the form in which requests name it."""
        reply = await self.request(kind, body, packets.HANDLE)
        return reply[: _decoded(packets.string_at, reply)[1]]

    async def _name(self, kind: int, path: bytes) -> bytes | None:
        with suppress(Unreadable):
            reply = await self.request(kind, string(path), packets.NAME)
            return _decoded(packets.string_at, reply[packets.UINT32.size :])[0]
        return None


class Handle:
    """An open file. It stays the same file when its name changes."""

    def __init__(self, sftp: Sftp, handle: bytes) -> None:
        self._sftp = sftp
        self._handle = handle
        self._bytes_read = metrics.BYTES_READ.labels(sftp.host)  # of the route that opened it

    @property
    def room(self) -> int:
        """How many more chunks to ask for early. Answers come in order, so others wait for them."""
        if not self._sftp.is_shared:
            return sys.maxsize
        return 1 if self._sftp.channel.lag < LONGEST_LAG else -1

    async def stat(self) -> Stat:
        return _sized(await self._sftp.attributes(packets.FSTAT, self._handle))

    async def read(self, start: int, end: int) -> bytes:
        """Exactly these bytes, which `stat` has shown to exist.

        A rewrite may come between two requests, which a server may also serve in any order. So each
        repeats the end of the one before it, and they have to agree.
        """
        block = self._sftp.block
        if end - start <= block:
            return await self._read_block(start, end)
        repeated = min(block // 16, _REPEATED)
        starts = range(start, end - repeated, block - repeated)
        blocks = await together([self._read_block(at, min(at + block, end)) for at in starts])
        if not all(before.endswith(each[:repeated]) for before, each in pairwise(blocks)):
            raise Changed
        return b"".join([blocks[0], *(memoryview(each)[repeated:] for each in blocks[1:])])

    async def close(self) -> None:
        """Nothing depends on the answer, so it does not wait for that."""
        self._sftp.channel.ask(packets.CLOSE, self._handle)

    async def _read_block(self, start: int, end: int) -> bytes:
        """A truncation cuts a read short, and the rest would be the next generation's. A server
        may also just send less, so the request for the rest repeats bytes that have to agree.
        """
        data = b""
        while len(data) < end - start:
            repeated = min(len(data) // 2, _REPEATED)
            at = start + len(data) - repeated
            body = self._handle + packets.RANGE.pack(at, end - at)
            reply = await self._sftp.request(packets.READ, body, packets.DATA)
            more = reply and _decoded(packets.string_at, reply)[0][: end - at]
            if len(more) <= repeated or not data.endswith(more[:repeated]):
                raise Changed
            data += more[repeated:]
        self._bytes_read.inc(len(data))
        return data


async def together(requests: Sequence[Awaitable[Result]]) -> list[Result]:
    """Wait for all of them even if one fails, so that none is left without an owner."""
    results = await asyncio.gather(*requests, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results  # type: ignore[return-value]


async def start_session(host: Host, timeout: float, cleanup: ExitStack) -> Sftp:
    connection = await connect(host, timeout, cleanup)
    try:
        channel, extensions = await open_channel(connection, timeout)
    except (OSError, asyncssh.Error, HostAway) as error:
        raise HostAway(f"{host.name} starts no SFTP session: {describe(error)}") from None
    sftp = Sftp(connection, channel, host)
    await sftp.learn_limits(extensions)
    return sftp
