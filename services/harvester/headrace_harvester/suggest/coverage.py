"""The globs of each route: as wide as can be, for tomorrow's files, but with no file of another."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product, takewhile
from typing import NamedTuple

from headrace.errors import Stop
from headrace_harvester.hosts.globs import (
    ANY_DEPTH,
    Glob,
    is_literal,
    matches,
    matches_any,
    name_pattern,
)
from headrace_harvester.identity.names import log_name, originals, uncompressed
from headrace_harvester.suggest import shapes
from headrace_harvester.suggest.formats import LINES
from headrace_harvester.suggest.logs import LOCAL, Log, Site, where
from headrace_harvester.suggest.shapes import literal
from headrace_harvester.suggest.sorting import Group, Reading

MOST_GLOBS = 300  # on one host; each poll tries each of them on each name in its folder
MANY = 10  # logs, from which on their ending alone may be the glob
SEVERAL = 3  # logs, from which on a word that they share may be

_ANY_WORD = re.compile(r"^\*|(?<!\])\*.")  # but not the star of [0-9]*, or that for rotation


@dataclass
class Cover:
    """The files of one route."""

    globs: dict[str, list[Glob]] = field(default_factory=lambda: defaultdict(list))  # by host
    excluded: list[Glob] = field(default_factory=list)
    takes_new_containers: bool = False


class _File(NamedTuple):
    host: str
    path: str
    group: Group
    source: Glob  # the one of SOURCES that found it


class Paths:
    """Finds what a glob matches, without trying it on each of many thousand paths."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._sorted = sorted(paths)
        self._found: dict[Glob, list[str]] = {}

    def matching(self, glob: Glob) -> list[str]:
        if glob not in self._found:
            start = "".join(takewhile(is_literal, "/" + "/".join(glob)))
            first = bisect_left(self._sorted, start)
            near = self._sorted[first : bisect_left(self._sorted, start + "\U0010ffff")]
            fits = name_pattern(glob[-1]).match
            named = (path for path in near if fits(path, path.rfind("/") + 1))
            self._found[glob] = [path for path in named if matches(glob, path.split("/")[1:])]
        return self._found[glob]


class _Pool:
    """The files on some hosts that get the same globs, and whose each of them is."""

    def __init__(self, owners: Mapping[str, Group | None], *, is_narrowed: bool) -> None:
        """A route's `include` replaces the user's INCLUDE, so it must then take no other logs."""
        self._is_narrowed = is_narrowed
        self.globs = defaultdict[Group, list[Glob]](list)
        self._owners, self._paths = owners, Paths(owners)
        self._covered: set[str] = set()
        self._wide: list[tuple[Glob, Group]] = []  # no new log may match those of two groups
        self._verdicts: dict[tuple[Glob, Group], int] = {}

    def cover(self, path: str, group: Group, source: Glob) -> None:
        if path in self._covered:
            return
        for glob, least in _ladder(path, source, self._has_folder_alone(path, group, source)):
            if self._logs_in(glob, group) >= least and path in self._paths.matching(glob):
                if _is_wide(glob, path):
                    others = (each for each, owner in self._wide if owner is not group)
                    if self._is_narrowed or any(shapes.may_meet(glob, each) for each in others):
                        continue
                    self._wide.append((glob, group))
                self.globs[group].append(glob)
                self._covered.update(self._paths.matching(glob))
                break
        if sum(map(len, self.globs.values())) > MOST_GLOBS:
            raise Stop(
                f"it takes over {MOST_GLOBS} globs to keep the kinds of log apart, as around "
                f"{path}: narrow SOURCES, or leave some files out with EXCLUDE"
            )

    def owners_in(self, glob: Glob) -> set[Group | None]:
        return {self._owners[path] for path in self._paths.matching(glob)}

    def _has_folder_alone(self, path: str, group: Group, source: Glob) -> bool:
        """A folder of rotated copies, of a container or of local files may yet get other kinds."""
        if log_name(path) != path or shapes.has_id(path) or source == (ANY_DEPTH, "*"):
            return False
        folder = shapes.folder_shape(path.split("/")[1:-1], source[:-1])
        return bool(self._logs_in((*folder, source[-1]), group))

    def _logs_in(self, glob: Glob, group: Group) -> int:
        """How many it matches, or none if it matches any file that is not this group's."""
        if (glob, group) not in self._verdicts:
            paths = self._paths.matching(glob) if self.owners_in(glob) == {group} else []
            self._verdicts[glob, group] = len(set(map(log_name, paths)))
        return self._verdicts[glob, group]


def cover(sites: Sequence[Site], groups: list[Group]) -> dict[Group, Cover]:
    """It may add a group, for the containers that are yet to come."""
    covers = defaultdict[Group, Cover](Cover)
    homes = {log: group for group in groups for log in group.logs}
    owners = {site.host: _owners(site, homes) for site in sites}
    # Tomorrow a container may be on any of the hosts that have some, so those share their globs.
    pools = defaultdict[tuple[Glob, str] | str, list[_File]](list)
    for site in sites:
        for log in filter(homes.__contains__, site.logs):
            group = homes[log]
            covers[group].excluded += (_exactly(path, site.host) for path in log.refusals)
            for path in (file.path for file in log.files if file.path not in log.refusals):
                source = _source_of(path, site)
                unwrap = shapes.has_id(path) and group.reading.unwrap
                key = (source, str(unwrap)) if unwrap else site.host
                pools[key].append(_File(site.host, path, group, source))
    is_narrowed = any(site.listing.included for site in sites)
    for key, files in pools.items():
        hosts = list(dict.fromkeys(file.host for file in files))
        pool = _Pool(_merged(owners[host] for host in hosts), is_narrowed=is_narrowed)
        for file in files:
            pool.cover(file.path, file.group, file.source)
        if not isinstance(key, str) and not is_narrowed:
            _make_room_for_containers(pool, files[0], groups, covers)
        for host, (group, globs) in product(hosts, pool.globs.items()):
            covers[group].globs[host] = sorted({*covers[group].globs[host], *globs})
    for site in sites:
        _exclude_false_copies(site, owners[site.host], covers)
    return {group: covers[group] for group in groups if covers[group].globs}


def _owners(site: Site, homes: Mapping[Log, Group]) -> dict[str, Group | None]:
    """None for the files that no glob may match."""
    owners: dict[str, Group | None] = dict.fromkeys(site.listing.beside)
    owners |= {file.path: homes.get(log) for log in site.logs for file in log.files}
    if len({*owners.values()} - {None}) > 1:
        owners |= dict.fromkeys(_second_names(site))
    return owners


def _exclude_false_copies(
    site: Site, owners: Mapping[str, Group | None], covers: Mapping[Group, Cover]
) -> None:
    """A route also follows what is named like its log's copy, as `worker_2` is beside `worker`."""
    for path in site.listing.files:
        group = owners[path]
        for follower in filter(None, {*map(owners.get, originals(path))} - {group}):
            globs = covers[group].globs.get(site.host, ()) if group else ()
            own = [each for each in globs if matches_any([each], path)]
            covers[follower].excluded += own or [_exactly(path, site.host)]


def check_division(sites: Sequence[Site], taken: Sequence[Mapping[str, set[str]]]) -> None:
    """`taken` has each route's paths, by host."""
    for site in sites:
        seen: set[str] = set()
        for paths in (route.get(site.host, set()) for route in taken):
            if twice := seen & paths:
                problem = f"no globs keep {where(site.host, min(twice))} out of a second route"
                raise Stop(f"{problem}: leave it out with EXCLUDE, and give it a route by hand")
            seen |= paths


def _source_of(path: str, site: Site) -> Glob:
    steps = path.split("/")[1:]
    globs = site.listing.globs
    return globs[0] if len(globs) == 1 else next(each for each in globs if matches(each, steps))


def _second_names(site: Site) -> Iterator[str]:
    """The listing has a linked file once, but a route that matched only the link would load it."""
    links = (link for page in site.listing.pages.values() for link in page.links)
    paths = (link.decode(errors="backslashreplace") for link in links)
    return (path for path in paths if path not in site.listing.files)


def _merged(hosts: Iterable[Mapping[str, Group | None]]) -> dict[str, Group | None]:
    merged: dict[str, Group | None] = {}
    for owners in hosts:
        merged |= {p: each if merged.get(p, each) is each else None for p, each in owners.items()}
    return merged


def _exactly(path: str, host: str) -> Glob:
    steps = tuple(map(literal, path.split("/")[1:]))
    return (ANY_DEPTH, steps[-1]) if host == LOCAL else steps


def _is_wide(glob: Glob, path: str) -> bool:
    """Whether it has a wildcard for a word, and so matches other logs than those of this series."""
    steps = zip(glob[::-1], shapes.series(path)[::-1], strict=False)
    return any(len(_ANY_WORD.findall(step)) > len(_ANY_WORD.findall(own)) for step, own in steps)


def _ladder(path: str, source: Glob, has_folder_alone: bool) -> Iterator[tuple[Glob, int]]:
    """The globs that may serve, the widest first, each with the logs that it must match."""
    *folder, name = path.split("/")[1:]
    yield source, 1
    star = "*" * source[-1].endswith("*")
    stems = (shapes.unrotated(name), uncompressed(name)) if star else (name,)
    ending = stems[0][stems[0].rfind(".") :] if "." in stems[0] else ""
    names = [(f"*{literal(ending)}{star}", MANY)] if ending else []
    if has_folder_alone:  # so next month's export loads too, whatever it is called
        any_name = names[0][0] if names and source[-1] == "*" else source[-1]
        yield (*shapes.folder_shape(folder, source[:-1]), any_name), 1
    names += [(shapes.loose_shape(stems[0]) + star, 2)]
    names += [(each + star, SEVERAL) for each in shapes.by_one_word(stems[0])]
    for spell in (shapes.shape, shapes.tight_shape, literal):
        names += [(spell(stem).removesuffix(star) + star, 1) for stem in stems]
        names += [(spell(name), 1)]
    folders = list(dict.fromkeys(_folders(folder, source[:-1])))
    # A name that tomorrow's file has too is worth more than a folder that tomorrow's log is in.
    for (step, logs), (start, least) in product(dict.fromkeys(names), folders):
        yield (*start, step.replace("**", "*")), max(logs, least)


def _folders(folder: Sequence[str], source: Glob) -> Iterator[tuple[Glob, int]]:
    # A folder that a glob spells out must exist, and a container's does not for long.
    exact = tuple(literal(step) + "*" * shapes.has_id(step) for step in folder)
    if source == (ANY_DEPTH,):  # local files, whose folders a host is the less likely to have
        for depth, steps in product(range(len(folder) + 1), (shapes.folder_shape(folder), exact)):
            yield (ANY_DEPTH, *steps[len(folder) - depth :]), 1
        return
    if ANY_DEPTH not in source:
        yield source, 2
    yield shapes.folder_shape(folder, source), 1
    yield exact, 1


def _make_room_for_containers(
    pool: _Pool, known_one: _File, groups: list[Group], covers: Mapping[Group, Cover]
) -> None:
    """A container of a new name may write anything, so it goes to a route that takes any line."""
    _, path, like, source = known_one
    *folder, name = path.split("/")[1:]
    known = list(takewhile(lambda step: not shapes.has_id(step), folder))
    name = uncompressed(shapes.unrotated(name))
    ending = shapes.after_id(name) if shapes.has_id(name) else name.lstrip("0123456789")
    stranger = [*known, *["1"] * (len(folder) - len(known)), f"1{ending}"]
    for group, globs in pool.globs.items():
        if any(matches(glob, stranger) for glob in globs):
            covers[group].takes_new_containers = True
            return
    root = [ANY_DEPTH, *known[-1:]] if source[0] == ANY_DEPTH else known
    star = "*" * source[-1].endswith("*")
    steps = (each if each == ANY_DEPTH else literal(each) for each in root)
    wide = (*steps, *["*"] * (len(folder) - len(known)), f"*{literal(ending)}{star}")
    if not matches(source, stranger) or not pool.owners_in(wide) <= pool.globs.keys():
        return
    reading = Reading(LINES, like.reading.unwrap)
    rest = next((each for each in groups if each.reading.signature == reading.signature), None)
    if rest is None:
        groups.append(rest := Group(reading))
    pool.globs[rest] = [wide]
    covers[rest].excluded += [e for g, globs in pool.globs.items() if g is not rest for e in globs]
    covers[rest].takes_new_containers = True
