"""Work in batches: several at once within a byte limit, and smaller ones when they prove large."""

import asyncio
import math
import traceback
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing
from typing import TypeVar

from headrace.runtime.flow import ByteBudget
from headrace.runtime.lifecycle import Run
from headrace_enricher.flow.errors import TooLarge
from headrace_enricher.metrics import reject

Item = TypeVar("Item")

# As JSON. Parsed, it takes about eight times as much.
BYTES_IN_FLIGHT = 4 * 2**20
# All routes together hold as much as this many would alone.
WHOLE_PORTIONS = 3
SMALLEST_PORTION = 1 / 16


def portion(run: Run, whole: int) -> int:
    """A route's part of a length or a size that a lone enricher has to itself.

    Routes divide the memory and don't queue for it, so one that is busy or stuck holds none of
    another's.
    """
    return math.ceil(whole * max(min(WHOLE_PORTIONS / run.process.at_once, 1), SMALLEST_PORTION))


def batches(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


async def overlap(
    source: AsyncGenerator[tuple[Item, int], None],
    work: Callable[[Item], Awaitable[None]],
    at_once: int,
    run: Run,
) -> bool:
    """Work on items, which come with their sizes, while the source fetches the next.

    Say whether that was all of them: the drain finishes only those that are under way.
    """
    budget = ByteBudget("batches", portion(run, BYTES_IN_FLIGHT))
    slots = asyncio.Semaphore(at_once)

    async def work_on(item: Item, size: int) -> None:
        try:
            await work(item)
        finally:
            budget.give_back(size)
            slots.release()

    async with aclosing(source), asyncio.TaskGroup() as tasks:
        async for item, size in source:
            await slots.acquire()
            await budget.take(size)
            if run.stopping.is_set():
                return False
            tasks.create_task(work_on(item, size))
    return True


async def in_halves(
    items: Sequence[Item],
    work: Callable[[Sequence[Item]], Awaitable[None]],
    name: Callable[[Item], str] = str,
) -> None:
    """Halve a batch until its replies fit. An item that is too large alone is rejected."""
    waiting = [items] if items else []
    while waiting:
        batch = waiting.pop()
        try:
            await work(batch)
        except (TooLarge, RecursionError) as error:
            # The error is part of a reference cycle, which would keep all that the try had read.
            traceback.clear_frames(error.__traceback__)
            if middle := len(batch) // 2:
                waiting += [batch[middle:], batch[:middle]]
            else:
                reject(name(batch[0]), "too_large", str(error))
