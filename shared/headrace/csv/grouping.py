"""Which lines of CSV make one record."""

from collections.abc import Sequence
from dataclasses import replace

from headrace.csv.headers import TITLE_LINES, Header, Headers
from headrace.csv.punctuation import Punctuation


class Grouping:
    """Joins the lines of quoted fields. Headers are followed, since they say how lines are read."""

    def __init__(
        self, headers: Headers, lines: Sequence[str], sizes: Sequence[int], limit: int, header: str
    ) -> None:
        self._headers, self._header = headers, header
        self._lines, self._sizes, self._limit = lines, sizes, limit
        self._inner: set[int] = set()
        self._closed = len(lines)
        self._runs: dict[Punctuation, dict[int, str]] = {}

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
        run = self._runs.setdefault(punctuation, {})
        last = punctuation.last_line(self._lines, self._sizes, first, self._limit, run)
        if last is None:
            self._closed = min(self._closed, first)
        elif last > first and not punctuation.are_rows(
            self._lines[first : last + 1], len(header.cells)
        ):
            self._inner.update(range(first + 1, last + 1))
            return last + 1
        return first + 1
