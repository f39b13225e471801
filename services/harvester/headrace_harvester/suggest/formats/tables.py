"""CSV and W3C's format, whose fields are named once, or not at all."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from headrace.csv.names import plain
from headrace.csv.punctuation import USUAL_DELIMITERS
from headrace.suggest import Guess
from headrace_harvester.parse.formats.w3c import W3c
from headrace_harvester.suggest.formats.keyed import way_of_writing
from headrace_harvester.suggest.formats.kind import MOST, Kind

TITLE_LINES = 20
LONGEST_NAME = 8  # words

_VALUE = re.compile(
    r"[-+]?[0-9][0-9.,' ]*|[0-9]+[-./][0-9]+[-./][0-9]+(?:[T ][0-9:.,+Z -]+\w{0,4})?"
)
_DAY = re.compile(r"[0-9]+[-./][0-9]+[-./][0-9]+")
_CLOCK = re.compile(r"[0-9]:[0-9]{2}")
_POSTGRES = """log_time user_name database_name process_id connection_from session_id
session_line_num command_tag session_start_time virtual_transaction_id transaction_id error_severity
sql_state_code message detail hint internal_query internal_query_pos context query query_pos
location application_name backend_type leader_pid query_id"""
_OF_POSTGRES = "user_name database_name error_severity sql_state_code message detail query"


class _Table(NamedTuple):
    delimiter: str
    escape: str | None
    rows: list[list[str]]  # those of the usual width
    is_prose: bool  # a space follows each delimiter

    @property
    def guesses(self) -> list[Guess]:
        evidence = f"Each record has {len(self.rows[0])} fields."
        delimiter = Guess("csv_delimiter", self.delimiter.replace("\t", "tab"))
        escape = Guess("csv_escape", self.escape, "A backslash stands before a quote in a field.")
        return [Guess("format", "csv", evidence), delimiter, *([escape] if self.escape else [])]

    def has_values(self, start: int) -> bool:
        """Whether, from this row on, some field holds only numbers or times."""
        columns = ([c.strip() for c in each if c] for each in zip(*self.rows[start:], strict=True))
        return any(each and all(map(_VALUE.fullmatch, each)) for each in columns)


def w3c(lines: Sequence[str]) -> Kind | None:
    if not any(line.lower().startswith("#fields:") for line in lines[:TITLE_LINES]):
        return None
    built_in = {column.name for column in W3c.BUILT_IN}
    guess = Guess("format", "w3c", "A #Fields line names the fields.")
    return Kind("w3c", [guess], is_open=lambda name: name not in built_in)


def with_header(lines: Sequence[str]) -> Kind | None:
    for table in _tables(lines):
        # A spreadsheet pads a title to the table's width.
        top = enumerate(table.rows[:TITLE_LINES])
        start = next((at for at, row in top if sum(map(bool, row)) * 2 > len(row)), 0)
        header, below = table.rows[start], table.rows[start + 1 :]
        is_sure = table.has_values(start + 1) or (
            not table.is_prose and all(header) and (len(below) > 1 or len(header) > 2)
        )
        if is_sure and _are_names(header):
            day = next((cell for row in below[:1] for cell in row if _DAY.match(cell)), None)
            fields = frozenset(map(plain, header))
            time = way_of_writing(day) if day else None
            return Kind("csv", table.guesses, is_open=bool, fields=fields, time=time)
    return None


def without_header(lines: Sequence[str]) -> Kind | None:
    for table in _tables(lines):
        first, width = table.rows[0], len(table.rows[0])
        if width in (23, 24, 26) and re.fullmatch(r"[0-9a-f]+\.[0-9a-f]+", first[5]):
            return _postgres(table)
        # The comma in 10:00:00,139 and in 2,5 divides nothing.
        is_sure = width > 2 or (table.delimiter != "," and len(table.rows) > 1)
        is_cut = table.delimiter == "," and re.search(r":[0-9]{2},[0-9]{3}[ \]]", lines[0])
        if is_sure and not is_cut and table.has_values(0):
            names = [f"field_{number}" for number in range(1, width + 1)]
            doubt = "the files have no header: name the fields here, and in the columns"
            header = Guess("csv_header", names, doubt=doubt)
            values = tuple(way_of_writing(cell) for cell in first if _DAY.match(cell))
            return Kind("csv", [*table.guesses, header], is_open=bool, time=values)
    return None


def _postgres(table: _Table) -> Kind:
    names = _POSTGRES.split()[: len(table.rows[0])]
    header = Guess("csv_header", names, "These are the fields of PostgreSQL's csvlog.")
    columns = {"process_id": "int"} | dict.fromkeys(_OF_POSTGRES.split(), "text")
    guesses = [*table.guesses, Guess("csv_quote", '"'), header]
    return Kind("postgres_csv", guesses, columns, is_open="log_time".__eq__)


def _are_names(cells: Sequence[str]) -> bool:
    names = [cell.strip() for cell in cells if cell.strip()]
    is_odd = (
        _VALUE.fullmatch(name) or _CLOCK.search(name) or len(name.split()) > LONGEST_NAME
        for name in names
    )
    return len(names) > 1 and not any(is_odd) and not any("=" in name for name in names)


def _tables(lines: Sequence[str]) -> Iterator[_Table]:
    """Each way of cutting the lines that gives nearly all rows one width.

    The comma comes last, since decimal commas give a file with semicolons a regular width too.
    """
    text = "\n".join(lines)
    for delimiter in (each for each in USUAL_DELIMITERS if each in text):
        is_prose = text.count(f"{delimiter} ") * 2 > text.count(delimiter)
        has_escapes = re.search(rf'\\"(?![{delimiter}"\n]|$)', text)
        escape = "\\" if has_escapes else None
        if rows := _regular_rows(lines, delimiter, escape):
            yield _Table(delimiter, escape, rows, is_prose)


def _regular_rows(lines: Sequence[str], delimiter: str, escape: str | None) -> list[list[str]]:
    try:
        reader = csv.reader(lines, delimiter=delimiter, escapechar=escape, skipinitialspace=True)
        rows = list(filter(any, reader))
    except csv.Error:
        return []
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda each: (widths[each], each), default=0)
    start = next((at for at, row in enumerate(rows) if len(row) == width), 0)
    is_table = width > 1 and start <= min(TITLE_LINES, widths[width])
    if not is_table or widths[width] < (len(rows) - start) * MOST:
        return []
    return [row for row in rows if len(row) == width]
