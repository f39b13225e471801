"""Messages to the documents that give rows. Each other one is a fault or a skip. No I/O."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace.documents.records import Documents
from headrace.documents.syntax import PAYLOAD, ROOT, TOPIC, VALUE
from headrace.errors import SetAside, quote
from headrace.rows import parse_objects
from headrace_writer.decode import payloads
from headrace_writer.decode.decoded import ROOM_IN_BYTES, UNREADABLE, Refusal, fault_of
from headrace_writer.decode.division import Division
from headrace_writer.decode.format import Format
from headrace_writer.decode.formats.json import Json
from headrace_writer.decode.found import Found
from headrace_writer.messages import Message, arrival_id, whole_of
from headrace_writer.settings import MappingSettings

DIVIDED_OTHERWISE = "it is a part of a message that EACH or FORMAT now divides in another way"


class Wanted(NamedTuple):
    found: Found
    refusals: list[Refusal]
    skipped: Counter[str]


class Reader:
    def __init__(self, settings: MappingSettings, format_: Format) -> None:
        self._settings, self._format = settings, format_
        self._mapping = mapping = settings.mapping
        self._division = Division(settings)
        self._is_json = isinstance(format_, Json)
        self._reads_in_bulk = (
            self._is_json and settings.compression == "none" and not settings.each_path
        )
        self._by_topic, self._by_root = (
            self._filters_on(TOPIC),
            self._filters_on(TOPIC, ROOT, PAYLOAD),
        )
        itself = VALUE if settings.each_path else PAYLOAD
        whole = {each.kind for each in mapping.sources if itself in each.reserved}
        has_paths = not settings.takes_readings and bool(mapping.fields or mapping.keeps_rest)
        self._takes_text = not (has_paths or "json" in whole or settings.each_path)
        # Any other document would give a row of NULLs, and hide that the mapping does not fit.
        self._shapes: set[type] | None = {dict}
        if whole or not has_paths:
            self._shapes = None
        elif any(p.steps[0].index is not None or p.steps[0].takes_all for p in mapping.fields):
            self._shapes = {dict, list}
        # Of the last message whose parts were asked for one by one: itself, its parts' positions.
        self._divided: tuple[Message, Found, dict[int | None, int]] | None = None

    def _filters_on(self, *names: str) -> set[str]:
        """The reasons of those that read nothing else."""
        return {
            each.reason
            for each in self._mapping.filters
            if all(path.reserved in names for path in each.condition.paths)
        }

    def read(self, messages: Sequence[Message], room: float) -> tuple[Found, list[Message]]:
        """Also gives the messages that are left over, once others have given `room` documents."""
        if self._reads_in_bulk and (objects := self._objects(messages)):
            return Found(list(messages), objects), []
        found = Found()
        for done, message in enumerate(messages, 1):
            if message.element is None:
                self._add(message, found)
            else:
                self._add_part(message, found)
            if len(found.messages) >= max(room, done + 1) or found.growth >= ROOM_IN_BYTES:
                return found, list(messages[done:])
        return found, []

    def _objects(self, messages: Sequence[Message]) -> list[dict[str, Any]] | None:
        """All the payloads at once, if each is a whole and plain JSON object."""
        assert isinstance(self._format, Json)
        texts, sizes = [each.payload for each in messages], [each.size for each in messages]
        if max(sizes, default=0) > self._settings.max_payload or sum(sizes) > sum(map(len, texts)):
            return None
        if {each.element for each in messages} != {None}:
            return None
        return parse_objects(texts, exact=self._format.exact)

    def _add(self, message: Message, into: Found) -> None:
        opened = None
        try:
            opened = payloads.opened(message, self._settings)
            into.growth += max(0, opened.size - message.size)
            self._division.add(message, self._content(opened), into)
        except UNREADABLE as error:
            content: Any
            fault = content = fault_of(error)
            if fault.reason == "empty":
                content = ""
            elif opened and fault.reason == "not_json" and payloads.is_a_word(opened):
                content = payloads.as_text(opened)
            self._division.add_whole(message, content, fault, into)

    def _content(self, opened: Message) -> Any:
        try:
            return self._format.read(opened)
        except SetAside as fault:
            if not (self._is_json and self._takes_text and fault.reason == "not_json"):
                raise
            # Broken JSON would be skipped, for want of fields that it may have had.
            if self._mapping.tested_fields and not payloads.is_a_word(opened):
                raise
            if self._settings.takes_readings and not payloads.is_prose(opened):
                raise
        return payloads.as_text(opened)

    def _add_part(self, part: Message, into: Found) -> None:
        """For a replay. The part has its whole message's payload, or one of its own."""
        last = self._divided
        if not (last and last[0].payload is part.payload and last[0].received == part.received):
            if not (whole := whole_of(part)):
                if self._division.each:
                    self._add_stranger(part, into)
                else:
                    self._add(part, into)
                return
            self._add(whole, found := Found())
            places = {each.element: at for at, each in enumerate(found.messages)}
            last = self._divided = whole, found, places
        _, found, places = last
        at = places.get(part.element)
        if at is not None and found.messages[at].array_digest == part.array_digest:
            into.extend(found.only([at]))
            into.growth += found.growth // len(found)
        elif None in places and (fault := found.unfit.get(places[None])):
            self._division.add_whole(part, fault, fault, into)
        else:
            self._add_stranger(part, into)

    def _add_stranger(self, part: Message, into: Found) -> None:
        fault = SetAside("bad_value", DIVIDED_OTHERWISE)
        self._division.add_whole(part, fault, fault, into)

    def records(self, found: Found) -> Documents:
        return found.records(self._format.has_types, self._as_sent)

    def _as_sent(self, message: Message, document: Any) -> Any:
        is_json = self._is_json and message.element is None
        if not is_json or isinstance(document, str | SetAside):
            return document
        return payloads.as_text(payloads.opened(message, self._settings))

    def select(self, found: Found) -> Wanted:
        """What can give no row is no fault if it is unwanted, as `online` is among readings."""
        unfit = self._misshapen(found) | found.unfit
        chosen = self._mapping.select(self.records(found))
        if not (unfit or chosen.skipped or chosen.faults):
            return Wanted(found, [], Counter())
        for at in unfit.keys() & chosen.skipped.keys():
            has_root = found.places and found.places[at].root is not unfit[at]
            can_judge = self._by_root if has_root else self._by_topic
            if found.documents[at] is unfit[at] and chosen.skipped[at] not in can_judge:
                del chosen.skipped[at]
        refusals = [
            Refusal(arrival_id(found.messages[at]), found.messages[at], fault)
            for at, fault in sorted((chosen.faults | unfit).items())
            if at not in chosen.skipped
        ]
        kept = [at for at in chosen.records.positions if at not in unfit]
        return Wanted(found.only(kept), refusals, chosen.counts)

    def _misshapen(self, found: Found) -> dict[int, SetAside]:
        if self._shapes is None or set(map(type, found.documents)) <= self._shapes:
            return {}
        advice = ": a column reads it as @value" if self._division.each else ""
        return {
            at: SetAside("not_object", f"{quote(each)} is not a JSON object{advice}")
            for at, each in enumerate(found.documents)
            if type(each) not in self._shapes and at not in found.unfit
        }
