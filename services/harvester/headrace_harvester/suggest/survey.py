"""Lists the hosts or the local folders, and takes the samples. Nothing after it does I/O."""

import asyncio
import os
import stat
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from headrace.errors import Stop
from headrace.runtime.lifecycle import Run
from headrace.suggest import say
from headrace_harvester.hosts.globs import ANY_DEPTH, Glob, matches_any
from headrace_harvester.hosts.sources import Host
from headrace_harvester.records.compression import Undecodable
from headrace_harvester.settings import SourceSettings
from headrace_harvester.sftp.listing import Listed, Listing, list_files
from headrace_harvester.sftp.login import HostAway, check_keys
from headrace_harvester.sftp.sftp import (
    Changed,
    Missing,
    Sftp,
    Unreadable,
    start_session,
    together,
)
from headrace_harvester.suggest.logs import LOCAL, Log, Site, counted
from headrace_harvester.suggest.samples import Allowance, Sample, take_sample

MOST_FILES = 1500  # that are opened, on all hosts together
LEAST_FILES = 60  # of one host, however many hosts there are
MOST_BYTES = 16 * 2**20  # of all samples, and as many again for files with long lines
HEADS = range(4096, 2**18 + 1)  # the bytes of a file's start. Its end gets half as many
LONGEST_READING = 60  # seconds for one host's samples
HOSTS_AT_ONCE = 16
FILES_AT_ONCE = 8
LONGEST_PIPE = 2**22

Take = Callable[[Listed, Allowance], Awaitable[Sample]]


@dataclass
class Survey:
    sites: list[Site] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # of the hosts that have no site
    settings: SourceSettings | None = None  # None for local files

    @property
    def logs(self) -> list[Log]:
        return [log for site in self.sites for log in site.logs]


async def survey_hosts(settings: SourceSettings, run: Run) -> Survey:
    hosts, slots = settings.hosts, asyncio.Semaphore(HOSTS_AT_ONCE)
    check_keys(hosts)

    async def visit(host: Host) -> Site | str:
        async with slots:
            with ExitStack() as cleanup:
                try:
                    sftp = await start_session(host, settings.ssh_timeout, cleanup)
                    found = list_files(sftp, host.globs, settings.exclude, included=host.included)
                    site = Site(host.name, await found)
                    await _sample(site, partial(_take_remote, sftp), len(hosts))
                except HostAway as error:
                    return str(error)
        return site

    say(f"sampling the logs of {counted(len(hosts), 'host')}")
    results = await run.unless_stopped(together(list(map(visit, hosts))))
    if results is None:
        raise Stop("interrupted before there was a sample")
    sites = [each for each in results if isinstance(each, Site)]
    return Survey(sites, [each for each in results if isinstance(each, str)], settings)


async def survey_files(names: Sequence[str], excluded: Sequence[Glob]) -> Survey:
    listing, pipes = Listing([(ANY_DEPTH, "*")]), dict[str, bytes]()
    for name in names:
        if name == "-" or not (Path(name).is_file() or Path(name).is_dir()):
            path = "/stdin" if name == "-" else str(Path(name).absolute())
            pipes[path] = _start_of_pipe(name)
            listing.files[path] = Listed(path, len(pipes[path]), int(time.time()))
        else:
            files = _walk(name, listing.problems)
            listing.files |= {e.path: e for e in files if not matches_any(excluded, e.path)}
    site = Site(LOCAL, listing)
    await _sample(site, partial(_take_local, pipes), 1)
    return Survey([site])


async def _sample(site: Site, take: Take, sharers: int) -> None:
    """Raises `HostAway`."""
    chosen = list(islice(site.to_open(), max(MOST_FILES // sharers, LEAST_FILES)))
    share = MOST_BYTES // sharers
    each = min(max(share * 2 // 3 // max(len(chosen), 1), HEADS.start), HEADS[-1])
    allowance, waiting = Allowance(each // 4 * 4, share), iter(enumerate(chosen))
    samples: dict[int, Sample] = {}

    async def work() -> None:
        for turn, (log, file) in waiting:
            try:
                samples[turn] = await take(file, allowance)
            except (Missing, Changed, FileNotFoundError):
                pass  # it is being rotated
            except (Unreadable, OSError) as error:
                log.refusals[file.path] = f"cannot be read ({getattr(error, 'strerror', error)})"
            except Undecodable as error:
                log.refusals[file.path] = str(error).removesuffix(", or EXCLUDE it")

    with suppress(TimeoutError):  # the files that are left count as not opened
        async with asyncio.timeout(LONGEST_READING):
            await together([work() for _ in range(FILES_AT_ONCE)])
    for turn in sorted(samples):
        if samples[turn].head.strip():
            chosen[turn][0].samples.append(samples[turn])
    counts = f"{counted(len(site.listing.files), 'file')} in {counted(len(site.logs), 'log')}"
    say(f"{site.host or 'local'}: {counts}, {sum(e.sampled for e in site.logs):,} sampled")


async def _take_remote(sftp: Sftp, file: Listed, allowance: Allowance) -> Sample:
    handle = await sftp.open(file.raw_path)
    try:
        read = handle.read
        return await take_sample(sftp.host, file.path, file.size, file.modified, read, allowance)
    finally:
        await handle.close()


async def _take_local(pipes: dict[str, bytes], file: Listed, allowance: Allowance) -> Sample:
    async def read(start: int, end: int) -> bytes:
        if file.path in pipes:
            return pipes[file.path][start:end]
        with Path(os.fsdecode(file.raw_path)).open("rb") as opened:
            opened.seek(start)
            if len(data := opened.read(end - start)) < end - start:
                raise Changed
            return data

    return await take_sample(LOCAL, file.path, file.size, file.modified, read, allowance)


def _start_of_pipe(name: str) -> bytes:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as pipe:
            start = pipe.read(LONGEST_PIPE)
    except OSError as error:
        raise Stop(f"cannot read {name}: {error.strerror}") from None
    return start if len(start) < LONGEST_PIPE else start[: start.rfind(b"\n") + 1]


def _walk(name: str, problems: dict[str, str]) -> Iterator[Listed]:
    """As `**` does on a host, it passes over hidden names and follows no link to a folder."""

    def note(error: OSError) -> None:
        problems[os.fsencode(error.filename).decode(errors="replace")] = str(error.strerror)

    top = os.path.abspath(name)  # noqa: PTH100, since `resolve` would give a link another name
    paths = [Path(top)]
    for folder, inner, names in os.walk(top, onerror=note) if paths[0].is_dir() else ():
        inner[:] = [each for each in inner if not each.startswith(".")]
        paths += [Path(folder, each) for each in names if not each.startswith(".")]
    for path in paths:
        try:
            found = path.stat()
        except OSError as error:
            note(error)
            continue
        if stat.S_ISREG(found.st_mode):
            raw = os.fsencode(path)
            text = raw.decode(errors="backslashreplace")
            yield Listed(text, found.st_size, int(found.st_mtime), odd_path=raw)
