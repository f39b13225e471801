"""The patterns that split a server's line into its values.

A client chooses much of what is logged, so a value may hold the very text that follows it in the
format. Such a line is matched twice, with the shortest values and with the longest. It has one
reading only if the two agree. Most lines need neither: see `regular`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from headrace_harvester.parse.formats.patterns.access.escapes import Escaping
from headrace_harvester.parse.formats.patterns.access.shapes import Variable
from headrace_harvester.parse.formats.patterns.steps import Step

Part = str | Variable
_ADVICE = "put it in quotes in the server's format, or read the log with grok"


class Splitting:
    """The constructor raises `ValueError` for a format whose usual lines have several readings."""

    def __init__(self, parts: Sequence[Part], escaping: Escaping) -> None:
        self._parts, self._escaping = list(_freed_in_quotes(parts)), escaping
        self._escaped = '"' * bool(escaping.decode)
        if escaping.decode:
            self._escaped += "".join(c for c in "\t\n\r" if any(c in p for p in _texts(parts)))
        self._stretches = list(_stretches(parts))
        for one, other in pairwise(parts):
            _check_neighbours(one, other)
        for stretch in self._stretches:
            self._check_prose(stretch)

    def steps(self, *, is_longest: bool) -> list[Step]:
        """For any line. There is a group for each variable."""
        steps = []
        for at, part in enumerate(self._parts):
            if isinstance(part, str):
                steps.append(Step.of(part))
            else:
                steps.append(Step(f"({self._any(at, '' if is_longest else '?')})", part.spelling))
        return [*steps, Step(r"\Z", "the end of the line")]

    def regular(self) -> str | None:
        """For the lines without escapes in which no value holds a character that ends one near it.

        Such a line has each of those characters only where the format does, so it has one reading.
        There is a group for each column, and none takes part for a value that is absent.
        """
        pieces = [re.escape(part) if isinstance(part, str) else "" for part in self._parts]
        for stretch in self._stretches:
            marks = self._marks(stretch)
            if "" in marks or re.search(r"[\w.+-]", "".join(marks)):  # numbers hold these too
                return None
            # Other free text could claim the spaces of a request line.
            free = [shape for at in stretch if (shape := self._variable(at).shape).is_free]
            if " " in marks and free[1:] and any(shape.is_request for shape in free):
                return None
            for at in stretch:
                pieces[at] = self._regular(at, "".join(sorted(marks)))
        return "".join(pieces)

    def _variable(self, at: int) -> Variable:
        part = self._parts[at]
        assert isinstance(part, Variable)
        return part

    def _end(self, at: int) -> str:
        """The character that follows a variable. Empty where that may be any."""
        if at + 1 == len(self._parts):
            return "\n"
        following = self._parts[at + 1]
        return following[0] if isinstance(following, str) else following.shape.first

    def _first(self, at: int) -> str:
        """Only where nothing else sets it apart, since the value of a bad request may lack it."""
        is_joined = at and isinstance(self._parts[at - 1], Variable)
        return self._variable(at).shape.first if is_joined else ""

    def _marks(self, stretch: Sequence[int]) -> set[str]:
        """The characters that end a value, although it may hold them."""
        marks = set()
        for at in stretch:
            shape, end = self._variable(at).shape, self._end(at)
            if shape.is_list and end not in ('"', "\n"):
                marks.add(" ")
            if not (shape.exact or (end and end in f'\n"{shape.never}{self._escaped}')):
                marks.add(end)
        return marks

    def _check_prose(self, stretch: Sequence[int]) -> None:
        free: list[Variable] = []  # since the last thing that is neither text nor spaces
        for at in stretch:
            variable, before = self._variable(at), self._parts[at - 1]
            if variable.shape.exact or not isinstance(before, str) or before.strip(" "):
                free = []
            if variable.shape.is_free:
                free.append(variable)
            if free[1:] and (prose := next((v for v in free if v.shape.is_prose), None)):
                other = next(each for each in free if each is not prose)
                doubt = f"{prose.spelling} from {other.spelling}, since both may hold spaces"
                raise ValueError(f"cannot tell {doubt}: {_ADVICE}")

    def _any(self, at: int, lazy: str) -> str:
        shape, end = self._variable(at).shape, self._end(at)
        never, first = shape.never + self._escaped, self._first(at)
        repeat = "*+" if end and end in never else f"*{lazy}"
        value = shape.exact or re.escape(first) + self._text(never, repeat)
        if shape.may_lack and (shape.exact or first):
            value = f"(?:{value}|-){f'?{lazy}' * (self._escaping.omits_absent or shape.is_list)}"
        if shape.is_list:  # a colon ends the servers of one group, also if no other follows
            value = f"{value}(?:(?:, | : ){value})*{lazy}"
        if shape.besides:
            value = "|".join([re.escape(shape.besides), value][:: -1 if lazy else 1])
        before, after = shape.guards if end == " " else ("", "")
        if before:
            value = "|".join(["-", f"{before}(?:{value})"][:: 1 if lazy else -1])
        return f"(?:{value}){after}"

    def _text(self, never: str, repeat: str) -> str:
        if not self._escaping.has_pairs:
            return _except(never) + repeat
        plain = _except(f"{never}\\") + repeat
        return rf"{plain}(?:\\.{plain}){repeat}"

    def _regular(self, at: int, marks: str) -> str:
        variable, end = self._variable(at), self._end(at)
        shape, first = variable.shape, re.escape(self._first(at))
        never = f'"{marks}{shape.never}{self._escaped}' + "\n" * (end == "\n")
        word, repeat = f"{_except(f' {never}')}++", "++" if self._escaping.omits_absent else "*+"
        if len(variable.columns) > 1:
            return f"([A-Z]++) ({word}) (HTTP/[0-9.]++)"
        if shape.is_request and " " in marks:
            return f"([A-Z]++ {word} HTTP/[0-9.]++)"
        value = shape.exact or first + _except(never) + repeat
        if not shape.may_lack:
            return f"({value})"
        value = f"({value}){shape.guards[1] * (end == ' ')}{'|' * self._escaping.omits_absent}"
        # Tried as text too, each hyphen would double the time that a line takes to fail.
        return f"(?>-(?={re.escape(end)})|{value})"


def _except(characters: str) -> str:
    return f"[^{re.escape(''.join(sorted(set(characters))))}]" if characters else "."


def _texts(parts: Sequence[Part]) -> Iterator[str]:
    return (part for part in parts if isinstance(part, str))


def _freed_in_quotes(parts: Sequence[Part]) -> Iterator[Part]:
    """There a word needs no limits, and old servers or a `set` do put spaces in some."""
    for before, part, after in zip(["", *parts], parts, [*parts[1:], ""], strict=False):
        is_quoted = str(before).endswith('"') and str(after).startswith('"')
        if is_quoted and isinstance(part, Variable) and not part.shape.is_list:
            yield replace(part, shape=part.shape._replace(never=""))
        else:
            yield part


def _stretches(parts: Sequence[Part]) -> Iterator[list[int]]:
    """The places of the variables between each two quotes."""
    stretch: list[int] = []
    for at, part in enumerate(parts):
        if isinstance(part, Variable):
            stretch.append(at)
        elif '"' in part:
            yield stretch
            stretch = []
    yield stretch


def _check_neighbours(one: Part, other: Part) -> None:
    if isinstance(one, str) or isinstance(other, str) or one.shape.is_fixed:
        return
    first = other.shape.first
    if not (first and (one.shape.exact or first in one.shape.never)):
        doubt = f"where {one.spelling} ends and {other.spelling} starts"
        advice = "put something between them in the server's format, or read the log with grok"
        raise ValueError(f"cannot tell {doubt}: {advice}")
