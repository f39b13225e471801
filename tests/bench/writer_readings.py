"""A row for each value of JSON, and a row for each element, with EACH and without it."""

from datetime import timedelta
from functools import partial

import orjson

from headrace_sandbox.traffic import logs
from tests.bench import wide, writer
from tests.bench.checksum import checksum
from tests.bench.lab import once
from tests.bench.tables import Table
from tests.bench.trial import Case, Contestant, Trial

METERS = 200
VALUES = 20  # in a meter's message
TAGS = 50  # in a gateway's message
TAG_COLUMNS = {
    "time": {"type": "timestamp", "from": "t", "format": "ms", "key": True},
    "tag": {"type": "text", "from": "id", "key": True},
    "value": {"type": "float", "from": "v"},
    "good": {"type": "bool", "from": "q"},
}


def _meters(values):
    """Each topic, with its values by their paths."""
    for n in range(values // VALUES):
        found = {"state": "ON" if n % 7 else "OFF", "online": True, "linkquality": n % 255}
        found |= {"energy.total": n / 8, "energy.today": n % 1000 / 8}
        for phase in "abc":
            for at, name in enumerate(("volts", "amps", "watts", "factor", "hertz")):
                found[f"phase_{phase}.{name}"] = (n * 7_919 + at * 31 + ord(phase)) % 40_000 / 100
        yield f"messbox/meter{n % METERS}", found


def meter_messages(values):
    for topic, found in _meters(values):
        document = {}
        for path, value in found.items():
            outer, _, inner = path.rpartition(".")
            (document.setdefault(outer, {}) if outer else document)[inner] = value
        yield topic, orjson.dumps(document)


@once
def _expected_readings(lab, values):
    return checksum(
        {"source": topic, "metric": path}
        | {"value": None if value in ("ON", "OFF") else float(value)}
        | {"value_text": value if value in ("ON", "OFF") else None}
        for topic, found in _meters(values)
        for path, value in found.items()
    )


def _readings(lab, size):
    size = max(size // VALUES, 1) * VALUES
    table = Table(lab, "postgres", _expected_readings(lab, size))
    writer.queue(lab, meter_messages, size)
    return Trial(size, writer.command(lab, table, *wide.ONCE, columns="readings"), table)


def _tag_lists(rows):
    for n in range(rows // TAGS):
        time = logs.START + timedelta(seconds=n)
        ticks = round(time.timestamp() * 1000)
        tags = [
            {"id": f"Line1.Press.Tag{at}", "v": (n * 31 + at) % 9_973 / 4, "q": True, "t": ticks}
            for at in range(TAGS)
        ]
        yield time, tags


def array_messages(rows):
    return (("messbox/gateway", orjson.dumps(tags)) for _, tags in _tag_lists(rows))


def nested_messages(rows):
    for _, tags in _tag_lists(rows):
        yield "messbox/gateway", orjson.dumps({"timestamp": tags[0]["t"], "values": tags})


@once
def _expected_tags(lab, rows):
    lists = _tag_lists(rows)
    return checksum({"time": t, "tag": e["id"], "value": e["v"]} for t, tags in lists for e in tags)


def _elements(messages, lab, size, **settings):
    size = max(size // TAGS, 1) * TAGS
    table = Table(lab, "postgres", _expected_tags(lab, size))
    writer.queue(lab, messages, size)
    command = writer.command(lab, table, *wide.ONCE, columns=TAG_COLUMNS, **settings)
    return Trial(size, command, table)


CASES = {
    "writer-readings": Case(1_500_000, {"headrace": Contestant(_readings)}),
    "writer-each": Case(
        1_000_000,
        {
            "headrace": Contestant(partial(_elements, nested_messages, each="values.*")),
            "headrace-array": Contestant(partial(_elements, array_messages)),
        },
    ),
}
