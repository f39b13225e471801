"""Tells a bad message that the broker sent again from an equal one that was published again.

With no readable time in it, its content cannot. But a redelivery is marked as one, and keeps its
packet id. Rows get no such help: a broker may reuse an id at once, and a reading could be lost.
"""

from collections.abc import Iterable

from headrace_writer.messages import Message, digest

Note = tuple[int, str, int]  # packet id, digest, time of receipt

# Redeliveries come before news. Once news is this much later than a note, none is due for it.
KEPT_MICROSECONDS = 600 * 10**6


class Rejected:
    """The last rejected message under each packet id, of which there are 65,535."""

    def __init__(self, notes: Iterable[Note] = ()) -> None:
        self._notes = {note[0]: note for note in notes}
        self.unsaved: dict[int, Note] = {}
        self.horizon = 0  # older notes no longer count

    def advance_to(self, message: Message) -> None:
        if message.packet_id > 0:
            self.horizon = message.received - KEPT_MICROSECONDS

    def is_repeat(self, message: Message) -> bool:
        """Call it for each rejected message, in the order of the spool."""
        if not message.packet_id:
            return False
        note = abs(message.packet_id), message.array_digest or digest(message), message.received
        earlier = self._notes.get(note[0], note)
        if message.packet_id < 0 and earlier[1] == note[1] and self.horizon < earlier[2] < note[2]:
            return True
        self._notes[note[0]] = self.unsaved[note[0]] = note
        return False
