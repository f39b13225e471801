"""Sparkplug B data with only aliases, as a backlog at QoS 1, to a table. A record is a value."""

import random
from datetime import UTC, datetime, timedelta

from tests.bench import writer
from tests.bench.checksum import checksum
from tests.bench.lab import once
from tests.bench.tables import Table
from tests.bench.trial import Case, Contestant, Trial
from tests.writer.sparkplug.wire import BOOLEAN, DOUBLE, INT32, Edge, metric

NODES, METRICS = 50, 200  # of each node
CHANGED = 50  # metrics in a message
START = 1_780_000_000_000
_EPOCH = datetime.fromtimestamp(0, UTC)
_DATATYPES = (DOUBLE, DOUBLE, DOUBLE, INT32, BOOLEAN)


def _name(alias):
    return f"Line {alias // 20}/Station {alias // 5 % 4}/Value {alias % 5}"


def _reports(count):
    """Each is a node's number, a time, and values by alias. A node's first is its birth."""
    chance = random.Random(0)

    def draw(datatype):
        if datatype == DOUBLE:
            return chance.randrange(100_000) / 1000
        return chance.randint(-1000, 1000) if datatype == INT32 else chance.randrange(2)

    for number in range(count):
        turn, node = divmod(number, NODES)
        aliases = chance.sample(range(METRICS), CHANGED) if turn else range(METRICS)
        yield node, START + 1000 * turn + node, {at: draw(_DATATYPES[at % 5]) for at in aliases}


def messages(count):
    edges = [Edge("plant", f"node{each}") for each in range(NODES)]
    for node, time, values in _reports(count):
        edge, metrics = edges[node], []
        edge.at, is_birth = time - 1, edge.seq < 0
        for alias, value in values.items():
            datatype = _DATATYPES[alias % 5]
            field = {DOUBLE: "double", INT32: "int", BOOLEAN: "bool"}[datatype]
            declared = (_name(alias), alias, datatype) if is_birth else (None, alias)
            metrics.append(metric(*declared, at=time, **{field: value % 2**32}))
        yield edge.birth(*metrics) if is_birth else edge.data(*metrics)


def _rows(count):
    for number, (node, time, values) in enumerate(_reports(count)):
        named = {_name(alias): value for alias, value in values.items()}
        for name, value in (
            named | {"bdSeq": 0, "@online": 1} if number < NODES else named
        ).items():
            yield {
                "timestamp": _EPOCH + timedelta(milliseconds=time),
                "source": f"plant/node{node}",
                "metric": name,
                "value": float(value),
            }


@once
def _expected(lab, count):
    return checksum(_rows(count))


def _fill_broker(lab, count):
    writer.send_to_session(lab, writer.CLIENT, "spBv1.0/#", messages(count))


def _ours(lab, size):
    count = max(1, size // CHANGED)
    table = Table(lab, "postgres", _expected(lab, count))
    writer.restore_broker(lab, _fill_broker, count)
    command = writer.command(lab, table, "run", "--once", format="sparkplug")
    return Trial(table.expected.count, command, table)


CASES = {"writer-sparkplug": Case(1_000_000, {"headrace": Contestant(_ours)})}
