"""One connection to the broker: messages come in groups, and a group is acknowledged at once."""

import asyncio
import secrets
import ssl
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from operator import attrgetter
from typing import Self

import aiomqtt
from paho.mqtt.reasoncodes import ReasonCode

from headrace.errors import TryAgain, describe
from headrace.runtime import metrics
from headrace.runtime.retries import wait_for_event
from headrace_writer.broker import packets
from headrace_writer.broker.client import DEADLINE, Answer, Client, HungUp, SessionKind
from headrace_writer.broker.drops import DROP_COUNTER
from headrace_writer.broker.packets import PINGREQ, PINGRESP, Group, Splitter
from headrace_writer.broker.terms import Terms, remedy_for_connack
from headrace_writer.buffers import UNSHARED, Buffers
from headrace_writer.settings import SuggestSettings, WriterSettings

GROUP_BYTES = 2**20
MESSAGE_OVERHEAD = 200  # bytes of memory for a message, beside its topic and payload
# A payload up to this many times MAX_PAYLOAD is rejected whole, so that it can be replayed.
KEPT_WHOLE = 4
GOODBYE_DEADLINE = 3.0
ASK_AGAIN = 0.25
NO_SUBSCRIPTION_EXISTED = 0x11


class Connection:
    def __init__(
        self,
        settings: WriterSettings | SuggestSettings,
        client_id: str,
        kind: SessionKind = "resumed",
        buffers: Buffers = UNSHARED,
    ) -> None:
        """A trial and a passing one leave the writer's own session alone, and take no messages."""
        self._takes_messages = kind in ("resumed", "sampling")
        if not self._takes_messages:
            client_id = f"{client_id}-check-{secrets.token_hex(2)}"
        self._endpoint, self._kind, self._buffers = settings.mqtt, kind, buffers
        self._splitter = Splitter(
            has_properties=settings.mqtt.version == "5",
            longest_payload=settings.max_payload * KEPT_WHOLE,
        )
        self._client = Client(
            settings.mqtt,
            client_id,
            kind=kind,
            read_size=buffers.socket_read,
            on_data=self._take_in,
            on_end=self._ended,
        )
        self._group_bytes = min(GROUP_BYTES, settings.spool_limit // 8)
        self._waiting: deque[Group] = deque()
        self._waiting_bytes = 0
        self._fill = metrics.QUEUE_FILL.labels("incoming")
        self._changed = asyncio.Event()
        self._pings: list[Answer] = []
        self._leaving = False
        self._end: Answer = asyncio.get_running_loop().create_future()
        self.error: Exception | None = None
        self.drop_counter: int | None = None  # the latest that the broker has sent
        self.last_message_at = self._last_data_at = time.monotonic()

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

    @property
    def terms(self) -> Terms:
        return self._client.terms

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    async def subscribe(self, filters: Sequence[str]) -> list[str]:
        """Give the filters that the broker serves at QoS 0 only."""
        # Not QoS 2: it costs two more packets, and the spool makes its promise already.
        codes = await self._ask_each(partial(self._client.send_subscribe, qos=1), filters)
        if refused := _refusals(codes):
            reasons = ", ".join(f"{each} ({why})" for each, why in refused.items())
            raise TryAgain(
                f"the broker refused the subscription to {reasons}: "
                "allow it there, or change MQTT_TOPICS"
            )
        return [each for each, code in codes.items() if code == 0]

    async def unsubscribe(self, filters: Sequence[str]) -> dict[str, str]:
        """Give the filters that the broker refuses to remove, with its reasons."""
        return _refusals(await self._ask_each(self._client.send_unsubscribe, filters))

    async def follow_drop_counter(self) -> bool:
        """Say whether the broker has one. At QoS 0, it takes no room in the session's queue."""
        follow = partial(self._client.send_subscribe, DROP_COUNTER, 0, replay_retained=True)
        code = await self._ask(follow)
        await self.ping()
        if self.drop_counter is None and code is not None and not code.is_failure:
            await self.unsubscribe([DROP_COUNTER])
        return self.drop_counter is not None

    async def never_followed_drop_counter(self) -> bool:
        """True if the broker says so of this session. Afterwards it is not followed."""
        answers: list[Answer] = []

        def send() -> Answer:
            answers.append(self._client.send_unsubscribe(DROP_COUNTER))
            return answers[-1]

        await self._ask(send)  # only the first answer counts: a second request finds none anyway
        return answers[0].done() and answers[0].result() == NO_SUBSCRIPTION_EXISTED

    def draw_packet_id(self) -> None:
        """Have the drop counter sent once at QoS 1. Its id shows a gap that no message follows."""
        for qos in (1, 0):
            self._client.send_subscribe(DROP_COUNTER, qos, replay_retained=qos == 1)

    def publish(self, topic: str, payload: bytes) -> None:
        """At QoS 0, and not retained. After the end, nothing is sent."""
        if not self._leaving:
            self._client.send_publish(topic, payload)

    async def ping(self) -> None:
        """Return when all that the broker sent before now has arrived."""
        await self._ask(self._send_ping)

    async def receive(self, patience: float) -> Group | None:
        """What has arrived. It never waits for more, since the broker's window may be small."""
        if not self._waiting and not self.error:
            self._changed.clear()
            await wait_for_event(self._changed, patience)
        if not self._waiting:
            return None
        group = self._waiting.popleft()
        while self._waiting and group.size < self._group_bytes:
            group.extend(self._waiting.popleft())
        self._account(-_memory(group))
        return group

    def acknowledge(self, group: Group) -> None:
        if group.acks and not self._leaving:
            self._client.send(bytes(group.acks))

    async def leave(self) -> None:
        """Say goodbye, and keep the session. Of what is unread, only QoS 0 can still be received.

        The broker closes first: closing with unread data resets the link, and loses our last acks.
        """
        self._stop_taking()
        self._client.send(packets.END_SESSION if self._kind == "trial" else packets.DISCONNECT)
        await self.wait_for_end()

    async def make_way(self) -> None:
        """As `leave`, but for a connection that takes over, so that the session is never offline.

        Returns once the broker has read our acknowledgements. A ping's answer may be dropped.
        """
        self._stop_taking()
        give_up, answer = time.monotonic() + DEADLINE, self._send_ping()
        while not (answer.done() or self.error) and time.monotonic() < give_up:
            await asyncio.wait([answer], timeout=ASK_AGAIN)
            if not answer.done():
                self._client.send(PINGREQ)

    async def wait_for_end(self) -> None:
        await asyncio.wait([self._end], timeout=GOODBYE_DEADLINE)
        self.close()

    def _stop_taking(self) -> None:
        self._leaving = True
        unread, self._waiting = self._waiting, deque()
        self._account(-self._waiting_bytes)
        for group in unread:
            self._hold(group)

    def _send_ping(self) -> Answer:
        self._pings.append(answer := asyncio.get_running_loop().create_future())
        self._client.send(PINGREQ)
        return answer

    async def _ask_each(
        self, send: Callable[[str], Answer], filters: Sequence[str]
    ) -> dict[str, ReasonCode | None]:
        return {each: await self._ask(partial(send, each)) for each in filters}

    async def _ask(self, send: Callable[[], Answer]) -> ReasonCode | None:
        """Time counts from the last bytes: a backlog comes first, however slow the link is.

        Mosquitto drops any packet that finds its socket's queue full. So if a backlog came and
        went without the answer, we ask again.
        """
        asked_at, answers = time.monotonic(), [send()]
        while not (done := [each for each in answers if each.done()]):
            silence = time.monotonic() - max(asked_at, self._last_data_at)
            if silence > DEADLINE:
                self.close(TryAgain("the broker does not answer"))
            if self.error:
                raise self.error
            if silence > ASK_AGAIN and self.last_message_at > asked_at:
                asked_at = time.monotonic()
                answers.append(send())
            first = asyncio.FIRST_COMPLETED
            await asyncio.wait([*answers, self._end], timeout=ASK_AGAIN, return_when=first)
        return done[0].result()

    def _take_in(self, data: bytes) -> None:
        if data != PINGRESP:
            self._last_data_at = time.monotonic()
        group, others = self._splitter.feed(data)
        if DROP_COUNTER in map(attrgetter("topic"), group.messages):
            *_, latest = (each.payload for each in group.messages if each.topic == DROP_COUNTER)
            if latest[:20].isdigit():
                self.drop_counter = int(latest[:20])
        if group.messages and self._takes_messages:
            self.last_message_at = time.monotonic()
            self._hold(group)
        for packet in others:
            self._client.hand_to_paho(packet)
            while packet == PINGRESP and self._pings:
                self._pings.pop().set_result(None)

    def _hold(self, group: Group) -> None:
        if self._leaving:
            group = group.unrepeatable()
        if group.messages:
            self._waiting.append(group)
            self._account(_memory(group))
            self._changed.set()

    def _account(self, change: int) -> None:
        self._waiting_bytes += change
        self._fill.set(self._waiting_bytes / self._buffers.incoming)
        self._client.set_reading(self._waiting_bytes < self._buffers.incoming)

    def _ended(self, why: Exception) -> None:
        self.error = why
        self._changed.set()
        self._end.set_result(None)

    def _explain(self, error: Exception) -> str:
        if isinstance(error.__context__, ssl.SSLCertVerificationError):
            remedy = "give its CA in MQTT_TLS_CA, and use the name that it certifies"
        elif isinstance(error, aiomqtt.MqttCodeError):
            remedy = remedy_for_connack(getattr(error.rc, "value", 0))
        elif isinstance(error, HungUp) or "alert" in str(error):
            remedy = (
                "check the scheme in MQTT_URL, MQTT_VERSION, and whether it wants MQTT_TLS_CERT"
            )
        else:
            remedy = "check MQTT_URL, and that the broker is up"
        return f"cannot connect to {self._endpoint.address} ({describe(error)}): {remedy}"


async def ask_for_terms(settings: WriterSettings, client_id: str) -> Terms:
    """What the broker would grant the writer, without touching its session.

    Under MQTT 3.1.1 a broker may accept `$share/…` as a plain filter, which matches nothing. So
    there we ask in MQTT 5 whether it shares at all, and take no answer for a yes.
    """
    is_version_5 = settings.mqtt.version == "5"
    if not is_version_5 and not settings.mqtt.share_group:
        return Terms()
    in_5 = settings.model_copy(update={"mqtt": settings.mqtt.model_copy(update={"version": "5"})})
    try:
        with closing(await Connection(in_5, client_id, "trial").open()) as trial:
            await trial.leave()
    except TryAgain:
        if is_version_5:
            raise
        return Terms()
    return trial.terms if is_version_5 else Terms(has_sharing=trial.terms.has_sharing)


def _refusals(codes: dict[str, ReasonCode | None]) -> dict[str, str]:
    return {each: str(c) for each, c in codes.items() if c is not None and c.is_failure}


def _memory(group: Group) -> int:
    return group.size + len(group.messages) * MESSAGE_OVERHEAD
