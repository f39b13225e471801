"""Files that share much of their content, or all of it. Each is a file of its own, and stays."""

import asyncio
from datetime import timedelta

from tests.chaos.logfile import START, record
from tests.chaos.schedule import Fault

GLOBS = ("alike/*.log", "alike/*/count.log")
LONG = 100  # records of 1 KB


class LookAlikes:
    """`rows` has all that was written, each under its file's path."""

    def __init__(self, root):
        self.rows = []
        self._folder = root / "alike"
        self._folder.mkdir()
        self._number = 0

    def faults(self, name):
        kinds = {
            "files that differ only in the middle": self._differ_in_the_middle,
            "files that are equal": self._equal,
            "file that starts with another": self._start_alike,
        }
        return [Fault(kind, name, inject) for kind, inject in kinds.items()]

    async def _differ_in_the_middle(self, seconds):
        for _ in range(2):
            details = [f"{'price ' * 155}0000"] * LONG
            details[self._next() % 5 + 36] = f"{'price ' * 155}{self._number:04}"
            self._append(f"prices-{self._number:04}.log", 0, details)
            await asyncio.sleep(seconds / 4)
        return True

    async def _equal(self, seconds):
        for _ in range(2):
            day = START + timedelta(days=self._next())
            self._append(f"line{self._number}/count.log", 0, ["counted"] * 3)
            self._append(f"backup-{day:%Y-%m-%d}.log", 0, ["backup done"] * 3)
            await asyncio.sleep(seconds / 4)
        return True

    async def _start_alike(self, seconds):
        names = [f"job-{self._next()}{letter}.log" for letter in "ab"]
        for name in names:
            self._append(name, 0, ["job began"] * 5)
            await asyncio.sleep(seconds / 4)
        for name in reversed(names):
            self._append(name, 5, [f"in {name}"] * 5)
            await asyncio.sleep(seconds / 4)
        return True

    def _next(self):
        self._number += 1
        return self._number

    def _append(self, name, first, details):
        path = self._folder / name
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            for number, detail in enumerate(details, first):
                line, value = record(number, detail)
                self.rows.append(((str(path), number, file.tell()), value))
                file.write(line)
