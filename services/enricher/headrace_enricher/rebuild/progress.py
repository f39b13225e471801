"""What `rebuild` shows: a line for each step, and how far a long one has come."""

import sys
import time

from headrace.cli.output import of_route
from headrace.redaction import printable
from headrace.runtime.lifecycle import Run

INTERVAL = 2.0


def say(line: str) -> None:
    print(printable(of_route(line)), flush=True)


class Steps:
    """A terminal has a bar. Anything else, such as a job's log, gets a line now and then."""

    def __init__(self, run: Run) -> None:
        self._step, self._said_at = "", 0.0
        if not sys.stderr.isatty():
            run.on_progress = self._show

    def begin(self, step: str) -> None:
        self._step, self._said_at = step, time.monotonic()
        say(step)

    def _show(self, done: float, total: float | None) -> None:
        if total and time.monotonic() - self._said_at >= INTERVAL:
            self._said_at = time.monotonic()
            say(f"{self._step}: {min(done / total, 1):.0%} ({done:,.0f} of {total:,.0f})")
