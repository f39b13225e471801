"""Runs a user's pattern over many texts, and gives up on any that it would never finish."""

import re
import signal
from collections.abc import Callable, Iterable
from typing import TypeVar

# Processor seconds, so that a busy machine rejects nothing. A text gets one to two ticks.
TICK = 0.25
# Each runaway halves the tick down to this, or a file full of them would hold a worker for hours.
SHORTEST_TICK = 0.005

Found = re.Match[str] | None
Result = TypeVar("Result")


class _Runaway(Exception):
    pass


def match_each(
    match: Callable[[str], Result], texts: Iterable[str]
) -> tuple[list[Result | None], list[int]]:
    """Give the matches, and the positions that ran out of time. Only the main thread may call."""
    found: list[Result | None] = []
    runaways: list[int] = []
    done_at_last_tick = -1

    def on_tick(*_: object) -> None:  # `re` lets signal handlers run while it backtracks
        nonlocal done_at_last_tick
        if len(found) == done_at_last_tick:
            raise _Runaway
        done_at_last_tick = len(found)

    matches, tick = map(match, texts), TICK
    signal.signal(signal.SIGVTALRM, on_tick)
    signal.setitimer(signal.ITIMER_VIRTUAL, TICK, TICK)
    try:
        while True:
            try:
                found.extend(matches)
                return found, runaways
            except _Runaway:
                runaways.append(len(found))
                found.append(None)
                tick = max(tick / 2, SHORTEST_TICK)
                signal.setitimer(signal.ITIMER_VIRTUAL, tick, tick)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
