"""A concern about something that has happened, and that no remedy will undo."""

import asyncio

from headrace.runtime.lifecycle import Concern, Run

SHOWN_FOR = 15 * 60  # seconds: long enough for an alert, and then the writer is ready again


class Incident:
    def __init__(self, run: Run, concern: Concern) -> None:
        self._run = run
        self._concern: Concern = concern
        self._ending: asyncio.TimerHandle | None = None

    def report(self, message: str) -> None:
        self._run.set_concern(self._concern, message)
        if self._ending:
            self._ending.cancel()
        loop = asyncio.get_running_loop()
        self._ending = loop.call_later(SHOWN_FOR, self._run.set_concern, self._concern, None)
