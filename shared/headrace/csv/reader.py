"""CSV, whose fields are named by a header line or by CSV_HEADER. A quoted one may hold lines."""

from collections.abc import Sequence
from typing import NamedTuple

from headrace.csv.cells import by_name, wrong_width
from headrace.csv.grouping import Grouping
from headrace.csv.headers import CsvOptions, Header, Headers
from headrace.documents.records import Table
from headrace.errors import SetAside, quote
from headrace.rows.mapping import Mapping
from headrace.rows.sources import names_of

HEADER_ADVICE = (
    "check CSV_DELIMITER, or name the fields in CSV_HEADER. A header has two or more names, "
    "one of them a column's, and no time of day. Without COLUMNS it has no number either"
)
_RARE_IN_TEXT = ";\t"


class Cells(NamedTuple):
    """The records that have no fault, and the faults of the others."""

    records: Table
    faults: dict[int, SetAside]
    suspects_comma: bool = False  # as a decimal mark, so that 2.500 is in doubt


class Reader:
    """Call `group`, then `headers.find`, then `read` for the records under each header.

    None of them blocks or raises. A header is passed as its text, which is empty if there is none.
    """

    def __init__(self, options: CsvOptions, mapping: Mapping, *, are_given: bool) -> None:
        """Raises `ValueError` if CSV_HEADER lacks a field that the mapping needs."""
        self._options, self._mapping, self._are_given = options, mapping, are_given
        self._wanted = mapping.names
        self._lacks: dict[str, list[str]] = {}  # of the last header, which many files share
        self.headers = Headers(options, mapping, are_given=are_given)
        if options.header and (absent := self.lacking(options.header)):
            raise ValueError(f"CSV_HEADER has no field {' or '.join(map(quote, absent))}")

    def lacking(self, header: str) -> list[str]:
        """The names that this header lacks, and that a condition or a column cannot do without."""
        if header not in self._lacks:
            self._lacks = {header: self._lacking(header)}
        return self._lacks[header]

    def _lacking(self, header: str) -> list[str]:
        found = self.headers.read(header).names.find(self._wanted)
        absent = {name for name, places in zip(self._wanted, found, strict=True) if not places}
        needed = names_of(self._mapping.tested_fields)
        for source in self._mapping.sources if self._are_given else ():
            if all(absent.intersection(names) for names in source.names):
                needed += [name for names in source.names for name in names]
        return [name for name in self._wanted if name in absent and name in needed]

    def group(
        self, lines: Sequence[str], sizes: Sequence[int], limit: int, header: str
    ) -> tuple[Sequence[int], int]:
        """The lines that start a record, and how many lines are in records that are closed."""
        return Grouping(self.headers, lines, sizes, limit, header or self._options.header).run()

    def read(self, texts: Sequence[str], header_line: str) -> Cells:
        text = header_line or self._options.header
        try:
            header, meanings = self._in_force(text)
        except SetAside as fault:
            return Cells(Table({}, positions=()), dict.fromkeys(range(len(texts)), fault))
        punctuation, names = header.punctuation, header.names.fields
        # With no header to show the delimiter, a comma is only a guess.
        others = "" if header_line or self._options.delimiter else _RARE_IN_TEXT
        rows, faults = punctuation.rows_at_once(texts), dict[int, SetAside]()
        has_others = any(mark in "".join(texts) for mark in others)
        if not rows or has_others or set(map(len, rows)) != {len(names)}:
            rows = []
            for at, record in enumerate(texts):
                try:
                    rows.append(_cells(record, header, text, others))
                except SetAside as fault:
                    faults[at] = fault.with_traceback(None)
        everything = range(len(texts))
        records = Table(
            by_name(names, rows, ""),
            meanings,
            dict(zip(names, header.cells, strict=True)),
            positions=[at for at in everything if at not in faults] if faults else everything,
            are_texts=True,
        )
        return Cells(records, faults, suspects_comma=punctuation.delimiter == ";")

    def _in_force(self, text: str) -> tuple[Header, dict[str, str]]:
        """The header, and the field that each name means. It raises if it cannot serve."""
        # A header that was taken before the table had its columns may be none.
        if not text or not self.headers.fits(text):
            raise SetAside("no_header", f"comes before any header: {HEADER_ADVICE}")
        header = self.headers.read(text)
        found = header.names.find(self._wanted)
        for name, places in zip(self._wanted, found, strict=True):
            if len(places) > 1 and self._are_given:
                choice = " or ".join(quote(header.cells[at]) for at in places)
                raise SetAside("no_header", f'{quote(name)} may be {choice}: give one as "from"')
        pairs = zip(self._wanted, found, strict=True)
        return header, {name: header.names.fields[places[0]] for name, places in pairs if places}


def _cells(record: str, header: Header, header_text: str, other_delimiters: str) -> list[str]:
    names = header.names.fields
    for mark in other_delimiters:
        if record.count(mark) == len(names) - 1 > 0:
            problem = f"has the fields of CSV_HEADER between {quote(mark)}"
            raise SetAside("no_match", f"{problem}: set CSV_DELIMITER")
    cells = header.punctuation.cells(record)
    if len(cells) != len(names):
        raise wrong_width(len(cells), names, header_text, header.punctuation.advice(record))
    return cells
