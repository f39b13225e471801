"""A large search as many small ones, in the order of the keys.

Siblings then arrive together, so each parent is read once, beside its neighbours in CouchDB.
A sorted scroll would do the same, but it goes through all matches again for each page.
"""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, Self

from headrace.documents.paths import Document
from headrace_enricher.flow.errors import TooLarge
from headrace_enricher.rules.keys import Keys
from headrace_enricher.search import Search, Shape
from headrace_enricher.search.client import path_of, shard_problem
from headrace_enricher.search.scroll import PAGE_HITS
from headrace_enricher.search.shape import EVERYTHING

SAMPLES_A_RANGE = 16
MOST_SAMPLES = 10_000
# A range goes through the keys of documents that don't match too.
MOST_DOCUMENTS_A_MATCH = 50
MOST_LISTED_KEYS = 50_000
# The cluster keeps the key 7.0 as "7.0", where we read "7", and replaces half a surrogate pair.
_MAY_BE_RESPELT = re.compile(r"^-?\d+[.eE][\d.eE+-]*$|^-0$|\ufffd")


class KeyField(NamedTuple):
    """Where the cluster keeps the keys in order."""

    name: str
    is_verbatim: bool

    @classmethod
    def of(cls, shape: Shape, path: str) -> Self | None:
        mapped = shape.fields.get(path, {})
        if keyword := shape.keyword(path):
            subfield = keyword[0].removeprefix(f"{path}.")
            return cls(
                keyword[0], "normalizer" not in mapped.get("fields", {}).get(subfield, mapped)
            )
        is_number = mapped.get("type") in ("long", "integer") and mapped.get("index", True)
        return cls(path, is_verbatim=False) if is_number else None


class KeyOrder:
    """Each call waits while the cluster is away. A cluster that refuses the ranges or the lists of
    keys, as with `search.allow_expensive_queries` off, gets the plain query.
    """

    def __init__(
        self, search: Search, index: str, shapes: Sequence[Shape], keys: Keys, query: Document
    ) -> None:
        self._search, self._index, self._shapes = search, index, shapes
        self._keys, self._query = keys, query
        self._largest_page = min(shape.largest_page for shape in shapes)
        fields = {KeyField.of(shape, keys.field) for shape in shapes}
        self._field = fields.pop() if len(fields) == 1 else None
        self.matches = 0  # of all replicas; 0 if one query finds them all
        self.is_narrowed = False  # whether the queries leave out other replicas' documents

    async def queries(self) -> AsyncGenerator[Document, None]:
        """Together they find each match that is ours. Most of them fit one page."""
        length = min(self._search.portion(PAGE_HITS), self._largest_page) * 3 // 4 or 1
        field, shares = self._field, self._keys.share.total
        cuts = await self._cuts(field.name, length * shares) if field else []
        self.matches *= bool(cuts)
        self.is_narrowed = bool(cuts and field and field.is_verbatim and shares > 1)
        if not field or not cuts:
            yield self._query
            return
        for low, high in pairwise([None, *cuts, None]):
            bounds = {name: key for name, key in (("gte", low), ("lt", high)) if key is not None}
            query = self._within({"range": {field.name: bounds}})
            yield await self._narrowed(field.name, query) if self.is_narrowed else query
        yield self._within({"bool": {"must_not": {"exists": {"field": field.name}}}})

    def _within(self, part: Document) -> Document:
        return {"bool": {"filter": [self._query, part]}}

    async def _cuts(self, field: str, length: int) -> list[str | int]:
        """From a random sample. Any cuts give the same result, so replicas need not agree."""
        self.matches = await self._count(self._query)
        if self.matches <= length:
            return []
        if await self._count(EVERYTHING) > self.matches * MOST_DOCUMENTS_A_MATCH:
            return []
        ranges = self.matches // length + 1
        most = min(MOST_SAMPLES, self._largest_page)
        chance = {"query": self._query, "random_score": {}, "boost_mode": "replace"}
        sample = await self._ask(
            {
                "query": {"function_score": chance},
                "size": min(ranges * SAMPLES_A_RANGE, most),
                "docvalue_fields": [field],
                "stored_fields": "_none_",
            }
        )
        hits = sample["hits"]["hits"] if sample else []
        keys = sorted(hit["fields"][field][0] for hit in hits if field in hit.get("fields", {}))
        step = max(len(keys) // ranges, 1)
        if not (cuts := list(dict.fromkeys(keys[step::step]))):
            return []
        trial = {"range": {field: {"gte": cuts[0], "lte": cuts[0]}}}
        return cuts if await self._ask({"size": 0, "query": trial}) else []

    async def _narrowed(self, field: str, query: Document) -> Document:
        """A list of the keys costs the cluster far less than their documents."""
        most = min(self._search.portion(MOST_LISTED_KEYS), *(s.most_terms for s in self._shapes))
        # Without the hint, the cluster numbers all keys of the index anew after each refresh.
        terms = {"field": field, "size": most, "execution_hint": "map", "order": {"_key": "asc"}}
        reply = await self._ask({"query": query, "size": 0, "aggs": {"keys": {"terms": terms}}})
        if not reply or len(buckets := reply["aggregations"]["keys"]["buckets"]) >= most:
            return query
        keys = [bucket["key"] for bucket in buckets]
        wanted = [
            key
            for key, parent_id in zip(keys, await self._keys.parent_ids(keys), strict=True)
            if not isinstance(parent_id, str)
            or self._keys.is_ours(parent_id)
            or _MAY_BE_RESPELT.search(key)
        ]
        return self._within({"terms": {field: wanted}})

    async def _count(self, query: Document) -> int:
        reply = await self._ask({"query": query, "size": 0, "track_total_hits": True})
        return int(reply["hits"]["total"]["value"]) if reply else 0

    async def _ask(self, request: Document) -> Document | None:
        """None unless the answer is whole."""
        target = f"{path_of(self._index)}/_search?request_cache=false"
        with suppress(TooLarge):
            reply = await self._search.call("POST", target, request, accept=[400, 404])
            if reply.status == 200 and not shard_problem(reply):
                return dict(reply.body)
        return None
