"""When to ask a node for a new birth, and the command that does.

A birth is large, goes to every host, and interrupts the node's data. So a node that needs asking
again and again is asked ever less often, and many nodes are not all asked at once.
"""

from collections import OrderedDict
from typing import NamedTuple

from headrace_writer.sparkplug.schema import Payload
from headrace_writer.sparkplug.values import DATATYPES

FIRST_PAUSE, LONGEST_PAUSE = 10.0, 600.0  # seconds, for one node
PER_SECOND = 20  # for all nodes


class _Asked(NamedTuple):
    at: float
    pause: float


class Rebirths:
    def __init__(self) -> None:
        self._asked: OrderedDict[str, _Asked] = OrderedDict()  # the oldest first
        self._second, self._in_this_second = 0, 0

    def may_ask(self, node: str, now: float) -> bool:
        asked = self._asked.get(node)
        has_room = int(now) != self._second or self._in_this_second < PER_SECOND
        return has_room and (not asked or now >= asked.at + asked.pause)

    def note_asked(self, node: str, now: float) -> None:
        if int(now) != self._second:
            self._second, self._in_this_second = int(now), 0
        self._in_this_second += 1
        last = self._asked.pop(node, None)
        pause = 2 * last.pause if last and now < last.at + 3 * last.pause else FIRST_PAUSE
        self._asked[node] = _Asked(now, min(pause, LONGEST_PAUSE))
        while next(iter(self._asked.values())).at < now - 3 * LONGEST_PAUSE:
            self._asked.popitem(last=False)


def command(milliseconds: int) -> bytes:
    payload = Payload(timestamp=milliseconds)
    payload.metrics.add(
        name=b"Node Control/Rebirth",
        timestamp=milliseconds,
        datatype=DATATYPES["Boolean"],
        boolean_value=True,
    )
    return bytes(payload.SerializeToString())
