"""Takes over what CouchDB cannot give: other writers' fields, and documents without our stamp.

Each shard numbers its writes, so a pass reads only what was written since the last. The new
index is read before the old one, and a write holds only if the new one has not changed since.
"""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from headrace.documents.paths import Document
from headrace.errors import SetAside, Stop, quote
from headrace.runtime.lifecycle import Run
from headrace_enricher.flow.batches import in_halves, overlap
from headrace_enricher.rebuild.lease import Lease
from headrace_enricher.rules.fields import value_of, with_value
from headrace_enricher.rules.selection import MATCHED_SKIP, NOT_SELECTED
from headrace_enricher.search import (
    Hit,
    Paging,
    Shape,
    Write,
    create,
    delete,
    indices,
    replace,
    scan,
)
from headrace_enricher.search.partial import changes
from headrace_enricher.search.room import GuardedBulk
from headrace_enricher.servers import Servers
from headrace_enricher.settings import STAMP, EnricherSettings
from headrace_enricher.sync.claims import CLAIMS_AT_ONCE, Claim, from_database
from headrace_enricher.sync.mapping import unlisted_fields
from headrace_enricher.sync.mirror import ALL_DOUBTS, Mirror
from headrace_enricher.sync.projection import Indexable, Projection, Reading

WRITES_AT_ONCE = 50_000  # what a kill can cost
USUAL_SIZE = 1000  # of a document, for the budget of a page that holds only ids


class Carrier:
    """Each call raises `Stop` if a document would be lost, or the lease is."""

    def __init__(
        self,
        settings: EnricherSettings,
        run: Run,
        servers: Servers,
        lease: Lease,
        old: Shape,
        new: Shape,
    ) -> None:
        self._settings, self._run, self._lease = settings, run, lease
        self._couch, self._search, _ = servers
        self._old, self._new = old, new
        self._bulk = GuardedBulk(servers.bulk, servers.search, new)
        self._mirror = Mirror(settings, servers, new)
        self._projection = Projection(settings, unlisted_fields(old, settings.couch_db) or ())
        self._old_types: Document = {}
        self._lost: list[str] = []

    async def drop_spare(self) -> None:
        """Before an index that was left behind is filled again. What has since lost its source,
        and is gone from the current index too, must not count as a mass of doubtful deletes.
        """

        async def drop(claims: Sequence[Claim]) -> None:
            held = await self._search.get(self._old.name, [claim.index_id for claim in claims])
            spare = [claim for claim in claims if claim.index_id not in held]
            await self._mirror.reconcile(spare, despite=ALL_DOUBTS)

        async def in_parts(claims: Sequence[Claim]) -> None:
            await in_halves(claims, drop, lambda claim: claim.couch_id)

        await self._search.refresh(self._new.name)
        await overlap(
            self._mirror.claims.stamped(), in_parts, self._settings.concurrency, self._run
        )

    async def carry_writes(self) -> int:
        """Return how many documents were looked at."""
        carried, looked_at = self._lease.record.carried, 0
        await self._note_fields()
        positions = await indices.positions(self._search, self._old.name)
        await self._search.refresh(self._old.name)
        total = sum(each.latest + 1 for each in positions.values())
        for shard, (settled, latest) in positions.items():
            start, span = carried.get(shard, -1), WRITES_AT_ONCE
            while start < latest:
                end = min(start + span, latest)
                query = {"range": {"_seq_no": {"gt": start, "lte": end}}}
                found = await self._carry_matches(self._old, query, shard)
                looked_at += found
                # Early writes have mostly been overwritten, so there the steps grow.
                start, span = end, span * 2 if found < WRITES_AT_ONCE // 2 else WRITES_AT_ONCE
                carried[shard] = min(end, settled)
                self._run.progress(sum(each + 1 for each in carried.values()), total)
        return looked_at

    async def carry_deletes(self) -> None:
        """No search finds a delete. But after `carry_writes` it leaves the new index one more."""
        await self._search.refresh(self._new.name)
        old, new = [
            await self._search.count(s.name, self._foreign(s)) for s in (self._old, self._new)
        ]
        if old != new or self._settings.adopt:  # which makes some of them ours
            await self._carry_matches(self._new, self._foreign(self._new))
            await self._search.refresh(self._new.name)

    def _foreign(self, shape: Shape) -> Document:
        return {"bool": {"must_not": from_database(shape, self._settings.couch_db)}}

    async def _carry_matches(self, shape: Shape, query: Document, shard: int | None = None) -> int:
        found = 0

        async def pages() -> AsyncGenerator[tuple[list[str], int], None]:
            nonlocal found
            paging = [Paging(False, self._settings.batch_length(CLAIMS_AT_ONCE))]
            async with aclosing(
                scan(self._search, shape.name, [shape], query, paging, shard)
            ) as it:
                async for page in it:
                    if routed := [hit.id for hit in page.hits if hit.routing]:
                        raise Stop(
                            f"{quote(routed[0])} in {shape.name} has custom routing, which a"
                            " rebuild cannot keep: give such documents an index of their own"
                        )
                    found += len(page.hits)
                    yield [hit.id for hit in page.hits], len(page.hits) * USUAL_SIZE

        if not await overlap(pages(), self._carry, self._settings.concurrency, self._run):
            raise Stop("interrupted before the work was done")
        if self._lost:
            raise Stop(
                f"{self._new.name} does not take {len(self._lost):,} of the documents that"
                f" {self._old.name} holds, such as {quote(min(self._lost))}, so the alias stays:"
                " the log says why. Mend ENRICHER_MAPPING or the documents, and run `rebuild` again"
            )
        return found

    async def _carry(self, ids: Sequence[str]) -> None:
        unread = set(ids)

        async def carry(some: Sequence[str]) -> None:
            waiting = some
            while waiting:
                waiting = await self._look(waiting)
            unread.difference_update(some)

        await in_halves(ids, carry)
        self._lost += unread

    async def _look(self, ids: Sequence[str]) -> list[str]:
        """Return those to look at again."""
        news, olds = await self._read(self._new, ids), await self._read(self._old, ids)
        lacking = [
            Claim(key, stamp.couch_ids[0])
            for key, hit in olds.items()
            if key not in news and (stamp := self._projection.stamp(hit.source))
        ]
        if lacking:
            news, olds = await self._after_sync(lacking, ids)
        writes = [w for key in ids if (w := self._write(key, olds.get(key), news.get(key)))]
        if not writes:
            return []
        await self._keep_types(writes)
        # After the reads: once the alias has moved, the old index is no longer the truth.
        await self._lease.save()
        written, stale = await self._bulk.write(writes)
        ended = {*written, *stale}
        self._lost += [each.id for at, each in enumerate(writes) if at not in ended]
        deleted = [at for at in written if writes[at].body is None]  # ours may belong there
        return [writes[at].id for at in [*stale, *deleted]]

    async def _after_sync(
        self, lacking: list[Claim], ids: Sequence[str]
    ) -> tuple[dict[str, Hit], dict[str, Hit]]:
        """Of our documents that only the old index holds, some are newer than the fill and some
        are due to go. The rest is what `sync` would leave alone, and is carried as it is.
        """
        await self._mirror.reconcile(lacking)
        documents, tombstones, _ = await self._couch.find(claim.couch_id for claim in lacking)
        readings = await self._projection.read(documents.values())
        due = set()
        for index_id, couch_id in lacking:
            reading = readings.get(couch_id)
            if couch_id in tombstones or _belongs_elsewhere(reading, index_id):
                due.add(index_id)
            elif not isinstance(reading, Indexable | SetAside):
                self._lease.record.has_unfounded = True
        news, olds = await self._read(self._new, ids), await self._read(self._old, ids)
        stamp = self._projection.stamp
        return news, {k: hit for k, hit in olds.items() if k not in due or not stamp(hit.source)}

    def _write(self, key: str, old: Hit | None, new: Hit | None) -> Write | None:
        if new is None:
            return old and create(self._new.name, key, old.source)
        was_ours = old is None or self._projection.stamp(old.source) is not None
        if not (stamp := self._projection.stamp(new.source)):
            if old is None or was_ours:
                return delete(new)
            wanted = old.source
        elif old and not was_ours and not (self._settings.adopt and STAMP not in old.source):
            wanted = old.source  # another writer had the id first
        else:
            ours = _only(new.source, stamp.fields or self._projection.owned)
            wanted = self._projection.merged(old.source, ours) if old else ours
        is_same = wanted.keys() == new.source.keys() and not changes(new.source, wanted)
        return None if is_same else replace(new, wanted, may_rewrite=True)

    async def _note_fields(self) -> None:
        """Those that only the old index maps, unless MAPPING says what becomes of new fields."""
        [self._old], [self._new] = [
            await self._search.shapes(s.name) for s in (self._old, self._new)
        ]
        given = self._settings.mapping.mappings if self._settings.mapping else {}
        if given.keys().isdisjoint(("dynamic", "dynamic_templates")):
            fields = self._old.mapping.get("properties", {})
            self._old_types = {n: each for n, each in fields.items() if n not in self._new.fields}

    async def _keep_types(self, writes: Sequence[Write]) -> None:
        """A point or a vector would be mapped as plain numbers on first sight."""
        for name in self._old_types.keys() & {name for each in writes for name in each.fields}:
            if field := self._old_types.get(name):
                mapping = {"properties": {name: field}}
                await self._search.extend_mapping(self._new.name, mapping, optional=True)
                self._old_types.pop(name, None)

    async def _read(self, shape: Shape, ids: Sequence[str]) -> dict[str, Hit]:
        return await self._search.get(shape.name, ids, vectors=shape.has_vectors)


def _only(source: Document, fields: Sequence[str]) -> Document:
    """The part of a document that we wrote."""
    ours = {name: source[name] for name in (*fields, STAMP) if name in source}
    for path in fields:
        if path not in source:
            ours = with_value(ours, path, value_of(source, path))
    return ours


def _belongs_elsewhere(reading: Reading | None, index_id: str) -> bool:
    if isinstance(reading, Indexable):
        return reading.index_id != index_id
    return reading in (NOT_SELECTED, MATCHED_SKIP)
