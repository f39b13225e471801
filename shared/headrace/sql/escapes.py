"""Our own notes, spelt for a database that cannot hold every character."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from headrace.redaction import printable

ESCAPED = "escaped:"  # it starts a JSON string, which stands for the text itself

Holds = Callable[[str], bool]


def is_text(text: str) -> bool:
    """PostgreSQL refuses NUL, and a reject that cannot be stored would hold up all that follows."""
    return "\0" not in text


def is_ascii(text: str) -> bool:
    return is_text(text) and text.isascii()


def readable(text: str, holds: Holds) -> str:
    text = printable(text)
    return text if holds(text) else text.encode("ascii", "backslashreplace").decode()


def escaped(value: object, holds: Holds) -> object:
    """For text that must come back exactly as it was, by `unescaped`."""
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, str) and (value.startswith(f'{ESCAPED}"') or not holds(value)):
        return ESCAPED + json.dumps(value)
    return value


def all_readable(texts: Sequence[str], holds: Holds) -> Sequence[str]:
    joined = "".join(set(texts))
    return texts if readable(joined, holds) == joined else [readable(t, holds) for t in texts]


def all_escaped(values: Sequence[object], holds: Holds) -> Sequence[object]:
    """Of one column, in which most values repeat or are numbers."""
    if values.count(values[0]) == len(values):
        return [escaped(values[0], holds)] * len(values)
    if set(map(type, values)) == {int}:
        return values
    return [escaped(value, holds) for value in values]


def unescaped(value: object) -> object:
    if isinstance(value, str) and value.startswith(f'{ESCAPED}"'):
        with suppress(ValueError):
            return json.loads(value.removeprefix(ESCAPED))
    return value
