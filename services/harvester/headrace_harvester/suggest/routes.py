"""The keys of one route, each with its evidence."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any
from urllib.parse import quote

from headrace.csv.names import can_name_a_column
from headrace.rows import Clock, Column, Notation, convert
from headrace.settings import Environment
from headrace.suggest import (
    Guess,
    Proposal,
    guess_columns,
    guess_time,
    settings_of,
    shown,
    unique_name,
)
from headrace.suggest.columns import TIME
from headrace_harvester import PREFIX
from headrace_harvester.hosts.globs import ANY_DEPTH, Glob
from headrace_harvester.hosts.sources import Source
from headrace_harvester.parse.formats import EXTRA, SOURCE_COLUMNS
from headrace_harvester.parse.formats.base import STREAM_COLUMNS
from headrace_harvester.settings import HarvesterSettings, ParseSettings, SourceSettings
from headrace_harvester.suggest import shapes
from headrace_harvester.suggest.coverage import Cover
from headrace_harvester.suggest.logs import LOCAL, Log, in_turn
from headrace_harvester.suggest.reading import records_in
from headrace_harvester.suggest.samples import ASCII, UTF_8
from headrace_harvester.suggest.sorting import Group

# The variables that say how to read one kind of log. A route would inherit them.
OF_ONE_KIND = (
    *("format", "pattern", "columns", "record_start", "unwrap"),
    *("csv_delimiter", "csv_quote", "csv_escape", "csv_header"),
)
CONDITIONS = ("select", "skip")
MOST_RECORDS = 5000  # from which a route's types are guessed

_NO_NAME = frozenset(("log", "logs", "txt", "out", "var", "tmp", "json", "jsonl", "csv", "ex", "u"))
_VAGUE = frozenset(("access", "error", "current", "main", "server", "stdout", "stderr"))
_WRAPPED = {"docker": "Docker's json-file driver", "cri": "containerd or CRI-O"}
_NO_ZONE = "the times have no zone: name the one of their clock, as Europe/Berlin"


def name_for(group: Group, taken: Collection[str]) -> str:
    """The logs' own name if they share one. No table may be another's ledger or rejects."""
    kind, unwrap = group.reading.kind, group.reading.unwrap
    names = Counter(map(_name_of, group.logs[:200]))
    common = [word for word in next(iter(names), ()) if all(word in each for each in names)]
    if unwrap and kind.title == "lines":  # where the containers of tomorrow go too
        common = ["containers"]
    elif unwrap and not common:
        common = ["container", kind.title]
    name = unique_name(" ".join(common) or kind.title, ())
    if name in taken and kind.title not in name:
        name = f"{name}_{kind.title}"
    return unique_name(re.sub("_(files|rejects)$", r"_\1_log", name), taken)


def _name_of(log: Log) -> tuple[str, ...]:
    def words(step: str) -> list[str]:
        plain = re.sub(r"\[0-9\]|[*?]", " ", step)
        return [each for each in re.findall(r"[^\W_]+", plain.lower()) if each not in _NO_NAME]

    *folders, name = log.path.split("/")[1:]
    own = words(shapes.shape(shapes.unrotated(name)))
    if own and not _VAGUE.issuperset(own):
        return tuple(own)
    if folders and shapes.has_id(folders[-1]):
        return tuple(own)
    program = words(shapes.shape("".join(folders[-1:])))
    return *(program if len(program) <= 2 else ()), *own


def files_of(
    cover: Cover, sources: SourceSettings | None, given: Sequence[Glob]
) -> Iterator[Guess]:
    """`given` is the user's EXCLUDE, whose place the route's takes."""
    if sources is None:
        if (ANY_DEPTH, "*") not in cover.globs[LOCAL]:
            names = list(map(_spelt, cover.globs[LOCAL]))
            yield Guess("include", names, "Of the files in SOURCES, those that have these names.")
    elif not sources.include and all(map(_is_plain, sources.sources)):
        users = {host.name: host.server.user for host in sources.hosts}
        yield Guess("sources", list(_urls(cover, users)))
    else:
        evidence = "These files of SOURCES, whose logins, options and labels stay in the variable."
        yield Guess("include", list(_urls(cover, {})), evidence)
    if cover.excluded:
        globs = list(dict.fromkeys(map(_spelt, [*given, *cover.excluded])))
        yield Guess("exclude", globs, "These files cannot be loaded, or belong to another route.")


def _is_plain(source: Source) -> bool:
    return source.model_fields_set == {"url"} and not source.url[0].password


def _urls(cover: Cover, users: dict[str, str | None]) -> Iterator[str]:
    for host, globs in cover.globs.items():
        login = f"{quote(user, safe='')}@" if (user := users.get(host)) else ""
        server = f"[{host}]" if host.count(":") > 1 and not host.startswith("[") else host
        for glob in globs:
            path = re.sub(r"[%@=\s]", lambda found: quote(found[0], safe=""), "/".join(glob))
            yield f"sftp://{login}{server}/{path}"


def _spelt(glob: Glob) -> str:
    return "/".join(glob[1:]) if glob[0] == ANY_DEPTH else "/" + "/".join(glob)


def reading_of(group: Group, environment: Environment, labels: Sequence[str]) -> list[Guess]:
    """All but the route's files. Raises `BadSettings`."""
    kind = group.reading.kind
    guesses = [*_bytes_to_text(group, environment), *kind.guesses]
    keys = {each.key for each in guesses}
    for key in OF_ONE_KIND:
        if key not in keys | {"columns"} and environment.has(PREFIX + key.upper()):
            guesses.append(Guess(key, "", f"{PREFIX}{key.upper()} is not meant for these logs."))
    # The records are wanted before any condition, which may name a column that is yet to come.
    bare = [*guesses, *(Guess(key, "") for key in ("columns", *CONDITIONS) if key not in keys)]
    [settings] = settings_of(
        [Proposal("it", [], bare)], environment, HarvesterSettings, ParseSettings
    )
    columns = _columns(group, settings, labels)
    if environment.has(f"{PREFIX}TIMEZONE"):  # the user has said it, unless the times name another
        columns = [each for each in columns if each.key != "timezone" or each.evidence]
    if environment.has(f"{PREFIX}COLUMNS") and all(isinstance(e.key, str) for e in columns):
        columns.append(Guess("columns", "", f"{PREFIX}COLUMNS is not meant for these logs."))
    own_kinds = {column.kind for column in settings.record_format.columns}
    has_time = "timestamp" in own_kinds or any(_is_time(each.value) for each in columns)
    if environment.has(f"{PREFIX}KEEP") and not has_time:
        guesses.append(Guess("keep", "", doubt="the rows have no time, so KEEP cannot remove them"))
    return [*guesses, *columns]


def _bytes_to_text(group: Group, environment: Environment) -> Iterator[Guess]:
    unwrap, encoding = group.reading.unwrap, group.reading.encoding
    if unwrap:
        yield Guess("unwrap", unwrap, f"The lines are wrapped by {_WRAPPED[unwrap]}.")
    if encoding.startswith("utf-16"):
        doubt = "the files have no byte-order mark, but every other byte is NUL"
        yield Guess("encoding", encoding, doubt=doubt)
    elif encoding not in (ASCII, UTF_8):
        doubt = (
            "the text is not UTF-8, and no bytes show which encoding it is. If its letters come "
            f"out wrong, set {PREFIX}ENCODING, as to cp1251 or cp932, and run suggest again"
        )
        yield Guess("encoding", encoding, doubt=doubt)
    elif environment.has(f"{PREFIX}ENCODING"):
        yield Guess("encoding", UTF_8, "The sample is valid in it.")


def _columns(group: Group, settings: ParseSettings, labels: Sequence[str]) -> list[Guess]:
    kind, own = group.reading.kind, {each.name: each for each in settings.record_format.columns}
    samples = list(islice(in_turn([log.samples for log in group.logs]), MOST_RECORDS // 10))
    records: list[dict[str, Any]] = []
    for sample in samples if kind.title != "lines" else ():
        found = list(records_in(sample, settings))
        records += found[:: len(found) * len(samples) // MOST_RECORDS + 1]
    fixed = [Guess(("columns", name), value) for name, value in kind.columns.items()]
    reserved = (*SOURCE_COLUMNS, EXTRA, *(STREAM_COLUMNS if group.reading.unwrap else ()))
    taken = {*(name for name in own if not kind.is_open(name)), *(e.name for e in reserved)}
    taken |= kind.columns.keys()
    # As the CSV reader does, or 2.500 would get a type under which `run` rejects it.
    suspects_comma = settings.csv_delimiter == ";"
    notation = Notation(settings.nulls, settings.decimal, suspects_comma)
    fields = [{k: v for k, v in each.items() if kind.is_open(k)} for each in records]
    guessed = guess_columns(fields, taken=taken, zone=settings.timezone, notation=notation)
    if TIME in taken and (time := guessed.time):  # the format has the records' own time
        other = replace(time, name=unique_name(time.source, taken))
        guessed = replace(guessed, time=None, others=[other, *guessed.others])
    # A pattern's group is a column of text as it is.
    groups = settings.patterns.columns if settings.patterns else {}
    others = [e for e in guessed.others if e.doubt or e.kind != "text" or e.source not in groups]
    guesses = replace(guessed, others=others).guesses
    if TIME in taken and kind.has_local_time and not any(e.key == "timezone" for e in guesses):
        guesses[:0] = _zone(records, settings, is_fixed=TIME in kind.columns)
    taken |= {*own, *(each.key[-1] for each in guesses)}
    if records and kind.title == "csv":
        blank = sorted(filter(can_name_a_column, kind.fields.difference(taken, *records)))
        fixed += [Guess(("columns", name), "text", "The sample has no value.") for name in blank]
    loosened = _loosened(own.values(), records, notation)
    return [*guesses, *fixed, *loosened, *_origins(group, labels, taken)]


def _loosened(
    columns: Iterable[Column], records: list[dict[str, Any]], notation: Notation
) -> Iterator[Guess]:
    """A format's own columns of numbers become text where the logs have words in them."""
    for column in (each for each in columns if each.kind in ("int", "float")):
        values = [record.get(column.name) for record in records]
        if refused := convert([column], [values], Clock(), notation=notation).refused:
            odd = shown(column.name, values[min(refused)])
            doubt = f"{odd} is no number: to have such a record rejected instead, delete this key"
            yield Guess(("columns", column.name), "text", doubt=doubt)


def _zone(records: list[dict[str, Any]], settings: ParseSettings, *, is_fixed: bool) -> list[Guess]:
    """For a format that reads its own time."""
    if is_fixed:
        return [Guess("timezone", str(settings.timezone), doubt=_NO_ZONE)]
    times = [each[TIME] for each in records if TIME in each]
    time = guess_time(TIME, times[:: len(times) // 200 + 1], settings.timezone)
    return [time.zone] if time and time.zone else []


def _origins(group: Group, labels: Sequence[str], taken: set[str]) -> Iterator[Guess]:
    """The columns that say where a row is from, beyond its host and its path."""
    origins = {label: f"@labels.{label}" for label in labels}
    folders = [log.path.split("/")[-3:-1] for log in group.logs]
    if group.reading.unwrap and all(len(each) == 2 for each in folders):
        if group.reading.unwrap == "cri" and all(shapes.has_id(pod) for pod, _ in folders):
            origins |= {"pod": "@path.-3", "container": "@path.-2"}
        elif all(shapes.has_id(container) for _, container in folders):
            origins |= {"container": "@path.-2"}
    for name, source in origins.items():
        taken.add(name := unique_name(name, taken))
        yield Guess(("columns", name), {"type": "text", "from": source})


def _is_time(definition: object) -> bool:
    return (definition.get("type") if isinstance(definition, dict) else definition) == "timestamp"
