"""The writer's cases: a backlog in the broker, to a table."""

import os
import struct
import zlib
from collections import Counter
from functools import partial
from hashlib import md5
from itertools import islice

import aiomqtt

from headrace_sandbox.ports import HOST
from headrace_sandbox.traffic import boxes
from tests.bench import camel, telegraf
from tests.bench.ceilings import save_batches
from tests.bench.checksum import checksum
from tests.bench.lab import new_name, once, once_for_programs
from tests.bench.tables import Table, Totals
from tests.bench.trial import Case, Contestant, Printed, Trial, ceiling, headrace, run

CLIENT = "bench"
ARRAYS = {"vrms": "V_RMS", "irms": "I_RMS", "p": "P", "sap": "S_ap", "pf": "PF", "f": "f", "w": "W"}
READY_BATCH = 5_000
TELEGRAF_BATCH = 10_000  # rows; from 1,000 to 20,000 made little difference
FILETIME_OF_2000 = 125911584000000000


def box_rows(readings):
    for reading in readings:
        arrays = {column: reading[field] for column, field in ARRAYS.items()}
        yield {"timestamp": boxes.time_of(reading["TS"]), **arrays, "tool": reading["ID"]}


@once
def expected_boxes(lab, size):
    return checksum(box_rows(boxes.readings(size)))


def queue(lab, messages, size, config=()):
    """Restart the broker with `messages(size)` waiting for CLIENT."""
    restore_broker(lab, _fill_broker, messages, size, config=config)


def _fill_broker(lab, messages, size):
    send_to_session(lab, CLIENT, "messbox/#", messages(size))


def send_to_session(lab, client, topics, messages):
    async def subscribe():
        session = aiomqtt.Client(HOST, lab.broker.port, identifier=client, clean_session=False)
        async with session:
            await session.subscribe(topics, qos=1)

    lab.wait(subscribe())
    boxes.publish(lab.broker.url, messages)


def restore_broker(lab, fill, *arguments, config=()):
    """Restart the broker as `fill(lab, *arguments)` left it, which runs only once."""
    saved, sessions = _saved_sessions(lab, fill, *arguments), lab.broker.folder / "mosquitto.db"
    lab.broker.kill()
    sessions.unlink(missing_ok=True)
    os.link(saved, sessions)  # the broker replaces this file, and never writes into it
    lab.broker.further_config = config
    lab.broker.start()
    lab.broker.further_config = ()


@once
def _saved_sessions(lab, fill, *arguments):
    lab.broker.kill()
    lab.broker.restart(forget_sessions=True)
    fill(lab, *arguments)
    lab.broker.stop()
    return (lab.broker.folder / "mosquitto.db").rename(lab.broker.folder / new_name())


def command(lab, table, *arguments, **settings):
    basics = {"mqtt_url": lab.broker.url, "mqtt_client_id": CLIENT, **table.settings}
    return headrace("writer", *arguments, **basics | settings)


@once_for_programs
def model_table(lab, database):
    """The table as Headrace creates it."""
    table = Table(lab, database)
    queue(lab, boxes.messages, 1)
    run(command(lab, table, "run", "--once"))
    return table


def _table(lab, database, size):
    return Table(lab, database, expected_boxes(lab, size)).create_like(model_table(lab, database))


def ours(lab, size, database="postgres", **settings):
    table = _table(lab, database, size)
    queue(lab, boxes.messages, size)
    return Trial(size, command(lab, table, "run", "--once", **settings), table)


def _peer(launch, route, database, lab, size, **tuning):
    table = _table(lab, database, size)
    queue(lab, boxes.messages, size)
    source = {"broker": f"{HOST}:{lab.broker.port}", "client": CLIENT, "records": size}
    return Trial(size, launch(route, **source, **camel.table_properties(table), **tuning), table)


def by_telegraf(lab, messages, count, table, *processors, **parser):
    """Telegraf acknowledges a message only after its batch, and speaks only MQTT 3.1.1.

    So it cannot ask for a wider window than Mosquitto's 20, and the broker is set to give one.
    """
    rows_a_message = table.rows // count
    batch = max(1, TELEGRAF_BATCH // rows_a_message)
    window = 3 * batch
    queue(lab, messages, count, config=[f"max_inflight_messages {window}"])
    source = telegraf.section(
        "[[inputs.mqtt_consumer]]",
        servers=[f"tcp://{HOST}:{lab.broker.port}"],
        topics=["messbox/#"],
        topic_tag="",
        client_id=CLIENT,
        qos=1,
        persistent_session=True,
        max_undelivered_messages=window,
        **parser,
    )
    # After `unpivot` it acknowledges at once, so a smaller buffer would drop rows.
    agent = telegraf.agent(batch * rows_a_message, metric_buffer_limit=table.rows)
    sections = agent, source, *processors, telegraf.output(table)
    return telegraf.command(lab.folder, *sections, is_done=lambda: table.count() >= table.rows)


def _telegraf(database, lab, size):
    """It has no arrays and no FILETIME, so each element is a column, and the time stays text."""
    table = Totals(lab, database, size, {})
    for name, total in _box_totals(lab, size).items():
        table.totals[telegraf.column(table, name, is_tag=name == "TS")] = total
    parser = {"data_format": "json", "tag_keys": ["ID", "TS"]}
    return Trial(size, by_telegraf(lab, boxes.messages, size, table, **parser), table)


@once
def _box_totals(lab, size):
    totals = Counter()
    for reading in boxes.readings(size):
        totals["TS"] += reading["TS"]
        for field in ARRAYS.values():
            for at, value in enumerate(reading[field]):
                totals[f"{field}_{at}"] += value
    return totals


def broker_ceiling(lab, size, how=()):
    queue(lab, boxes.messages, size)
    printed = Printed(int, _payload_checksum(lab, size))
    return Trial(size, ceiling("broker", lab.broker.port, CLIENT, size, *how), printed)


@once
def _payload_checksum(lab, size):
    return sum(zlib.crc32(payload) for _, payload in boxes.messages(size))


def _database_ceiling(database, lab, size):
    table, batches = _table(lab, database, size), _ready_batches(lab, database, size)
    return Trial(size, ceiling("database", table.url, table.name, batches), table)


@once
def _ready_batches(lab, database, size):
    readings, encode = boxes.readings(size), _unnest if database == "cratedb" else _binary_copy
    batches = iter(lambda: list(islice(readings, READY_BATCH)), [])
    return save_batches(lab.folder / new_name(), map(encode, batches))


def _message_id(reading):
    return md5(f"{reading['ID']}{reading['TS']}".encode()).hexdigest()


def _binary_copy(readings):
    parts = [b"PGCOPY\n\xff\r\n\0" + bytes(8)]
    for reading in readings:
        parts.append(struct.pack("!hiq", 10, 8, (reading["TS"] - FILETIME_OF_2000) // 10))
        for field in ARRAYS.values():
            a, b, c = reading[field]
            parts.append(struct.pack("!6iididid", 56, 1, 0, 701, 3, 1, 8, a, 8, b, 8, c))
        for text in (reading["ID"], _message_id(reading)):
            parts.append(len(text).to_bytes(4) + text.encode())
    return ["timestamp", *ARRAYS, "tool", "message_id"], b"".join(parts) + b"\xff\xff"


def _unnest(readings):
    columns = [
        [str(round(boxes.time_of(reading["TS"]).timestamp() * 1_000)) for reading in readings],
        *(
            [",".join(map(repr, reading[field])) for reading in readings]
            for field in ARRAYS.values()
        ),
        [reading["ID"] for reading in readings],
        [_message_id(reading) for reading in readings],
    ]
    names = ", ".join(["timestamp", *ARRAYS, "tool", "message_id"])
    arrays = ", ".join(f"string_to_array({name}, ',')::array(double)" for name in ARRAYS)
    texts = ", ".join(f"string_to_array(${n}::text, ' ')" for n in range(1, len(columns) + 1))
    statement = (
        f"INSERT INTO {{table}} ({names}) SELECT timestamp::bigint, {arrays}, tool, message_id"
        f" FROM unnest({texts}) AS given ({names})"
    )
    return statement, [" ".join(column) for column in columns]


def _case(database, **methods):
    tuned = partial(_peer, camel.tuned, "WriterTuned", database, window=2_000, threads=2)
    usual = partial(_peer, camel.usual, "WriterUsual", database)
    contestants = {
        "headrace": Contestant(partial(ours, database=database)),
        "camel-usual": Contestant(usual, pilot=10_000),
        **{f"camel-{name}": Contestant(partial(tuned, **how)) for name, how in methods.items()},
        "telegraf": Contestant(partial(_telegraf, database), pilot=10_000),
        "ceiling-database": Contestant(partial(_database_ceiling, database)),
        "ceiling-broker": Contestant(broker_ceiling),
    }
    return Case(500_000, contestants)


CASES = {
    "writer-postgres": _case(
        "postgres",
        tuned={"method": "rewrite", "batch": 5_000},
        copy={"method": "copy", "batch": 5_000},
    ),
    "writer-cratedb": _case(
        "cratedb",
        tuned={"method": "batch", "batch": 5_000},
        unnest={"method": "unnest", "batch": 5_000},
    ),
}
