"""Whether a batch of JSON has to be read again, with its numbers as they were sent.

The fast reader makes a float of 1.10 and of 1234567890123456.78. That is right for most columns,
so only a batch in which such a number reaches a column that keeps digits pays for a second reading.
"""

import re
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

from headrace.rows.columns import Column

# Floats this large lie so far apart that a fraction may round to a whole number.
_COARSE = 2.0**40
_END = rb"(?=\s*+[,\]}])"
# A search that starts at a point is fast. This finds an exponent, a last 0, or over 15 digits.
_SUSPECT = re.compile(rb"\.[0-9]++(?:[eE][-+]?[0-9]++|(?<=[0-9]0)|(?<=[0-9.]{17}))" + _END)
_FRACTION = re.compile(rb"[:,\[]\s*+(-?[0-9]++\.[0-9]++(?:[eE][-+]?[0-9]++)?)" + _END)
_MINUS_ZERO = re.compile(rb"-0" + _END)


def needs_digits(
    columns: Sequence[Column], raw: Sequence[Sequence[Any]], texts: Sequence[bytes]
) -> bool:
    """`raw` has the values of each column, and `texts` the JSON that they were read from."""

    @cache
    def data() -> bytes:
        return b",".join([b"", *texts, b""])

    for column, values in zip(columns, raw, strict=True):
        match column.kind:
            case "text" | "text[]" | "decimal":
                needs = has_floats(values) or (0 in values and bool(_MINUS_ZERO.search(data())))
            case "json":
                is_suspect = values.count(None) < len(values) and bool(_SUSPECT.search(data()))
                needs = is_suspect and has_floats(values) and _would_respell(data())
            case "int":
                needs = _has_coarse_floats(values)
            case _:
                needs = False
        if needs:
            return True
    return False


def has_floats(values: Sequence[Any]) -> bool:
    """At any depth."""
    while float not in (types := set(map(type, values))):
        if types.isdisjoint((list, dict)):
            return False
        nested = (each for each in values if type(each) in (list, dict))
        values = list(chain.from_iterable(n.values() if type(n) is dict else n for n in nested))
    return True


def _has_coarse_floats(values: Sequence[Any]) -> bool:
    floats = (each for each in values if type(each) is float)
    return float in set(map(type, values)) and max(map(abs, floats)) > _COARSE


def _would_respell(data: bytes) -> bool:
    """Most floats in `json` were written by a program, and come out as they went in."""
    return any(repr(float(number)).encode() != number for number in _FRACTION.findall(data))
