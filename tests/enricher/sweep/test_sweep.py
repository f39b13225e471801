import json
import time
from pathlib import Path

import pytest

from headrace_sandbox.json_http import request
from headrace_sandbox.traffic import companies
from tests.enricher.site import (
    branch,
    counts,
    enriched,
    errors,
    office,
    once,
    rejects,
    totals,
)
from tests.support import eventually

PUBLIC_COMPANIES = Path(__file__).parents[4] / "shared/data/companies"
HQ = "111-111-111"
ONE, TWO, THREE = (f"{HQ}-000{number}" for number in (1, 2, 3))


@pytest.mark.skipif(not PUBLIC_COMPANIES.is_dir(), reason="../shared/data/companies is absent")
async def test_fills_the_public_companies_and_writes_no_other(site, enricher):
    branches, headquarters = (
        json.loads((PUBLIC_COMPANIES / f"{kind}.json").read_text())
        for kind in ("branches", "headquarters")
    )
    companies.load_couch(site.couch_url, site.name, headquarters + branches)
    companies.load_index(site.es_url, site.name, map(companies.as_indexed, branches))

    result = await once(enricher())

    parents = companies.by_id(headquarters)
    expected = [companies.as_indexed(each, parents[each["duns"][:11]]) for each in branches]
    assert site.documents() == companies.by_id(expected)
    example = site.get("636-544-512-0002")
    assert example["company"] == example["trade"] == "National Networks Corp."
    assert site.writes() == 1000 + 524
    assert "524 written" in counts(result)


async def test_only_a_field_that_holds_its_marker_changes(site, enricher):
    site.save(office(HQ, "Acme"))
    lookalike = branch(THREE, "no_company ltd", "NO_TRADE here")
    site.index(branch(ONE, trade="Own", note={"a": [1]}), branch(TWO, company="Own"), lookalike)

    await once(enricher())

    assert site.documents() == {
        ONE: branch(ONE, "Acme", "Own", note={"a": [1]}),
        TWO: branch(TWO, "Own", "Acme"),
        THREE: lookalike,
    }
    assert site.writes() == 3 + 2


async def test_orphans_starve_nobody_and_are_filled_when_their_parent_appears(site, enricher, size):
    orphans = size(4_500, 10_000)
    site.index(*(branch(f"000-000-000-{number:05}") for number in range(orphans)))
    families = list(companies.families(50))
    site.load_both(families)

    sweeper = await enricher(interval="100ms").start()
    await eventually(lambda: sweeper.metric("headrace_sweep_passes_total"))
    assert enriched(families).items() <= site.documents().items()
    assert await sweeper.metric("headrace_records_skipped_total", reason="orphan") >= orphans
    await eventually(lambda: sweeper.metric("headrace_markers_remaining"), orphans)

    site.save(office("000-000-000", "Found"))
    await eventually(lambda: sweeper.metric("headrace_markers_remaining"), 0)
    assert sum(each["trade"] == "Found" for each in site.documents().values()) == orphans
    assert await sweeper.metric("headrace_markers_returned_total") == 0
    assert (await sweeper.terminate()).code == 0


async def test_a_write_between_the_search_and_the_update_survives(site, enricher, proxy):
    site.es("PUT", "", {"mappings": {"_routing": {"required": True}}})
    site.save(office(HQ, "Acme"))
    site.index(branch(ONE), branch(TWO), branch(THREE), routing="r")
    slow_couch = proxy(site.couch_url, latency=2)
    sweeper = await enricher(couch_url=slow_couch.url_for(site.couch_url)).start()
    await eventually(lambda: sweeper.metric("headrace_records_received_total"), 3)

    slow_couch.stall()
    site.index(branch(ONE, company="Theirs", added=1), branch(TWO, "A", "B"), routing="r")
    site.es("DELETE", f"/_doc/{THREE}?routing=r")
    slow_couch.latency = 0
    slow_couch.resume()

    await eventually(lambda: sweeper.metric("headrace_sweep_passes_total"))
    assert await sweeper.metric("headrace_conflicts_total") == 3
    assert site.documents() == {
        ONE: branch(ONE, "Theirs", "Acme", added=1),
        TWO: branch(TWO, "A", "B"),
    }


async def test_every_mapping_behind_an_alias_gives_the_same_result(site, enricher):
    def both(field):
        return {"properties": {"company": field, "trade": field}}

    mappings = {
        "text": both({"type": "text"}),
        "bare": both({"type": "text", "index_options": "docs", "analyzer": "simple"}),
        "keyword": both({"type": "keyword"}),
        "short": both({"type": "keyword", "ignore_above": 4}),
        "unindexed": both({"type": "keyword", "index": False, "doc_values": False}),
        "dynamic": {},
        "unmapped": {"dynamic": False},
        "routed": {"_routing": {"required": True}},
    }
    site.save(office(HQ, "Acme"))
    for kind, mapping in mappings.items():
        shards = {"number_of_shards": 3 if kind == "routed" else 1}
        definition = {"mappings": mapping, "settings": shards, "aliases": {site.name: {}}}
        site.es("PUT", f"-{kind}", definition)
        documents = branch(ONE), branch(TWO, "no_company ltd", "x"), branch(THREE, "", None)
        site.index(*documents, suffix=f"-{kind}", **({"routing": "r"} if kind == "routed" else {}))

    await once(enricher())
    expected = {ONE: branch(ONE, "Acme", "Acme"), TWO: documents[1], THREE: documents[2]}
    assert {k: site.documents(f"-{k}") for k in mappings} == dict.fromkeys(mappings, expected)

    rule = {"marker": ["NO_TRADE", None], "from": "company_name"}
    await once(enricher(fill={"company": rule, "trade": rule}))
    expected[THREE] = branch(THREE, "Acme", "Acme")
    assert {k: site.documents(f"-{k}") for k in mappings} == dict.fromkeys(mappings, expected)


@pytest.mark.parametrize("pipeline", [False, True], ids=["rewritten", "updated"])
async def test_fills_nested_fields_and_missing_ones(site, enricher, pipeline):
    site.es("PUT", "", {"mappings": {"properties": {"lines": {"type": "nested"}}}})
    site.save({"_id": "customer:7", "profile": {"name": "Ada"}, "tier": 0})
    site.index(
        {"_id": "a", "ref": {"key": 7}, "buyer": {"name": "?", "age": 3}, "tier": 2},
        {"_id": "b", "ref.key": "7", "buyer.name": "n/a", "tier": None},
        {"_id": "c", "ref": {"key": 7}, "lines": [{"by": "?", "n": 1}, {"by": "Bo"}], "tier": 1},
    )
    pipeline_url = f"{site.es_url}/_ingest/pipeline/{site.name}"
    if pipeline:
        request("PUT", pipeline_url, {"processors": []})
        site.es("PUT", "/_settings", {"index.default_pipeline": site.name})
    fill = {
        "buyer.name": {"marker": ["?", "n/a", None], "from": "profile.name"},
        "lines.by": {"marker": "?", "from": "profile.name"},
        "tier": {"marker": None, "from": "tier"},
    }

    await once(enricher(key_field="ref.key", key_template="customer:{key}", fill=fill))

    assert site.documents() == {
        "a": {"ref": {"key": 7}, "buyer": {"name": "Ada", "age": 3}, "tier": 2},
        "b": {"ref.key": "7", "buyer.name": "Ada", "tier": 0},
        "c": {
            "ref": {"key": 7},
            "lines": [{"by": "Ada", "n": 1}, {"by": "Bo"}],
            "tier": 1,
            "buyer": {"name": "Ada"},
        },
    }
    if pipeline:
        site.es("PUT", "/_settings", {"index.default_pipeline": None})
        request("DELETE", pipeline_url)


async def test_an_index_with_source_excludes_is_refused(site, enricher):
    site.es("PUT", "", {"mappings": {"_source": {"excludes": ["hidden"]}}})
    site.save(office(HQ, "Acme"))
    site.index(branch(ONE, hidden="searchable"))

    result = await enricher().run("run", "--once")

    assert result.code == 1
    assert errors(result) == [
        f"the mapping of {site.name} excludes fields from _source, and a write would lose them:"
        " reindex into an index that keeps its whole _source"
    ]
    assert site.writes() == 1


async def test_what_cannot_be_filled_is_counted_by_reason(site, enricher):
    mapping = {"duns": {"type": "keyword"}, "size": {"type": "integer"}}
    site.es("PUT", "", {"mappings": {"properties": mapping}})
    site.save({"_id": "good", "size": 5}, {"_id": "bad", "size": "many"}, {"_id": "blank"})
    keys = ["good", "bad", "blank", "absent", "_design/x", None, True, ["good"]]
    site.index(*({"_id": str(n), "duns": key, "size": -1} for n, key in enumerate(keys)))

    result = await once(enricher(key_field="duns", fill={"size": {"marker": -1, "from": "size"}}))

    assert totals(result) == (
        "8 received, 1 written, 3 rejected (refused 1, bad_key 2),"
        " 4 skipped (orphan 2, no_key 1, no_value 1)"
    )
    assert rejects(result) == {"1": "refused", "6": "bad_key", "7": "bad_key"}
    assert site.get("0")["size"] == 5


async def test_large_documents_are_filled_without_being_fetched_whole(site, enricher):
    site.es("PUT", "", {"mappings": {"properties": {"blob": {"enabled": False}}}})
    site.save(office(HQ, "Acme"))
    ids = [f"{HQ}-{number:04}" for number in range(4)]
    site.index(*(branch(each, blob="x" * 3_000_000) for each in ids))

    await once(enricher())

    assert site.documents() == {i: branch(i, "Acme", "Acme", blob="x" * 3_000_000) for i in ids}


async def test_a_dry_run_shows_changes_and_writes_nothing(site, enricher):
    site.save(office(HQ, "Acme\x1b[2J"))
    site.index(branch(ONE, trade="Own"), branch("222-222-222-0001"))

    result = await once(enricher(), "--dry-run")

    assert result.stdout.splitlines()[1].split() == [ONE, "company", "NO_COMPANY", r"Acme\x1b[2J"]
    assert (
        result.stdout.splitlines()[2] == "dry run: 1 of 2 documents with a marker would be filled"
    )
    assert totals(result) == "2 received, 0 written, 0 rejected, 1 skipped (orphan 1)"
    assert site.writes() == 2
    assert (await enricher().run("run", "--dry-run")).code == 2


async def test_shares_split_the_work_by_parent(site, enricher):
    families = list(companies.families(40))
    site.load_both(families)
    before = site.documents()

    await once(enricher(share="0/2"))
    after = site.documents()
    filled = {key[:11] for key in after if after[key] != before[key]}
    waiting = {key[:11] for key, each in enriched(families).items() if after[key] != each}
    assert filled
    assert waiting
    assert not filled & waiting

    await once(enricher(share="1/2"))
    assert site.documents() == enriched(families)


async def test_a_rate_caps_the_documents_written(site, enricher):
    site.save(office(HQ, "Acme"))
    site.index(*(branch(f"{HQ}-{number:04}") for number in range(500)))
    started = time.monotonic()

    sweeper = await enricher(max_rate=20).start()
    written = await eventually(
        lambda: sweeper.metric("headrace_records_written_total"), lambda count: count >= 30
    )

    assert written <= 20 * (time.monotonic() - started) + 2
    result = await sweeper.terminate()
    assert result.code == 0
    assert "cut short" not in result.stderr


async def test_returning_markers_are_counted_and_the_log_points_to_sync(site, enricher):
    site.save(office(HQ, "Acme"))
    site.index(branch(ONE))
    sweeper = await enricher(interval="50ms").start()
    await eventually(lambda: sweeper.metric("headrace_sweep_passes_total"))

    site.save(office(HQ, "Renamed"))
    site.index(branch(TWO))
    await eventually(lambda: site.company(TWO), "Renamed")
    assert "ENRICHER_MODE=sync" not in sweeper.output

    site.index(branch(ONE))
    await eventually(lambda: sweeper.metric("headrace_markers_returned_total"), 1)
    await eventually(lambda: "ENRICHER_MODE=sync" in sweeper.output)


async def test_a_daemon_waits_unready_for_its_servers_and_its_index(site, enricher, proxy):
    couch, search = proxy(site.couch_url), proxy(site.es_url)
    couch.refuse()
    search.refuse()
    urls = {"couch_url": couch.url_for(site.couch_url), "es_url": search.url_for(site.es_url)}
    sweeper = await enricher(interval="100ms", **urls).start()
    await eventually(lambda: sweeper.metric("headrace_errors_total", backend="couchdb"))
    status, body = await sweeper.get("/readyz")
    assert status == 503
    assert [line.split(": ")[0] for line in body.splitlines()] == ["couchdb", "search"]

    couch.allow()
    search.allow()

    async def readiness():
        return (await sweeper.get("/readyz"))[1]

    await eventually(readiness, f"search: there is no index {site.name}: check ENRICHER_ES_INDEX\n")
    site.save(office(HQ, "Acme"))
    site.index(branch(ONE))
    await eventually(lambda: site.company(ONE), "Acme")
    await sweeper.wait_ready()


async def test_lost_pages_and_replies_lose_no_document(site, enricher, proxy):
    families = list(companies.families(2_000))
    site.create_for_one_scroll()
    site.load_both(families)
    search = proxy(site.es_url)
    search.cut_after(b"POST /_search/scroll")

    await once(enricher(es_url=search.url_for(site.es_url)))

    assert search.cuts == 1
    assert site.documents() == enriched(families)


async def test_a_pass_without_a_shard_is_never_reported_complete(site, enricher):
    site.save(office(HQ, "Acme"))
    site.es("PUT", "-here", {"aliases": {site.name: {}}})
    site.index(branch(ONE), suffix="-here")
    nowhere = {"index.routing.allocation.require._name": "nowhere"}
    definition = {"aliases": {site.name: {}}, "settings": nowhere}
    site.es("PUT", "-away?wait_for_active_shards=0", definition)

    result = await enricher(retry_budget="500ms").run("run", "--once")

    assert result.code == 1
    assert "incomplete" in result.stderr
    assert site.documents("-here") == {ONE: branch(ONE, "Acme", "Acme")}


async def test_a_write_block_is_waited_out_and_rejects_nothing(site, enricher):
    site.save(office(HQ, "Acme"))
    site.index(branch(ONE))
    site.es("PUT", "/_settings", {"index.blocks.write": True})
    sweeper = await enricher().start()
    await eventually(lambda: sweeper.metric("headrace_errors_total", backend="search"))
    assert not await sweeper.ready()

    site.es("PUT", "/_settings", {"index.blocks.write": False})

    await eventually(lambda: site.company(ONE), "Acme")
    assert await sweeper.metric("headrace_records_rejected_total") == 0


async def test_a_read_only_index_behind_an_alias_holds_up_no_other(site, enricher):
    site.save(office(HQ, "Acme"))
    for suffix in ("-1", "-2"):
        site.es("PUT", suffix, {"aliases": {site.name: {}}})
        site.index(branch(ONE), suffix=suffix)
    site.es("PUT", "-1/_settings", {"index.blocks.write": True})

    assert (
        totals(await once(enricher()))
        == "2 received, 1 written, 0 rejected, 1 skipped (read_only 1)"
    )
    assert site.documents("-2") == {ONE: branch(ONE, "Acme", "Acme")}


async def test_an_index_that_is_rebuilt_during_a_sweep_keeps_its_documents(site, enricher, proxy):
    site.save(office(HQ, "Acme"))
    site.index(branch(ONE))
    slow_couch = proxy(site.couch_url, latency=2)
    sweeper = await enricher(couch_url=slow_couch.url_for(site.couch_url)).start()
    await eventually(lambda: sweeper.metric("headrace_records_received_total"))

    slow_couch.stall()
    site.es("DELETE")
    site.index(branch(ONE, company="New"))  # under the same sequence number as the old one
    slow_couch.latency = 0
    slow_couch.resume()

    await eventually(lambda: sweeper.metric("headrace_sweep_passes_total"))
    assert site.documents() == {ONE: branch(ONE, "New", "Acme")}


async def test_an_update_that_fails_its_whole_request_is_singled_out(site, enricher):
    mapping = {"dynamic": False, "properties": {"duns": {"type": "keyword"}}}
    site.es("PUT", "", {"mappings": mapping})
    site.save(office(HQ, "Acme"))
    site.save(office("222-222-222", {"": 1, "x" * 60_000: 1}))
    # A large document makes the sweep send updates.
    site.index(branch(ONE, blob="x" * 4_000_000), branch("222-222-222-0001"), branch(TWO))

    result = await once(enricher())

    # Elasticsearch 8 takes a name that long.
    assert totals(result) in (
        "3 received, 2 written, 1 rejected (refused 1), 0 skipped",
        "3 received, 3 written, 0 rejected, 0 skipped",
    )
    assert site.company(ONE) == site.company(TWO) == "Acme"
