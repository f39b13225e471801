"""Seeded histories of a host's files, with the lines that a harvester must end up with.

A history keeps to what can be decided from outside. Each step takes a few seconds of the files'
time. A delete stands between two polls, since a delete and a look-alike together are just what a
rename looks like. A log that holds only its banner is not copied and truncated, since that is just
what a copy of a growing log looks like.

An action that takes several system calls yields between them, where a harvester may look.
"""

import gzip
import os
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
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
    share: float = 1  # of a packed file that is written yet

    @property
    def raw(self):
        if not self.is_packed:
            return self.data
        return (packed := _packed(self.data))[: int(len(packed) * self.share)]


@lru_cache(64)
def _packed(data):
    return gzip.compress(data, 1, mtime=0)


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

    def __init__(self, seed, logs="abc"):
        self.chance = chance = random.Random(seed)
        self.files, self.links, self.written, self.steps = {}, {}, Counter(), []
        self.glob = chance.choice(["*", "*", "*.log"])
        self.now, self.pace = 1_700_000_000, 3
        self.is_busy = False  # the program does not wait for a copy to end
        self.is_loaded = lambda _: False
        self.bare = Counter()  # the lines of generations that held nothing but the banner
        self.at_risk = Counter()  # those written between a copy and its truncation
        self._numbers = iter(range(10**9))
        self._banner = [f"banner {n:04} of each log" for n in range(chance.choice([0, 2, 2, 30]))]
        self._is_polled = self._awaits_poll = False
        self._others = []
        styles = [s for s in STYLES if self.glob == "*" or s in ("counted", "dated")]
        self.logs = [Log(f"{name}.log", chance.choice(styles)) for name in logs]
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
        for _ in self.calls():
            pass

    def calls(self, *, only_rotation=False):
        """One action, a system call at a time."""
        actions = {self._append: 8, self._rename: 4, self._copy_and_truncate: 3, self._compress: 3}
        if only_rotation:
            actions[self._expire] = 1
        else:
            actions |= {self._link: 1, self._delete: 1, self._look_alike: 2, self._move: 1}
        [action] = self.chance.choices(list(actions), actions.values())
        log = self.chance.choice(self.logs)
        self.now += self.pace
        if self._awaits_poll or (rest := action(log)) is False:
            return
        self.steps.append(f"{action.__name__} {log.name}")
        self._is_polled = False
        for call in rest if isinstance(rest, Iterator) else ():
            self.steps.append(call)
            yield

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
            yield f"moved {old} up"
        log.copies.insert(0, log.copy_name(1))
        return log.copies[0]

    def _rename(self, log):
        name = yield from self._make_room(log)
        self.files[name] = self.files.pop(log.name)
        if b"line" not in self.files[name].data:
            self.bare.update((self.label(name), line) for line in self._banner)
        yield "renamed"
        self._write(log.name, [])
        yield "created"
        if b"line" in self.files[name].data and self.chance.random() < 0.3:
            self._write(name, self._fresh(1))
            yield "written to the old file"
        self._begin(log)

    def _copy_and_truncate(self, log):
        self._write(log.name, self._fresh(1))
        yield "written"
        file, name = self.files[log.name], (yield from self._make_room(log))
        self.files[name] = copy = File(b"", self.now)
        for size in (0, self.chance.randrange(len(file.data)), None):
            copy.data, copy.modified = file.data[:size], self.now
            yield f"copied {len(copy.data)} bytes"
            if self.is_busy and size and self.chance.random() < 0.5:
                self._write(log.name, self._fresh(1))
                yield "written during the copy"
        if self.is_busy and self.chance.random() < 0.5:
            self._write(log.name, late := self._fresh(2))
            self.at_risk.update((self.label(name), line) for line in late)
            yield "written after the copy"
        file.data, file.modified = b"", self.now
        yield "truncated"
        self._begin(log)

    def _compress(self, log):
        plain = [at for at, name in enumerate(log.copies) if not name.endswith(".gz")]
        if not plain:
            return
        file = self.files[name := log.copies[plain[-1]]]
        log.copies[plain[-1]] += ".gz"
        self.files[f"{name}.gz"] = packed = File(file.data, self.now, is_packed=True)
        for share in (0, self.chance.random(), 1):
            packed.share, packed.modified = share, self.now
            yield f"packed {share:.0%} of {name}"
        if self.chance.random() < 0.5 or b"line" not in file.data:
            packed.modified = file.modified
            yield "given the old time"
        del self.files[name]

    def _link(self, log):
        self.links[f"{log.name[0]}-current.log"] = log.name

    def _delete(self, log):
        if not self._is_polled or not (log.copies or self._others):
            return False
        names = log.copies if log.copies and self.chance.random() < 0.5 else self._others
        del self.files[(names or log.copies).pop()]
        self._awaits_poll = True
        return True

    def _expire(self, log):
        """The oldest copy goes, if its lines are safe."""
        lines = self.files[log.copies[-1]].data.decode().splitlines() if log.copies else []
        if not lines or "line" not in lines[-1] or not self.is_loaded(lines[-1]):
            return False
        del self.files[log.copies.pop()]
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


def differences(world, loaded, excused=()):
    """A few of the lines that were lost, and a few that were doubled or came under another log."""
    return list(world.written - loaded - Counter(excused))[:3], list(loaded - world.written)[:3]
