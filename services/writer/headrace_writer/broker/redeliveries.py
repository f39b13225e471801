"""Knows a message that the spool has had already, when that is certain. No I/O.

After a crash the broker sends again whatever we spooled and did not get to acknowledge. Content
cannot tell that from news, since ON, ON are two events. Nor can the DUP flag and the packet id,
since MQTT lets a broker reuse an id at once. So a redelivery counts only if the session's ids have
risen without reuse, and it repeats the latest spooled messages, in order and up to the very last.
"""

import struct
from array import array
from collections import deque
from collections.abc import Iterable, Sequence
from operator import attrgetter, itemgetter

from zlib_ng.zlib_ng import crc32

from headrace_writer.broker.numbering import HALF, IDS, Habit, Numbering
from headrace_writer.messages import Publish

_HABIT = struct.Struct("<Hq?")
_MARK = struct.Struct("<HI")  # a packet id, and a checksum of topic and payload


def receipt_for(messages: Sequence[Publish], habit: Habit) -> bytes:
    """What is kept of these messages after they have left the spool."""
    packet_ids = map(abs, map(attrgetter("packet_id"), messages))
    return b"".join([_HABIT.pack(*habit), *map(_MARK.pack, packet_ids, _checksums(messages))])


def habit_in(receipts: Sequence[bytes]) -> Habit:
    return Habit(*_HABIT.unpack_from(receipts[-1])) if receipts else Habit()


def _checksums(messages: Sequence[Publish]) -> Iterable[int]:
    topics = map(str.encode, map(attrgetter("topic"), messages))
    return map(crc32, map(attrgetter("payload"), messages), map(crc32, topics))


class Redeliveries:
    """For one connection. Redeliveries come first on it, so it soon has nothing left to do."""

    def __init__(self, receipts: Iterable[bytes], numbering: Numbering) -> None:
        marks = (mark for each in receipts for mark in _MARK.iter_unpack(each[_HABIT.size :]))
        # As tuples in a dict, these would take 5 MB for each route.
        self._checksums, self._positions = array("I"), array("i", [-1]) * (IDS + 1)
        for position, (packet_id, checksum) in enumerate(deque(filter(itemgetter(0), marks), HALF)):
            self._positions[packet_id] = position
            self._checksums.append(checksum)
        self._numbering = numbering
        self._expected: int | None = None  # the position of the message that continues the run
        self._run: set[int] = set()  # of `id`s, since equal messages are different ones here
        self._is_open = bool(self._checksums)

    @property
    def is_undecided(self) -> bool:
        """A run has begun. The caller holds its messages back until more have come."""
        return self._is_open and bool(self._run)

    def observe(self, messages: Sequence[Publish]) -> None:
        if not self._is_open:
            return
        for message, checksum in zip(messages, _checksums(messages), strict=True):
            # A broker that numbers each connection afresh, or takes the lowest free id, uses 1.
            may_be_afresh = message.packet_id == -1 and not self._run
            if message.packet_id > 0 or (may_be_afresh and not self._numbering.is_mosquitto):
                self.give_up()
            elif (position := self._positions[-message.packet_id]) >= 0:
                self._follow(message, position, is_equal=self._checksums[position] == checksum)
            if not self._is_open:
                return

    def give_up(self) -> None:
        """The run does not reach the last spooled message, so all of it loads."""
        self._is_open = False
        self._run.clear()

    def without_repeats(self, messages: list[Publish]) -> list[Publish]:
        """Call it once no run is undecided, with all that was held back."""
        run, self._run = self._run, set()
        return [each for each in messages if id(each) not in run] if run else messages

    def _follow(self, message: Publish, position: int, *, is_equal: bool) -> None:
        if not is_equal:
            self._numbering.note_reuse()
        if self._numbering.has_only_risen and self._expected in (None, position):
            self._run.add(id(message))
            self._expected = position + 1
            self._is_open = self._expected < len(self._checksums)
        else:
            self.give_up()
