"""MQTT topic filters: which are valid, what they match, and where they overlap."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from headrace.errors import quote


def check_filter(text: str) -> None:
    levels = text.split("/")
    if "#" in levels[:-1] or any(len(level) > 1 and {"+", "#"} & set(level) for level in levels):
        raise ValueError(
            f"{quote(text)} is not a filter: + and # stand for whole levels, and # comes last"
        )
    if levels[0] == "$share":
        raise ValueError(f"{quote(text)}: give the filter alone, and the group in MQTT_SHARE_GROUP")
    if not text.isprintable():
        raise ValueError(f"{quote(text)} holds a control character: separate filters with commas")


def unshared(subscription: str) -> str:
    """The filter, without `$share/<group>/`."""
    return subscription.split("/", 2)[2] if subscription.startswith("$share/") else subscription


def matcher(filters: Sequence[str]) -> Callable[[str], bool]:
    """A test of whether any of the filters matches a topic."""
    pattern = re.compile("|".join(map(_pattern, filters)), re.DOTALL)
    return lru_cache(maxsize=1024)(lambda topic: bool(pattern.fullmatch(topic)))


def _pattern(text: str) -> str:
    wildcards = {"+": "[^/]*", "#": ".*"}
    levels = text.removesuffix("/#").split("/")
    pattern = "/".join(wildcards.get(level, re.escape(level)) for level in levels)
    start = r"(?!\$)" if levels[0] in wildcards else ""  # $SYS and the like must be named
    return start + pattern + ("(?:/.*)?" if text.endswith("/#") else "")


def widest(filters: Sequence[str]) -> list[str]:
    """Without those that another covers: a broker may send a copy for each that matches."""
    distinct = list(dict.fromkeys(filters))
    return [a for a in distinct if not any(a != b and covers(b, a) for b in distinct)]


def covers(wide: str, narrow: str) -> bool:
    if wide[0] in "+#" and narrow[0] == "$":
        return False
    outer, inner = wide.split("/"), narrow.split("/")
    for at, level in enumerate(outer):
        if level == "#":
            return True
        if at == len(inner) or inner[at] == "#" or level not in ("+", inner[at]):
            return False
    return len(outer) == len(inner)


def overlap(first: str, second: str) -> bool:
    """Whether some topic matches both."""
    if {first[0], second[0]} in ({"$", "+"}, {"$", "#"}):
        return False
    shorter, longer = sorted((first.split("/"), second.split("/")), key=len)
    for one, other in zip(shorter, longer, strict=False):
        if "#" in (one, other):
            return True
        if one != other and "+" not in (one, other):
            return False
    return longer[len(shorter) :] in ([], ["#"])
