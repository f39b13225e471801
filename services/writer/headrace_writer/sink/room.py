"""The memory for batches, which all routes share. It is counted in full batches."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from headrace.runtime.flow import Turns
from headrace_writer.sink.batch import Batch

SPARE = 1  # a batch beside those that have a turn, for the ones that are stuck


class Room:
    """Routes take turns, so batches are few and full however many routes have a backlog.

    A batch that is stuck loses its turn, but keeps its memory. Later ones then get less, down to
    one small batch for each route, so that no route ever waits for another's table.
    """

    def __init__(self, routes: int) -> None:
        self.turns = Turns(1)
        self._batches: set[Batch] = set()
        self._routes = routes

    @asynccontextmanager
    async def turn_for(self, batch: Batch) -> AsyncIterator[None]:
        async with self.turns.turn():
            self._batches.add(batch)
            try:
                yield
            finally:
                self._batches.remove(batch)

    def allowance(self, batch: Batch, wanted: float, *, is_first: bool = True) -> float:
        """The fullness that this batch may reach. It is 0 if its route's others must end first."""
        free = self.turns.at_once + SPARE - sum(each.fullness for each in self._batches)
        # One message can overfill a batch many times, so even a lone route may have to wait.
        if not is_first and free < (SPARE if self._routes > 1 else 0):
            return 0
        return min(wanted, max(wanted / self._routes, batch.fullness + free / 2))
