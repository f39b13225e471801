"""Secrets that no field's name gives away: in MQTT a topic or a value may do the naming. No I/O."""

import re
from collections.abc import Mapping
from itertools import pairwise

from headrace.redaction import MASK
from headrace.suggest import is_secret

_BEFORE_A_SECRET = re.compile(r"(?:api|access)?[-_]?(?:key|token)|password|secret", re.IGNORECASE)
# The fields that say what the value beside them is, as in {"name": "psk", "value": "…"}.
_NAMING = ("metric", "name", "key", "id", "tag")


def names_a_secret(level: str) -> bool:
    """Whether the next level holds one, as in `ingest/token/4f9x/data`."""
    return bool(_BEFORE_A_SECRET.fullmatch(level))


def masked(topic: str) -> str:
    levels = pairwise(["", *topic.split("/")])
    return "/".join(MASK if names_a_secret(before) else level for before, level in levels)


def is_about_a_secret(topic: str, record: Mapping[str, object]) -> bool:
    """Then any of the record's values may be that secret."""
    names = [topic, *map(record.get, _NAMING)]
    return any(is_secret(each) for each in names if isinstance(each, str))
