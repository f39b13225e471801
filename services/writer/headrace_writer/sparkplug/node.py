"""One edge node: which of its births still hold, after each message.

A birth holds while `seq` shows that no message was missed since, for that could have been another
birth. One `seq` counts the messages of the node and of all its devices, from 0 to 255 and round.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import orjson

from headrace_writer.standings import Birth, Standing

UNBORN = "no birth has been seen in the writer's session at the broker"
DEAD = "a death came after the last birth"
UNREADABLE = "the last birth could not be read"
NO_SEQ = "the message has no seq"
LONG_ABSENCE = "the writer was away for long enough to miss a whole round of seq"
RETAINED = "it is a retained message, of unknown age"
REPEAT = "repeat"
STALE, UNMATCHED = "stale", "unmatched"  # of a death

ROUND = 256
_MARK = 4  # bytes of a message's checksum
_REMEMBERED = 32 * _MARK
_MOST_UNREAD = 16
_SHORT_ABSENCE = 30_000  # milliseconds
_STEADY = 16  # messages, from which a node has a pace
_NODE_BYTES, _BIRTH_BYTES = 900, 450  # of memory, beside their texts


class Heard(NamedTuple):
    """A message that `seq` counts. Times are in milliseconds."""

    seq: int | None
    sent: int  # by the node's clock, or 0
    arrived: int
    mark: bytes
    is_resent: bool  # so the broker says


@dataclass(slots=True)
class Node:
    seq: int | None = None
    bd_seq: int | None = None
    doubt: str = UNBORN  # empty from an NBIRTH for as long as nothing is missed
    unread: int = 0  # messages since the last `seq`, which came but did not show theirs
    count: int = 0  # of messages from `first_sent` on
    first_sent: int = 0
    last_sent: int = 0
    last_arrived: int = 0
    marks: bytes = b""  # of the latest messages
    births: dict[str, Birth] = field(default_factory=dict)  # by device; "" is the node's own
    size: int = _NODE_BYTES
    was_unwatched: bool = False  # since its last message, as the writer was not connected

    @classmethod
    def load(cls, state: bytes) -> Self:
        *numbers, marks = orjson.loads(state)
        node = cls(*numbers)
        node.marks = bytes.fromhex(marks)
        return node

    def dump(self) -> bytes:
        pace = self.count, self.first_sent, self.last_sent, self.last_arrived
        state: list[Any] = [self.seq, self.bd_seq, self.doubt, self.unread, *pace]
        return orjson.dumps([*state, self.marks.hex()])

    def standing(self, device: str) -> Standing:
        if birth := self.births.get(device):
            return Standing(birth)
        return Standing(None, self.doubt or "the device has not been born, or has died since")

    def set_birth(self, device: str, birth: Birth | None) -> None:
        self.size += _size(device, birth) - _size(device, self.births.pop(device, None))
        if birth:
            self.births[device] = birth

    def lose_births(self, why: str) -> None:
        self.doubt, self.births, self.size = why, {}, _NODE_BYTES

    def be_born(self, heard: Heard, bd_seq: int | None) -> None:
        """Its devices are born again after it, so their births end too."""
        self.lose_births("")
        self.bd_seq, self.count = bd_seq, 0
        self._note(heard, heard.seq or 0, heard.mark)

    def die(self, bd_seq: int | None) -> str:
        """Gives a remark, unless it ends the session of the last birth.

        The broker may publish the will of an earlier connection after the birth of the next.
        """
        is_same = bd_seq == self.bd_seq
        if is_same and self.doubt == DEAD and self.seq is None:
            return REPEAT
        if not is_same and None not in (bd_seq, self.bd_seq) and not self.doubt:
            return STALE
        remark = "" if is_same and bd_seq is not None else UNMATCHED
        self.lose_births(DEAD)
        self.seq, self.bd_seq = None, bd_seq
        return remark

    def hear(self, heard: Heard) -> str:
        """Gives `REPEAT`, `NO_SEQ`, what the gap before it is, or else nothing."""
        if heard.seq is None and self.seq != ROUND - 1:  # some encoders leave a 0 out
            self.unread += 1
            return NO_SEQ
        seq = heard.seq or 0
        if self.seq is None:
            self._note(heard, seq, heard.mark)
            return ""
        step = (seq - self.seq) % ROUND
        is_old = heard.is_resent and heard.sent < self.last_sent
        if is_old or not 0 < step <= 1 + min(self.unread, _MOST_UNREAD):
            if heard.sent and self._mark_before(-step % ROUND) == heard.mark:
                return REPEAT
            gap = f"seq went from {self.seq} to {seq}"
        elif self.was_unwatched and self._may_have_gone_round(heard):
            gap = LONG_ABSENCE
        else:
            self._note(heard, seq, self.marks + bytes(_MARK * (step - 1)) + heard.mark)
            return ""
        self.lose_births(gap)
        self.count = 0
        self._note(heard, seq, heard.mark)
        return gap

    def _mark_before(self, messages: int) -> bytes:
        end = len(self.marks) - messages * _MARK
        return self.marks[end - _MARK : end] if end > 0 else b""

    def _may_have_gone_round(self, heard: Heard) -> bool:
        """`seq` hides a gap of 256 messages. The node's pace shows if it may have sent them."""
        silence = min(heard.sent - self.last_sent, heard.arrived - self.last_arrived)
        if self.count < _STEADY or silence < _SHORT_ABSENCE:
            return False
        return silence * self.count >= (self.last_sent - self.first_sent) * ROUND / 2

    def _note(self, heard: Heard, seq: int, marks: bytes) -> None:
        if not self.count:
            self.first_sent = heard.sent
        self.seq, self.unread, self.count = seq, 0, self.count + 1
        self.last_sent, self.last_arrived = heard.sent, heard.arrived
        self.marks, self.was_unwatched = marks[-_REMEMBERED:], False


def _size(device: str, birth: Birth | None) -> int:
    return _BIRTH_BYTES + len(device) + len(birth.declarations) if birth else 0
