"""Whether a batch of JSON has to be read again, with its numbers as they were sent.

The fast reader makes a float of 1.10 and of 1234567890123456.78. That is right for most columns,
so only a batch in which such a number reaches a column that keeps digits pays for a second reading.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Any

import orjson

from headrace.rows.columns import Column
from headrace.rows.jsontext import JsonValues

TEXTS: set[type] = {str, type(None)}
# Floats this large lie so far apart that a fraction may round to a whole number.
_COARSE = 2.0**40
_END = rb"(?=\s*+[,\]}])"
# A search that starts at a point is fast. This finds an exponent, a last 0, or over 15 digits.
_SUSPECT = re.compile(rb"\.[0-9]++(?:[eE][-+]?[0-9]++|(?<=[0-9]0)|(?<=[0-9.]{17}))" + _END)
_LONG_FRACTION = re.compile(rb"\.[0-9]++(?<=[0-9.]{17})")
_FRACTION = re.compile(rb"[:,\[]\s*+(-?[0-9]++\.[0-9]++(?:[eE][-+]?[0-9]++)?)" + _END)
_EXPONENT = re.compile("e[-+0-9]")
_MINUS_ZERO = re.compile(rb"-0" + _END)


def needs_digits(
    columns: Sequence[Column],
    raw: Sequence[Sequence[Any]],
    texts: Iterable[bytes],
    types: Sequence[set[type]] = (),
) -> bool:
    """`raw` has the values of each column, and `texts` the JSON that they were read from.

    `types` are those of each column's values, if they are known.
    """

    @cache
    def data() -> bytes:
        return b",".join([b"", *texts, b""])

    for column, values, found in zip(columns, raw, types or map(types_of, raw), strict=True):
        if found <= TEXTS:
            continue
        match column.kind:
            case "text" | "text[]" | "decimal":
                has_zero = int in found and 0 in values
                needs = has_floats(values) or (has_zero and bool(_MINUS_ZERO.search(data())))
            case "json":
                needs = _may_respell_json(values, data)
            case "int":
                needs = float in found and _may_hide_fractions(values, data())
            case "int[]" if has_floats(values):
                items = (each if type(each) is list else [each] for each in values)
                needs = _may_hide_fractions(chain.from_iterable(items), data())
            case _:
                needs = False
        if needs:
            return True
    return False


def types_of(values: Iterable[Any]) -> set[type]:
    return set(map(type, values))


def has_floats(values: Sequence[Any]) -> bool:
    """At any depth."""
    while float not in (types := types_of(values)):
        if types.isdisjoint((list, dict)):
            return False
        if types != {list}:
            nested = (each for each in values if type(each) in (list, dict))
            values = [each.values() if type(each) is dict else each for each in nested]
        values = list(chain.from_iterable(values))
    return True


def _may_respell_json(values: Sequence[Any], data: Callable[[], bytes]) -> bool:
    """The cheap questions come first, since each of them alone can rule it out."""
    written = ",".join(["", *(JsonValues.of(values).texts or ()), ""])
    if written != "," and "." not in written and not _EXPONENT.search(written):
        return False
    if not _SUSPECT.search(data()):
        return False
    # Whole documents show it by one comparison, with no look at each number.
    is_as_sent = written.encode().replace(b" ", b"") == data().replace(b" ", b"")
    return not is_as_sent and has_floats(values) and _would_respell(data())


def _may_hide_fractions(values: Iterable[Any], data: bytes) -> bool:
    is_coarse = any(abs(each) > _COARSE for each in values if type(each) is float)
    return is_coarse or (bool(_LONG_FRACTION.search(data)) and _would_respell(data))


def _would_respell(data: bytes) -> bool:
    """Most floats in `json` were written by a program, and come out as they went in."""
    numbers = b"[%b]" % b",".join(_FRACTION.findall(data))
    try:
        return orjson.dumps(orjson.loads(numbers)) != numbers
    except orjson.JSONDecodeError:
        return True
