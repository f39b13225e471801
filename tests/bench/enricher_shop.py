"""The enricher's joins. A record is an order, with a customer and three products."""

import random
import time
from contextlib import closing
from functools import partial
from itertools import chain, islice

from headrace_sandbox.json_http import request
from tests.bench import report
from tests.bench.checksum import checksum
from tests.bench.indices import Index
from tests.bench.lab import new_name, once
from tests.bench.trial import LONGEST_RUN, Case, Contestant, Trial, headrace, launched

CHILDREN = 100_000
JOINS = {
    "customer": {
        "key": "customer_id",
        "template": "customer:{key}",
        "fields": {"customer_name": "name"},
    },
    "products": {"key": "lines.*.product_id", "fields": {"product_names": "name"}},
}


def _parents(size):
    for number in range(size // 10):
        contact = {"email": f"buyer{number}@example.com", "city": f"Town {number % 500}"}
        yield {"_id": f"customer:{number}", "type": "customer", "name": f"Buyer {number}"} | contact
    for number in range(size // 100 + 1):
        yield {"_id": f"sku-{number}", "type": "product", "name": f"Item {number}", "stock": 5}


def _orders(size, customers):
    chance = random.Random(17)
    for number in range(size):
        lines = [
            {
                "product_id": f"sku-{chance.randrange(size // 100 + 1)}",
                "quantity": chance.randint(1, 5),
                "price": chance.randrange(100, 10_000) / 100,
            }
            for _ in range(3)
        ]
        yield {
            "_id": f"order:{number:08}",
            "type": "order",
            "customer_id": chance.randrange(customers),
            "placed": f"2026-{number % 12 + 1:02}-{number % 28 + 1:02}T10:{number % 60:02}:00Z",
            "status": chance.choice(["open", "paid", "shipped"]),
            "lines": lines,
        }


def _expected(orders, buyer=None):
    def row(order):
        items = [line["product_id"].replace("sku-", "Item ") for line in order["lines"]]
        name = buyer or f"Buyer {order['customer_id']}"
        return order | {"customer_name": name, "product_names": items}

    return checksum(map(row, orders))


def _new_database(lab, size, customers):
    url = f"{lab.couch_url}/{new_name()}"
    request("PUT", url)
    lab.callback(request, "DELETE", url, tolerate=(404,))
    documents = chain(_parents(size), _orders(size, customers))
    while batch := list(islice(documents, 5_000)):
        request("POST", f"{url}/_bulk_docs", {"docs": batch})
    return url


_shop = once(_new_database)


def _command(lab, database, index, *arguments, **settings):
    source = {"couch_url": lab.couch_url, "couch_db": database.rpartition("/")[2]}
    target = {"es_url": lab.search_url, "es_index": index.name}
    chosen = {"mode": "sync", "select": {"type": "order"}}
    return headrace("enricher", "run", *arguments, **source, **target, **chosen, **settings)


def load(joins, lab, size):
    index = Index(lab, (_expected if joins else checksum)(_orders(size, size // 10)))
    command = _command(lab, _shop(lab, size, size // 10), index, "--once", joins=joins)
    return Trial(size, command, index)


def measure_rename(lab, size):
    """One customer has all the orders. While they follow its new name, others are changed."""
    database, delays = _new_database(lab, size, 1), []

    def wait_for(count, query):
        deadline, body = time.time() + LONGEST_RUN, {"query": query}
        while (
            request("POST", f"{index.url}/_count", body, tolerate=(404, 503)).get("count") != count
        ):
            if process.child.exit_code is not None or time.time() > deadline:
                raise process.failure(f"the index never held {count:,} documents for {query}")
            time.sleep(0.05)

    def change(couch_id, **fields):
        request("PUT", f"{database}/{couch_id}", request("GET", f"{database}/{couch_id}") | fields)

    def with_buyer(name):
        return {"term": {"customer_name.keyword": name}}

    with (
        closing(Index(lab, _expected(_orders(size, 1), "Renamed"))) as index,
        launched(_command(lab, database, index, joins=JOINS, http_port="off")) as process,
    ):
        wait_for(size, with_buyer("Buyer 0"))
        cpu, started = process.usage.cpu_seconds, time.time()
        change("customer:0", name="Renamed")
        while not delays or index.writes() < 1.8 * size:
            time.sleep(0.5)
            note, sent = f"note{len(delays)}", time.time()
            change("order:00000000", note=note)
            wait_for(1, {"term": {"note.keyword": note}})
            delays.append((time.time() - sent) * 1_000)
        wait_for(size, with_buyer("Renamed"))
        rate, cpu = size / (time.time() - started), process.usage.cpu_seconds - cpu
        index.verify("")
        memory = process.usage.peak_memory / 1e6
    row = [f"{size:,}", f"{rate:,.0f}", report.spread(delays), f"{cpu:.1f}", f"{memory:.0f}"]
    headings = ["Children", "Children/s", "Another change to search, ms", "CPU s", "Peak MB"]
    return report.table("enricher-rename", headings, [row])


CASES = {
    "enricher-joins": Case(
        300_000,
        {"headrace": Contestant(partial(load, JOINS)), "plain-copy": Contestant(partial(load, {}))},
    )
}
