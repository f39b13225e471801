"""`check`: the database, its three tables, and what waits on each host.

It goes through the same steps as `run`, up to the first write.
"""

import asyncio
import re
import time
from contextlib import aclosing
from itertools import islice

from headrace.cli.checks import Report
from headrace.runtime.lifecycle import Run
from headrace.sql.checks import CONNECTION_REMEDY, check_connection, check_table
from headrace.sql.database import Database
from headrace.sql.upkeep import Upkeep
from headrace_harvester.hosts.busy import BusyRoutes
from headrace_harvester.hosts.globs import matches_any
from headrace_harvester.hosts.sources import Host
from headrace_harvester.identity import backlog
from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.identity.departures import Departures
from headrace_harvester.identity.digests import Excerpts
from headrace_harvester.identity.history import History
from headrace_harvester.identity.names import log_name
from headrace_harvester.identity.position import Position
from headrace_harvester.parse.formats import Csv, Format
from headrace_harvester.polls.reading import require_records
from headrace_harvester.records.compression import (
    Undecodable,
    is_found_by_inflating,
    without_its_end,
)
from headrace_harvester.records.joining import unwrapped
from headrace_harvester.records.pieces import Cutter
from headrace_harvester.records.source import SourceFile, SourceFiles
from headrace_harvester.settings import HarvesterSettings
from headrace_harvester.sftp.files import ReadAhead
from headrace_harvester.sftp.links import link_to
from headrace_harvester.sftp.listing import Listed, Listing, list_files
from headrace_harvester.sftp.login import check_keys
from headrace_harvester.sftp.sftp import Changed, Missing, Sftp, Unreadable
from headrace_harvester.sink.audit import audit
from headrace_harvester.sink.claims import claim
from headrace_harvester.sink.stored import LedgerRow, Owner
from headrace_harvester.sink.tables import Tables

TRIED_FILES = 200  # of the newest, and as many again that are named like archives
INFLATED = 2**27  # bytes of a host's compressed files that are read to find damage
SHOWN = 5

_ARCHIVE = re.compile(r"\.(?:tar|tgz|zst|bz2|xz|lz4|zip|7z)\b")


async def check_all(settings: HarvesterSettings, run: Run, report: Report) -> None:
    check_keys(settings.our_hosts)
    async with Database(settings.db, run) as database:
        check = _Check(settings, run, report, database)
        if await check_connection(report, database):
            await check.tables()
            upkeep = Upkeep(database, settings.table, settings.record_format.columns, settings.keep)
            await upkeep.check(report)
        await asyncio.gather(*map(check.host, settings.our_hosts))


class _Check:
    def __init__(
        self, settings: HarvesterSettings, run: Run, report: Report, database: Database
    ) -> None:
        self._settings, self._report, self._database = settings, report, database
        self._tables = Tables(settings.table, settings.record_format, ages=bool(settings.keep))
        self._process = run.process
        self._named = settings.named_hosts(run.process.routes)
        self._rows: dict[str, list[LedgerRow]] = {}  # by host, if there is a ledger to read
        self._slots = asyncio.Semaphore(settings.max_hosts)

    async def tables(self) -> None:
        report, tables, ledger = self._report, self._tables, self._tables.ledger
        async with report.step("ledger", CONNECTION_REMEDY), self._database.session() as sql:
            await tables.survey(sql)
            claim(self._process, tables, self._settings.our_hosts)
            if await ledger.exists(sql):
                for host in self._settings.our_hosts:
                    self._rows[host.name] = await ledger.of_host(sql, host.name)
                if others := [each for each in await ledger.hosts(sql) if each not in self._named]:
                    names = ", ".join(others[:SHOWN])
                    report.warn("ledger", f"has files of hosts that are not in SOURCES: {names}")
        changes = ("SELECT", "INSERT", "DELETE")
        await check_table(report, self._database, tables.spec(tables.format), changes)
        for table in (tables.rejects.table, ledger.table):
            await check_table(report, self._database, table.spec, (*changes, "UPDATE"))

    async def host(self, host: Host) -> None:
        settings, subject = self._settings, host.backend
        catalog = Catalog(row.content for row in self._rows.get(host.name, ()))
        step = self._report.step(subject, "check SOURCES", deadline=None)
        async with self._slots, step:
            sftp = await link_to(host, settings.ssh_timeout, self._process).sftp()
            also, _ = Departures().folders_to_search(catalog, Listing(host.globs))
            listing = await list_files(
                sftp, host.globs, settings.exclude, also, included=host.included
            )
            await self._files(subject, sftp, History(catalog, listing, Excerpts()))
            self._globs(subject, listing)
            if host.name in self._rows:
                await self._ledger(Owner(host.name, sftp.host_key, self._tables.location), listing)

    async def _ledger(self, owner: Owner, listing: Listing) -> None:
        async with self._report.step("ledger", CONNECTION_REMEDY), self._database.session() as sql:
            rows = self._rows[owner.host]
            if finding := await audit(sql, self._tables, owner, rows, listing, self._named):
                self._report.fail("ledger", finding.message)

    async def _files(self, subject: str, sftp: Sftp, history: History) -> None:
        listing, age = history.listing, self._settings.ignore_older
        files = backlog.without_stale(backlog.unread(history), history.catalog, age, time.time())
        sizes = list(filter(None, backlog.bytes_behind(files, history)))
        self._report.ok(
            subject,
            f"{len(listing.files):,} files match; {len(sizes):,} wait, with {sum(sizes):,} bytes",
        )
        files = [file for file in files if history.may_hold_unread(file.path)]
        doubtful = [f for f in files if _ARCHIVE.search(f.path) or _refusal(f, history.catalog)]
        sources = SourceFiles(sftp, listing, ReadAhead(0, BusyRoutes()))
        advice = "check the path and the user's rights"
        problems = [f"cannot read {p} ({why}): {advice}" for p, why in listing.problems.items()]
        left = INFLATED
        for file in dict.fromkeys([*doubtful[-TRIED_FILES:], *files[-TRIED_FILES:]]):
            try:
                left -= await self._try(sources, file, history.catalog, left)
            except (Missing, Changed):
                pass  # it is being rotated
            except Unreadable as error:
                problems.append(f"cannot read {file.path} ({error}): {advice}")
            except Undecodable as error:
                problems.append(f"{file.path} {error}")
        for problem in problems[:SHOWN]:
            self._report.fail(subject, problem)
        if problems[SHOWN:]:
            self._report.fail(subject, f"and {len(problems) - SHOWN:,} more files")

    async def _try(self, sources: SourceFiles, listed: Listed, catalog: Catalog, most: int) -> int:
        """Raise what `run` would meet, or has met further on. Say how much was inflated."""
        if is_found_by_inflating(refusal := _refusal(listed, catalog)):
            raise Undecodable(refusal)
        async with aclosing(await sources.open(listed)) as file:
            require_loadable(self._settings, self._tables.format, file, catalog)
            if not file.codec or most <= 0:
                return 0
            inflated = 0
            async with aclosing(file.chunks(0)) as chunks:
                async for chunk in chunks:
                    if (inflated := inflated + len(chunk)) >= most:
                        break
        # A compressor may still be at work on a fresh file.
        if file.lacks_its_end and time.time() - file.modified > self._settings.quiet_period:
            raise Undecodable(without_its_end(file.codec))
        return inflated

    def _globs(self, subject: str, listing: Listing) -> None:
        globs = listing.included or listing.globs
        for glob in globs:
            if not any(matches_any([glob], path) for path in listing.files):
                self._report.warn(subject, f"no file matches /{'/'.join(glob)}")
        logs = {log_name(path) for path in listing.files}
        logs |= {"/" + "/".join(glob).rstrip("*.-_") for glob in globs}
        if live := sorted(logs & listing.beside.keys()):
            self._report.warn(
                subject,
                f"outside the glob, but of the same log: {', '.join(live[:SHOWN])}. Its records "
                "load only after a rotation: have the glob match it",
            )


def require_loadable(
    settings: HarvesterSettings, form: Format, file: SourceFile, catalog: Catalog
) -> None:
    """Raise `Undecodable` if `run` would refuse the file at its start."""
    splitter = settings.splitter(file.head, form)
    if splitter.unwrap:
        if isinstance(form, Csv) and form.needs_columns:
            cuts = Cutter(splitter.of_file, Position()).feed(file.head)[1]
            for cut in islice((each for each in unwrapped(splitter, cuts) if each.piece.data), 1):
                require_records(form, splitter, cut, file.path, catalog)
    elif form.has_header or splitter.opening(file.head):
        cutter, cuts = Cutter(splitter, Position()).feed(file.head)
        is_one_line = splitter.first_fault(file.head, None) is not None
        for cut in (cuts or cutter.finish(with_tail=is_one_line))[:1]:
            require_records(form, splitter, cut, file.path, catalog)


def _refusal(file: Listed, catalog: Catalog) -> str:
    """Why `run` refused the file, if it has not changed since."""
    seen = catalog.seen(file.path) if catalog.at(file.path) else None
    return seen.refusal if seen and (seen.size, seen.modified) == (file.size, file.modified) else ""
