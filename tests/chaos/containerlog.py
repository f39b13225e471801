"""A container's log as Docker writes it: lines in parts, on two streams, rotated at any entry."""

import asyncio
import random

from tests.chaos.logfile import LogFile, compress, record
from tests.harvester.containers import entry

PART = 16 * 1024


class ContainerLog(LogFile):
    async def rotate_between_parts(self, seconds):
        """A record of the other stream comes between the parts too."""
        async with self.writing:
            self._number += 1
            line, value = record(self._number, "long " * (PART // 4) + "end")
            first, *rest = _entries(line, "stdout", PART)
            self.rows.append(((str(self._path), self._number, self._offset), value))
            self._file.write(first)
            await asyncio.sleep(seconds / 4)
            older = self._path.rename(self._make_room())
            self._file.close()
            self._file, self._offset = self._path.open("ab", buffering=0), 0
            self._number += 1
            line, value = record(self._number, "meanwhile")
            self.rows.append(((str(self._path), self._number, 0), value))
            self._offset = self._file.write(b"".join([*_entries(line, "stderr", PART), *rest]))
        if self._chance.random() < 0.5:
            await compress(older, seconds / 2, "gzip")
        return True

    def _wrapped(self, line):
        chance = random.Random(line)  # a line that is repeated has the same bytes
        stream, size = chance.choice(["stdout", "stderr"]), chance.choice([50, PART, PART])
        return b"".join(_entries(line, stream, size))


def _entries(record, stream, size):
    for line in record.decode().split("\n")[:-1]:
        for start in range(0, len(line) + 1, size):
            is_part = start + size <= len(line)
            yield entry("docker", line[start : start + size], stream, is_part=is_part)
