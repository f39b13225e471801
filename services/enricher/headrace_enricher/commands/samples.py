"""What `check` learns from the data: whether the rules find work, and the mapping fits.

Each search ends at its answer, at the end of the data, or after `SEARCH_TIME`.
"""

import time
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing

from headrace.cli.checks import Report
from headrace.documents.paths import Document
from headrace.errors import SetAside, quote
from headrace_enricher.commands.database_pages import SEARCH_TIME, DatabasePages
from headrace_enricher.commands.fruitless import KEY_SETTINGS, Fruitless, unusable
from headrace_enricher.commands.join_sample import JoinSample
from headrace_enricher.couch.client import Couch
from headrace_enricher.flow.errors import TooLarge
from headrace_enricher.rules.fields import without
from headrace_enricher.rules.joins import KeyJoin
from headrace_enricher.rules.keys import Keys
from headrace_enricher.rules.parents import Parents
from headrace_enricher.search import Hit, Paging, Search, Shape, scan
from headrace_enricher.search.shape import EVERYTHING
from headrace_enricher.servers import Servers
from headrace_enricher.settings import STAMP, EnricherSettings
from headrace_enricher.sweep.one_pass import parent_ids
from headrace_enricher.sync.mapping import leaves
from headrace_enricher.sync.plans import plans
from headrace_enricher.sync.projection import Indexable, Projection

WHOLE_TYPES = ("long", "integer", "short", "byte", "unsigned_long")


async def keys_in_database(
    settings: EnricherSettings, couch: Couch, shapes: Sequence[Shape], report: Report
) -> None:
    projection, database = Projection(settings), DatabasePages(couch)
    joins, fruitless, is_indexed = JoinSample(settings), Fruitless(settings), False
    async with aclosing(database.read()) as pages:
        async for documents in pages:
            made = await plans(projection, couch, documents)
            joins.add(made)
            found = [plan.reading for plan in made if isinstance(plan.reading, Indexable)]
            if found and not is_indexed:
                first, is_indexed = found[0], True
                report.ok("keys", f"{quote(first.couch_id)} is indexed as {quote(first.index_id)}")
                sources = [plan.source for plan in made if plan.source]
                for shape in shapes:
                    _report_numbers(shape, sources, report, set())
                    _report_refused_fields(shape, sources, report)
            if not is_indexed:
                fruitless.add(documents, made)
            elif joins.is_complete:
                break
    if is_indexed:
        joins.report(report)
    else:
        fruitless.report(report, is_whole=database.is_whole)


async def keys_in_index(
    settings: EnricherSettings, servers: Servers, shapes: Sequence[Shape], report: Report
) -> None:
    """All documents count, since those that keep their markers may well be orphans."""
    couch, search, _ = servers
    keys, parents = Keys(settings), Parents(couch, [KeyJoin(settings)])
    has_parents = (await couch.info()).documents > 0
    read, keyed, orphans_only, fault = 0, "", True, ""
    pages = _index_pages(search, settings.es_index, shapes, [keys.field.partition(".")[0]])
    async with aclosing(pages):
        async for hits in pages:
            found = await parent_ids(keys, hits)
            ids = [each for each in found if isinstance(each, str)]
            read, fault = read + len(hits), fault or _first_fault(found)
            keyed = keyed or next(iter(ids), "")
            try:
                [inherited] = await parents.of([set(ids)])
            except TooLarge:
                return  # so there are parents
            orphans_only &= not inherited
            for parent_id, values in inherited.items():
                if any(value is not None for value in values):
                    report.ok("keys", f"the parent {quote(parent_id)} has a value to hand down")
                    return
            if keyed and not has_parents:
                report.warn(
                    "keys", f"{settings.couch_db} is empty, so there is nothing to fill yet"
                )
                return
    if not read:
        return
    if not keyed:
        nothing = f"no document read from {settings.es_index}"
        finding = f"{nothing} has a key{unusable(fault)}: {KEY_SETTINGS}"
    elif orphans_only:
        remedy = "check ENRICHER_KEY_TEMPLATE, ENRICHER_KEY_STRIP and ENRICHER_COUCH_DB"
        finding = f"no parent that was sought, such as {quote(keyed)}, exists: {remedy}"
    else:
        finding = "no parent that was read has a value to hand down: check `from` in ENRICHER_FILL"
    report.fail("keys", finding)


async def numbers_in_index(
    settings: EnricherSettings, search: Search, shapes: Sequence[Shape], report: Report
) -> None:
    """No query finds a number that its field has cut short, so `_source` is read."""
    for shape in shapes:
        fields = [
            path
            for path, field in shape.fields.items()
            if field["type"] in (*WHOLE_TYPES, "float", "double")
            # The other fields of a swept index are its loader's business.
            and (settings.mode == "sync" or path in settings.fill)
        ]
        if not fields:
            continue
        reported: set[str] = set()
        read = 0
        pages = _index_pages(search, shape.name, [shape], fields, SEARCH_TIME / len(shapes))
        async with aclosing(pages):
            async for hits in pages:
                _report_numbers(shape, [hit.source for hit in hits], report, reported)
                read += len(hits)
        if not reported:
            report.ok("mapping", f"{shape.name} keeps the numbers of the {read:,} documents read")


def _report_numbers(
    shape: Shape, sources: Iterable[Document], report: Report, reported: set[str]
) -> None:
    for source in sources:
        for path, value in leaves(source):
            kind = shape.fields.get(path, {}).get("type")
            if path in reported or type(value) not in (int, float):
                continue
            if kind in WHOLE_TYPES and value % 1:
                say, better = report.fail, "double"
            elif kind in ("float", "double") and type(value) is int and _is_rounded(value, kind):
                say, better = report.warn, "long" if kind == "double" else "double"
            else:
                continue
            reported.add(path)
            say(
                "mapping",
                f"{shape.name} maps {path} as {kind}, which cannot hold {quote(value)}, so ranges"
                f" and sums are wrong: fill a new index that maps it as {better}",
            )


def _report_refused_fields(shape: Shape, sources: Iterable[Document], report: Report) -> None:
    paths = {path for source in sources for path, _ in leaves(without(source, STAMP))}
    if refused := sorted(filter(shape.refuses_field, paths)):
        report.fail(
            "mapping",
            f"the strict mapping of {shape.name} lacks {', '.join(refused[:10])}, so documents"
            " would be rejected: map those fields, or leave them out of ENRICHER_FIELDS",
        )


def _is_rounded(whole: int, kind: str) -> bool:
    odd_part = abs(whole) // (whole & -whole) if whole else 0
    return odd_part.bit_length() > (53 if kind == "double" else 24)


def _first_fault(readings: Iterable[object]) -> str:
    return next((str(each) for each in readings if isinstance(each, SetAside)), "")


async def _index_pages(
    search: Search,
    name: str,
    shapes: Sequence[Shape],
    fields: Sequence[str],
    seconds: float = SEARCH_TIME,
) -> AsyncGenerator[list[Hit], None]:
    deadline = time.monotonic() + seconds
    pagings = [Paging(fields, 1000), Paging(fields, 20), Paging(False, 1000)]
    async with aclosing(scan(search, name, shapes, EVERYTHING, pagings)) as pages:
        async for page in pages:
            if not page.has_source or time.monotonic() > deadline:
                return
            yield page.hits
