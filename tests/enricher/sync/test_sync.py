"""`sync` on the company mapping, through outages, crashes and churn."""

import asyncio
import random
import signal

import pytest

from headrace.settings import Share
from headrace_enricher.sync.checkpoint import Checkpoint
from headrace_sandbox.traffic import companies
from tests.enricher.site import (
    branch,
    counts,
    enriched,
    errors,
    office,
    once,
    snapshot_reasons,
    totals,
)
from tests.support import eventually

HQ, OTHER_HQ = "111-111-111", "222-222-222"
ONE, TWO = f"{HQ}-0001", f"{HQ}-0002"


async def test_loads_branches_joined_into_a_new_index_and_then_writes_nothing(site, syncer):
    families = list(companies.families(300))
    site.load_couch(families)
    site.save({"_id": "_design/reports", "duns": "999-999-999-0001"})

    await once(syncer())

    assert site.documents() == enriched(families)
    mapping = site.es("GET", "/_mapping")[site.name]["mappings"]["properties"]
    assert (mapping["duns"]["type"], mapping["company"]["type"]) == ("keyword", "text")
    assert totals(await once(syncer())) == "0 received, 0 written, 0 rejected, 0 skipped"
    assert site.writes() == 1200


async def test_changes_wait_for_the_search_server_and_so_does_the_checkpoint(site, syncer, proxy):
    search = proxy(site.es_url)
    daemon = await syncer(es_url=search.url_for(site.es_url)).start()
    await eventually(lambda: daemon.metric("headrace_snapshot_progress_ratio"), 1)
    before = site.checkpoint()

    # An outage that began earlier could hold it before it has read the changes.
    search.cut_after(b"/_mget", times=10**6)
    families = list(companies.families(100))
    site.load_couch(families)
    await eventually(lambda: daemon.metric("headrace_errors_total", backend="search"))
    search.refuse()
    assert await daemon.metric("headrace_changes_pending")
    assert site.checkpoint() == before
    assert not await daemon.ready()

    search.cut_after(b"", times=0)
    search.allow()
    await eventually(site.is_caught_up)
    assert site.documents() == enriched(families)
    await eventually(lambda: daemon.metric("headrace_changes_pending"), 0)
    assert (await daemon.terminate()).code == 0


async def test_a_load_survives_cut_replies_and_kills(site, syncer, proxy, size):
    families = list(companies.families(size(1_500, 20_000)))
    site.load_couch(families)
    search, couch = proxy(site.es_url), proxy(site.couch_url)
    urls = {"es_url": search.url_for(site.es_url), "couch_url": couch.url_for(site.couch_url)}
    daemon, chance = syncer(**urls), random.Random(8)

    for _ in range(size(3, 20)):
        search.cut_after(b"/_bulk", skip=chance.randrange(2))
        couch.cut_after(b"include_docs", skip=chance.randrange(3))
        await daemon.start(max_rate=size(800, 2_000))
        await eventually(lambda: daemon.metric("headrace_records_received_total"))
        await asyncio.sleep(chance.uniform(0, 1.5))
        await daemon.kill()
    await once(daemon)

    assert search.cuts
    assert couch.cuts
    assert site.documents() == enriched(families)
    assert site.writes() == len(families) * 4
    assert (await daemon.run("verify")).code == 0
    removed = families[7].branches[0]["duns"]
    site.es("DELETE", f"/_doc/{removed}")
    result = await daemon.run("verify")
    assert result.code == 1
    assert result.stdout.splitlines()[0].split() == ["missing", removed]


async def test_a_snapshot_resumes_where_it_stopped(site, syncer):
    families = list(companies.families(400))
    site.load_couch(families)
    daemon = await syncer().start(max_rate=100)
    await eventually(lambda: daemon.metric("headrace_snapshot_progress_ratio"))
    assert (await daemon.terminate()).code == 0
    loaded = site.checkpoint()["rows_loaded"]
    assert 0 < loaded < 2000

    result = await once(daemon)

    assert totals(result).split(", ")[0] == f"{2000 - loaded:,} received"
    assert site.documents() == enriched(families)


async def test_branches_follow_their_headquarters_whenever_it_comes_or_changes(site, syncer):
    await syncer().start()
    site.save(office(ONE), office(TWO, "Own"))
    await eventually(lambda: site.company(ONE), "NO_COMPANY")

    for name in ("First", "Second", "Last"):
        site.save(office(HQ, name))
    await eventually(site.is_caught_up)
    assert site.documents() == {ONE: branch(ONE, "Last", "Last"), TWO: branch(TWO, "Own", "Own")}

    site.remove(HQ)
    await eventually(lambda: site.company(ONE), "NO_COMPANY")


async def test_a_change_that_maps_to_nothing_writes_nothing(site, syncer, size):
    [family] = companies.families(1, branches=size(1_200, 5_000))
    site.load_couch([family])
    await syncer().start()
    await eventually(site.is_caught_up)
    writes, headquarters = site.writes(), family.headquarters | {"_id": family.headquarters["duns"]}

    for number in range(100):
        site.save(headquarters | {"ein": number})
    await eventually(site.is_caught_up)
    assert site.writes() == writes

    family.headquarters["company_name"] = "Renamed"
    site.save(headquarters | family.headquarters)
    await eventually(site.is_caught_up)
    assert site.documents() == enriched([family])


async def test_deletes_and_key_changes_find_the_document_by_its_stamp(site, syncer):
    def undashed(duns, name=""):
        return office(duns, name) | {"_id": duns.replace("-", "")}

    three, moved = f"{HQ}-0003", f"{OTHER_HQ}-0009"
    site.save(undashed(HQ, "Acme"), undashed(OTHER_HQ, "Bolt"), *map(undashed, (ONE, TWO, three)))
    daemon = syncer(key_strip="-")
    await once(daemon)

    site.remove(ONE.replace("-", ""))
    site.save(undashed(TWO) | {"duns": moved})
    await once(daemon)

    assert site.documents() == {
        three: branch(three, "Acme", "Acme"),
        moved: branch(moved, "Bolt", "Bolt"),
    }


async def test_a_feed_that_rewinds_to_zero_changes_nothing(site, syncer):
    families = list(companies.families(600))
    site.load_couch(families)
    await once(syncer())
    site.remove(families[0].branches.pop()["duns"])
    await once(syncer())
    writes = site.writes()
    rewound = Checkpoint.unsealed(site.checkpoint())
    rewound.sequence = "0"
    site.checkpoint(rewound.sealed())

    result = await once(syncer())

    assert {"3,000 received", "0 written"} <= counts(result)
    assert "snapshot" not in result.stderr
    assert site.writes() == writes
    assert site.documents() == enriched(families)


async def test_converges_through_churn_of_the_whole_database(site, syncer, size):
    def version(seed):
        families = list(companies.families(size(250, 5_000), seed=seed))
        return families, [each | {"_id": each["duns"]} for each in companies.documents(families)]

    def write_headquarters_first(documents):
        site.save(*(each for each in documents if len(each["duns"]) == 11))
        site.save(*(each for each in documents if len(each["duns"]) > 11))

    markers_seen = 0

    def caught_up():
        nonlocal markers_seen
        markers_seen += sum("NO_" in str(each) for each in site.documents().values())
        return site.is_caught_up()

    await syncer().start()
    await eventually(site.is_caught_up)
    write_headquarters_first(version(1)[1])
    caught_up()
    write_headquarters_first(version(2)[1])
    await eventually(caught_up)
    ids = [each["_id"] for each in version(2)[1]]
    site.remove(*(each for each in ids if len(each) > 11))
    site.remove(*(each for each in ids if len(each) == 11))
    families, documents = version(3)
    write_headquarters_first(documents)

    await eventually(caught_up, timeout=200)
    assert site.documents() == enriched(families)
    assert markers_seen == 0


async def test_notices_a_database_or_an_index_that_is_created_again(site, syncer):
    site.load_couch(companies.families(30))
    daemon = await syncer().start()
    await eventually(site.is_caught_up)

    families = list(companies.families(60, first=20, seed=1))
    daemon.signal(signal.SIGSTOP)  # it meets the new database only when that is full
    site.empty_database()
    site.load_couch(families)
    daemon.signal(signal.SIGCONT)
    await eventually(lambda: daemon.metric("headrace_needs_attention", concern="held_deletes"))
    assert enriched(families).items() < site.documents().items()

    site.es("DELETE")
    await eventually(site.documents, enriched(families))
    assert await daemon.metric("headrace_snapshots_total") == 3
    await daemon.wait_ready()


@pytest.mark.parametrize("damage", [{"sequence": "now"}, {"ranges": 7}], ids=["subtle", "gross"])
async def test_a_damaged_checkpoint_means_a_reload_and_never_a_jump(site, syncer, damage):
    site.save(office(HQ, "Acme"), office(ONE))
    await once(syncer())
    site.remove(ONE)
    site.save(office(TWO))
    site.checkpoint(site.checkpoint() | damage)

    result = await once(syncer())

    assert snapshot_reasons(result) == ["the checkpoint is damaged"]
    assert site.documents() == {TWO: branch(TWO, "Acme", "Acme")}


async def test_works_on_an_index_that_a_late_write_created_with_a_dynamic_mapping(site, syncer):
    long_id = "x" * 300
    stamp = {"version": 1, "db": site.name, "id": ONE, "parent": HQ}
    site.index(branch(ONE, headrace=stamp))
    site.save(office(HQ, "Acme"), office(ONE), office(TWO) | {"_id": long_id})
    await once(syncer())

    site.remove(long_id)
    site.save(office(HQ, "Renamed"))
    await once(syncer())

    assert site.documents() == {ONE: branch(ONE, "Renamed", "Renamed")}


async def test_takes_over_a_loaders_index_only_when_told_to(site, syncer):
    site.save(office(HQ, "Acme"), office(ONE))
    theirs = branch("333-333-333-0001")
    site.index(branch(ONE, address="gone", rating=5), theirs)

    refused = await syncer().run("run", "--once")
    assert refused.code == 78
    assert errors(refused) == [site.plea_to_adopt(2)]
    assert site.writes() == 2

    await once(syncer(adopt=True))
    assert site.documents() == {ONE: branch(ONE, "Acme", "Acme", rating=5), theirs["duns"]: theirs}

    site.index(branch(TWO, "Theirs"))
    site.save(office(TWO))
    site.remove(ONE)
    assert (
        totals(await once(syncer()))
        == "2 received, 0 written, 1 rejected (foreign 1), 0 skipped, 1 deleted"
    )
    site.remove(TWO)
    await once(syncer())
    assert site.documents() == {TWO: branch(TWO, "Theirs"), theirs["duns"]: theirs}


async def test_two_sources_with_one_id_are_reported_and_the_survivor_stays(site, syncer):
    site.save(office(ONE, "B") | {"_id": "b"}, office(ONE, "A") | {"_id": "a"})
    assert "1 rejected (duplicate_id 1)" in counts(await once(syncer()))
    assert site.company(ONE) == "A"

    site.remove("a")
    await once(syncer())

    assert site.documents() == {ONE: branch(ONE, "B", "B")}


async def test_shares_split_the_work_and_a_new_count_starts_afresh(site, syncer):
    families = list(companies.families(60))
    site.load_couch(families)
    await once(syncer(share="0/2"))
    assert 0 < len(site.documents()) < 240
    assert len(site.documents()) == 4 * len({key[:11] for key in site.documents()})
    await once(syncer(share="1/2"))
    assert site.documents() == enriched(families)

    site.remove(*(family.branches.pop()["duns"] for family in families))
    await asyncio.gather(once(syncer(share="0/2")), once(syncer(share="1/2")))
    assert site.documents() == enriched(families)
    assert site.writes() == 240 + 60

    result = await once(syncer(share="0/1"))
    assert snapshot_reasons(result) == ["the rules or the number of shares changed"]
    assert site.writes() == 240 + 60


async def test_a_document_that_changes_share_is_taken_over_by_its_new_replica(site, syncer):
    first, second = (
        next(key for key in map(str, range(100)) if Share(number, 2).holds(key))
        for number in (0, 1)
    )
    site.save(
        {"_id": first, "name": "A"}, {"_id": second, "name": "B"}, {"_id": "x", "boss": first}
    )
    daemon = syncer(key_field="boss", fill={"led_by": {"marker": None, "from": "name"}})
    await once(daemon, share="0/2")

    site.save({"_id": "x", "boss": second})
    await once(daemon, share="0/2")
    assert site.documents() == {"x": {"boss": first, "led_by": "A"}}
    await once(daemon, share="1/2")
    assert site.documents() == {"x": {"boss": second, "led_by": "B"}}
