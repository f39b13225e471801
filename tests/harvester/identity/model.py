"""Seeded histories of a host's files, with the lines that a harvester must end up with.

A history keeps to what can be decided from outside. Each step takes a few seconds of the files'
time. A delete stands between two polls, since a delete and a look-alike together are just what a
rename looks like. A log that holds only its banner is not copied and truncated, since that is just
what a copy of a growing log looks like.
"""

import gzip
import os
import random
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

STYLES = {
    "counted": "{log}.{n}",
    "inserted": "{stem}.{n}.log",
    "dated": "{log}-2024{n:04}",
    "dated inside": "{stem}-2024-{n:04}.log",
}


@dataclass(eq=False)
class File:
    data: bytes
    modified: int
    is_packed: bool = False

    @property
    def raw(self):
        return gzip.compress(self.data, 1, mtime=0) if self.is_packed else self.data


@dataclass
class Log:
    name: str
    style: str
    copies: list = field(default_factory=list)  # their names, the newest first
    rotations: int = 0

    def copy_name(self, n):
        return STYLES[self.style].format(log=self.name, stem=self.name.removesuffix(".log"), n=n)


class World:
    """`files` and `links` are the host now. `written` counts each line under its log's label."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.files, self.links, self.written, self.steps = {}, {}, Counter(), []
        self.glob = chance.choice(["*", "*", "*.log"])
        self.now = 1_700_000_000
        self._numbers = iter(range(10**9))
        self._banner = [f"banner {n:04} of each log" for n in range(chance.choice([0, 2, 2, 30]))]
        self._is_polled = self._awaits_poll = False
        self._others = []
        styles = [s for s in STYLES if self.glob == "*" or s in ("counted", "dated")]
        self.logs = [Log(f"{name}.log", chance.choice(styles)) for name in ("a", "b", "c")]
        for log in self.logs:
            self._begin(log)

    @staticmethod
    def label(path):
        """What a log's name has in common with those of its rotated copies."""
        return path.rpartition("/")[2][0]

    def polled(self):
        self._is_polled, self._awaits_poll = True, False
        self.steps.append("poll")

    def step(self):
        actions = {
            self._append: 8,
            self._rename: 4,
            self._copy_and_truncate: 3,
            self._compress: 3,
            self._link: 1,
            self._delete: 1,
            self._look_alike: 2,
            self._move: 1,
        }
        [action] = self.chance.choices(list(actions), actions.values())
        log = self.chance.choice(self.logs)
        self.now += 3
        if not self._awaits_poll and action(log) is not False:
            self.steps.append(f"{action.__name__} {log.name}")
            self._is_polled = False

    def _write(self, name, lines):
        file = self.files.setdefault(name, File(b"", self.now))
        file.data += "".join(f"{line}\n" for line in lines).encode()
        file.modified = self.now
        self.written.update((self.label(name), line) for line in lines)

    def _fresh(self, count):
        return [f"line {next(self._numbers):07} {'x' * 60}" for _ in range(count)]

    def _begin(self, log):
        self._write(log.name, self._banner)

    def _append(self, log):
        self._write(log.name, self._fresh(self.chance.choice([1, 1, 5, 300, 1000])))

    def _make_room(self, log):
        log.rotations += 1
        if log.style.startswith("dated"):
            log.copies.insert(0, log.copy_name(log.rotations))
            return log.copies[0]
        for at, old in reversed(list(enumerate(log.copies))):
            log.copies[at] = log.copy_name(at + 2) + ".gz" * old.endswith(".gz")
            self.files[log.copies[at]] = self.files.pop(old)
        log.copies.insert(0, log.copy_name(1))
        return log.copies[0]

    def _rename(self, log):
        self.files[self._make_room(log)] = self.files.pop(log.name)
        self._begin(log)

    def _copy_and_truncate(self, log):
        self._write(log.name, self._fresh(1))
        file = self.files[log.name]
        self.files[self._make_room(log)] = File(file.data, self.now)
        file.data = b""
        self._begin(log)

    def _compress(self, log):
        plain = [at for at, name in enumerate(log.copies) if not name.endswith(".gz")]
        if not plain:
            return False
        file = self.files.pop(log.copies[plain[-1]])
        keeps_time = self.chance.random() < 0.5 or b"line" not in file.data
        log.copies[plain[-1]] += ".gz"
        modified = file.modified if keeps_time else self.now
        self.files[log.copies[plain[-1]]] = File(file.data, modified, is_packed=True)
        return True

    def _link(self, log):
        self.links[f"{log.name[0]}-current.log"] = log.name

    def _delete(self, log):
        if not self._is_polled or not (log.copies or self._others):
            return False
        names = log.copies if log.copies and self.chance.random() < 0.5 else self._others
        del self.files[(names or log.copies).pop()]
        self._awaits_poll = True
        return True

    def _look_alike(self, log):
        """Another file, with a log's bytes, or their start, or them and more, or their two ends."""
        lines = self.files[log.name].data.decode().splitlines()
        middle = len(lines) // 2
        lines = self.chance.choice(
            [
                lines,
                lines[:middle],
                lines + self._fresh(1),
                [*lines[:middle], *self._fresh(1), *lines[middle + 1 :]],
            ]
        )
        self._others.append(f"x-{next(self._numbers)}.log")
        self._write(self._others[-1], lines)

    def _move(self, _):
        if not self._others:
            return False
        name = self._others.pop(0)
        self._others.append(f"x{self.chance.choice('mnopq')}{name[1:]}")
        self.files[self._others[-1]] = self.files.pop(name)
        return True

    def write_to(self, root: Path):
        """Make the folder show this state. No harvester may look at it meanwhile."""
        for path in root.iterdir():
            path.unlink()
        for name, file in self.files.items():
            (root / name).write_bytes(file.raw)
            os.utime(root / name, (file.modified, file.modified))
        for name, target in self.links.items():
            (root / name).symlink_to(target)


def differences(world, loaded):
    """A few of the lines that were lost, and a few that were doubled or came under another log."""
    return list(world.written - loaded)[:3], list(loaded - world.written)[:3]
