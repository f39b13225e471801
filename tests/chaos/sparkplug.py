"""A Sparkplug route of the writer. Each birth deals the aliases anew, so a stale one shows.

Its nodes publish at QoS 1, for what the broker drops at QoS 0 nobody could account for. They leave
messages out themselves instead, and what follows must be a reject until the next birth. The broker
is never killed, for the reason that `events` gives.
"""

import asyncio
import random
from contextlib import asynccontextmanager

from headrace_sandbox.servers import Mosquitto
from headrace_sandbox.traffic.publisher import Publisher
from tests.chaos.oracle import compare, until_exact
from tests.chaos.writer import PUBACK, payload_of, writer_for
from tests.writer.sparkplug.wire import INT32, Edge, metric

RATE = 10  # bursts a second
NAMES = ("flow", "heat", "level", "speed")
DEVICES = ("", "pump", "valve")


class Node:
    """It notes what each of its messages has to become."""

    def __init__(self, name, chance, rows, rejects):
        self._edge, self._chance = Edge("plant", name), chance
        self._rows, self._rejects = rows, rejects
        self._names, self._proved, self._bd_seq = {}, set(), 0

    def next_messages(self):
        luck, device = self._chance.random(), self._chance.choice(DEVICES)
        if luck < 0.01 or not self._names:
            return [self._birth(each) for each in DEVICES]
        if luck < 0.02:
            will = self._edge.will(self._bd_seq)
            self._bd_seq += 1
            return [will, *map(self._birth, DEVICES)]
        if luck < 0.05 and device:
            return [self._birth(device)]
        if luck < 0.055:
            self._birth("pump")  # which nobody hears
            self._proved.clear()
        return [self._data(device)]

    def _birth(self, device):
        names = self._names[device] = self._chance.sample(NAMES, len(NAMES))
        self._proved.add(device)
        declared = (metric(name, alias, INT32, null=True) for alias, name in enumerate(names))
        return self._edge.birth(*declared, device=device, bd_seq=self._bd_seq)

    def _data(self, device):
        alias, value = self._chance.randrange(len(NAMES)), self._chance.randint(-1000, -1)
        message = self._edge.data(metric(alias=alias, int=value % 2**32), device=device)
        if device in self._proved:
            source = f"plant/{self._edge.node}/{device}".removesuffix("/")
            self._rows.append(((source, self._edge.at), (self._names[device][alias], value)))
        else:
            self._rejects.append((message, "unknown_alias"))
        return message


class SparkplugRoute:
    def __init__(self, site, name):
        self._chance = random.Random(f"{site.options.seed}/{name}")
        self._rows, self._rejects = [], []
        self._nodes = [Node(f"n{at}", self._chance, self._rows, self._rejects) for at in range(3)]
        self._publishing = asyncio.Lock()
        broker = site.serve(f"Mosquitto of {name}", Mosquitto(), around=self._pause, may_kill=False)
        self._publisher = site.cleanup.enter_context(Publisher(broker.url))
        writer = writer_for(site, name)
        self._db, settings = site.table(writer, b"plant/n")
        link = site.link(f"{name} to broker", broker.url, [PUBACK])
        settings |= {"mqtt_url": link.url_for(broker.url), "batch_size": 50}
        writer.add_route(name, format="sparkplug", **settings)
        site.warm_ups.append(self._warm_up)

    async def flow(self, stop):
        while not stop.is_set():
            await asyncio.sleep(1 / RATE)
            await self._publish(self._chance.randint(1, 10))

    async def audit(self):
        rows = [
            (
                (row["source"], round(row["timestamp"].timestamp() * 1000)),
                (row["metric"], row["value"]),
            )
            for row in await self._db.rows()
            if (row["value"] or 0) < 0
        ]
        rejects = await self._db.rows(f"{self._db.table}_rejects")
        bad = [((row["topic"], payload_of(row)), row["reason"]) for row in rejects]
        return [
            compare("sparkplug rows", self._rows, rows),
            compare("sparkplug rejects", self._rejects, bad),
        ]

    async def _warm_up(self):
        """The writer trusts packet ids only once it has seen them rise."""
        for _ in range(3):
            await self._publish(50)
            await until_exact(self)

    async def _publish(self, count):
        async with self._publishing:
            nodes = self._chance.choices(self._nodes, k=count)
            messages = [message for node in nodes for message in node.next_messages()]
            await asyncio.to_thread(self._publisher.send, messages)

    @asynccontextmanager
    async def _pause(self):
        async with self._publishing:
            self._publisher.close()
            yield
