"""A route of the writer with EACH: a gateway whose messages hold many tags, some of them bad.

Its batches are small, so that one slice of the spool often feeds several.
"""

import asyncio
import json
import random
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from headrace_sandbox.servers import Mosquitto
from headrace_sandbox.traffic.publisher import Publisher
from tests.chaos.oracle import compare
from tests.chaos.writer import PUBACK, payload_of, writer_for

RATE = 5  # bursts a second
COLUMNS = {
    "time": {"type": "timestamp", "from": "@root.time", "key": True},
    "position": {"type": "int", "from": "@key"},
    "value": {"type": "float", "from": "v"},
}


class GatewayRoute:
    def __init__(self, site, name):
        self._chance = random.Random(f"{site.options.seed}/{name}")
        self._rows, self._rejects = [], []
        self._time = datetime.now(UTC).replace(microsecond=0)
        self._publishing = asyncio.Lock()
        broker = site.serve(f"Mosquitto of {name}", Mosquitto(), around=self._pause, may_kill=False)
        self._publisher = site.cleanup.enter_context(Publisher(broker.url))
        writer = writer_for(site, name)
        self._db, settings = site.table(writer, b"+00")
        link = site.link(f"{name} to broker", broker.url, [PUBACK])
        settings |= {"mqtt_url": link.url_for(broker.url), "mqtt_topics": "gateway"}
        writer.add_route(name, each="values.*", columns=COLUMNS, batch_size=40, **settings)

    async def flow(self, stop):
        while not stop.is_set():
            await asyncio.sleep(1 / RATE)
            async with self._publishing:
                messages = [self._next_message() for _ in range(self._chance.randint(1, 3))]
                await asyncio.to_thread(self._publisher.send, messages)

    async def audit(self):
        rows = [((row["time"], row["position"]), row["value"]) for row in await self._db.rows()]
        rejects = [
            ((payload_of(row), row["element"]), row["reason"])
            for row in await self._db.rows(f"{self._db.table}_rejects")
        ]
        return [
            compare("gateway rows", self._rows, rows),
            compare("gateway rejects", self._rejects, rejects),
        ]

    @asynccontextmanager
    async def _pause(self):
        async with self._publishing:
            self._publisher.close()
            yield

    def _next_message(self):
        self._time += timedelta(seconds=1)
        # Few values, so that many elements are equal.
        choices, count = [0.5] * 30 + [1.5] * 30 + ["fault"], self._chance.choice([1, 5, 5, 50])
        values = self._chance.choices(choices, k=count)
        message = {"time": self._time.isoformat(), "values": [{"v": each} for each in values]}
        payload = json.dumps(message).encode()
        for at, value in enumerate(values):
            if value == "fault":
                self._rejects.append(((payload, at), "bad_value"))
            else:
                self._rows.append(((self._time, at), value))
        return "gateway", payload
