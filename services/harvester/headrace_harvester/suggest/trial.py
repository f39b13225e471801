"""What the routes, loaded from the text that is printed, make of the listing and the samples."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from headrace.errors import SetAside
from headrace.rows import typed_records
from headrace.suggest import Trial
from headrace.suggest.trial import PREVIEWED_ROWS
from headrace_harvester.parse.labels import Labels
from headrace_harvester.settings import ParseSettings, SourceSettings
from headrace_harvester.suggest.coverage import Paths
from headrace_harvester.suggest.formats.kind import ENOUGH
from headrace_harvester.suggest.logs import LOCAL, Log
from headrace_harvester.suggest.reading import load

STAND_IN = "local"  # the host on which local files are taken to lie
FORGIVEN = 3  # rejects of a log, such as a title and a total, as long as more records load


class TrialSettings(ParseSettings, SourceSettings):
    @cached_property
    def labels(self) -> Labels:
        return Labels([source.labelled for source in self.sources])


@dataclass
class Tried:
    trial: Trial = field(default_factory=Trial)
    misfits: dict[Log, str] = field(default_factory=dict)  # those that it rejects too much of
    untimed: int = 0  # rows without a time, in a table that has one


def try_logs(logs: list[Log], settings: TrialSettings) -> Tried:
    tried, columns = Tried(), settings.record_format.columns
    trial, names = tried.trial, [column.name for column in columns]
    times = [at for at, column in enumerate(columns) if column.kind == "timestamp"]
    zones = {host.name: host.zone for host in settings.hosts}
    for log in logs:
        zone = zones.get(log.host) or settings.timezone
        rows, faults = 0, list[SetAside]()
        for sample in log.samples:
            result, before = load(sample, settings, zone), trial.loaded
            for cells in result.cells[: len(trial.preview) < PREVIEWED_ROWS]:
                shown = islice(typed_records(columns, cells[: len(columns)]), PREVIEWED_ROWS)
                trial.load(dict(zip(names, row, strict=True)) for row in shown)
            trial.loaded, trial.skipped = before + result.rows, trial.skipped + result.skipped
            for cells in result.cells:
                tried.untimed += sum(
                    not any(e) for e in zip(*(cells[at] for at in times), strict=True)
                )
            rows, faults = rows + result.rows, faults + result.faults
        for fault in faults:
            trial.reject(fault)
        total = rows + len(faults)
        if rows < total * ENOUGH and len(faults) > min(FORGIVEN, rows):
            tried.misfits[log] = (
                f"{settings.format} rejected {len(faults):,} of {total:,} records ({faults[0]})"
            )
    return tried


def files_taken(settings: TrialSettings, listed: dict[str, Paths]) -> dict[str, set[str]]:
    """By host, the listed paths that this route would load."""
    taken = {}
    for host in settings.hosts:
        name = LOCAL if LOCAL in listed else host.name
        if paths := listed.get(name):
            wanted, included, excluded = (
                {path for glob in globs for path in paths.matching(glob)}
                for globs in (host.globs, host.included, settings.exclude)
            )
            taken[name] = (wanted & included if host.included else wanted) - excluded
    return taken
