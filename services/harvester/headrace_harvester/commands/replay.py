"""`replay`: rejects through today's settings, with the ledger kept in step."""

from collections.abc import Mapping, Sequence
from functools import partial

from headrace.errors import SetAside
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.sql import commands
from headrace.sql.database import Database
from headrace.sql.rejects import Reject
from headrace.sql.session import Session
from headrace.sql.table import inspect
from headrace_harvester.parse.again import Again, masked, parse_again
from headrace_harvester.parse.hours import Trail, is_held
from headrace_harvester.parse.order import Order
from headrace_harvester.records.streams import UNFINISHED
from headrace_harvester.settings import ReplaySettings
from headrace_harvester.sink.settling import file_of, recounted, store_again
from headrace_harvester.sink.stored import LedgerRow
from headrace_harvester.sink.tables import Tables


async def replay_rejects(
    settings: ReplaySettings, run: Run, reason: str | None, *, dry_run: bool
) -> None:
    others = settings.hosts_of_others(run.process.routes)
    tables = Tables(settings.table, settings.record_format, others)
    surveyed: list[LedgerRow] | None = None

    async def load(session: Session, rejects: Sequence[Reject]) -> dict[int, SetAside]:
        nonlocal surveyed
        await tables.open(session)
        again = _parse(settings, tables, rejects, surveyed or (), reason)
        if surveyed is None and any(is_held(each.detail) for each in again.faults.values()):
            surveyed = await _survey(settings, tables, session)
            again = _parse(settings, tables, rejects, surveyed, reason)
        faults = await store_again(tables, session, again)
        mended = [each for at, each in enumerate(rejects) if at not in faults]
        if mended and not dry_run:
            files = list({each.context["source_file"] for each in mended})
            entries = recounted(await tables.ledger.of_files(session, files), mended)
            # A running harvester finds that the ledger has moved on, and reads it again.
            await tables.ledger.write(session, _with_trails(entries, again.trails))
        return faults

    async def upgrade(session: Session) -> None:
        """Rejects from before UNWRAP was set lack its columns."""
        if await inspect(session, tables.rejects.name):
            await tables.ledger.exists(session)  # which stops at the tables of a later release
            await tables.rejects.table.open(session)

    async with Database(settings.db, run) as database:
        if settings.unwrap:
            await database.call(upgrade)
        if settings.record_mask and not dry_run:
            await _mask_stored(settings, run, database, tables)
        await commands.replay(run, database, tables.rejects, load, dry_run=dry_run, reason=reason)


async def _mask_stored(
    settings: ReplaySettings, run: Run, database: Database, tables: Tables
) -> None:
    """All of them, since those that stay rejects would otherwise keep what MASK matches."""
    splitter, rejects = settings.splitter(b""), tables.rejects

    async def mask_page(after: str, session: Session) -> tuple[str, int]:
        if await inspect(session, rejects.name) is None:
            return "", 0
        await rejects.table.open(session)
        await session.refresh(rejects.name)
        page = await rejects.page(session, after)
        changed = [new for old in page if (new := masked(splitter, old)) is not old]
        for each in changed:
            await rejects.rewrite(session, each, ["header"])
        return page[-1].id if page else "", len(changed)

    after, total = await database.call(partial(mask_page, ""))
    while after and not run.stopping.is_set():
        after, count = await database.call(partial(mask_page, after))
        total += count
    if total:
        log.info("masked the rejects that were stored without today's MASK", rejects=total)


def _parse(
    settings: ReplaySettings,
    tables: Tables,
    rejects: Sequence[Reject],
    entries: Sequence[LedgerRow],
    reason: str | None = None,
) -> Again:
    splitter, order = settings.splitter(b"", tables.format), Order(map(file_of, entries))
    zone, labels, form = settings.timezone, settings.labels, tables.dialect.text_form
    is_meant = reason == UNFINISHED
    return parse_again(splitter, zone, labels, rejects, order, form, takes_unfinished=is_meant)


async def _survey(settings: ReplaySettings, tables: Tables, session: Session) -> list[LedgerRow]:
    """The files with rejects in an hour that repeats, whose step back may be on any page."""
    trails: dict[str, Trail] = {}
    after = ""
    while page := await tables.rejects.page(session, after):
        whole = [each for each in page if each.is_whole]
        for file, trail in _parse(settings, tables, whole, ()).trails.items():
            trails[file] = trails.get(file, Trail()).joined(trail)
        after = page[-1].id
    entries = await tables.ledger.of_files(session, list(trails)) if trails else []
    return _with_trails(entries, trails)


def _with_trails(entries: Sequence[LedgerRow], trails: Mapping[str, Trail]) -> list[LedgerRow]:
    return [e._replace(trail=e.trail.joined(trails.get(e.content.id, Trail()))) for e in entries]
