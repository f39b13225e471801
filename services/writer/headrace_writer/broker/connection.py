"""One connection to the broker: messages come in groups, and a group is acknowledged at once."""

import asyncio
import math
import ssl
import time
from collections import deque
from collections.abc import Awaitable, Sequence
from typing import Any, Self, TypeVar

import aiomqtt
from paho.mqtt.subscribeoptions import SubscribeOptions

from headrace.errors import TryAgain, describe
from headrace.runtime import metrics
from headrace.runtime.retries import wait_for_event
from headrace_writer.broker.client import DEADLINE, Client, HungUp
from headrace_writer.broker.packets import DISCONNECT, PINGREQ, PINGRESP, Group, Splitter
from headrace_writer.settings import WriterSettings

Answer = TypeVar("Answer")

GROUP_BYTES = 2**20
WAITING_BYTES = 16 * 2**20  # beyond this we stop reading, since QoS 0 knows no window
MESSAGE_OVERHEAD = 200  # bytes of memory for a message, beside its topic and payload
# A payload up to this many times MAX_PAYLOAD is rejected whole, so that it can be replayed.
KEPT_WHOLE = 4
GOODBYE_DEADLINE = 3.0


class Connection:
    def __init__(self, settings: WriterSettings, *, probe_id: str | None = None) -> None:
        """With `probe_id`, the writer's own session is left alone and none is kept."""
        self._endpoint = settings.mqtt
        self._splitter = Splitter(
            has_properties=settings.mqtt.version == "5",
            longest_payload=settings.max_payload * KEPT_WHOLE,
        )
        self._client = Client(
            settings.mqtt,
            probe_id or settings.client_id,
            lasting=probe_id is None,
            on_data=self._take_in,
            on_end=self._ended,
        )
        self._group_bytes = min(GROUP_BYTES, settings.spool_limit // 8)
        self._waiting: deque[Group] = deque()
        self._waiting_bytes = 0
        self._fill = metrics.QUEUE_FILL.labels("incoming")
        self._changed = asyncio.Event()
        self._answered = asyncio.Event()
        self._deadline: asyncio.Timeout | None = None
        self._leaving = False
        self._keeps_messages = probe_id is None
        self.error: Exception | None = None
        self.last_message_at = time.monotonic()

    async def open(self) -> Self:
        try:
            await self._client.__aenter__()
        except BaseException as error:
            self.close()
            if isinstance(error, aiomqtt.MqttError | TryAgain):
                raise TryAgain(self._explain(error)) from None
            raise
        return self

    def close(self, why: Exception | None = None) -> None:
        self._client.end(why or TryAgain("the connection was closed"))

    @property
    def session_present(self) -> bool:
        return self._client.session_present

    async def subscribe(self, filters: Sequence[str]) -> list[str]:
        """Give the filters that the broker serves at QoS 0 only."""
        # Not QoS 2: it costs two more packets, and the spool makes its promise already.
        options: Any = 1
        if self._endpoint.version == "5":
            options = SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
        wanted = [(each, options) for each in filters]
        answers = await self._answer(self._client.subscribe(wanted, timeout=math.inf))
        granted = {each: getattr(a, "value", a) for each, a in zip(filters, answers, strict=True)}
        if refused := [each for each, code in granted.items() if code not in (0, 1, 2)]:
            raise TryAgain(
                f"the broker refused the subscription to {', '.join(refused)}: "
                "allow it there, or change MQTT_TOPICS"
            )
        return [each for each, code in granted.items() if code == 0]

    async def unsubscribe(self, filters: Sequence[str]) -> None:
        await self._answer(self._client.unsubscribe(list(filters), timeout=math.inf))

    async def ping(self) -> None:
        """Return when all that the broker sent before now has arrived."""
        self._answered.clear()
        self._client.send(PINGREQ)
        if not await wait_for_event(self._answered, DEADLINE):
            self.close(TryAgain("the broker does not answer"))

    async def receive(self, patience: float) -> Group | None:
        """What has arrived. It never waits for more, since the broker's window may be small."""
        if not self._waiting and not self.error:
            self._changed.clear()
            await wait_for_event(self._changed, patience)
        if not self._waiting:
            return None
        group = self._waiting.popleft()
        while self._waiting and group.size < self._group_bytes:
            more = self._waiting.popleft()
            group.messages += more.messages
            group.acks += more.acks
            group.size += more.size
        self._account(-_memory(group))
        return group

    def acknowledge(self, group: Group) -> None:
        if group.acks and not self._leaving:
            self._client.send(bytes(group.acks))

    async def leave(self) -> None:
        """Say goodbye, and keep the session. Of what is unread, only QoS 0 can still be received.

        The broker closes first: closing with unread data resets the link, and loses our last acks.
        """
        self._leaving = True
        unread, self._waiting = self._waiting, deque()
        self._account(-self._waiting_bytes)
        for group in unread:
            self._hold(group)
        self._client.send(DISCONNECT)
        give_up = time.monotonic() + GOODBYE_DEADLINE
        while not self.error and time.monotonic() < give_up:
            self._changed.clear()
            await wait_for_event(self._changed, give_up - time.monotonic())
        self.close()

    async def _answer(self, request: Awaitable[Answer]) -> Answer:
        """Time counts from the last bytes: a backlog comes first, however slow the link is."""
        try:
            async with asyncio.timeout(DEADLINE) as self._deadline:
                return await request
        finally:
            self._deadline = None

    def _take_in(self, data: bytes) -> None:
        if self._deadline and not self._deadline.expired() and data != PINGRESP:
            self._deadline.reschedule(asyncio.get_running_loop().time() + DEADLINE)
        group, others = self._splitter.feed(data)
        if group.messages and self._keeps_messages:
            self.last_message_at = time.monotonic()
            self._hold(group)
        for packet in others:
            self._client.hand_to_paho(packet)
            if packet == PINGRESP:
                self._answered.set()

    def _hold(self, group: Group) -> None:
        if self._leaving:
            group = group.unrepeatable()
        if group.messages:
            self._waiting.append(group)
            self._account(_memory(group))
            self._changed.set()

    def _account(self, change: int) -> None:
        self._waiting_bytes += change
        self._fill.set(self._waiting_bytes / WAITING_BYTES)
        self._client.set_reading(self._waiting_bytes < WAITING_BYTES)

    def _ended(self, why: Exception) -> None:
        self.error = why
        self._changed.set()
        self._answered.set()

    def _explain(self, error: Exception) -> str:
        if isinstance(error.__context__, ssl.SSLCertVerificationError):
            remedy = "give its CA in MQTT_TLS_CA, and use the name that it certifies"
        elif isinstance(error, aiomqtt.MqttCodeError):
            remedy = "check MQTT_USER, MQTT_PASSWORD, MQTT_CLIENT_ID and MQTT_VERSION"
        elif isinstance(error, HungUp) or "alert" in str(error):
            remedy = (
                "check the scheme in MQTT_URL, MQTT_VERSION, and whether it wants MQTT_TLS_CERT"
            )
        else:
            remedy = "check MQTT_URL, and that the broker is up"
        return f"cannot connect to {self._endpoint.address} ({describe(error)}): {remedy}"


def _memory(group: Group) -> int:
    return group.size + len(group.messages) * MESSAGE_OVERHEAD
