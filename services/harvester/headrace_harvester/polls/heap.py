"""Gives the memory of a finished load back to the system."""

import asyncio
import ctypes

INTERVAL = 10.0


def trim_by_the_clock() -> None:
    """By itself glibc shrinks only the top of its heap, which one live buffer holds in place."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
        asyncio.get_running_loop().call_later(INTERVAL, trim_by_the_clock)
