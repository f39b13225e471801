"""What rotation does to a file's name: it adds a number, a date or a compression suffix."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

_IN_HAND = 256  # paths, of which each is asked about several times in a row

# The kubelet compresses `0.log.20240301-101500` under that name with `.tmp`, and then renames it.
_COMPRESSION = re.compile(r"\.(?:gz|zst|bz2|xz|lz4|zip|(?<=\.[0-9]{8}-[0-9]{6}\.)tmp)$")
_STAMP = r"(?:[0-9][0-9T:._-]*Z?|old)"
_STAMP_AT_END = re.compile(rf"(?<=.)[._-](?={_STAMP}$)")
_STAMP_AFTER_EXTENSION = re.compile(rf"(?<=.)(\.[A-Za-z]+)[._-]{_STAMP}$")
_DATE = r"[._-](?:19|20)[0-9]{2}-?[01][0-9]-?[0-3][0-9](?:[._T-]?[0-9]+)*"
_SURE_STAMP = re.compile(rf"(?:{_DATE}|(?<=[^\W\d])\.[0-9]{{1,3}}|\.old)(?=\.|$)")
_ANY_STAMP = re.compile(r"[._-][0-9][0-9T_-]*(?=\.|$)|\.old$")
_DATE_AT_START = re.compile(r"[0-9][0-9T_-]{5,}[._-](.+)")
_EXTENSION = re.compile(r"(.+)(\.[A-Za-z]\w*)")
_COUNTER = re.compile(r"(.+)(?:\.([0-9]{1,3})|[._-]([0-9]{1,5})(\.[A-Za-z]\w*))")
_DATE_AT_END = re.compile(r"[0-9]{4}[0-9T:._-]*$")
_NUMBER = re.compile(r"(?<=[._-])[0-9]+(?=(?:\.[A-Za-z]\w*)?$)")
_DIGITS = re.compile(r"[0-9]+")


class Generation(NamedTuple):
    log: str
    number: int
    is_inserted: bool  # as in `app-2.log`, which may as well be the log of a second worker


class Place(NamedTuple):
    """It sorts a log's files of one kind, oldest first, and the unrotated one after them all."""

    kind: Literal["dated", "numbered", "unrotated"]
    number: int = 0  # below zero, so that it counts up to the live log
    name: str = ""


def folder_of(path: str) -> str:
    return path[: path.rfind("/") + 1]


def name_of(path: str) -> str:
    return path[path.rfind("/") + 1 :]


def uncompressed(path: str) -> str:
    return _COMPRESSION.sub("", path)


@lru_cache(_IN_HAND)
def originals(path: str) -> tuple[str, ...]:
    """The paths in its folder from which rotation could have made this one."""
    folder, name = folder_of(path), name_of(path)
    return tuple(folder + each for each in dict.fromkeys(_unstamped(name)) if each != name)


def _unstamped(name: str) -> Iterator[str]:
    yield (plain := uncompressed(name))
    yield from (plain[: stamp.start()] for stamp in _STAMP_AT_END.finditer(plain))
    if parts := _EXTENSION.fullmatch(plain):
        stem, extension = parts.groups()
        yield from (stem[: stamp.start()] + extension for stamp in _STAMP_AT_END.finditer(stem))
    if dated := _DATE_AT_START.fullmatch(plain):
        yield dated[1]


def generation(path: str) -> Generation | None:
    """For a name with a small number, which the next rotation may count up."""
    found = _COUNTER.fullmatch(uncompressed(name_of(path)))
    if found is None or _DATE_AT_END.search(found[1]):
        return None
    stem, last, inserted, extension = found.groups()
    log = folder_of(path) + stem + (extension or "")
    return Generation(log, int(last or inserted), bool(inserted))


def with_number(path: str, number: int) -> str:
    """Another generation, of a path that has a `generation`."""
    plain = uncompressed(path)
    return _NUMBER.sub(str(number), plain) + path[len(plain) :]


def has_inserted_number(path: str) -> bool:
    counted = generation(path)
    return counted is not None and counted.is_inserted


def are_of_a_series(path: str, other: str) -> bool:
    """Whether they differ only in their numbers, as the files of two days or two orders do."""
    return path != other and _DIGITS.sub("0", path) == _DIGITS.sub("0", other)


def log_name(path: str) -> str:
    """The path that a log shares with its rotated copies: `app.log` for `app.log-20240301.gz`.

    `worker-1.log` is left as it is, since `worker-2.log` may be written side by side with it.
    """
    name = _STAMP_AFTER_EXTENSION.sub(r"\1", uncompressed(name_of(path)))
    return folder_of(path) + _SURE_STAMP.sub("", name)


@lru_cache(_IN_HAND)
def family(path: str) -> str:
    """The path without any number or date. It groups files for their turn, and proves nothing."""
    return folder_of(path) + _ANY_STAMP.sub("", uncompressed(name_of(path)))


def place_in_rotation(path: str) -> Place:
    if counted := generation(path):
        return Place("numbered", -counted.number)
    plain = uncompressed(path)
    return Place("unrotated") if log_name(path) == plain else Place("dated", name=plain)


def age_order(path: str, modified: int, *, is_copy: bool = False) -> tuple[int, int, str]:
    """Oldest first. Within one second, a higher generation is older, and the live file newest."""
    counted = generation(path)
    if counted and (is_copy or not counted.is_inserted):
        return modified, -counted.number - 2, path
    return modified, -(family(path) != path), path
