"""One format of a web server: from its lines to fields."""

import re
from collections.abc import Sequence
from itertools import compress, repeat
from operator import contains
from typing import Any

from headrace.errors import SetAside, quote
from headrace.runtime.deadline import match_each
from headrace_harvester.parse.formats.patterns.access.escapes import Escaping
from headrace_harvester.parse.formats.patterns.access.shapes import Variable
from headrace_harvester.parse.formats.patterns.access.splitting import Part, Splitting
from headrace_harvester.parse.formats.patterns.choices import Choice, Matches
from headrace_harvester.parse.formats.patterns.progress import Course

_REQUEST = re.compile(r"([A-Z]+) ([^ ]+) (HTTP/[0-9.]+)")
_BETWEEN_SERVERS = re.compile(", | : ")
_ITEMS = {"int[]": int, "float[]": float, "text[]": str}
_TOO_SLOW = SetAside("too_slow", "has too many ways to be split: quote the format's variables")


class Layout(Choice):
    """The constructor raises `ValueError` for a format that cannot be split without doubt."""

    def __init__(self, parts: Sequence[Part], escaping: Escaping) -> None:
        parts = _with_texts_joined(parts)
        self._variables = [part for part in parts if isinstance(part, Variable)]
        self._escaping = escaping
        self._names = [column.name for each in self._variables for column in each.columns]
        self.columns = {c.name: c for each in self._variables for c in each.columns}
        self.spans_lines = any("\n" in part for part in parts if isinstance(part, str))
        splitting = Splitting(parts, escaping)
        both = [splitting.steps(is_longest=each) for each in (False, True)]
        self._shortest, self._longest = (
            re.compile("".join(step.source for step in steps), re.DOTALL) for steps in both
        )
        self.courses = [Course(both[0])]
        regular = None if self.spans_lines else splitting.regular()
        # The last group takes each line that is not regular, so that nothing is searched.
        self._regular = re.compile(rf"{regular or '(?!)'}\n|[^\n]*+(\n)", re.DOTALL)

    def match(self, texts: Sequence[str]) -> Matches:
        columns, odd = self._split_regular(texts)
        positions: Sequence[int] = range(len(texts))
        faults: dict[int, SetAside] = {}
        if odd:
            rows, faults = self._split_odd(texts, odd)
            for at, row in rows.items():
                for values, value in zip(columns, row, strict=True):
                    values[at] = value
            if failed := set(odd).difference(rows):
                is_kept = [at not in failed for at in positions]
                positions, *columns = (list(compress(c, is_kept)) for c in (positions, *columns))
        fields: dict[str, Sequence[Any]] = {}
        for name, values in zip(self._names, columns, strict=True):
            fields[name] = list(map(_time, fields[name], values)) if name in fields else values
        return Matches(positions, fields, faults)

    def listed(self, name: str, values: Sequence[Any]) -> Sequence[Any]:
        read = _ITEMS[self.columns[name].kind]
        lists = {
            text: [None if each in ("", "-") else read(each) for each in _items(text)]
            for text in set(values)
            if text
        }
        return list(map(lists.get, values))

    def _split_regular(self, texts: Sequence[str]) -> tuple[list[list[Any]], Sequence[int]]:
        """Each column of all the lines in one call, and the lines for which that does not hold."""
        lines, odd = "\n".join([*texts, ""]), set[int]()
        everything = range(len(texts))
        for mark in ("\n", "\\") if self._escaping.decode and "\\" in lines else ("\n",):
            odd.update(compress(everything, map(contains, texts, repeat(mark))))
        if odd:
            lines = "".join("\n" if at in odd else f"{text}\n" for at, text in enumerate(texts))
        # Before the groups of each match stands the text since the last one, which is empty.
        parts, step = self._regular.split(lines), self._regular.groups + 1
        # A match ends with a line, so with as many matches as lines, none has run into the next.
        if len(parts) != step * len(texts) + 1 or step != len(self._names) + 2:
            return [[None] * len(texts) for _ in self._names], everything
        *columns, others = (parts[group::step] for group in range(1, step))
        return columns, sorted(odd.union(compress(everything, others)))

    def _split_odd(
        self, texts: Sequence[str], odd: Sequence[int]
    ) -> tuple[dict[int, list[str | None]], dict[int, SetAside]]:
        found, late = match_each(self._shortest.match, map(texts.__getitem__, odd))
        faults = {odd[at]: _TOO_SLOW for at in late}
        shortest = {at: match for at, match in zip(odd, found, strict=True) if match}
        longest, _ = match_each(self._longest.match, map(texts.__getitem__, shortest))
        rows = {}
        for (at, one), other in zip(shortest.items(), longest, strict=True):
            if not other:
                faults[at] = _TOO_SLOW
            elif one.groups() == other.groups():
                rows[at] = self._row(one.groups())
            else:
                faults[at] = self._doubt(one.groups(), other.groups())
        return rows, faults

    def _row(self, written: Sequence[str]) -> list[str | None]:
        row: list[str | None] = []
        for variable, text in zip(self._variables, written, strict=True):
            is_blank = not text and (self._escaping.omits_absent or variable.shape.exact)
            if is_blank or (text == "-" and variable.shape.may_lack):
                row += [None] * len(variable.columns)
            elif len(variable.columns) == 1:
                is_empty = text == variable.shape.besides
                row.append("" if is_empty else self._escaping.undo(text))
            elif request := _REQUEST.fullmatch(text):
                row += map(self._escaping.undo, request.groups())
            else:
                row += None, self._escaping.undo(text), None
        return row

    def _doubt(self, one: Sequence[str], other: Sequence[str]) -> SetAside:
        variable, *values = next(
            each for each in zip(self._variables, one, other, strict=True) if each[1] != each[2]
        )
        readings = " or ".join(map(quote, values))
        return SetAside("no_match", f"can be split in two ways: {variable.spelling} is {readings}")


def _items(text: str) -> list[str]:
    return _BETWEEN_SERVERS.split(text.removesuffix(" : "))


def _time(start: str | None, more: str | None) -> str | None:
    return start and more and f"{start} {more}"


def _with_texts_joined(parts: Sequence[Part]) -> list[Part]:
    joined: list[Part] = []
    for part in filter(None, parts):
        if joined and isinstance(part, str) and isinstance(joined[-1], str):
            joined[-1] += part
        else:
            joined.append(part)
    return joined
