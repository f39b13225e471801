"""What a column's `from` means for a message: a path in its payload, or a name with @."""

import re
from collections.abc import Sequence

from headrace.errors import quote
from headrace.rows import Column
from headrace.rows.columns import split_path

PAYLOAD, RECEIVED, TOPIC = "@payload", "@received", "@topic"
MESSAGE_ID = "message_id"  # the column that the writer fills itself

_SPECIAL = re.compile(r"@payload|@received|@topic(\.[0-9]{1,5})?")
# What people write for a list, a wildcard or JSONPath. As part of a name, each takes a backslash.
_NOT_IN_A_PATH = re.compile(r"(?<!\\)(?:[,;|&*\[\]]|^\$\.)")


def check_single_path(path: str) -> None:
    """For a path that decides on skips: one that can match nothing would skip every message."""
    if path.startswith("@"):
        raise ValueError("takes a path in the payload; a leading @ is written \\@")
    if found := _NOT_IN_A_PATH.search(path):
        raise ValueError(
            f"takes one dotted path, such as a.b or a.0; a name that holds {found[0][0]} is "
            f"written with \\{found[0][0]}"
        )
    if "" in split_path(path):
        raise ValueError(f"{quote(path)} has an empty step; a dot in a name is written \\.")


def unescaped(path: str) -> str:
    return re.sub(r"\\([,;|&*\[\]$])", r"\1", path)


def check_source(column: Column) -> None:
    origin = column.origin
    if origin.startswith("@") and not _SPECIAL.fullmatch(origin):
        raise ValueError(
            f"column {quote(column.name)}: {quote(origin)} is not @topic, @topic.N, @received or "
            f'@payload; a field of that name is written "\\\\{origin}"'
        )
    if origin == RECEIVED and column.kind != "timestamp":
        raise ValueError(f"column {quote(column.name)}: @received needs the type timestamp")


def payload_path(column: Column) -> list[str] | None:
    if column.origin.startswith("@"):
        return None
    first, *rest = column.path
    return [first[1:] if first.startswith("\\@") else first, *rest]


def key_time(columns: Sequence[Column]) -> Column | None:
    """The key timestamp that a message carries itself. With one, equal messages are one event."""
    times = (each for each in columns if each.kind == "timestamp" and each.origin != RECEIVED)
    return next((each for each in times if each.key), None)


def series_time(columns: Sequence[Column]) -> Column | None:
    """The time to order and partition by. It joins the key, so it must never be NULL."""
    times = [each for each in columns if each.kind == "timestamp"]
    certain = (each for each in times if each.required or each.origin == RECEIVED)
    return key_time(columns) or next(certain, None)
