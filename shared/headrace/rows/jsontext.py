"""JSON as devices and loggers write it, with every digit kept."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import orjson

from headrace.documents import exact_json
from headrace.errors import SetAside

DEEPEST = 254  # orjson's limit for writing

# Firmware prints a failed reading in any case. Strings are matched so that they are passed over.
_STRING_OR_NO_NUMBER = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|[-+]?\b(?i:nan|inf|infinity)\b')
_MAY_BE_NO_NUMBER = re.compile(rb"n(?:an|f|finity)\b")  # a search for one first letter is fast


class Numeral(float):
    """A number of JSON that a float would round or spell otherwise, such as 1.10."""

    text: str

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__


def _number(text: str) -> float:
    if repr(number := float(text)) == text and "e" not in text:
        return number
    numeral = Numeral(0 if text == "-0" else number)
    numeral.text = text
    return numeral


_ROUNDING = json.JSONDecoder()
_EXACT = json.JSONDecoder(
    parse_float=_number, parse_int=lambda text: _number(text) if text == "-0" else int(text)
)


def parse_json(data: bytes, *, exact: bool = False) -> Any:
    """Also takes a byte-order mark, a C string's final NUL, and NaN or Infinity as None.

    `exact` is slower, and keeps each number as it was sent.
    """
    return _parse_leniently(data, exact=True) if exact else exact_json.loads(data, _parse_leniently)


def parse_objects(texts: Sequence[bytes], *, exact: bool = False) -> list[dict[str, Any]] | None:
    """In a few calls for them all. None if any is not a plain JSON object."""
    documents = exact_json.load_all(texts)
    if not documents or set(map(type, documents)) != {dict}:
        return None
    try:
        return [_EXACT.decode(text.decode()) for text in texts] if exact else documents
    except RecursionError:
        return None


def _parse_leniently(data: bytes, *, exact: bool = False) -> Any:
    try:
        sent = data.decode()
        text = sent.removeprefix("\ufeff").rstrip("\0")
        if _MAY_BE_NO_NUMBER.search(data.lower()):
            text = _STRING_OR_NO_NUMBER.sub(lambda m: m[1] or "null", text)
        if text == sent and not exact:  # so it is most likely broken, which this shows sooner
            _ROUNDING.decode(text)
        document = _EXACT.decode(text)
        json.dumps(document, ensure_ascii=False).encode()  # refuses half a surrogate pair
    except UnicodeError:
        why = "it is not UTF-8 text"
    except ValueError as error:
        why = str(error)
    except RecursionError:
        raise too_deep() from None
    else:
        return document
    raise SetAside("not_json", f"not JSON: {why}")  # out here, it holds no other error's frames


class JsonValues(list[Any]):
    """A column's values. Writing them is slow, so it is done once for all who need their texts."""

    @classmethod
    def of(cls, values: Sequence[Any]) -> "JsonValues":
        return values if isinstance(values, cls) else cls(values)

    @cached_property
    def texts(self) -> list[str] | None:
        """None if any of them needs `json_text`."""
        try:
            return list(map(bytes.decode, map(orjson.dumps, self)))
        except orjson.JSONEncodeError:
            return None


def json_text(value: Any) -> str:
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:
        value = _with_digits(value, DEEPEST)
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError as error:
        why = str(error)
    raise SetAside("bad_value", f"cannot be written as JSON: {why}")


def _with_digits(value: Any, room: int) -> Any:
    """orjson writes neither a `Numeral` nor an integer beyond 64 bits, unless it is spelt."""
    if type(value) in (Numeral, int):
        return orjson.Fragment(str(value))
    if not isinstance(value, list | dict):
        return value
    if not room:
        raise too_deep()
    if isinstance(value, list):
        return [_with_digits(each, room - 1) for each in value]
    return {key: _with_digits(each, room - 1) for key, each in value.items()}


def too_deep() -> SetAside:
    return SetAside("too_deep", f"nested more than {DEEPEST} levels deep")
