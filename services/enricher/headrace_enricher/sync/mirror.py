"""Compares index documents with their sources in CouchDB, and makes them agree.

The index is read before CouchDB, and a write holds only if the index has not changed since.
So neither a retry nor a second process can put back an older value.
"""

from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from itertools import count
from typing import Literal, NamedTuple

from headrace.documents.paths import Document
from headrace.errors import TryAgain
from headrace.runtime import metrics
from headrace_enricher.batches import in_halves
from headrace_enricher.metrics import reject
from headrace_enricher.rules.fills import Inheritance, Rules
from headrace_enricher.rules.parents import Parents
from headrace_enricher.search import Hit, Paging, Shape, Write, create, delete, replace, scan
from headrace_enricher.search.partial import changes
from headrace_enricher.servers import Servers
from headrace_enricher.settings import STAMP, EnricherSettings
from headrace_enricher.sync import target
from headrace_enricher.sync.projection import LONGEST_ID, Indexable, Projection, Stamp

CLAIMS_AT_ONCE = 500
ROUNDS_WITHOUT_A_PAUSE = 5

# Each is a keyword of at most 32 kB, so the shorter page always fits.
_CLAIM_FIELDS = [f"{STAMP}.{name}" for name in ("db", "id", "parent")]
_CLAIM_PAGINGS = [Paging(_CLAIM_FIELDS, CLAIMS_AT_ONCE), Paging(_CLAIM_FIELDS, 20)]


class Claim(NamedTuple):
    """An index id to look at, and a CouchDB document that may belong there."""

    index_id: str
    couch_id: str


class Difference(NamedTuple):
    kind: Literal["missing", "stale", "surplus"]
    claim: Claim
    write: Write | None  # None if the document is another writer's


class Mirror:
    def __init__(self, settings: EnricherSettings, servers: Servers, shape: Shape) -> None:
        self._couch, self._search, self._bulk = servers
        self._shape = shape
        self._adopt = settings.adopt
        self._rules = Rules(settings)
        self._projection = Projection(settings, self._rules)
        self._fresh_parents = Parents(self._couch, self._rules)
        self._expects_empty = False

    def parents_for_a_pass(self, cache_bytes: int) -> Parents:
        return Parents(self._couch, self._rules, cache_bytes)

    async def load(self, documents: Sequence[Document], parents: Parents) -> None:
        """Index a page of the snapshot. Only what is new is written from the page itself."""

        async def load(indexables: Sequence[Indexable]) -> None:
            # While every document proves new, `create` is test enough.
            hits = {} if self._expects_empty else await self._indexed(indexables)
            differences = await self._first_look(indexables, hits, documents, parents)
            new = [each for each in differences if each.kind == "missing"]
            _, taken = await self.write(new)
            self._expects_empty = not hits and not taken
            await self.reconcile(taken + [d.claim for d in differences if d.kind != "missing"])

        await in_halves(self._indexables(documents), load, lambda indexable: indexable.couch_id)

    async def survey(
        self, documents: Sequence[Document], parents: Parents
    ) -> tuple[list[Claim], list[Claim]]:
        """A page's claims, and those that the index does not seem to hold as it should."""
        everything = self._indexables(documents)
        doubtful: list[Claim] = []

        async def look(indexables: Sequence[Indexable]) -> None:
            hits = await self._indexed(indexables)
            doubtful.extend(
                d.claim for d in await self._first_look(indexables, hits, documents, parents)
            )

        await in_halves(everything, look, lambda indexable: indexable.couch_id)
        return [_claim(indexable) for indexable in everything], doubtful

    async def claims_of(self, couch_ids: Sequence[str]) -> tuple[list[Claim], dict[str, str]]:
        """Where these documents belong now, and the revisions that say so."""
        claims: list[Claim] = []
        revisions: dict[str, str] = {}

        async def read(some: Sequence[str]) -> None:
            documents = await self._couch.documents(some)
            revisions.update({key: each["_rev"] for key, each in documents.items()})
            claims.extend(_claim(indexable) for indexable in self._indexables(documents.values()))

        await in_halves(couch_ids, read)
        return claims, revisions

    async def stamped(
        self, couch_ids: Sequence[str] | None = None
    ) -> AsyncGenerator[tuple[list[Claim], int], None]:
        """Our documents in the index: all, or those that a change to these ids may touch."""
        database, shape = self._projection.database, self._shape
        query = target.stamped(shape, database)
        if couch_ids is not None:
            query = target.touched_by(shape, database, couch_ids, children=bool(self._rules.fills))
        pages = scan(self._search, shape.name, query, _CLAIM_PAGINGS)
        async with aclosing(pages):
            async for page in pages:
                stamps = ((hit, self._projection.stamp(hit.source)) for hit in page.hits)
                claims = [
                    Claim(hit.id, stamp.couch_ids[0])
                    for hit, stamp in stamps
                    if stamp and self._rules.is_ours(stamp.parent_id)
                ]
                yield claims, page.size

    async def unfounded(self, claims: Sequence[Claim]) -> list[Claim]:
        """Those whose source is gone, or belongs elsewhere now."""
        unfounded: list[Claim] = []

        async def look(some: Sequence[Claim]) -> None:
            documents = await self._couch.documents(claim.couch_id for claim in some)
            indexables = map(self._projection.indexable, documents.values())
            founded = {_claim(indexable) for indexable in indexables if indexable}
            unfounded.extend(claim for claim in some if claim not in founded)

        await in_halves(claims, look, lambda claim: claim.couch_id)
        return unfounded

    async def reconcile(self, claims: Sequence[Claim]) -> None:
        """Make the index right at these ids, reading both sides again after each conflict."""
        stale: list[Claim] = []

        async def mend(some: Sequence[Claim]) -> None:
            differences = await self.compare(some)
            metrics.SKIPPED.labels("unchanged").inc(
                len({c.index_id for c in some}) - len(differences)
            )
            _, overtaken = await self.write(differences)
            conflicts = {claim.index_id for claim in overtaken}
            stale.extend(claim for claim in some if claim.index_id in conflicts)

        with self._search.backend.attempts() as attempts:
            for rounds in count(1):
                await in_halves(claims, mend, lambda claim: claim.couch_id)
                if not stale:
                    return
                claims, stale = stale, []
                if rounds >= ROUNDS_WITHOUT_A_PAUSE:
                    await attempts.failed(TryAgain(f"{claims[0].index_id} keeps being changed"))

    async def compare(self, claims: Sequence[Claim]) -> list[Difference]:
        candidates: dict[str, set[str]] = {}
        for claim in claims:
            candidates.setdefault(claim.index_id, set()).add(claim.couch_id)
        hits = await self._search.get(self._shape.name, list(candidates))
        stamps = {key: s for key, hit in hits.items() if (s := self._projection.stamp(hit.source))}
        for index_id, stamp in stamps.items():
            candidates[index_id].update(stamp.couch_ids)
        documents = await self._couch.documents(set().union(*candidates.values()))
        owners: dict[str, list[Indexable]] = {}
        for couch_id in sorted(documents):  # the lowest id wins, whatever came first
            indexable = self._projection.indexable(documents[couch_id])
            if indexable and indexable.index_id in candidates:
                owners.setdefault(indexable.index_id, []).append(indexable)
        parents = await self._fresh_parents.of(each[0].parent_id for each in owners.values())

        differences = [
            Difference("surplus", Claim(index_id, stamp.couch_ids[0]), delete(hits[index_id]))
            for index_id, stamp in stamps.items()
            if index_id not in owners
        ]
        for index_id, (owner, *losers) in owners.items():
            duplicates = [loser.couch_id for loser in losers]
            if not duplicates and self._has_moved_away(owner, stamps.get(index_id)):
                continue
            for duplicate in duplicates:
                reject(duplicate, "duplicate_id", f"{owner.couch_id} has the id {index_id} too")
            inheritance = parents.get(owner.parent_id)
            if difference := self._difference(owner, hits.get(index_id), inheritance, duplicates):
                differences.append(difference)
        return differences

    async def write(self, differences: Sequence[Difference]) -> tuple[list[Claim], list[Claim]]:
        """Return the claims that were written, and those that another write overtook."""
        claims, writes = [], []
        for _, claim, write in differences:
            if write is None:
                reject(claim.couch_id, "foreign", f"another writer has the id {claim.index_id}")
            else:
                claims.append(claim)
                writes.append(write)
        written, stale = await self._bulk.write(writes)
        return [claims[position] for position in written], [claims[position] for position in stale]

    def _has_moved_away(self, indexable: Indexable, stamp: Stamp | None) -> bool:
        """Its new replica restamps it. If we did, that one might have passed its delete by then."""
        is_sole_source = stamp is None or stamp.couch_ids == [indexable.couch_id]
        return is_sole_source and not self._rules.is_ours(indexable.parent_id)

    def _indexables(self, documents: Iterable[Document]) -> list[Indexable]:
        indexables, keyless = [], 0
        for document in documents:
            if (indexable := self._projection.indexable(document)) is None:
                keyless += self._rules.is_ours(document["_id"])
            elif not self._rules.is_ours(indexable.parent_id):
                continue
            elif indexable.index_id is None:
                need = f"the index needs a text or a whole number of at most {LONGEST_ID} bytes"
                reject(indexable.couch_id, "bad_id", need)
            else:
                indexables.append(indexable)
        metrics.SKIPPED.labels("no_key").inc(keyless)
        return indexables

    async def _indexed(self, indexables: Sequence[Indexable]) -> dict[str, Hit]:
        return await self._search.get(self._shape.name, [_claim(e).index_id for e in indexables])

    async def _first_look(
        self,
        indexables: Sequence[Indexable],
        hits: dict[str, Hit],
        page: Sequence[Document],
        parents: Parents,
    ) -> list[Difference]:
        wanted = {indexable.parent_id for indexable in indexables}
        # Ids often put a parent next to its children, which spares the look-up.
        found = {d["_id"]: self._rules.inheritance(d) for d in page if d["_id"] in wanted}
        found |= await parents.of(wanted - found.keys())
        differences = [
            difference
            for each in indexables
            if (
                difference := self._difference(
                    each, hits.get(each.index_id or ""), found.get(each.parent_id)
                )
            )
        ]
        metrics.SKIPPED.labels("unchanged").inc(len(indexables) - len(differences))
        return differences

    def _difference(
        self,
        indexable: Indexable,
        hit: Hit | None,
        inheritance: Inheritance | None,
        duplicates: Sequence[str] = (),
    ) -> Difference | None:
        claim, ours = _claim(indexable), self._projection.source(indexable, inheritance, duplicates)
        if hit is None:
            return Difference("missing", claim, create(self._shape.name, claim.index_id, ours))
        merged = self._projection.merged(hit.source, ours)
        if not (changed := changes(hit.source, merged)):
            return None
        if self._projection.stamp(hit.source) or (self._adopt and STAMP not in hit.source):
            write = replace(hit, merged, may_rewrite=self._shape.may_rewrite)
            return Difference("stale", claim, write)
        return Difference("stale", claim, None) if changed.keys() - {STAMP} else None


def _claim(indexable: Indexable) -> Claim:
    return Claim(indexable.index_id or "", indexable.couch_id)
