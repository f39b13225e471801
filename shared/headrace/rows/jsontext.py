"""JSON as devices and loggers write it, with every digit kept."""

import json
import re
from collections.abc import Sequence
from typing import Any

import orjson

from headrace.documents import exact_json
from headrace.errors import SetAside

DEEPEST = 254  # orjson's limit for writing

# Firmware prints a failed reading in any case. Strings are matched so that they are passed over.
_STRING_OR_NO_NUMBER = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|[-+]?\b(?i:nan|inf|infinity)\b')


def parse_json(data: bytes) -> Any:
    """Also takes a byte-order mark, a C string's final NUL, and NaN or Infinity as None."""
    return exact_json.loads(data, _parse_leniently)


def parse_objects(texts: Sequence[bytes]) -> list[dict[str, Any]] | None:
    """In a few calls for them all. None if any is not a plain JSON object."""
    documents = exact_json.load_all(texts)
    return documents if documents and set(map(type, documents)) == {dict} else None


def _parse_leniently(data: bytes) -> Any:
    try:
        text = data.decode("utf-8-sig").rstrip("\0")
        if b"nan" in (lower := data.lower()) or b"inf" in lower:
            text = _STRING_OR_NO_NUMBER.sub(lambda m: m[1] or "null", text)
        document = json.loads(text)
        json.dumps(document, ensure_ascii=False).encode()  # refuses half a surrogate pair
    except UnicodeError:
        why = "it is not UTF-8 text"
    except ValueError as error:
        why = str(error)
    except RecursionError:
        raise _too_deep() from None
    else:
        return document
    raise SetAside("not_json", f"not JSON: {why}")  # out here, it holds no other error's frames


def json_text(value: Any) -> str:
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError as error:
        if "Recursion" in str(error):
            raise _too_deep() from None
    try:
        text = exact_json.dumps(value).decode()
        orjson.dumps(json.loads(text, parse_int=str))  # the same limit holds beside a long number
    except (RecursionError, orjson.JSONEncodeError):
        raise _too_deep() from None
    return text


def _too_deep() -> SetAside:
    return SetAside("too_deep", f"nested more than {DEEPEST} levels deep")
