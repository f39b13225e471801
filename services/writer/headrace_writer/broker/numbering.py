"""What a session's packet ids show. No I/O.

MQTT lets a broker pick any free id. Some count up instead, and then an id names one message, and
an id that is skipped names a message that did not come. Mosquitto numbers a message before it
drops it: from a full queue for good, or from a full socket until the next connection.
"""

from collections.abc import Sequence
from typing import NamedTuple

IDS = 65_535
HALF = IDS // 2
HABIT = 100  # rises after which a gap means something, at a broker that we do not know
# Under MQTT 3.1.1, Mosquitto spends an id on each filter that matches, and sends one copy.
OVERLAP_GAP = 8


class Habit(NamedTuple):
    """The part of the numbering that outlasts the process."""

    head: int = 0  # the newest id
    rises: int = 0  # below 0 after an id was reused, until the ids have gone round once without
    is_mosquitto: bool = False


class Numbering:
    def __init__(self, habit: Habit, *, is_version_5: bool) -> None:
        self._head, self._rises, self.is_mosquitto = habit
        self._harmless_gap = 0 if is_version_5 else OVERLAP_GAP
        self._previous = 0  # on this connection
        self._head_is_current = False  # a stored head lacks the messages that were not spooled
        self.missing: set[int] = set()
        self.has_skipped = False  # this connection passed over ids, which another may bring
        self.has_ever_skipped = False
        self.has_blind_spot = False  # since this was last reset, a drop may have left no gap

    @property
    def habit(self) -> Habit:
        return Habit(self._head, self._rises, self.is_mosquitto)

    @property
    def has_only_risen(self) -> bool:
        return self._rises > 0

    def note_reuse(self) -> None:
        self._rises = -IDS
        self.missing.clear()

    def start_connection(self, *, session_present: bool) -> None:
        self.has_ever_skipped |= self.has_skipped
        self._previous, self.has_skipped = 0, False
        if not session_present:
            self._head, self._rises, self.is_mosquitto = Habit()
            self.missing.clear()

    def observe(self, packet_ids: Sequence[int]) -> int:
        """Take in `Publish.packet_id`s in their order. Give how many messages proved lost."""
        following = range(self._head + 1, self._head + 1 + len(packet_ids))
        if self._previous and self._previous == self._head and packet_ids == list(following):
            self._previous = self._head = self._head + len(following)
            self._rises += len(following)
            return 0
        lost = 0
        for packet_id in filter(None, packet_ids):
            if not self._previous:
                lost = self._give_up_before(abs(packet_id))
            self._step(abs(packet_id), is_sent_again=packet_id < 0)
        return lost

    def observe_silence(self) -> int:
        """The broker has nothing more for us. Give how many messages that proves lost."""
        return 0 if self._previous else self._give_up_before(self._head % IDS + 1)

    def _give_up_before(self, first: int) -> int:
        """A connection starts with the oldest message that the broker still has."""
        is_news = first not in self.missing and 0 < (first - self._head) % IDS < HALF
        age = -1 if is_news else (self._head - first) % IDS
        lost = {each for each in self.missing if (self._head - each) % IDS > age}
        self.missing -= lost
        return len(lost)

    def _step(self, packet_id: int, *, is_sent_again: bool) -> None:
        counts_up = self.is_mosquitto or self._rises >= HABIT
        previous, self._previous = self._previous, packet_id
        ahead = (packet_id - self._head) % IDS
        is_in_step = self.is_mosquitto and previous == self._head
        if not self._head:
            self._head = packet_id
        elif ahead != 1 and packet_id in self.missing:
            self.missing.remove(packet_id)
        elif 0 < ahead < (IDS - HABIT if is_in_step else HALF):
            if counts_up and (previous or (self.is_mosquitto and self._head_is_current)):
                self._note_gap(ahead - 1)
            self._head, self._rises = packet_id, self._rises + 1
        elif not is_sent_again:
            self.note_reuse()
            self._head, counts_up = packet_id, False
        self._head_is_current |= packet_id == self._head
        # Among resent messages too, since we may not have seen the gap that they fill.
        if counts_up and previous and (packet_id - previous - 1) % IDS > self._harmless_gap:
            self.has_skipped = True

    def _note_gap(self, length: int) -> None:
        if length > self._harmless_gap:
            self.missing.update((self._head + step) % IDS + 1 for step in range(length))
            self.has_skipped = True
        elif length:
            self.has_blind_spot = True
