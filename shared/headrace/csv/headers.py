"""Which lines of a CSV file are headers, and what a header shows of its file's punctuation.

A verdict rests on the header in force and on the lines themselves, never on where they were cut.
"""

import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

from headrace.csv.cells import LONGEST_HEADER
from headrace.csv.names import Names, Spelling, plain
from headrace.csv.punctuation import USUAL_DELIMITERS, Punctuation
from headrace.errors import SetAside
from headrace.rows import Clock, convert
from headrace.rows.mapping import Mapping
from headrace.rows.sources import names_of

TITLE_LINES = 20  # that are searched for a header below a title
_TIME_OF_DAY = re.compile(r"[0-9]:[0-9]{2}:[0-9]{2}|[0-9]T[0-9]{2}:?[0-9]{2}")
_SEPARATOR_LINE = re.compile(r'"?sep=."?', re.IGNORECASE)  # which only Excel needs
_IN_APOSTROPHES = re.compile(r"'[^']*+'(?:. *+'[^']*+')++")


class CsvOptions(NamedTuple):
    """The `CSV_` settings. What is None is left to the header."""

    delimiter: str | None = None
    quote: str | None = None
    escape: str = ""
    header: str = ""

    def punctuation(self, delimiter: str, usual_quote: str = '"') -> Punctuation:
        quote = usual_quote if self.quote is None else self.quote
        escape = self.escape if self.escape != quote else ""
        return Punctuation(delimiter, quote, escape, is_quote_sure=self.quote is not None)


@dataclass(frozen=True)
class Header:
    """A line, read as if it were a header. One that is not CSV has no cells."""

    punctuation: Punctuation
    cells: Sequence[str]

    @cached_property
    def names(self) -> Names:
        return Names(self.cells)

    @cached_property
    def words(self) -> Counter[str]:
        return Counter(Spelling.of(cell).plain or cell for cell in self.cells if cell)

    @cached_property
    def spellings(self) -> set[str]:
        return {*self.words, *map(plain, self.cells)}

    @cached_property
    def has_number(self) -> bool:
        return any(map(_is_number, self.words))

    @cached_property
    def breadth(self) -> int:
        """How many different names it has. A spreadsheet pads a title to the table's width."""
        return len(set(self.cells) - {""})


def _split(text: str, punctuation: Punctuation) -> Header:
    try:
        return Header(punctuation, punctuation.cells(text) if len(text) <= LONGEST_HEADER else ())
    except SetAside:
        return Header(punctuation, ())


@lru_cache(maxsize=64)
def _read(text: str, options: CsvOptions, known: frozenset[str]) -> Header:
    """The delimiter is the one that gives the most known names, and then the most fields."""
    if text == options.header:
        names = Punctuation(",").cells(text)
        return Header(options.punctuation(options.delimiter or ","), names)
    quote = "'" if _IN_APOSTROPHES.fullmatch(text) else '"'
    marks = options.delimiter or [mark for mark in USUAL_DELIMITERS if mark in text] or ","

    def merit(header: Header) -> tuple[int, int]:
        in_prose = text.count(", ") if header.punctuation.delimiter == "," else 0
        fields = len(header.cells) - in_prose if len(header.cells) > 1 else -len(text)
        return len(known & header.words.keys()), fields

    return max((_split(text, options.punctuation(mark, quote)) for mark in marks), key=merit)


class Headers:
    """The columns are those of COLUMNS if `are_given`, and else those of the table, if any."""

    def __init__(self, options: CsvOptions, mapping: Mapping, *, are_given: bool) -> None:
        self._options, self._are_given = options, are_given
        self._known = frozenset(Spelling.of(n).plain or n for n in names_of(mapping.fields))
        self._typed = {
            column: source.field
            for column, source in zip(mapping.columns, mapping.sources, strict=True)
            if source.field and column.kind not in ("text", "json")
        }
        marks = options.delimiter or USUAL_DELIMITERS
        self.unknown = options.punctuation(marks)  # how lines are read above the first header
        self._commas = bytes.maketrans(marks.encode(), b"," * len(marks.encode()))
        self._noise = bytes(set(f"{string.punctuation} \r".encode()) - set(marks.encode()))
        self._outlined = "", set[bytes]()

    def read(self, text: str) -> Header:
        return _read(text, self._options, self._known)

    def fits(self, text: str) -> bool:
        """Whether it names a column, if there are any."""
        known = self._known & self.read(text).spellings
        return bool(known) or not self._known or text == self._options.header

    def find(self, texts: Sequence[str], header: str) -> dict[int, str]:
        """The texts that are not records, each with the header that is in force after it."""
        found, start = {}, 0
        while not (header or self._options.header) and start < len(texts):
            text, below = texts[start], texts[start + 1 : start + 1 + TITLE_LINES]
            if self.may_open(text) and not self.is_title(text, below):
                found[start] = header = text
            elif _SEPARATOR_LINE.fullmatch(text) or not text.strip(f'{USUAL_DELIMITERS} "\r'):
                found[start] = header
            start += 1
        if start == len(texts):
            return found
        current = header or self._options.header
        punctuation = self.read(current).punctuation
        empty = f"{punctuation.delimiter} {punctuation.quote}\r"
        if not self.may_recur(texts[start:], current):
            rest = enumerate(texts[start:], start)
            return found | {at: header for at, text in rest if not text.strip(empty)}
        for at, text in enumerate(texts[start:], start):
            if not text.strip(empty):
                found[at] = header
            elif self.replaces(text, current):
                found[at] = header = current = text
                punctuation = self.read(text).punctuation
                empty = f"{punctuation.delimiter} {punctuation.quote}\r"
        return found

    def may_recur(self, texts: Sequence[str], header: str) -> bool:
        """False for nearly all lines, which then need not be looked at one by one."""
        outline, everything = self._outline(header), self._bare("\n".join(texts))
        absent = (name for name in sorted(outline, key=len, reverse=True) if name not in everything)
        half = (len(outline) + 1) // 2
        return not outline or len(list(islice(absent, half))) < half

    def _bare(self, text: str) -> bytes:
        return text.lower().encode(errors="replace").translate(self._commas, self._noise)

    def _outline(self, header: str) -> set[bytes]:
        """Its names, in a spelling that is quick to find. That of the last header is kept."""
        if header != self._outlined[0]:
            names = b",".join(map(self._bare, self.read(header).cells))
            self._outlined = header, set(names.split(b",")) - {b""}
        return self._outlined[1]

    def replaces(self, text: str, header: str) -> bool:
        """It has every name in force, or it has most of them and cannot be a row."""
        outline = self._outline(header)
        if outline and len(outline.intersection(self._bare(text).split(b","))) * 2 <= len(outline):
            return False
        old, new = self.read(header), self.read(text)
        if _TIME_OF_DAY.search(text) and text != header:
            return False
        is_as_wide = len(_split(text, old.punctuation).cells) == len(old.cells)
        has_new_number = any(map(_is_number, new.words.keys() - old.words.keys()))
        if old.words <= new.words:
            return not (is_as_wide and has_new_number)
        if (old.words & new.words).total() * 2 <= old.words.total() or has_new_number:
            return False
        return not is_as_wide or self._has_name_for_value(_split(text, old.punctuation), old)

    def _has_name_for_value(self, line: Header, header: Header) -> bool:
        """Whether a column that takes no text would get a word that it cannot read."""
        found = zip(self._typed, header.names.find(list(self._typed.values())), strict=True)
        cells = [(column, line.cells[at]) for column, places in found for at in places]
        tried = (convert([each], [[cell]], Clock()) for each, cell in cells if cell[:1].isalpha())
        return any(rows.refused or rows.nulled for rows in tried)

    def may_open(self, text: str) -> bool:
        """Whether it could be a file's first header. One with a time of day in it is a record."""
        if len(text) > LONGEST_HEADER or _TIME_OF_DAY.search(text) or not self.fits(text):
            return False
        header = self.read(text)
        if self._are_given:
            return header.breadth > 1 or header.words.keys() == self._known
        shown = _read(text, CsvOptions(), self._known).punctuation.delimiter
        is_one_kind = shown in (",", header.punctuation.delimiter)
        return header.breadth > 1 and is_one_kind and not header.has_number

    def awaits_lines(self, text: str, below: Sequence[str]) -> bool:
        """Whether lines that are yet to come could change `is_title`."""
        return (
            not self._is_sure(text) and len(self._evidence(text, below)) == len(below) < TITLE_LINES
        )

    def _evidence(self, text: str, below: Sequence[str]) -> list[str]:
        def is_one_line(line: str) -> bool:
            return not self.unknown.is_open(line.partition("\n")[0])

        return [] if self._is_sure(text) else list(takewhile(is_one_line, below[:TITLE_LINES]))

    def _is_sure(self, text: str) -> bool:
        header = self.read(text)
        known = len(self._known & header.words.keys())
        is_wide = known > 1 or header.breadth != 2
        return known * 2 > len(self._known) and is_wide and not header.has_number

    def is_title(self, text: str, below: Sequence[str]) -> bool:
        """A title may look like a header. But a better one follows, and the data fits that."""
        title, lines = self.read(text), list(filter(str.strip, self._evidence(text, below)))
        return any(
            self.may_open(line) and self._outranks(line, text, title, lines[at + 1 :])
            for at, line in enumerate(lines)
        )

    def _outranks(self, line: str, text: str, title: Header, below: Sequence[str]) -> bool:
        header, width = self.read(line), len(title.cells)
        rows = [_split(each, header.punctuation).cells for each in below]
        rows = [cells for cells in rows if len(cells) == len(header.cells) and any(cells)]
        if header.has_number or not any(map(_has_number, rows)):
            return False
        if header.punctuation.delimiter != title.punctuation.delimiter:
            return len(_split(line, title.punctuation).cells) != width
        if len(header.cells) != width:
            widths = {len(_split(each, title.punctuation).cells) for each in below}
            return header.breadth > title.breadth and width not in widths
        # A table's own header often leaves its first name out, over the labels of the rows.
        is_padded = header.breadth > title.breadth + (not title.cells[0])
        is_comment = text.startswith("#") and title.cells[0] != "#" and not line.startswith("#")
        return (is_padded or is_comment) and any(map(_are_numbers, zip(*rows, strict=True)))


def _is_number(text: str) -> bool:
    return any(map(str.isdigit, text)) and not any(map(str.isalpha, text))


def _has_number(cells: Sequence[str]) -> bool:
    return any(_is_number(cell) or _TIME_OF_DAY.search(cell) for cell in cells)


def _are_numbers(cells: Sequence[str]) -> bool:
    return sum(map(_is_number, cells)) * 2 > len(cells)
