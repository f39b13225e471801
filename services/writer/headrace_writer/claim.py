"""Which spool and session are this writer's, and what is amiss with them.

`check` and `run` both start with `find_claim`, so they cannot disagree.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from headrace.errors import Stop
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.sql.database import Database
from headrace.sql.schema import Location, TableName
from headrace_writer.concerns import SHOWN_FOR, Incident
from headrace_writer.settings import WriterSettings
from headrace_writer.spool import folder
from headrace_writer.spool.file import check_writable, emptied_mark, peek
from headrace_writer.spool.owner import ID_PREFIX, Owner, owner_path, read_owner, write_owner

LOCATE_DEADLINE = 3.0
LOOK_AGAIN = 5.0


async def find_claim(settings: WriterSettings, run: Run, database: Database) -> "Claim":
    """Changes nothing, and waits only briefly for the database. Raises `Stop` for a bad spool."""
    wanted, client_id = Owner.of(settings), settings.mqtt.client_id
    if not client_id:
        spools = folder.spools_in(settings.spool_folder)
        found = folder.choose(spools, wanted, [str(settings.table)])
        if spools and not (found and found.owner and _is_as_before(found.owner, wanted)):
            wanted = replace(wanted, location=await _locate_briefly(database, settings.table))
            found = folder.choose(spools, wanted, _spellings(settings.table, wanted))
        client_id = found.client_id if found else wanted.spelling.client_id
    return Claim(run, client_id, folder.spool_path(settings.spool_folder, client_id), wanted)


def _is_as_before(owner: Owner, wanted: Owner) -> bool:
    return (owner.spelling, owner.broker) == (wanted.spelling, wanted.broker)


async def _locate_briefly(database: Database, table: TableName) -> Location | None:
    with suppress(Exception):  # the pipeline, or `check`, reports why the database is away
        async with asyncio.timeout(LOCATE_DEADLINE), database.session() as session:
            return await session.locate(table)
    return None


def _spellings(table: TableName, wanted: Owner) -> list[str]:
    short = wanted.spelling.table
    full = [wanted.location.table] if wanted.location else [f"public.{short}", f"doc.{short}"]
    return [str(table), short, *full]


class Claim:
    def __init__(self, run: Run, client_id: str, path: Path, wanted: Owner) -> None:
        self.client_id, self.path = client_id, path
        self._run, self._wanted = run, wanted
        self._lost = Incident(run, "lost_state")
        check_writable(path)
        self.contents = peek(path)
        self._was_emptied = emptied_mark(path).exists()
        # Of a spool that is in use we cannot know.
        self._holds_messages = bool(self.contents.messages) if self.contents else path.exists()
        has_default_id = client_id == ID_PREFIX + wanted.spelling.table
        self.owner = read_owner(path) or replace(
            wanted, is_named=wanted.is_named and not has_default_id
        )

    @property
    def is_lost(self) -> bool:
        return time.time() - self.owner.lost_at < SHOWN_FOR

    @property
    def lost_spool(self) -> str:
        return (
            f"the broker had a session for {self.client_id}, but its spool was not in "
            f"{self.path.parent}. Messages that waited in the lost spool are not in the table: if "
            "you still have it, run `headrace-writer run --once` there, with this writer stopped. "
            "Keep WRITER_STATE_DIR on a lasting volume"
        )

    def orphans(self) -> list[folder.Orphan]:
        return list(folder.orphans(self.path.parent, self.path, self._wanted))

    def why_foreign(self, location: Location) -> str | None:
        """Why the spool must not be written to this table, if so.

        A spool that was empty at the start goes with its client id or address, as the user says.
        """
        owner, wanted = self.owner, replace(self._wanted, location=location)
        is_ours = owner.has_table_of(wanted)
        if is_ours is None:
            is_ours = owner.spelling.table == wanted.spelling.table and (
                wanted.is_named or owner.spelling.database == wanted.spelling.database
            )
        if is_ours or not (self._holds_messages or self._is_borrowed):
            return None
        whose = str(owner.spelling)
        if owner.spelling == wanted.spelling:
            whose += ", when another server or schema was there"
        return (
            f"the spool {self.path} holds messages for {whose}, so they are not written to "
            f"{location.table} here. To write them there, run `headrace-writer run --once` with "
            f"that WRITER_TABLE and WRITER_DB_URL. To write them here, delete "
            f"{owner_path(self.path)} and start again"
        )

    @property
    def _is_borrowed(self) -> bool:
        """It was chosen for its likeness, while the database could not be asked."""
        return not self._wanted.is_named and self.owner.spelling != self._wanted.spelling

    # The rest is for `run`, once it holds the spool's lock.

    def begin(self) -> None:
        self._note(replace(self.owner, is_drained=False, lost_at=0))

    def bind(self, location: Location) -> bool:
        """Say whether the spool may be written to this table."""
        if why := self.why_foreign(location):
            if self._is_borrowed:
                raise Stop(
                    f"the spool {self.path} turns out to be for {self.owner.spelling}. It was "
                    "kept: start this writer again, and it gets one of its own"
                )
            self._run.set_concern("foreign_state", why)
            return False
        wanted = replace(self._wanted, location=location)
        if self.owner.has_table_of(wanted) is False:
            log.warning("the session now fills another table", before=self.owner.spelling)
        self._note(
            replace(self.owner, spelling=wanted.spelling, topics=wanted.topics, location=location)
        )
        return True

    def note_connected(self, *, session_present: bool) -> None:
        before, now = self.owner.broker, self._wanted.broker
        if before != now and not session_present and self.contents and self.contents.subscriptions:
            Incident(self._run, "left_session").report(
                f"{now} has no session for {self.client_id}, and the spool was last used with "
                f"{before}. If that is another broker, it may hold messages: run "
                "`headrace-writer run --once` with that WRITER_MQTT_URL"
            )
        self._note(replace(self.owner, broker=now))

    def note_lost_spool(self) -> None:
        if not self._was_emptied:
            self._lost.report(self.lost_spool)
            self._note(replace(self.owner, lost_at=time.time()))

    def note_drained(self) -> None:
        self._note(replace(self.owner, is_drained=True))

    async def report_orphans(self) -> None:
        found = await asyncio.to_thread(self.orphans)
        urgent = [each.description for each in found if each.is_urgent]
        self._run.set_concern("orphaned_state", "; ".join(urgent) or None)
        for each in [] if urgent else found:
            log.warning(each.description)

    async def keep_reporting_orphans(self) -> None:
        """Until they are dealt with. A neighbour that stops later is not our concern."""
        while "orphaned_state" in self._run.concerns and await self._run.rest(LOOK_AGAIN):
            await self.report_orphans()

    def _note(self, owner: Owner) -> None:
        if owner != self.owner or not owner_path(self.path).exists():
            self.owner = owner
            try:
                write_owner(self.path, owner)
            except OSError as error:  # on a full disk, emptying the spool matters more
                log.warning("cannot note whose the spool is", why=error.strerror)
