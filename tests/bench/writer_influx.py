"""Line protocol as Telegraf's MQTT output sends it in batches, to a table. A record is a value."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice

from tests.bench import telegraf, writer
from tests.bench.checksum import checksum
from tests.bench.lab import once
from tests.bench.tables import Table, Totals
from tests.bench.trial import Case, Contestant, Trial

FLOATS = ["user", "system", "idle", "nice", "iowait", "irq", "steal"]
WHOLES = ["threads", "switches", "faults"]
FIELDS = FLOATS + WHOLES
LINES = 10  # in a message
HOSTS = 50
START = datetime(2026, 7, 1, tzinfo=UTC)
WIDE_COLUMNS = {
    "timestamp": {"type": "timestamp", "key": True},
    "host": {"type": "text", "from": "tags.host", "key": True},
    "cpu": {"type": "text", "from": "tags.cpu", "key": True},
    **{name: {"type": "float", "from": f"fields.{name}"} for name in FLOATS},
    **{name: {"type": "int", "from": f"fields.{name}"} for name in WHOLES},
}


def points(messages):
    chance = random.Random(0)
    for number in range(messages):
        turn, host = divmod(number, HOSTS)
        for cpu in range(LINES):
            fields = {name: chance.randrange(100_000) / 1000 for name in FLOATS}
            fields |= {name: chance.randrange(10**6) for name in WHOLES}
            yield START + timedelta(seconds=10 * turn), f"web{host}", f"cpu{cpu}", fields


def messages(count):
    def line(time, host, cpu, fields):
        pairs = (f"{name}={value}{'i' * (name in WHOLES)}" for name, value in fields.items())
        return f"cpu,cpu={cpu},host={host} {','.join(pairs)} {time.timestamp():.0f}000000000\n"

    source = points(count)
    while some := list(islice(source, LINES)):
        yield f"messbox/{some[0][1]}/cpu", "".join(line(*each) for each in some).encode()


def _messages_for(size):
    return max(1, size // (LINES * len(FIELDS)))


@once
def _readings(lab, count):
    return checksum(
        {
            "timestamp": time,
            "source": "cpu",
            "metric": name,
            "value": float(value),
            "tags": f'{{"cpu": "{cpu}", "host": "{host}"}}',
        }
        for time, host, cpu, fields in points(count)
        for name, value in fields.items()
    )


@once
def _totals(lab, count):
    totals = Counter()
    for *_, fields in points(count):
        totals.update(fields)
    return totals


def _wide_table(lab, count):
    totals = {f'"{name}"': total for name, total in _totals(lab, count).items()}
    return Totals(lab, "postgres", count * LINES, totals)


def _ours(lab, size, *, is_wide):
    count = _messages_for(size)
    table = _wide_table(lab, count) if is_wide else Table(lab, "postgres", _readings(lab, count))
    writer.queue(lab, messages, count)
    columns = WIDE_COLUMNS if is_wide else "readings"
    command = writer.command(lab, table, "run", "--once", format="influx", columns=columns)
    return Trial(count * LINES * len(FIELDS), command, table)


def _telegraf(lab, size, *, is_wide):
    """Into a table of its own making, which has no key to keep up."""
    count = _messages_for(size)
    values = count * LINES * len(FIELDS)
    table, processors = _wide_table(lab, count), []
    if not is_wide:
        table.rows, table.totals = values, {"value": _totals(lab, count).total()}
        processors = [
            telegraf.section("[[processors.converter]]", order=1),
            telegraf.section("[processors.converter.fields]", float=WHOLES),
            telegraf.section("[[processors.unpivot]]", order=2, tag_key="metric"),
        ]
    command = writer.by_telegraf(lab, messages, count, table, *processors, data_format="influx")
    return Trial(values, command, table)


# The first two write a row for each value, and the wide ones a row for each line.
CONTESTANTS = {
    "headrace": Contestant(partial(_ours, is_wide=False)),
    "telegraf": Contestant(partial(_telegraf, is_wide=False)),
    "headrace-wide": Contestant(partial(_ours, is_wide=True)),
    "telegraf-wide": Contestant(partial(_telegraf, is_wide=True)),
}
CASES = {"writer-influx": Case(1_000_000, CONTESTANTS)}
