"""One message's content to its documents: by its format's parts, by EACH, or by its own array."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import chain
from typing import Any

from headrace.documents.each import Each, Group
from headrace.documents.paths import Blocked, Path
from headrace.documents.rest import left_by
from headrace.documents.syntax import PAYLOAD, ROOT, ROOT_REST
from headrace.errors import SetAside, quote
from headrace.rows.jsontext import json_text
from headrace_writer.decode.format import MOST_PARTS, Parts, Skipped, check_count, check_repeated
from headrace_writer.decode.found import Found, Place
from headrace_writer.messages import Message, parts_of
from headrace_writer.settings import MappingSettings

_NOWHERE = Group((), (), ())


class Division:
    def __init__(self, settings: MappingSettings) -> None:
        path, mapping = settings.each_path, settings.mapping
        self.each = path and Each(path)
        # A reading's name has its place in the array, so there the array stays one document.
        self._divides_arrays = not settings.takes_readings
        # The third thing under another path is another thing, so the path is in each one's id.
        # With * alone, an array's elements keep the ids that they have without EACH.
        text = str(path or "*")
        self.cut = "" if text == "*" else f".{sha256(text.encode()).hexdigest()[:6]}"
        read = [one for each in mapping.sources for one in each.paths]
        read += [one for each in mapping.filters for one in each.condition.paths]
        self._shared = [Path(each.steps) for each in read if each.reserved in (ROOT, PAYLOAD)]
        self._keeps_rest = any(each.reserved == ROOT_REST for each in read)
        # A field that is one of a column's several sources may go unread, so it stays in the rest.
        lone = [each.paths[0] for each in mapping.sources if each.is_one_path]
        self._stored = [Path(each.steps) for each in lone if each.reserved == ROOT and each.steps]

    def add(self, message: Message, content: Any, into: Found) -> None:
        """Raises `SetAside`, with nothing added, if the whole message is a reject."""
        if type(content) is Skipped:
            into.skipped[content.reason] += 1
        elif type(content) is Parts:
            self._add_parts(message, content, into)
        elif self.each:
            self._add_each(self.each, message, content, into)
        elif self._has_rows(message, content):
            into.messages += self._parts(message, range(len(content)), into)
            into.documents += content
        else:
            self.add_whole(message, content, None, into)

    def add_whole(
        self, message: Message, content: Any, fault: SetAside | None, into: Found
    ) -> None:
        if fault:
            into.unfit[len(into)] = fault
        into.messages.append(message)
        into.documents.append(content)
        if self.each:
            into.keys.append(None)
            into.places.append(Place(content, _NOWHERE))

    def _has_rows(self, message: Message, content: Any) -> bool:
        is_array = type(content) is list and message.element is None and self._divides_arrays
        return is_array and dict in map(type, content)

    def _parts(
        self, message: Message, numbers: Sequence[int], into: Found, shared: int = 0
    ) -> list[Message]:
        """`shared` is the size of what each part's row takes from the rest of the payload."""
        if message.element is not None:  # a part that was rejected alone
            return [message] * len(numbers)
        check_count(len(numbers), "elements", MOST_PARTS)
        check_repeated(repeated := len(numbers) * (len(message.topic) + shared))
        into.growth += repeated
        return parts_of(message, numbers, self.cut)

    def _add_parts(self, message: Message, content: Parts, into: Found) -> None:
        documents = content.documents
        numbers = content.numbers or range(len(documents))
        parts = self._parts(message, numbers, into, content.shared)
        if not (documents or content.fault):
            into.skipped["no_elements"] += 1
        if set(map(type, documents)) == {dict}:
            into.messages += parts
            into.documents += documents
        else:
            for part, each in zip(parts, documents, strict=True):
                if type(each) is Skipped:
                    into.skipped[each.reason] += 1
                else:
                    self.add_whole(part, each, each if isinstance(each, SetAside) else None, into)
        if content.fault:
            self.add_whole(message, content.fault, content.fault, into)

    def _add_each(self, each: Each, message: Message, root: Any, into: Found) -> None:
        rest = left_by([each.path, *self._stored], root) if self._keeps_rest else None
        if group := each.plain_group(root):
            shared = self._size_in(root, rest)
            into.messages += self._parts(message, range(len(group.keys)), into, shared)
            _add_group(Place(root, group, rest), into)
            return
        groups = each.groups(root)
        things = list(chain.from_iterable(group.things for group in groups))
        blocked = [at for at, thing in enumerate(things) if type(thing) is Blocked]
        if not groups or (things and len(blocked) == len(things)):
            # One reject for the message, which can be replayed once the path is mended.
            nothing = SetAside("missing_value", f"{quote(str(each.path))} finds nothing")
            fault = _of_each(things[0].fault if things else nothing)
            self.add_whole(message, fault, fault, into)
            into.places[-1] = Place(root, _NOWHERE)
        elif not things:
            into.skipped["no_elements"] += 1
        else:
            start, shared = len(into), self._size_in(root, rest)
            into.messages += self._parts(message, range(len(things)), into, shared)
            for group in groups:
                _add_group(Place(root, group, rest), into)
            for at in blocked:
                into.documents[start + at] = into.unfit[start + at] = _of_each(things[at].fault)

    def _size_in(self, root: Any, rest: Any) -> int:
        """Of what each row reads from the root."""
        size = 0 if rest is None else len(json_text(rest))
        for path in self._shared:
            value = path.get(root) if path.steps else root
            size += len(value if type(value) is str else json_text(value))
        return size


def _add_group(place: Place, into: Found) -> None:
    into.documents += place.group.things
    into.keys += place.group.keys
    into.places += [place] * len(place.group.things)


def _of_each(fault: SetAside) -> SetAside:
    return SetAside(fault.reason, f"EACH: {fault.detail}")
