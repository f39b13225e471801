"""What was heard: the shapes on each topic, and as many payloads as there is room for. No I/O."""

import re
from collections import Counter
from dataclasses import dataclass, field

from headrace_writer.messages import Message
from headrace_writer.sparkplug.addresses import NAMESPACE, address_of
from headrace_writer.suggest.shapes import BROKEN, JSON, Encoding, Shape, shape_of

MOST_TOPICS = 200_000
ROOM_FOR_TOPICS = 24 * 2**20  # characters
MOST_SHAPES = 3000
# Half of the room is saved for the first few of each kind, since a flood of one may come first.
ROOM_FOR_PAYLOADS = 24 * 2**20
MESSAGE_OVERHEAD = 500
MOST_OF_A_KIND, FIRST_OF_A_KIND = 1000, 3

NO_TOPIC = ""  # of a payload in a file, if nobody has named one
SPARKPLUG = Encoding("sparkplug")
_WITH_A_DIGIT = re.compile(r"(?<![^/])[^/0-9]*+[0-9][^/]*+")


@dataclass(slots=True, eq=False)
class Topic:
    name: str
    count: int = 0
    retained: int = 0
    empty: int = 0
    has_twins: bool = False  # one message was followed by an equal one
    last_hash: int | None = None
    shapes: dict[Shape, int] = field(default_factory=dict)  # with the number of messages
    kept: list[Message] = field(default_factory=list)

    @property
    def levels(self) -> list[str]:
        return self.name.split("/")

    @property
    def encoding(self) -> Encoding:
        """That of most of its messages. A damaged one is no reason to leave out the next."""
        sound = [shape for shape in self.shapes if shape.encoding != BROKEN]
        if len(sound) <= 1:
            return sound[0].encoding if sound else JSON
        counts = Counter[Encoding]()
        for shape in sound:
            counts[shape.encoding] += self.shapes[shape]
        # A line with no time fits every precision, and counts as one in nanoseconds.
        best = max(counts, key=counts.__getitem__)
        dated = (each for each in counts if each._replace(precision="ns") == best != each)
        return next((each for each in dated if counts[each] * 10 > counts[best]), best)


class Sample:
    def __init__(self, largest: int) -> None:
        """`largest` is MAX_PAYLOAD."""
        self.largest = largest
        self.topics: dict[str, Topic] = {}
        self.messages = 0
        self.passed_over = 0  # messages on topics for which there was no room
        self._shapes: dict[Shape, Shape] = {}
        self._kinds = Counter[int]()
        self._topic_bytes = self._payload_bytes = 0

    def add(self, message: Message) -> None:
        if not (topic := self.topics.get(message.topic) or self._new_topic(message.topic)):
            self.passed_over += 1
            return
        self.messages += 1
        topic.count += 1
        topic.retained += message.retained
        if not message.retained:  # the broker's replay may be of the message that comes next
            topic.has_twins |= topic.last_hash == (payload_hash := hash(message.payload))
            topic.last_hash = payload_hash
        if shape := self._shape_of(message):
            topic.shapes[shape] = topic.shapes.get(shape, 0) + 1
        else:
            topic.empty += 1
        if self._has_room(message, shape):
            topic.kept.append(message)

    def _new_topic(self, name: str) -> Topic | None:
        if len(self.topics) >= MOST_TOPICS or self._topic_bytes > ROOM_FOR_TOPICS:
            return None
        self._topic_bytes += len(name)
        return self.topics.setdefault(name, Topic(name))

    def _shape_of(self, message: Message) -> Shape | None:
        """Equal shapes are one object, and those past the limit lose their paths."""
        if NAMESPACE in message.topic and address_of(message.topic):
            shape = Shape(SPARKPLUG)
        elif message.size:
            shape = shape_of(message, self.largest)
        else:
            return None
        if len(self._shapes) >= MOST_SHAPES and shape not in self._shapes:
            shape = Shape(shape.encoding)
        return self._shapes.setdefault(shape, shape)

    def _has_room(self, message: Message, shape: Shape | None) -> bool:
        kind = hash((_WITH_A_DIGIT.sub("", message.topic), shape))
        earlier, size = self._kinds[kind], len(message.payload) + MESSAGE_OVERHEAD
        room = ROOM_FOR_PAYLOADS if earlier < FIRST_OF_A_KIND else ROOM_FOR_PAYLOADS // 2
        if earlier >= MOST_OF_A_KIND or self._payload_bytes + size > room:
            return False
        self._kinds[kind] += 1
        self._payload_bytes += size
        return True
