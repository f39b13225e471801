"""From a group of messages to the spool, with what must be known across connections."""

from operator import attrgetter

from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace_writer import topics
from headrace_writer.broker.drops import DROP_COUNTER, Drops
from headrace_writer.broker.inbox import Follower, Inbox, Send
from headrace_writer.broker.numbering import Numbering
from headrace_writer.broker.redeliveries import Redeliveries, habit_in, receipt_for
from headrace_writer.messages import DiskTrouble, Publish
from headrace_writer.settings import BrokerEndpoint


class Intake:
    def __init__(
        self, endpoint: BrokerEndpoint, run: Run, inbox: Inbox, follower: Follower | None
    ) -> None:
        self.inbox, self._follower = inbox, follower
        self.numbering = Numbering(habit_in(inbox.receipts), is_version_5=endpoint.version == "5")
        self.drops = Drops(run)
        self.redeliveries = Redeliveries((), self.numbering)
        self.disk_trouble: str | None = None
        self.in_hand: list[Publish] = []  # QoS 0 that a full disk refused, and only we have
        self.counter_is_data = topics.matcher(endpoint.topics)(DROP_COUNTER)
        self._received = metrics.RECEIVED.labels()
        self._is_excluded = topics.matcher(endpoint.exclude) if endpoint.exclude else None

    @property
    def is_blocked(self) -> bool:
        return self.inbox.is_full or bool(self.disk_trouble)

    async def start_connection(self, send: Send, *, session_present: bool) -> None:
        self.numbering.start_connection(session_present=session_present)
        if self._follower:
            await self._follower.start_connection(send, session_present=session_present)
        if not session_present:
            await self.inbox.forget_receipts()
        self.redeliveries = Redeliveries(self.inbox.receipts, self.numbering)

    def observe(self, messages: list[Publish], counter: int | None) -> list[Publish]:
        """Call it once for each message, in order. Gives them without the broker's counter."""
        numbering = self.numbering
        numbering.is_mosquitto |= counter is not None
        self.drops.note_lost(numbering.observe([each.packet_id for each in messages]))
        if counter is not None and not self.counter_is_data:
            messages = [each for each in messages if each.topic != DROP_COUNTER]
        if not all(map(attrgetter("packet_id"), messages)):
            numbering.has_blind_spot = True
        if counter is not None and self.drops.is_news(counter):
            self.drops.note_counter(counter, may_be_ours=numbering.has_blind_spot)
            numbering.has_blind_spot = False
        self.redeliveries.observe(messages)
        return messages

    async def keep(self, messages: list[Publish]) -> bool:
        """Say whether the messages are safe, and so may be acknowledged."""
        news = wanted = self.redeliveries.without_repeats(messages)
        if self._is_excluded:
            wanted = [each for each in news if not self._is_excluded(each.topic)]
        if news and not self.disk_trouble:
            try:
                receipt = receipt_for(wanted, self.numbering.habit)
                if self._follower:
                    await self._follower.append(news, wanted, receipt)
                elif wanted:
                    await self.inbox.append(wanted, receipt)
            except DiskTrouble as trouble:
                self.disk_trouble = str(trouble)
        if self.disk_trouble:
            self.in_hand += [each for each in messages if not each.packet_id]
            return False
        self._received.inc(len(messages))
        if len(wanted) < len(messages):
            metrics.SKIPPED.labels("duplicate").inc(len(messages) - len(news))
            metrics.SKIPPED.labels("excluded").inc(len(news) - len(wanted))
        return True

    async def keep_what_is_in_hand(self) -> bool:
        messages, self.in_hand, self.disk_trouble = self.in_hand, [], None
        return await self.keep(messages)
