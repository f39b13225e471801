"""Brings up to date the children of parents that have changed, in turns between the changes.

A turn and a batch of changes never overlap. If they did, a child could be written from a value
that was read before a change, after the batch with that change had found the child right.
"""

import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from headrace.documents.paths import Document
from headrace.runtime.lifecycle import Run
from headrace_enricher.flow.batches import batches, overlap
from headrace_enricher.flow.errors import TooLarge
from headrace_enricher.rules.parents import Parents
from headrace_enricher.servers import Servers, parent_cache
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sync.claims import CLAIMS_AT_ONCE, Claim
from headrace_enricher.sync.mirror import Mirror

SHORTEST_TURN = 0.3
PARENTS_AT_ONCE = 2000
# A search may have 1,024 clauses, and a parent takes two for each join.
CLAUSES_AT_ONCE = 800
# Parents with more children than this between them are parted, so that few don't wait for many.
FEW = 2000
# Each checkpoint holds the waiting ids. Past this many characters, new changes wait instead.
MOST_WAITING = 100_000

_Page = tuple[list[Claim], int]


@dataclass(eq=False)
class _Group:
    """Parents whose children one search finds."""

    ids: Sequence[str]
    left: int = 0  # children; 0 also until they are counted
    pages: AsyncGenerator[_Page, None] | None = None  # once the search has begun


class Children:
    """The caller refreshes the index before `add`, stores `waiting` with each sequence, and ends
    with `aclose`. A turn raises what the mirror raises.
    """

    def __init__(
        self, settings: EnricherSettings, run: Run, servers: Servers, mirror: Mirror
    ) -> None:
        self._run, self._claims, self._joins = run, mirror.claims, mirror.projection.joins
        self._couch, self._at_once = servers.couch, settings.concurrency
        # A change waits for the batches under way, so under MAX_RATE they share a second's work.
        self._length = settings.batch_length(CLAIMS_AT_ONCE * self._at_once) // self._at_once or 1
        self.parents = mirror.parents(parent_cache(settings, run))
        self._groups: list[_Group] = []
        self._covered: Collection[str] = ()

    def __bool__(self) -> bool:
        return bool(self._groups)

    @property
    def waiting(self) -> list[str]:
        return list(dict.fromkeys(each for group in self._groups for each in group.ids))

    @property
    def is_full(self) -> bool:
        return sum(map(len, self.waiting)) > MOST_WAITING

    def add(self, couch_ids: Collection[str], covered: Collection[str] = ()) -> None:
        """`covered` are index ids that were made right since these documents changed."""
        self.parents.forget(couch_ids)
        self._covered = covered
        unbegun = {each for group in self._groups if not group.pages for each in group.ids}
        ids = [each for each in self._possible_parents(couch_ids) if each not in unbegun]
        self._groups[:0] = map(_Group, batches(ids, PARENTS_AT_ONCE))

    async def take_turn(
        self, mend: Callable[[Sequence[Claim]], Awaitable[None]], is_needed: Callable[[], bool]
    ) -> bool:
        """Work until none are left, or the turn `is_needed` for something else.

        False means that the drain cut it short: `waiting` is then not to be stored.
        """
        earliest_end = time.monotonic() + SHORTEST_TURN

        async def pages() -> AsyncGenerator[_Page, None]:
            while self._groups and not (time.monotonic() > earliest_end and is_needed()):
                claims, size = await self._step(min(self._groups, key=lambda group: group.left))
                if claims or self._run.stopping.is_set():
                    yield claims, size

        return await overlap(pages(), mend, self._at_once, self._run)

    async def states(self, ids: Sequence[str]) -> dict[str, str | None]:
        """For each link that these parents may have left in a child, the state that is right."""
        states: dict[str, str | None] = dict.fromkeys(self._links(ids))
        wanted = self._with_states(ids)
        # Without states each child is looked at, and the mirror names those that are too large.
        with suppress(TooLarge):
            inherited = await Parents(self._couch, self._joins).of(wanted)
            for join, some, found in zip(self._joins, wanted, inherited, strict=True):
                states |= {join.link(each): join.state(each, found.get(each)) for each in some}
        return states

    async def aclose(self) -> None:
        for group in self._groups:
            if group.pages:
                await group.pages.aclose()

    def _possible_parents(self, couch_ids: Iterable[str]) -> list[str]:
        return [each for each in couch_ids if any(join.may_name(each) for join in self._joins)]

    async def _step(self, group: _Group) -> _Page:
        """Count a group's children and part it, begin its search, or fetch its next page."""
        if group.pages:
            if page := await anext(group.pages, None):
                group.left = max(group.left - len(page[0]), 1)
                return [each for each in page[0] if each.index_id not in self._covered], page[1]
            self._groups.remove(group)
        elif group.left:
            group.pages = self._claims.found_by(await self._stale(group.ids), self._length)
        else:
            await self._count(group)
        return [], 0

    async def _count(self, group: _Group) -> None:
        ids, at = group.ids, self._groups.index(group)
        group.left = await self._claims.count(self._claims.marked(self._links(ids)))
        clauses = 2 * sum(map(len, self._with_states(ids)))
        if group.left > FEW and 0 < clauses <= CLAUSES_AT_ONCE:
            group.left = await self._claims.count(await self._stale(ids))  # which is often none
        if not group.left:
            del self._groups[at]
        elif len(ids) > 1 and (group.left > FEW or clauses > CLAUSES_AT_ONCE):
            self._groups[at : at + 1] = map(_Group, batches(ids, (len(ids) + 1) // 2))

    async def _stale(self, ids: Sequence[str]) -> Document:
        """A query for the children that may hold something other than these parents hand down."""
        return self._claims.marked_without(await self.states(ids))

    def _links(self, ids: Sequence[str]) -> list[str]:
        return [join.link(each) for join in self._joins for each in ids if join.may_name(each)]

    def _with_states(self, ids: Sequence[str]) -> list[list[str]]:
        """For each join, those of these parents whose state it may have left in a child."""
        return [[*filter(j.may_name, ids)] if j.leaves_states else [] for j in self._joins]
