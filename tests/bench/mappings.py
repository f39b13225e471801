"""What the mapping language costs: the same orders under a plain and under a rich mapping."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, partial

import orjson

from headrace_sandbox.traffic import logs
from tests.bench import wide, writer
from tests.bench.checksum import checksum
from tests.bench.log_kinds import Kind
from tests.bench.tables import Table
from tests.bench.trial import Trial


@dataclass(frozen=True, eq=False)
class Mapping:
    settings: dict
    row: Callable  # given an order's time and the order


def _orders(count, first=0):
    for number in range(first, first + count):
        time = logs.START + timedelta(seconds=number)
        lines = [{"sku": f"A{(number + n) % 997}", "count": 1 + n} for n in range(1 + number % 3)]
        yield (
            time,
            {
                "time": time.isoformat(),
                "type": "order",
                "seq": number,
                "site": f"hall{number % 5}",
                "till": f"till{number % 12}",
                "total": 1 + number * 7_919 % 10**5,
                "lines": lines,
            },
        )


def _plain_row(time, order):
    return {"time": time} | {name: order[name] for name in ("seq", "site", "total")}


def _rich_row(time, order):
    place, skus = "{site}/{till}".format_map(order), [line["sku"] for line in order["lines"]]
    return {"time": time, "seq": order["seq"], "place": place, "skus": ",".join(skus)}


_COMMON = {"time": "timestamp", "seq": "int"}
PLAIN = Mapping({"columns": _COMMON | {"site": "text", "total": "int"}}, _plain_row)
# Every order meets the condition, so that both mappings give as many rows.
RICH = Mapping(
    {
        "columns": _COMMON
        | {
            "place": {"type": "text", "from": "{site}/{till}"},
            "skus": {"type": "text[]", "from": "lines.*.sku"},
        },
        "select": {"type": "order", "total": {"$gt": 0}},
    },
    _rich_row,
)


@cache
def log_kind(mapping):
    def records(count, first):
        for time, order in _orders(count, first):
            yield orjson.dumps(order) + b"\n", mapping.row(time, order)

    return Kind({"format": "json", **mapping.settings}, records)


def messages(count):
    return (("messbox/orders", orjson.dumps(order)) for _, order in _orders(count))


def _write(mapping, lab, size):
    table = Table(lab, "postgres", checksum(mapping.row(*each) for each in _orders(size)))
    writer.queue(lab, messages, size)
    return Trial(size, writer.command(lab, table, *wide.ONCE, **mapping.settings), table)


CASES = {
    "logs-mapping-plain": (20_000, partial(wide.harvest_log, log_kind(PLAIN))),
    "logs-mapping-rich": (20_000, partial(wide.harvest_log, log_kind(RICH))),
    "mqtt-mapping-plain": (20_000, partial(_write, PLAIN)),
    "mqtt-mapping-rich": (20_000, partial(_write, RICH)),
}
