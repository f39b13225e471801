"""Messages to the documents that give rows. Each other one is a fault or a skip. No I/O."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from headrace.documents.records import Documents, at_positions
from headrace.documents.syntax import PAYLOAD, RECEIVED, TOPIC
from headrace.errors import SetAside, quote
from headrace.rows.mapping import Mapping
from headrace_writer.decode import payloads
from headrace_writer.messages import Message


@dataclass
class Wanted:
    """A message and a document for each row. An array's element is a message of its own."""

    messages: Sequence[Message]
    documents: Sequence[Any]
    faults: list[tuple[Message, SetAside]] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    left_over: list[Message] = field(default_factory=list)

    @property
    def records(self) -> Documents:
        everything = range(len(self.messages))
        return Documents(self.documents, positions=everything, reserved=self._of, has_types=True)

    def _of(self, name: str, as_text: bool) -> Sequence[Any]:
        if name == RECEIVED:
            return [each.received for each in self.messages]
        if name == TOPIC:
            return [each.topic for each in self.messages]
        if not as_text:
            return self.documents
        return [  # as it was sent: 1.10 is not 1.1
            document if type(document) is str else payloads.as_text(message)
            for message, document in zip(self.messages, self.documents, strict=True)
        ]


class Reader:
    def __init__(self, mapping: Mapping, largest: int) -> None:
        self._mapping, self._largest = mapping, largest
        # The filters that can judge a message whose payload cannot be read.
        self._by_topic = {
            each.reason
            for each in mapping.filters
            if all(path.reserved == TOPIC for path in each.condition.paths)
        }
        whole = {each.kind for each in mapping.sources if PAYLOAD in each.reserved}
        has_paths = bool(mapping.fields) or mapping.keeps_rest
        self._takes_text = not has_paths and "json" not in whole
        self._spells_elements = bool(whole - {"json"})
        # Any other document would give a row of NULLs, and hide that the mapping does not fit.
        self._shapes: tuple[type, ...] = (dict,)
        if whole or not has_paths:
            self._shapes = (object,)
        elif any(p.steps[0].index is not None or p.steps[0].takes_all for p in mapping.fields):
            self._shapes = (dict, list)

    def read(self, messages: Sequence[Message], room: float, *, exact: bool) -> Wanted:
        """Once arrays have given `room` documents, the other messages are left over."""
        unfit: dict[int, SetAside] = {}
        if objects := payloads.read_objects(messages, self._largest, exact=exact):
            return self._selected(Wanted(list(messages), objects), unfit)
        found: list[Message] = []
        documents: list[Any] = []
        left_over: list[Message] = []

        def add(message: Message, document: Any, fault: SetAside | None = None) -> None:
            if not fault and not isinstance(document, self._shapes):
                fault = SetAside("not_object", f"{quote(document)} is not a JSON object")
            if fault:
                unfit[len(found)] = fault
            found.append(message)
            documents.append(document)

        for message in (remaining := iter(messages)):
            try:
                document = self._document(message, exact)
                if type(document) is list and payloads.has_rows(message, document):
                    if self._spells_elements and not exact:
                        document = self._document(message, exact=True)
                    for each in zip(payloads.elements(message, document), document, strict=True):
                        add(*each)
                    if len(found) >= room:
                        left_over = list(remaining)
                else:
                    add(message, document)
            except SetAside as error:
                fault = SetAside(error.reason, error.detail)  # without the frames that it holds
                is_word = fault.reason in ("not_json", "empty") and payloads.is_a_word(message)
                add(message, payloads.as_text(message) if is_word else fault, fault)
        return self._selected(Wanted(found, documents, left_over=left_over), unfit)

    def _document(self, message: Message, exact: bool) -> Any:
        try:
            return payloads.read(message, self._largest, exact=exact)
        except SetAside as fault:
            if not self._takes_text or fault.reason != "not_json":
                raise
            if self._mapping.tested_fields and not payloads.is_a_word(message):
                raise  # broken JSON would be skipped, for want of fields that it may have had
        return payloads.as_text(message)

    def _selected(self, read: Wanted, unfit: dict[int, SetAside]) -> Wanted:
        """What can give no row is no fault if it is unwanted, as `online` is among readings."""
        chosen = self._mapping.select(read.records)
        if not (unfit or chosen.skipped or chosen.faults):
            return read
        for at in unfit.keys() & chosen.skipped.keys():
            if read.documents[at] is unfit[at] and chosen.skipped[at] not in self._by_topic:
                del chosen.skipped[at]
        faults = sorted((chosen.faults | unfit).items())
        kept = [at for at in chosen.records.positions if at not in unfit]
        return Wanted(
            at_positions(read.messages, kept),
            at_positions(read.documents, kept),
            [(read.messages[at], fault) for at, fault in faults if at not in chosen.skipped],
            chosen.counts,
            read.left_over,
        )
