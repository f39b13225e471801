"""The harvester's own poll, over the model's files in memory, with a list for a table.

Before each request is answered the files may change, so a poll meets a rotation at any step.
"""

import asyncio
import pickle
import stat
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from headrace_harvester.hosts.busy import BusyRoutes
from headrace_harvester.hosts.turns import Allowance
from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.identity.departures import Departures
from headrace_harvester.identity.digests import Excerpts
from headrace_harvester.identity.history import History
from headrace_harvester.identity.waiting import Waiting
from headrace_harvester.pipeline import take_in
from headrace_harvester.polls.reading import Reader
from headrace_harvester.polls.visits import Visits
from headrace_harvester.records.source import SourceFiles
from headrace_harvester.settings import ParseSettings
from headrace_harvester.sftp.files import ReadAhead
from headrace_harvester.sftp.listing import list_files
from headrace_harvester.sftp.packets import Stat
from headrace_harvester.sftp.sftp import Changed, Missing

QUIET_PERIOD = 10
_PARSING = ParseSettings()
_SETTINGS = SimpleNamespace(
    splitter=_PARSING.splitter,
    timezone=_PARSING.timezone,
    labels=_PARSING.labels,
)


class Crash(BaseException):
    """The process ends here."""


class _Folder:
    """What `Sftp` offers. As on a real server, names are read first and their sizes after."""

    def __init__(self, files, meanwhile):
        self._files, self._meanwhile = files, meanwhile

    async def resolve(self, path):
        return path

    async def pages(self, _):
        found = []
        for name in sorted(self._files, key=lambda name: name[::-1]):
            with suppress(Missing):
                found.append((name.encode(), await self.stat(f"/{name}".encode())))
        return [pickle.dumps(found)]

    entries = staticmethod(pickle.loads)

    async def stat(self, path):
        return _stat(self._find(path))

    async def open(self, path):
        return _Handle(self._find(path), self._meanwhile)

    def _find(self, path):
        self._meanwhile()
        if file := self._files.get(path[1:].decode()):
            return file
        raise Missing("No such file")


def _stat(file):
    return Stat(len(file.raw), file.modified, stat.S_IFREG)


class _Handle:
    room = 0

    def __init__(self, file, meanwhile):
        self._file, self._meanwhile = file, meanwhile

    async def stat(self):
        self._meanwhile()
        return _stat(self._file)

    async def read(self, start, end):
        self._meanwhile()
        if len(data := self._file.raw[start:end]) < end - start:
            raise Changed
        return data

    async def close(self):
        pass


class _Silent:
    host = name = "host"
    zone = None

    def __getattr__(self, _):
        return lambda *_: None


class _Loader:
    """Lines and the catalog are committed together, or not at all."""

    most_lines, status = None, _Silent()
    sink = SimpleNamespace(tables=SimpleNamespace(format=_PARSING.record_format))

    def __init__(self, simulation):
        self._simulation, self._lines = simulation, []

    def is_reloading(self, content):
        return False

    async def add(self, origin, piece, content):
        self._simulation.catalog.put(content)
        if not piece.is_provisional:
            self._lines += [(origin.path, line) for line in piece.data.decode().splitlines()]

    async def flush_if_full(self):
        if self._simulation.is_batch_full():
            self.flush()

    def flush(self):
        simulation = self._simulation
        simulation.loaded.update(self._lines)
        simulation.ledger |= {each.slot: each for each in simulation.catalog.take_changes()}
        self._lines = []


async def _in_this_thread(call, *arguments):
    return call(*arguments)


class Simulation:
    """`files` are the model's, by name. `loaded` counts each line with the path that it had."""

    def __init__(self, files, glob="*"):
        self.files, self.glob = files, glob
        self.loaded, self.ledger, self.requests = Counter(), {}, []
        self.clock, self.meanwhile, self.is_batch_full = time.time, lambda: None, lambda: False
        self.restart()

    def restart(self):
        self.catalog = Catalog(self.ledger.values())
        self._excerpts, self._departures = Excerpts(), Departures()
        self._waiting = Waiting(None, QUIET_PERIOD, once=False)

    def poll(self):
        """And again at once, for as long as a follower would."""
        with patch("time.time", self.clock), patch("asyncio.to_thread", _in_this_thread):
            asyncio.run(self._polls())

    async def _polls(self):
        for _ in range(8):
            try:
                if not await self._poll():
                    return
            except Crash:
                self.restart()

    async def _poll(self):
        folder, loader = _Folder(self.files, self.meanwhile), _Loader(self)
        listing = await list_files(folder, [(self.glob,)], [])
        history = History(self.catalog, listing, self._excerpts)
        allowance = Allowance(SimpleNamespace(waiting=0), Counter())
        sources = SourceFiles(folder, listing, ReadAhead(0, BusyRoutes()))
        answer = sources._answer
        sources._answer = lambda asked, file: self.requests.append(asked) or answer(asked, file)
        reader = Reader(_SETTINGS, _Silent(), sources, history, loader, allowance)
        visits = Visits(sources, history, self._waiting, loader, allowance, once=False)
        waiting = self._waiting.files(history, time.time())[0]
        polled = await visits.run(waiting, partial(take_in, sources, visits, reader))
        self._departures.note(history, polled.rotated, time.time(), not polled.put_off)
        loader.flush()
        self._waiting.put_off = polled.put_off
        self._waiting.files(history, time.time())
        return polled.put_off or self._departures.are_unconfirmed
