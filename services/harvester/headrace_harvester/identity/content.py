"""Which file is this? SFTP has no inodes, so a file is known by hashes of its content.

A mark is the hash of the bytes just before some position. A known content has a mark at each
doubling distance from its start, and one at the last byte that was read. Nothing here does I/O.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from headrace_harvester.records.pieces import WINDOW, Position, window_at

FIRST_MARK = 32
KEPT_ENDS = 8
KEPT_ARCHIVES = 8

Marks = Mapping[int, int]


def mark(end: int, window: bytes) -> int:
    return int.from_bytes(hashlib.sha256(window).digest()[:8]) ^ end


def doublings(size: int) -> list[int]:
    return [FIRST_MARK << step for step in range((size // FIRST_MARK).bit_length())]


def head_marks(head: bytes) -> dict[int, int]:
    return {end: mark(end, head[:end]) for end in doublings(min(len(head), WINDOW))}


def agree(ours: Marks, theirs: Marks) -> bool:
    return all(theirs.get(end, value) == value for end, value in ours.items())


class Sampler:
    """Takes the marks at the wanted positions from bytes that stream past."""

    def __init__(self, ends: Iterable[int], position: int = 0) -> None:
        self.marks: dict[int, int] = {}
        self.position = position
        self.window = b""
        first = position + WINDOW if position else 1
        self._ends = sorted({end for end in ends if end >= first}, reverse=True)

    def feed(self, chunk: bytes) -> None:
        while self._ends and self._ends[-1] <= self.position + len(chunk):
            end = self._ends.pop()
            self.marks[end] = mark(end, window_at(self.window, chunk, end - self.position))
        self.window = window_at(self.window, chunk, len(chunk))
        self.position += len(chunk)


@dataclass(frozen=True)
class Survey:
    """What was measured of a file's content, after any decompression."""

    length: int
    marks: Marks
    window: bytes  # its last bytes


class Sighting(NamedTuple):
    """A path that held a content. While its size and time stay and it is done, it is not read."""

    size: int
    modified: int
    length: int
    done: bool


@dataclass(frozen=True, slots=True)
class Content:
    """One file's life, under all of its names."""

    slot: int  # counts up on each host, so two harvesters that found a content at once collide
    id: str
    path: str
    length: int = 0  # the most that any of its files was seen to hold
    modified: int = 0
    marks: Marks = field(default_factory=dict)
    ends: Sequence[int] = ()  # where shorter copies end; their marks are kept
    position: Position = field(default_factory=Position)
    sightings: Mapping[str, Sighting] = field(default_factory=dict)
    # The fingerprints of finished gzip files that are all loaded, each with its content's length.
    archives: Mapping[str, int] = field(default_factory=dict)
    absent_since: float | None = None

    @property
    def known(self) -> int:
        """How many of its bytes the marks vouch for."""
        return max(self.marks, default=0)

    def advanced(self, path: str, position: Position, window: bytes, passed: Marks) -> Self:
        """After reading from `path` up to `position`, whose last bytes are `window`."""
        end, known = position.loaded, self.known
        position = position._replace(loaded=max(end, self.position.loaded))
        if end <= known:
            return replace(self, position=position)
        others = (seen.length for name, seen in self.sightings.items() if name != path)
        ends = (*self.ends, known) if known and known in others else self.ends
        marks = {**passed, **self.marks, end: mark(end, window)}
        return replace(self, path=path, position=position)._keeping(marks, ends, end)

    def with_copy(self, survey: Survey) -> Self:
        """Remember where a shorter copy ends, to know it again when the longer file is gone."""
        if survey.length in self.marks:
            return self
        marks = {**self.marks, survey.length: survey.marks[survey.length]}
        return self._keeping(marks, (*self.ends, survey.length), self.known)

    def with_archive(self, fingerprint: str, length: int) -> Self:
        """Only the last few are kept, since a gzip file that grows has a new one at each poll."""
        archives = [*self.archives.items(), (fingerprint, length)]
        return replace(self, archives=dict(archives[-KEPT_ARCHIVES:]))

    def _keeping(self, marks: Marks, ends: Sequence[int], known: int) -> Self:
        ends = tuple(ends[-KEPT_ENDS:])
        kept = {*doublings(known), *ends, known}
        return replace(self, marks={end: marks[end] for end in kept if end in marks}, ends=ends)


class Verdict(NamedTuple):
    """The file is a copy of the first rival whose bytes equal its own, else `same`, else new."""

    same: Content | None
    rivals: Sequence[Content] = ()


def judge(path: str, survey: Survey, candidates: Iterable[Content]) -> Verdict:
    agreeing = [each for each in candidates if agree(each.marks, survey.marks)]
    # Agreement proves something only at the end of the shorter of the two.
    proven = [each for each in agreeing if min(each.known, survey.length) in each.marks]
    proven = [each for each in proven if min(each.known, survey.length) in survey.marks]
    same = max(
        proven,
        key=lambda each: (min(each.known, survey.length), path in each.sightings, -each.slot),
        default=None,
    )
    if same and (same.known >= survey.length or path in same.sightings):
        return Verdict(same)
    return Verdict(same, [each for each in agreeing if each.known > survey.length])


class Excerpt(NamedTuple):
    """The first and last bytes that were read of a content. They outlast a truncation."""

    head: bytes
    end: int
    window: bytes

    def begins_with(self, survey: Survey) -> bool | None:
        """Whether the surveyed file is a start of this content, or None if that cannot be told."""
        if survey.length <= len(self.head):
            return self.head.startswith(survey.window)
        overlap = len(self.window) - (self.end - survey.length)
        if WINDOW // 4 <= overlap <= len(self.window):
            return survey.window.endswith(self.window[:overlap])
        return None
