"""Follows Sparkplug's nodes as their messages enter the spool, and asks them for births."""

import time
from collections.abc import Sequence
from functools import partial

from headrace.errors import quote
from headrace.runtime.logs import log
from headrace.runtime.metrics import REJECTED, SKIPPED, start_at_zero
from headrace_writer import metrics
from headrace_writer.broker.inbox import Inbox, Send
from headrace_writer.messages import Publish, now
from headrace_writer.settings import WriterSettings
from headrace_writer.sparkplug import births, rebirths
from headrace_writer.sparkplug.addresses import command_topic
from headrace_writer.sparkplug.nodes import MOST_BYTES, Findings, Nodes
from headrace_writer.sparkplug.payloads import open_message
from headrace_writer.standings import Birth, SavedNodes

LOG_PAUSE = 10.0  # seconds; after an outage, every node has a gap
_REMEMBERED = 50_000  # aliases that were looked up


class EdgeNodes:
    def __init__(self, settings: WriterSettings, inbox: Inbox, saved: SavedNodes) -> None:
        self._nodes, self._inbox = Nodes(partial(open_message, settings), saved), inbox
        self._rebirths = rebirths.Rebirths() if settings.sparkplug_rebirth else None
        self._send: Send | None = None
        self._known: dict[str, set[int]] = {}  # by birth
        self._known_count = 0
        self._quiet_until = 0.0
        start_at_zero(REJECTED, metrics.SPARKPLUG_REASONS)
        start_at_zero(SKIPPED, metrics.SPARKPLUG_SKIPS)

    async def start_connection(self, send: Send, *, session_present: bool) -> None:
        """A lasting session holds each death for us. Without one, no birth is known to hold."""
        self._send = send
        self._nodes.note_absence()
        if not session_present:
            self._nodes.forget_all()
            await self.append([], [], b"")

    async def append(
        self, messages: Sequence[Publish], wanted: Sequence[Publish], receipt: bytes
    ) -> None:
        """As the inbox's own. `seq` also counts those of the messages that are not wanted."""
        found = self._nodes.follow(messages, now() // 1000)
        standings = found.standings
        if len(wanted) < len(messages):
            kept = set(map(id, wanted))
            standings = [s for m, s in zip(messages, standings, strict=True) if id(m) in kept]
        changes = self._nodes.changes()
        try:
            await self._inbox.append(wanted, receipt, standings, changes)
        except BaseException:
            self._nodes.roll_back()
            raise
        self._nodes.commit()
        self._report(found)
        self._ask_for_births(found, {each.topic for each in wanted})

    def _report(self, found: Findings) -> None:
        metrics.SPARKPLUG_GAPS.inc(len(found.gaps))
        if not (found.gaps or found.forgotten) or time.monotonic() < self._quiet_until:
            return
        self._quiet_until = time.monotonic() + LOG_PAUSE
        for node, why in found.gaps[:1]:
            log.warning(
                "messages of a Sparkplug node were missed, so its aliases wait for a birth",
                node=quote(node),
                why=why,
            )
        if found.forgotten:
            log.warning(
                f"the Sparkplug births take over {MOST_BYTES >> 20} MiB, so those of the quietest "
                "nodes were forgotten: divide the groups among routes",
                nodes=found.forgotten,
            )

    def _ask_for_births(self, found: Findings, wanted_topics: set[str]) -> None:
        if not (self._rebirths and self._send):
            return
        moment = time.monotonic()
        for topic, address, outline in found.data:
            if topic in wanted_topics and self._rebirths.may_ask(address.node, moment):
                birth = self._nodes.birth_for(address)
                if not birth or not self._declares(birth, outline.metrics.aliases):
                    self._rebirths.note_asked(address.node, moment)
                    self._send(command_topic(address.node), rebirths.command(now() // 1000))
                    metrics.SPARKPLUG_REBIRTHS.inc()

    def _declares(self, birth: Birth, aliases: Sequence[int]) -> bool:
        if self._known_count > _REMEMBERED:
            self._known, self._known_count = {}, 0
        for alias in set(aliases).difference(self._known.get(birth.id, ())):
            if not births.find(birth, "", alias):
                return False
            self._known.setdefault(birth.id, set()).add(alias)
            self._known_count += 1
        return True
