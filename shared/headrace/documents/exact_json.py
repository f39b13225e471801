"""JSON at a library's speed, with every digit of an integer kept.

orjson rounds an integer beyond 64 bits, such as a SIM card's number, to a float. So msgspec
reads. orjson cannot write one either, and those rare documents go through the standard library.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import orjson

_decode = msgspec.json.Decoder().decode
_NOT_TAKEN = (ValueError, RecursionError)


def loads(data: bytes, slowly: Callable[[bytes], Any]) -> Any:
    """`slowly` gets what is not plain JSON, and decides what that means."""
    try:
        return _decode(data)
    except _NOT_TAKEN:
        pass  # or what `slowly` raises would hold this error, and its frames
    return slowly(data)


def load_all(texts: Sequence[bytes]) -> list[Any] | None:
    """None if any of them needs `loads`."""
    with suppress(*_NOT_TAKEN):
        return list(map(_decode, texts))
    return None


def dumps(value: object, *, sort_keys: bool = False) -> bytes:
    """Raises RecursionError for a value that is nested too deeply."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else None)
    except orjson.JSONEncodeError:
        return json.dumps(value, sort_keys=sort_keys, separators=(",", ":")).encode()
