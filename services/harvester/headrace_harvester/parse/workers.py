"""A few processes that parse, so that the event loop stays free for reading and loading.

Not `ProcessPoolExecutor`: its workers outlive a parent that is killed. Ours end with their socket.
"""

import asyncio
import gc
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, Self, TypeVar, cast

from headrace.errors import TryAgain
from headrace.runtime.memory import keep_freed_buffers

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_LENGTH = 8
_SOCKET_BUFFER = 4 * 2**20


class _Worker:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            for end in (self._socket, theirs):
                with suppress(OSError):
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
            command = [sys.executable, "-P", "-m", __name__]
            self._process = subprocess.Popen(command, stdin=theirs.fileno())
        self._socket.setblocking(False)

    async def call(self, request: object) -> Any:
        loop, message = asyncio.get_running_loop(), pickle.dumps(request, pickle.HIGHEST_PROTOCOL)
        await loop.sock_sendall(self._socket, message)
        del message
        return pickle.loads(await self._receive(int.from_bytes(await self._receive(_LENGTH))))

    async def _receive(self, size: int) -> bytearray:
        message = bytearray(size)
        rest = memoryview(message)
        while rest:
            count = await asyncio.get_running_loop().sock_recv_into(self._socket, rest)
            if not count:
                raise ConnectionResetError
            rest = rest[count:]
        return message

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()


class Workers:
    def __init__(self, count: int) -> None:
        self._slots = asyncio.Semaphore(count)
        self._idle = [_Worker() for _ in range(count)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().end()

    async def call(
        self,
        function: Callable[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        async with self._slots:
            worker = self._idle.pop() if self._idle else _Worker()
            try:
                result = await worker.call((function, args, kwargs))
            except BaseException as error:
                worker.end()  # it may be in the middle of a message
                if isinstance(error, OSError):
                    raise TryAgain("a worker process ended while it was parsing") from None
                raise
            self._idle.append(worker)
        return cast(Result, result)


def _serve() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent still needs us for its drain
        signal.signal(number, signal.SIG_IGN)
    import headrace_harvester.parse.parsing  # noqa: F401  # while the parent is still connecting

    keep_freed_buffers()
    gc.freeze()
    gc.disable()  # a batch is millions of small objects, and collecting among them finds nothing
    parent = socket.socket(fileno=sys.stdin.fileno())
    with parent.makefile("rb") as requests, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            function, args, kwargs = pickle.load(requests)
            reply = pickle.dumps(function(*args, **kwargs), pickle.HIGHEST_PROTOCOL)
            parent.sendall(len(reply).to_bytes(_LENGTH))
            parent.sendall(reply)
            del args, reply
            gc.collect()


if __name__ == "__main__":
    _serve()
