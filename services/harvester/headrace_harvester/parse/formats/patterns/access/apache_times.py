"""Apache's `%{...}t`. A format may spell one time with several of them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

from headrace.rows.timestamps import check_format
from headrace_harvester.parse.formats.patterns.access import shapes
from headrace_harvester.parse.formats.patterns.access.shapes import Shape


class Time(NamedTuple):
    side: str  # the request's begin, or its end
    format: str
    shape: Shape

    def optional(self, *, has_brackets: bool) -> "Time":
        """As under a condition, where a hyphen stands for the brackets too."""
        if has_brackets:
            return Time(self.side, f"[{self.format}]", Shape(rf"\[{self.shape.exact}\]"))
        return self._replace(shape=Shape(self.shape.exact))


_MOST_PARTS = 10
_WORDS = {
    "": (shapes.LOCAL_TIME_FORMAT, shapes.LOCAL_TIME.exact),
    "sec": ("%s", "[0-9]{10}"),
    "msec": ("ms", "[0-9]{13}"),
    "usec": ("us", "[0-9]{16}"),
    "msec_frac": ("%3N", "[0-9]{3}"),
    "usec_frac": ("%6N", "[0-9]{6}"),
}
_SHORTHANDS = {"F": "%Y-%m-%d", "T": "%H:%M:%S", "X": "%H:%M:%S", "R": "%H:%M", "r": "%I:%M:%S %p"}
_SHORTHANDS |= {"D": "%m/%d/%y", "x": "%m/%d/%y", "c": "%a %b %e %H:%M:%S %Y", "t": "\t"}
_STRFTIME = {
    **dict.fromkeys("CdgHImMSUVWy", "[0-9]{2}"),
    **dict.fromkeys("ekl", "[ 0-9][0-9]"),
    **dict.fromkeys("GY", "[0-9]{4}"),
    **dict.fromkeys("uw", "[0-9]"),
    **dict.fromkeys("abh", "[A-Za-z]{3}"),
    **dict.fromkeys("AB", "[A-Za-z]++"),
    **dict.fromkeys("pP", "[AaPp][Mm]"),
    "j": "[0-9]{3}",
    "s": "[0-9]{10}",
    "z": "[-+][0-9]{4}",
    "%": "%",
    "Z": "(?:[A-Za-z]++|[-+][0-9]++)",
}


def time_of(argument: str) -> Time:
    """Raises `ValueError`."""
    side, _, spelling = argument.partition(":")
    if side not in ("begin", "end"):
        side, spelling = "begin", argument
    time_format, exact = _WORDS.get(spelling) or (spelling, _pattern(spelling))
    return Time(side, time_format, Shape(exact, is_fixed="++" not in exact, may_lack=False))


def _pattern(spelling: str) -> str:
    def piece(found: re.Match[str]) -> str:
        if found[2] is None:
            return re.escape(found[0])
        if found[2] in _SHORTHANDS:
            return _pattern(_SHORTHANDS[found[2]])
        if found[2] not in _STRFTIME:
            raise ValueError(f"has {found[0]} in a time, which strftime lacks")
        return " ?[0-9]++" if found[1] else _STRFTIME[found[2]]

    return re.sub(r"%([-_]?)(.?)|[^%]+", piece, spelling, flags=re.DOTALL)


def whole_time(times: Sequence[Time]) -> tuple[list[int], str]:
    """The most of these that make up one time, and their format with spaces between."""
    for count in range(min(len(times), _MOST_PARTS), 0, -1):
        for chosen in combinations(range(min(len(times), _MOST_PARTS)), count):
            if len({times[at].side for at in chosen}) == 1:
                time_format = " ".join(times[at].format for at in chosen)
                if count == 1 or all("%" in times[at].format for at in chosen):
                    with suppress(ValueError):
                        check_format(time_format)
                        return list(chosen), time_format
    return [], ""
