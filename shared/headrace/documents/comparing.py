"""How conditions compare JSON values: by CouchDB's rules, and only within one type."""

import unicodedata
from collections.abc import Callable, Hashable, Sequence
from itertools import repeat
from typing import Any

# CouchDB sorts by Unicode's collation. Its first level puts these before the digits and letters.
_SIGNS = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_WEIGHTS = str.maketrans(_SIGNS, "".join(map(chr, range(len(_SIGNS)))))


def identity(value: Any) -> Hashable:
    """Equal for equal JSON values. Python alone would take true for 1."""
    if type(value) is bool:
        return bool, value
    if type(value) is list:
        return list, *map(identity, value)
    if type(value) is dict:
        return dict, frozenset((key, identity(each)) for key, each in value.items())
    return value  # type: ignore[no-any-return]


def are_among(values: Sequence[Any], identities: frozenset[Hashable]) -> list[bool]:
    is_plain = set(map(type, values)).isdisjoint((bool, list, dict))
    return list(map(identities.__contains__, values if is_plain else map(identity, values)))


def are_ordered(
    values: Sequence[Any], compare: Callable[[Any, Any], bool], bound: str | float
) -> list[bool]:
    if isinstance(bound, str):
        key = _collation_key(bound)
        return [type(each) is str and compare(_collation_key(each), key) for each in values]
    if set(map(type, values)) <= {int, float}:
        return list(map(compare, values, repeat(bound)))
    return [is_number(each) and compare(each, bound) for each in values]


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and type(value) is not bool


def _collation_key(text: str) -> tuple[str, str, str]:
    """Letters decide, then accents, and then case, with the small letter first."""
    letters = accented = text.casefold()
    if not text.isascii():
        accented = unicodedata.normalize("NFD", letters)
        letters = "".join(each for each in accented if not unicodedata.combining(each))
    return letters.translate(_WEIGHTS), accented, text.swapcase()
