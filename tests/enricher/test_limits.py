"""Documents and ids at the limits: each is indexed or rejected, and holds up no other."""

import pytest

from headrace_sandbox.json_http import request
from headrace_sandbox.servers import CouchDB
from tests.enricher.site import (
    Site,
    branch,
    counts,
    office,
    once,
    rejects,
    totals,
)
from tests.support import eventually

HQ = "111-111-111"
ONE, TWO = f"{HQ}-0001", f"{HQ}-0002"
UNINDEXED = {"mappings": {"dynamic": False, "properties": {"duns": {"type": "keyword"}}}}


@pytest.mark.parametrize("mode", ["sweep", "sync"])
async def test_a_parents_large_value_is_not_copied_for_all_children_at_once(site, enricher, mode):
    ids = [f"{HQ}-{number:04}" for number in range(400)]
    site.es("PUT", "", UNINDEXED)
    if mode == "sweep":
        site.index(*map(branch, ids))
    site.save(office(HQ, "x" * 1_000_000), *map(office, ids))

    daemon = await enricher(mode=mode, concurrency=1).start()
    await eventually(lambda: daemon.metric("headrace_records_written_total"))

    assert daemon.peak_memory < 200 * 2**20  # the texts of the first page alone take more
    await daemon.kill()


async def test_a_sweep_over_large_parents_stays_small(site, enricher, size):
    keys = [f"111-111-{number:03}" for number in range(size(24, 50))]
    for key in keys:
        site.save(office(key, "Acme") | {"blob": "x" * 6_000_000})
    site.index(*(branch(f"{key}-0001") for key in keys))
    daemon = enricher()

    await once(daemon)

    assert daemon.peak_memory < 200 * 2**20
    assert {each["company"] for each in site.documents().values()} == {"Acme"}


async def test_the_children_of_a_parent_that_fits_no_reply_are_rejected_cheaply(
    site, syncer, serve
):
    couch = serve(CouchDB(config=["[couchdb]", "max_document_size = 20000000"]))
    roomy = Site(couch.url, site.es_url, site.name)
    children = [f"{HQ}-{number:04}" for number in range(200)]
    roomy.save(office(HQ, "Acme") | {"blob": "x" * 11_000_000})
    roomy.save(*map(office, children), office("222-222-222-0001"))
    daemon = syncer(couch_url=couch.url)

    result = await once(daemon)

    assert daemon.peak_memory < 200 * 2**20
    assert rejects(result) == dict.fromkeys([HQ, *children], "too_large")
    assert site.documents().keys() == {"222-222-222-0001"}


@pytest.mark.parametrize("mode", ["sweep", "sync"])
async def test_a_key_that_the_pattern_never_finishes_is_rejected(site, enricher, mode):
    runaway = "a" * 50
    site.save(office("hq", "Acme"), office(runaway), office("hq/1"))
    if mode == "sweep":
        site.index(branch(runaway), branch("hq/1"))

    result = await once(enricher(mode=mode, key_pattern=r"^((?:\w+-?)+)/\d+$"))

    assert rejects(result) == {runaway: "bad_key"}
    assert site.company("hq/1") == "Acme"


async def test_a_page_of_such_keys_leaves_the_daemon_able_to_stop(site, enricher):
    site.index(*(branch(f"{'a' * 50}{number}") for number in range(4000)))
    daemon = await enricher(key_pattern=r"^((?:\w+-?)+)/\d+$", shutdown_timeout="100ms").start()
    await daemon.wait_ready()

    result = await daemon.terminate()

    assert result.code == 0
    assert len(rejects(result)) < 4000


async def test_a_sweep_passes_a_document_whose_fields_fit_no_reply(site, enricher):
    site.es("PUT", "", UNINDEXED)
    site.save(office(HQ, "Acme"))
    site.index(branch(ONE, trade="x" * 11_000_000), branch(TWO))

    result = await once(enricher())

    assert {"1 written", "1 rejected (too_large 1)"} <= counts(result)
    assert site.get(TWO) == branch(TWO, "Acme", "Acme")


async def test_a_sweep_passes_a_document_that_is_nested_too_deeply(site, enricher):
    site.es("PUT", "", UNINDEXED)
    site.save(office(HQ, "Acme"))
    deep = b"[" * 600 + b'{"name": "?"}' + b"]" * 600
    lines = b'{"index": {"_id": "deep"}}\n{"duns": "%b", "buyer": %b}\n' % (ONE.encode(), deep)
    if error := site.es("POST", "/_bulk", lines)["items"][0]["index"].get("error"):
        pytest.skip(f"this search server stores no such document: {error}")
    site.index({"duns": TWO, "buyer": {"name": "?"}})

    result = await once(enricher(fill={"buyer.name": {"marker": "?", "from": "company_name"}}))

    assert {"1 written", "1 rejected (too_large 1)"} <= counts(result)
    assert site.get(TWO)["buyer"] == {"name": "Acme"}


async def test_changes_with_very_long_ids_do_not_stop_the_feed(site, syncer):
    copier = syncer(key_field="_id", fill={})
    await once(copier)
    site.save(*({"_id": f"{number:03}" + "x" * 100_000} for number in range(110)), {"_id": "a"})

    result = await once(copier)

    assert totals(result) == "111 received, 1 written, 110 rejected (bad_id 110), 0 skipped"
    assert site.is_caught_up()


async def test_a_key_that_is_no_id_in_a_partitioned_database_has_no_parent(site, enricher):
    site.couch("PUT", "-parts?partitioned=true")
    site.couch("PUT", "-parts/customer:7", {"name": "Ada"})
    site.index(*({"_id": key, "by": key, "name": "?"} for key in ("customer:7", "7", "a:_b")))

    fill = {"name": {"marker": "?", "from": "name"}}
    result = await once(enricher(couch_db=f"{site.name}-parts", key_field="by", fill=fill))

    assert totals(result) == "3 received, 1 written, 0 rejected, 2 skipped (orphan 2)"


async def test_a_lone_document_that_a_pipeline_turns_down_is_rejected(site, syncer):
    pipeline = f"{site.es_url}/_ingest/pipeline/{site.name}"
    definition = {"processors": [{"fail": {"message": "not wanted"}}]}
    if "error" in request("PUT", pipeline, definition, tolerate=(400,)):
        pytest.skip("this search server has no ingest processors")
    site.es("PUT", "", {"settings": {"index.default_pipeline": site.name}})
    site.save(office(ONE))

    result = await once(syncer())

    assert totals(result) == "1 received, 0 written, 1 rejected (refused 1), 0 skipped"
    site.es("DELETE")
    request("DELETE", pipeline)


async def test_a_lone_document_that_fails_for_no_clear_reason_holds_up_no_later_one(site, syncer):
    pipeline = f"{site.es_url}/_ingest/pipeline/{site.name}"
    calls_nothing = {"name": "absent", "if": f"ctx._id == '{ONE}'"}
    if "error" in request(
        "PUT", pipeline, {"processors": [{"pipeline": calls_nothing}]}, tolerate=(400,)
    ):
        pytest.skip("this search server has no ingest processors")
    site.es("PUT", "", {"settings": {"index.default_pipeline": site.name}})

    site.save(office(HQ, "Acme"), office(ONE))
    daemon = await syncer().start()
    await eventually(lambda: "writes are refused" in daemon.output)
    site.save(office(TWO))

    await eventually(lambda: daemon.metric("headrace_records_rejected_total", reason="refused"))
    assert site.company(TWO) == "Acme"
    await daemon.kill()
    site.es("DELETE")
    request("DELETE", pipeline)
