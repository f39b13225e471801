"""A tombstone deletes at once. Absence deletes only a few, and a wrong value nothing."""

import pytest

from headrace_enricher.sync.absences import allowance
from tests.enricher.site import errors, findings, once, rejects, totals
from tests.support import eventually

IDS = [f"d{number:03}" for number in range(100)]


@pytest.fixture
async def loaded(site, syncer):
    """A daemon that has indexed 100 documents under their `sku`."""
    site.save(*({"_id": each, "sku": f"s-{each}", "kind": "tool"} for each in IDS))
    daemon = syncer(key_field="sku", fill={})
    await once(daemon)
    return daemon


def plea(site, held, of=100):
    return (
        f"{held} of {of} documents in {site.name} are not deleted, though their sources are"
        f" missing from {site.name} or have no key: check the database, ENRICHER_KEY_FIELD and"
        " ENRICHER_KEY_PATTERN. `verify` lists them, and `verify --repair` deletes them"
    )


def test_the_allowance_is_a_small_share_and_never_the_whole_index():
    sizes = [1, 2, 20, 100, 1_000, 10**7]
    assert [allowance(each) for each in sizes] == [0, 1, 5, 10, 50, 10_000]


async def test_an_empty_database_deletes_nothing_until_a_repair_even_over_restarts(site, loaded):
    site.empty_database()
    assert (await loaded.run("check")).code == 1

    for _ in range(2):
        result = await loaded.run("run", "--once")
        assert (result.code, errors(result)) == (1, [plea(site, 100)])
    assert findings(await loaded.run("check")) == [f"checkpoint: {plea(site, 100)}"]

    await loaded.start()
    site.save({"_id": "new", "sku": "new"})
    await eventually(lambda: site.get("new"))
    status, body = await loaded.get("/readyz")
    assert (status, body.startswith("held_deletes: 100 of ")) == (503, True)
    assert len(site.documents()) == 101

    repair = await loaded.run("verify", "--repair")
    assert repair.stdout.splitlines()[-1] == "100 repaired: 0 written, 100 deleted"
    await loaded.wait_ready()
    assert await loaded.metric("headrace_needs_attention") == 0
    assert site.documents().keys() == {"new"}


@pytest.mark.parametrize("typo", [{"key_field": "skuu"}, {"key_pattern": "^x(.+)"}], ids=str)
async def test_a_typo_deletes_only_tombstones_and_mending_it_lifts_the_hold(site, loaded, typo):
    site.remove(*IDS[:30])

    result = await loaded.run("run", "--once", **typo)

    assert (result.code, errors(result)) == (1, [plea(site, 70, of=70)])
    assert site.documents().keys() == {f"s-{each}" for each in IDS[30:]}
    await once(loaded)
    assert len(site.documents()) == 70


async def test_tombstones_always_apply_and_are_not_called_written(site, loaded):
    site.remove(*IDS)

    result = await once(loaded)

    assert totals(result) == "100 received, 0 written, 0 rejected, 0 skipped, 100 deleted"
    assert site.documents() == {}


async def test_a_few_purged_documents_go_with_the_next_snapshot(site, loaded):
    site.purge(*IDS[:3])
    site.es("DELETE", "-checkpoints")

    await once(loaded)

    assert len(site.documents()) == 97


async def test_a_backlog_that_takes_the_keys_away_waits_whole(site, loaded):
    site.save(*({"_id": each, "renamed": each} for each in IDS))

    result = await loaded.run("run", "--once", max_rate=10)  # so in batches of ten

    assert (result.code, errors(result)) == (1, [plea(site, 100)])
    assert len(site.documents()) == 100


async def test_keys_that_go_a_few_at_a_time_count_together(site, loaded):
    site.save(*({"_id": each} for each in IDS[:6]))
    await once(loaded)
    site.save(*({"_id": each} for each in IDS[6:12]))

    result = await loaded.run("run", "--once")

    assert (result.code, errors(result)) == (1, [plea(site, 6, of=94)])
    assert len(site.documents()) == 94


async def test_an_old_id_goes_only_once_the_document_stands_under_its_new_one(site, loaded):
    site.save(*({"_id": each, "sku": f"t-{each}", "kind": "tool"} for each in IDS))
    await once(loaded)
    assert site.documents().keys() == {f"t-{each}" for each in IDS}

    await once(loaded, id_field="_id")
    assert site.documents().keys() == set(IDS)

    assert (await loaded.run("run", "--once", id_field="kind")).code == 1
    assert site.documents().keys() == {"tool", *IDS[1:]}


async def test_a_key_or_an_id_of_the_wrong_type_is_a_reject_and_its_document_stays(site, syncer):
    wrong = {
        "list": {"ref": {"key": ["a"]}, "code": "list"},
        "object": {"ref": {"key": {"a": 1}}, "code": "object"},
        "bool": {"ref": {"key": False}, "code": "bool"},
        "fraction": {"ref": {"key": 1.5}, "code": "fraction"},
        "path": {"ref": [{"key": "a"}], "code": "path"},
        "id": {"ref": {"key": "a"}, "code": ["id"]},
    }
    site.save(*({"_id": each, "ref": {"key": "a"}, "code": each} for each in wrong))
    daemon = syncer(key_field="ref.key", id_field="code", fill={})
    await once(daemon)
    before = site.documents()
    site.save(*({"_id": key, **document} for key, document in wrong.items()))

    for command in (["run", "--once"], ["verify"], ["verify", "--repair"]):
        result = await daemon.run(*command)
        assert rejects(result) == dict.fromkeys(wrong, "bad_key") | {"id": "bad_id"}
        assert result.code == (command[0] == "verify")
        assert site.documents() == before
