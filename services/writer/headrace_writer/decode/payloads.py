"""A payload's bytes to a value, and an array's elements to messages of their own."""

import re
from collections.abc import Sequence
from typing import Any

from headrace.errors import SetAside
from headrace.rows import parse_json, parse_objects
from headrace.rows.jsontext import json_text
from headrace_writer.messages import Message, digest

# Each element becomes a row or a reject that repeats the topic, so an array multiplies memory.
MOST_ELEMENTS = 50_000
MOST_TOPIC_BYTES = 16 * 2**20
_DAMAGE = re.compile("[{\\[\0\ufffd]")


def read(message: Message, largest: int, *, exact: bool) -> Any:
    """The payload as JSON."""
    if message.size > largest:
        detail = f"the payload has {message.size:,} bytes, and MAX_PAYLOAD is {largest:,}"
        raise SetAside("too_large", detail)
    if len(message.payload) < message.size:
        raise SetAside("too_large", f"only the start of its {message.size:,} bytes was kept")
    if not message.payload:
        raise SetAside("empty", "the payload is empty")
    return parse_json(message.payload, exact=exact)


def read_objects(
    messages: Sequence[Message], largest: int, *, exact: bool
) -> list[dict[str, Any]] | None:
    """All the payloads at once, if each is a whole and plain JSON object."""
    payloads, sizes = [each.payload for each in messages], [each.size for each in messages]
    is_whole = max(sizes, default=0) <= largest and sum(sizes) == sum(map(len, payloads))
    return parse_objects(payloads, exact=exact) if is_whole else None


def as_text(message: Message) -> str:
    try:
        return message.payload.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SetAside("not_text", "the payload is not UTF-8 text") from None


def is_a_word(message: Message) -> bool:
    """Whether a payload that is not JSON is a bare value, such as `online`, and not damage."""
    return not _DAMAGE.search(message.payload.decode(errors="replace"))


def has_rows(message: Message, document: list[Any]) -> bool:
    return message.element is None and any(type(each) is dict for each in document)


def elements(message: Message, document: list[Any]) -> list[Message]:
    """So that an element can be rejected, and replayed, without the others."""
    most = min(MOST_ELEMENTS, MOST_TOPIC_BYTES // (len(message.topic) + 1))
    if len(document) > most:
        raise SetAside("too_large", f"the array has {len(document):,} elements, over {most:,}")
    topic, _, _, retained, received, token, _, _, packet_id = message
    whole = digest(message)
    return [
        Message(topic, payload, len(payload), retained, received, token, at, whole, packet_id)
        for at, payload in enumerate(json_text(each).encode() for each in document)
    ]
