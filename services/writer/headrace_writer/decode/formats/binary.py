"""What CBOR and MessagePack have beyond JSON, as values of JSON, so that one mapping reads all."""

import base64
import math
from collections.abc import Callable, Iterable
from typing import Any

from headrace.errors import SetAside, quote
from headrace.rows.jsontext import DEEPEST, json_text, too_deep

_PLAIN = frozenset({str, int, bool, type(None)})
_TEXT = {str}


class Plain:
    def __init__(self, other: Callable[[Any], Any]) -> None:
        """`other` takes a value of the format's own types, and gives one that is plainer."""
        self._other = other

    def of(self, value: Any, room: int = DEEPEST) -> Any:
        """Lists and objects are changed in place, since a copy would double the memory."""
        kind = type(value)
        if kind in _PLAIN:
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if kind is bytes:
            return base64.b64encode(value).decode()
        if kind is not dict and kind is not list:
            return self.of(self._other(value), room)
        if not room:
            raise too_deep()
        if kind is dict and not set(map(type, value)) <= _TEXT:
            value = self.object_of(value.items(), room)
        for key, each in value.items() if kind is dict else enumerate(value):
            if type(each) not in _PLAIN:
                value[key] = self.of(each, room - 1)
        return value

    def object_of(self, pairs: Iterable[tuple[Any, Any]], room: int = DEEPEST) -> dict[str, Any]:
        """Its keys are text, and its values are as they were."""
        members: dict[str, Any] = {}
        for key, value in pairs:
            name = key if type(key) is str else self._name(key, room)
            if name in members:
                raise SetAside("bad_value", f"a map has the key {quote(name)} twice")
            members[name] = value
        return members

    def _name(self, key: Any, room: int) -> str:
        # A map in a key would have its quotes escaped again at each level, which doubles them.
        if type(plain := self.of(key, room - 1)) in (dict, list):
            raise no_name()
        return plain if type(plain) is str else json_text(plain)


def no_name() -> SetAside:
    return SetAside("bad_value", "a map has a key that is itself a list or a map")


def check_end(payload: bytes, used: int, reason: str, name: str) -> None:
    """Most texts start with what is a whole value, so only the rest shows a foreign payload."""
    if used < len(payload):
        detail = f"not {name}: its value ends after {used:,} of {len(payload):,} bytes"
        raise SetAside(reason, detail)
