"""What a format is: its columns, and a way from the texts of records to their fields."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, TypeVar

from headrace.documents.records import Records, Table
from headrace.documents.syntax import HOST, LABELS, PATH, REST, STREAM, STREAM_TIME, Vocabulary
from headrace.errors import SetAside
from headrace.rows import Clock, Column
from headrace.rows.mapping import Mapping, Options

SOURCE_COLUMNS = (
    Column("source_host", "text", index=True),
    Column("source_path", "text", index=True),
    Column("source_file", "text"),
    Column("source_offset", "int"),
)
EXTRA = Column("extra", "json", REST)
STREAM_COLUMNS = (Column("stream", "text", STREAM), Column("stream_time", "timestamp", STREAM_TIME))
RESERVED = (HOST, PATH, LABELS, REST)
OF_STREAMS = (STREAM, STREAM_TIME)
CR_ALONE = "has lines that end in CR alone: save the file with LF"

Item = TypeVar("Item")


class Context(NamedTuple):
    header: str
    clock: Clock  # as of when the file was last written
    host: str = ""
    path: str = ""
    labels: tuple[tuple[str, str], ...] = ()  # of its source
    is_exact: bool = False  # JSON is read the slow way, which keeps each number as it was sent


@dataclass
class Fields:
    """The records that have no fault, and the faults of the others."""

    records: Records
    faults: dict[int, SetAside] = field(default_factory=dict)
    json: Sequence[bytes] = ()  # the texts, where they are JSON
    suspects_comma: bool = False  # as a decimal mark, so that 2.500 is in doubt


class Format(ABC):
    has_header: ClassVar[bool] = False
    vocabulary = Vocabulary(RESERVED, is_flat=True)

    def __init__(self, columns: Sequence[Column], options: Options) -> None:
        """Raises `ValueError` for a column that the format cannot fill."""
        self.columns = (*columns, *options.added)
        self.mapping = Mapping(self.columns, self.vocabulary, options)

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


def with_extra(columns: Sequence[Column]) -> tuple[Column, ...]:
    """A record's other fields are kept, in `extra` unless a column asks for them."""
    return (*columns, *([] if any(each.origin == REST for each in columns) else [EXTRA]))


def only(fields: Iterable[str]) -> Vocabulary:
    """For a format whose records all have these fields."""
    return Vocabulary(RESERVED, is_flat=True, fields=tuple(fields))


def sound(texts: Sequence[str], faults: dict[int, SetAside]) -> Sequence[int]:
    """The positions of the texts that have no fault."""
    everything = range(len(texts))
    return [at for at in everything if at not in faults] if faults else everything


def all_refused(texts: Sequence[str], fault: SetAside) -> Fields:
    return Fields(Table({}, positions=()), dict.fromkeys(range(len(texts)), fault))
