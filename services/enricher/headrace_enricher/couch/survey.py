"""Ids from all over a database, in a number of requests that does not grow with it.

Documents of one type often have ids that begin alike, and so lie together. Probes at equal
distances miss a short run of them, so the survey also looks between any two ids that begin unlike.
"""

import re
from collections.abc import AsyncGenerator
from contextlib import suppress
from os.path import commonprefix
from typing import NamedTuple

from headrace_enricher.couch.client import Couch
from headrace_enricher.flow.errors import TooLarge

WINDOW = 25  # ids on each side of a probe
SURROGATES = range(0xD800, 0xE000)

_STEM = re.compile(r"(?:(?![0-9a-f]{8})[^\W\d_]+(?:[\W_]+|(?=\d))){0,4}")


class _Gap(NamedTuple):
    """The unread ids between two that were read, and the positions of those."""

    low: str
    high: str
    start: int
    end: int

    @property
    def is_border(self) -> bool:
        return stem(self.low) != stem(self.high)


def stem(couch_id: str) -> str:
    """The words at its start: `order:` of `order:17`, and nothing of a UUID."""
    found = _STEM.match(couch_id, 0, 100)
    return found[0] if found else ""


def between(low: str, high: str) -> str:
    """A text above `low` and not above `high`, about midway. Ids sort by code point."""
    shared = len(commonprefix([low, high]))  # noqa: RUF071  (these are not paths)
    if shared == len(low):
        return high[: shared + 1]
    middle = (ord(low[shared]) + ord(high[shared]) + 1) // 2
    return low[:shared] + chr(SURROGATES.stop if middle in SURROGATES else middle)


async def survey(couch: Couch, documents: int, probes: int) -> AsyncGenerator[list[str], None]:
    """Two probes in three halve the longest gap whose ends begin unlike, if there is one."""
    first, _ = await _window(couch, None)
    last, _ = await _window(couch, None, descending=True)
    yield first + last
    gaps = [_Gap(first[-1], last[-1], 0, documents)] if first and last else []
    for turn in range(probes):
        if not (gaps := [gap for gap in gaps if gap.low < gap.high]):
            return
        gap = max(gaps, key=lambda each: (turn % 3 < 2 and each.is_border, each.end - each.start))
        middle = between(gap.low, gap.high)
        above, offset = await _window(couch, middle)
        below, _ = await _window(couch, middle, descending=True)
        yield above + below
        gaps.remove(gap)
        gaps += [gap._replace(high=each, end=offset) for each in below[-1:]]
        gaps += [gap._replace(low=each, start=offset) for each in above[-1:]]


async def _window(
    couch: Couch, start: str | None, *, descending: bool = False
) -> tuple[list[str], int]:
    """Ids from there on, and their offset. There are fewer if they are very long."""
    for limit in (WINDOW, 1):
        with suppress(TooLarge):
            rows = await couch.rows(start, limit=limit, descending=descending)
            return rows.ids, rows.offset
    return [], 0
