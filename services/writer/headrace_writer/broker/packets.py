"""Splits the broker's stream into messages, and the few other packets that are left to paho."""

from dataclasses import dataclass, field

from headrace_writer.messages import Publish, new_publish

PINGREQ, PINGRESP, DISCONNECT = b"\xc0\x00", b"\xd0\x00", b"\xe0\x00"
END_SESSION = b"\xe0\x07\x00\x05\x11\x00\x00\x00\x00"  # DISCONNECT, with an expiry of 0

HEADER_ROOM = 128 * 1024  # the longest topic, and as much again for properties
KEPT_START = 4096  # of a payload that is too large to hold

_PUBLISH, _SENT_BEFORE = 3, 8
_ACK_BYTES = 4
# PUBACK and PUBREC. We never ask for QoS 2, but a session taken over from another client may.
_ACK_BY_QOS = {1: b"\x40\x02", 2: b"\x50\x02"}


class Malformed(ConnectionError):
    def __init__(self) -> None:
        super().__init__("the server does not speak MQTT: check the scheme and port in MQTT_URL")


@dataclass
class Group:
    """Messages in their order, with the bytes that acknowledge them all."""

    messages: list[Publish] = field(default_factory=list)
    acks: bytearray = field(default_factory=bytearray)
    size: int = 0

    def extend(self, more: "Group") -> None:
        self.messages += more.messages
        self.acks += more.acks
        self.size += more.size

    @property
    def has_qos_0(self) -> bool:
        return len(self.acks) < _ACK_BYTES * len(self.messages)

    def unrepeatable(self) -> "Group":
        """Those that the broker will not send again if they go unacknowledged."""
        messages = [each for each in self.messages if not each.packet_id]
        return Group(messages, size=sum(len(each.topic) + len(each.payload) for each in messages))


class Splitter:
    def __init__(self, *, has_properties: bool, longest_payload: int) -> None:
        """Of a longer payload only the start is held. The rest streams past."""
        self._has_properties = has_properties
        self._longest = longest_payload + HEADER_ROOM
        self._partial = bytearray()
        self._wanted = 0  # bytes that the partial packet needs before it is worth another look
        self._to_discard = 0
        self._cut_short = Group()  # given out, and so acknowledged, only after its last byte

    def feed(self, data: bytes) -> tuple[Group, list[bytes]]:
        """The messages and the other packets that these bytes complete."""
        group = Group()
        if self._to_discard:
            data, self._to_discard = data[self._to_discard :], max(0, self._to_discard - len(data))
            if not self._to_discard:
                group, self._cut_short = self._cut_short, Group()
        if self._partial:
            self._partial += data
            if len(self._partial) < self._wanted:
                return group, []
            data = bytes(self._partial)
        others: list[bytes] = []
        used = self._split(data, group, others)
        self._partial = bytearray(data[used:])
        return group, others

    def _split(self, data: bytes, group: Group, others: list[bytes]) -> int:
        at, available = 0, len(data)
        while at < available:
            try:
                length, start = _variable_integer(data, at + 1)
            except IndexError:
                self._wanted = 0
                break
            end, is_message = start + length, data[at] >> 4 == _PUBLISH
            too_long = length > self._longest
            if too_long and not is_message:
                raise Malformed
            needed = start + HEADER_ROOM if too_long else end
            if needed > available:
                self._wanted = needed - at
                break
            if not is_message:
                others.append(data[at:end])
            elif end <= available:
                self._add(group, data, data[at], start, end)
            else:
                self._add(self._cut_short, data, data[at], start, end)
                self._to_discard = end - available
            at = end
        return at

    def _add(self, group: Group, data: bytes, flags: int, start: int, end: int) -> None:
        packet_id = 0
        try:
            body = topic_end = start + 2 + (data[start] << 8 | data[start + 1])
            if qos := flags >> 1 & 3:
                packet_id = data[body] << 8 | data[body + 1]
                body += 2
                group.acks += _ACK_BY_QOS[qos] + data[topic_end:body]
            if self._has_properties:
                length, body = _variable_integer(data, body) if data[body] else (0, body + 1)
                body += length
        except LookupError:
            raise Malformed from None
        if body > end or (qos and not packet_id):
            raise Malformed
        payload = data[body : end if end - start <= self._longest else min(end, body + KEPT_START)]
        topic = data[start + 2 : topic_end].decode("utf-8", "replace")
        if flags & _SENT_BEFORE:
            packet_id = -packet_id
        group.messages.append(new_publish((topic, payload, end - body, flags & 1 == 1, packet_id)))
        group.size += topic_end - start + len(payload)


def _variable_integer(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and the position after it."""
    value = data[at]
    if value < 0x80:
        return value, at + 1
    value &= 0x7F
    for shift in (7, 14, 21):
        at += 1
        if (byte := data[at]) < 0x80:
            return value | byte << shift, at + 1
        value |= (byte & 0x7F) << shift
    raise Malformed
