"""The fields of some documents as the cluster sees them, with the values that each one takes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from headrace.documents.paths import Document, Path, escaped
from headrace.suggest import is_secret
from headrace.suggest.names import words
from headrace_enricher.search.room import CROWD_OF_NUMBERED, CROWD_OF_WORDS
from headrace_enricher.settings import STAMP, source_of

DEEPEST = 19  # levels of objects; an index allows one more by default
MOST_KEYS = 400  # of one object, if they are to be fields
FEW_IDS = 4

_NUMBERED = re.compile(r"[\d@]")
_ID = re.compile(r"[\d-]+|\S+@\S+|.*[0-9a-f]{8}.*|.*:\d+")


@dataclass(frozen=True, eq=False)
class Field:
    keys: tuple[str | None, ...]  # None stands for any key of an object whose keys are ids
    path: str  # with a `*` for each list on the way, but not for one at its end
    values: list[Any]  # a list's elements in its place, and no null
    is_list: bool  # in some document
    in_list: bool
    ids: int = 0  # how many of its keys are ids, and no fields
    has_bad_keys: bool = False  # that the cluster refuses, or too many levels

    @cached_property
    def name(self) -> str:
        """The cluster's name for it."""
        return ".".join(key or "*" for key in self.keys)

    @cached_property
    def words(self) -> list[str]:
        return words(self.keys[-1] or "") if self.keys else []

    @cached_property
    def types(self) -> set[type]:
        return set(map(type, self.values))

    @cached_property
    def texts(self) -> list[str]:
        return [each for each in self.values if type(each) is str and each]

    @cached_property
    def is_plain(self) -> bool:
        """Whether a setting can name it, and it holds no objects."""
        return None not in self.keys and dict not in self.types and can_be_spelt(self.path)


def fields_of(documents: Iterable[Document]) -> list[Field]:
    """The documents themselves come first, and each object before the fields inside it."""
    copied = [{k: v for k, v in d.items() if k[:1] != "_" and k != STAMP} for d in documents]
    return list(_fields((), "", copied, in_list=False))


def is_refused(key: str) -> bool:
    """The cluster opens an object at each dot, and gives nothing an empty name."""
    return not all(map(str.strip, key.split("."))) or not _is_unicode(key)


def can_be_spelt(path: str) -> bool:
    with suppress(ValueError):
        read = source_of(path.strip())
        return _is_unicode(path) and isinstance(read, Path) and str(read) == path
    return False


def _is_unicode(text: str) -> bool:
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def _fields(
    keys: tuple[str | None, ...], path: str, found: list[Any], *, in_list: bool
) -> Iterator[Field]:
    is_list = list in map(type, found)
    values = _flat(found)
    objects = [each for each in values if type(each) is dict]
    members: defaultdict[str, list[Any]] = defaultdict(list)
    for each in objects:
        for key, value in each.items():
            members[key].append(value)
    crowd = _ids_among(members, len(objects), is_top=not keys)
    # A secret among many keys keeps its name, by which it is found.
    ids = [key for key in crowd if _NUMBERED.search(key) or not is_secret(key)]
    under_ids = [value for key in ids for value in members.pop(key)]
    for key in [key for key in members if "." in key and not is_refused(key)]:
        head, _, rest = key.partition(".")
        members[head] += [{rest: each} for each in members.pop(key)]
    is_too_deep = bool(members) and len(keys) >= DEEPEST
    has_bad_keys = is_too_deep or any(map(is_refused, members))
    yield Field(keys, path, values, is_list, in_list, len(ids), has_bad_keys)
    if is_too_deep:
        return
    start, in_list = f"{path}.{'*.' * is_list}" if keys else "", in_list or is_list
    for key, inner in members.items():
        yield from _fields((*keys, key), start + escaped(key), inner, in_list=in_list)
    if under_ids:
        yield from _fields((*keys, None), f"{start}*", under_ids, in_list=True)


def _flat(values: Sequence[Any]) -> list[Any]:
    while list in map(type, values):
        values = [item for each in values for item in (each if type(each) is list else (each,))]
    return [each for each in values if each is not None]


def _ids_among(members: dict[str, list[Any]], objects: int, *, is_top: bool) -> list[str]:
    """A field's name comes again in most objects, and an id in few."""
    rare = [key for key, values in members.items() if len(values) * 2 <= objects or objects == 1]
    numbered = list(filter(_NUMBERED.search, rare))
    if is_top:  # where the fields of several types may meet
        is_crowd = len(numbered) >= CROWD_OF_WORDS
        return rare if len(rare) - len(numbered) > MOST_KEYS else numbered * is_crowd
    very_rare = [key for key in rare if len(members[key]) * 20 <= objects]
    is_crowd = (
        len(members) > MOST_KEYS
        or len(numbered) >= CROWD_OF_NUMBERED
        or len(very_rare) >= CROWD_OF_WORDS
        or (objects > 1 and len(numbered) == len(members) >= FEW_IDS)
        or (len(rare) == len(members) > 1 and all(_ID.fullmatch(key[:100]) for key in members))
    )
    return list(members) if is_crowd else []
