"""Stays subscribed while the spool has room, through outages, lost sessions and id clashes."""

import asyncio
import math
import time
from contextlib import ExitStack, closing

from headrace.errors import Stop, TryAgain, describe, leaves, quote
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.runtime.retries import Attempts
from headrace_writer import metrics
from headrace_writer.broker.client import HungUp, TakenOver
from headrace_writer.broker.connection import Connection, ask_for_terms
from headrace_writer.broker.filters import Filters
from headrace_writer.broker.inbox import Follower, Inbox, SessionKeeper
from headrace_writer.broker.intake import Intake
from headrace_writer.broker.listener import TICK, Listener
from headrace_writer.buffers import Buffers
from headrace_writer.messages import DiskTrouble
from headrace_writer.settings import WriterSettings

# MQTT 3.1.1 gives no reason for a takeover. It shows as connections that end soon, again and again.
SHORT_LIFE = 15.0
SUSPICIOUS = 3
CLASH_PAUSE = 2.0


class Subscriber:
    def __init__(
        self,
        settings: WriterSettings,
        run: Run,
        inbox: Inbox,
        keeper: SessionKeeper,
        max_time: float | None,
        follower: Follower | None = None,
    ) -> None:
        self._settings, self._run, self._inbox, self._keeper = settings, run, inbox, keeper
        self._intake = Intake(settings.mqtt, run, inbox, follower)
        self._backend = run.backend("mqtt")
        self._closing_time = time.monotonic() + (math.inf if max_time is None else max_time)
        self._has_connected = False
        self._has_asked_for_counter = False
        self._is_subscribed = False  # on this connection, or on the one that it took over from
        self._is_settled = False  # likewise, with nothing left to ask of the broker
        self._short_lives = 0
        self._ran_dry = False

    async def listen(self) -> None:
        """Fill the inbox until the drain starts or `--once` is done.

        It waits out a broker that is away and a spool that is full. It raises `Stop` if the
        broker's terms rule out our settings, or `--once` has used up its RETRY_BUDGET.
        """
        with self._backend.attempts() as attempts:
            while await self._wait_for_room():
                opened_at = time.monotonic()
                try:
                    await self._connect_and_receive(attempts)
                except Exception as group:
                    await self._recover(attempts, next(leaves(group)), opened_at)
        await self._intake.keep_what_is_in_hand()
        if lost := len(self._intake.in_hand):
            raise Stop(f"{lost:,} QoS 0 messages are lost: {self._intake.disk_trouble}")
        if self._run.once and not self._run.stopping.is_set() and self._backend.problem:
            raise Stop(f"the time is up, and the broker is away: {self._backend.problem}")

    def _is_over(self) -> bool:
        is_late = time.monotonic() >= self._closing_time
        return self._run.stopping.is_set() or self._ran_dry or is_late

    async def _connect_and_receive(self, attempts: Attempts) -> None:
        self._is_subscribed = self._is_settled = False
        connection = await self._run.unless_stopped(self._connect())
        while connection:
            with closing(connection):
                connection = await self._serve(connection, attempts)

    async def _connect(self) -> Connection:
        mqtt, client_id = self._settings.mqtt, self._keeper.client_id
        buffers = Buffers.for_one_of(self._run.process.at_once)
        with ExitStack() as unless_usable:
            connection = await Connection(self._settings, client_id, "resumed", buffers).open()
            unless_usable.callback(connection.close)
            terms = connection.terms
            if mqtt.version != "5" and not self._has_connected:
                terms = await ask_for_terms(self._settings, client_id)
            if obstacles := list(terms.obstacles(mqtt)):
                raise Stop("\n".join(obstacles))
            unless_usable.pop_all()
        return connection

    async def _serve(self, connection: Connection, attempts: Attempts) -> Connection | None:
        """Give the connection that took over, if the broker had passed messages over."""
        self._note_session(connection)
        await self._intake.start_connection(
            connection.publish, session_present=connection.session_present
        )
        filters = Filters(self._settings, self._run, self._inbox, connection)
        listener = Listener(connection, self._intake, filters, once=self._run.once)
        # A resumed session sends its backlog at once, ahead of the answer to our subscription.
        async with asyncio.TaskGroup() as tasks:
            subscribing = tasks.create_task(self._settle(connection, filters, listener, attempts))
            ending = await listener.listen(self._is_over)
            subscribing.cancel()
        self._ran_dry = ending == "ran_dry"
        try:
            if ending != "renew":
                await connection.leave()
                return None
            log.info("the broker passed messages over; connecting again to get them")
            await connection.make_way()
            successor = await self._run.unless_stopped(self._connect())
            await connection.wait_for_end()
            return successor
        finally:
            await listener.keep_the_rest()

    def _note_session(self, connection: Connection) -> None:
        if self._has_connected:
            metrics.RECONNECTS.inc()
        self._has_connected = True
        self._keeper.note_connected(session_present=connection.session_present)
        self._is_settled &= connection.session_present
        if self._inbox.subscriptions and not connection.session_present:
            metrics.SESSIONS_LOST.inc()
            log.warning("the broker lost our session, and any messages that it held for us")

    async def _settle(
        self, connection: Connection, filters: Filters, listener: Listener, attempts: Attempts
    ) -> None:
        try:
            if not self._is_settled:
                await self._subscribe(connection, filters, listener)
        except DiskTrouble as trouble:
            self._intake.disk_trouble = str(trouble)
        except Exception as error:
            connection.close(error)
        else:
            listener.subscribed_at, self._is_settled = time.monotonic(), True
            attempts.succeeded()

    async def _subscribe(
        self, connection: Connection, filters: Filters, listener: Listener
    ) -> None:
        numbering = self._intake.numbering
        is_a_stranger = connection.session_present and not self._inbox.subscriptions
        is_inherited = False
        try:
            await filters.add_new()
            self._is_subscribed = True
            # At a Mosquitto, each session of ours follows the counter. One that does not was made
            # by another program, and has lost no spool.
            is_unmarked = is_a_stranger and await connection.never_followed_drop_counter()
            is_inherited = await self._follow_drop_counter(connection) and is_unmarked
        finally:
            if is_inherited:
                log.warning("took over a session that another client had left under this id")
            elif is_a_stranger and self._inbox.subscriptions:
                self._keeper.note_lost_spool()
        is_safe = numbering.is_mosquitto or not connection.session_present
        await filters.remove_stale(queue_is_safe=is_safe, is_busy=lambda: listener.is_busy)
        topics = ",".join(self._settings.mqtt.subscriptions)
        log.info("subscribed", topics=topics, client_id=self._keeper.client_id)

    async def _follow_drop_counter(self, connection: Connection) -> bool:
        """A broker that has none is asked only once, since some hang up on a forbidden filter."""
        numbering = self._intake.numbering
        is_in_vain = self._has_asked_for_counter and not numbering.is_mosquitto
        if is_in_vain or self._intake.counter_is_data:
            return False
        self._has_asked_for_counter = True
        numbering.is_mosquitto = await connection.follow_drop_counter()
        self._has_asked_for_counter = not numbering.is_mosquitto
        return numbering.is_mosquitto

    async def _recover(self, attempts: Attempts, error: BaseException, opened_at: float) -> None:
        assert isinstance(error, Exception)
        if isinstance(error, HungUp) and not self._is_subscribed:
            error = TryAgain(
                f"{describe(error)} while we were subscribing: check that it allows each filter "
                "of MQTT_TOPICS, and that many"
            )
        is_short = isinstance(error, HungUp) and time.monotonic() - opened_at < SHORT_LIFE
        self._short_lives = self._short_lives + 1 if is_short else 0
        if isinstance(error, TakenOver) or self._short_lives >= SUSPICIOUS:
            verb = "uses" if isinstance(error, TakenOver) else "may be using"
            clash = (
                f"{describe(error)}: another client {verb} the client id "
                f"{quote(self._keeper.client_id)}. Give each its own WRITER_MQTT_CLIENT_ID"
            )
            log.error(clash)
            await attempts.failed(TryAgain(clash))
            await self._run.rest(CLASH_PAUSE)
        else:
            await attempts.failed(error)

    async def _wait_for_room(self) -> bool:
        """Say whether to connect. While we wait, the broker's session holds the messages."""
        intake = self._intake
        if intake.is_blocked and not self._is_over():
            problem = intake.disk_trouble or "full: it has reached SPOOL_LIMIT"
            log.warning("the spool is full; disconnected until there is room", why=problem)
            self._run.set_problem("spool", problem)
            metrics.SPOOL_FULL.set(1)
            budget = self._backend.budget or math.inf
            give_up = time.monotonic() + budget
            while not (await self._inbox.has_room() and await intake.keep_what_is_in_hand()):
                if self._is_over():
                    return False
                if not self._inbox.messages and time.monotonic() > give_up:
                    raise Stop(f"gave up after {budget:g} s: {problem}")
                await self._run.rest(1.0 if intake.disk_trouble else TICK)
            log.info("the spool has room again")
            self._run.set_problem("spool", None)
            metrics.SPOOL_FULL.set(0)
        return not self._is_over()
