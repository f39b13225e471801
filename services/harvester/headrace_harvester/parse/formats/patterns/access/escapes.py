"""How a server keeps a value from breaking its line, and the way back."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

_ESCAPE = re.compile(rb'\\(?:x([0-9A-Fa-f]{2})|([bnrtv"\\]))')
_LETTERS = {b"b": b"\b", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}


def _bytes(value: str) -> str:
    def byte(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], 16)]) if found[1] else _LETTERS.get(found[2], found[2])

    return _ESCAPE.sub(byte, value.encode()).decode()


def _json(value: str) -> str:
    text: str = json.loads(f'"{value}"', strict=False)
    return text.encode().decode()  # refuses half a surrogate pair


class Escaping(NamedTuple):
    decode: Callable[[str], str] | None
    has_pairs: bool  # a backslash may stand before a quote
    omits_absent: bool  # a variable without a value leaves nothing, and not a hyphen

    def undo(self, value: str) -> str:
        """Bytes that are no text, as from a TLS client on a plain port, stay as written."""
        if self.decode and "\\" in value:
            with suppress(ValueError):
                return value if "\0" in (text := self.decode(value)) else text
        return value


APACHE = Escaping(_bytes, has_pairs=True, omits_absent=False)
NGINX = {
    "default": Escaping(_bytes, has_pairs=False, omits_absent=False),
    "json": Escaping(_json, has_pairs=True, omits_absent=True),
    "none": Escaping(None, has_pairs=False, omits_absent=True),
}
