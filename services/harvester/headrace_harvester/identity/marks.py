"""Sampled hashes. They cost a small read each, and find the contents that a file may hold.

A mark is the hash of the window of bytes just before some position. A known content has one at
each doubling distance from its start, and one at the last byte that was read.
"""

import hashlib
from array import array
from collections.abc import Iterable, Iterator, Mapping

from headrace_harvester.identity.position import WINDOW, window_at

FIRST_MARK = 32

Marks = Mapping[int, int]  # by the position at which the window ends


class PackedMarks(Marks):
    """In a third of a dict's memory, since those of each known file are held."""

    __slots__ = ("_words",)  # the ends, and then their marks

    def __init__(self, marks: Marks) -> None:
        self._words = array("Q", [*marks, *marks.values()])

    def __getitem__(self, end: int) -> int:
        count = len(self._words) // 2
        try:
            return self._words[count + self._words.index(end, 0, count)]
        except ValueError:
            raise KeyError(end) from None

    def __iter__(self) -> Iterator[int]:
        return iter(self._words[: len(self._words) // 2])

    def __len__(self) -> int:
        return len(self._words) // 2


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

    def __init__(self, ends: Iterable[int], position: int = 0, taken: Marks | None = None) -> None:
        self.marks = dict(taken or {})
        self.position = position
        self.window = b""
        first = position + WINDOW if position else 1
        self._ends = sorted({end for end in ends if end >= first} - self.marks.keys(), reverse=True)

    def feed(self, chunk: bytes) -> None:
        while self._ends and self._ends[-1] <= self.position + len(chunk):
            end = self._ends.pop()
            self.marks[end] = mark(end, window_at(self.window, chunk, end - self.position))
        self.window = window_at(self.window, chunk, len(chunk))
        self.position += len(chunk)
