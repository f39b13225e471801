"""A place in a content, and the window of bytes before it by which that place is known again."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

WINDOW = 16 * 1024
LONGEST_SPAN = 16 * WINDOW  # unless it is one entry

# Inside a record that was too large: within one of its lines, or between two of them.
Skipping = Literal["", "line", "record"]


class Span(NamedTuple):
    """Whole entries of a container's log. Those of another stream may lie among them."""

    slot: int  # of the content
    start: int
    end: int


def merged(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Fewer, so that the ledger stays small, and none too long to read at once."""
    found: list[Span] = []
    for span in spans:
        if found and found[-1].slot == span.slot and span.end - found[-1].start <= LONGEST_SPAN:
            found[-1] = found[-1]._replace(end=span.end)
        else:
            found.append(span)
    return tuple(found)


class Stream(NamedTuple):
    """How far a container's stdout or stderr has come."""

    name: str
    spans: tuple[Span, ...] = ()  # of its open record
    is_loaded: bool = False  # that record is stored, as a provisional one
    header: str = ""
    in_line: bool = False  # its last entry was a part
    # Its first line is the rest of one that was too large, or of one whose start is out of reach.
    lead: Literal["", "skipped", "headless"] = ""
    skips_record: bool = False  # so are all lines up to the next RECORD_START

    @property
    def waits(self) -> bool:
        return bool(self.spans) and not self.is_loaded

    def ends_with(self, span: Span) -> bool:
        return any((last.slot, last.end) == (span.slot, span.end) for last in self.spans[-1:])

    def first_offset(self, slot: int) -> int | None:
        return next((span.start for span in self.spans if span.slot == slot), None)

    def without_start(self, keeping: tuple[Span, ...] = ()) -> Self:
        return self._replace(
            spans=keeping,
            is_loaded=False,
            lead="headless" if self.in_line or keeping else "",
            skips_record=False,
        )


class Position(NamedTuple):
    """How far a content is loaded, and what it takes to go on from there."""

    offset: int = 0  # the end of the records that are final
    loaded: int = 0  # the end of the provisional ones after them
    header: str = ""
    skipping: Skipping = ""
    streams: tuple[Stream, ...] = ()  # with UNWRAP

    @property
    def waiting(self) -> int:
        """About how many bytes before the offset are in open records that are not loaded."""
        spans = (span for each in self.streams if each.waits for span in each.spans)
        return sum(span.end - span.start for span in spans)

    @property
    def is_headed(self) -> bool:
        """Of CSV: whether a header was read, if only in a top that is still provisional."""
        return bool(self.header) or self.offset == 0 < self.loaded


def window_at(before: bytes, data: bytes, end: int) -> bytes:
    """The bytes that lead up to `data[end]`, where `before` is what came before `data`."""
    return data[end - WINDOW : end] if end >= WINDOW else (before + data[:end])[-WINDOW:]
