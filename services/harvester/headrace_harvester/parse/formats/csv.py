"""CSV, whose fields are named by a header line or by CSV_HEADER. A quoted one may hold lines."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from headrace.csv.headers import CsvOptions
from headrace.csv.names import can_name_a_column
from headrace.csv.reader import Reader
from headrace.documents.paths import escaped
from headrace.rows import Column
from headrace.rows.mapping import Options
from headrace_harvester.parse.formats.base import (
    EXTRA,
    SOURCE_COLUMNS,
    Context,
    Fields,
    Format,
    with_extra,
)

LACKING = "the header lacks fields that the mapping reads, so they are NULL"


class Csv(Format):
    has_header = True

    def __init__(
        self,
        columns: Sequence[Column],
        options: Options,
        csv: CsvOptions,
        *,
        are_given: bool = True,
    ) -> None:
        super().__init__(with_extra(columns), options)
        self._options = csv
        self._reader = Reader(csv, self.mapping, are_given=are_given and bool(columns))

    @property
    def needs_columns(self) -> bool:
        return self.columns == (EXTRA, *self.mapping.options.added)

    @property
    def given_header(self) -> str:
        return self._options.header

    def with_columns(self, columns: Sequence[Column]) -> Self:
        """With the columns of a table or of a first header, in place of COLUMNS."""
        added = [column.name for column in self.mapping.options.added]
        columns = [column for column in columns if column.name not in added]
        # A field may be called @host, and is then no reserved name.
        own = [replace(c, source=escaped(c.name)) if c.name[0] == "@" else c for c in columns]
        return type(self)(own, self.mapping.options, self._options, are_given=False)

    def columns_in(self, header: str) -> list[Column]:
        """A field whose name no column can have stays in `extra`."""
        taken = [column.name for column in (*SOURCE_COLUMNS, *self.columns)]
        names = self._reader.headers.read(header).names
        last = max((at for at, cell in enumerate(names.cells) if cell), default=0)
        fields = (name for name in names.fields[: last + 1] if name not in taken)
        return [Column(name, "text") for name in fields if can_name_a_column(name)]

    def lacking(self, header: str) -> list[str]:
        return self._reader.lacking(header)

    def headers(self, texts: Sequence[str], header: str) -> dict[int, str]:
        return self._reader.headers.find(texts, header)

    def group(
        self, lines: Sequence[str], sizes: Sequence[int], limit: int, header: str
    ) -> tuple[Sequence[int], int]:
        return self._reader.group(lines, sizes, limit, header)

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        return Fields(**self._reader.read(texts, context.header)._asdict())
