"""`verify`: CouchDB against the index -> the index against CouchDB -> report, and mend."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence

from headrace.cli.output import of_route
from headrace.errors import SetAside, Stop
from headrace.redaction import printable
from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace_enricher.couch import ranges
from headrace_enricher.couch.client import Couch
from headrace_enricher.flow.batches import overlap
from headrace_enricher.metrics import DELETED, reject
from headrace_enricher.search import Hit, Search, Shape
from headrace_enricher.search.shape import EVERYTHING
from headrace_enricher.servers import connect
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sync import concerns, target
from headrace_enricher.sync.checkpoint import require_known_format
from headrace_enricher.sync.claims import Claim, from_database
from headrace_enricher.sync.mirror import Mirror
from headrace_enricher.sync.preconditions import checkpoints_of

BUCKETS = 2**16


async def verify(settings: EnricherSettings, run: Run, *, repair: bool) -> None:
    """Print each difference. Raises `Stop` if any is left, or a server stays away."""
    async with connect(settings, run) as servers:
        couch, search, _ = servers
        await couch.info()
        shape = target.sole_index(settings, await search.shapes(settings.es_index))
        await search.refresh(shape.name)
        answered: list[Hit] = []
        if repair:
            await target.require_consent(settings, search, shape)
            answered = await _concerns_in_reach(settings, search, shape)
            await search.backend.call(lambda: search.try_update(shape.name))
            shape = await target.made_writable(settings, search, shape)
        mirror = Mirror(settings, servers, shape)
        findings = _Findings(mirror, repair)
        findings.documents = await walk(settings, run, couch, mirror, findings.examine)
        if run.stopping.is_set():
            return

        for hit in answered:
            await search.discard(hit)
        await search.refresh(shape.name)
        ours = await search.count(shape.name, from_database(shape, settings.couch_db))
        findings.conclude(unstamped=await search.count(shape.name, EVERYTHING) - ours)


async def walk(
    settings: EnricherSettings,
    run: Run,
    couch: Couch,
    mirror: Mirror,
    examine: Callable[[Sequence[Claim], str | None], Awaitable[None]],
) -> int:
    """Read both sides whole, unless the drain starts. Return how many documents CouchDB gave.

    `examine` gets the claims that look wrong, and the kind of difference if only one counts.
    """
    parents, balance, documents = mirror.parents(settings.parent_cache), Balance(), 0
    total = (await couch.info()).documents

    async def check_range(key_range: ranges.KeyRange) -> None:
        nonlocal documents
        async for page in mirror.claims.pages(key_range):
            if run.stopping.is_set():
                return
            documents += len(page.documents)
            claims, doubtful = await mirror.survey(page.documents, parents)
            balance.add((claim.index_id for claim in claims), 1)
            await examine(doubtful, None)
            run.progress(documents, total)

    async def weigh_stamped(index_ids: Sequence[str]) -> None:
        balance.add(index_ids, -1)

    async def check_stamped(claims: Sequence[Claim]) -> None:
        await examine(await mirror.claims.unfounded(balance.unmatched(claims)), "surplus")

    async with asyncio.TaskGroup() as tasks:
        for key_range in await ranges.split(couch, total, settings.concurrency):
            tasks.create_task(check_range(key_range))
    await overlap(mirror.claims.stamped_ids(), weigh_stamped, 1, run)
    if not balance.is_even:
        await overlap(mirror.claims.stamped(), check_stamped, settings.concurrency, run)
    return documents


async def _concerns_in_reach(settings: EnricherSettings, search: Search, shape: Shape) -> list[Hit]:
    """What `sync` has asked of a person, in the shares that this repair covers."""
    shares = {settings.share.number}
    for hit in await checkpoints_of(settings, search, shape):
        _, database, share = hit.id.rsplit(":", 2)
        if database == settings.couch_db and share.isdecimal():
            require_known_format(hit.source, f"{hit.id} in {hit.index_name}")
            if settings.share.total == 1:
                shares.add(int(share))
    found = [await concerns.load(settings, search, shape, share) for share in shares]
    return [hit for hit in found if hit]


class Balance:
    """The ids that CouchDB claims less those that the index holds, as sums of their hashes,
    which take a fixed room. Only an id whose sum is not zero can lack a source.
    """

    def __init__(self) -> None:
        self._sums = [0] * BUCKETS

    @property
    def is_even(self) -> bool:
        return not any(self._sums)

    def add(self, index_ids: Iterable[str], sign: int) -> None:
        for digest in map(hash, index_ids):
            self._sums[digest % BUCKETS] += sign * digest

    def unmatched(self, claims: Iterable[Claim]) -> list[Claim]:
        return [claim for claim in claims if self._sums[hash(claim.index_id) % BUCKETS]]


def _say(line: str) -> None:
    print(printable(of_route(line)))


class _Findings:
    def __init__(self, mirror: Mirror, repair: bool) -> None:
        self.documents = 0
        self._mirror = mirror
        self._repair = repair
        self._counts: Counter[str] = Counter()

    async def examine(self, claims: Sequence[Claim], only: str | None = None) -> None:
        """Read both sides afresh, so that a change since the first look is no finding."""

        parents = self._mirror.parents()

        async def examine(some: Sequence[Claim]) -> None:
            found = [d for d in await self._mirror.compare(some, parents) if only in (None, d.kind)]
            for kind, (index_id, couch_id), write, *_ in found:
                self._counts[kind] += 1
                source = "" if couch_id == index_id else f" (CouchDB id {couch_id})"
                _say(f"{kind:<7}  {index_id}{source}")
                if isinstance(write, SetAside) and not self._repair:  # no repair would mend it
                    reject(couch_id, write.reason, write.detail)
            if self._repair:
                written, stale = await self._mirror.write(found)
                # Look at what was written too: its source may have changed meanwhile, and a
                # running sync may have passed that change before our write arrived.
                await self._mirror.reconcile([*stale, *written])

        await self._mirror.claims.in_parts(claims, examine, lambda claim: claim.couch_id)

    def conclude(self, unstamped: int) -> None:
        counts = ", ".join(f"{self._counts[k]:,} {k}" for k in ("missing", "stale", "surplus"))
        _say(f"{self.documents:,} CouchDB documents read: {counts}")
        if unstamped:
            _say(f"{unstamped:,} documents in the index lack our stamp, and are never deleted")
        if self._repair:
            written, deleted = (sum(metrics.counts(c).values()) for c in (metrics.WRITTEN, DELETED))
            _say(f"{written + deleted:,} repaired: {written:,} written, {deleted:,} deleted")
        if rejected := metrics.counts(metrics.REJECTED):
            raise Stop(f"some documents cannot be indexed ({', '.join(rejected)}): see the log")
        if self._counts and not self._repair:
            raise Stop("the index differs from CouchDB: `verify --repair` mends it")
