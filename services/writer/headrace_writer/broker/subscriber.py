"""Stays subscribed while the spool has room, through outages, lost sessions and id clashes."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from headrace.errors import Stop, TryAgain, describe, leaves, quote
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.runtime.retries import Attempts
from headrace_writer import metrics
from headrace_writer.broker.client import HungUp, TakenOver
from headrace_writer.broker.connection import Connection
from headrace_writer.broker.packets import Group
from headrace_writer.settings import WriterSettings
from headrace_writer.spool.file import DiskTrouble
from headrace_writer.spool.queue import Spool

TICK = 0.25
QUIET = 2.0  # seconds without a message, after which `--once` has all that the broker held
# MQTT 3.1.1 gives no reason for a takeover. It shows as connections that end soon, again and again.
SHORT_LIFE = 15.0
SUSPICIOUS = 3
CLASH_PAUSE = 2.0


class Subscriber:
    """Hands each group of messages to `keep`, and acknowledges it once that has returned."""

    def __init__(
        self,
        settings: WriterSettings,
        run: Run,
        spool: Spool,
        keep: Callable[[Group], Awaitable[None]],
        max_time: float | None,
    ) -> None:
        self._settings, self._run, self._spool, self._keep = settings, run, spool, keep
        self._backend = run.backend("mqtt")
        self._closing_time = time.monotonic() + (math.inf if max_time is None else max_time)
        self._has_connected = False
        self._ran_dry = False
        self._short_lives = 0
        self._subscribed_at = math.inf
        self._disk_trouble: str | None = None
        self._in_hand: list[Group] = []  # QoS 0 that a full disk refused, and only we have

    async def listen(self) -> None:
        with self._backend.attempts() as attempts:
            while await self._wait_for_room():
                try:
                    await self._connect_and_receive(attempts)
                except Exception as group:
                    await self._recover(attempts, next(leaves(group)))
        await self._keep_what_is_in_hand()
        if lost := sum(len(group.messages) for group in self._in_hand):
            raise Stop(f"{lost:,} QoS 0 messages are lost: {self._disk_trouble}")
        if self._run.once and not self._run.stopping.is_set() and self._backend.problem:
            raise Stop(f"the time is up, and the broker is away: {self._backend.problem}")

    @property
    def _is_over(self) -> bool:
        is_late = time.monotonic() >= self._closing_time
        return self._run.stopping.is_set() or self._ran_dry or is_late

    async def _connect_and_receive(self, attempts: Attempts) -> None:
        connection = Connection(self._settings)
        if not await self._run.unless_stopped(connection.open()):
            return
        opened_at, self._subscribed_at = time.monotonic(), math.inf
        try:
            self._note_session(connection)
            # A resumed session sends its backlog at once, ahead of the answer to our subscription.
            async with asyncio.TaskGroup() as tasks:
                subscribing = tasks.create_task(self._subscribe(connection, attempts))
                await self._receive(connection)
                subscribing.cancel()
        finally:
            connection.close()
            if time.monotonic() - opened_at > SHORT_LIFE:
                self._short_lives = 0

    async def _receive(self, connection: Connection) -> None:
        while not (self._is_over or self._spool.is_full or self._disk_trouble):
            if group := await connection.receive(TICK):
                if await self._try_to_keep(group):
                    connection.acknowledge(group)
            elif connection.error:
                raise connection.error
            elif self._run.once:
                self._ran_dry = await self._has_run_dry(connection)
        await connection.leave()
        while group := await connection.receive(0):
            await self._try_to_keep(group)

    async def _try_to_keep(self, group: Group) -> bool:
        if not self._disk_trouble:
            try:
                await self._keep(group)
                return True
            except DiskTrouble as trouble:
                self._disk_trouble = str(trouble)
        self._in_hand.append(group.unrepeatable())
        return False

    async def _has_run_dry(self, connection: Connection) -> bool:
        last = connection.last_message_at
        if time.monotonic() - max(last, self._subscribed_at) < QUIET:
            return False
        await connection.ping()  # a stalled link is quiet too
        return not connection.error and connection.last_message_at == last

    def _note_session(self, connection: Connection) -> None:
        if self._has_connected:
            metrics.RECONNECTS.inc()
        self._has_connected = True
        if self._spool.subscriptions and not connection.session_present:
            metrics.SESSIONS_LOST.inc()
            log.warning("the broker lost our session, and any messages that it held for us")

    async def _subscribe(self, connection: Connection, attempts: Attempts) -> None:
        wanted = self._settings.mqtt.subscriptions
        stale = [each for each in self._spool.subscriptions if each not in wanted]
        try:
            # Noted first: MQTT cannot list a session's filters, so a forgotten one stays for ever.
            await self._spool.note_subscriptions(wanted + stale)
            for each in await connection.subscribe(wanted):
                log.warning("the broker grants QoS 0 only, so it keeps nothing for us", topic=each)
            if stale:
                await connection.unsubscribe(stale)
                await self._spool.note_subscriptions(wanted)
        except DiskTrouble as trouble:
            self._disk_trouble = str(trouble)
        except Exception as error:
            connection.close(error)
        else:
            self._subscribed_at = time.monotonic()
            attempts.succeeded()
            log.info("subscribed", topics=",".join(wanted), client_id=self._settings.client_id)

    async def _recover(self, attempts: Attempts, error: BaseException) -> None:
        assert isinstance(error, Exception)
        self._short_lives = self._short_lives + 1 if isinstance(error, HungUp) else 0
        if isinstance(error, TakenOver) or self._short_lives >= SUSPICIOUS:
            verb = "uses" if isinstance(error, TakenOver) else "may be using"
            clash = (
                f"{describe(error)}: another client {verb} the client id "
                f"{quote(self._settings.client_id)}. Give each its own WRITER_MQTT_CLIENT_ID"
            )
            log.error(clash)
            await attempts.failed(TryAgain(clash))
            await self._run.rest(CLASH_PAUSE)
        else:
            await attempts.failed(error)

    async def _wait_for_room(self) -> bool:
        """Say whether to connect. While we wait, the broker's session holds the messages."""
        if (self._spool.is_full or self._disk_trouble) and not self._is_over:
            problem = self._disk_trouble or "full: it has reached SPOOL_LIMIT"
            log.warning("the spool is full; disconnected until there is room", why=problem)
            self._run.set_problem("spool", problem)
            metrics.SPOOL_FULL.set(1)
            budget = self._backend.budget or math.inf
            give_up = time.monotonic() + budget
            while not await self._found_room():
                if self._is_over:
                    return False
                if not self._spool.messages and time.monotonic() > give_up:
                    raise Stop(f"gave up after {budget:g} s: {problem}")
                await self._run.rest(1.0 if self._disk_trouble else TICK)
            log.info("the spool has room again")
            self._run.set_problem("spool", None)
            metrics.SPOOL_FULL.set(0)
        return not self._is_over

    async def _found_room(self) -> bool:
        return await self._spool.has_room() and await self._keep_what_is_in_hand()

    async def _keep_what_is_in_hand(self) -> bool:
        groups, self._in_hand, self._disk_trouble = self._in_hand, [], None
        for group in groups:
            await self._try_to_keep(group)
        return not self._disk_trouble
