"""The documents of some messages, as paths see them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from headrace.documents.each import Group, Key
from headrace.documents.records import Documents
from headrace.documents.syntax import KEY, PAYLOAD, RECEIVED, ROOT, ROOT_REST, TOPIC
from headrace.errors import SetAside
from headrace_writer.messages import Message


class Place(NamedTuple):
    """Where EACH found a document."""

    root: Any
    group: Group
    rest: Any = None  # of the root, if a column keeps it


@dataclass
class Found:
    """A message and a document for each row. A part of a message is a message of its own."""

    messages: list[Message] = field(default_factory=list)
    documents: list[Any] = field(default_factory=list)
    keys: list[Key | None] = field(default_factory=list)  # with EACH only, as `places` are
    places: list[Place] = field(default_factory=list)
    # Those that can give no row. Where nothing could be read, the fault is the document too.
    unfit: dict[int, SetAside] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    growth: int = 0

    def __len__(self) -> int:
        return len(self.messages)

    def extend(self, more: "Found") -> None:
        self.unfit |= {len(self) + at: fault for at, fault in more.unfit.items()}
        self.messages += more.messages
        self.documents += more.documents
        self.keys += more.keys
        self.places += more.places
        self.skipped.update(more.skipped)
        self.growth += more.growth

    def only(self, kept: Sequence[int]) -> "Found":
        def some(items: list[Any]) -> list[Any]:
            return list(map(items.__getitem__, kept)) if items else []

        unfit = self.unfit and {n: self.unfit[at] for n, at in enumerate(kept) if at in self.unfit}
        return Found(
            some(self.messages),
            some(self.documents),
            some(self.keys),
            some(self.places),
            unfit or {},
        )

    def records(self, has_types: bool, as_sent: Callable[[Message, Any], Any]) -> Documents:
        """`as_sent` gives a message's document for a column of text, where 1.10 is not 1.1."""

        def reserved(name: str, as_text: bool) -> Sequence[Any]:
            if name == RECEIVED:
                return [each.received for each in self.messages]
            if name == TOPIC:
                return [each.topic for each in self.messages]
            if name == KEY:
                return self.keys
            if name.startswith(KEY):
                wildcard = int(name.partition(".")[2])
                pairs = zip(self.places, self.keys, strict=True)
                return [place.group.key_of(wildcard, last) for place, last in pairs]
            if name == ROOT_REST:
                return [each.rest for each in self.places]
            if self.places and name in (ROOT, PAYLOAD):
                return [each.root for each in self.places]
            if as_text and name == PAYLOAD:
                return list(map(as_sent, self.messages, self.documents))
            return self.documents

        everything = range(len(self))
        return Documents(
            self.documents, positions=everything, reserved=reserved, has_types=has_types
        )
