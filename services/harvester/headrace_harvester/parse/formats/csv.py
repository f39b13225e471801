"""CSV, whose fields are named by a header line or by CSV_HEADER. A quoted one may hold lines."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from headrace.documents.paths import escaped
from headrace.documents.records import Table
from headrace.errors import SetAside, quote
from headrace.rows import Column
from headrace.rows.mapping import Options
from headrace.rows.sources import names_of
from headrace_harvester.parse.formats.base import (
    EXTRA,
    SOURCE_COLUMNS,
    Context,
    Fields,
    Format,
    all_refused,
    each,
    sound,
    with_extra,
)
from headrace_harvester.parse.formats.csv_headers import TITLE_LINES, CsvOptions, Header, Headers
from headrace_harvester.parse.formats.headed import by_name, wrong_width
from headrace_harvester.parse.formats.names import can_name_a_column

HEADER_ADVICE = (
    "check CSV_DELIMITER, or name the fields in CSV_HEADER. A header has two or more names, "
    "one of them a column's, and no time of day. Without COLUMNS it has no number either"
)
LACKING = "the header lacks fields that the mapping reads, so they are NULL"
_RARE_IN_TEXT = ";\t"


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
        self._are_given = are_given and bool(columns)
        self._wanted = self.mapping.names
        self._headers = Headers(csv, self.mapping, are_given=self._are_given)
        if csv.header and (absent := self.lacking(csv.header)):
            raise ValueError(f"CSV_HEADER has no field {' or '.join(map(quote, absent))}")

    @property
    def needs_columns(self) -> bool:
        return self.columns == (EXTRA,)

    @property
    def given_header(self) -> str:
        return self._options.header

    def with_columns(self, columns: Sequence[Column]) -> Self:
        """With the columns of a table or of a first header, in place of COLUMNS."""
        # A field may be called @host, and is then no reserved name.
        own = [replace(c, source=escaped(c.name)) if c.name[0] == "@" else c for c in columns]
        return type(self)(own, self.mapping.options, self._options, are_given=False)

    def columns_in(self, header: str) -> list[Column]:
        """A field whose name no column can have stays in `extra`."""
        taken = [column.name for column in (*SOURCE_COLUMNS, EXTRA)]
        names = self._headers.read(header).names
        last = max((at for at, cell in enumerate(names.cells) if cell), default=0)
        fields = (name for name in names.fields[: last + 1] if name not in taken)
        return [Column(name, "text") for name in fields if can_name_a_column(name)]

    def lacking(self, header: str) -> list[str]:
        """The names that this header lacks, and that a condition or a column cannot do without."""
        found = self._headers.read(header).names.find(self._wanted)
        absent = {name for name, places in zip(self._wanted, found, strict=True) if not places}
        needed = names_of(self.mapping.tested_fields)
        for source in self.mapping.sources if self._are_given else ():
            if all(absent.intersection(names) for names in source.names):
                needed += [name for names in source.names for name in names]
        return [name for name in self._wanted if name in absent and name in needed]

    def headers(self, texts: Sequence[str], header: str) -> dict[int, str]:
        return self._headers.find(texts, header)

    def group(
        self, lines: Sequence[str], sizes: Sequence[int], limit: int, header: str
    ) -> tuple[Sequence[int], int]:
        grouping = _Grouping(self._headers, lines, sizes, limit, header or self._options.header)
        return grouping.run()

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        text = context.header or self._options.header
        try:
            header, meanings = self._in_force(text)
        except SetAside as fault:
            return all_refused(texts, fault)
        punctuation, names = header.punctuation, header.names.fields
        # With no header to show the delimiter, a comma is only a guess.
        others = "" if context.header or self._options.delimiter else _RARE_IN_TEXT

        def read(record: str) -> list[str]:
            for mark in others:
                if record.count(mark) == len(names) - 1 > 0:
                    problem = f"has the fields of CSV_HEADER between {quote(mark)}"
                    raise SetAside("no_match", f"{problem}: set CSV_DELIMITER")
            cells = punctuation.cells(record)
            if len(cells) != len(names):
                raise wrong_width(len(cells), names, text, punctuation.advice(record))
            return cells

        rows, faults = punctuation.rows_at_once(texts), dict[int, SetAside]()
        has_others = any(mark in "".join(texts) for mark in others)
        if not rows or has_others or set(map(len, rows)) != {len(names)}:
            rows, faults = each(read, texts)
        spellings = dict(zip(names, header.cells, strict=True))
        records = Table(
            by_name(names, rows, ""),
            meanings,
            spellings,
            positions=sound(texts, faults),
            are_texts=True,
        )
        return Fields(records, faults, suspects_comma=punctuation.delimiter == ";")

    def _in_force(self, text: str) -> tuple[Header, dict[str, str]]:
        """The header, and the field that each name means. It raises if it cannot serve."""
        # A header that was taken before the table had its columns may be none.
        if not text or not self._headers.fits(text):
            raise SetAside("no_header", f"comes before any header: {HEADER_ADVICE}")
        header = self._headers.read(text)
        found = header.names.find(self._wanted)
        for name, places in zip(self._wanted, found, strict=True):
            if len(places) > 1 and self._are_given:
                choice = " or ".join(quote(header.cells[at]) for at in places)
                raise SetAside("no_header", f'{quote(name)} may be {choice}: give one as "from"')
        pairs = zip(self._wanted, found, strict=True)
        return header, {name: header.names.fields[places[0]] for name, places in pairs if places}


class _Grouping:
    """Joins the lines of quoted fields. Headers are followed, since they say how lines are read."""

    def __init__(
        self, headers: Headers, lines: Sequence[str], sizes: Sequence[int], limit: int, header: str
    ) -> None:
        self._headers, self._header = headers, header
        self._lines, self._sizes, self._limit = lines, sizes, limit
        self._inner: set[int] = set()
        self._closed = len(lines)

    def run(self) -> tuple[Sequence[int], int]:
        at = 0 if self._header else self._up_to_first_header()
        while at < len(self._lines):
            at = self._while_punctuation_holds(at)
        everything, inner = range(len(self._lines)), self._inner
        return [at for at in everything if at not in inner] if inner else everything, self._closed

    def _up_to_first_header(self) -> int:
        headers, lines, at = self._headers, self._lines, 0
        while at < len(lines) and not self._header:
            end = at + 1
            if headers.unknown.is_open(lines[at]):
                end = self._join(at, Header(headers.unknown, ()))
            text, below = "\n".join(lines[at:end]), lines[end : end + TITLE_LINES]
            if headers.may_open(text):
                is_blocked = max(self._sizes[at : end + TITLE_LINES]) > self._limit
                if headers.awaits_lines(text, below) and not is_blocked:
                    self._closed = 0  # until then, the top of the file is provisional
                self._header = "" if headers.is_title(text, below) else text
            at = end
        return at

    def _while_punctuation_holds(self, start: int) -> int:
        """Gives the line from which another header's punctuation holds, or else the end."""
        headers, lines, done = self._headers, self._lines, start
        punctuation = headers.read(self._header).punctuation
        # Another header could bring another delimiter, under which other lines are open.
        wider = replace(punctuation, delimiter=headers.unknown.delimiter)
        quoted = [start + at for at in wider.maybe_open(lines[start:])]
        opening = {at for at in quoted if punctuation.is_open(lines[at])}
        if not (quoted and headers.may_recur(lines[start:], self._header)):
            for first in sorted(opening):
                if first >= done:
                    done = self._join(first, headers.read(self._header))
            return len(lines)
        while (
            done < len(lines) and (header := headers.read(self._header)).punctuation == punctuation
        ):
            first, done = done, self._join(done, header) if done in opening else done + 1
            text = "\n".join(lines[first:done])
            if headers.replaces(text, self._header):
                self._header = text
        return done

    def _join(self, first: int, header: Header) -> int:
        """Gives the line after the record that starts with this open one."""
        punctuation = header.punctuation
        last = punctuation.last_line(self._lines, self._sizes, first, self._limit)
        if last is None:
            self._closed = min(self._closed, first)
        elif last > first and not punctuation.are_rows(
            self._lines[first : last + 1], len(header.cells)
        ):
            self._inner.update(range(first + 1, last + 1))
            return last + 1
        return first + 1
