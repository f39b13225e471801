"""The file `<spool>.lock`, which one writer holds at a time. Every call may block."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from headrace.errors import Stop

LOCK_PATIENCE = 1.0  # for a `check` or another writer that is only looking


@contextmanager
def looking(path: Path) -> Iterator[bool]:
    """Keep writers out meanwhile, and say whether there was none."""
    with ExitStack() as stack:
        is_free = True
        try:
            lock = stack.enter_context(Path(f"{path}.lock").open("rb"))
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            pass
        except BlockingIOError:
            is_free = False
        yield is_free


def own(path: Path) -> int:
    """Lock the spool until the descriptor is closed."""
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        lock = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR, 0o600)
        _lock_patiently(lock)
    except BlockingIOError:
        raise Stop(
            f"another writer with the same client id is using the spool {path}: "
            "stop it, or give each its own WRITER_MQTT_CLIENT_ID"
        ) from None
    except OSError as error:
        raise Stop(
            f"cannot keep a spool in {path.parent} ({error.strerror}): change WRITER_STATE_DIR"
        ) from None
    return lock


def _lock_patiently(lock: int) -> None:
    give_up = time.monotonic() + LOCK_PATIENCE
    while time.monotonic() < give_up:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
    os.close(lock)
    raise BlockingIOError
