"""Looks parents up in bulk, and remembers what they hand down for the length of one pass."""

from collections import OrderedDict
from collections.abc import Iterable

from headrace_enricher.couch.client import Couch
from headrace_enricher.rules.fills import Inheritance, Rules
from headrace_enricher.wire import dumps, loads

ENTRY_OVERHEAD = 200  # bytes that Python spends on a key, a value and their link


class Parents:
    """Only parents that exist are remembered: one that appears is used at once."""

    def __init__(self, couch: Couch, rules: Rules, cache_bytes: int = 0) -> None:
        self._couch = couch
        self._rules = rules
        self._room = self._cache_bytes = cache_bytes
        self._cache: OrderedDict[str, bytes] = OrderedDict()  # as JSON, whose size is known

    async def of(self, ids: Iterable[str]) -> dict[str, Inheritance]:
        """What each of those that exist hands down."""
        if not self._rules.fills:
            return {}
        wanted = set(ids)
        found = {each: loads(self._cache[each]) for each in wanted if each in self._cache}
        for each in found:
            self._cache.move_to_end(each)
        for parent_id, parent in (await self._couch.documents(wanted - found.keys())).items():
            found[parent_id] = self._rules.inheritance(parent)
            if self._cache_bytes and parent_id not in self._cache:
                self._remember(parent_id, found[parent_id])
        return found

    def _remember(self, parent_id: str, inheritance: Inheritance) -> None:
        # orjson's results keep the slack of their buffers, and a copy has none.
        self._cache[parent_id] = packed = bytes(memoryview(dumps(inheritance)))
        self._room -= ENTRY_OVERHEAD + len(parent_id) + len(packed)
        while self._room < 0:
            oldest, packed = self._cache.popitem(last=False)
            self._room += ENTRY_OVERHEAD + len(oldest) + len(packed)
