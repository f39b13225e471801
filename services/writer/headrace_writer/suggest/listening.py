"""Samples the broker, in a session that ends with its connection. It publishes nothing."""

import asyncio
import secrets
import time
from contextlib import closing

from headrace.errors import Stop, TryAgain
from headrace.runtime.lifecycle import Run
from headrace.suggest import say
from headrace_writer import topics
from headrace_writer.broker.connection import Connection
from headrace_writer.messages import Message, now
from headrace_writer.settings import SuggestSettings
from headrace_writer.suggest.sample import Sample

TICK = 0.25
FIRST_REPORT, REPORT_INTERVAL = 1.0, 5.0


async def listen(settings: SuggestSettings, run: Run, seconds: float) -> Sample:
    """Raises `Stop` if nothing came. Ctrl-C or a broken link ends it early."""
    mqtt, sample = settings.mqtt, Sample(settings.max_payload)
    filters = ", ".join(mqtt.topics)
    # Under the writer's id, or in its share group, we would take messages that are meant for it.
    client_id = f"{mqtt.client_id or 'headrace'}-suggest-{secrets.token_hex(3)}"
    try:
        with closing(await Connection(settings, client_id, "sampling").open()) as connection:
            await _subscribe(connection, mqtt.topics)
            say(f"listening to {filters} at {mqtt.address} for {seconds:g} s; Ctrl-C ends it early")
            await _collect(connection, settings, run, seconds, sample)
            await connection.leave()
    except TryAgain as error:  # a person is waiting, and would rather know at once
        if not sample.messages:
            raise Stop(str(error)) from None
        say(f"the sample is cut short: {error}")
    if not sample.messages:
        raise Stop(
            f"no message came on {filters}: listen for longer with --for 5m, or name the topics in "
            "MQTT_TOPICS, since a broker may keep silent about those that this login may not read"
        )
    return sample


async def _subscribe(connection: Connection, filters: list[str]) -> None:
    try:
        await connection.subscribe(filters)
    except TryAgain as error:
        if not connection.error:
            raise
        raise TryAgain(
            f"{error}, at the subscription to {', '.join(filters)}: name topics that this login "
            "may read in MQTT_TOPICS"
        ) from None


async def _collect(
    connection: Connection, settings: SuggestSettings, run: Run, seconds: float, sample: Sample
) -> None:
    is_excluded = topics.matcher(settings.mqtt.exclude)
    ends_at, report_at, arrival = time.monotonic() + seconds, time.monotonic() + FIRST_REPORT, 0
    while (left := ends_at - time.monotonic()) > 0 and not run.stopping.is_set():
        if group := await connection.receive(min(TICK, left)):
            connection.acknowledge(group)
            arrival = max(arrival, now())
            for topic, payload, size, retained, _ in group.messages:
                if not is_excluded(topic):
                    sample.add(Message(topic, payload, size, retained, arrival := arrival + 1, ""))
            await asyncio.sleep(0)  # with a backlog, nothing else gives the socket a turn
        elif connection.error:
            raise connection.error
        if report_at <= time.monotonic() < ends_at:
            say(f"{sample.messages:,} messages on {len(sample.topics):,} topics so far")
            report_at = time.monotonic() + REPORT_INTERVAL
