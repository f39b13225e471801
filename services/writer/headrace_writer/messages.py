"""A message as the broker sends it and as the spool returns it, and the two ways to name one."""

import time
from collections.abc import Iterable
from functools import partial
from hashlib import sha256
from typing import NamedTuple

from headrace.errors import TryAgain
from headrace_writer.standings import Standing


class DiskTrouble(TryAgain):
    """Messages cannot be kept, since the disk is full or failing. Nothing was written."""


class Publish(NamedTuple):
    topic: str
    payload: bytes
    size: int  # of the whole payload; more than its length if only the start was kept
    retained: bool  # a replay of the topic's last message, not news
    packet_id: int  # 0 at QoS 0, and negative if the broker says that it sent this before


class Message(NamedTuple):
    """A whole message, or one part of it, such as an element or a line."""

    topic: str
    payload: bytes
    size: int
    retained: bool
    received: int  # microseconds since 1970, rising from each message to the next
    token: str  # random, so that no other spool or clock gives the same `arrival_id`
    element: int | None = None  # the number of the part
    array_digest: str | None = None  # of the message that the part came from; see `parts_of`
    packet_id: int = 0
    standing: Standing | None = None  # Sparkplug only

    @property
    def origin(self) -> str:
        return self.topic if self.element is None else f"{self.topic} [{self.element}]"


# A named tuple's own constructor is Python code, and takes three times as long.
new_publish = partial(tuple.__new__, Publish)
new_message = partial(tuple.__new__, Message)


def digest(message: Message) -> str:
    """Equal for a message and its redelivery."""
    if message.element is not None:
        return f"{message.array_digest}-{message.element:05}"
    return sha256(b"%b\0%b" % (message.topic.encode(), message.payload)).hexdigest()[:32]


def arrival_id(message: Message) -> str:
    """Different for each arrival, and sorted in their order."""
    whole = f"{message.received:014x}{message.token}"
    return whole if message.element is None else f"{whole}-{message.element:05}"


def parts_of(message: Message, numbers: Iterable[int], cut: str = "") -> list[Message]:
    """They share its payload. `cut` names the way to divide it, where there are several."""
    head, tail = message[:6], (digest(message) + cut, *message[8:])
    return [new_message((*head, at, *tail)) for at in numbers]


def whole_of(part: Message) -> Message | None:
    """None if the part has a payload of its own, as its reject may."""
    whole = part._replace(element=None, array_digest=None)
    return whole if (part.array_digest or "").startswith(digest(whole)) else None


def now() -> int:
    return time.time_ns() // 1000


def seconds_since(received: int) -> float:
    return max(0, now() - received) / 1e6
