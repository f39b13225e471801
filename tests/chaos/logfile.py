"""An application's log, and the ways in which it is rotated.

No rotation here destroys a line. Copy and truncate loses what is written between its two steps,
so the application waits for both, and old generations are never removed.
"""

import asyncio
import shutil
from datetime import UTC, datetime, timedelta

from tests.harvester.support import COMPRESSIONS

START = datetime(2024, 3, 1, tzinfo=UTC)
RECORD_START = r"\d{4}-|core dumped"
TRACE = ("\n\tat Order.price(Order.java:41)", "\nCaused by: größe", "\n2024 rows were read", "\n")


def record(number, detail):
    """Its bytes, and the values that its row must have."""
    moment, took = START + timedelta(seconds=number), number % 1000 / 8
    head = f"{moment.isoformat()} INFO [worker-1] seq={number} op=order.price took={took}ms"
    return f"{head} {detail}\n".encode(), (moment, took, detail)


class LogFile:
    """`rows` and `rejects` have all that was written.

    `banner` opens each generation alike. With `traces`, some records have several lines.
    """

    def __init__(self, path, chance, *, banner, traces):
        self._traces = traces
        self.rows, self.rejects = [], []
        self.writing = asyncio.Lock()
        self._path, self._chance, self._banner = path, chance, banner
        self._number = self._numbered = self._dated = 0
        self._file = path.open("ab", buffering=0)
        self._begin()
        self.write()

    def close(self):
        self._file.close()

    def write(self):
        line, copies = self._next_line()
        self._file.write(line * copies)

    async def half_a_line(self, seconds):
        async with self.writing:
            line, copies = self._next_line()
            cut = self._chance.randrange(1, len(line))
            self._file.write(line[:cut])
            await asyncio.sleep(seconds)
            self._file.write((line * copies)[cut:])
        return True

    async def rename(self, seconds):
        """The application goes on writing to the old file until it is told to reopen."""
        self._path.rename(self._make_room())
        await asyncio.sleep(seconds / 2)
        await self._reopen(0)
        return True

    async def rename_and_compress(self, name, seconds):
        older = self._path.rename(self._make_room())
        await self._reopen(seconds / 4)
        await compress(older, seconds / 2, name)
        return True

    async def date_suffix(self, seconds):
        self._dated += 1
        self._path.rename(f"{self._path}-{START + timedelta(days=self._dated):%Y%m%d}")
        await self._reopen(seconds / 4)
        return True

    async def copy_and_truncate(self, seconds):
        async with self.writing:
            shutil.copyfile(self._path, self._make_room())
            await asyncio.sleep(seconds / 4)
            self._file.truncate(0)
            self._begin()
            self.write()
        return True

    async def copy_truncate_and_gzip(self, seconds):
        await self.copy_and_truncate(seconds)
        await compress(self._older(1), seconds / 2, "gzip")
        return True

    async def _reopen(self, idle):
        async with self.writing:
            self._file.close()
            self._file = self._path.open("ab", buffering=0)
            self._begin()
            await asyncio.sleep(idle)
            self.write()  # no reader could tell a generation of the banner alone from a copy

    def _begin(self):
        self._offset = 0
        if self._banner:
            self._file.write(self._good_line(0, "started " * 40))

    def _next_line(self):
        """A line, and how many times to write it: real logs repeat themselves."""
        self._number += 1
        luck = self._chance.random()
        if luck < 0.02:
            text = f"core dumped in {self._path.parent.name} at {self._number}"
            self.rejects.append(text)
            self._offset += len(line := self._wrapped(f"{text}\n".encode()))
            return line, 1
        detail = "größe " * self._chance.randrange(1, 30) + "end"
        if self._traces and self._chance.random() < 0.3:
            detail += "".join(self._chance.choices(TRACE, k=self._chance.randint(1, 9))) + "\n\t..."
        lines = [self._good_line(self._number, detail) for _ in range(2 if luck > 0.97 else 1)]
        return lines[0], len(lines)

    def _good_line(self, number, detail):
        line, value = record(number, detail)
        self.rows.append(((str(self._path), number, self._offset), value))
        self._offset += len(line := self._wrapped(line))
        return line

    def _wrapped(self, line):
        return line

    def _make_room(self):
        for generation in range(self._numbered, 0, -1):
            for ending in ("", ".gz", ".zst"):
                if (path := self._older(generation, ending)).exists():
                    path.rename(self._older(generation + 1, ending))
        self._numbered += 1
        return self._older(1)

    def _older(self, generation, ending=""):
        return self._path.with_name(f"{self._path.name}.{generation}{ending}")


async def compress(path, seconds, name):
    """The half-written archive is in plain sight for a while, and the original goes last."""
    packed = COMPRESSIONS[name].compress(path.read_bytes())
    with path.with_name(path.name + COMPRESSIONS[name].ending).open("wb", buffering=0) as archive:
        archive.write(packed[: len(packed) // 2])
        await asyncio.sleep(seconds)
        archive.write(packed[len(packed) // 2 :])
    path.unlink()
