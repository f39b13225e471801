"""The files of one host that wait, and what is known of them that the ledger need not keep."""

from collections import Counter
from dataclasses import dataclass

from headrace_harvester.identity import backlog
from headrace_harvester.identity.history import History
from headrace_harvester.identity.names import uncompressed
from headrace_harvester.sftp.listing import Listed


@dataclass(slots=True)
class Watch:
    """A waiting file, for as long as its size and time stay the same."""

    size: int
    modified: int
    since: float
    is_shelved: bool = False  # not worth opening again
    is_ignored: bool = False  # nor part of the backlog
    lack: str = ""  # of a compressed file: that it has no end, as a phrase


class Waiting:
    def __init__(self, ignore_older: float | None, quiet_period: float, *, once: bool) -> None:
        self.put_off: Counter[str] = Counter()  # by path: the polls in a row that asked for another
        self._ignore_older, self._quiet_period = ignore_older, quiet_period
        self._once = once
        self._watches: dict[str, Watch] = {}

    def files(self, history: History, now: float) -> tuple[list[Listed], int]:
        """The files to open, in order, and the bytes that the host is behind."""
        files = backlog.unread(history)
        self._watches = {f.path: self.watch(f.path, f.size, f.modified, now) for f in files}
        files = backlog.without_stale(files, history.catalog, self._ignore_older, now)
        files = [file for file in files if not self._watches[file.path].is_ignored]
        behind = sum(backlog.bytes_behind(files, history))
        return [file for file in files if not self._watches[file.path].is_shelved], behind

    def watch(self, path: str, size: int, modified: int, now: float) -> Watch:
        watch = self._watches.get(path)
        if watch is None or (watch.size, watch.modified) != (size, modified):
            watch = self._watches[path] = Watch(size, modified, now)
        return watch

    def is_shelved(self, path: str) -> bool:
        return path in self._watches and self._watches[path].is_shelved

    @property
    def awaits_an_end(self) -> bool:
        return any(watch.lack for watch in self._watches.values())

    def is_quiet(self, watch: Watch, now: float) -> bool:
        return now - watch.since >= self._quiet_period

    def is_stale(self, file: Listed, history: History, now: float) -> bool:
        return backlog.is_stale(file, history.catalog, self._ignore_older, now)

    def refusals(self, history: History, now: float) -> dict[str, str]:
        """The files that hold records, and stay unread until a person acts."""
        found = {}
        for path, watch in self._watches.items():
            if watch.lack and self._has_stopped(path, watch, history, now):
                found[path] = f"{watch.lack}, and does not grow"
            elif (content := history.catalog.at(path)) and content.names[path].refusal:
                found[path] = content.names[path].refusal
        return {path: why for path, why in found.items() if history.may_hold_unread(path)}

    def _has_stopped(self, path: str, watch: Watch, history: History, now: float) -> bool:
        """`--once` cannot watch a file, and a compressor keeps the original until it is done."""
        if not self._once:
            return self.is_quiet(watch, now)
        has_original = uncompressed(path) != path and history.listing.get(uncompressed(path))
        return not has_original and now - watch.modified > self._quiet_period
