"""Looks parents up in bulk, and remembers what they hand down for the length of one pass."""

from collections import OrderedDict
from collections.abc import AsyncGenerator, Collection, Iterable, Sequence
from contextlib import aclosing

from headrace.documents.paths import Document
from headrace.errors import quote
from headrace_enricher.couch.client import Couch
from headrace_enricher.flow.errors import TooLarge
from headrace_enricher.flow.wire import dumps, loads
from headrace_enricher.rules.fills import Inheritance
from headrace_enricher.rules.joins import LARGEST_JOINED, OVERSIZE, Join, NamedJoin

ENTRY_OVERHEAD = 200  # bytes that Python spends on a key, a value and their link
FIRST_IDS, MOST_IDS = 500, 4000
REPLY_BYTES = 2**20
MOST_UNREADABLE = 1000


class Parents:
    """Only parents that exist are remembered: one that appears is used at once."""

    def __init__(self, couch: Couch, joins: Sequence[Join], cache_bytes: int = 0) -> None:
        self._couch = couch
        self._joins = joins
        self._room = self._cache_bytes = cache_bytes
        self._at_once = FIRST_IDS
        self._unreadable: dict[str, str] = {}  # or each child would fetch its parent in vain
        # One for each join. They hold JSON, whose size is known.
        self._caches: list[OrderedDict[str, bytes]] = [OrderedDict() for _ in joins]

    async def of(
        self, wanted: Sequence[Collection[str]], at_hand: Sequence[Document] = ()
    ) -> list[dict[str, Inheritance]]:
        """For each join, what those of its ids that exist hand down.

        `at_hand` are documents that need no look-up. After `TooLarge`, ask for fewer.
        """
        found = [self.remembered(number, ids) for number, ids in enumerate(wanted)]
        lacking = [set(ids) - known.keys() for ids, known in zip(wanted, found, strict=True)]
        unread: set[str] = set().union(*lacking)
        near = [each for each in at_hand if each["_id"] in unread]
        unread -= {each["_id"] for each in near}
        sizes = [0] * len(found)
        async with aclosing(self._read(sorted(unread), lacking)) as replies:
            parents: Iterable[Document] | None = near
            while parents is not None:
                if sum(sizes) > LARGEST_JOINED:
                    raise TooLarge(_about(self._joins[sizes.index(max(sizes))], OVERSIZE))
                for number, join in enumerate(self._joins):
                    for parent in parents:
                        if (parent_id := parent["_id"]) in lacking[number]:
                            found[number][parent_id] = inheritance = join.inheritance(parent)
                            if parents is not near:
                                sizes[number] += self._remember(number, parent_id, inheritance)
                parents = await anext(replies, None)
        return found

    def remembered(self, number: int, ids: Iterable[str]) -> dict[str, Inheritance]:
        """What the cache of the join with this number holds of these parents."""
        if not (cache := self._caches[number]):
            return {}
        known = [each for each in ids if each in cache]
        for each in known:
            cache.move_to_end(each)
        inheritances = loads(b"[%b]" % b",".join(map(cache.__getitem__, known)))
        return dict(zip(known, inheritances, strict=True))

    def forget(self, ids: Iterable[str]) -> None:
        for parent_id in ids:
            self._unreadable.pop(parent_id, None)
            for cache in self._caches:
                if packed := cache.pop(parent_id, None):
                    self._room += ENTRY_OVERHEAD + len(parent_id) + len(packed)

    async def _read(
        self, ids: list[str], by_join: Sequence[set[str]]
    ) -> AsyncGenerator[Iterable[Document], None]:
        """A reply at a time, since a parent may be far larger than what it hands down."""
        while ids:
            for parent_id in self._unreadable.keys() & ids if self._unreadable else ():
                join = next(j for j, s in zip(self._joins, by_join, strict=True) if parent_id in s)
                why = f"its parent {quote(parent_id)} is {self._unreadable[parent_id]}"
                raise TooLarge(_about(join, why))
            some = ids[: self._at_once]
            try:
                documents, _, size = await self._couch.find(some)
            except TooLarge as error:
                self._at_once = max(len(some) // 8, 1)
                if len(some) == 1:
                    if len(self._unreadable) >= MOST_UNREADABLE:
                        self._unreadable.clear()
                    self._unreadable[some[0]] = str(error)
                continue
            fitting = self._couch.portion(REPLY_BYTES) * len(some) // max(size, 1)
            self._at_once = max(min(fitting, self._at_once * 4, MOST_IDS), 1)
            ids = ids[len(some) :]
            yield documents.values()

    def _remember(self, number: int, parent_id: str, inheritance: Inheritance) -> int:
        """Return its size."""
        packed = dumps(inheritance)
        if self._cache_bytes and parent_id not in self._caches[number]:
            # orjson's results keep the slack of their buffers, and a copy has none.
            self._caches[number][parent_id] = bytes(memoryview(packed))
            self._room -= ENTRY_OVERHEAD + len(parent_id) + len(packed)
            while self._room < 0:
                oldest, its = max(self._caches, key=len).popitem(last=False)
                self._room += ENTRY_OVERHEAD + len(oldest) + len(its)
        return len(packed)


def _about(join: Join, problem: str) -> str:
    return f"join {join.name}: {problem}" if isinstance(join, NamedJoin) else problem
