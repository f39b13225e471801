"""How far a pattern got in the records that it does not match."""

import re
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from headrace.errors import SetAside
from headrace.runtime.deadline import Found, match_each
from headrace_harvester.parse.formats.colours import ESCAPE, without_colours
from headrace_harvester.parse.formats.patterns.steps import Step

TOO_SLOW = SetAside("too_slow", "the pattern backtracks too long: simplify its repeats")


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
    def fault(which: int, passed: int, place: int, partly: int, is_end: bool) -> SetAside:
        steps, _, _, number = courses[which]
        if passed == len(steps):  # the time ran out
            return SetAside("no_match", problem)
        step = Step.of(steps[passed].text[partly:]) if partly else steps[passed]
        who = f"the closest, number {number}," if number else "it"
        where = "the end of the line" if is_end else f"character {place + 1}"
        return Mismatch(f"{problem}: {who} got to {where}, and expected {step.label}", place)

    walks = [_Walk(course).through(texts) for course in courses]
    faults = []
    for text, *stops in zip(texts, *walks, strict=True):
        place, passed, partly = stop = max(stops)
        faults.append(fault(stops.index(stop), passed, place, partly, place == len(text)))
    return faults


class _Walk:
    """Finds the most steps that match. If some do, fewer do too, so halving finds that number."""

    def __init__(self, course: Course) -> None:
        self._course = course
        self._start_of = cache(partial(_compiled, course))
        self._passed = len(course.steps) // 2
        self._stops: dict[str, tuple[int, int, int]] = {}

    def through(self, texts: Sequence[str]) -> list[tuple[int, int, int]]:
        """For each text: the place, the steps passed, and the characters passed of the next."""
        match_each(self._walk, texts)
        unknown = 0, len(self._course.steps), 0
        return [self._stops.get(text, unknown) for text in texts]

    def _walk(self, text: str) -> Found:
        steps, start_of, start = self._course.steps, self._start_of, 0
        if self._course.may_start_anywhere and (first := start_of(1).search(text)):
            start = first.start()
        low, high, place = 0, len(steps), start
        # A log's bad lines are alike, so the last one's result and the step after it come first.
        count = guess = self._passed
        while high - low > 1:
            if match := start_of(count).match(text, start):
                low, place = count, match.end()
            else:
                high = count
            count = guess + 1 if low == guess else (low + high) // 2
        self._passed = low or 1
        wanted = steps[low].text
        partly = 0
        while partly + 1 < len(wanted) and text.startswith(wanted[partly], place + partly):
            partly += 1
        self._stops[text] = place + partly, low, partly
        return None


def _compiled(course: Course, count: int) -> re.Pattern[str]:
    return re.compile("".join(step.source for step in course.steps[:count]), course.flags)
