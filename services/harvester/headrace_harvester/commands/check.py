"""`check`: the database, its three tables, and what waits on each host."""

import asyncio
import time

from headrace.cli.checks import Report
from headrace.runtime.lifecycle import Run
from headrace.sql.checks import CONNECTION_REMEDY, check_connection, check_table
from headrace.sql.database import Database
from headrace.sql.table import inspect
from headrace_harvester.hosts import backlog
from headrace_harvester.hosts.globs import family, matches_any
from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.settings import HarvesterSettings, Host
from headrace_harvester.sftp.listing import Listing, list_files
from headrace_harvester.sftp.login import check_keys
from headrace_harvester.sftp.sftp import Missing, Sftp, Unreadable, session
from headrace_harvester.sink.tables import Tables

TRIED_FILES = 200
SHOWN = 5


async def check_all(settings: HarvesterSettings, run: Run, report: Report) -> None:
    check_keys(settings.our_hosts)
    catalogs: dict[str, Catalog] = {}
    async with Database(settings.db, run) as database:
        if await check_connection(report, database):
            catalogs = await _check_tables(settings, report, database)
    slots = asyncio.Semaphore(settings.max_hosts)

    async def check_host(host: Host) -> None:
        step = report.step(f"sftp:{host.name}", "check SOURCES", deadline=None)
        async with slots, step, session(host, settings.ssh_timeout) as sftp:
            await _check_files(settings, report, host, sftp, catalogs.get(host.name, Catalog()))

    await asyncio.gather(*map(check_host, settings.our_hosts))


async def _check_tables(
    settings: HarvesterSettings, report: Report, database: Database
) -> dict[str, Catalog]:
    tables, catalogs = Tables(settings.table, settings.record_format), {}
    async with report.step("ledger", CONNECTION_REMEDY), database.session() as connection:
        await tables.survey(connection)
        for host in settings.our_hosts if await inspect(connection, tables.ledger.name) else ():
            entries = await tables.ledger.of_host(connection, host.name)
            catalogs[host.name] = Catalog(entry.content for entry in entries)
    changes = ("SELECT", "INSERT", "DELETE")
    await check_table(report, database, tables.spec(tables.format), changes)
    for table in (tables.rejects.table, tables.ledger.table):
        await check_table(report, database, table.spec, (*changes, "UPDATE"))
    return catalogs


async def _check_files(
    settings: HarvesterSettings, report: Report, host: Host, sftp: Sftp, catalog: Catalog
) -> None:
    subject = f"sftp:{host.name}"
    listing = await list_files(sftp, host.globs, settings.exclude)
    files = backlog.unread(listing.files.values(), catalog)
    files = backlog.without_stale(files, catalog, settings.ignore_older, time.time())
    sizes = list(filter(None, backlog.bytes_behind(files, catalog)))
    report.ok(
        subject,
        f"{len(listing.files):,} files match; {len(sizes):,} wait, with {sum(sizes):,} bytes",
    )
    for file in files[-TRIED_FILES:]:
        try:
            await (await sftp.open(file.raw_path)).close()
        except Unreadable as error:
            if not isinstance(error, Missing):
                listing.problems[file.path] = str(error)
    for path, problem in list(listing.problems.items())[:SHOWN]:
        report.fail(
            subject, f"cannot read {path} ({problem}): check the path and the user's rights"
        )
    for glob in host.globs:
        if not any(matches_any([glob], path) for path in listing.files):
            report.warn(subject, f"no file matches /{'/'.join(glob)}")
    if missed := _relatives_left_out(host, listing):
        report.warn(
            subject,
            f"outside the glob, but of the same log: {', '.join(missed[:SHOWN])}. Records can "
            f"be missed at a rotation: use a glob such as {family(missed[0])}*",
        )


def _relatives_left_out(host: Host, listing: Listing) -> list[str]:
    families = {family(path) for path in listing.files}
    families |= {"/" + "/".join(glob).rstrip("*.-_") for glob in host.globs}
    return sorted(
        path for path in listing.beside - listing.files.keys() if family(path) in families
    )
