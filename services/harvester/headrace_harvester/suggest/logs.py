"""A host's files as logs, each with its rotated copies, and which of them to open."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from headrace_harvester.hosts.globs import Glob
from headrace_harvester.identity.names import age_order, log_name, name_of
from headrace_harvester.sftp.listing import Listed, Listing
from headrace_harvester.suggest.samples import BINARY, Sample
from headrace_harvester.suggest.shapes import series

Item = TypeVar("Item")

LOCAL = ""  # in place of a host's name

# Many a host has these empty, and then nothing else shows what they will hold.
_KNOWN_AS_BINARY = re.compile(r"[bw]tmpx?|utmpx?|lastlog|faillog|tallylog|.*\.journal~?")


@dataclass(eq=False)
class Log:
    host: str
    path: str  # without what rotation adds, so there may be no such file
    files: list[Listed] = field(default_factory=list)  # those in SOURCES, newest first
    others: list[Listed] = field(default_factory=list)  # its copies that SOURCES leaves out
    samples: list[Sample] = field(default_factory=list)
    refusals: dict[str, str] = field(default_factory=dict)  # by path, as phrases that follow it

    @cached_property
    def series(self) -> Glob:
        return series(self.path)

    @property
    def sampled(self) -> int:
        """How many of its files gave a sample. The copies outside SOURCES may have given more."""
        return len({each.path for each in self.samples} & {file.path for file in self.files})

    @property
    def is_left_out(self) -> bool:
        return bool(self.refusals) and not self.samples

    @property
    def is_empty(self) -> bool:
        return not self.samples and not any(file.size for file in self.files)

    def worth_opening(self) -> Iterator[Listed]:
        """The newest and the oldest come first, since a format may have changed between them."""
        files = [file for file in self.files if file.size]
        yield from (*files[:1], *files[1:][-1:], *files[1:-1])
        yield from [file for file in self.others if file.size][:2]


@dataclass
class Site:
    """One host, or the local files."""

    host: str
    listing: Listing

    @cached_property
    def logs(self) -> list[Log]:
        logs: dict[str, Log] = {}
        for file in _newest_first(self.listing.files.values()):
            path = log_name(file.path)
            logs.setdefault(path, Log(self.host, path)).files.append(file)
            if _KNOWN_AS_BINARY.fullmatch(name_of(path)):
                logs[path].refusals[file.path] = BINARY
        for file in _newest_first(self.listing.beside.values()):
            if log := logs.get(log_name(file.path)):
                log.others.append(file)
        return list(logs.values())

    def to_open(self) -> Iterator[tuple[Log, Listed]]:
        """Each series gets a file before any gets a second, so a limit may cut this anywhere."""
        by_series = defaultdict[Glob, list[Log]](list)
        for log in self.logs:
            if not log.refusals:
                by_series[log.series].append(log)
        by_ending = defaultdict[Glob, list[list[Log]]](list)
        for logs in by_series.values():
            by_ending[neighbourhood(logs[0])].append(logs)
        turns = [
            in_turn([[(log, file) for file in log.worth_opening()] for log in logs])
            for logs in in_turn(list(by_ending.values()))
        ]
        return in_turn(turns)


def neighbourhood(log: Log) -> Glob:
    """Its folders and its name's ending: what says most of a file whose name is like no other."""
    _, dot, ending = log.series[-1].rpartition(".")
    return *log.series[:-1], ending if dot else ""


def in_turn(rows: Sequence[Iterable[Item]]) -> Iterator[Item]:
    """The first of each, then the second of each. No item may be None."""
    going = list(map(iter, rows))
    while going:
        taken = [(row, item) for row in going if (item := next(row, None)) is not None]
        going = [row for row, _ in taken]
        yield from (item for _, item in taken)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def where(host: str, path: str) -> str:
    """As a source's URL has it."""
    return host + path


def _newest_first(files: Iterable[Listed]) -> list[Listed]:
    return sorted(files, key=lambda file: age_order(file.path, file.modified), reverse=True)
