"""Compares index documents with their sources in CouchDB, and makes them agree.

The index is read before CouchDB, and a write holds only if the index has not changed since.
So neither a retry nor a second process can put back an older value.

Each call waits while a server is away, and rejects what cannot be written. After `StartOver` or
`Stuck` the caller opens the checkpoint again. `compare` alone may raise `TooLarge`: ask for less.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Literal, NamedTuple

from headrace.documents.paths import Document
from headrace.errors import SetAside, TryAgain
from headrace.runtime import metrics
from headrace_enricher.flow.batches import in_halves
from headrace_enricher.flow.errors import TooLarge
from headrace_enricher.metrics import reject
from headrace_enricher.rules.joins import Inherited, ParentIds, listed
from headrace_enricher.rules.parents import Parents
from headrace_enricher.rules.selection import MATCHED_SKIP, NOT_SELECTED
from headrace_enricher.search import Hit, Shape, Write, create, delete, replace
from headrace_enricher.search.partial import changes, same
from headrace_enricher.search.room import GuardedBulk
from headrace_enricher.servers import Servers
from headrace_enricher.settings import STAMP, EnricherSettings
from headrace_enricher.sync.claims import Claim, Claims
from headrace_enricher.sync.mapping import unlisted_fields
from headrace_enricher.sync.projection import Indexable, Projection, Reading, Stamp

ROUNDS_WITHOUT_A_PAUSE = 5

# Why a delete may be a mistake: CouchDB shows nothing but a lack, or only a setting speaks for it.
Doubt = Literal["absent", "unselected"]
ALL_DOUBTS: tuple[Doubt, ...] = ("absent", "unselected")


class Difference(NamedTuple):
    kind: Literal["missing", "stale", "surplus"]
    claim: Claim
    write: Write | SetAside
    doubt: Doubt | None = None
    parent_ids: Sequence[ParentIds] = ()  # of which one may be the cause, if it is rejected
    ours: Document | None = None  # with the stamp that says what they handed down


class Mirror:
    def __init__(
        self,
        settings: EnricherSettings,
        servers: Servers,
        shape: Shape,
        on_reject: Callable[[str, Sequence[ParentIds], Sequence[str]], None] = lambda *_: None,
    ) -> None:
        """`on_reject` hears of each rejected document: its CouchDB id, parents and marks."""
        self._on_reject = on_reject
        self._couch, self._search, bulk = servers
        self._bulk = GuardedBulk(bulk, self._search, shape)
        self._shape = shape
        self._adopt = settings.adopt
        self.projection = Projection(settings, unlisted_fields(shape, settings.couch_db) or ())
        self._is_ours = self.projection.keys.is_ours
        self._expects_empty = False
        self.claims = Claims(servers, shape, self.projection)

    def parents(self, cache_bytes: int = 0) -> Parents:
        return Parents(self._couch, self.projection.joins, cache_bytes)

    async def load(self, documents: Sequence[Document], parents: Parents) -> None:
        """Index a page of the snapshot. Only what is new is written from the page itself."""

        async def load(some: Sequence[Indexable]) -> None:
            # While every document proves new, `create` is test enough.
            hits = {} if self._expects_empty else await self._indexed(some)
            differences = await self._first_look(some, hits, documents, parents)
            new = [each for each in differences if each.kind == "missing"]
            _, taken = await self.write(new)
            self._expects_empty = not hits and not taken
            await self.reconcile(taken + [d.claim for d in differences if d.kind != "missing"])

        await in_halves(await self.claims.indexables(documents), load, lambda each: each.couch_id)

    async def survey(
        self, documents: Sequence[Document], parents: Parents
    ) -> tuple[list[Claim], list[Claim]]:
        """A page's claims, and those that the index does not seem to hold as it should."""
        everything = await self.claims.indexables(documents)
        doubtful: list[Claim] = []

        async def look(some: Sequence[Indexable]) -> None:
            hits = await self._indexed(some)
            doubtful.extend(d.claim for d in await self._first_look(some, hits, documents, parents))

        await in_halves(everything, look, lambda each: each.couch_id)
        return list(map(Claim.of, everything)), doubtful

    async def reconcile(
        self,
        claims: Sequence[Claim],
        *,
        despite: Collection[Doubt] = (),
        parents: Parents | None = None,
    ) -> list[Claim]:
        """Make the index right at these ids, reading both sides again after each conflict.

        Deletes that are in doubt are returned instead, unless they are to go `despite` that doubt.
        """
        stale: list[Claim] = []
        withheld: list[Claim] = []
        known = parents or self.parents()

        async def mend(some: Sequence[Claim]) -> None:
            differences = await self.compare(some, known)
            unchanged = len({claim.index_id for claim in some}) - len(differences)
            metrics.SKIPPED.labels("unchanged").inc(unchanged)
            withheld.extend(d.claim for d in differences if d.doubt not in (None, *despite))
            _, overtaken = await self.write([d for d in differences if d.doubt in (None, *despite)])
            conflicts = {claim.index_id for claim in overtaken}
            stale.extend(claim for claim in some if claim.index_id in conflicts)

        with self._search.backend.attempts() as attempts:
            for rounds in count(1):
                await self.claims.in_parts(claims, mend, lambda claim: claim.couch_id)
                if not stale:
                    break
                claims, stale = stale, []
                if rounds >= ROUNDS_WITHOUT_A_PAUSE:
                    await attempts.failed(TryAgain(f"{claims[0].index_id} keeps being changed"))
        return withheld

    async def compare(self, claims: Sequence[Claim], parents: Parents) -> list[Difference]:
        candidates: dict[str, set[str]] = {}
        for claim in claims:
            candidates.setdefault(claim.index_id, set()).add(claim.couch_id)
        hits = await self._search.get(self._shape.name, list(candidates))
        stamps = self._stamps(hits)
        for index_id, stamp in stamps.items():
            candidates[index_id].update(stamp.couch_ids)
        documents, tombstones, _ = await self.claims.sources(set().union(*candidates.values()))
        readings = await self.projection.read(documents.values())
        owners: dict[str, list[Indexable]] = {}
        for couch_id in sorted(readings):  # the lowest id wins, whatever came first
            reading = readings[couch_id]
            if isinstance(reading, Indexable) and reading.index_id in candidates:
                owners.setdefault(reading.index_id, []).append(reading)
        children = [each[0] for each in owners.values()]
        with self._noting_reject(children):
            inherited = await self._inherited(children, stamps, parents)

        ownerless = [Claim(key, s.couch_ids[0]) for key, s in stamps.items() if key not in owners]
        proven = tombstones | await self._moved([readings.get(c.couch_id) for c in ownerless])
        differences = []
        for claim in ownerless:
            if not isinstance(source := readings.get(claim.couch_id), SetAside):  # a reject stays
                doubt: Doubt = "unselected" if source in (NOT_SELECTED, MATCHED_SKIP) else "absent"
                write, is_sure = delete(hits[claim.index_id]), claim.couch_id in proven
                differences.append(Difference("surplus", claim, write, None if is_sure else doubt))
        for index_id, (owner, *losers) in owners.items():
            duplicates = [loser.couch_id for loser in losers]
            if not duplicates and self._has_moved_away(owner, stamps.get(index_id)):
                continue
            for duplicate in duplicates:
                reject(duplicate, "duplicate_id", f"{owner.couch_id} has the id {index_id} too")
            if difference := self._difference(owner, hits.get(index_id), inherited, duplicates):
                differences.append(difference)
        return differences

    async def write(self, differences: Sequence[Difference]) -> tuple[list[Claim], list[Claim]]:
        """Return the claims that were written, and those that another write overtook."""
        claims, writes = [], []
        for _, claim, write, _, _, _ in differences:
            if isinstance(write, SetAside):
                reject(claim.couch_id, write.reason, write.detail)
            else:
                claims.append(claim)
                writes.append(write)
        written, stale = await self._bulk.write(writes)
        if len(written) + len(stale) < len(differences):
            ended = {claims[at] for at in (*written, *stale)}
            for each in differences:
                if each.claim not in ended:
                    stamp = self.projection.stamp(each.ours or {})
                    self._on_reject(
                        each.claim.couch_id, each.parent_ids, stamp.marks if stamp else ()
                    )
        return [claims[at] for at in written], [claims[at] for at in stale]

    @contextmanager
    def _noting_reject(self, children: Sequence[Indexable]) -> Iterator[None]:
        """Around a look-up of parents. `in_halves` rejects a child that is too large alone."""
        try:
            yield
        except TooLarge:
            if len(children) == 1:
                self._on_reject(children[0].couch_id, children[0].parent_ids, ())
            raise

    async def _inherited(
        self, owners: Sequence[Indexable], stamps: dict[str, Stamp], parents: Parents
    ) -> Sequence[Inherited]:
        """Parents too are to be read after the index. So what was remembered of one is used only
        if each child's stamp shows that it holds just that already.
        """
        wanted = self.projection.wanted(owners)
        for number, join in enumerate(self.projection.joins):
            remembered = parents.remembered(number, wanted[number])
            states = {key: join.state(key, each) for key, each in remembered.items()}
            for owner in owners if states else ():
                marks = set(stamp.marks) if (stamp := stamps.get(owner.index_id)) else ()
                for parent_id in listed(owner.parent_ids[number]):
                    if parent_id in states and states[parent_id] not in marks:
                        parents.forget([parent_id])
        return await parents.of(wanted)

    async def _moved(self, readings: Sequence[Reading | None]) -> set[str]:
        """The sources that the index holds under their new ids, or that another replica loads."""
        moving = [each for each in readings if isinstance(each, Indexable)]
        stamps = self._stamps(await self._indexed(moving))
        arrived = {Claim(index_id, stamp.couch_ids[0]) for index_id, stamp in stamps.items()}
        return {
            each.couch_id
            for each in moving
            if Claim.of(each) in arrived or not self._is_ours(each.share_key)
        }

    def _has_moved_away(self, indexable: Indexable, stamp: Stamp | None) -> bool:
        """Its new replica restamps it. If we did, that one might have passed its delete by then."""
        is_sole_source = stamp is None or stamp.couch_ids == [indexable.couch_id]
        return is_sole_source and not self._is_ours(indexable.share_key)

    def _stamps(self, hits: dict[str, Hit]) -> dict[str, Stamp]:
        return {key: s for key, hit in hits.items() if (s := self.projection.stamp(hit.source))}

    async def _indexed(self, indexables: Sequence[Indexable]) -> dict[str, Hit]:
        return await self._search.get(self._shape.name, [each.index_id for each in indexables])

    async def _first_look(
        self,
        indexables: Sequence[Indexable],
        hits: dict[str, Hit],
        page: Sequence[Document],
        parents: Parents,
    ) -> list[Difference]:
        # Ids often put a parent next to its children, which spares the look-up.
        with self._noting_reject(indexables):
            found = await parents.of(self.projection.wanted(indexables), at_hand=page)
        compared = (self._difference(each, hits.get(each.index_id), found) for each in indexables)
        differences = [each for each in compared if each]
        metrics.SKIPPED.labels("unchanged").inc(len(indexables) - len(differences))
        return differences

    def _difference(
        self,
        indexable: Indexable,
        hit: Hit | None,
        inherited: Sequence[Inherited],
        duplicates: Sequence[str] = (),
    ) -> Difference | None:
        claim, parent_ids = Claim.of(indexable), indexable.parent_ids
        ours = self.projection.source(indexable, inherited, duplicates)
        if isinstance(ours, SetAside):
            return Difference("stale" if hit else "missing", claim, ours, None, parent_ids)
        if hit is None:
            write = create(self._shape.name, claim.index_id, ours)
            return Difference("missing", claim, write, None, parent_ids, ours)
        if same(hit.source, ours):  # as most are, and it is far quicker to see
            return None
        merged = self.projection.merged(hit.source, ours)
        if merged is hit.source or not (changed := changes(hit.source, merged)):
            return None
        if self.projection.stamp(hit.source) or (self._adopt and STAMP not in hit.source):
            write = replace(hit, merged, may_rewrite=self._shape.may_rewrite)
            return Difference("stale", claim, write, None, parent_ids, ours)
        foreign = SetAside("foreign", f"another writer has the id {claim.index_id}")
        return Difference("stale", claim, foreign) if changed.keys() - {STAMP} else None
