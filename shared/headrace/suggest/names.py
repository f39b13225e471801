"""Names for routes and columns, made of the source's own."""

import re
import unicodedata
from collections.abc import Container
from itertools import count

# With `_rejects` or `_ledger` after it, a route's name has to fit in the 63 bytes of a table's.
LONGEST = 48
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[a-zA-Z])(?=[A-Z][a-z]{2})")  # but not in kWh


def words(name: str) -> list[str]:
    """`lastSeen` and `Last seen` both give `last` and `seen`."""
    return re.findall(r"[^\W_]+", _HUMP.sub(" ", unicodedata.normalize("NFC", name)).lower())


def unique_name(text: str, taken: Container[str], otherwise: str = "other") -> str:
    """A name that is legal for a route, a table, an index and a column."""
    name = "_".join(words(text[: LONGEST * 4])).encode()[:LONGEST].decode(errors="ignore")
    name = name.rstrip("_") or otherwise
    numbered = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(each for each in numbered if each not in taken)
