"""`rejects` and `replay`, as the writer and the harvester both have them."""

import functools
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

import click

from headrace.cli import progress
from headrace.cli.output import Style, of_route, print_records
from headrace.errors import SetAside, quote
from headrace.redaction import printable
from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.sql.database import Database
from headrace.sql.rejects import Reject, Rejects
from headrace.sql.session import Session
from headrace.sql.settings import DatabaseEndpoint
from headrace.sql.storing import TakesNoRows
from headrace.sql.table import inspect

SHOWN_PAYLOAD = 200

# Stores the rows of these rejects, and gives the positions of those that still fail.
Load = Callable[[Session, Sequence[Reject]], Awaitable[dict[int, SetAside]]]


async def show_rejects(
    endpoint: DatabaseEndpoint,
    run: Run,
    rejects: Rejects,
    limit: int,
    reason: str | None,
    style: Style | None,
) -> None:
    async def read(session: Session) -> tuple[dict[str, int], list[Sequence[object]]]:
        if await inspect(session, rejects.name) is None:
            return {}, []
        return await rejects.counts(session), await rejects.newest(session, limit, reason)

    async with Database(endpoint, run) as database:
        counts, newest = await database.call(read)
    if newest:
        names = ("rejected_at", "origin", "reason", "detail", "encoding", "payload")
        print_records(names, newest, style, widest=SHOWN_PAYLOAD)
    by_reason = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    total = of_route(f"{sum(counts.values()):,} rejects")
    click.echo(f"{total}: {by_reason}" if counts else total, err=True)


async def replay(
    run: Run,
    database: Database,
    rejects: Rejects,
    load: Load,
    *,
    dry_run: bool = False,
    reason: str | None = None,
) -> None:
    """Run each reject through `load`, and remove those that are now stored.

    In a dry run `load` gets a session that rehearses, and the rejects that would stay are listed.
    """

    async def count(session: Session) -> int:
        counts = await rejects.counts(session) if await inspect(session, rejects.name) else {}
        if reason and counts and reason not in counts:
            log.warning(f"no reject has the reason {quote(reason)}, only {', '.join(counts)}")
        return sum(number for name, number in counts.items() if reason in (None, name))

    async def replay_page(after: str, session: Session) -> tuple[list[Reject], Counter[str]]:
        with session.rehearsing(dry_run):
            return await load_page(session, await rejects.page(session, after, reason))

    async def load_page(session: Session, page: list[Reject]) -> tuple[list[Reject], Counter[str]]:
        whole = [each for each in page if each.is_whole]
        try:
            faults = await load(session, whole) if whole else {}
        except TakesNoRows as error:  # they are safe where they are, and later pages may load
            await session.start_over()  # or the next replay would double the rows stored so far
            log.warning("these rejects stay as they are", rejects=len(whole), why=error)
            return page, Counter(each.reason for each in page)
        if dry_run:
            for at, fault in sorted(faults.items()):
                line = f"{whole[at].origin}: would stay ({fault.reason}): {fault.detail}"
                click.echo(printable(of_route(line)), err=True)
        else:
            await rejects.remove(session, [e.id for at, e in enumerate(whole) if at not in faults])
            for at, fault in faults.items():
                await rejects.restate(session, whole[at], fault)
        staying = Counter(each.reason for each in page if not each.is_whole)
        return page, staying + Counter(fault.reason for fault in faults.values())

    with progress.reporting(run, "would be written" if dry_run else "written"):
        total, done, after = await database.call(count), 0, ""
        while total and not run.stopping.is_set():
            page, staying = await database.call(functools.partial(replay_page, after))
            if not page:
                break
            metrics.RECEIVED.inc(len(page))
            metrics.WRITTEN.inc(len(page) - staying.total())
            for why, number in staying.items():
                metrics.REJECTED.labels(why).inc(number)
            done, after = done + len(page), page[-1].id
            run.progress(done, total)
