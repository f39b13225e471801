"""Finds the files that match a host's globs, and those beside them, with one listing a folder."""

import asyncio
import hashlib
import posixpath
import stat
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from headrace_harvester.hosts.globs import (
    ANY_DEPTH,
    Glob,
    is_literal,
    leads_into,
    matches_any,
    name_pattern,
)
from headrace_harvester.sftp.packets import Entries, Stat
from headrace_harvester.sftp.sftp import Missing, Sftp, Unreadable, together

FOLDERS_AT_ONCE = 16
MOST_SUBFOLDERS = 64  # of one folder, in which to look for a rotated copy


class Listed(NamedTuple):
    path: str
    size: int
    modified: int
    links: int = 1
    odd_path: bytes = b""  # where `path` has escapes for bytes that are not UTF-8

    @classmethod
    def of(cls, raw_path: bytes, found: Stat) -> "Listed":
        path = sys.intern(_text(raw_path))  # the ledger has the same text, for each of many files
        return cls(path, found.size, found.modified, found.links, raw_path if "\\" in path else b"")

    @property
    def raw_path(self) -> bytes:
        return self.odd_path or self.path.encode()


class _Page:
    """One answer's entries. The next listing uses it again if it gets the very same answer."""

    def __init__(self, folder: bytes, entries: Entries, excluded: Sequence[Glob]) -> None:
        self.files: dict[str, Listed] = {}
        self.links: list[bytes] = []
        self.folders: list[bytes] = []
        self._by_step: dict[str, tuple[dict[str, Listed], dict[str, Listed]]] = {}
        for name, found in entries:
            path = folder + b"/" + name
            if excluded and matches_any(excluded, _text(path)):
                continue
            if stat.S_ISREG(found.mode):  # opening a FIFO would block the whole connection
                file = Listed.of(path, found)
                self.files[file.path] = file
            elif stat.S_ISLNK(found.mode):
                self.links.append(path)
            elif stat.S_ISDIR(found.mode):
                self.folders.append(path)

    def divided(self, step: str) -> tuple[dict[str, Listed], dict[str, Listed]]:
        """The files whose names match, and the others."""
        if step not in self._by_step:
            others = {path: file for path, file in self.files.items() if not _fits(step, path)}
            ours = {path: file for path, file in self.files.items() if path not in others}
            self._by_step[step] = ours if others else self.files, others
        return self._by_step[step]


@dataclass
class Listing:
    """A file that symbolic links give several names is listed under one of them."""

    globs: Sequence[Glob] = ()
    excluded: Sequence[Glob] = ()
    included: Sequence[Glob] = field(default=(), kw_only=True)  # if any, a file must fit one too
    files: dict[str, Listed] = field(default_factory=dict)
    beside: dict[str, Listed] = field(default_factory=dict)  # in the same folders, but in no glob
    targets: dict[str, str] = field(default_factory=dict)  # of the files that are symbolic links
    folders: dict[str, str] = field(default_factory=dict)  # those listed, each with its real path
    problems: dict[str, str] = field(default_factory=dict)  # by path
    # By their folder and a digest of the answer.
    pages: dict[tuple[bytes, bytes], _Page] = field(default_factory=dict, compare=False)

    def get(self, path: str) -> Listed | None:
        return self.files.get(path) or self.beside.get(path)

    def real(self, path: str) -> str:
        folder, _, name = path.rpartition("/")
        return self.targets.get(path) or f"{self.folders.get(folder, folder)}/{name}"

    def wants(self, path: str) -> bool:
        is_in = matches_any(self.globs, path) and self.includes(path)
        return is_in and not matches_any(self.excluded, path)

    def includes(self, path: str) -> bool:
        return not self.included or matches_any(self.included, path)

    def bears_on(self, problem: str) -> bool:
        """Whether an included file may be at this path, or in this folder."""
        *folder, name = problem.split("/")[1:]
        return self.includes(problem) if name else any(leads_into(g, folder) for g in self.included)

    def is_gone(self, path: str) -> bool:
        """A path that we did not look for, or could not, may well be there."""
        if self.get(path) or path.startswith(tuple(self.problems)):
            return False
        was_sought = path.rpartition("/")[0] in self.folders or matches_any(self.globs, path)
        return was_sought and not matches_any(self.excluded, path)


def _text(path: bytes) -> str:
    return path.decode(errors="backslashreplace")


def _fits(step: str, path: str) -> bool:
    return bool(name_pattern(step).match(path.rpartition("/")[2]))


async def list_files(
    sftp: Sftp,
    globs: Sequence[Glob],
    excluded: Sequence[Glob],
    also: Collection[str] = (),
    below: Collection[str] = (),
    *,
    included: Sequence[Glob] = (),
    last: Listing | None = None,
) -> Listing:
    """Raises only `HostAway`. What cannot be read is among the listing's problems.

    The folders in `also`, and the subfolders of those in `below`, add their files to `beside`.
    `last`, a listing with the same exclusions, spares decoding the answers that are as before.
    """
    walk = _Walk(sftp, Listing(globs, excluded, included=included), last or Listing())
    for glob in globs:
        await walk.descend(b"", glob, must_exist=True)
    if included:
        walk.narrow()
    await walk.look_around(also, below)
    return walk.without_second_names()


class _Walk:
    def __init__(self, sftp: Sftp, listing: Listing, last: Listing) -> None:
        self._listing, self._last_pages = listing, last.pages
        self._sftp = sftp
        self._folders: dict[bytes, list[_Page]] = {}
        self._real: dict[bytes, bytes] = {b"": b""}
        self._target_folders: set[bytes] = set()
        self._slots = asyncio.Semaphore(FOLDERS_AT_ONCE)

    async def descend(self, folder: bytes, glob: Glob, must_exist: bool = False) -> None:
        step, rest = glob[0], glob[1:]
        if rest and is_literal(step):
            await self.descend(folder + b"/" + step.encode(), rest, must_exist)
            return
        pages = await self._pages(folder, must_exist)
        links = [path for page in pages for path in page.links if _fits(step, _text(path))]
        folders = [path for page in pages for path in page.folders if _fits(step, _text(path))]
        self._real |= {path: self._real[folder] + path[len(folder) :] for path in folders}
        for page in () if rest else pages:
            matching, others = page.divided(step)
            self._listing.files |= matching
            self._listing.beside |= others
        if step == ANY_DEPTH:  # links to folders are left out here, since they may form a loop
            await self.descend(folder, rest)
            await together([self.descend(path, glob) for path in folders])
        elif rest:
            await together([self.descend(path, rest) for path in folders + links])
        else:
            await together([self._add_link(path) for path in links])

    def narrow(self) -> None:
        """The other files stay beside the included ones, whose rotated copies they may be."""
        listing = self._listing
        for path in [each for each in listing.files if not listing.includes(each)]:
            listing.beside[path] = listing.files.pop(path)
        for path in [each for each in listing.problems if not listing.bears_on(each)]:
            del listing.problems[path]

    async def look_around(self, also: Collection[str], below: Collection[str]) -> None:
        folders = {each.rstrip("/").encode() for each in also}
        folders |= self._target_folders - {self._real[each] for each in self._folders}
        for above in (each.rstrip("/").encode() for each in below):
            inner = [path for page in self._folders.get(above, ()) for path in page.folders]
            folders.update(inner[:MOST_SUBFOLDERS])

        async def look_into(folder: bytes) -> None:
            for page in await self._pages(folder, False, is_optional=True):
                self._listing.beside |= page.files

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

    async def _pages(
        self, folder: bytes, must_exist: bool, is_optional: bool = False
    ) -> list[_Page]:
        if folder in self._folders:
            return self._folders[folder]
        pages = []
        async with self._slots:
            if folder not in self._real:
                self._real[folder] = (await self._sftp.resolve(folder)).rstrip(b"/")
            try:
                answers = await self._sftp.pages(folder or b"/")
                pages = [self._page(folder, answer) for answer in answers]
                self._listing.folders[_text(folder)] = _text(self._real[folder])
            except Unreadable as error:
                if isinstance(error, Missing) and not must_exist:
                    self._listing.folders[_text(folder)] = _text(folder)
                elif not is_optional:
                    self._listing.problems[f"{_text(folder)}/"] = str(error)
        self._folders[folder] = pages
        return pages

    def _page(self, folder: bytes, answer: bytes) -> _Page:
        key, listing = (folder, hashlib.sha256(answer).digest()), self._listing
        page = self._last_pages.get(key)
        listing.pages[key] = page or _Page(folder, self._sftp.entries(answer), listing.excluded)
        return listing.pages[key]

    async def _add_link(self, path: bytes) -> None:
        try:
            if stat.S_ISREG((found := await self._sftp.stat(path)).mode):
                self._listing.files[_text(path)] = Listed.of(path, found)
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
