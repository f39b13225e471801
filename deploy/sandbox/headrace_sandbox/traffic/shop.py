"""An invented shop's database, with customers, products and orders side by side.

shop.load(couchdb.url, name, [*shop.catalogue(), *shop.orders(1_000)])
"""

import random
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from threading import Event
from typing import Any

from headrace_sandbox.json_http import request
from headrace_sandbox.traffic.pacing import batches_due, keep_trying

Document = dict[str, Any]

CUSTOMERS, PRODUCTS = 50, 20
START = datetime(2024, 3, 1, tzinfo=UTC)


def catalogue() -> Iterator[Document]:
    for number in range(CUSTOMERS):
        contact = {"name": f"Buyer {number}", "email": f"buyer{number}@example.com"}
        yield {"_id": f"customer:{number}", "type": "customer", **contact}
    for number in range(PRODUCTS):
        offer = {"name": f"Item {number}", "price": number + 0.95}
        yield {"_id": f"sku-{number}", "type": "product", **offer}


def orders(count: int, *, first: int = 0) -> Iterator[Document]:
    """Each depends only on its number."""
    for number in range(first, first + count):
        chance = random.Random(number)
        products = chance.sample(range(PRODUCTS), chance.randint(1, 3))
        yield {
            "_id": f"order:{number:08}",
            "type": "order",
            "customer_id": chance.randrange(CUSTOMERS),
            "placed": (START + timedelta(minutes=number)).isoformat(),
            "status": chance.choice(["open", "paid", "shipped"]),
            "lines": [{"product_id": f"sku-{n}", "quantity": 1 + n % 3} for n in products],
        }


def load(url: str, database: str, documents: Iterable[Document]) -> None:
    """Creates the database if need be. A document that is there already stays as it is."""
    request("PUT", f"{url}/{database}", tolerate=(412,))
    request("POST", f"{url}/{database}/_bulk_docs", {"docs": list(documents)})


def run(url: str, database: str, stop: Event, *, rate: float, first: int) -> int:
    """Add `rate` orders a second until `stop` is set, and return how many that was."""
    added = 0
    for due in batches_due(rate, stop, every=0.5):
        if keep_trying(stop, load, url, database, list(orders(due, first=first + added))):
            added += due
    return added
