"""A second route of the writer, whose messages have no time of their own, and are often equal.

Only the writer's memory of packet ids can tell a redelivery from news here. Its broker is restarted
but never killed: it would forget acknowledgements and send those messages as new, and then they
load again, as the manual says.
"""

import asyncio
import json
import random
from contextlib import asynccontextmanager

from headrace_sandbox.servers import Mosquitto
from headrace_sandbox.traffic.publisher import Publisher
from tests.chaos.oracle import compare, until_exact
from tests.chaos.writer import PUBACK, payload_of, writer_for

RATE = 10  # bursts a second
ROUND_TRIP = 0.2  # so that nearly every break loses acknowledgements on their way
COLUMNS = {"device": {"type": "text", "from": "@topic"}, "state": "text", "cycle": "int"}


class EventsRoute:
    def __init__(self, site, name):
        self._chance = random.Random(f"{site.options.seed}/{name}")
        self._rows, self._rejects, self._sent = [], [], 0
        self._publishing = asyncio.Lock()
        broker = site.serve("Mosquitto of events", Mosquitto(), around=self._pause, may_kill=False)
        self._publisher = site.cleanup.enter_context(Publisher(broker.url))
        writer = writer_for(site, name)
        self._db, settings = site.table(writer, b"home/")
        link = site.link("events to broker", broker.url, [PUBACK])
        link.latency = ROUND_TRIP
        settings |= {"mqtt_url": link.url_for(broker.url), "mqtt_topics": "home/#"}
        writer.add_route(name, columns=COLUMNS, **settings)
        site.warm_ups.append(self._warm_up)

    async def flow(self, stop):
        while not stop.is_set():
            await asyncio.sleep(1 / RATE)
            await self._publish(self._chance.randint(1, 5))

    async def audit(self):
        """Equal messages cannot be told apart, so each must be there as often as it was sent."""
        rows = [(row["device"], row["cycle"], row["state"]) for row in await self._db.rows()]
        rejects = await self._db.rows(f"{self._db.table}_rejects")
        bad = [(row["topic"], payload_of(row)) for row in rejects]
        return [
            compare("events rows", _as_keys(self._rows), _as_keys(rows)),
            compare("events rejects", _as_keys(self._rejects), _as_keys(bad)),
        ]

    async def _warm_up(self):
        """The writer trusts packet ids only once it has seen them rise."""
        for _ in range(3):
            await self._publish(50)
            await until_exact(self)

    async def _publish(self, count):
        async with self._publishing:
            messages = [self._next_message() for _ in range(count)]
            await asyncio.to_thread(self._publisher.send, messages)

    @asynccontextmanager
    async def _pause(self):
        async with self._publishing:
            self._publisher.close()
            yield

    def _next_message(self):
        # A cycle is short, so that a loss cannot hide behind a double from another fault.
        self._sent += 1
        topic, cycle = f"home/{self._chance.choice(['door', 'lamp'])}", self._sent // 6
        state = self._chance.choice(["ON", "OFF"])
        if self._chance.random() < 0.03:
            message = topic, json.dumps({"state": state, "cycle": f"stuck at {cycle}"}).encode()
            self._rejects.append(message)
            return message
        self._rows.append((topic, cycle, state))
        return topic, json.dumps({"state": state, "cycle": cycle}).encode()


def _as_keys(records):
    return [(record, None) for record in records]
