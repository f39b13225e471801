"""Receives on one connection, and acknowledges each group once the spool has it."""

import math
import time
from collections.abc import Callable
from typing import Literal

from headrace_writer.broker.connection import Connection
from headrace_writer.broker.filters import Filters
from headrace_writer.broker.intake import Intake
from headrace_writer.broker.packets import Group
from headrace_writer.messages import Publish

TICK = 0.25
QUIET = 2.0  # seconds without a message, after which `--once` has all that the broker held
RUN_PATIENCE = 1.0  # for the rest of a redelivery
LONGEST_RUN = 32 * 2**20  # bytes of a redelivery that are held back until it is certain
RENEW_AFTER = 2.0  # seconds from a gap in the ids, if the flow does not pause sooner
# The last messages of a burst may be dropped with none after them to show it. So we draw a packet
# id in the next pause, and for a mere trickle only now and then.
BURST = 500
DRAW_INTERVAL = 5.0

# We were told to stop or the spool is blocked; `--once` has it all; a new connection is needed.
Ending = Literal["stopped", "ran_dry", "renew"]


class Listener:
    def __init__(
        self, connection: Connection, intake: Intake, filters: Filters, *, once: bool
    ) -> None:
        self._connection, self._intake, self._filters = connection, intake, filters
        self._numbering, self._once = intake.numbering, once
        self._held = Group()  # while a redelivery is undecided
        self._news_at = time.monotonic()
        self._skipped_at = math.inf
        self._drawn_at = -math.inf
        self._since_drawn = 0
        self.subscribed_at = math.inf

    @property
    def is_busy(self) -> bool:
        return self._connection.has_waiting or bool(self._held.messages)

    async def listen(self, is_over: Callable[[], bool]) -> Ending:
        """Raises the connection's error if it breaks. The caller then leaves, or makes way."""
        try:
            while not (is_over() or self._intake.is_blocked):
                group = await self._connection.receive(TICK)
                # The broker drops what we are too slow for at QoS 0, and the spool can wait.
                is_behind = self._connection.has_waiting
                self._intake.inbox.set_burst(bool(is_behind and group and group.has_qos_0))
                if group:
                    await self._take(group)
                elif self._connection.error:
                    raise self._connection.error
                elif ending := await self._use_pause():
                    return ending
                if self._numbering.has_skipped and self._is_time_to_renew():
                    return "renew"
            return "stopped"
        finally:
            self._intake.inbox.set_burst(False)
            # The others come again, and a second look may then be certain.
            await self._intake.keep(self._held.unrepeatable().messages)

    async def keep_the_rest(self) -> None:
        """The QoS 0 messages that came while we were leaving."""
        while group := await self._connection.receive(0):
            await self._intake.keep(self._observe(group))

    def _observe(self, group: Group) -> list[Publish]:
        return self._intake.observe(group.messages, self._connection.drop_counter)

    async def _take(self, group: Group) -> None:
        if news := self._observe(group):
            self._news_at = time.monotonic()
            self._since_drawn += len(news)
            self._filters.observe(news)
        group.messages = news
        self._held.extend(group)
        if not self._intake.redeliveries.is_undecided or self._held.size > LONGEST_RUN:
            await self._release()

    async def _release(self) -> None:
        if self._intake.redeliveries.is_undecided:
            self._intake.redeliveries.give_up()
        group, self._held = self._held, Group()
        if await self._intake.keep(group.messages):
            self._connection.acknowledge(group)

    async def _use_pause(self) -> Ending | None:
        now = time.monotonic()
        if self._held.messages:
            if now - self._news_at > RUN_PATIENCE and await self._is_silent():
                await self._release()
        elif self._numbering.has_skipped:
            return "renew"
        elif self._is_due_to_draw(now):
            self._drawn_at, self._since_drawn = now, 0
            self._connection.draw_packet_id()
        elif now - max(self._news_at, self.subscribed_at) > QUIET:
            return await self._use_silence()
        return None

    async def _use_silence(self) -> Ending | None:
        numbering = self._numbering
        # Where no id can be drawn, only a new connection shows the end of a burst.
        is_unsure = numbering.has_ever_skipped and self._since_drawn >= BURST
        if not (self._once or numbering.missing or is_unsure) or not await self._is_silent():
            return None
        self._intake.drops.note_lost(numbering.observe_silence())
        if numbering.missing or is_unsure:
            return "renew"
        return "ran_dry" if self._once else None

    def _is_time_to_renew(self) -> bool:
        now = time.monotonic()
        self._skipped_at = min(self._skipped_at, now)
        is_due = now - self._news_at > TICK or now - self._skipped_at > RENEW_AFTER
        return is_due and not self._held.messages

    def _is_due_to_draw(self, now: float) -> bool:
        can_draw = self._numbering.is_mosquitto and not self._intake.counter_is_data
        is_urgent = self._once or self._since_drawn >= BURST
        is_due = is_urgent or now - self._drawn_at > DRAW_INTERVAL
        return can_draw and self._since_drawn > 0 and is_due

    async def _is_silent(self) -> bool:
        await self._connection.ping()  # a stalled link is quiet too
        return not self._connection.has_waiting
