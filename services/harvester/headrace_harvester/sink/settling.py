"""Turns rejects into rows, with the ledger kept in step: for `replay`, and for the repeated hour.

A record of that hour is committed as a reject, which can be undone, and becomes a row once later
records prove its time. The ledger says whether that is still to be tried, so a crash loses nothing.
"""

from collections.abc import Iterable, Mapping, Sequence

from headrace.errors import SetAside
from headrace.runtime import metrics
from headrace.sql.rejects import Reject
from headrace.sql.session import Session
from headrace.sql.storing import TakesNoRows
from headrace_harvester.parse.again import Again, parse_again
from headrace_harvester.parse.hours import Trail, is_held
from headrace_harvester.parse.order import File, Order
from headrace_harvester.settings import ParseSettings
from headrace_harvester.sink.ledger import ROW
from headrace_harvester.sink.provisional import reject_id
from headrace_harvester.sink.stored import LedgerRow
from headrace_harvester.sink.tables import Sink, Tables


async def settle(
    settings: ParseSettings, sink: Sink, stored: Mapping[int, LedgerRow]
) -> dict[int, LedgerRow]:
    """Load the held records of a host whose time is now proved, and give the entries that changed.

    Call it while none of the host's commits is under way. It raises what a commit raises, and
    then the ledger must be read again.
    """
    logs = {file_of(each).log for each in stored.values() if each.trail.has_news}
    if not logs:
        return {}
    entries = [each for each in stored.values() if each.trail != Trail()]
    entries = [each for each in entries if file_of(each).log in logs]
    order = Order(map(file_of, entries))
    entries = [await _load_held(settings, sink, each, order) for each in entries]
    # Only now: the news of one file may be what decides another.
    news = [each for each in entries if each.trail.has_news]
    async with sink.database.session() as session:
        followed = [each._replace(trail=Trail(each.trail.minutes)) for each in news]
        entries += await sink.tables.ledger.write(session, followed)
    metrics.REJECTED.labels("bad_timestamp").inc(sum(each.trail.held for each in news))
    return {each.content.slot: each for each in entries}


async def _load_held(
    settings: ParseSettings, sink: Sink, entry: LedgerRow, order: Order
) -> LedgerRow:
    tables, file = sink.tables, entry.content.id
    parsing = settings.splitter(b"", tables.format), settings.timezone, settings.labels
    after = file
    last = reject_id((file, entry.content.position.loaded - 1))
    while entry.rejects and after:
        async with sink.database.session() as session:
            await session.refresh(tables.rejects.name)
            page = await tables.rejects.page(session, after)
            ours = [each for each in page if each.id.startswith(file) and each.id <= last]
            after = ours[-1].id if ours and len(ours) == len(page) else ""
            if not (held := [each for each in ours if is_held(each.detail)]):
                continue
            again = await sink.workers.call(
                parse_again, *parsing, held, order, tables.dialect.text_form
            )
            try:
                faults = await store_again(tables, session, again)
            except TakesNoRows as error:  # they are safe where they are
                faults = again.faults | dict.fromkeys(again.kept, SetAside("refused", str(error)))
            for at, fault in faults.items():
                await tables.rejects.restate(session, held[at], fault)
            if mended := [each for at, each in enumerate(held) if at not in faults]:
                [entry] = await tables.ledger.write(session, recounted([entry], mended))
                await tables.rejects.remove(session, [each.id for each in mended])
        metrics.WRITTEN.inc(len(mended))
    return entry


def file_of(entry: LedgerRow) -> File:
    content = entry.content
    return File(content.id, entry.host, content.path, content.modified, entry.trail)


async def store_again(tables: Tables, session: Session, again: Again) -> dict[int, SetAside]:
    """Store the rows, and say why each of the other rejects gives none."""
    stored = await tables.rows.store(session, again.batch)
    return again.faults | {again.kept[at]: fault for at, fault in stored.refused.items()}


def recounted(entries: Iterable[LedgerRow], mended: Sequence[Reject]) -> list[LedgerRow]:
    """With these rejects as rows. That includes a provisional one, which may yet be replaced."""
    offsets: dict[str, set[int]] = {}
    for reject in mended:
        file, offset = reject.context["source_file"], reject.context["source_offset"]
        offsets.setdefault(file, set()).add(offset)
    return [
        entry._replace(
            rows=entry.rows + len(ours),
            rejects=max(entry.rejects - len(ours), 0),
            provisional={at: ROW if at in ours else what for at, what in entry.provisional.items()},
            trail=entry.trail._replace(held=max(entry.trail.held - len(ours), 0)),
        )
        for entry in entries
        if (ours := offsets.get(entry.content.id))
    ]
