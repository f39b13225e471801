"""Pages through all the documents that match a query."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple

from headrace.documents.paths import Document
from headrace.errors import SetAside, Stop, TryAgain, describe
from headrace_enricher.flow.errors import StartOver, TooLarge
from headrace_enricher.search.client import OPTIONAL_DEADLINE, Hit, Search, path_of, shard_problem
from headrace_enricher.search.shape import Shape
from headrace_enricher.search.transport import Reply

PAGE_HITS = 4000
LARGEST_WHOLE_PAGE = 3 * 2**20


class Paging(NamedTuple):
    """One way to fetch the matches."""

    source: bool | Sequence[str]  # whole documents, ids alone, or these fields
    hits: int


class Page(NamedTuple):
    hits: list[Hit]
    size: int
    total: int  # of its query
    is_first: bool  # also after a new start, which repeats documents
    has_source: bool


class _ShardMissed(TryAgain):
    """The scroll ran to its end without some shard's documents."""


def scan(
    search: Search,
    index: str,
    shapes: Sequence[Shape],
    query: Document,
    pagings: Sequence[Paging],
    shard: int | None = None,
) -> AsyncGenerator[Page, None]:
    async def just_one() -> AsyncGenerator[Document, None]:
        yield query

    return scan_in_parts(search, index, shapes, just_one, pagings, shard)


async def scan_in_parts(
    search: Search,
    index: str,
    shapes: Sequence[Shape],
    queries: Callable[[], AsyncGenerator[Document, None]],
    pagings: Sequence[Paging],
    shard: int | None = None,
) -> AsyncGenerator[Page, None]:
    """Yield each match in the indices behind a name at least once. It ends only when it has.

    A scroll cannot repeat a page, so after any failure it starts again. After a page that is
    too large, it does so with the next of the pagings.
    """
    most = min(shape.largest_page for shape in shapes)
    pagings = [Paging(source, min(search.portion(hits), most)) for source, hits in pagings]
    missed_a_shard = False
    with search.backend.attempts() as attempts:
        while True:
            scroll = _scroll_each(search, index, queries(), pagings[0], shard)
            try:
                async with aclosing(scroll):
                    async for page in scroll:
                        if not page.is_first and not missed_a_shard:
                            attempts.succeeded()
                        yield page
            except TooLarge as error:
                if not (pagings := pagings[1:]):
                    raise Stop(f"a page of the search of {index} is {error}") from None
            except TryAgain as error:
                missed_a_shard |= isinstance(error, _ShardMissed)
                await attempts.failed(error)
            else:
                attempts.succeeded()
                return


async def _scroll_each(
    search: Search,
    index: str,
    queries: AsyncGenerator[Document, None],
    paging: Paging,
    shard: int | None,
) -> AsyncGenerator[Page, None]:
    is_first, missed = True, None
    async with aclosing(queries):
        async for query in queries:
            try:
                async with aclosing(_scroll(search, index, query, paging, shard)) as pages:
                    async for page in pages:
                        yield page._replace(is_first=is_first)
                        is_first = False
            except _ShardMissed as error:  # the other shards need not wait
                missed = error
    if missed:
        raise missed


async def _scroll(
    search: Search, index: str, query: Document, paging: Paging, shard: int | None
) -> AsyncGenerator[Page, None]:
    request = {
        "query": query,
        "size": paging.hits,
        "sort": ["_doc"],
        "_source": paging.source,
        "seq_no_primary_term": True,
        "version": True,
    }
    target = f"{path_of(index)}/_search?scroll={search.keep_alive}"
    if shard is not None:
        target += f"&preference=_shards:{shard}"
    reply = await search.call("POST", target, request, accept=[404])
    if reply.status == 404:
        raise StartOver(f"the index {index} is gone")
    total, seen, problem = reply.body["hits"]["total"]["value"], 0, None
    try:
        while True:
            problem = problem or shard_problem(reply)  # go on: the other shards need not wait
            if paging.source is True and reply.size > search.portion(LARGEST_WHOLE_PAGE):
                reply.body["hits"].clear()  # or they are kept while the scroll is being closed
                raise TooLarge("too large to fetch whole")
            hits = [Hit.of(each, paging.source is True) for each in reply.body["hits"].pop("hits")]
            yield Page(hits, reply.size, total, is_first=not seen, has_source=bool(paging.source))
            seen += len(hits)
            if seen >= total or not hits:
                break
            reply = await _next_page(search, reply.body["_scroll_id"])
    finally:
        with suppress(Exception):  # it expires by itself
            async with asyncio.timeout(OPTIONAL_DEADLINE):
                await search.send(
                    "DELETE", "/_search/scroll", {"scroll_id": reply.body["_scroll_id"]}
                )
    if problem or seen < total:
        raise _ShardMissed(f"the search of {index} is incomplete: {problem or 'it ended early'}")


async def _next_page(search: Search, scroll_id: str) -> Reply:
    request = {"scroll": search.keep_alive, "scroll_id": scroll_id}
    try:
        reply = await search.send("POST", "/_search/scroll", request, accept=[404])
    except (Stop, SetAside):
        raise
    except Exception as error:
        raise TryAgain(f"a page of the search was lost: {describe(error)}") from None
    if reply.status == 404:
        raise TryAgain("the search expired between two pages")
    return reply
