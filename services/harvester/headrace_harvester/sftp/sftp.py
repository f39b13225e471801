"""One SFTP session, with a deadline on each request."""

import asyncio
import stat
import sys
from collections.abc import Awaitable, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple, TypeVar

import asyncssh

from headrace.errors import HeadraceError, describe
from headrace_harvester import metrics
from headrace_harvester.hosts.sources import Host
from headrace_harvester.sftp.login import Connection, HostAway, connect

Result = TypeVar("Result")

# Not "bad message": that is OpenSSH's answer for one file, on EINVAL or a name that is too long.
_LINK_ERRORS = (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection)
_LARGEST_REQUEST = 255 * 1024
LONGEST_LAG = 0.5  # seconds that one route's reads may keep another's requests waiting


class Unreadable(HeadraceError):
    """One file or folder cannot be read. The others go on."""


class Missing(Unreadable):
    pass


class Changed(HeadraceError):
    """A file was truncated or rewritten while we read it."""


class Stat(NamedTuple):
    size: int
    modified: int
    mode: int
    links: int = 1  # how many names it has


def _stat(attributes: asyncssh.SFTPAttrs) -> Stat:
    """The protocol makes each attribute optional."""
    mode = stat.S_IFMT(attributes.permissions or 0) or stat.S_IFREG
    if attributes.size is None and stat.S_ISREG(mode):
        raise Unreadable("the server does not tell its size")
    return Stat(attributes.size or 0, attributes.mtime or 0, mode)


def _listed(attributes: asyncssh.SFTPAttrs) -> Stat:
    """An entry that is listed without its size gets a request of its own, as a link does."""
    if attributes.size is None and not stat.S_ISDIR(attributes.permissions or 0):
        return Stat(0, 0, stat.S_IFLNK)
    return _stat(attributes)


def _with_links(found: Stat, long_name: bytes | str) -> Stat:
    """Version 3 of the protocol has the count only in the line that `ls -l` would print."""
    count = long_name[10:].split(None, 1)[:1]
    is_many = count and count[0] != b"1" and count[0].isdigit()
    return found._replace(links=int(count[0])) if is_many else found


class Sftp:
    """Paths are bytes, since one name that is not UTF-8 would fail a whole listing."""

    def __init__(
        self, connection: Connection, client: asyncssh.SFTPClient, host: Host, timeout: float
    ) -> None:
        self._connection = connection
        self._client = client
        self.host = host.name
        self.is_broken = self.is_shared = False
        self.lag = 0.0  # how long the last answer took
        self._timeout = timeout
        self._last_answer = 0.0
        self.block = min(client.limits.max_read_len, _LARGEST_REQUEST)

    async def entries(self, folder: bytes) -> list[tuple[bytes, Stat]]:
        async def read() -> list[tuple[bytes, Stat]]:
            found, loop = [], asyncio.get_running_loop()
            async for entry in self._client.scandir(folder):
                self._last_answer = loop.time()
                if isinstance(name := entry.filename, bytes):
                    found.append((name, _with_links(_listed(entry.attrs), entry.longname or b"")))
            return found

        entries = await self.request(read())
        if not entries:  # OpenSSH lists a folder that may be read, but not entered, as empty
            with suppress(Missing):
                await self.request(self._client.stat(folder.rstrip(b"/") + b"/."))
        return [entry for entry in entries if entry[0] not in (b".", b"..")]

    async def stat(self, path: bytes) -> Stat:
        attributes = await self.request(self._client.stat(path))
        if attributes.size is None and await self.read_link(path) is not None:
            raise Missing("is a link that leads to no file")  # as MINA answers for a loop
        return _stat(attributes)

    async def resolve(self, path: bytes) -> bytes:
        """The path without links. Some servers resolve none, and give it back as it is."""
        try:
            real = await self.request(self._client.realpath(path))
        except Unreadable:
            return path
        return real if isinstance(real, bytes) else path

    async def read_link(self, path: bytes) -> bytes | None:
        try:
            target = await self.request(self._client.readlink(path))
        except Unreadable:
            return None
        return target if isinstance(target, bytes) else None

    @property
    def host_key(self) -> str:
        key = self._connection.get_server_host_key()
        return key.get_fingerprint() if key else ""

    async def open(self, path: bytes) -> "Handle":
        # With blocks of its own, asyncssh fills a read past the end with NULs.
        return Handle(self, await self.request(self._client.open(path, "rb", block_size=0)))

    async def request(self, reply: Awaitable[Result]) -> Result:
        """The deadline is on the host's silence: on a slow link a reply waits behind others."""
        loop, limit = asyncio.get_running_loop(), asyncio.timeout(None)
        asked_at = loop.time()
        timers: list[asyncio.TimerHandle] = []
        timers.append(loop.call_later(self._timeout, self._watch, limit, timers))
        try:
            async with limit:
                result = await reply
        except (OSError, asyncssh.Error) as error:
            if not isinstance(error, asyncssh.SFTPError) or isinstance(error, _LINK_ERRORS):
                self.is_broken = True
                cause = TimeoutError() if limit.expired() else error  # which our abort raised
                raise HostAway(f"lost the link to {self.host}: {describe(cause)}") from None
            kind = Missing if isinstance(error, asyncssh.SFTPNoSuchFile) else Unreadable
            raise kind(error.reason) from None
        finally:
            timers.pop().cancel()
        self._last_answer = loop.time()
        self.lag = self._last_answer - asked_at
        return result

    def _watch(self, limit: asyncio.Timeout, timers: list[asyncio.TimerHandle]) -> None:
        """No closure: it would refer to itself, and keep each reply until the collector came."""
        loop = asyncio.get_running_loop()
        if (due := self._last_answer + self._timeout) > loop.time():
            timers[0] = loop.call_at(due, self._watch, limit, timers)
        else:
            limit.reschedule(loop.time())
            self._connection.abort()  # or a cancelled listing waits to close its handle


class Handle:
    """An open file. It stays the same file when its name changes."""

    def __init__(self, sftp: Sftp, file: asyncssh.SFTPClientFile) -> None:
        self._sftp = sftp
        self._file = file
        self._bytes_read = metrics.BYTES_READ.labels(sftp.host)  # of the route that opened it
        self.block = sftp.block

    @property
    def room(self) -> int:
        """How many more chunks to ask for early. Answers come in order, so others wait for them."""
        if not self._sftp.is_shared:
            return sys.maxsize
        return 1 if self._sftp.lag < LONGEST_LAG else -1

    async def stat(self) -> Stat:
        return _stat(await self._sftp.request(self._file.stat()))

    async def read(self, start: int, end: int) -> bytes:
        """Exactly these bytes, which `stat` has shown to exist."""
        if end - start <= self.block:
            return await self._read_block(start, end)
        starts = range(start, end, self.block)
        return b"".join(
            await together([self._read_block(at, min(at + self.block, end)) for at in starts])
        )

    async def close(self) -> None:
        with suppress(Unreadable):
            await self._sftp.request(self._file.close())

    async def _read_block(self, start: int, end: int) -> bytes:
        data = b""
        while (wanted := end - start - len(data)) > 0:
            more: bytes = await self._sftp.request(self._file.read(wanted, start + len(data)))
            if not more:
                raise Changed
            data += more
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
        async with asyncio.timeout(timeout):
            client = await connection.start_sftp_client(path_encoding=None)
    except (OSError, asyncssh.Error) as error:
        raise HostAway(f"{host.name} starts no SFTP session: {describe(error)}") from None
    return Sftp(connection, client, host, timeout)
