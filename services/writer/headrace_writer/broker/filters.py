"""Brings the session's filters in line with MQTT_TOPICS."""

import asyncio
import time
from collections.abc import Callable, Sequence

from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace_writer import topics
from headrace_writer.broker.connection import Connection
from headrace_writer.broker.inbox import Inbox
from headrace_writer.messages import Publish
from headrace_writer.settings import WriterSettings

SAMPLE_INTERVAL = 0.1
SILENT_SAMPLES = 15
# Live traffic never falls silent. It is told from a backlog by being slower than we can take it,
# and by leaving the link free for most of this many pings.
CALM_SAMPLES = 100
CALM_RATE = 1000
LONGEST_DELAY = 30.0  # of a new filter, after which a second copy is better than none


class Filters:
    """For one connection.

    Some brokers keep a queue for each filter, and UNSUBSCRIBE throws it away. So a stale filter
    goes only after its backlog. Meanwhile a new one that overlaps it would bring second copies.
    """

    def __init__(
        self, settings: WriterSettings, run: Run, inbox: Inbox, connection: Connection
    ) -> None:
        self._run, self._inbox, self._connection = run, inbox, connection
        self._wanted = settings.mqtt.subscriptions
        self._stale = [each for each in inbox.subscriptions if each not in self._wanted]
        stale = list(map(topics.unshared, self._stale))
        self._is_stale = topics.matcher(stale)
        self._stale_messages = 0
        self._delayed = [
            each
            for each in self._wanted
            if not settings.knows_repeats
            and any(topics.overlap(topics.unshared(each), old) for old in stale)
        ]

    def observe(self, messages: Sequence[Publish]) -> None:
        if self._stale:
            self._stale_messages += sum(self._is_stale(each.topic) for each in messages)

    async def add_new(self) -> None:
        # Noted first: MQTT cannot list a session's filters, so a forgotten one stays for ever.
        await self._inbox.note_subscriptions(self._wanted + self._stale)
        await self._subscribe([each for each in self._wanted if each not in self._delayed])

    async def remove_stale(self, *, queue_is_safe: bool, is_busy: Callable[[], bool]) -> None:
        """Return when the session has the wanted filters, and no others that can be removed."""
        if not self._stale:
            return
        if not queue_is_safe:
            await self._wait_for_backlog(is_busy)
        await self._subscribe(self._delayed)
        refused = await self._connection.unsubscribe(self._stale)
        self._stale = list(refused)
        await self._inbox.note_subscriptions(self._wanted + self._stale)
        reasons = ", ".join(f"{each} ({why})" for each, why in refused.items())
        concern = (
            f"the broker refused to unsubscribe from {reasons}, so those messages still come: "
            "allow it there, and start the writer again"
        )
        self._run.set_concern("stale_session", concern if refused else None)

    async def _subscribe(self, filters: Sequence[str]) -> None:
        for each in await self._connection.subscribe(filters):
            log.warning("the broker grants QoS 0 only, so it keeps nothing for us", topic=each)

    async def _wait_for_backlog(self, is_busy: Callable[[], bool]) -> None:
        names = ", ".join(self._stale)
        log.info("taking the backlog of filters that are no longer wanted", topics=names)
        late_at = time.monotonic() + LONGEST_DELAY
        while not await self._has_caught_up(is_busy):
            if time.monotonic() > late_at:
                await self._subscribe(self._delayed)
                self._delayed = []
                self._run.set_concern(
                    "stale_session",
                    f"the backlog of {names} shows no end, and unsubscribing could lose it: "
                    "wait, or pause the devices that publish there for a few seconds",
                )

    async def _has_caught_up(self, is_busy: Callable[[], bool]) -> bool:
        started, first, silent, free = time.monotonic(), self._stale_messages, 0, 0
        for _ in range(CALM_SAMPLES):
            before = self._stale_messages
            await asyncio.sleep(SAMPLE_INTERVAL)
            last_message_at = self._connection.last_message_at
            await self._connection.ping()
            free += last_message_at == self._connection.last_message_at
            silent = silent + 1 if before == self._stale_messages and not is_busy() else 0
            if silent == SILENT_SAMPLES:
                return True
        rate = (self._stale_messages - first) / (time.monotonic() - started)
        return rate < CALM_RATE and free > CALM_SAMPLES / 2
