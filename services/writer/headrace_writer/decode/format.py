"""What a format does: one message to its documents, or to its readings. No I/O.

A replay asks for messages again and in any order, so the answer depends on the message alone. Its
payload is unpacked, not empty, and within MAX_PAYLOAD. `SetAside` makes all of it one reject.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from headrace.errors import SetAside
from headrace_writer.decode.readings import Readings
from headrace_writer.messages import Message

# Each row repeats the topic or a name, so a small message can multiply memory.
MOST_PARTS = 50_000
MOST_READINGS = 100_000
MOST_REPEATED = 16 * 2**20


class Skipped(NamedTuple):
    """In place of a document that is to give no row."""

    reason: str


class Parts(NamedTuple):
    """A message's documents, which are known by their positions. `SetAside` stands for a bad one.

    A position is a part of its row's identity, so it must not depend on settings.
    """

    documents: Sequence[Any]
    numbers: Sequence[int] | None = None  # in place of the positions
    fault: SetAside | None = None  # the whole message is a reject too, for what is missing here
    shared: int = 0  # bytes that a document repeats from the rest of the payload, on average


class Format(ABC):
    has_types = True  # or else a number is text

    @abstractmethod
    def read(self, message: Message) -> Any:
        """A document, which is a value that JSON can hold, or `Parts`, or `Skipped`."""

    def alone(self, message: Message, parts: Sequence[int]) -> list[bytes] | None:
        """For each of these parts, a payload that gives just that one, for its reject.

        With None the rejects share the whole message.
        """
        return None

    def payloads(self, content: bytes) -> Iterable[tuple[int, bytes]]:
        """Those in a sample file, each with the number of its first line."""
        return [(1, content)]


class ReadingsFormat(Format):
    """One that says itself what each value's name and time are."""

    @abstractmethod
    def readings(self, message: Message, into: Readings) -> None:
        """If it raises, the caller takes back what it has added."""

    def read(self, message: Message) -> Any:
        """For a user's own columns: a document for each reading."""
        self.readings(message, found := Readings())
        check_count(len(found), "values", MOST_PARTS)
        # An alias of a few bytes can stand for a long name, which each of its rows then has.
        check_repeated(sum(map(len, found.metrics)))
        whole = found.faults.pop(None, None)
        numbers, earlier = [], Counter[int]()
        for part in found.parts:  # a part's further readings each need a number of their own
            numbers.append(part + earlier[part] * MOST_READINGS)
            earlier[part] += 1
        numbers += [part for part in found.faults if part is not None] + [0] * len(found.skips)
        others = [*found.faults.values(), *map(Skipped, found.skips)]
        return Parts([*found.documents(message.received), *others], numbers, whole)


def check_count(count: int, what: str, most: int) -> None:
    if count > most:
        raise SetAside("too_large", f"it has {count:,} {what}, and the limit is {most:,}")


def check_repeated(size: int) -> None:
    if size > MOST_REPEATED:
        detail = f"its rows would repeat over {MOST_REPEATED >> 20} MiB of its topic and content"
        raise SetAside("too_large", detail)
