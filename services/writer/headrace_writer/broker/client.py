"""aiomqtt's client, with the incoming stream and the acknowledgements in our hands.

Left alone it acknowledges on arrival, which loses messages in a crash, and decodes a packet at a
time. All use of its and paho's private parts is in this module.
"""

import asyncio
import io
import socket
import ssl
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal
from urllib.parse import quote

import aiomqtt
from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from headrace.errors import TryAgain, describe
from headrace_writer.broker.frames import Unframer
from headrace_writer.broker.terms import NEVER_EXPIRES, Terms
from headrace_writer.settings import BrokerEndpoint

KEEP_ALIVE = 30
DEADLINE = 20.0
RECORD_ROOM = 17 * 1024  # more than a TLS record, so none is left half read where epoll is blind
# Unacknowledged messages that the broker may send. Memory is bounded by not reading, not by this.
WINDOW = 20_000
SESSION_TAKEN_OVER = 0x8E

_IN_A_QUERY = "%&=+/?:@,;$!*'()"
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)

# The writer's own session; one that asks for the same terms and is then ended; two that just end.
SessionKind = Literal["resumed", "trial", "passing", "sampling"]
Answer = asyncio.Future[ReasonCode | None]  # an UNSUBACK of MQTT 3.1.1 has no code


class HungUp(TryAgain):
    """The broker closed the connection, and gave no reason."""


class TakenOver(TryAgain):
    """Another client connected under our id."""


class Client(aiomqtt.Client):
    """For one connection. `on_data` gets the stream, and `on_end` why it ended."""

    def __init__(
        self,
        endpoint: BrokerEndpoint,
        client_id: str,
        *,
        kind: SessionKind,
        read_size: int,
        on_data: Callable[[bytes], None],
        on_end: Callable[[Exception], None],
    ) -> None:
        address, (user, password) = endpoint.address, endpoint.credentials
        over_websockets = address.scheme.startswith("ws")
        # As it was given, since it may be signed.
        query = address.query_as_given and "?" + quote(address.query_as_given, safe=_IN_A_QUERY)
        super().__init__(
            address.host,
            address.port,
            username=user,
            password=password,
            identifier=client_id,
            keepalive=KEEP_ALIVE,
            timeout=DEADLINE,
            transport="websockets" if over_websockets else "tcp",
            websocket_path=(address.path or "/mqtt") + query,
            tls_context=endpoint.tls_context() if address.scheme in ("mqtts", "wss") else None,
            **_session_options(endpoint.version, kind),
        )
        self._read_size = read_size
        self.session_present = False
        self.terms = Terms()
        self._is_version_5 = endpoint.version == "5"
        self._answers: dict[int | None, Answer] = {}
        self._on_data, self._on_end = on_data, on_end
        self._is_tls = address.scheme in ("mqtts", "wss")
        self._unframer = Unframer() if over_websockets else None
        self._socket: socket.socket | None = None
        self._ended = False
        self._is_reading = False

    def send(self, packets: bytes) -> None:
        """In one write, now. After the end nothing is sent: packet ids belong to a connection."""
        if self._socket:
            self._client._registered_write = True  # or paho would wake the loop to write it again
            self._client._packet_queue(paho.PUBACK, packets, 0, 0)
            self._write()
        # Mosquitto holds back all but a window's first message until TCP has confirmed that one,
        # and after a write Linux delays the confirmation. Each window would then cost two syncs.
        if self._socket and sys.platform == "linux":
            with suppress(OSError):
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def send_publish(self, topic: str, payload: bytes) -> None:
        if self._socket:
            self._client.publish(topic, payload)

    def send_subscribe(self, wanted: str, qos: int, *, replay_retained: bool = False) -> Answer:
        """One filter a packet, since brokers limit both their number and the packet's size."""
        options: Any = qos
        if self._is_version_5:
            always = SubscribeOptions.RETAIN_SEND_ON_SUBSCRIBE
            once = SubscribeOptions.RETAIN_SEND_IF_NEW_SUB
            options = SubscribeOptions(qos, retainHandling=always if replay_retained else once)
        return self._await_answer(self._client.subscribe([(wanted, options)])[1])

    def send_unsubscribe(self, unwanted: str) -> Answer:
        return self._await_answer(self._client.unsubscribe(unwanted)[1])

    def _await_answer(self, packet_id: int | None) -> Answer:
        self._answers[packet_id] = self._loop.create_future()
        return self._answers[packet_id]

    def hand_to_paho(self, packet: bytes) -> None:
        self._client._sock_recv = io.BytesIO(packet).read  # type: ignore[method-assign,assignment]
        self._client.loop_read()

    def set_reading(self, wanted: bool) -> None:
        if self._socket and wanted != self._is_reading:
            self._is_reading = wanted
            if wanted:
                self._loop.add_reader(self._socket.fileno(), self._read)
            else:
                self._loop.remove_reader(self._socket.fileno())

    def end(self, why: Exception) -> None:
        if self._ended:
            return
        self._ended = True
        if self._socket:
            self._client._sock_close()
        if not self._connected.done():
            self._connected.set_exception(why)
            self._connected.exception()  # nobody waits for it if the socket never opened
        self._on_end(why)

    def _read(self) -> None:
        """TLS gives one record for each read, so they are gathered and handed on together."""
        parts, room, why = [], self._read_size, None
        try:
            while self._socket and room > 0:
                parts.append(
                    data := self._socket.recv(RECORD_ROOM if self._is_tls else self._read_size)
                )
                room -= len(data)
                if not data:
                    raise HungUp("the broker closed the connection")
        except _WOULD_BLOCK:
            pass
        except Exception as error:
            why = error
        try:
            if data := b"".join(parts):
                self._take_in(data)
        except Exception as error:
            why = error
        if why:
            self.end(_as_try_again(why))

    def _take_in(self, data: bytes) -> None:
        self._client._ping_t = 0  # it lives, though its answer may be behind a backlog
        self._on_data(self._unframe(self._unframer, data) if self._unframer else data)
        if self._unframer and self._unframer.closed:
            raise HungUp("the broker closed the connection")

    def _unframe(self, unframer: Unframer, data: bytes) -> bytes:
        content, pings = unframer.feed(data)
        wrapper: Any = self._client.socket()
        for ping in pings:
            pong = wrapper._create_frame(wrapper.OPCODE_PONG, bytearray(ping))
            if wrapper._sendbuffer:  # a frame is half sent
                wrapper._sendbuffer += pong
            else:
                with suppress(OSError):
                    wrapper._socket.send(pong)
        return content

    def _write(self) -> None:
        if self._socket:
            self._client.loop_write()
        if self._socket and self._client.want_write():
            self._loop.add_writer(self._socket.fileno(), self._write)

    def _opened(self, sock: Any) -> None:
        if self._ended:  # we gave up while the thread was still connecting
            sock.close()
            return
        self._socket = sock._socket if self._unframer else sock
        with suppress(OSError):
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.set_reading(True)
        self._misc_task = asyncio.create_task(self._misc_loop())

    # paho's callbacks. The first two may come from the thread that connects.

    def _on_socket_open(self, client: paho.Client, userdata: Any, sock: Any) -> None:
        self._loop.call_soon_threadsafe(self._opened, sock)

    def _on_socket_register_write(self, client: paho.Client, userdata: Any, sock: Any) -> None:
        self._loop.call_soon_threadsafe(self._write)

    def _on_socket_close(self, client: paho.Client, userdata: Any, sock: Any) -> None:
        self._socket = None
        super()._on_socket_close(client, userdata, sock)

    def _on_connect(self, client: paho.Client, userdata: Any, flags: Any, *rest: Any) -> None:
        self.session_present = flags.session_present
        if self._is_version_5:
            self.terms = Terms.of(rest[1])
        super()._on_connect(client, userdata, flags, *rest)

    def _on_subscribe(self, client: paho.Client, userdata: Any, mid: int, *rest: Any) -> None:
        if answer := self._answers.pop(mid, None):
            answer.set_result(next(iter(rest[0]), None))

    def _on_unsubscribe(self, client: paho.Client, userdata: Any, mid: int, *rest: Any) -> None:
        self._on_subscribe(client, userdata, mid, *rest)

    def _on_disconnect(self, client: paho.Client, userdata: Any, flags: Any, *rest: Any) -> None:
        reason = rest[0]
        if reason.value == SESSION_TAKEN_OVER:
            self.end(TakenOver("the broker gave our session to another client"))
        elif flags.is_disconnect_packet_from_server or reason == "Keep alive timeout":
            self.end(TryAgain(f"the connection to the broker ended: {reason}"))
        else:
            self.end(HungUp("the connection to the broker broke"))


def _as_try_again(error: Exception) -> TryAgain:
    if isinstance(error, HungUp):
        return error
    if isinstance(error, ConnectionResetError):
        return HungUp("the connection to the broker was reset")
    return TryAgain(f"the connection to the broker failed: {describe(error)}")


def _session_options(version: str, kind: SessionKind) -> dict[str, Any]:
    if version != "5":
        return {"protocol": aiomqtt.ProtocolVersion.V311, "clean_session": kind != "resumed"}
    # No Maximum Packet Size: the broker would drop a larger message unseen, or stall on it.
    properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    properties.ReceiveMaximum = WINDOW
    properties.SessionExpiryInterval = NEVER_EXPIRES if kind in ("resumed", "trial") else 0
    return {
        "protocol": aiomqtt.ProtocolVersion.V5,
        "clean_start": kind != "resumed",
        "properties": properties,
    }
