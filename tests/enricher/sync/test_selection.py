"""SELECT and SKIP: a document that changes is followed, and a setting that changes is doubted."""

import pytest

from headrace.settings import Share
from tests.enricher.site import counts, errors, once, totals

IDS = [f"d{number:02}" for number in range(40)]


@pytest.fixture
async def loaded(site, syncer):
    site.save(*({"_id": each, "type": "order"} for each in IDS))
    site.save({"_id": "draft", "type": "order", "draft": True}, {"_id": "note", "type": "note"})
    daemon = syncer(select={"type": "order"}, skip={"draft": True})
    assert "2 skipped (not_selected 1, matched_skip 1)" in counts(await once(daemon))
    return daemon


async def test_documents_that_stop_matching_go_however_many_they_are(site, loaded):
    site.save(*({"_id": each, "type": "archived"} for each in IDS[:20]))
    site.save(*({"_id": each, "type": "order", "draft": True} for each in IDS[20:39]))
    site.save({"_id": "draft", "type": "order"}, {"_id": "note", "type": "order"})

    await once(loaded)

    assert site.documents().keys() == {IDS[39], "draft", "note"}


async def test_a_typo_deletes_nothing_and_a_repair_confirms_a_narrower_choice(site, loaded):
    plea = (
        f"40 of 40 documents in {site.name} are not deleted, though their sources are missing from"
        f" {site.name} or are not selected: check the database, ENRICHER_SELECT and ENRICHER_SKIP."
        " `verify` lists them, and `verify --repair` deletes them"
    )
    site.save(*({"_id": each, "type": "order", "paid": True} for each in IDS[:30]))

    result = await loaded.run("run", "--once", select={"type": "ordre"})
    assert (result.code, errors(result)) == (1, [plea])
    assert len(site.documents()) == 40

    assert (await loaded.run("verify", "--repair", select={"paid": True})).code == 0
    await once(loaded, select={"paid": True})
    assert site.documents().keys() == set(IDS[:30])


async def test_a_replica_reads_only_its_own_documents_where_the_id_decides(site, syncer):
    ids = [str(number) for number in range(40)]
    ours = set(filter(Share(0, 2).holds, ids))
    site.save(*({"_id": each, "n": 1} for each in ids), {"_id": "_design/a"})
    daemon = syncer(select={})

    result = await once(daemon, share="0/2")
    assert totals(result) == f"{len(ours)} received, {len(ours)} written, 0 rejected, 0 skipped"
    assert site.documents().keys() == ours

    await once(daemon, share="1/2")
    site.remove(*ids[:10])
    site.save(*({"_id": each, "n": 2} for each in ids[10:]))
    for number in range(3):  # a new number of replicas, with changes waiting
        await once(daemon, share=f"{number}/3")
    assert site.documents() == {each: {"n": 2} for each in ids[10:]}


async def test_one_replica_reads_and_counts_a_child_whose_id_names_its_parent(site, syncer):
    parents = [f"p{number}" for number in range(8)]
    site.save(*({"_id": each, "name": each.upper()} for each in parents))
    site.save(*({"_id": f"{each}/{n}", "n": n} for each in parents for n in range(5)))
    fill = {"name": {"marker": None, "from": "name"}}
    daemon = syncer(key_field="_id", key_pattern="^(.+)/", fill=fill, select={"n": {"$gt": 1}})

    for number in range(3):
        ours = sum(map(Share(number, 3).holds, parents))
        result = await once(daemon, share=f"{number}/3")
        assert totals(result) == (
            f"{6 * ours} received, {3 * ours} written, 0 rejected,"
            f" {3 * ours} skipped (not_selected {3 * ours})"
        )
    assert site.documents() == {
        f"{each}/{n}": {"n": n, "name": each.upper()} for each in parents for n in (2, 3, 4)
    }
