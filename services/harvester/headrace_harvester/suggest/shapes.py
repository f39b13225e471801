"""What the names of a series of files have in common, as a glob that tomorrow's file fits too."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from headrace_harvester.hosts.globs import ANY_DEPTH, Glob, is_literal, name_pattern
from headrace_harvester.identity.names import uncompressed

NUMBER = "[0-9]*"

_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{12,}"
_HAS_ID = re.compile(rf"(?<![A-Za-z0-9])(?:{_ID}|[0-9a-f]{{32,}})(?![A-Za-z0-9])")
_CALENDAR = re.compile(
    r"(?<=[._-])(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
    r"(?![A-Za-z])"
)
_MORE_DIGITS = r"(?:[0-9]|[._:T-](?=[0-9]))*"
# A digit or two in a word, as in apache2 and w3c, are a part of the name.
_STAMP = re.compile(rf"(?:(?<![^\W_])[0-9]|[0-9]{{4}}){_MORE_DIGITS}")
_ANY_NUMBER = re.compile(rf"{_STAMP.pattern}|[0-9]+(?![^\W_]){_MORE_DIGITS}")
_ROTATION = re.compile(r"(?<=.)(?:[._-](?:[0-9][0-9T:._-]*Z?|old))+$")
# Kubernetes names a link pod_namespace_container-id.log, and each new pod has another name.
_POD = re.compile(r"^[^_]+(?=_[^_]+_[^_]+-[0-9a-f]{64}\.log)")
_VARIES = "/"  # which no name holds, so it can mark the place of a wildcard


def has_id(name: str) -> bool:
    return bool(_HAS_ID.search(name))


def after_id(name: str) -> str:
    return str(_HAS_ID.split(name)[-1])


def literal(name: str) -> str:
    """Only this name. A backslash stands for bytes that are not UTF-8, which no glob can spell."""
    return re.sub(r"[\\\x00-\x1f\x7f]|^\s|\s$", "?", re.sub(r"[*?\[%]", r"[\g<0>]", name))


def unrotated(name: str) -> str:
    return _ROTATION.sub("", uncompressed(name))


def shape(name: str) -> str:
    """`app-[0-9]*.log` for `app-2024-03-01.log`."""
    return _shape(name, _STAMP, lambda _: NUMBER)


def loose_shape(name: str) -> str:
    """`web[0-9]*.log` for `web1.log`."""
    return _shape(name, _ANY_NUMBER, lambda _: NUMBER)


def tight_shape(name: str) -> str:
    """`app-????-??-??.log`, which does not match `app-2024-03-01-error.log`."""
    return _shape(name, _STAMP, lambda number: re.sub("[0-9]", "?", number))


def by_one_word(name: str) -> list[str]:
    """`*.access.log` and `shop.*.log` for `shop.example.access.log`."""
    last = re.search(r"[._-][A-Za-z]+\.[A-Za-z]+$", name)
    first = re.fullmatch(r"([A-Za-z]+[._-]).+(\.[A-Za-z]+)", name)
    return [*([f"*{last[0]}"] if last else []), *([f"{first[1]}*{first[2]}"] if first else [])]


def _shape(name: str, numbers: re.Pattern[str], wildcard: Callable[[str], str]) -> str:
    marked = _CALENDAR.sub(_VARIES, _HAS_ID.sub(_VARIES, _POD.sub(_VARIES, name)))
    glob = numbers.sub(lambda found: wildcard(found[0]), literal(marked))
    return re.sub(rf"\*?{_VARIES}+", "*", glob)


def may_meet(one: Glob, other: Glob) -> bool:
    """Whether a log could match both, as `web-error.log` does `web-*.log` and `*-error.log`."""
    if len(one) != len(other) and ANY_DEPTH not in one + other:
        return False
    # The last star is for what rotation adds.
    ours, theirs = ((glob[-1].removesuffix("*") or "*", *glob[-2::-1]) for glob in (one, other))
    return all(map(_steps_may_meet, ours, theirs))


def _steps_may_meet(one: str, other: str) -> bool:
    if is_literal(one) or is_literal(other):
        return bool(name_pattern(one).match(other) or name_pattern(other).match(one))
    ours, theirs = (re.split(r"[*?]|\[.+?\]", each) for each in (one, other))
    starts, ends = (sorted((ours[at], theirs[at]), key=len) for at in (0, -1))
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])


def folder_shape(folder: Sequence[str], source: Glob = (ANY_DEPTH,)) -> Glob:
    """It is no wider than `source`, the folders of the glob that found it."""
    if ANY_DEPTH not in source:
        return tuple(
            _step(step) if given == "*" or _step(step) == literal(step) else given
            for step, given in zip(folder, source, strict=True)
        )
    return tuple(step if step in source else _step(step) for step in folder)


@lru_cache(maxsize=4096)
def _step(name: str) -> str:
    return "*" if has_id(name) else shape(name)


def series(path: str) -> Glob:
    """The same for the files of all days, all workers and all containers of one name."""
    *folder, name = path.split("/")[1:]
    return *map(_step, folder), loose_shape(unrotated(name))
