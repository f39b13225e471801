"""When the garbage collector runs, and when freed memory goes back to the system."""

import ctypes
import gc

INTERVAL = 30.0
TRIM_INTERVAL = 10.0
OBJECTS_BETWEEN_COLLECTIONS = 100_000
_USUAL_THRESHOLDS = gc.get_threshold()
KEPT_FREE = 16 * 2**20
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # glibc's numbers for them


def keep_freed_buffers() -> None:
    """glibc gives each large buffer back at once, and the next batch then faults it in again."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_TRIM_THRESHOLD, KEPT_FREE)
        set_option(_MMAP_THRESHOLD, KEPT_FREE)


def trim_by_the_clock() -> None:
    """By itself glibc shrinks only the top of its heap, which one live buffer holds in place."""
    import asyncio

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
        asyncio.get_running_loop().call_later(TRIM_INTERVAL, trim_by_the_clock)


def keep_one_heap() -> None:
    """glibc gives each thread a heap, and each keeps what it freed. Call it before threads."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_ARENA_MAX, 1)


def collect_seldom() -> None:
    """Imports make many objects and no garbage. Collecting among them is a sixth of the start."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)


def collect_by_the_count() -> None:
    """Call it once a pipeline's imports are done, where its libraries leave buffers in cycles."""
    gc.freeze()
    gc.set_threshold(*_USUAL_THRESHOLDS)


def collect_by_the_clock() -> None:
    """Call it once a pipeline's imports are done.

    A batch is many containers and no cycles, so collecting by their number wastes time. The
    cycles that a broken connection leaves are few, so by their number they would pile up.
    """
    import asyncio  # `--help` imports this module too

    loop = asyncio.get_running_loop()

    def collect() -> None:
        gc.collect()
        loop.call_later(INTERVAL, collect)

    gc.freeze()
    collect_seldom()
    loop.call_later(INTERVAL, collect)
