"""How many rows go in one statement. A statement that is too large would fail for ever."""

import math

MOST_ROWS = 2**20
SHRINK, GROW = 4, 16
SHORTEST_LIMIT = 0.05  # in seconds; a connection that ends sooner was dead already
RELAX = 1.02  # a time limit may be lifted, so it is slowly unlearnt


class Pace:
    """It shrinks when a statement is cut short, and grows while one takes under half its time."""

    def __init__(self) -> None:
        self.rows = MOST_ROWS
        self.time_limit = math.inf
        self._last_cut = math.inf

    def was_cut(self, rows: int, seconds: float) -> None:
        self.rows = max(min(rows, self.rows) // SHRINK, 1)
        # A broken link looks like a server's time limit, but only the limit is the same twice.
        if seconds >= SHORTEST_LIMIT and math.isclose(seconds, self._last_cut, rel_tol=0.3):
            self.time_limit = min(seconds, self._last_cut)
        self._last_cut = seconds

    def succeeded(self, rows: int, seconds: float, deadline: float) -> None:
        self.time_limit = min(self.time_limit * RELAX, deadline)
        fitting = rows * self.time_limit / 2 / max(seconds, 1e-6)
        self.rows = max(self.rows, int(min(fitting, rows * GROW, MOST_ROWS)))
