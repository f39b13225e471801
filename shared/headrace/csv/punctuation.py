"""The syntax of CSV: which lines make a record, and which cells a record has.

Nothing here knows of files, headers or columns. It raises only `SetAside`.
"""

import csv
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from headrace.errors import SetAside

MOST_LINES = 1000  # in one record; past them a quote counts as never closed
USUAL_DELIMITERS = "\t;|,"  # the rarer in text, the earlier
_IN_PROSE = ",;"
_DIGITS = re.compile("[0-9]+")
# What database dumps mean by these letters. They escape, and do not quote.
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

csv.field_size_limit(sys.maxsize)  # the caller limits a record's size


@dataclass(frozen=True)
class Punctuation:
    """Spaces around a cell are dropped, unless they are inside its quotes."""

    delimiter: str  # or several, to find the ends of records before the delimiter is known
    quote: str = '"'  # empty if quotes are plain text
    escape: str = ""
    is_quote_sure: bool = False  # the user named it, so that it is never taken for text

    def rows_at_once(self, texts: Sequence[str]) -> list[list[str]] | None:
        """The cells of regular records in one call, or None if any needs `walk`."""
        joined = "\n".join(texts) + "\n"
        odd = filter(None, (f" {self.delimiter}", " \n", " \r", self.escape))
        if any(each[-1] in joined and each in joined for each in odd):
            return None
        reader = csv.reader(
            texts,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        try:
            rows = list(reader)
        except csv.Error:
            return None
        return rows if len(rows) == len(texts) and all(rows) else None

    def cells(self, text: str) -> list[str]:
        rows = self.rows_at_once([text])
        return rows[0] if rows else self.walk(text)

    def walk(self, text: str) -> list[str]:
        """The cells of any record, one by one."""
        text = text.rstrip("\r")  # a program on Windows may have doubled it
        cells, at = [], 0
        while match := self._next_cell.match(text, at):
            quoted, bare, delimiter = match.groups()
            cells.append(self._unquoted(quoted) if bare is None else self._unescaped(bare))
            if not delimiter:
                return cells
            at = match.end()
        if self.quote and text[at:].lstrip(" ").startswith(self.quote):
            problem = f"the quote that opens field {len(cells) + 1} does not close at its end"
            raise SetAside("no_match", f"{problem}: {self.advice(text)}")
        if "\r" in text:
            raise SetAside("no_match", "has lines that end in CR alone: save the file with LF")
        raise SetAside("no_match", "ends in the middle of an escape: check CSV_ESCAPE")

    def advice(self, text: str) -> str:
        """The setting that may read a record whose cells came out wrong."""
        if not self.escape and any(f"\\{each}" in text for each in (*self.quote, self.delimiter)):
            return "if a backslash escapes, set CSV_ESCAPE to \\"
        if self.quote and self.quote in text:
            return "if quotes are plain text, set CSV_QUOTE to none"
        return "check CSV_DELIMITER"

    def is_open(self, line: str) -> bool:
        """Whether a record that starts with this line may go on in the next."""
        return bool(self._left_open.fullmatch(line))

    def maybe_open(self, lines: Sequence[str]) -> Sequence[int]:
        """The few lines of which `is_open` has to be asked."""
        if self.escape:
            return range(len(lines))
        # In an open line, the last quote opens a cell or is a doubled one.
        quote, before = self.quote, f"{self.delimiter} {self.quote}"
        return [
            at
            for at, line in enumerate(lines if quote else ())
            if quote in line and line.rpartition(quote)[0][-1:] in before
        ]

    def last_line(
        self,
        lines: Sequence[str],
        sizes: Sequence[int],
        first: int,
        limit: int,
        run: dict[int, str],
    ) -> int | None:
        """Where the record of an open line ends, or None if that takes more lines.

        A quote that is not closed properly leaves its line alone, and spares those after it. Each
        of them may then be open too, and would have the same lines read again. So `run` keeps, from
        call to call, the state in which each line of the last open stretch was entered.
        """
        if run.get(first + 1) != (resumed := self._resumed(lines[first])):
            run.clear()
            run[first + 1] = resumed
        unread = next(reversed(run))
        size = sum(sizes[first:unread])
        for at in range(unread, len(lines)):
            size += sizes[at]
            if size > limit or at - first >= MOST_LINES:
                return first
            line = run[at] + lines[at]
            if not self.is_open(line):
                return at if self._closed.fullmatch(line) else first
            run[at + 1] = self._resumed(line)
        return None

    def are_rows(self, lines: Sequence[str], width: int) -> bool:
        """Whether the lines of a quoted cell are rather rows of their own, with stray quotes.

        `1,"Best of,5` and a later `3,pipe 3",7` are one valid record, with all between them lost.
        """
        if self.is_quote_sure or width < 2 or self._resumed(lines[0]) != self.quote:
            return False
        split = [self._loose_cell.findall(line + self.delimiter) for line in lines if line]
        rows = [cells for cells in split if len(cells) == width]
        if not len(split[0]) == len(split[-1]) == width or len(rows) * 2 <= len(split):
            return False
        if any(self.quote * 2 in line for line in lines):  # so its writer does quote
            return False
        if self.delimiter not in _IN_PROSE and width > 2:
            return True
        # Text has a space after its commas, and starts otherwise than the rows around it.
        spaced = {cell.startswith(" ") for cells in rows for cell in cells[1:]}
        starts = [cells[0].lstrip(self.quote) for cells in rows]
        if len(spaced) > 1 or len({(s[:1].isdigit(), s[:1].isalpha()) for s in starts}) > 1:
            return False
        has_ids = len({_DIGITS.sub("0", start) for start in starts}) == 1 and _DIGITS.search(
            starts[0]
        )
        has_inches = re.search(f"[0-9]{re.escape(self.quote)}", lines[-1])
        is_regular = width > 2 and len(rows) > 2
        return self.delimiter not in _IN_PROSE or bool(has_ids or has_inches or is_regular)

    def _resumed(self, line: str) -> str:
        """What puts the next line in the state in which this open one ends."""
        return self.quote if not self.escape or self._in_quotes.fullmatch(line) else "_"

    def _unquoted(self, text: str) -> str:
        return self._sequences.sub(self._meaning, text)

    def _unescaped(self, text: str) -> str:
        text = text.rstrip(" ")
        if not self.escape:
            return text
        return "" if text == f"{self.escape}N" else self._escapes.sub(self._meaning, text)

    def _meaning(self, sequence: re.Match[str]) -> str:
        """An escape before any other character is text, as in a Windows path."""
        last = sequence[0][-1]
        if last in f"{self.delimiter}{self.quote}{self.escape}\r\n":
            return last
        return sequence[0] if self.quote else _CONTROLS.get(last, sequence[0])

    @cached_property
    def _parts(self) -> tuple[str, str, str, str]:
        """Patterns for a delimiter, a quote, what is inside quotes, and a cell without them."""
        mark, quote, escape = map(re.escape, (self.delimiter, self.quote, self.escape))
        escaped = f"|{escape}." if escape else ""
        inside = f"(?:[^{quote}{escape}]++|{quote}{quote}{escaped})*+" if quote else ""
        quote = quote or "(?!)"
        return f"[{mark}]", quote, inside, rf"(?!{quote})(?:[^{mark}{escape}\r\n]++{escaped})*+"

    def _pattern(self, template: str) -> re.Pattern[str]:
        mark, quote, inside, bare = self._parts
        escape = re.escape(self.escape) or "(?!)"
        cell = f" *+(?:{quote}{inside}{quote} *+|{bare})"
        parts = {"mark": mark, "quote": quote, "inside": inside, "bare": bare}
        return re.compile(template.format(**parts, cell=cell, escape=escape), re.DOTALL)

    @cached_property
    def _next_cell(self) -> re.Pattern[str]:
        return self._pattern(r" *+(?:{quote}({inside}){quote} *+|({bare}))({mark}|\Z)")

    @cached_property
    def _loose_cell(self) -> re.Pattern[str]:
        return self._pattern("({cell}|.*?){mark}")

    @cached_property
    def _in_quotes(self) -> re.Pattern[str]:
        return self._pattern("(?:{cell}{mark})*+ *+{quote}{inside}{escape}?")

    @cached_property
    def _left_open(self) -> re.Pattern[str]:
        return self._pattern("(?:{cell}{mark})*+ *+(?:{quote}{inside}{escape}?|{bare}{escape})")

    @cached_property
    def _closed(self) -> re.Pattern[str]:
        return self._pattern(r"(?:{cell}{mark})*+{cell}\r*")

    @cached_property
    def _escapes(self) -> re.Pattern[str]:
        return self._pattern("{escape}.")

    @cached_property
    def _sequences(self) -> re.Pattern[str]:
        return self._pattern("{escape}.|{quote}{quote}")
