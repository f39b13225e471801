"""A place in a content, and the window of bytes before it by which that place is known again."""

from typing import Literal, NamedTuple

WINDOW = 16 * 1024

# Inside a record that was too large: within one of its lines, or between two of them.
Skipping = Literal["", "line", "record"]


class Position(NamedTuple):
    """How far a content is loaded, and what it takes to go on from there."""

    offset: int = 0  # the end of the records that are final
    loaded: int = 0  # the end of the provisional ones after them
    header: str = ""
    skipping: Skipping = ""

    @property
    def is_headed(self) -> bool:
        """Of CSV: whether a header was read, if only in a top that is still provisional."""
        return bool(self.header) or self.offset == 0 < self.loaded


def window_at(before: bytes, data: bytes, end: int) -> bytes:
    """The bytes that lead up to `data[end]`, where `before` is what came before `data`."""
    return data[end - WINDOW : end] if end >= WINDOW else (before + data[:end])[-WINDOW:]
