"""Where no document would be indexed, `check` fails only if it can prove a mistake."""

import pytest

from headrace.cli.checks import Report
from headrace.runtime.lifecycle import Run
from headrace_enricher.commands import database_pages
from headrace_enricher.commands.samples import keys_in_database
from headrace_enricher.couch.client import Couch
from headrace_sandbox.json_http import request
from tests.enricher.site import settings

REMEDY = "check ENRICHER_SELECT and ENRICHER_SKIP"
ENOUGH, NONE = 600, 0  # seconds


@pytest.fixture(scope="module")
def orders(couchdb):
    """One carrier hides among them."""
    documents = [{"_id": f"{n:04}", "type": "order", "total": 1.5} for n in range(1000)]
    documents.append({"_id": "0777x", "type": "carrier"})
    request("PUT", url := f"{couchdb.url}/fruitless")
    request("POST", f"{url}/_bulk_docs", {"docs": documents})
    yield {"mode": "sync", "couch_url": couchdb.url, "couch_db": "fruitless"}
    request("DELETE", url)


@pytest.fixture
def finding(orders, monkeypatch, capsys):
    async def check(seconds, **rules):
        monkeypatch.setattr(database_pages, "SEARCH_TIME", seconds)
        given, run = settings(**orders, **rules), Run(once=True, retry_budget=20)
        async with run.process.cleanup:
            await keys_in_database(given, Couch(given, run), [], Report())
        return capsys.readouterr().out.strip()

    return check


async def test_a_rare_type_is_found_or_else_only_warned_of(finding):
    carriers = {"type": "carrier"}
    assert await finding(ENOUGH, select=carriers) == "ok    keys: '0777x' is indexed as '0777x'"
    assert await finding(NONE, select=carriers) == (
        "warn  keys: time ran out after 100 documents, of which none is selected (type is 'order'):"
        f" {REMEDY}"
    )


@pytest.mark.parametrize(
    ("select", "seen"),
    [
        ({"type": "ordre"}, " (type is 'carrier' or 'order')"),
        ({"typ": "order"}, " (none has a value in typ)"),
        ({"_id": "x"}, ""),
    ],
)
async def test_a_typo_fails_once_all_is_read(finding, select, seen):
    assert await finding(ENOUGH, select=select) == (
        f"FAIL  keys: no document in fruitless is selected{seen}: {REMEDY}"
    )


async def test_many_rejects_are_proof_enough(finding):
    joins = {"customer": {"key": "total", "fields": {"name": "name"}}}
    assert (await finding(NONE, joins=joins)).startswith(
        "FAIL  keys: time ran out after 100 documents, of which none can be indexed: join customer:"
    )


async def test_a_route_for_what_others_leave_may_be_empty(finding):
    assert await finding(ENOUGH, skip={"type": {"$in": ["order", "carrier"]}}) == (
        "warn  keys: no document in fruitless gets past ENRICHER_SKIP, so the index may stay empty"
    )
