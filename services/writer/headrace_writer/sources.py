"""What a message offers to a mapping, and what the columns' sources mean for its time."""

import re
from collections.abc import Sequence

from headrace.documents.conditions import Test
from headrace.documents.paths import Path, as_typed
from headrace.documents.syntax import (
    KEY,
    PAYLOAD,
    RECEIVED,
    REST,
    ROOT,
    ROOT_REST,
    TOPIC,
    VALUE,
    Vocabulary,
    parse_path,
)
from headrace.errors import quote
from headrace.rows import Column
from headrace.rows.selection import Filter

MESSAGE_ID = "message_id"  # the column that the writer fills itself


def vocabulary(each: Path | None, *, is_flat: bool) -> Vocabulary:
    names = [TOPIC, RECEIVED, PAYLOAD, REST]
    if each:
        wildcards = sum(bool(step.pattern) for step in each.steps)
        names += [KEY, VALUE, ROOT, ROOT_REST]
        names += [f"{KEY}.{n}" for n in range(wildcards) if wildcards > 1]
    return Vocabulary(tuple(names), is_flat)


def each_path(text: str) -> Path:
    """Raises `ValueError` for a path that could find only one thing."""
    if text.startswith(f"{ROOT}."):
        raise ValueError(f"starts at the root: write {as_typed(text.removeprefix(f'{ROOT}.'))}")
    if not (path := parse_path(text, Vocabulary())).is_wild:
        raise ValueError(f"{quote(text)} has no *: write {as_typed(f'{path}.*')} for each in it")
    return path


def skipping_without(text: str, offered: Vocabulary) -> Filter:
    """Raises `ValueError` for what is not one path, since that would skip every message."""
    if found := re.search(r"(?<!\\)[,;|&]", text):
        raise ValueError(
            f"takes one path, and SELECT takes several; a name that holds {found[0]} is "
            f"written with \\{found[0]}"
        )
    path = parse_path(re.sub(r"\\([,;|&])", r"\1", text), offered)
    if path.reserved not in (None, ROOT) or path.is_wild:
        raise ValueError("takes the path of one field in the payload: for others, use SELECT")
    return Filter("without_path", Test(path, "$exists", True), keeps=True)


def may_be_arrival(column: Column) -> bool:
    """Then its value differs when the broker sends a message again."""
    return RECEIVED in column.origins


def key_time(columns: Sequence[Column]) -> Column | None:
    """The key timestamp that a message carries itself. With one, equal messages are one event."""
    times = (each for each in columns if each.kind == "timestamp" and each.key and each.origins)
    return next((each for each in times if not may_be_arrival(each)), None)


def series_time(columns: Sequence[Column]) -> Column | None:
    """The time to order and partition by. It joins the key, so it must never be NULL."""
    times = [each for each in columns if each.kind == "timestamp"]
    certain = (each for each in times if each.key or each.required or each.origin == RECEIVED)
    return key_time(columns) or next(certain, None)
