"""JSON at orjson's speed, with every digit kept.

orjson rounds an integer beyond 64 bits, such as a SIM card's number, to a float, and cannot
write one. Those rare documents go through the standard library.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import orjson

# Twenty digits, or a minus and nineteen, before what may end a number.
_NUMBER_SHAPES = bytes.maketrans(b"-123456789,]} \t\r\n", b"0000000000:::::::")
_LONG_NUMBER = b"0" * 20 + b":"


def loads(data: bytes, slowly: Callable[[bytes], Any]) -> Any:
    """`slowly` gets what orjson would round or does not take, and decides what that means."""
    if not _has_long_number(data + b" "):
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            pass
    return slowly(data)


def load_all(texts: Sequence[bytes]) -> list[Any] | None:
    """None if any of them needs `loads`."""
    try:
        documents = list(map(orjson.loads, texts))
    except orjson.JSONDecodeError:
        return None
    return None if _has_long_number(b" ".join([*texts, b""])) else documents


def _has_long_number(data: bytes) -> bool:
    return data.translate(_NUMBER_SHAPES).rfind(_LONG_NUMBER) >= 0  # faster from the end


def dumps(value: object, *, sort_keys: bool = False) -> bytes:
    """Raises RecursionError for a value that is nested too deeply."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else None)
    except orjson.JSONEncodeError:
        return json.dumps(value, sort_keys=sort_keys, separators=(",", ":")).encode()
