"""A payload's bytes, before any format reads them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from headrace.errors import SetAside
from headrace_writer.compression import gunzip
from headrace_writer.messages import Message, whole_of
from headrace_writer.settings import MappingSettings

_DAMAGE = re.compile("[{\\[\0\ufffd]")
_STARTS_AS_JSON = re.compile(r"""\s*(?:[{"]|\[\s*(?:[-\d"'\[{]|true|false|null|\Z))""")
_BINARY = re.compile("[\0-\x08\x0e-\x1a]")


def opened(message: Message, settings: MappingSettings) -> Message:
    """The message as its format takes it. Raises `SetAside` if there is nothing to read."""
    largest = settings.max_payload
    if message.size > largest:
        detail = f"the payload has {message.size:,} bytes, and MAX_PAYLOAD is {largest:,}"
        raise SetAside("too_large", detail)
    if len(message.payload) < message.size:
        raise SetAside("too_large", f"only the start of its {message.size:,} bytes was kept")
    # A part that was rejected alone has been unpacked already.
    if settings.compression == "gzip" and message.payload and message.element is None:
        payload = gunzip(message.payload, largest)
        message = message._replace(payload=payload, size=len(payload))
    if not message.payload:
        raise SetAside("empty", "the payload is empty")
    return message


@dataclass
class Texts:
    """The payloads that could be opened. They are unpacked again only if someone asks."""

    messages: Sequence[Message]
    settings: MappingSettings

    def __iter__(self) -> Iterator[bytes]:
        # In a replay, many parts may share one payload.
        for message in {id(each.payload): each for each in self.messages}.values():
            if self.settings.compression == "none":
                yield message.payload
                continue
            with suppress(SetAside):
                yield opened(whole_of(message) or message, self.settings).payload


def as_text(message: Message) -> str:
    try:
        return message.payload.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SetAside("not_text", "the payload is not UTF-8 text") from None


def is_a_word(message: Message) -> bool:
    """Whether a payload that is not JSON is a bare value, such as `online`, and not damage."""
    return not _DAMAGE.search(message.payload.decode(errors="replace"))


def is_prose(message: Message) -> bool:
    """Whether a payload that is not JSON is a text, such as `[WARN] low`, and not broken JSON."""
    text = as_text(message)
    return not (_STARTS_AS_JSON.match(text) or _BINARY.search(text))
