"""Sparkplug's topics: `spBv1.0/group/KIND/node` and `spBv1.0/group/KIND/node/device`."""

from collections.abc import Sequence
from typing import NamedTuple

from headrace.errors import quote
from headrace_writer import topics

NAMESPACE = "spBv1.0"
EVERYTHING = f"{NAMESPACE}/#"
SAMPLE = f"{NAMESPACE}/group/NDATA/node"
LONGEST_TOPIC = 1000

BIRTHS, DEATHS = ("NBIRTH", "DBIRTH"), ("NDEATH", "DDEATH")
DATA, COMMANDS = ("NDATA", "DDATA"), ("NCMD", "DCMD")
STATE = "STATE"
_LEVELS = {
    kind: levels
    for pair in (BIRTHS, DEATHS, DATA, COMMANDS)
    for kind, levels in zip(pair, (3, 4), strict=True)
}


class Address(NamedTuple):
    kind: str
    node: str  # the topic up to its node, without the kind. A bridge may have added a prefix
    device: str  # empty for the node itself
    source: str  # as rows have it

    @property
    def sender(self) -> str:
        return f"{self.node}/{self.device}" if self.device else self.node


def address_of(topic: str) -> Address | None:
    """None for a topic that is not Sparkplug's."""
    prefix, levels = _split(topic)
    if (len(levels) == 2 and levels[0] == STATE) or topic.startswith(f"{STATE}/"):  # as before 3.0
        return Address(STATE, "", "", "")
    if len(levels) < 3 or _LEVELS.get(levels[1]) != len(levels) or not all(levels):
        return None
    if len(topic) > LONGEST_TOPIC:
        return None
    group, kind, node, *device = levels
    source = "/".join([group, node, *device])
    return Address(kind, f"{prefix}{group}/{node}", "".join(device), source)


def command_topic(node: str) -> str:
    group, _, name = node.rpartition("/")
    return f"{group}/NCMD/{name}"


def check_filters(filters: Sequence[str]) -> None:
    """Raise `ValueError` for filters that take a node's data without all that its `seq` counts."""
    takes = topics.matcher(filters)
    for each in filters:
        prefix, levels = _split(each)
        # As a topic, a wildcard is a name that only another wildcard matches.
        group, kind, node, device, *_ = [*levels, *["+"] * 4]
        group, kind, node = (level.replace("#", "+") for level in (group, kind, node))
        if not prefix or kind not in ("+", *BIRTHS, *DATA):
            continue
        needed = [f"{prefix}{group}/N{what}/{node}" for what in ("BIRTH", "DATA", "DEATH")]
        if kind.startswith("D") or (len(levels) > 3 and device != "#"):
            needed += [f"{prefix}{group}/D{what}/{node}/+" for what in ("BIRTH", "DATA", "DEATH")]
        if missing := next((topic for topic in needed if not takes(topic)), None):
            raise ValueError(
                f"{quote(each)} needs {quote(missing)} too, since one seq counts all messages of a "
                f"node and its devices: take {quote(f'{prefix}{group}/+/{node}/#')}, and leave "
                "out what you don't want with MQTT_EXCLUDE"
            )


def _split(topic: str) -> tuple[str, list[str]]:
    """What ends with the namespace, and the levels after it."""
    prefix, found, rest = f"/{topic}".partition(f"/{NAMESPACE}/")
    return ((prefix + found)[1:], rest.split("/")) if found else ("", [])
