"""Polls files in memory with `identity` alone, which does no I/O."""

import fnmatch
from collections import Counter

from headrace_harvester.identity import backlog, outcome
from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.identity.departures import Departures
from headrace_harvester.identity.digests import Digester, Excerpts, Hasher
from headrace_harvester.identity.evidence import Measured, Opened
from headrace_harvester.identity.history import History
from headrace_harvester.identity.marks import Sampler, doublings, head_marks
from headrace_harvester.identity.verdict import Later, identify
from headrace_harvester.records.pieces import WINDOW, Position
from headrace_harvester.sftp.listing import Listed, Listing


class Simulation:
    """`files` are the model's, by name. `loaded` counts each line with the path that it had."""

    def __init__(self, files, glob="*"):
        self.files, self.glob = files, glob
        self.loaded = Counter()
        self.requests = []
        self.catalog = Catalog()
        self.restart()

    def restart(self):
        self.catalog = Catalog(self.catalog.contents.values())
        self._excerpts, self._departures = Excerpts(), Departures()

    def poll(self):
        put_off = Counter()
        while True:
            history = History(self.catalog, self._listing(), self._excerpts)
            later = [f.path for f in backlog.unread(history) if self._visit(f, history, put_off)]
            put_off = Counter({path: put_off[path] + 1 for path in later})
            self._departures.note(history, (), 1.0, is_complete=not later)
            if not (later or self._departures.are_unconfirmed):
                return

    def _listing(self):
        listing = Listing([(self.glob,)], folders={"": ""})
        for name, file in self.files.items():
            side = listing.files if fnmatch.fnmatch(name, self.glob) else listing.beside
            side[f"/{name}"] = Listed(f"/{name}", b"", self._size(file), file.modified)
        return listing

    @staticmethod
    def _size(file):
        return len(file.data) // 9 + 20 if file.is_packed else len(file.data)

    def _visit(self, listed, history, put_off):
        """Say whether it is left for the next listing."""
        path, file = listed.path, self.files[listed.path[1:]]
        head, fingerprint = head_marks(file.data[:WINDOW]), f"{hash(file.data)}" * file.is_packed
        opened = Opened(
            path, listed.size, file.modified, head, file.is_packed, fingerprint, True, put_off[path]
        )
        steps = identify(opened, history)
        try:
            request = next(steps)
            while True:
                request = steps.send(self._measure(request))
        except StopIteration as end:
            verdict = end.value
        if isinstance(verdict, Later):
            return True
        content = outcome.enter(listed, opened, verdict, history)
        if not content.is_left_out and content.position.loaded < len(file.data):
            self._read(path, file.data, self.catalog.contents[content.slot])
        outcome.finish(path, fingerprint, self.catalog, is_done=True)
        history.decided(path)
        return False

    def _measure(self, request):
        self.requests.append(request)
        if (file := self.files.get(request.path[1:])) is None:
            return Measured()
        hasher = Hasher({*request.marks, *doublings(WINDOW)}, request.digests)
        hasher.feed(file.data)
        return Measured(len(file.data), *hasher.result())

    def _read(self, path, data, content):
        done, end = content.position.loaded, len(data)
        start = max(done - WINDOW, 0)
        sampler, digester = Sampler(doublings(end), start), Digester(content.digest, start)
        sampler.feed(data[start:])
        digester.feed(data[start:])
        window = data[-WINDOW:]
        digest = digester.at(end, window)
        self.catalog.put(content.advanced(path, Position(end, end), window, sampler.marks, digest))
        self._excerpts.add(content.id, digester.excerpt())
        self.loaded.update((path, line) for line in data[done:].decode().splitlines())
