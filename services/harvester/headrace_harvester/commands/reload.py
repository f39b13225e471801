"""`reload`: proves that the hosts still have the files, marks them in the ledger, and loads."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

import click

from headrace.cli import progress
from headrace.cli.output import of_route
from headrace.errors import Stop, quote
from headrace.redaction import printable
from headrace.runtime.lifecycle import Run
from headrace.sql.database import Database
from headrace.sql.session import Session
from headrace_harvester.commands.holdings import Holdings, find_holdings
from headrace_harvester.hosts.globs import parse_exclusion
from headrace_harvester.hosts.sources import Host
from headrace_harvester.settings import HarvesterSettings
from headrace_harvester.sftp.links import link_to
from headrace_harvester.sftp.login import HostAway, check_keys
from headrace_harvester.sink import reloading
from headrace_harvester.sink.claims import claim
from headrace_harvester.sink.ledger import Overtaken
from headrace_harvester.sink.stored import LedgerRow
from headrace_harvester.sink.tables import Tables

SHOWN = 10
QUICK_TRIES = 20  # at an entry to which a running harvester writes too

Load = Callable[[Sequence[Host]], Awaitable[None]]


async def reload_files(
    settings: HarvesterSettings, run: Run, glob: str, host_name: str | None, load: Load
) -> None:
    """`load` is `run --once` for some hosts. A `Stop` from before it has changed nothing."""
    routes = [each for each in run.process.covered if isinstance(each, HarvesterSettings)]
    if not any(_hosts(each, host_name) for each in routes):
        names = ", ".join(dict.fromkeys(name for each in routes for name in each.host_names))
        raise click.UsageError(f"SOURCES has no host {quote(host_name)}, only {names}")
    tables = Tables(settings.table, settings.record_format, ages=bool(settings.keep))
    unmatched: list[str] = run.process.shared(reload_files, list)  # routes
    async with Database(settings.db, run) as database:
        job = _Reload(settings, run, database, tables)
        found = await run.unless_stopped(job.prove(_hosts(settings, host_name), glob))
        for host, holdings in (found or {}).items():
            await job.mark(host, holdings.files)
    if found:
        with progress.reporting(run):
            await load([host for host in settings.hosts if host.name in found])
        if not (run.stopping.is_set() or run.concerns):
            async with Database(settings.db, run) as database:
                await _Reload(settings, run, database, tables).require_finished(found)
    elif found is not None:
        unmatched.append(settings.route)
        if len(unmatched) == len(routes):
            raise Stop(f"no file of SOURCES matches {quote(glob)}: `files` shows their paths")


def _hosts(settings: HarvesterSettings, name: str | None) -> list[Host]:
    """Also those of other shares, whose rows would otherwise be passed over in silence."""
    hosts = settings.hosts
    if name is None:
        return hosts
    named = [host for host in hosts if host.name == name.lower()]
    return named or [host for host in hosts if host.server.host == name.lower()]


class _Reload:
    def __init__(
        self, settings: HarvesterSettings, run: Run, database: Database, tables: Tables
    ) -> None:
        self._settings, self._run, self._database, self._tables = settings, run, database, tables
        self._slots = asyncio.Semaphore(settings.max_hosts)

    async def prove(self, hosts: Sequence[Host], glob: str) -> dict[str, Holdings]:
        """By host, for those with a file that matches. It raises `Stop` unless all can be read."""
        check_keys(hosts)
        await self._database.call(self._tables.survey)
        claim(self._run.process, self._tables, self._settings.our_hosts)
        results = await asyncio.gather(*(self._holdings(host, glob) for host in hosts))
        problems = [line for each in results for line in each.problems]
        if not any(each.files for each in results):
            problems += [line for each in results for line in each.departed]
        if problems:
            raise Stop("\n".join([*_some(problems), "nothing was deleted"]))
        if entries := [entry for each in results for entry in each.files]:
            await self._database.call(self._tables.open)
            await self._database.call(
                lambda session: reloading.require_deletable(self._tables, session, entries)
            )
        found = zip(hosts, results, strict=True)
        return {host.name: each for host, each in found if each.files or each.has_new}

    async def _holdings(self, host: Host, glob: str) -> Holdings:
        settings, form = self._settings, self._tables.format
        async with self._slots:
            entries = await self._database.call(partial(self._entries, host.name))
            try:
                sftp = await link_to(host, settings.ssh_timeout, self._run.process).sftp()
                return await find_holdings(
                    settings, form, host, sftp, entries, parse_exclusion(glob)
                )
            except HostAway as error:
                return Holdings(problems=[f"{error}. To leave a host out, name another in --host"])

    async def mark(self, host: str, files: Sequence[LedgerRow]) -> None:
        for entry in files:
            await self._database.call(partial(self._mark, entry))
            counts = f"{entry.rows:,} rows and {entry.rejects:,} rejects"
            line = of_route(f"{host}{entry.content.path}: replacing {counts}")
            click.echo(printable(line), err=True)

    async def _mark(self, proven: LedgerRow, session: Session) -> None:
        """A running harvester may have read on since. What that has stored is replaced too."""
        tables, file = self._tables, proven.content.id
        for _ in range(QUICK_TRIES):
            entry = await tables.ledger.at(session, proven.host, proven.content.slot)
            if entry is None or file not in (entry.content.id, *entry.former):
                raise Stop(f"{tables.ledger.name} no longer has {proven.content.path}")
            try:
                return await reloading.begin(tables, session, entry, self._settings.fingerprint)
            except Overtaken:
                continue
        raise Overtaken("another process keeps writing to the ledger, or it takes no writes")

    async def require_finished(self, found: Mapping[str, Holdings]) -> None:
        lines = []
        for host, holdings in found.items():
            slots = {each.content.slot for each in holdings.files}
            lines += [
                f"{host}{each.content.path} could be read only up to byte "
                f"{each.content.position.loaded:,}: the next `run` or `reload` goes on with it"
                for each in await self._database.call(partial(self._entries, host))
                if each.reload and each.content.slot in slots
            ]
        if lines:
            raise Stop("\n".join(_some(lines)))

    async def _entries(self, host: str, session: Session) -> list[LedgerRow]:
        ledger = self._tables.ledger
        return await ledger.of_host(session, host) if await ledger.exists(session) else []


def _some(lines: Sequence[str]) -> Sequence[str]:
    return [*lines[:SHOWN], f"and {len(lines) - SHOWN:,} more"] if lines[SHOWN:] else lines
