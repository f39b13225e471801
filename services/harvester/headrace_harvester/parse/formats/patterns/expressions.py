"""A regular expression, and the search for it in many records."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from headrace.rows import Column
from headrace.runtime.deadline import Found, match_each
from headrace_harvester.parse.formats.patterns.choices import Choice, Matches
from headrace_harvester.parse.formats.patterns.progress import TOO_SLOW, Course
from headrace_harvester.parse.formats.patterns.steps import Step, refers_back, steps_of

_SAMPLE = 500  # characters


def python_pattern(text: str) -> re.Pattern[str]:
    """Groups may also be named as in other languages. Raises `ValueError`."""
    # Escapes and character classes are matched too, only to be passed over.
    tokens = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?<(?![=!])"
    python = re.sub(tokens, lambda m: "(?P<" if m[0] == "(?<" else m[0], text, flags=re.DOTALL)
    try:
        return re.compile(python, re.DOTALL)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None


class Expression(Choice):
    """It may match anywhere in a record, and the first place counts.

    To try each place takes many times as long as a match, and for `.*x` the square of the length.
    So a search is made only in records that hold the pattern's tail, which starts with plain text
    and is therefore quick to look for. And it never starts inside a run that the pattern starts
    with, since a match from there is also one from the run's start.
    """

    def __init__(self, pattern: re.Pattern[str], labels: Mapping[str, str]) -> None:
        """`labels` has the field of each group that is named otherwise."""
        self.pattern = pattern
        self.columns = {name: Column(name, "text") for name in pattern.groupindex}
        rows, flags = steps_of(pattern, labels), pattern.flags & ~re.VERBOSE
        self.courses = [Course(row, flags, may_start_anywhere=True) for row in rows if row]
        self._anywhere, self._tail = pattern, None
        if refers_back(pattern.pattern) or not all(rows):
            return
        if any(row[0].run for row in rows):
            self._anywhere = re.compile("|".join(map(_from_start_of_run, rows)), flags)
        if len(rows) == 1 and (tail := _tail(rows[0])):
            self._tail = re.compile(tail, flags)

    def match(self, texts: Sequence[str]) -> Matches:
        found, runaways = self._search(texts)
        positions: Sequence[int] = range(len(texts))
        if None in found:
            positions = [at for at, match in enumerate(found) if match]
        fields = self._fields(list(filter(None, found))) if positions else {}
        return Matches(positions, fields, dict.fromkeys(runaways, TOO_SLOW))

    def _fields(self, matches: Sequence[re.Match[str]]) -> dict[str, Sequence[Any]]:
        groups = list(zip(*map(re.Match.groups, matches), strict=True))
        return {name: groups[number - 1] for name, number in self.pattern.groupindex.items()}

    def _search(self, texts: Sequence[str]) -> tuple[list[Found], list[int]]:
        """Gives the matches, and the positions that ran out of time."""
        # One call over a whole chunk would be faster, but could match across two records.
        if self._starts_inside(texts[:1]):
            return match_each(self._anywhere.search, texts)
        found, runaways = match_each(self.pattern.match, texts)
        if None not in found:
            return found, runaways
        slow = set(runaways)
        left = [at for at, match in enumerate(found) if not (match or at in slow)]

        def those_with(search: Callable[[str], Found]) -> dict[int, re.Match[str]]:
            matches, late = match_each(search, map(texts.__getitem__, left))
            runaways.extend(map(left.__getitem__, late))
            return {at: match for at, match in zip(left, matches, strict=True) if match}

        if self._tail:
            left = list(those_with(self._tail.search))
        for at, match in those_with(self._anywhere.search).items():
            found[at] = match
        return found, runaways

    def _starts_inside(self, sample: Sequence[str]) -> bool:
        """In a log where it does, the quick tests would only add to the search."""
        found, _ = match_each(self._anywhere.search, (text[:_SAMPLE] for text in sample))
        return any(match and match.start() for match in found)


def regex(text: str) -> Expression:
    """Raises `ValueError`."""
    pattern = python_pattern(text)
    if not pattern.groupindex:
        raise ValueError("is required for regex, with groups like (?P<name>...)")
    return Expression(pattern, {})


def _from_start_of_run(row: Sequence[Step]) -> str:
    return (row[0].run and f"(?<!{row[0].run})") + "".join(step.source for step in row)


def _tail(row: Sequence[Step]) -> str:
    """From the first text that is more than a space, since a line has many of those."""
    texts = [at for at, step in enumerate(row) if step.text]
    if not texts or not texts[0] or row[0].source in ("^", r"\A"):
        return ""
    first = next((at for at in texts if row[at].text.strip()), texts[0])
    return "".join(step.source for step in row[first:])
