"""Finds the client id that a route runs under, and with it its spool and its session."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from headrace.errors import Stop
from headrace.runtime.lifecycle import Run
from headrace.sql.database import Database
from headrace.sql.schema import Location, TableName
from headrace_writer.claim.claim import Claim
from headrace_writer.claim.keepers import BRIEFLY, Keepers, spellings
from headrace_writer.settings import WriterSettings
from headrace_writer.spool.file import is_in_use
from headrace_writer.spool.folder import Found, spools_in
from headrace_writer.spool.lock import LOCK_PATIENCE
from headrace_writer.spool.owner import Owner, read_owner


async def find_claim(settings: WriterSettings, run: Run, database: Database) -> Claim:
    """Changes nothing, and waits only briefly for the database. Raises `Stop` for a bad spool."""
    keepers, wanted = Keepers(settings, run, database), Owner.of(settings)
    if settings.client_id:
        found = await _left_by_lone_writer(settings, keepers)
    else:
        spools = await _open_to(settings, keepers)
        found = _spool_of_table(spools, wanted, [str(settings.table)])
        if spools and not (found and found.owner and _is_as_before(found.owner, wanted)):
            wanted = replace(wanted, location=await _locate_briefly(database, settings.table))
            names = spellings(settings)
            if wanted.location:
                names[2:] = [wanted.location.table]
            found = _spool_of_table(spools, wanted, names)
    client_id = found.client_id if found else settings.client_id or settings.spelling.client_id
    return Claim(settings, run, client_id, wanted, keepers)


async def _left_by_lone_writer(settings: WriterSettings, keepers: Keepers) -> Found | None:
    """The spool under the variable's own id, if it is this route's and the route has no other."""
    spools = {each.client_id: each for each in spools_in(settings.spool_folder)}
    if settings.client_id in spools or not (found := spools.get(settings.mqtt.client_id or "")):
        return None
    if not found.owner and is_in_use(found.path):
        await asyncio.sleep(LOCK_PATIENCE)  # a route that has just taken it is about to say so
        found = replace(found, owner=read_owner(found.path))
        if not found.owner and is_in_use(found.path):
            raise Stop(f"a writer still uses the spool {found.path}: stop it, to let a route go on")
    if await keepers.of(found) == [settings.route]:
        return found
    return None


async def _open_to(settings: WriterSettings, keepers: Keepers) -> list[Found]:
    """The spools that are not another route's. Among several, a note lets the database decide."""
    spools = []
    for found in spools_in(settings.spool_folder):
        routes = await keepers.of(found)
        if routes in ([], [settings.route]) or (found.owner and settings.route in routes):
            spools.append(found)
    return spools


def _spool_of_table(spools: Sequence[Found], wanted: Owner, names: Sequence[str]) -> Found | None:
    """`names` are the ways to write the table, best first."""
    owned = [(each, each.owner) for each in spools if each.owner and not each.owner.is_named]
    owned.sort(key=lambda pair: pair[1].broker != wanted.broker)
    choices = (
        *(
            each
            for each, owner in owned
            if owner.spelling == wanted.spelling or owner.has_table_of(wanted)
        ),
        *(each for name in names for each in spools if not each.owner and each.table == name),
        *(each for each, owner in owned if owner.may_be(wanted) and not is_in_use(each.path)),
    )
    return next(iter(choices), None)


def _is_as_before(owner: Owner, wanted: Owner) -> bool:
    return (owner.spelling, owner.broker) == (wanted.spelling, wanted.broker)


async def _locate_briefly(database: Database, table: TableName) -> Location | None:
    with suppress(Exception):  # the pipeline, or `check`, reports why the database is away
        async with asyncio.timeout(BRIEFLY), database.session() as session:
            return await session.locate(table)
    return None
