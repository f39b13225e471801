"""One value to one cell. A value converts only where there is no doubt what it means."""

import math
import re
from collections.abc import Callable
from typing import Any

from headrace.errors import SetAside, quote
from headrace.rows.jsontext import json_text, parse_json

Numbers = list[float | None]

INT_RANGE = range(-(2**63), 2**63)
EXACT_IN_A_FLOAT = 2**53

NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_WHOLE = re.compile(r"([+-]?[0-9]{1,30})(?:\.00?)?")  # not .000, which may be a thousand
_GROUPED = re.compile(r"[+-]?[0-9]+(?:[.,' \u00a0\u202f][0-9]+)+")
_NO_READING = {"", "nan", "-nan", "inf", "-inf", "+inf", "infinity", "-infinity", "+infinity"}
_TRUTHS = dict.fromkeys(("true", "on", "yes", "1"), "true")
_TRUTHS |= dict.fromkeys(("false", "off", "no", "0"), "false")


def to_text(value: Any) -> str:
    return value if isinstance(value, str) else json_text(value)


def to_int(value: Any) -> str | None:
    number = value
    if isinstance(value, str):
        if value.strip().lower() in _NO_READING:
            return None
        if whole := _WHOLE.fullmatch(value.strip()):
            number = int(whole[1])
    elif isinstance(value, float) and value.is_integer() and abs(value) <= EXACT_IN_A_FLOAT:
        number = int(value)
    if type(number) is not int:
        raise _not_a("a whole number", value)
    if number not in INT_RANGE:
        raise SetAside("bad_value", f"{quote(value)} does not fit in 64 bits")
    return str(number)


def to_float(value: Any) -> str | None:
    if isinstance(value, str) and value.strip().lower() in _NO_READING:
        return None
    text = str(value).strip() if isinstance(value, str | int | float) else ""
    if not NUMBER.fullmatch(text) or not math.isfinite(number := float(text)):
        raise _not_a("a number", value)
    return repr(number)


def to_bool(value: Any) -> str | None:
    word = str(value).strip().lower() if type(value) in (str, int, bool) else None
    if word == "":
        return None
    if word not in _TRUTHS:
        raise SetAside("bad_value", f"{quote(value)} is not one of {', '.join(_TRUTHS)}")
    return _TRUTHS[word]


def to_texts(value: Any) -> str | None:
    """As SQL spells an array."""
    if (items := _as_list(value)) is None:
        return None
    return "{" + ",".join("null" if each is None else _quoted(each) for each in items) + "}"


def to_ints(value: Any) -> Numbers | None:
    return _numbers(value, to_int, int)


def to_floats(value: Any) -> Numbers | None:
    return _numbers(value, to_float, float)


def _numbers(
    value: Any, spell: Callable[[Any], str | None], read: Callable[[str], float]
) -> Numbers | None:
    if (items := _as_list(value)) is None:
        return None
    texts = (None if each is None else spell(each) for each in items)
    return [None if text is None else read(text) for text in texts]


def _quoted(value: Any) -> str:
    return '"' + to_text(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _as_list(value: Any) -> list[Any] | None:
    """A log holds a list as JSON text, so that is read too."""
    if value == "":
        return None
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = parse_json(value.encode())
    if not isinstance(value, list):
        raise _not_a("a list", value)
    return value


def _not_a(wanted: str, value: Any) -> SetAside:
    detail = f"{quote(value)} is not {wanted}"
    if isinstance(value, str) and _GROUPED.fullmatch(value.strip()):
        detail += ": a decimal comma or a thousands separator is ambiguous, so neither is read"
    return SetAside("bad_value", detail)
