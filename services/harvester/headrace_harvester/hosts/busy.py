"""How the routes of a process divide its memory.

No route ever waits for what another holds, since that one may be stuck on a locked table or a
silent host. Instead each has limits of its own, which shrink as more routes are at work.
"""

import math

WHOLE_PARTS = 2  # so many routes may each have all that a lone one has


class BusyRoutes:
    def __init__(self) -> None:
        self.count = 0  # of the routes that have a poll under way

    def part_of(self, whole: int) -> int:
        """What one route may use now, of what it could use alone. It is at least 1."""
        return math.ceil(whole * WHOLE_PARTS / max(self.count, WHOLE_PARTS))
