"""Which ids of the index to look at: by what CouchDB holds, and by the stamps in the index."""

from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import aclosing
from typing import NamedTuple, Self

from headrace.documents.paths import Document
from headrace.errors import SetAside
from headrace.runtime import metrics
from headrace_enricher.couch import ranges
from headrace_enricher.couch.client import Found
from headrace_enricher.flow.batches import Item, in_halves
from headrace_enricher.metrics import reject
from headrace_enricher.rules.selection import Skipped
from headrace_enricher.search import Paging, Shape, scan
from headrace_enricher.search.scroll import PAGE_HITS
from headrace_enricher.search.shape import EVERYTHING, either
from headrace_enricher.servers import Servers
from headrace_enricher.settings import STAMP
from headrace_enricher.sync.projection import Indexable, Projection

CLAIMS_AT_ONCE = 500

# A keyword has at most 32 kB, and a join leaves 40 kB of marks, so the shortest page always fits.
_FIELDS = [f"{STAMP}.{name}" for name in ("db", "id", "parent")]
PAGINGS = [Paging(_FIELDS, CLAIMS_AT_ONCE), Paging(_FIELDS, 20), Paging(_FIELDS, 1)]
_IDS_ALONE = [Paging(False, PAGE_HITS), Paging(False, CLAIMS_AT_ONCE)]


class Claim(NamedTuple):
    """An index id to look at, and a CouchDB document that may belong there."""

    index_id: str
    couch_id: str

    @classmethod
    def of(cls, indexable: Indexable) -> Self:
        return cls(indexable.index_id, indexable.couch_id)


def from_database(shape: Shape, database: str) -> Document:
    """A query for the documents that carry this database's stamp."""
    return shape.any_of(f"{STAMP}.db", [database])


class Claims:
    def __init__(self, servers: Servers, shape: Shape, projection: Projection) -> None:
        self._couch, self._search, _ = servers
        self._shape, self._projection = shape, projection
        self._is_ours = projection.keys.is_ours
        self._length = self._couch.portion(ranges.FIRST_ROWS)

    async def sources(self, couch_ids: Collection[str]) -> Found:
        found = await self._couch.find(couch_ids)
        if found.size:
            fitting = self._couch.portion(ranges.PAGE_BYTES) * len(couch_ids) // found.size
            self._length = max(min(fitting, self._length * 4), 1)
        return found

    async def in_parts(
        self,
        items: Sequence[Item],
        work: Callable[[Sequence[Item]], Awaitable[None]],
        name: Callable[[Item], str] = str,
    ) -> None:
        """For work that reads `sources`. Ids show no size, so each part goes by the last read."""
        while items:
            part, items = items[: self._length], items[self._length :]
            await in_halves(part, work, name)

    def pages(
        self, key_range: ranges.KeyRange, most_rows: int = ranges.MOST_ROWS
    ) -> AsyncGenerator[ranges.Page, None]:
        """A range of CouchDB, less the documents whose ids show them to be another replica's."""
        keys = self._projection.keys
        choose = keys.maybe_ours if keys.splits_ids else None
        return ranges.pages(self._couch, key_range, most_rows, choose)

    async def indexables(self, documents: Collection[Document]) -> list[Indexable]:
        """Those that this replica indexes. Each of the others is counted by one replica."""
        is_ours_to_count = self._projection.keys.is_ours_to_count
        indexables, skipped = [], Counter[str]()
        for couch_id, reading in (await self._projection.read(documents)).items():
            if isinstance(reading, Indexable):
                if self._is_ours(reading.share_key):
                    indexables.append(reading)
            elif isinstance(reading, Skipped):
                skipped[reading.reason] += is_ours_to_count(couch_id)
            elif is_ours_to_count(couch_id):
                reject(couch_id, reading.reason, reading.detail)
        for reason, count in skipped.items():
            metrics.SKIPPED.labels(reason).inc(count)
        return indexables

    async def current(self, couch_ids: Sequence[str]) -> tuple[list[Claim], dict[str, str], int]:
        """Where these documents belong now, the revisions that say so, and their size."""
        claims: list[Claim] = []
        revisions: dict[str, str] = {}
        sizes: list[int] = []

        async def read(some: Sequence[str]) -> None:
            documents, _, size = await self.sources(some)
            sizes.append(size)
            revisions.update({key: each["_rev"] for key, each in documents.items()})
            claims.extend(map(Claim.of, await self.indexables(documents.values())))

        await self.in_parts(couch_ids, read)
        return claims, revisions, sum(sizes)

    def stamped(
        self, couch_ids: Sequence[str] | None = None
    ) -> AsyncGenerator[tuple[list[Claim], int], None]:
        """Our documents in the index: all, or those that came from these ids."""
        if couch_ids is None:
            return self.found_by(EVERYTHING)
        fields = (f"{STAMP}.id", f"{STAMP}.rivals")
        return self.found_by(either([self._shape.any_of(each, couch_ids) for each in fields]))

    async def stamped_ids(self) -> AsyncGenerator[tuple[list[str], int], None]:
        """The index ids of all our documents. Only a replica needs their stamps to tell."""
        if self._projection.keys.share.total > 1:
            async with aclosing(self.stamped()) as stamped:
                async for claims, size in stamped:
                    yield [claim.index_id for claim in claims], size
            return
        shape, query = self._shape, self._from_us(EVERYTHING)
        async with aclosing(scan(self._search, shape.name, [shape], query, _IDS_ALONE)) as pages:
            async for page in pages:
                yield [hit.id for hit in page.hits], page.size

    def marked(self, marks: Sequence[str]) -> Document:
        """A query for the documents whose joins left any of these marks."""
        return self._shape.any_of(f"{STAMP}.parent", marks)

    def marked_without(self, states: Mapping[str, str | None]) -> Document:
        """A query for the documents that have one of these links, and lack the state beside it."""
        outdated = [
            {"bool": {"filter": self.marked([link]), "must_not": self.marked([state])}}
            for link, state in states.items()
            if state
        ]
        return either([self.marked([link for link in states if not states[link]]), *outdated])

    async def count(self, query: Document) -> int:
        """Of all replicas' documents."""
        return await self._search.count(self._shape.name, self._from_us(query))

    async def found_by(
        self, query: Document, at_once: int = CLAIMS_AT_ONCE
    ) -> AsyncGenerator[tuple[list[Claim], int], None]:
        """Those of our documents that match, a page at a time, each page with its size."""
        shape, query = self._shape, self._from_us(query)
        pagings = [Paging(fields, min(hits, at_once)) for fields, hits in PAGINGS]
        async with aclosing(scan(self._search, shape.name, [shape], query, pagings)) as pages:
            async for page in pages:
                stamps = ((hit, self._projection.stamp(hit.source)) for hit in page.hits)
                claims = [
                    Claim(hit.id, stamp.couch_ids[0])
                    for hit, stamp in stamps
                    if stamp and self._is_ours(stamp.share_key)
                ]
                yield claims, page.size

    async def unfounded(self, claims: Sequence[Claim]) -> list[Claim]:
        """Those whose source is gone, is skipped, or belongs elsewhere now."""
        unfounded: list[Claim] = []

        async def look(some: Sequence[Claim]) -> None:
            documents, _, _ = await self.sources([claim.couch_id for claim in some])
            readings = await self._projection.read(documents.values())
            for claim in some:
                reading = readings.get(claim.couch_id)
                is_founded = isinstance(reading, Indexable) and reading.index_id == claim.index_id
                if not is_founded and not isinstance(reading, SetAside):
                    unfounded.append(claim)

        await self.in_parts(claims, look, lambda claim: claim.couch_id)
        return unfounded

    def _from_us(self, query: Document) -> Document:
        return {"bool": {"filter": [from_database(self._shape, self._projection.database), query]}}
