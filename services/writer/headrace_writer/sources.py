"""What a column's `from` means for a message: a path in its payload, or a name with @."""

import re
from collections.abc import Sequence

from headrace.errors import quote
from headrace.rows import Column

PAYLOAD, RECEIVED, TOPIC = "@payload", "@received", "@topic"
MESSAGE_ID = "message_id"  # the column that the writer fills itself

_SPECIAL = re.compile(r"@payload|@received|@topic(\.[0-9]{1,5})?")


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
