"""How much one route may have on its way to the database."""

from headrace.runtime.flow import ByteBudget
from headrace_harvester.hosts.busy import BusyRoutes

BATCH_WEIGHT = 4 * 2**20
LIGHTEST_BATCH = 2**19  # below it, the cost of a commit shows


class Budget(ByteBudget):
    def __init__(self, batches: int, busy: BusyRoutes) -> None:
        super().__init__("batches", batches * BATCH_WEIGHT)
        self._whole, self._busy = self.limit, busy

    @property
    def batch_weight(self) -> int:
        return min(max(self._busy.part_of(self._whole) // 2, LIGHTEST_BATCH), BATCH_WEIGHT)

    async def take(self, size: int) -> None:
        self.limit = self._busy.part_of(self._whole)
        await super().take(size)
