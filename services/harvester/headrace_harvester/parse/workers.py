"""A few processes that parse, so that the event loop stays free for reading and loading.

Not `ProcessPoolExecutor`: its workers outlive a parent that is killed. Ours end with their socket.
"""

import asyncio
import pickle
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Any, ParamSpec, Self, TypeVar, cast

from headrace.errors import Stop, describe
from headrace.runtime.flow import Turns
from headrace.runtime.lifecycle import Process
from headrace.runtime.logs import log
from headrace.runtime.retries import back_off
from headrace.runtime.series import current_route
from headrace_harvester.parse.worker import LENGTH

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

WORKER = f"{__package__}.worker"
MOST_DEATHS = 5  # over one piece of work
PATIENCE = 3.0  # seconds, after which a call no longer keeps other routes waiting
LONGEST_IDLE = 60.0  # seconds, after which a worker is ended for its memory, until there is work
_SOCKET_BUFFER = 4 * 2**20


class _Worker:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            for end in (self._socket, theirs):
                with suppress(OSError):
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
            command = [sys.executable, "-P", "-m", WORKER]
            self._process = subprocess.Popen(command, stdin=theirs.fileno())
        self._socket.setblocking(False)
        self.idle_since = time.monotonic()

    async def call(self, request: object) -> Any:
        loop, message = asyncio.get_running_loop(), pickle.dumps(request, pickle.HIGHEST_PROTOCOL)
        await loop.sock_sendall(self._socket, message)
        del message
        return pickle.loads(await self._receive(int.from_bytes(await self._receive(LENGTH))))

    async def _receive(self, size: int) -> bytearray:
        message = bytearray(size)
        rest = memoryview(message)
        while rest:
            count = await asyncio.get_running_loop().sock_recv_into(self._socket, rest)
            if not count:
                raise ConnectionResetError
            rest = rest[count:]
        return message

    def end(self) -> str:
        """Also says how it ended."""
        self._process.kill()
        code = self._process.wait()
        self._socket.close()
        return f"was ended by signal {-code}" if code < 0 else f"exited with {code}"


class Workers:
    """The routes of a process take turns at them."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._idle = [_Worker() for _ in range(count)]
        self._calls: set[asyncio.Task[Any]] = set()
        self._of_route = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(count))
        # A pattern that backtracks can take minutes over a batch. A spare then serves the others.
        self._with_spare = asyncio.Semaphore(count + 1)
        self._turns = Turns(count, PATIENCE)
        self._end_unused()

    @classmethod
    def of(cls, process: Process, count: int) -> Self:
        def start() -> Any:
            process.cleanup.push_async_callback((workers := cls(count)).aclose)
            return workers

        return cast(Self, process.shared(Workers, start))

    async def aclose(self) -> None:
        self._timer.cancel()
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
        while self._idle:
            self._idle.pop().end()

    async def call(
        self,
        function: Callable[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """It waits for a free worker, and replaces one that dies, as when memory is short.

        It raises only `Stop`: any other error would be taken for the database's.
        """
        async with AsyncExitStack() as turn:
            for limit in (self._of_route[current_route()], self._with_spare, self._turns.turn()):
                await turn.enter_async_context(limit)
            call = asyncio.create_task(self._call((function, args, kwargs), turn.pop_all()))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        # To break off would cost the worker, each time that a route fails at its table.
        if isinstance(result := await asyncio.shield(call), Stop):
            raise result
        return cast(Result, result)

    async def _call(self, request: object, turn: AsyncExitStack) -> object:
        async with turn:
            for failures in range(1, MOST_DEATHS + 1):
                worker = self._idle.pop() if self._idle and failures == 1 else None
                try:
                    worker = worker or _Worker()
                    result = await worker.call(request)
                except BaseException as error:
                    # It may be in the middle of a message.
                    why = worker.end() if worker else f"could not start: {describe(error)}"
                    if not isinstance(error, OSError):
                        raise
                    log.warning("a parsing worker is replaced", why=why)
                    await asyncio.sleep(back_off(failures))
                    continue
                worker.idle_since = time.monotonic()
                self._idle.append(worker)
                if len(self._idle) > self._count:
                    self._idle.pop().end()
                return result
        return Stop(
            f"{MOST_DEATHS} parsing workers in a row failed, and the last {why}: "
            "give the harvester more memory, or lower WORKERS or MAX_RECORD"
        )

    def _end_unused(self) -> None:
        while self._idle and time.monotonic() - self._idle[0].idle_since > LONGEST_IDLE:
            self._idle.pop(0).end()
        self._timer = asyncio.get_running_loop().call_later(LONGEST_IDLE / 4, self._end_unused)
