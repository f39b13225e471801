"""The writer's route: three measurement boxes, some of whose messages are bad.

Each message is published once, at QoS 1, so nothing but the broker and the writer can make up for
a loss. A killed broker forgets what it has not saved, so it is made to save first. It still
forgets the acknowledgements that follow, and sends those messages again.
"""

import asyncio
import base64
import json
import random
import signal
import subprocess
import time
from contextlib import asynccontextmanager
from functools import partial
from os import kill
from pathlib import Path

from headrace_sandbox.servers import Mosquitto
from headrace_sandbox.traffic import boxes
from headrace_sandbox.traffic.publisher import Publisher
from tests.chaos.disk import SmallDisk, limit_file_size
from tests.chaos.oracle import compare
from tests.chaos.schedule import Fault
from tests.support import eventually

RATE = 3 * boxes.RATE
ARRAYS = dict(vrms="V_RMS", irms="I_RMS", p="P", sap="S_ap", pf="PF", f="f", w="W")  # noqa: C408
PUBACK = b"\x40\x02"
SABOTAGE = {"PYTHONPATH": str(Path(__file__).with_name("sabotage"))}


def writer_for(site, route):
    """The process for a route. All of its spools are on one small disk."""

    def equip(name):
        async def on_writer(harm, seconds):
            return await harm(site.patient(route, "writer"), seconds)

        site.faults.append(Fault("spool size refused", name, partial(on_writer, limit_file_size)))
        arguments = {"env": SABOTAGE if site.options.sabotage else {}}
        arguments["mqtt_version"] = site.options.mqtt_version
        try:
            disk = SmallDisk(site.cleanup)
        except (OSError, subprocess.CalledProcessError):
            site.skipped.append(f"spool disk of {name} full: this user cannot mount a tmpfs")
            return arguments
        overflow = partial(on_writer, disk.overflow)
        site.faults.append(Fault("spool disk full", name, overflow, ends_daemon=True))
        return arguments | {"scripts": disk.scripts, "state_dir": disk.path}

    return site.patient(route, "writer", equip)


class WriterRoute:
    def __init__(self, site, name):
        self._name, self._chance = name, random.Random(f"{site.options.seed}/{name}")
        self._readings = boxes.readings(None, seed=site.options.seed)
        self._rows, self._rejects = [], []
        self._publishing = asyncio.Lock()
        self._broker = site.serve(f"Mosquitto of {name}", Mosquitto(), around=self._with_all_saved)
        self._publisher = site.cleanup.enter_context(Publisher(self._broker.url))
        writer = writer_for(site, name)
        self._db, settings = site.table(writer, b"MB1")
        link = site.link(f"{name} to broker", self._broker.url, [PUBACK])
        # Small batches: a backlog then takes many commits, and each fits the short deadline.
        settings |= {"mqtt_url": link.url_for(self._broker.url), "batch_size": 300}
        writer.add_route(name, **settings)

    async def flow(self, stop):
        started, sent = time.monotonic(), 0
        while not stop.is_set():
            await asyncio.sleep(1 / boxes.RATE)
            due = int((time.monotonic() - started) * RATE)
            messages = [self._next_message() for _ in range(sent, due)]
            async with self._publishing:
                await asyncio.to_thread(self._publisher.send, messages)
            sent = due

    async def audit(self):
        rows = [
            ((row["tool"], row["timestamp"]), [row[column] for column in ARRAYS])
            for row in await self._db.rows()
        ]
        rejects = [
            (payload_of(row), row["topic"])
            for row in await self._db.rows(f"{self._db.table}_rejects")
        ]
        return [
            compare(f"{self._name} rows", self._rows, rows),
            compare(f"{self._name} rejects", self._rejects, rejects),
        ]

    def _next_message(self):
        reading, luck = next(self._readings), self._chance.random()
        topic = f"messbox/{reading['ID']}"
        if luck < 0.01:
            payload = b"\xff\x00 line noise %d %s" % (reading["TS"], reading["ID"].encode())
            self._rejects.append((payload, topic))
        elif luck < 0.03:
            payload = json.dumps(reading | {"P": ["overload"]}).encode()
            self._rejects.append((payload, topic))
        else:
            payload = json.dumps(reading).encode()
            key = reading["ID"], boxes.time_of(reading["TS"])
            self._rows.append((key, [reading[field] for field in ARRAYS.values()]))
        return topic, payload

    @asynccontextmanager
    async def _with_all_saved(self):
        saved = self._broker.folder / "mosquitto.db"
        async with self._publishing:
            self._publisher.close()
            # Twice, since the first file to appear may be from an autosave that began earlier.
            for _ in range(2):
                saved.unlink(missing_ok=True)
                kill(self._broker.pid, signal.SIGUSR1)
                await eventually(saved.exists)
            yield


def payload_of(reject):
    text = reject["payload"]
    return base64.b64decode(text) if reject["encoding"] == "base64" else text.encode()
