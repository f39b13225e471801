"""Documents from all over a source, within a budget of time and memory."""

import random
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from itertools import chain, islice
from typing import Any

from headrace.documents.paths import Document
from headrace_enricher.couch.survey import stem
from headrace_enricher.flow.wire import dumps
from headrace_enricher.rules.joins import MOST_KEYS

MOST_DOCUMENTS = 10_000
# As JSON, for the sample and again for its parents. Parsed, it takes about eight times as much.
MOST_BYTES = 6 * 2**20
SECONDS = 15.0  # for each step that reads the source
LARGE = 8 * 1024
LONGEST_TEXT = 600  # longer than any id that the index takes
DEEPEST = 40


class Source(ABC):
    """A database, or files that stand in for one."""

    name: str
    total: int  # of its documents, without design documents as far as it knows

    def __init__(self) -> None:
        self.ids: list[str] = []  # from all over it
        self.lists_all = False  # whether there is no id but those
        self.notes: list[str] = []  # what a person should know of the way in which it was read

    @abstractmethod
    def read(
        self, ids: Sequence[str]
    ) -> AsyncGenerator[tuple[Sequence[str], list[Document]], None]:
        """Some of the ids at a time, in their order, with those of their documents that exist."""


class Sample:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.documents: dict[str, Document] = {}
        self.missing: set[str] = set()  # ids that were sought in vain
        self._listed = set(source.ids)
        self._room, self._seconds = MOST_BYTES, SECONDS

    @property
    def is_whole(self) -> bool:
        return self.source.lists_all and self._listed <= self.documents.keys()

    async def take(self) -> None:
        await self.look_up(_fairly(self.source.ids)[:MOST_DOCUMENTS])
        self._room, self._seconds = MOST_BYTES, SECONDS

    async def look_up(self, ids: Iterable[str]) -> None:
        """Put each in `documents` or in `missing`, as far as the budget goes."""
        unknown = [e for e in dict.fromkeys(ids) if not (e in self.documents or e in self.missing)]
        if self.source.lists_all:
            self.missing.update(set(unknown) - self._listed)
            unknown = list(filter(self._listed.__contains__, unknown))
        if not unknown or self._room <= 0 or self._seconds <= 0:
            return
        deadline = time.monotonic() + self._seconds
        async with aclosing(self.source.read(unknown)) as replies:
            async for sought, documents in replies:
                for each in documents:
                    self.documents[each["_id"]], size = abridged(each)
                    self._room -= size
                self.missing.update(each for each in sought if each not in self.documents)
                self._seconds = deadline - time.monotonic()
                if self._room <= 0 or self._seconds <= 0:
                    return


def abridged(document: Document) -> tuple[Document, int]:
    """A large document with less of each text and list, which keeps its shape, and its size."""
    if (size := len(dumps(document))) <= LARGE:
        return document, size
    # At first a list stays long enough to show that it is too long for a join.
    for most in (MOST_KEYS + 1, 20):
        document = _cut(document, most, DEEPEST) | {"_id": document["_id"]}
        if (size := len(dumps(document))) <= 8 * LARGE:
            break
    return document, size


def _cut(value: Any, most: int, depth: int) -> Any:
    if isinstance(value, str):
        return value[:LONGEST_TEXT]
    if isinstance(value, list):
        return [_cut(each, most, depth - 1) for each in value[:most]] if depth else []
    if isinstance(value, dict):
        members = islice(value.items(), MOST_KEYS if depth else 0)
        return {key: _cut(each, most, depth - 1) for key, each in members}
    return value


def _fairly(ids: Iterable[str]) -> list[str]:
    """In an order of which any start has both the rare stems and the true proportions."""
    shuffled = sorted(ids)
    random.Random(0).shuffle(shuffled)  # the same ids give the same sample
    by_stem: defaultdict[str, list[str]] = defaultdict(list)
    turns = {}
    for each in shuffled:
        alike = by_stem[stem(each)]
        turns[each] = len(alike)
        alike.append(each)
    in_turns = sorted(shuffled, key=turns.__getitem__)
    return list(dict.fromkeys(chain.from_iterable(zip(in_turns, shuffled, strict=True))))
