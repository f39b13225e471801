"""Whether a batch of JSON has to be read again, with its numbers as they were sent.

The fast reader makes a float of 1.10 and of 1234567890123456.78. That is right for most columns,
so only a batch in which such a number reaches a column that keeps digits pays for a second reading.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

from headrace.rows.columns import Column

# Floats this large lie so far apart that a fraction may round to a whole number.
_COARSE = 2.0**40
_SHAPES = bytes.maketrans(b"123456789,]} \t\r\nE-", b"000000000:::::::ee")
_SIXTEEN = b"0" * 16  # a float holds any number of 15 digits
_LONG_FRACTION = re.compile(rb"(?<![0-9.])(?=[0-9.]{17})[0-9]++\.[0-9]++(?:[eE][-+]?[0-9]{1,3})?")


def needs_digits(
    columns: Sequence[Column], raw: Sequence[Sequence[Any]], texts: Sequence[bytes]
) -> bool:
    """`raw` has the values of each column, and `texts` the JSON that they were read from."""
    keeps_json = False
    for column, values in zip(columns, raw, strict=True):
        match column.kind:
            case "text" | "text[]" | "decimal" if has_floats(values):
                return True
            case "int" if float in set(map(type, values)):
                if any(type(each) is float and abs(each) > _COARSE for each in values):
                    return True
            case "json":
                keeps_json = keeps_json or any(values)
    return keeps_json and _would_round(b" ".join([*texts, b""]))


def has_floats(values: Sequence[Any]) -> bool:
    """At any depth."""
    while float not in (types := set(map(type, values))):
        if types.isdisjoint((list, dict)):
            return False
        nested = (each for each in values if type(each) in (list, dict))
        values = list(chain.from_iterable(n.values() if type(n) is dict else n for n in nested))
    return True


def _would_round(data: bytes) -> bool:
    """In `json`, 1.10 and 1.1 are one value, so only a number that would change counts."""
    shapes = data.translate(_SHAPES)
    if _SIXTEEN not in (pointless := shapes.replace(b".", b"")):
        return False
    ends = _SIXTEEN + b":", _SIXTEEN + b"e"
    if b"." + _SIXTEEN not in shapes and all(pointless.count(e) == shapes.count(e) for e in ends):
        return False  # they are whole numbers, such as epochs
    numbers = map(bytes.decode, _LONG_FRACTION.findall(data))
    return any((ours := repr(float(n))) != n and Decimal(ours) != Decimal(n) for n in numbers)
