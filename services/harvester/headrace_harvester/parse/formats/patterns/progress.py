"""How far a pattern got in the records that it does not match."""

import re
from collections.abc import Sequence
from functools import cache, partial
from operator import eq, itemgetter
from typing import NamedTuple

from headrace.errors import SetAside
from headrace.runtime.deadline import match_each
from headrace_harvester.parse.formats.colours import ESCAPE, without_colours
from headrace_harvester.parse.formats.patterns.steps import Step

TOO_SLOW = SetAside("too_slow", "the pattern backtracks too long: simplify its repeats")

# The place in a text, the steps that it has passed, and the characters that fit of the next step.
_Stop = tuple[int, int, int]


class Mismatch(SetAside):
    """`place` counts the characters before the one that does not fit, less any colour codes."""

    def __init__(self, detail: str, place: int) -> None:
        super().__init__("no_match", detail)
        self.args, self.place = (detail, place), place


class Course(NamedTuple):
    """The steps that a record must pass."""

    steps: Sequence[Step]
    flags: int = re.DOTALL
    may_start_anywhere: bool = False
    number: int = 0  # in a list of patterns


def mismatches(
    courses: Sequence[Course], texts: Sequence[str], problem: str = "does not match PATTERN"
) -> list[SetAside]:
    """For each text, the fault of the course that got furthest. It blocks, within the deadline."""
    if not texts:
        return []
    if ESCAPE in "".join(texts):
        texts = list(map(without_colours, texts))

    @cache
    def fault(which: int, stop: _Stop, is_end: bool) -> SetAside:
        (steps, _, _, number), (place, passed, partly) = courses[which], stop
        if passed == len(steps):  # the time ran out
            return SetAside("no_match", problem)
        step = Step.of(steps[passed].text[partly:]) if partly else steps[passed]
        who = f"the closest, number {number}," if number else "it"
        where = "the end of the line" if is_end else f"character {place + 1}"
        return Mismatch(f"{problem}: {who} got to {where}, and expected {step.label}", place)

    walks = [_Walk(course).through(texts) for course in courses]
    best = list(map(max, *walks)) if walks[1:] else walks[0]
    which = map(tuple.index, zip(*walks, strict=True), best)
    return list(map(fault, which, best, map(eq, map(itemgetter(0), best), map(len, texts))))


class _Walk:
    """Finds the most steps that match. If some do, fewer do too, so halving finds that number."""

    def __init__(self, course: Course) -> None:
        self._course = course
        self._start_of = cache(partial(_compiled, course))
        self._passed = len(course.steps) // 2

    def through(self, texts: Sequence[str]) -> list[_Stop]:
        """A log's bad lines are alike, so all are first tried for the result of the first."""
        match_each(self._walk, texts[:1])
        stops = self._with_steps(texts, self._passed) if self._passed else [None] * len(texts)
        others = (text for text, stop in zip(texts, stops, strict=True) if not stop)
        walked = iter(match_each(self._walk, others)[0] if None in stops else ())
        return [stop or next(walked) or (0, len(self._course.steps), 0) for stop in stops]

    def _with_steps(self, texts: Sequence[str], count: int) -> list[_Stop | None]:
        """For the texts that pass so many steps from their start, and no more."""
        wanted = self._course.steps[count].text
        passing, _ = match_each(self._start_of(count).match, texts)
        further, late = match_each(self._start_of(count + 1).match, texts)
        if late:
            return [None] * len(texts)
        return [
            None if more or not match else _stop(match.string, match.end(), count, wanted)
            for match, more in zip(passing, further, strict=True)
        ]

    def _walk(self, text: str) -> _Stop:
        steps, start_of, start = self._course.steps, self._start_of, 0
        if self._course.may_start_anywhere and (first := start_of(1).search(text)):
            start = first.start()
        low, high, place = 0, len(steps), start
        count = guess = self._passed or 1
        while high - low > 1:
            if match := start_of(count).match(text, start):
                low, place = count, match.end()
            else:
                high = count
            count = guess + 1 if low == guess else (low + high) // 2
        self._passed = low
        return _stop(text, place, low, steps[low].text)


def _stop(text: str, place: int, passed: int, wanted: str) -> _Stop:
    partly = 0
    while partly + 1 < len(wanted) and text.startswith(wanted[partly], place + partly):
        partly += 1
    return place + partly, passed, partly


def _compiled(course: Course, count: int) -> re.Pattern[str]:
    return re.compile("".join(step.source for step in course.steps[:count]), course.flags)
