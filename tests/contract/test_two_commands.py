"""The manual's first result: an installed wheel goes from `suggest` to the right rows."""

import tomllib
from datetime import timedelta

import pytest

from headrace_sandbox.json_http import request
from headrace_sandbox.servers import Mosquitto, Postgres
from headrace_sandbox.traffic import boxes, companies, logs, shop
from tests.contract.installing import install
from tests.support import Database


@pytest.fixture
def installed(wheel, daemon, tmp_path):
    return lambda name, **given: daemon(
        name, scripts=install(name, wheel.as_uri(), tmp_path), **given
    )


@pytest.fixture
def database(serve):
    """Its own, since the tables are named after the source."""
    return Database(serve(Postgres()).url)


async def suggested(daemon, *options, **target):
    """`suggest` does without the target. Returns the routes' names."""
    result = await daemon.run("suggest", *options)
    assert result.code == 0
    (daemon.home / "routes.toml").write_text(result.stdout)
    daemon.settings |= {"routes_file": "routes.toml", **target}
    assert (await daemon.run("check")).code == 0
    assert (await daemon.run("run", "--once")).code == 0
    return sorted(tomllib.loads(result.stdout))


async def test_the_writer(installed, serve, database):
    broker = serve(Mosquitto())
    boxes.publish(broker.url, boxes.messages(3), retain=True)
    writer = installed("writer", mqtt_url=broker.url)
    assert await suggested(writer, "--for", "2s", db_url=database.url) == ["messbox"]

    boxes.publish(broker.url, boxes.messages(100, first=3, boxes=5))  # with two new boxes
    assert (await writer.run("run", "--once")).code == 0
    rows = {(row["id"], row["timestamp"]): row["p"] for row in await database.rows("messbox")}
    for reading in boxes.readings(100, first=3, boxes=5):
        assert rows[reading["ID"], boxes.time_of(reading["TS"])] == reading["P"]


async def test_the_harvester(installed, sshd, database):
    logs.append(sshd.root / "access.log", logs.access_lines(100, rate=1))
    logs.append(sshd.root / logs.NAME, logs.records(100, rate=1))
    login = {"ssh_key_file": sshd.client_key, "ssh_known_hosts": sshd.known_hosts}
    harvester = installed("harvester", sources=sshd.source("*.log"), **login)
    assert await suggested(harvester, db_url=database.url) == ["access", "epf_perf"]

    times = [logs.START + timedelta(seconds=second) for second in range(100)]
    requests = await database.rows("access", order_by="timestamp")
    statuses = [int(line.split()[8]) for line in logs.access_lines(100, rate=1)]
    assert [(row["timestamp"], row["status"]) for row in requests] == [
        *zip(times, statuses, strict=True)
    ]
    records = await database.rows("epf_perf", order_by="timestamp")
    levels = [line.split()[1].decode() for line in logs.records(100, rate=1)]
    assert [(row["timestamp"], row["level"]) for row in records] == [
        *zip(times, levels, strict=True)
    ]


@pytest.mark.xdist_group("opensearch")
async def test_the_enricher(installed, couchdb, es_url, name):
    shop.load(couchdb.url, name, [*shop.catalogue(), *shop.orders(100)])
    enricher = installed("enricher", couch_url=couchdb.url, couch_db=name)
    routes = await suggested(enricher, es_url=es_url)
    indices = {route: companies.read_index(es_url, route) for route in routes}
    request("DELETE", f"{es_url}/{','.join(routes)}")

    assert sorted(map(len, indices.values())) == [shop.PRODUCTS, shop.CUSTOMERS, 100]
    orders = max(indices.values(), key=len)
    for order in shop.orders(100):
        indexed = orders[order["_id"]]
        assert indexed["customer_name"] == f"Buyer {order['customer_id']}"
        names = [line["product_id"].replace("sku-", "Item ") for line in order["lines"]]
        assert indexed["product_names"] == names
