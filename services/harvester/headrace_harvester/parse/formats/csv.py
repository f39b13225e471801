"""CSV with a header line. A quoted field may hold line breaks."""

import csv
import re
import sys
from collections.abc import Sequence
from typing import Self

from headrace.errors import SetAside
from headrace.rows import Column
from headrace.rows.columns import check_name
from headrace_harvester.parse.formats.base import (
    EXTRA,
    SOURCE_COLUMNS,
    Context,
    Fields,
    Format,
    each,
    plain,
)
from headrace_harvester.parse.formats.headed import (
    LONGEST_HEADER,
    by_name,
    field_names,
    with_extra,
    wrong_width,
)

MOST_LINES = 1000  # in one record; past them a quote counts as never closed
TITLE_LINES = 8  # that are searched for a header below a title
USUAL_DELIMITERS = ",;\t|"
HEADER_ADVICE = (
    "check CSV_DELIMITER. A header has two or more names, one of them a column's, "
    "and no time of day. Without COLUMNS it has no number either"
)
_TIME_OF_DAY = re.compile(r"[0-9]:[0-9]{2}:[0-9]{2}|[0-9]T[0-9]{2}:?[0-9]{2}")

csv.field_size_limit(sys.maxsize)  # MAX_RECORD is the limit


class Csv(Format):
    has_header = True

    def __init__(self, columns: Sequence[Column], delimiter: str) -> None:
        self.columns = (*columns, EXTRA)
        self._delimiter = delimiter
        self._known = {plain(column.origin) for column in columns}
        self._is_given = bool(columns)
        mark, inside = re.escape(delimiter), '(?:[^"]++|"")*+'
        cell = rf'(?:\ *+"{inside}"|(?!\ *")[^{mark}]*+)'
        self._left_open = re.compile(rf'(?:{cell}{mark})*+\ *+"{inside}')
        self._closed = re.compile(rf"(?:{cell}{mark})*+{cell}")

    @property
    def needs_columns(self) -> bool:
        return self.columns == (EXTRA,)

    def with_columns(self, columns: Sequence[Column]) -> Self:
        """With the columns of a table or of a first header, in place of COLUMNS."""
        other = type(self)(columns, self._delimiter)
        other._is_given = False
        return other

    def columns_in(self, header: str) -> list[Column]:
        """A field whose name no column can have stays in `extra`."""
        taken = [column.name for column in (*SOURCE_COLUMNS, EXTRA)]
        names = (name for name in field_names(self._cells(header)) if name not in taken)
        return [Column(name, "text") for name in names if _can_name_a_column(name)]

    def group(
        self, lines: Sequence[str], sizes: Sequence[int], limit: int
    ) -> tuple[Sequence[int], int]:
        inner: set[int] = set()
        closed = len(lines)
        for first in [at for at, line in enumerate(lines) if line.count('"') % 2]:
            if first not in inner and self._left_open.fullmatch(lines[first]):
                last = self._last_line(lines, sizes, first, limit)
                if last is None:
                    closed = min(closed, first)
                else:
                    inner.update(range(first + 1, last + 1))
        everything = range(len(lines))
        return [at for at in everything if at not in inner] if inner else everything, closed

    def _last_line(
        self, lines: Sequence[str], sizes: Sequence[int], first: int, limit: int
    ) -> int | None:
        """A quote that is not closed properly leaves its line alone, and spares those after it."""
        size = sizes[first]
        for at in range(first + 1, len(lines)):
            size += sizes[at]
            if size > limit or at - first >= MOST_LINES:
                return first
            if not self._left_open.fullmatch(f'"{lines[at]}'):
                return at if self._closed.fullmatch(f'"{lines[at]}') else first
        return None

    def headers(self, texts: Sequence[str], header: str) -> dict[int, str]:
        """After the first, a header is a line that repeats most of the names in force."""
        found = {}
        empty = f'{self._delimiter} "'
        spellings = set(self._spellings(header)) - {""}
        everything = self._spelling("\n".join(texts)) if header else ""
        if header and sum(name in everything for name in spellings) * 2 <= len(spellings):
            return {at: header for at, text in enumerate(texts) if not text.strip(empty)}
        for at, text in enumerate(texts):
            if not text.strip(empty):
                found[at] = header
                continue
            if header and len(spellings.intersection(self._spellings(text))) * 2 <= len(spellings):
                continue  # as nearly all lines do, without being parsed
            if self._is_next_header(text, header) if header else self._opens(texts, at):
                found[at] = header = text
                spellings = set(self._spellings(header)) - {""}
        return found

    def first_header(self, texts: Sequence[str]) -> str:
        return next((text for at, text in enumerate(texts) if text and self._opens(texts, at)), "")

    def _spelling(self, text: str) -> str:
        return text.lower().replace('"', "").replace(" ", "")

    def _spellings(self, text: str) -> list[str]:
        return self._spelling(text).split(self._delimiter)

    def _opens(self, texts: Sequence[str], at: int) -> bool:
        """A title may look like a header. But a wider one follows, and the data fits only that."""
        if not self._is_first_header(texts[at]):
            return False
        after = list(filter(str.strip, texts[at + 1 : at + 1 + TITLE_LINES]))
        width, widths = self._width(texts[at]), list(map(self._width, after))
        for place, text in enumerate(after):
            if len(self._names(text)) > width and self._is_first_header(text):
                below = zip(widths[place + 1 :], after[place + 1 :], strict=True)
                rows = [row for n, row in below if n == widths[place]]
                has_data = not all(map(self._is_first_header, rows))
                return width in widths[place + 1 :] or not has_data
        return True

    def _width(self, text: str) -> int:
        try:
            return len(self._cells(text))
        except SetAside:
            return 0

    def _is_first_header(self, text: str) -> bool:
        names = self._names(text)
        if not self._fits(text):
            return False
        if self._is_given:
            return len(names) > 1 or names == self._known
        others = USUAL_DELIMITERS.replace(self._delimiter, "").replace(",", "")
        is_one_kind = not any(mark in text for mark in others)
        return len(names) > 1 and is_one_kind and not any(map(_is_number, names))

    def _is_next_header(self, text: str, header: str) -> bool:
        old, new = self._names(header), self._names(text)
        return len(old & new) * 2 > len(old) and not any(map(_is_number, new - old))

    def _names(self, text: str) -> set[str]:
        """The names that a line would give. One with a time of day in it is a record."""
        if len(text) > LONGEST_HEADER or _TIME_OF_DAY.search(text):
            return set()
        try:
            return set(map(plain, self._cells(text))) - {""}
        except SetAside:
            return set()

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        # A header that was taken before the table had its columns may be none.
        if not context.header or not self._fits(context.header):
            fault = SetAside("no_header", f"comes before any header: {HEADER_ADVICE}")
            return Fields([()] * len(self.columns), dict.fromkeys(range(len(texts)), fault))
        names = field_names(self._cells(context.header))

        def read(text: str) -> list[str]:
            cells = self._cells(text)
            if len(cells) != len(names):
                raise wrong_width(len(cells), names, context.header)
            return cells

        try:
            rows, faults = self._rows(texts), dict[int, SetAside]()
        except csv.Error:
            rows = []
        if len(rows) != len(texts) or set(map(len, rows)) != {len(names)}:
            rows, faults = each(read, texts)
        return Fields(with_extra(self.columns, by_name(names, rows, ""), len(rows)), faults)

    def _fits(self, header: str) -> bool:
        return not self._known or bool(self._names(header) & self._known)

    def _rows(self, texts: Sequence[str]) -> list[list[str]]:
        return list(
            csv.reader(texts, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        )

    def _cells(self, text: str) -> list[str]:
        try:
            return self._rows([text])[0]
        except csv.Error as error:
            raise SetAside("no_match", f"is not CSV, so look at its quotes: {error}") from None


def _can_name_a_column(name: str) -> bool:
    try:
        check_name(name)
    except ValueError:
        return False
    return True


def _is_number(name: str) -> bool:
    return not any(map(str.isalpha, name))
