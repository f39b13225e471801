"""What messages have decoded to. Each part of one ends as rows, a refusal or a skip."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from headrace.errors import SetAside, describe
from headrace.rows import Cell
from headrace.rows.cells import pick
from headrace_writer.messages import Message, parts_of

# Raising one of these would stop every start at its message, with all later ones behind it.
UNREADABLE = (SetAside, RecursionError, ArithmeticError, ValueError, TypeError)
ROOM_IN_BYTES = 2 * 2**20  # for what one call's rows have beyond the size of their messages


class Refusal(NamedTuple):
    id: str
    message: Message
    fault: SetAside


@dataclass
class Decoded:
    """Rows by column, with the message and the id of each, and what gave no row."""

    cells: list[list[Cell]]
    messages: list[Message] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    # Of readings: each one's part. Few are ever refused, so few need a message of their own.
    parts: list[int | None] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    nulled: Counter[str] = field(default_factory=Counter)  # by column
    growth: int = 0  # bytes that were unpacked, or that its rows repeat
    left_over: list[Message] = field(default_factory=list)  # there was no room for their rows

    def extend(self, more: "Decoded") -> None:
        """If this one has no columns, it takes no cells."""
        for column, cells in zip(self.cells, more.cells, strict=False):
            column.extend(cells)
        self.messages += more.messages
        self.ids += more.ids
        self.parts += more.parts
        self.refusals += more.refusals
        self.skipped += more.skipped
        self.nulled += more.nulled
        self.growth += more.growth

    def only(self, rows: list[int]) -> "Decoded":
        """These rows, and nothing of what gave none."""
        messages, ids = [self.messages[at] for at in rows], [self.ids[at] for at in rows]
        parts = [self.parts[at] for at in rows] if self.parts else []
        return Decoded(list(map(list, pick(self.cells, rows))), messages, ids, parts)

    def sources(self, rows: list[int]) -> list[Message]:
        """The message, or the part of one, that each of these rows came from."""
        first_parts: dict[int, Message] = {}  # so that a large message is hashed once
        found = []
        for at in rows:
            message = self.messages[at]
            if self.parts and (part := self.parts[at]) is not None:
                if id(message) not in first_parts:
                    [first_parts[id(message)]] = parts_of(message, [0])
                message = first_parts[id(message)]._replace(element=part)
            found.append(message)
        return found


def fault_of(error: Exception) -> SetAside:
    """Without the frames that the error holds."""
    if isinstance(error, SetAside):
        return SetAside(error.reason, error.detail)
    reason = "too_deep" if isinstance(error, RecursionError) else "bad_value"
    return SetAside(reason, f"the payload cannot be read: {describe(error)}")
