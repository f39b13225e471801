"""Looks parents up in bulk, and remembers what they hand down for the length of one pass."""

from collections import OrderedDict
from collections.abc import Iterable

from headrace.documents.paths import Document
from headrace.errors import quote
from headrace_enricher.couch.client import Couch
from headrace_enricher.flow.errors import TooLarge
from headrace_enricher.flow.wire import dumps, loads
from headrace_enricher.rules.fills import Fills, Inheritance

ENTRY_OVERHEAD = 200  # bytes that Python spends on a key, a value and their link


class Parents:
    """Only parents that exist are remembered: one that appears is used at once."""

    def __init__(self, couch: Couch, fills: Fills, cache_bytes: int = 0) -> None:
        self._couch = couch
        self._fills = fills
        self._room = self._cache_bytes = cache_bytes
        self._unreadable: dict[str, str] = {}  # or each child would fetch its parent in vain
        self._cache: OrderedDict[str, bytes] = OrderedDict()  # as JSON, whose size is known

    async def of(self, ids: Iterable[str]) -> dict[str, Inheritance]:
        """What each of those that exist hands down. After `TooLarge`, ask for fewer."""
        if not self._fills.rules:
            return {}
        wanted = set(ids)
        for parent_id in wanted & self._unreadable.keys():
            raise TooLarge(self._unreadable[parent_id])
        found = {each: loads(self._cache[each]) for each in wanted if each in self._cache}
        for each in found:
            self._cache.move_to_end(each)
        for parent_id, parent in (await self._read(wanted - found.keys())).items():
            found[parent_id] = self._fills.inheritance(parent)
            if self._cache_bytes and parent_id not in self._cache:
                self._remember(parent_id, found[parent_id])
        return found

    async def _read(self, ids: set[str]) -> dict[str, Document]:
        try:
            return await self._couch.documents(ids)
        except TooLarge as error:
            if len(ids) > 1:
                raise
            [parent_id] = ids
            self._unreadable[parent_id] = f"its parent {quote(parent_id)} is {error}"
            raise TooLarge(self._unreadable[parent_id]) from None

    def _remember(self, parent_id: str, inheritance: Inheritance) -> None:
        # orjson's results keep the slack of their buffers, and a copy has none.
        self._cache[parent_id] = packed = bytes(memoryview(dumps(inheritance)))
        self._room -= ENTRY_OVERHEAD + len(parent_id) + len(packed)
        while self._room < 0:
            oldest, packed = self._cache.popitem(last=False)
            self._room += ENTRY_OVERHEAD + len(oldest) + len(packed)
