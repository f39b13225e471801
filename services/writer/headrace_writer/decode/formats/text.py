"""A payload of lines as text, in which a byte that is not UTF-8 spoils only its own line."""

import re

from headrace.errors import SetAside

_NO_TEXT = re.compile("[\0\udc80-\udcff]")


def text_of(payload: bytes) -> str:
    """Without a byte-order mark, or the NUL that ends a string in C."""
    return payload.decode(errors="surrogateescape").removeprefix("\ufeff").rstrip("\0")


def bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def is_text(line: str) -> bool:
    return not _NO_TEXT.search(line)


def not_text() -> SetAside:
    return SetAside("not_text", "not UTF-8 text")
