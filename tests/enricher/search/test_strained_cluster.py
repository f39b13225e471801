"""On a search server of its own, which refuses work early and forgets a scroll at once."""

import signal

import pytest

from headrace_sandbox.json_http import request
from headrace_sandbox.traffic import companies
from tests.enricher.site import (
    Site,
    branch,
    enriched,
    office,
    once,
    totals,
)
from tests.support import eventually

pytestmark = pytest.mark.xdist_group("strained-search")


@pytest.fixture(scope="module")
def strained(search_server):
    settings = {
        "thread_pool.write.size": 1,
        "thread_pool.write.queue_size": 1,
        "indexing_pressure.memory.limit": "512kb",
        "search.keep_alive_interval": "100ms",
        "node.attr.zone": "a",
    }
    with search_server(settings=settings) as server:
        yield server


@pytest.fixture
def site(couchdb, strained, name):
    site = Site(couchdb.url, strained.url, name)
    yield site
    site.clear_away()


def load_gently(site, documents):
    """One shard at a time, which even this server always takes."""
    documents = list(documents)
    for start in range(0, len(documents), 400):
        site.index(*documents[start : start + 400], routing=str(start))


async def test_concurrency_falls_on_429_and_only_refused_items_are_resent(site, enricher, size):
    site.es("PUT", "", {"settings": {"number_of_shards": 4}})
    site.save(office("000-000-000", "Light"))
    sweeper = await enricher(interval="20ms").start()

    async def limit_under_light_work():
        site.index(branch("000-000-000-0001"))
        await eventually(lambda: site.company("000-000-000-0001"), "Light")
        return await sweeper.metric("headrace_concurrency_limit")

    await eventually(limit_under_light_work, 4)
    await eventually(lambda: sweeper.metric("headrace_markers_remaining"), 0)
    before = await sweeper.metrics()
    sweeper.signal(signal.SIGSTOP)
    families = list(companies.families(size(2_000, 25_000)))
    site.load_couch(families)
    load_gently(site, companies.with_markers(families))
    marked = sum("NO_" in str(each) for each in companies.with_markers(families))
    sweeper.signal(signal.SIGCONT)
    limits = []

    async def rise_of(name):
        now = await sweeper.metrics()
        limits.append(now.total("headrace_concurrency_limit"))
        return now.total(name) - before.total(name)

    await eventually(lambda: rise_of("headrace_records_written_total"), marked, timeout=200)
    assert enriched(families).items() <= site.documents().items()
    assert await rise_of("headrace_throttled_total")
    assert await rise_of("headrace_conflicts_total") == 0  # as any second sending would be
    assert min(limits) < 4
    await eventually(limit_under_light_work, 4)


async def test_sync_splits_what_is_too_large_and_rejects_what_never_fits(site, syncer):
    fitting = [{"_id": f"{number:03}", "text": "x " * 10_000} for number in range(150)]
    site.save(*fitting, {"_id": "050 huge", "text": "x " * 400_000})

    result = await once(syncer(key_field="_id", fill={}))

    assert totals(result) == "151 received, 150 written, 1 rejected (too_large 1), 0 skipped"
    assert site.documents().keys() == {each["_id"] for each in fitting}


async def test_a_stall_past_the_scrolls_keep_alive_only_delays_the_sweep(site, enricher, proxy):
    families = list(companies.families(6_000))
    site.create_for_one_scroll()
    site.load_couch(families)
    load_gently(site, companies.with_markers(families))
    couch = proxy(site.couch_url, latency=1)
    settings = {"concurrency": 1, "scroll_keep_alive": "300ms"}
    sweeper = await enricher(couch_url=couch.url_for(site.couch_url), **settings).start()
    await eventually(lambda: sweeper.metric("headrace_records_received_total"))
    couch.stall()

    def open_scrolls():
        return site.es("GET", "/_stats/search")["_all"]["total"]["search"]["scroll_current"]

    await eventually(open_scrolls, 0)
    assert await sweeper.metric("headrace_sweep_passes_total") == 0
    couch.latency = 0
    couch.resume()

    await eventually(lambda: sweeper.metric("headrace_sweep_passes_total"), timeout=200)
    assert "expired" in sweeper.output
    assert site.documents() == enriched(families)


@pytest.mark.only_on("opensearch")
async def test_indices_are_created_under_forced_zone_awareness(site, syncer):
    awareness = {"attributes": "zone", "force.zone.values": "a,b,c", "balance": True}
    settings = {f"cluster.routing.allocation.awareness.{k}": v for k, v in awareness.items()}
    families = list(companies.families(5))
    site.load_couch(families)
    request("PUT", f"{site.es_url}/_cluster/settings", {"transient": settings})
    try:
        assert (await syncer().run("check")).code == 0
        await once(syncer())
    finally:
        request("PUT", f"{site.es_url}/_cluster/settings", {"transient": dict.fromkeys(settings)})

    assert site.documents() == enriched(families)
