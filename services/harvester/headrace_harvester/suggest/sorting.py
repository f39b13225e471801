"""Gives each log its kind, and gathers the logs of one kind, which will share a route."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from headrace.rows.mapping import NO_OPTIONS
from headrace.rows.zones import ABBREVIATIONS
from headrace_harvester.parse.formats.colours import without_colours
from headrace_harvester.parse.formats.keyed import NOT_AN_ARRAY
from headrace_harvester.parse.formats.lines import Lines
from headrace_harvester.records.splitting import Splitter, marked_encoding
from headrace_harvester.records.wrappers import WRAPPERS, WrapperName
from headrace_harvester.settings import ParseSettings
from headrace_harvester.suggest.formats import LINES, kinds_of
from headrace_harvester.suggest.formats.kind import MOST, Kind
from headrace_harvester.suggest.logs import Log, neighbourhood
from headrace_harvester.suggest.reading import texts_in
from headrace_harvester.suggest.samples import ASCII, UTF_8, Sample

LINES_JUDGED = 40_000  # of all logs together, to tell their formats
LINES_OF_A_LOG = range(20, 401)
LONGEST_LINE = 2**16  # characters; the patterns that tell a format have no deadline
MOST_APART = 30  # containers that differ only in their ids may have routes of their own

_ARRAY = re.compile(r'\s*\[\s*(?:\{\s*["}]|\]\s*$)')
_ZONE_NAME = re.compile(rf"\d:\d\d:\d\d(?:[.,]\d+)? ({'|'.join(ABBREVIATIONS)})\b")
_PLAIN = Lines((), NO_OPTIONS)


@dataclass(frozen=True)
class Reading:
    """How a log is read."""

    kind: Kind = LINES
    unwrap: WrapperName | None = None
    encoding: str = ASCII
    zone: str = ""  # the start of the name that its times have, as P for PST and PDT

    @property
    def signature(self) -> Hashable:
        encoding = UTF_8 if self.encoding == ASCII else self.encoding
        zone = self.zone if self.kind is not LINES else ""
        return self.kind.signature, self.unwrap, encoding, zone


@dataclass(eq=False)
class Group:
    """The logs of one route."""

    reading: Reading
    logs: list[Log] = field(default_factory=list)

    @property
    def samples(self) -> list[Sample]:
        return [sample for log in self.logs for sample in log.samples]


class Sorter:
    """It refuses the logs that no format can read, so make it before asking which are left out."""

    def __init__(self, logs: Sequence[Log], given: ParseSettings) -> None:
        self.fallen: dict[Log, str] = {}  # why a log lost its likeliest kind
        self._given = given
        self._readings: dict[Log, Reading] = {}
        self._next: dict[Log, Iterator[Kind]] = {}
        self._lines: dict[Log, list[str]] = {}
        most = LINES_JUDGED // max(sum(bool(log.samples) for log in logs), 1)
        for log in logs:
            self._recognise(log, min(max(most, LINES_OF_A_LOG.start), LINES_OF_A_LOG[-1]))
        self._logs = [log for log in logs if not log.is_left_out]
        for siblings in _by(lambda log: log.series, self._readings).values():
            self._reconcile(siblings)

    def demote(self, log: Log, why: str) -> bool:
        """Give it the next kind that may fit, if there is one."""
        if (reading := self._readings.get(log)) is None or reading.kind is LINES:
            return False
        kinds = (each for each in self._next[log] if each.signature != reading.kind.signature)
        self._readings[log] = replace(reading, kind=next(kinds, LINES))
        self.fallen.setdefault(log, why)
        return True

    def groups(self) -> list[Group]:
        """An empty or unopened log goes with those whose names are most like its own."""
        alike, homes = defaultdict[Hashable, list[Group]](list), dict[Log, Group]()

        def join(log: Log, reading: Reading) -> Group:
            groups = alike[reading.signature]
            group = next((each for each in groups if _are_alike(each.reading, reading)), None)
            if group is None:
                groups.append(group := Group(reading))
            group.logs.append(log)
            return group

        for log, reading in self._readings.items():
            homes[log] = join(log, reading)
        votes = defaultdict[Hashable, Counter[Group]](Counter)
        for log, home in homes.items():
            for key in (*_relations(log), neighbourhood(log)):
                votes[key][home] += 1
        for log in (each for each in self._logs if each not in homes):
            keys = (*_relations(log), *([] if log.is_empty else [neighbourhood(log)]))
            if vote := next((votes[key] for key in keys if key in votes), None):
                vote.most_common(1)[0][0].logs.append(log)
            else:
                join(log, Reading())
        return sorted(
            chain.from_iterable(alike.values()), key=lambda g: min(e.path for e in g.logs)
        )

    def _recognise(self, log: Log, most: int) -> None:
        for sample in [each for each in log.samples if _ARRAY.match(_start_of(each))]:
            log.refusals[sample.path] = f"is one JSON array: {NOT_AN_ARRAY}"
            log.samples.remove(sample)
        if not log.samples:
            return
        samples = log.samples[:4]
        unwrap = _wrapper(samples[0])
        encoding = UTF_8 if unwrap == "docker" else _encoding(e.encoding for e in log.samples)
        if encoding in ("cp1252", "latin-1") and self._given.encoding != UTF_8:
            encoding = self._given.encoding
        reading = Reading(LINES, unwrap, encoding)
        lines = [e for s in samples for e in self._lines_of(s, reading, most // len(samples))]
        self._next[log] = kinds_of(lines, is_wrapped=bool(unwrap))
        self._readings[log] = replace(reading, kind=next(self._next[log]), zone=_zone(lines))
        self._lines[log] = lines

    def _lines_of(self, sample: Sample, reading: Reading, most: int) -> list[str]:
        """From both ends, as the format will see them."""
        encoding = UTF_8 if reading.encoding == ASCII else reading.encoding
        encoding = marked_encoding(b"" if reading.unwrap else sample.head) or encoding
        splitter = Splitter(_PLAIN, None, self._given.max_record, encoding, None, reading.unwrap)
        lines = [text for _, texts in texts_in(sample, splitter) for text in texts]
        if len(lines) > most:
            lines[most * 2 // 3 : -most // 3] = []
        if lines and (mask := self._given.record_mask):
            form = "json" if lines[0][0] == "{" else "logfmt" if "=" in lines[0][:30] else "lines"
            lines = replace(mask, format=form).records(lines)[0]
        lines = [without_colours(line) for line in lines]
        return [e for e in lines if e.strip() and (len(e) <= LONGEST_LINE or e[0] == "{")]

    def _reconcile(self, siblings: Sequence[Log]) -> None:
        """A few lines show less than many, so the files of a series may differ only by chance."""
        readings = [self._readings[log] for log in siblings]
        encodings = {each.encoding for each in readings} - {ASCII}
        differ = len({(each.kind.signature, each.kind.fields) for each in readings}) > 1
        formats = {each.kind.keys["format"] for each in readings}
        kind = None
        if any(each.unwrap for each in readings):
            if len(siblings) > MOST_APART and differ:
                kind = self._common_kind(siblings) if len(formats) == 1 else LINES
        elif differ and len(formats) == 1 and formats != {"csv"}:
            kind = self._common_kind(siblings)
        for log, reading in zip(siblings, readings, strict=True):
            if len(encodings) == 1 and reading.encoding == ASCII and "16" not in min(encodings):
                reading = replace(reading, encoding=min(encodings))  # noqa: PLW2901
            self._readings[log] = replace(reading, kind=kind or reading.kind)

    def _common_kind(self, siblings: Sequence[Log]) -> Kind | None:
        titles = {self._readings[log].kind.title for log in siblings}
        lines = [line for log in islice(siblings, 50) for line in self._lines[log][:40]]
        kind = next(kinds_of(lines, is_wrapped=bool(self._readings[siblings[0]].unwrap)))
        return kind if titles - {"events"} <= {kind.title} else None


def _by(key: Callable[[Log], Hashable], logs: Iterable[Log]) -> dict[Hashable, list[Log]]:
    found = defaultdict[Hashable, list[Log]](list)
    for log in logs:
        found[key(log)].append(log)
    return found


def _relations(log: Log) -> tuple[Hashable, ...]:
    """From the nearest: its own series, the same on another host, its name in another folder."""
    return (log.host, log.series), ("", "", log.series), log.series[-1]


def _are_alike(one: Reading, other: Reading) -> bool:
    """Most loggers write a time, a level and a message, so half of the fields are too few."""
    ours, theirs = one.kind.fields, other.kind.fields
    return len(ours & theirs) * 3 >= len(ours | theirs) * 2


def _start_of(sample: Sample) -> str:
    encoding = marked_encoding(sample.head) or UTF_8
    return sample.head[:1024].decode(encoding, "replace").removeprefix("\ufeff")


def _wrapper(sample: Sample) -> WrapperName | None:
    *whole, rest = sample.head.split(b"\n", 20)
    lines = [line + b"\n" for line in whole or [rest] if line]
    for name, wrapper in WRAPPERS.items():
        if lines and sum(bool(wrapper.read_all(each, 1)) for each in lines) >= len(lines) * MOST:
            return name
    return None


def _zone(lines: Sequence[str]) -> str:
    names = (found[1] for line in lines[:5] if (found := _ZONE_NAME.search(line, endpos=80)))
    return re.sub("(?<=.)[SD]?T$", "", next(names, ""))


def _encoding(encodings: Iterable[str]) -> str:
    seen = Counter(each for each in encodings if each != ASCII)
    return "latin-1" if "latin-1" in seen else max(seen, key=seen.__getitem__, default=ASCII)
