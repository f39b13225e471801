"""One value to one cell. A value converts only where there is no doubt what it means.

Each function raises SetAside for a value that does not fit, and gives None for one that means NULL.
"""

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain
from typing import Any

from headrace.errors import SetAside, quote
from headrace.rows import numerals
from headrace.rows.jsontext import json_text, parse_json
from headrace.rows.notation import USUAL, Notation

Numbers = list[float | None]

INT_RANGE = range(-(2**63), 2**63)
EXACT_IN_A_FLOAT = 2**53
# Texts that are their own cells.
PLAIN = {
    "int": r"-?[0-9]{1,18}+",
    "float": r"-?[0-9]{1,20}+(?:\.[0-9]{1,20}+)?+",
    "decimal": r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?+",
}

_PLAIN_INT, _PLAIN_FLOAT = re.compile(PLAIN["int"]), re.compile(PLAIN["float"])
_NO_READING = {sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity")}
_TRUTHS = dict.fromkeys(("true", "on", "yes", "1"), "true")
_TRUTHS |= dict.fromkeys(("false", "off", "no", "0"), "false")
_SHORT_TRUTHS = dict.fromkeys(("t", "y", "1.0"), "true") | dict.fromkeys(("f", "n", "0.0"), "false")
_LIST_START = re.compile(r"""\[\s*["'\[{]|\[.*\]\Z|\[[-+0-9.,\s]*\Z""", re.DOTALL)
_BETWEEN_ITEMS = re.compile(r"[,\s]")


def to_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return value.isoformat() if isinstance(value, datetime) else json_text(value)


def to_int(value: Any, notation: Notation = USUAL) -> str | None:
    if type(value) is str and _PLAIN_INT.fullmatch(value):
        return value
    if type(value) is int and value in INT_RANGE:
        return str(value)
    # Nobody writes a whole number with three places, so 1.000 may well be a thousand.
    if (text := _number(value, notation, "a whole number", trusts_point=False)) is None:
        return None
    exact = Decimal(text)
    is_rounded = type(value) is float and abs(value) > EXACT_IN_A_FLOAT
    if is_rounded or exact != exact.to_integral_value():
        raise misfit(value, "a whole number")
    if not INT_RANGE.start <= exact < INT_RANGE.stop:
        raise SetAside("bad_value", f'{quote(value)} does not fit in 64 bits: use "decimal"')
    return str(int(exact))


def to_float(value: Any, notation: Notation = USUAL) -> str | None:
    """The digits of a text are kept, since a user's column may be `numeric`."""
    if isinstance(value, float) and math.isfinite(value):
        return json_text(float(value))
    if type(value) is str and notation.trusts_point and _PLAIN_FLOAT.fullmatch(value):
        return value
    if (text := _number(value, notation, "a number", notation.trusts_point)) is None:
        return None
    if math.isinf(number := float(text)) or (not number and Decimal(text)):
        raise SetAside("bad_value", f'{quote(value)} is beyond a float\'s range: use "decimal"')
    return text


def to_decimal(value: Any, notation: Notation = USUAL) -> str | None:
    text = _number(value, notation, "a number", notation.trusts_point)
    return text and f"{Decimal(text):f}"


def _number(value: Any, notation: Notation, wanted: str, trusts_point: bool) -> str | None:
    """In the form of `NUMBER`. Only a text has a notation: 2.500 in JSON is two and a half."""
    if isinstance(value, str):
        if text := numerals.plain(value, notation.decimal, trusts_point=trusts_point):
            return text
    elif not isinstance(value, int | float | Decimal):
        raise misfit(value, wanted)
    elif numerals.NUMBER.fullmatch(text := str(value)):
        return text
    if notation.is_null(value) or str(value).strip().lower() in _NO_READING:
        return None
    raise misfit(value, wanted)


def to_bool(value: Any, notation: Notation = USUAL) -> str | None:
    if type(value) is bool:
        return "true" if value else "false"
    if notation.is_null(value):
        return None
    if isinstance(value, str | int | float):
        word = str(float(value) if isinstance(value, float) else value).strip().lower()
        if cell := _TRUTHS.get(word) or _SHORT_TRUTHS.get(word):
            return cell
    raise misfit(value, f"one of {', '.join(_TRUTHS)}")


def to_texts(value: Any) -> str | None:
    """As SQL spells an array."""
    if value == "":
        return None
    items = _as_list(value)
    return "{" + ",".join("null" if each is None else _quoted(each) for each in items) + "}"


def plain_texts(lists: Sequence[list[Any]]) -> list[str] | None:
    """Lists of texts at once, or None if any of them needs `to_texts`."""
    try:
        everything = "".join(chain.from_iterable(lists))
    except TypeError:
        return None
    if '"' in everything or "\\" in everything or not all(lists):
        return None
    return [f'{{"{items}"}}' for items in map('","'.join, lists)]


def to_ints(value: Any, notation: Notation = USUAL) -> Numbers | None:
    return _numbers(value, notation, to_int, int)


def to_floats(value: Any, notation: Notation = USUAL) -> Numbers | None:
    return _numbers(value, notation, to_float, float)


def _numbers(
    value: Any,
    notation: Notation,
    spell: Callable[[Any, Notation], str | None],
    read: Callable[[str], float],
) -> Numbers | None:
    items = _as_list(value)
    is_lone = len(items) == 1 and items[0] is value
    may_be_several = is_lone and isinstance(value, str) and _BETWEEN_ITEMS.search(value.strip())
    if may_be_several and not notation.is_null(value):
        detail = "may be one number or several: write a list as JSON, such as [1, 2]"
        raise SetAside("bad_value", f"{quote(value)} {detail}")
    if notation.has_stand_ins:
        items = list(map(notation.blanked, items))
    texts = (None if each is None else spell(each, notation) for each in items)
    numbers = [None if text is None else read(text) for text in texts]
    return None if is_lone and numbers == [None] else numbers


def _quoted(value: Any) -> str:
    return '"' + to_text(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _as_list(value: Any) -> list[Any]:
    """A log holds a list as JSON text, so that is read too. Any other value is a list of one."""
    if isinstance(value, str):
        text = value.strip()
        if _LIST_START.match(text):
            return list(parse_json(text.encode(), exact=True))
        if text.startswith("{") and text.endswith("}") and '":' not in text:
            raise SetAside("bad_value", f"{quote(value)} is a list as SQL writes it, and not JSON")
    return value if isinstance(value, list) else [value]


def misfit(value: Any, wanted: str) -> SetAside:
    return SetAside("bad_value", f"{quote(value)} is not {wanted}{nulls_hint(value)}")


def nulls_hint(value: Any) -> str:
    is_word = isinstance(value, str) and not any(digit in value for digit in "123456789")
    return ": if it means no value, add it to NULLS" if is_word else ""
