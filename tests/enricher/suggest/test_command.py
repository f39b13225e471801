"""The real command, and what it prints through `check`, `run` and `verify`."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from headrace.runtime.lifecycle import Run
from headrace.settings import Environment
from headrace.suggest import routes_file
from headrace_enricher.couch import ranges
from headrace_enricher.couch.client import Couch
from headrace_enricher.suggest import database
from headrace_enricher.suggest.command import suggest
from headrace_sandbox.json_http import request
from tests.enricher.site import errors, settings
from tests.enricher.suggest.helpers import comments, many, printed

ROOT = Path(__file__).parents[3]
PUBLIC_COMPANIES = ROOT.parent / "shared/data/companies"


@pytest.fixture
def couch(couchdb, name):
    """A database with no search server beside it."""

    def call(method, path="", body=None):
        return request(method, f"{couchdb.url}/{name}{path}", body)

    call("PUT")
    yield call
    call("DELETE")


def samples_in_the_manual():
    for page in ("enricher.md", "indices.md"):
        text = (ROOT / "docs" / page).read_text()
        for block in re.findall(r"```json\n(.*?)```", text, re.DOTALL):
            if isinstance(value := json.loads(block), list):
                yield value
            elif all(isinstance(each, dict) for each in value.values()):  # an index, by id
                yield [{"_id": key, **each} for key, each in value.items()]
        yield from ([json.loads(each)] for each in re.findall(r'`(\{"votes".*?)`', text))


def test_the_samples_in_the_manual_are_all_indexed():
    samples = list(samples_in_the_manual())
    assert len(samples) >= 3
    for each in samples:
        assert f" {len(each)} of the {len(each)} sampled documents are" in comments(printed(each))


@pytest.mark.skipif(not PUBLIC_COMPANIES.is_dir(), reason="../shared/data/companies is absent")
async def test_the_public_companies_are_all_indexed(daemon):
    result = await daemon("enricher").run("suggest", *sorted(PUBLIC_COMPANIES.glob("*.json")))

    assert result.code == 0, result.output
    assert "2,000 of the 2,000 sampled documents are indexed." in result.stderr.splitlines()
    assert tomllib.loads(result.stdout)["documents"]["select"] == {}


async def test_from_a_database_to_joined_documents(site, daemon, tmp_path):
    odd = [1, 2.5, "x", True, "2024-01-02"]
    orders = many(
        5,
        "order:",
        type="order",
        customer_id=7,
        card="4111111111111111",
        note=lambda n: odd[n - 1],
        extra=lambda n: {"a": 1} if n % 2 else "none",
        votes=lambda n: {f"u{n}{each}": 1 for each in range(300)},
    )
    customer = {"_id": "customer:7", "type": "customer", "name": "Corner Bakery"}
    site.save(*orders, customer, {"_id": "settings", "theme": "dark"}, {"_id": "_design/x"})
    before = site.couch("GET")["update_seq"]

    result = await daemon("enricher", couch_url=site.couch_url, couch_db=site.name).run("suggest")

    assert result.code == 0, result.output
    assert "41111111" not in result.output
    assert site.couch("GET")["update_seq"] == before
    assert site.couch("GET", "/_local_docs")["rows"] == []
    (tmp_path / "routes.toml").write_text(result.stdout)
    enricher = daemon("enricher", **site.settings, routes_file=tmp_path / "routes.toml")
    for command in (["check"], ["run", "--once"], ["verify"]):
        result = await enricher.run(*command)
        assert result.code == 0, result.output
    assert site.documents("_order") == {
        each["_id"]: {k: v for k, v in each.items() if k not in ("_id", "card")}
        | {"customer_name": "Corner Bakery"}
        for each in orders
    }
    assert list(site.documents("_customer")) == ["customer:7"]
    assert list(site.documents("_other")) == ["settings"]


async def test_an_empty_or_missing_database_gives_no_file(couch, couchdb, name, daemon):
    couch("PUT", "/_design/x", {})
    enricher = daemon("enricher", couch_url=couchdb.url)
    missing = f"CouchDB answered 404 for {name}x (Database does not exist.)"

    for database_name, message in (
        (name, f"{name} has no documents, so there is nothing to suggest"),
        (f"{name}x", f"{missing}: check ENRICHER_COUCH_DB"),
    ):
        result = await enricher.run("suggest", couch_db=database_name)
        assert (result.code, result.stdout, errors(result)) == (1, "", [message])


def test_rare_types_are_found_without_reading_all_ids(couch, couchdb, name, monkeypatch):
    for limit, value in {"MOST_LISTED": 0, "PROBES": 10, "OLDEST": 1}.items():
        monkeypatch.setattr(database, limit, value)
    hidden = {"_id": "order:1234x", "type": "carrier", "name": "Barge"}  # only a key leads to it
    documents = [
        *many(2000, "order:", type="order", carrier=hidden["_id"]),
        *many(3, "product:", type="product", price=1),
        *many(1500, "visit:", type="visit", page="/"),
    ]
    couch("POST", "/_bulk_docs", {"docs": [*documents, hidden]})
    environment = Environment({"ENRICHER_COUCH_URL": couchdb.url, "ENRICHER_COUCH_DB": name})

    text = routes_file(suggest(environment, []))

    assert re.search(r"from [0-9]{3} of the 3,504 documents", text)
    *typed, other = tomllib.loads(text).values()
    assert {each["select"]["type"] for each in typed} == {"order", "product", "visit", "carrier"}
    assert other["skip"] == {"$or": [each["select"] for each in typed]}


async def test_the_sample_of_check_has_a_rare_type_too(couch, couchdb, name):
    documents = [*many(400, "order:"), *many(2, "product:"), *many(900, "visit:")]
    couch("POST", "/_bulk_docs", {"docs": documents})
    run = Run(once=True, retry_budget=20)

    async with run.process.cleanup:
        client = Couch(settings(couch_url=couchdb.url, couch_db=name), run)
        ids = {each["_id"] async for some in ranges.sample(client, 4, 5) for each in some}

    assert "product:1" in ids
