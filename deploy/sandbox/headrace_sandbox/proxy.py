"""A TCP proxy that injects network faults between a client and a real server."""

import asyncio
import socket
import ssl
import struct
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from headrace_sandbox.loop_thread import LoopThread
from headrace_sandbox.ports import HOST, release_port, reserve_port

_CHUNK = 256 * 1024
_SLOW_CHUNK = 32 * 1024
_CHUNKS_IN_FLIGHT = 256  # enough that latency does not limit throughput
_LINGER_NONE = struct.pack("ii", 1, 0)  # makes a close send RST
_SECURE_SCHEMES = {"http": "https", "mqtt": "mqtts", "ws": "wss"}
_PLAIN_SCHEMES = {secure: plain for plain, secure in _SECURE_SCHEMES.items()}


@dataclass(eq=False)
class _Link:
    client: asyncio.StreamWriter
    server: asyncio.StreamWriter
    request_tail: bytes = b""
    cut_at_reply: bool = False

    def reset(self) -> None:
        for side in (self.client, self.server):
            if not side.is_closing():
                with suppress(OSError):
                    connection = side.get_extra_info("socket")
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _LINGER_NONE)
                side.transport.abort()


class Proxy:
    """Listens on `.port` from its creation, and forwards to `target`: a port or a server's URL.

    With `tls`, clients speak TLS to the proxy and the server sees plain text. With `server_tls`,
    the proxy speaks TLS to the server, so that `cut_after` can read the requests.
    """

    def __init__(
        self,
        target: int | str,
        *,
        latency: float = 0,
        bandwidth: float | None = None,
        tls: ssl.SSLContext | None = None,
        server_tls: ssl.SSLContext | None = None,
    ) -> None:
        self.bandwidth = bandwidth  # bytes a second each way on each link; may change at any time
        self.latency = latency  # seconds added to each round trip; may change at any time
        self.connections = 0  # accepted so far
        self.cuts = 0  # replies lost to `cut_after` so far
        self.port = reserve_port()
        if isinstance(target, int):
            self._target: tuple[str | None, int | None] = (HOST, target)
        else:
            self._target = (urlsplit(target).hostname, urlsplit(target).port)
        self._tls, self._server_tls = tls, server_tls
        self._links: set[_Link] = set()
        self._listener: asyncio.Server | None = None
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._cut_marker = b""
        self._cuts_wanted = 0
        self._requests_to_spare = 0
        self._thread = LoopThread()
        self.allow()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.refuse()
        self._thread.close()
        release_port(self.port)

    def url_for(self, server_url: str) -> str:
        """The same URL, through the proxy."""
        scheme, rest = server_url.split("://", 1)
        authority = urlsplit(server_url).netloc
        credentials, at, _ = authority.rpartition("@")
        if self._server_tls:
            scheme = _PLAIN_SCHEMES.get(scheme, scheme)
        if self._tls:
            scheme = _SECURE_SCHEMES.get(scheme, scheme)
        return f"{scheme}://{credentials}{at}{HOST}:{self.port}{rest.removeprefix(authority)}"

    @property
    def open_connections(self) -> int:
        return len(self._links)

    def refuse(self) -> None:
        """Act as a server that is down: reset open connections and refuse new ones."""
        self._thread.run(self._stop_listening())
        self.reset()

    def allow(self) -> None:
        self._thread.run(self._listen())

    def reset(self) -> None:
        """Reset every open connection. New ones work."""
        self._thread.run(self._reset_links())

    def stall(self) -> None:
        """Hold all bytes, on open and new connections alike, and close nothing."""
        self._thread.run(self._set_flowing(False))

    def resume(self) -> None:
        self._thread.run(self._set_flowing(True))

    def cut_after(self, marker: bytes, *, times: int = 1, skip: int = 0) -> None:
        """Let a request that holds `marker` reach the server, and reset in place of its reply.

        The first `skip` such requests pass unharmed. The marker must travel unencrypted.
        """
        self._cut_marker, self._requests_to_spare, self._cuts_wanted = marker, skip, times

    async def _listen(self) -> None:
        if self._listener is None:
            self._listener = await asyncio.start_server(
                self._serve, HOST, self.port, ssl=self._tls, limit=_CHUNK
            )

    async def _stop_listening(self) -> None:
        if self._listener is not None:
            self._listener.close()
            self._listener = None

    async def _reset_links(self) -> None:
        for link in self._links:
            link.reset()
        self._links.clear()

    async def _set_flowing(self, flowing: bool) -> None:
        if flowing:
            self._flowing.set()
        else:
            self._flowing.clear()

    async def _serve(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        self.connections += 1
        try:
            replies, server = await asyncio.open_connection(
                *self._target, ssl=self._server_tls, limit=_CHUNK
            )
        except (OSError, asyncio.CancelledError):
            client.transport.abort()
            return
        link = _Link(client, server)
        if self._listener is None:  # refused while the line above was connecting
            link.reset()
            return
        self._links.add(link)
        try:
            async with asyncio.TaskGroup() as tasks:
                for source, sink in ((requests, server), (replies, client)):
                    in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(_CHUNKS_IN_FLIGHT)
                    tasks.create_task(self._receive(link, source, sink, in_flight))
                    tasks.create_task(self._deliver(in_flight, sink))
        # Python 3.11 logs a connection handler that ends by cancellation as an error.
        except* (OSError, asyncio.CancelledError):
            link.reset()
        finally:
            self._links.discard(link)
            client.close()
            server.close()

    async def _receive(
        self,
        link: _Link,
        source: asyncio.StreamReader,
        sink: asyncio.StreamWriter,
        in_flight: asyncio.Queue[tuple[float, bytes]],
    ) -> None:
        while chunk := await source.read(_SLOW_CHUNK if self.bandwidth else _CHUNK):
            # Pacing the reads, not the writes, lets the sender feel the slow link.
            if bandwidth := self.bandwidth:
                await asyncio.sleep(len(chunk) / bandwidth)
            if sink is link.server:
                self._look_for_marker(link, chunk)
            elif link.cut_at_reply:
                self.cuts += 1
                raise ConnectionResetError
            await in_flight.put((time.monotonic() + self.latency / 2, chunk))
        await in_flight.put((0, b""))

    async def _deliver(
        self, in_flight: asyncio.Queue[tuple[float, bytes]], sink: asyncio.StreamWriter
    ) -> None:
        while True:
            due, chunk = await in_flight.get()
            if (wait := due - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            await self._flowing.wait()
            if not chunk:
                break
            sink.write(chunk)
            await sink.drain()
        if sink.can_write_eof():
            sink.write_eof()
        else:
            sink.close()

    def _look_for_marker(self, link: _Link, chunk: bytes) -> None:
        if not self._cuts_wanted or link.cut_at_reply:
            return
        seen = link.request_tail + chunk  # a marker may straddle two reads
        link.request_tail = seen[max(0, len(seen) - len(self._cut_marker) + 1) :]
        if self._cut_marker not in seen:
            return
        if self._requests_to_spare:
            self._requests_to_spare -= 1
        else:
            self._cuts_wanted -= 1
            link.cut_at_reply = True
