import asyncio
from functools import partial
from typing import NamedTuple

import orjson
import pytest

from headrace.rows import typed_records
from headrace_sandbox.traffic.publisher import publish
from headrace_writer.decode.mapping import Mapping
from headrace_writer.messages import Message, Publish
from headrace_writer.settings import MappingSettings
from headrace_writer.sparkplug.nodes import Nodes
from headrace_writer.sparkplug.payloads import open_message

ARRIVAL = 1_750_000_100_000  # milliseconds


class Outcome(NamedTuple):
    rows: list
    rejects: list
    skipped: dict
    gaps: list

    @property
    def values(self):
        """Of the metrics, without those that every birth and death has."""
        rows = (row for row in self.rows if row["metric"] not in ("bdSeq", "@online"))
        return [
            (row["metric"], row["value"] if row["value_text"] is None else row["value_text"])
            for row in rows
        ]

    @property
    def reasons(self):
        return [reason for reason, _ in self.rejects]


class Host:
    """The nodes and the decoder, with no spool between them."""

    def __init__(self, **limits):
        self.settings = MappingSettings(format="sparkplug")
        self.open = partial(open_message, self.settings)
        self.nodes, self.mapping = Nodes(self.open, **limits), Mapping(self.settings)

    def hear(self, *messages, arrival=ARRIVAL, retained=False, packet_id=0):
        sent = [Publish(topic, data, len(data), retained, packet_id) for topic, data in messages]
        found = self.nodes.follow(sent, arrival)
        self.nodes.commit()
        spooled = [
            Message(*each[:4], arrival * 1000 + at, "token", standing=standing)
            for at, (each, standing) in enumerate(zip(sent, found.standings, strict=True))
        ]
        outcome, columns = Outcome([], [], {}, found.gaps), self.settings.columns
        for part in self.mapping.decode_in_parts(spooled, 10**6):
            for record in typed_records(columns, part.cells):
                row = {c.name: v for c, v in zip(columns, record, strict=True)}
                outcome.rows.append(row | {"tags": orjson.loads(orjson.dumps(row.get("tags")))})
            outcome.rejects.extend((e.fault.reason, e.fault.detail) for e in part.refusals)
            outcome.skipped.update(+part.skipped)
        return outcome


@pytest.fixture
def host_with():
    return Host


@pytest.fixture
def host():
    return Host()


@pytest.fixture
def listener(writer_for, mosquitto, name):
    """A writer for the Sparkplug group `name`. `.tell` publishes at QoS 0, as nodes do."""

    def create(db, broker=mosquitto, **settings):
        usual = {"format": "sparkplug", "mqtt_topics": f"spBv1.0/{name}/#"}
        writer = writer_for(db, broker, **usual | settings)

        async def tell(*messages, qos=0):
            await asyncio.to_thread(publish, broker.url, messages, qos=qos)

        writer.tell = tell
        return writer

    return create
