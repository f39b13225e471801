"""What lasts from one poll of a host to the next, and is not worth keeping in the ledger."""

from collections import Counter
from dataclasses import dataclass, field

from headrace_harvester.hosts.status import Status
from headrace_harvester.hosts.turns import Turns
from headrace_harvester.identity.recognition import Recognizer
from headrace_harvester.settings import HarvesterSettings, Host
from headrace_harvester.sftp.files import ReadAhead
from headrace_harvester.sink.loader import Sink


@dataclass
class Watch:
    """A waiting file, for as long as its size and time stay the same."""

    size: int
    modified: int
    since: float
    is_shelved: bool = False  # not worth opening again
    problem: str | None = None
    is_ignored: bool = False
    is_unfinished: bool = False


@dataclass
class Following:
    settings: HarvesterSettings
    host: Host
    sink: Sink
    status: Status
    turns: Turns
    read_ahead: ReadAhead
    once: bool
    recognizer: Recognizer = field(default_factory=Recognizer)
    watches: dict[str, Watch] = field(default_factory=dict)
    undecided: set[str] = field(default_factory=set)
    # By path: the polls in a row that found it other than it was listed.
    changes: Counter[str] = field(default_factory=Counter)
    # By log: the bytes read since a poll last got to the end of its files.
    runs: Counter[str] = field(default_factory=Counter)

    def watch(self, path: str, size: int, modified: int, now: float) -> Watch:
        watch = self.watches.get(path)
        if watch is None or (watch.size, watch.modified) != (size, modified):
            watch = self.watches[path] = Watch(size, modified, now)
        return watch

    def shelved_problems(self, now: float) -> dict[str, str]:
        problems = {}
        for path, watch in self.watches.items():
            has_rested = not self.once and now - watch.since >= self.settings.quiet_period
            if watch.problem:
                problems[path] = watch.problem
            elif watch.is_unfinished and has_rested:
                problems[path] = "is a gzip file without its end, and does not grow"
        return problems
