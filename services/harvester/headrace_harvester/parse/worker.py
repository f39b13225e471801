"""A parsing process: it answers calls on its standard input, and imports little, to start fast."""

import gc
import pickle
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from headrace.errors import Stop, describe
from headrace.runtime.memory import keep_freed_buffers

LENGTH = 8  # bytes before a reply, which give its size


def _reply(function: Callable[..., object], args: Any, kwargs: Any) -> bytes:
    try:
        return pickle.dumps(function(*args, **kwargs), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        traceback.print_exc()
        return pickle.dumps(Stop(f"parsing failed, with {type(error).__name__}: {describe(error)}"))


def _serve() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent still needs us for its drain
        signal.signal(number, signal.SIG_IGN)
    gc.disable()  # a batch is millions of small objects, and collecting among them finds nothing
    import headrace_harvester.parse.parsing  # noqa: F401  # while the parent is still connecting

    keep_freed_buffers()
    gc.freeze()
    parent = socket.socket(fileno=sys.stdin.fileno())
    with parent.makefile("rb") as requests, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            function, args, kwargs = pickle.load(requests)
            reply = _reply(function, args, kwargs)
            parent.sendall(len(reply).to_bytes(LENGTH))
            parent.sendall(reply)
            del args, reply
            gc.collect()


if __name__ == "__main__":
    _serve()
