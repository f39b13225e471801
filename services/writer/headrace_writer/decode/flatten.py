"""COLUMNS=readings for documents: a row for each value, which is named by its path. No I/O."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

from headrace.documents.each import Key
from headrace.errors import SetAside
from headrace.rows import Notation, numerals, parse_json
from headrace.rows.cells import spell
from headrace.rows.epochs import moment_of
from headrace.rows.jsontext import DEEPEST, too_deep
from headrace_writer.decode.decoded import ROOM_IN_BYTES, UNREADABLE, Decoded, Refusal, fault_of
from headrace_writer.decode.documents import Reader
from headrace_writer.decode.format import (
    MOST_READINGS,
    MOST_REPEATED,
    Format,
    check_count,
    check_repeated,
)
from headrace_writer.decode.found import Found
from headrace_writer.decode.readings import value_cells
from headrace_writer.messages import Message, arrival_id
from headrace_writer.settings import MappingSettings

BARE = "value"  # the metric of a payload that is one value
AT_ONCE = 16 * 2**10  # bytes of payloads between two looks at the room that is left
_CONTAINERS = (dict, list)
_EMPTY: dict[type, str] = {dict: "{}", list: "[]"}


class Values:
    """The values of some documents, each with its name."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.values: list[Any] = []
        self.repeated = 0  # the bytes of topics and outer keys in them all
        self._earlier = 0, 0  # the count and those bytes before the present message

    def next_message(self) -> None:
        self._earlier = len(self.values), self.repeated

    def add(self, document: Any, trail: Sequence[Key], topic: str) -> int:
        """Gives the number of its values. Raises `SetAside`, with none added, past a limit."""
        start, repeated = len(self.values), self.repeated
        try:
            if type(document) in _CONTAINERS and document:
                self._walk(document, "".join(f"{key}." for key in trail), DEEPEST)
            else:
                self.names.append(".".join(map(str, trail)) if trail else BARE)
                self.values.append(_EMPTY.get(type(document), document))
                self.repeated += len(self.names[-1])
            count = len(self.values) - start
            self.repeated += count * len(topic)
            self._check(0)
        except SetAside:
            del self.names[start:], self.values[start:]
            self.repeated = repeated
            raise
        if len(set(self.names[start:])) < count:
            self.names[start:] = _told_apart(self.names[start:], document, trail)
        return count

    def _check(self, coming: int) -> None:
        check_count(len(self.values) + coming - self._earlier[0], "values", MOST_READINGS)
        check_repeated(self.repeated - self._earlier[1])

    def _walk(self, holder: Any, prefix: str, room: int) -> None:
        if not room:
            raise too_deep()
        # Before the names are made, since each of them repeats all the keys that lead to it.
        self.repeated += len(prefix) * len(holder)
        if self.repeated > MOST_REPEATED or len(self.values) + len(holder) > MOST_READINGS:
            self._check(len(holder))
        names, values = self.names, self.values
        for key, value in holder.items() if type(holder) is dict else enumerate(holder):
            if type(value) not in _CONTAINERS:
                names.append(f"{prefix}{key}")
                values.append(value)
            elif value:
                self._walk(value, f"{prefix}{key}.", room - 1)
            else:
                names.append(f"{prefix}{key}")
                values.append(_EMPTY[type(value)])


def _told_apart(names: list[str], document: Any, trail: Sequence[Key]) -> list[str]:
    """The key "a.b" beside b inside a: there a dot in a key is escaped, as a path has it."""
    counts, exact = Counter(names), list(_exact_names(document, "".join(f"{k}." for k in trail)))
    mixed = [name if counts[name] == 1 else other for name, other in zip(names, exact, strict=True)]
    return mixed if len(set(mixed)) == len(mixed) else exact


def _exact_names(holder: Any, prefix: str) -> Iterator[str]:
    for key, value in holder.items() if type(holder) is dict else enumerate(holder):
        name = prefix + re.sub(r"[.\\]", r"\\\g<0>", str(key))
        if type(value) in _CONTAINERS and value:
            yield from _exact_names(value, f"{name}.")
        else:
            yield name


class ValueRows:
    def __init__(self, settings: MappingSettings, format_: Format) -> None:
        self._reader = Reader(settings, format_)
        self._at_once = AT_ONCE if settings.compression == "none" else 0
        self._notation = None if format_.has_types else settings.mapping.notation

    def decode(self, messages: Sequence[Message], room: float) -> Decoded:
        decoded, values, counts = Decoded([]), Values(), list[tuple[Message, int]]()
        start = size = 0
        for end, message in enumerate(messages, 1):
            size += len(message.payload)
            if size >= self._at_once or end == len(messages):
                left = list(messages[start:end])
                while left:
                    found, left = self._reader.read(left, MOST_READINGS)
                    decoded.skipped += found.skipped
                    decoded.growth += found.growth
                    counts += self._add(found, values, decoded)
                start, size = end, 0
                if len(values.values) >= room or decoded.growth + values.repeated >= ROOM_IN_BYTES:
                    break
        decoded.growth += values.repeated
        decoded.left_over = list(messages[start:])
        self._fill(decoded, values, counts)
        return decoded

    def _add(self, found: Found, values: Values, decoded: Decoded) -> list[tuple[Message, int]]:
        found, refusals, skipped = self._reader.select(found)
        decoded.refusals += refusals
        decoded.skipped += skipped
        counts, received = [], None
        for at, (message, document) in enumerate(zip(found.messages, found.documents, strict=True)):
            if message.received != received:
                received = message.received
                values.next_message()
            trail: Sequence[Any] = ()
            if found.places:
                group = found.places[at].group
                trail = (*group.trail, found.keys[at], *group.onward)
            try:
                counts.append((message, values.add(document, trail, message.topic)))
            except UNREADABLE as error:
                decoded.refusals.append(Refusal(arrival_id(message), message, fault_of(error)))
        return counts

    def _fill(self, decoded: Decoded, values: Values, counts: list[tuple[Message, int]]) -> None:
        messages, numbers = [each for each, _ in counts], [count for _, count in counts]

        def for_each_value(items: Sequence[Any]) -> list[Any]:
            return list(chain.from_iterable(map(repeat, items, numbers)))

        raw = values.values
        if notation := self._notation:
            raw = [_typed(each, notation) for each in raw]
        columns: list[Any] = [
            for_each_value(spell([moment_of(each.received) for each in messages])),
            for_each_value([each.topic for each in messages]),
            values.names,
            *value_cells(raw),
            [None] * len(raw),
        ]
        decoded.cells, decoded.messages = columns, for_each_value(messages)
        decoded.ids = for_each_value(list(map(arrival_id, messages)))


def _typed(text: Any, notation: Notation) -> Any:
    """Where all values are text. What is not surely a number stays text, as 007 and 2,500 do."""
    with suppress(SetAside):
        if type(text) is str and (
            number := numerals.plain(text, notation.decimal, trusts_point=notation.trusts_point)
        ):
            return parse_json(number.encode())
    return text
