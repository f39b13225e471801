"""Finds the files that match a host's globs, with one listing of each folder."""

import asyncio
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from headrace_harvester.hosts.globs import ANY_DEPTH, Glob, is_literal, matches_any, name_pattern
from headrace_harvester.sftp.sftp import Missing, Sftp, Stat, Unreadable, together

FOLDERS_AT_ONCE = 16


class Listed(NamedTuple):
    path: str
    raw_path: bytes
    size: int
    modified: int


@dataclass
class Listing:
    files: dict[str, Listed] = field(default_factory=dict)
    beside: set[str] = field(default_factory=set)  # in the same folders, but outside a glob
    problems: dict[str, str] = field(default_factory=dict)  # by path


def _text(path: bytes) -> str:
    return path.decode(errors="backslashreplace")


async def list_files(sftp: Sftp, globs: Sequence[Glob], excluded: Sequence[Glob]) -> Listing:
    walk = _Walk(sftp, excluded)
    for glob in globs:
        await walk.descend(b"", glob, must_exist=True)
    return walk.listing


class _Walk:
    def __init__(self, sftp: Sftp, excluded: Sequence[Glob]) -> None:
        self.listing = Listing()
        self._sftp = sftp
        self._excluded = excluded
        self._folders: dict[bytes, list[tuple[bytes, Stat]]] = {}
        self._slots = asyncio.Semaphore(FOLDERS_AT_ONCE)

    async def descend(self, folder: bytes, glob: Glob, must_exist: bool = False) -> None:
        step, rest = glob[0], glob[1:]
        if rest and is_literal(step):
            await self.descend(folder + b"/" + step.encode(), rest, must_exist)
            return
        pattern, links, folders = name_pattern(step), [], []
        for name, found in await self._entries(folder, must_exist):
            path = folder + b"/" + name
            if self._excluded and matches_any(self._excluded, _text(path)):
                continue
            if not pattern.match(_text(name)):
                if not rest and stat.S_ISREG(found.mode):
                    self.listing.beside.add(_text(path))
            elif stat.S_ISLNK(found.mode):
                links.append(path)
            elif stat.S_ISDIR(found.mode):
                folders.append(path)
            elif not rest:
                self._add(path, found)
        if step == ANY_DEPTH:  # links to folders are left out here, since they may form a loop
            await self.descend(folder, rest)
            await together([self.descend(path, glob) for path in folders])
        elif rest:
            await together([self.descend(path, rest) for path in folders + links])
        else:
            await together([self._add_link(path) for path in links])

    async def _entries(self, folder: bytes, must_exist: bool) -> list[tuple[bytes, Stat]]:
        if folder not in self._folders:
            try:
                async with self._slots:
                    self._folders[folder] = await self._sftp.entries(folder or b"/")
            except Unreadable as error:
                if must_exist or not isinstance(error, Missing):
                    self.listing.problems[f"{_text(folder)}/"] = str(error)
                self._folders[folder] = []
        return self._folders[folder]

    async def _add_link(self, path: bytes) -> None:
        try:
            self._add(path, await self._sftp.stat(path))
        except Unreadable as error:
            if not isinstance(error, Missing):
                self.listing.problems[_text(path)] = str(error)

    def _add(self, path: bytes, found: Stat) -> None:
        if stat.S_ISREG(found.mode):  # opening a FIFO would block the whole connection
            self.listing.files[_text(path)] = Listed(_text(path), path, found.size, found.modified)
