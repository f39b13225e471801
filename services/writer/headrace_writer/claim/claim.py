"""A route's hold on one spool and its session, and the note beside the spool that says so."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from headrace.errors import Stop, quote
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.sql.commits import Commit
from headrace.sql.schema import Location
from headrace_writer.claim.keepers import Keepers
from headrace_writer.claim.orphans import Orphan, find_orphans
from headrace_writer.concerns import SHOWN_FOR, Incident
from headrace_writer.settings import WriterSettings
from headrace_writer.spelling import ID_PREFIX
from headrace_writer.spool.file import check_writable, emptied_mark, peek
from headrace_writer.spool.folder import spool_path
from headrace_writer.spool.owner import Owner, owner_path, read_owner, write_owner

LOOK_AGAIN = 5.0


class Claim:
    def __init__(
        self, settings: WriterSettings, run: Run, client_id: str, wanted: Owner, keepers: Keepers
    ) -> None:
        self.client_id = client_id
        self.path = path = spool_path(settings.spool_folder, client_id)
        self._settings, self._run, self._wanted, self._keepers = settings, run, wanted, keepers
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
        self._has_moved = self.owner.spelling != wanted.spelling
        self.share_group = self._group_for(self.contents.subscriptions if self.contents else [])

    def _group_for(self, subscriptions: Sequence[str]) -> str | None:
        """A lone writer's session stays in its group, where its queue and its replicas are."""
        lone = self._settings.mqtt.share_group
        has_joined = any(each.startswith(f"$share/{lone}/") for each in subscriptions)
        return lone if has_joined or self.owner.share_group == lone else self._settings.share_group

    @property
    def group_warning(self) -> str | None:
        if self.share_group == self._settings.share_group:
            return None
        return (
            f"this route keeps the share group {quote(self.share_group)} of the spool that it took "
            f"over. A replica with a new spool would join {quote(self._settings.share_group)}, and "
            "get each message too: set mqtt_share_group in the route to the group that it keeps"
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

    async def orphans(self) -> list[Orphan]:
        return await find_orphans(self.path, self._run, self._keepers)

    def commits_to_expect(self, noted: Sequence[Commit], location: Location) -> list[Commit]:
        """Those that this server should have. It need not if a person chose another cluster."""
        return [e for e in noted if not self._has_moved or e.history.cluster == location.server]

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

    @asynccontextmanager
    async def held(self, subscriptions: Sequence[str]) -> AsyncIterator[WriterSettings]:
        """Report orphans meanwhile. Gives the settings with the group that the session is in."""
        self.share_group = group = self._group_for(subscriptions)
        if warning := self.group_warning:
            log.warning(warning)
        in_use = replace(self.owner, is_drained=False, lost_at=0)
        self._note(replace(in_use, route=self._run.route, share_group=group))
        await self._report_orphans()
        watch = asyncio.create_task(self._keep_reporting_orphans())
        try:
            mqtt = self._settings.mqtt.model_copy(update={"share_group": group})
            yield self._settings.model_copy(update={"mqtt": mqtt})
        finally:
            watch.cancel()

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

    async def _report_orphans(self) -> None:
        found = await self.orphans()
        urgent = [each.description for each in found if each.is_urgent]
        self._run.set_concern("orphaned_state", "; ".join(urgent) or None)
        for each in [] if urgent else found:
            log.warning(each.description)

    async def _keep_reporting_orphans(self) -> None:
        """Until they are dealt with. A neighbour that stops later is not our concern."""
        while "orphaned_state" in self._run.concerns and await self._run.rest(LOOK_AGAIN):
            await self._report_orphans()

    def _note(self, owner: Owner) -> None:
        if owner != self.owner or not owner_path(self.path).exists():
            self.owner = owner
            try:
                write_owner(self.path, owner)
            except OSError as error:  # on a full disk, emptying the spool matters more
                log.warning("cannot note whose the spool is", why=error.strerror)
