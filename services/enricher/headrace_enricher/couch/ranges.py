"""A database's ids as ranges of equal length, and the pages of one range."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from headrace.documents.paths import Document
from headrace_enricher.couch.client import NO_BODY, Couch, Rows
from headrace_enricher.couch.survey import between, stem, survey
from headrace_enricher.flow.errors import TooLarge
from headrace_enricher.metrics import reject

PAGE_BYTES = 2**20
MOST_ROWS = 2000
FIRST_ROWS = 100
SHORTEST_RANGE = 100
MOST_PROBES = 200
MOST_STEMS = 100

Choice = Callable[[Sequence[str]], Awaitable[Sequence[str]]]


class KeyRange(NamedTuple):
    start: str
    end: str | None  # exclusive


class Page(NamedTuple):
    documents: list[Document]
    rows: int
    rest: KeyRange | None


async def split(couch: Couch, documents: int, parts: int) -> list[KeyRange]:
    parts = max(1, min(parts, documents // SHORTEST_RANGE))
    length = documents // parts
    cuts = {await _id_near(couch, length * part, length // 50) for part in range(1, parts)}
    starts = sorted(cuts | {""})
    return [KeyRange(*pair) for pair in pairwise(starts)] + [KeyRange(starts[-1], None)]


async def _id_near(couch: Couch, position: int, tolerance: int) -> str:
    """Bisect on the offset that CouchDB reports. `skip` would read every row on the way.

    Both ends move to real ids, so a long common prefix or a gap costs one step.
    """
    low = (await couch.rows(None, limit=1)).ids
    high = (await couch.rows(None, limit=1, descending=True)).ids
    middle = ""
    for _ in range(MOST_PROBES):
        if not low or not high or low >= high:
            break
        middle = between(low[0], high[0])
        above = await couch.rows(middle, limit=1)
        if abs(above.offset - position) <= tolerance:
            break
        if above.offset < position:
            low = above.ids
        else:
            below = await couch.rows(middle, limit=2, descending=True)
            high = [each for each in below.ids if each < middle][:1]
    return middle


async def pages(
    couch: Couch, key_range: KeyRange, most_rows: int = MOST_ROWS, choose: Choice | None = None
) -> AsyncGenerator[Page, None]:
    """Each page's length follows from the size of the one before.

    With `choose`, a page has only the documents whose ids it picks. An id costs CouchDB a sixth of
    a body.
    """
    rest: KeyRange | None = key_range
    limit = min(couch.portion(FIRST_ROWS), most_rows)
    page_bytes, most_rows = couch.portion(PAGE_BYTES), min(couch.portion(MOST_ROWS), most_rows)
    while rest:
        try:
            rows = await _read(couch, rest, limit, choose)
        except TooLarge as error:
            if limit > 1:
                limit = max(limit // 8, 1)
                continue
            rows = await couch.rows(*rest, limit=1)
            for couch_id in rows.ids:
                reject(couch_id, error.reason, error.detail)
        rest = KeyRange(rows.ids[-1] + "\0", rest.end) if len(rows.ids) == limit else None
        yield Page(rows.documents, len(rows.ids), rest)
        limit = max(1, min(page_bytes * limit // rows.size, limit * 4, most_rows))


async def _read(couch: Couch, key_range: KeyRange, limit: int, choose: Choice | None) -> Rows:
    rows = await couch.rows(*key_range, limit=limit, documents=choose is None)
    if choose is None:
        return rows
    chosen = await choose(rows.ids)
    found = await couch.find(chosen)
    for couch_id in set(chosen) - found.documents.keys() - found.tombstones:
        if not couch_id.startswith("_"):
            reject(couch_id, "unreadable", NO_BODY)
    return rows._replace(documents=list(found.documents.values()), size=rows.size + found.size)


async def sample(couch: Couch, parts: int, rows: int) -> AsyncGenerator[list[Document], None]:
    """The first documents of each of so many ranges, as far as one reply holds them.

    Before those come a few for each way in which ids begin, since a rare type may be in no range.
    """
    probes = survey(couch, (await couch.info()).documents, 2 * parts)
    ids = sorted({each async for some in probes for each in some})
    if len(ids) > rows:
        yield await _of_each_stem(couch, ids)
    starts = ["", *ids[:: max(len(ids) // parts + 1, rows // 2)][1:]]
    for key_range in zip(starts, [*starts[1:], None], strict=True):
        limit = rows
        while limit:
            try:
                found = await couch.rows(*key_range, limit=limit, documents=True)
            except TooLarge:
                limit //= 8
            else:
                yield found.documents
                break


async def _of_each_stem(couch: Couch, ids: Sequence[str]) -> list[Document]:
    by_stem: defaultdict[str, list[str]] = defaultdict(list)
    for each in ids:
        by_stem[stem(each)].append(each)
    groups = [by_stem[each] for each in sorted(by_stem, key=len)[:MOST_STEMS]]
    for most in (10, 1):
        with suppress(TooLarge):
            found = await couch.documents(each for group in groups for each in group[:most])
            return list(found.values())
    return []
