"""One pass of the sweep: documents with a marker -> their parents -> conditional writes."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import partial
from typing import NamedTuple

from headrace.errors import SetAside
from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace_enricher.flow.batches import BYTES_IN_FLIGHT, in_halves, overlap
from headrace_enricher.flow.errors import StartOver
from headrace_enricher.metrics import MARKERS_REMAINING, reject
from headrace_enricher.rules.joins import KeyJoin
from headrace_enricher.rules.keys import Keys, ParentId, key_at
from headrace_enricher.rules.parents import Parents
from headrace_enricher.search import Hit, Paging, Shape, replace
from headrace_enricher.search.scroll import PAGE_HITS, scan_in_parts
from headrace_enricher.servers import Servers, parent_cache
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sweep.key_order import KeyOrder
from headrace_enricher.sweep.markers import marker_query
from headrace_enricher.sweep.preview import Preview
from headrace_enricher.sweep.tally import Filled, Tally

ROUNDS_AGAINST_A_WRITER = 5


class _Marked(NamedTuple):
    hit: Hit
    parent_id: ParentId


class _Batch(NamedTuple):
    marked: list[_Marked]
    unread: list[Hit]  # matches that came without their fields
    tally: Tally


class Pass:
    def __init__(
        self,
        settings: EnricherSettings,
        run: Run,
        servers: Servers,
        shapes: list[Shape],
        preview: Preview | None = None,
    ) -> None:
        self._settings, self._run, self._shapes, self._preview = settings, run, shapes, preview
        _, self._search, self._bulk = servers
        join = KeyJoin(settings)
        self._fills, self._keys = join.fills, join.keys
        self._parents = Parents(servers.couch, [join], parent_cache(settings, run))
        # Whole top-level fields, since an update replaces an array with what it is given.
        self._fields = sorted({p.partition(".")[0] for p in (settings.key_name, *settings.fill)})
        self._may_rewrite = all(shape.may_rewrite for shape in shapes)
        # A block on every index is waited out. One on some, such as the old ones behind an
        # alias, must not hold up the others.
        blocked = {shape.name for shape in shapes if shape.is_read_only}
        self._read_only = blocked if len(blocked) < len(shapes) else set()
        self._unprobed = {shape.name for shape in shapes}
        self._known = frozenset(self._unprobed)
        query = marker_query(shapes, self._fills.rules)
        self._order = KeyOrder(self._search, settings.es_index, shapes, self._keys, query)
        self._tally = Tally()
        self._matches = 0

    async def run(self) -> Tally:
        """Waits while a server is away. After `StartOver` or `Stuck`, make a new pass."""
        at_once = self._settings.concurrency + 1
        if await overlap(self._pages(), self._fill_page, at_once, self._run):
            self._matches = self._tally.read
        self._show_progress()
        return self._tally

    async def _pages(self) -> AsyncGenerator[tuple[_Batch, int], None]:
        settings, order = self._settings, self._order
        pages = scan_in_parts(
            self._search, settings.es_index, self._shapes, order.queries, self._pagings()
        )
        async with aclosing(pages):
            async for page in pages:
                if page.is_first:  # a new start counts what is left anew
                    self._matches = order.matches or page.total
                    self._tally = Tally(filled=0 if self._preview else self._tally.filled)
                hits, unread = (page.hits, []) if page.has_source else ([], page.hits)
                marked = await self._receive(hits, self._tally)
                # Each of ours stands for one of every replica, if theirs are left out.
                self._tally.read += len(page.hits) * (
                    settings.share.total if order.is_narrowed else 1
                )
                self._show_progress()
                size = page.size if page.has_source else BYTES_IN_FLIGHT
                yield _Batch(marked, unread, self._tally), size

    def _pagings(self) -> list[Paging]:
        """The last fetches ids alone, so that a document too large for any page stops no other."""
        many = self._settings.batch_length(PAGE_HITS)
        some, few = max(many // 4, 1), max(many // 16, 1)
        whole = [Paging(True, many), Paging(True, some)] if self._may_rewrite else []
        parts = [Paging(self._fields, some if whole else many), Paging(self._fields, few)]
        return [*whole, *parts, Paging(False, few)]

    async def _receive(self, hits: Sequence[Hit], tally: Tally) -> list[_Marked]:
        marked: list[_Marked] = []

        async def sift(some: Sequence[Hit]) -> None:
            marked.extend(await self._marked(some))

        await in_halves(hits, sift, lambda hit: hit.id)
        tally.marked += len(marked)
        metrics.RECEIVED.inc(len(marked))
        return marked

    async def _marked(self, hits: Sequence[Hit]) -> list[_Marked]:
        """The query finds look-alikes and other replicas' documents too."""
        hits = [hit for hit in hits if self._fills.holds_marker(hit.source)]
        return [
            _Marked(hit, parent_id)
            for hit, parent_id in zip(hits, await parent_ids(self._keys, hits), strict=True)
            if self._keys.is_ours(parent_id if isinstance(parent_id, str) else hit.id)
            # The replica that its id names may not find a document whose key is a list.
            or (self._order.is_narrowed and isinstance(parent_id, SetAside))
        ]

    async def _fill_page(self, batch: _Batch) -> None:
        marked, unread, tally = batch
        stale: list[Hit] = []

        async def fill(some: Sequence[_Marked]) -> None:
            stale.extend(await self._write(await self._join(some, tally), tally))

        async def read_and_fill(hits: Sequence[Hit]) -> None:
            found = await self._receive(await self._search.get_again(hits, self._fields), tally)
            await in_halves(found, fill, lambda each: each.hit.id)

        async def fill_latest(hits: Sequence[Hit]) -> None:
            latest = await self._marked(await self._search.get_again(hits, self._fields))
            await fill(latest)
            tally.cleared += len(hits) - len(latest)
            _skip(tally, "unchanged", len(hits) - len(latest))

        await in_halves(marked, fill, lambda each: each.hit.id)
        await in_halves(unread, read_and_fill, lambda hit: hit.id)
        for _ in range(ROUNDS_AGAINST_A_WRITER):
            hits, stale = stale, []
            await in_halves(hits, fill_latest, lambda hit: hit.id)
        _skip(tally, "conflict", len(stale))
        self._show_progress()

    async def _join(self, marked: Sequence[_Marked], tally: Tally) -> list[Filled]:
        [parents] = await self._parents.of([{key for _, key in marked if isinstance(key, str)}])
        filled = []
        for hit, parent_id in marked:
            if hit.index_name in self._read_only:
                _skip(tally, "read_only")
            elif isinstance(parent_id, SetAside):
                reject(hit.id, parent_id.reason, parent_id.detail)
            elif parent_id is None or parent_id not in parents:
                _skip(tally, "orphan" if parent_id else "no_key")
            elif (source := self._fills.filled(hit.source, parents[parent_id])) is hit.source:
                _skip(tally, "no_value")
            else:
                is_done = None not in parents[parent_id] or not self._fills.holds_marker(source)
                filled.append(Filled(hit, source, is_done))
        return filled

    async def _write(self, filled: list[Filled], tally: Tally) -> list[Hit]:
        """Return the documents that changed after they were read."""
        if self._preview:
            self._preview.add(filled)
            tally.note(filled)
            tally.filled += len(filled)
            return []
        if filled:
            await self._confirm({each.hit.index_name for each in filled})
        written, stale = await self._bulk.write(
            [replace(each.hit, each.source, may_rewrite=self._may_rewrite) for each in filled]
        )
        tally.note([filled[position] for position in written])
        self._tally.filled += len(written)
        return [filled[position].hit for position in stale]

    async def _confirm(self, indices: set[str]) -> None:
        """A write would create a deleted index again, and in a new one versions count anew."""
        uuids = await self._search.uuids(self._settings.es_index)
        if indices - self._known or any(shape.uuid not in uuids for shape in self._shapes):
            raise StartOver(f"{self._settings.es_index} was deleted or replaced")
        for index in indices & self._unprobed:  # rights are granted by index
            await self._search.backend.call(partial(self._search.try_update, index))
            self._unprobed.discard(index)

    def _show_progress(self) -> None:
        MARKERS_REMAINING.set(self._tally.estimate_left(self._matches, self._settings.share.total))
        self._run.progress(self._tally.read, self._matches)


async def parent_ids(keys: Keys, hits: Sequence[Hit]) -> list[ParentId]:
    field = keys.field
    return await keys.parent_ids(
        [h.id if field == "_id" else key_at(h.source, keys.path) for h in hits]
    )


def _skip(tally: Tally, reason: str, count: int = 1) -> None:
    if count:
        tally.skipped[reason] += count
        metrics.SKIPPED.labels(reason).inc(count)
