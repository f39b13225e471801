"""Finds the files that match a host's globs, and those beside them, with one listing a folder."""

import asyncio
import posixpath
import stat
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from headrace_harvester.hosts.globs import ANY_DEPTH, Glob, is_literal, matches_any, name_pattern
from headrace_harvester.sftp.sftp import Missing, Sftp, Stat, Unreadable, together

FOLDERS_AT_ONCE = 16
MOST_SUBFOLDERS = 64  # of one folder, in which to look for a rotated copy


class Listed(NamedTuple):
    path: str
    raw_path: bytes
    size: int
    modified: int
    links: int = 1


@dataclass
class Listing:
    """A file that symbolic links give several names is listed under one of them."""

    globs: Sequence[Glob] = ()
    excluded: Sequence[Glob] = ()
    files: dict[str, Listed] = field(default_factory=dict)
    beside: dict[str, Listed] = field(default_factory=dict)  # in the same folders, but in no glob
    targets: dict[str, str] = field(default_factory=dict)  # of the files that are symbolic links
    folders: dict[str, str] = field(default_factory=dict)  # those listed, each with its real path
    problems: dict[str, str] = field(default_factory=dict)  # by path

    def get(self, path: str) -> Listed | None:
        return self.files.get(path) or self.beside.get(path)

    def real(self, path: str) -> str:
        folder, _, name = path.rpartition("/")
        return self.targets.get(path) or f"{self.folders.get(folder, folder)}/{name}"

    def wants(self, path: str) -> bool:
        return matches_any(self.globs, path) and not matches_any(self.excluded, path)

    def is_gone(self, path: str) -> bool:
        """A path that we did not look for, or could not, may well be there."""
        if self.get(path) or path.startswith(tuple(self.problems)):
            return False
        was_sought = path.rpartition("/")[0] in self.folders or matches_any(self.globs, path)
        return was_sought and not matches_any(self.excluded, path)


def _text(path: bytes) -> str:
    return path.decode(errors="backslashreplace")


async def list_files(
    sftp: Sftp,
    globs: Sequence[Glob],
    excluded: Sequence[Glob],
    also: Collection[str] = (),
    below: Collection[str] = (),
) -> Listing:
    """Raises only `HostAway`. What cannot be read is among the listing's problems.

    The folders in `also`, and the subfolders of those in `below`, add their files to `beside`.
    """
    walk = _Walk(sftp, Listing(globs, excluded))
    for glob in globs:
        await walk.descend(b"", glob, must_exist=True)
    await walk.look_around(also, below)
    return walk.without_second_names()


class _Walk:
    def __init__(self, sftp: Sftp, listing: Listing) -> None:
        self._listing = listing
        self._sftp = sftp
        self._folders: dict[bytes, list[tuple[bytes, Stat]]] = {}
        self._real: dict[bytes, bytes] = {b"": b""}
        self._target_folders: set[bytes] = set()
        self._slots = asyncio.Semaphore(FOLDERS_AT_ONCE)

    async def descend(self, folder: bytes, glob: Glob, must_exist: bool = False) -> None:
        step, rest = glob[0], glob[1:]
        if rest and is_literal(step):
            await self.descend(folder + b"/" + step.encode(), rest, must_exist)
            return
        pattern, links, folders = name_pattern(step), [], []
        for name, found in await self._entries(folder, must_exist):
            path = folder + b"/" + name
            if not pattern.match(_text(name)):
                if not rest:
                    self._add(self._listing.beside, path, found)
            elif stat.S_ISLNK(found.mode):
                links.append(path)
            elif stat.S_ISDIR(found.mode):
                folders.append(path)
                self._real[path] = self._real[folder] + b"/" + name
            elif not rest:
                self._add(self._listing.files, path, found)
        if step == ANY_DEPTH:  # links to folders are left out here, since they may form a loop
            await self.descend(folder, rest)
            await together([self.descend(path, glob) for path in folders])
        elif rest:
            await together([self.descend(path, rest) for path in folders + links])
        else:
            await together([self._add_link(path) for path in links])

    async def look_around(self, also: Collection[str], below: Collection[str]) -> None:
        folders = {each.rstrip("/").encode() for each in also}
        folders |= self._target_folders - {self._real[each] for each in self._folders}
        for above in (each.rstrip("/").encode() for each in below):
            names = [n for n, found in self._folders.get(above, ()) if stat.S_ISDIR(found.mode)]
            folders.update(above + b"/" + name for name in names[:MOST_SUBFOLDERS])

        async def look_into(folder: bytes) -> None:
            for name, found in await self._entries(folder, False, is_optional=True):
                self._add(self._listing.beside, folder + b"/" + name, found)

        await together([look_into(folder) for folder in folders])

    def without_second_names(self) -> Listing:
        listing = self._listing
        for path in listing.beside.keys() & listing.files.keys():
            del listing.beside[path]
        if not listing.targets and len({*listing.folders.values()}) == len(listing.folders):
            return listing
        taken = set()
        for files in (listing.files, listing.beside):
            for path in sorted(
                files, key=lambda p: (p in listing.targets, listing.real(p) != p, p)
            ):
                if (real := listing.real(path)) in taken:
                    del files[path]
                    listing.targets.pop(path, None)
                taken.add(real)
        return listing

    async def _entries(
        self, folder: bytes, must_exist: bool, is_optional: bool = False
    ) -> list[tuple[bytes, Stat]]:
        if folder in self._folders:
            return self._folders[folder]
        entries, excluded = [], self._listing.excluded
        async with self._slots:
            if folder not in self._real:
                self._real[folder] = (await self._sftp.resolve(folder)).rstrip(b"/")
            try:
                entries = await self._sftp.entries(folder or b"/")
                self._listing.folders[_text(folder)] = _text(self._real[folder])
            except Unreadable as error:
                if isinstance(error, Missing) and not must_exist:
                    self._listing.folders[_text(folder)] = _text(folder)
                elif not is_optional:
                    self._listing.problems[f"{_text(folder)}/"] = str(error)
        if excluded:
            entries = [e for e in entries if not matches_any(excluded, _text(folder + b"/" + e[0]))]
        self._folders[folder] = entries
        return entries

    async def _add_link(self, path: bytes) -> None:
        try:
            self._add(self._listing.files, path, await self._sftp.stat(path))
        except Unreadable as error:
            if not isinstance(error, Missing):
                self._listing.problems[_text(path)] = str(error)
        if _text(path) in self._listing.files and (target := await self._target(path)):
            self._listing.targets[_text(path)] = _text(target)
            self._target_folders.add(posixpath.dirname(target).rstrip(b"/"))

    async def _target(self, link: bytes) -> bytes | None:
        folder, _, name = link.rpartition(b"/")
        real_folder, real = self._real[folder] + b"/", await self._sftp.resolve(link)
        if real not in (link, real_folder + name):
            return real
        target = await self._sftp.read_link(link)
        return target and posixpath.normpath(posixpath.join(real_folder, target))

    def _add(self, files: dict[str, Listed], path: bytes, found: Stat) -> None:
        if stat.S_ISREG(found.mode):  # opening a FIFO would block the whole connection
            text = _text(path)
            files[text] = Listed(text, path, found.size, found.modified, found.links)
