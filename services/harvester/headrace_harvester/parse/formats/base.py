"""What a format is: its columns, and a way from the texts of records to their raw values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeVar

from headrace.errors import SetAside, quote
from headrace.rows import Clock, Column

SOURCE_COLUMNS = (
    Column("source_host", "text", index=True),
    Column("source_path", "text", index=True),
    Column("source_file", "text"),
    Column("source_offset", "int"),
)
EXTRA = Column("extra", "json")
CR_ALONE = "has lines that end in CR alone: save the file with LF"

Item = TypeVar("Item")


class Context(NamedTuple):
    header: str
    clock: Clock  # as of when the file was last written


@dataclass
class Fields:
    """The raw values by column, of the records that have no fault."""

    values: Sequence[Sequence[Any]]
    faults: dict[int, SetAside] = field(default_factory=dict)
    are_texts: bool = False  # or None
    suspects_comma: bool = False  # as a decimal mark, so that 2.500 is in doubt


class Format(ABC):
    has_header: ClassVar[bool] = False
    columns: tuple[Column, ...]

    @abstractmethod
    def parse(self, texts: Sequence[str], context: Context) -> Fields: ...

    def headers(self, texts: Sequence[str], header: str) -> dict[int, str]:
        """The texts that are not records, each with the header that is in force after it."""
        return {}

    def opening(self, start: str) -> str:
        """The header that is in force from the start of a file that begins with this text."""
        return ""

    def group(
        self, lines: Sequence[str], sizes: Sequence[int], limit: int, header: str
    ) -> tuple[Sequence[int], int]:
        """The lines that start a record, and how many lines are in records that are closed."""
        return range(len(lines)), len(lines)


def each(
    read: Callable[[str], Item], texts: Sequence[str]
) -> tuple[list[Item], dict[int, SetAside]]:
    items, faults = [], {}
    for at, text in enumerate(texts):
        try:
            items.append(read(text))
        except SetAside as fault:
            faults[at] = fault.with_traceback(None)
    return items, faults


def merged(built_in: Iterable[Column], given: Iterable[Column]) -> tuple[Column, ...]:
    """A format's own columns, retyped or added to by COLUMNS."""
    return tuple({column.name: column for column in (*built_in, *given)}.values())


def places(columns: Sequence[Column], fields: Sequence[str]) -> list[int]:
    """Where each column's value is among a fixed list of fields."""
    for column in columns:
        if column.origin not in fields:
            raise ValueError(f"{quote(column.origin)} is not one of {', '.join(fields)}")
    return [fields.index(column.origin) for column in columns]
