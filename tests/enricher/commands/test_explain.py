import asyncio

import pytest

from tests.enricher.site import branch, office, once

SHOP = {
    "select": {"type": "order", "total": {"$gt": 0}},
    "skip": {"test": True},
    "omit": "card",
    "joins": {
        "customer": {"key": "buyer", "template": "customer:{key}", "fields": {"who": "name"}},
        "products": {"key": "items", "fields": {"what": "name"}},
    },
}


def order(couch_id, **more):
    return {"_id": couch_id, "type": "order", "total": 1, **more}


async def verdicts(daemon, *ids):
    results = await asyncio.gather(*(daemon.run("explain", each) for each in ids))
    assert [each.code for each in results] == [0] * len(ids)
    return [each.stdout.splitlines()[-1].removeprefix("verdict: ") for each in results]


async def test_it_shows_the_source_each_join_and_both_documents(site, syncer):
    shop = syncer(**SHOP)
    site.save({"_id": "customer:1", "name": "Ada\x1b[2J\x9b"}, {"_id": "pen", "name": "Pén"})
    site.save(order("a", buyer=1, items=["pen", "ink"], card="4111111111111111"))
    before = await shop.run("explain", "a")
    assert before.stdout.splitlines()[-1] == "verdict: missing: sync has not run yet"
    assert site.es("GET", "*") == {}

    await once(shop)
    site.save({"_id": "pen", "name": "Nib"})
    result = await shop.run("explain", "a")

    lines = result.stdout.splitlines()
    assert [line for line in lines if not line.startswith(" ")] == [
        f"source: 'a' in {site.name}",
        "omit: ENRICHER_OMIT leaves out card, here too",
        "join customer: buyer leads to 'customer:1' (found)",
        "join products: items leads to 'pen' (found), 'ink' (missing)",
        f"should hold: 'a' in {site.name}",
        f"holds: 'a' in {site.name}",
        "verdict: stale in what: sync has changes yet to apply",
    ]
    assert lines.index('      "Nib"') < lines.index('      "Pén"')
    assert lines.count('    "who": "Ada\\u001b[2J\\x9b",') == 2
    assert "41111111" not in result.output
    assert site.writes() == 1


async def test_it_names_what_keeps_a_document_out(site, syncer):
    shop = syncer(**SHOP)
    site.save(order("right"), order("gone"), order("held"))
    await once(shop)
    site.save(order("free", total=0), order("trial", test=True), order("key", buyer={}))
    site.save(order("held", buyer={}))
    site.remove("gone")
    bad_key = "rejected as bad_key (ENRICHER_JOINS): join customer: buyer is {}, not a text or a"

    assert await verdicts(shop, "right", "free", "trial", "key", "held", "gone", "never") == [
        "the index holds what it should",
        'not indexed, since it does not meet ENRICHER_SELECT: {"total": {"$gt": 0}}',
        'not indexed, since it meets ENRICHER_SKIP: {"test": true}',
        f"{bad_key} whole number",
        f"{bad_key} whole number, and the index keeps its last version",
        "not indexed, since it was deleted. The one in the index is surplus: sync has changes yet"
        " to apply",
        "not indexed, since it has no source",
    ]


async def test_it_asks_the_cluster_why_it_refuses_a_document(site, copier):
    site.save({"_id": "first", "size": 1})
    await once(copier)
    site.save({"_id": "second", "size": "large", "unmapped": 1})
    site.save({"_id": "third", "size": {"width": 1}})
    mapping = site.es("GET", "/_mapping")

    for verdict in await verdicts(copier, "second", "third"):
        assert verdict.startswith(f"rejected as refused by {site.name} (")
        assert "failed to parse field [size] of type [double]" in verdict
    assert site.es("GET", "/_mapping") == mapping


@pytest.mark.only_on("elasticsearch")
async def test_a_user_who_may_only_read_gets_the_rest_of_the_answer(site, syncer, elasticsearch):
    names = [site.name, site.checkpoints]
    rights = {"indices": [{"names": names, "privileges": ["read", "view_index_metadata"]}]}
    reader = syncer(**SHOP, es_url=elasticsearch.add_user(site.name, rights))
    site.save(order("right", size=1), order("gone"))
    assert await verdicts(reader, "right") == ["missing: sync has not run yet"]
    await once(syncer(**SHOP))
    site.save(order("refused", size="large"))
    site.remove("gone")
    await once(syncer(**SHOP))

    assert await verdicts(reader, "right", "gone", "refused") == [
        "the index holds what it should",
        "not indexed, since it was deleted",
        "missing: sync has caught up, so see its log for a reject or a hold, and `verify --repair`",
    ]


@pytest.mark.usefixtures("only_full")
async def test_an_id_of_the_index_leads_to_its_source(site, syncer):
    register, duns = syncer(), "111-111-111-0001"
    site.save(office("111-111-111", "Acme"), *(office(duns) | {"_id": each} for each in "ab"))
    await once(register)

    assert await verdicts(register, duns, "b", "111-111-111") == [
        "the index holds what it should",
        f"rejected as duplicate_id: 'a' has the id '{duns}' too, and comes first"
        " (ENRICHER_KEY_FIELD)",
        "not indexed, since ENRICHER_KEY_PATTERN finds no key in '111-111-111'"
        " (ENRICHER_KEY_FIELD)",
    ]


async def test_for_a_sweep_it_follows_the_key_to_the_parent(site, enricher):
    site.save(office("111-111-111", "Acme"))
    site.index(branch("111-111-111-0001", trade="Own"), branch("222-222-222-0001"), routing="r")

    result = await enricher().run("explain", "111-111-111-0001")

    assert [line for line in result.stdout.splitlines() if not line.startswith(" ")] == [
        f"holds: '111-111-111-0001' in {site.name}",
        "join FILL: duns leads to '111-111-111' (found)",
        'company: gets "Acme", the parent\'s company_name',
        'trade: "Own" is no marker',
        f"should hold: '111-111-111-0001' in {site.name}",
        "verdict: the next sweep fills it",
    ]
    assert await verdicts(enricher(), "222-222-222-0001") == [
        f"skipped as orphan: {site.name} has no '222-222-222'. ENRICHER_KEY_PATTERN,"
        " ENRICHER_KEY_STRIP and ENRICHER_KEY_TEMPLATE make that id"
    ]
    assert site.writes() == 2
