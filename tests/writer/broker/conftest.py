import asyncio
from contextlib import closing, suppress

import pytest


class Relay:
    """A proxy for faults of single MQTT packets, in front of a real broker.

    `.to_broker` and `.to_client` map a packet to the bytes to pass on, or to None to hang up.
    """

    def __init__(self, port):
        self.to_broker = self.to_client = lambda packet: packet
        self._port = port

    async def serve(self, requests, answers):
        replies, broker = await asyncio.open_connection("127.0.0.1", self._port)
        await asyncio.gather(
            self._pass(requests, broker, "to_broker"), self._pass(replies, answers, "to_client")
        )

    async def _pass(self, reader, writer, direction):
        with closing(writer), suppress(ConnectionError, asyncio.IncompleteReadError):
            while True:
                header = await reader.readexactly(2)
                while header[-1] & 0x80:
                    header += await reader.readexactly(1)
                length = sum((byte & 0x7F) << 7 * n for n, byte in enumerate(header[1:]))
                packet = getattr(self, direction)(header + await reader.readexactly(length))
                if packet is None:
                    return
                writer.write(packet)


@pytest.fixture
async def relay():
    servers = []

    async def create(broker):
        link = Relay(broker.port)
        servers.append(await asyncio.start_server(link.serve, "127.0.0.1"))
        link.url = f"mqtt://127.0.0.1:{servers[-1].sockets[0].getsockname()[1]}"
        return link

    yield create
    for server in servers:
        server.close()
