from headrace_enricher.commands.verify import Balance
from headrace_enricher.sync.claims import Claim
from headrace_sandbox.traffic import companies
from tests.enricher.site import branch, enriched, once


async def test_names_each_difference_and_repairs_only_what_is_ours(site, syncer):
    families = list(companies.families(150))
    site.load_couch(families)
    daemon = syncer()
    await once(daemon)
    missing, stale = (each["duns"] for each in families[0].branches[:2])
    surplus = families[1].branches.pop()["duns"]
    site.es("DELETE", f"/_doc/{missing}")
    site.es("POST", f"/_update/{stale}", {"doc": {"company": "Wrong"}})
    site.couch("POST", "/_purge", {surplus: [site.couch("GET", f"/{surplus}")["_rev"]]})
    theirs = branch("000-000-000-0001")
    site.index(theirs)
    writes = site.writes()

    found = await daemon.run("verify")
    assert found.code == 1
    assert sorted(line.split() for line in found.stdout.splitlines()[:3]) == [
        ["missing", missing],
        ["stale", stale],
        ["surplus", surplus],
    ]
    assert found.stdout.splitlines()[3].split(": ")[1] == "1 missing, 1 stale, 1 surplus"
    assert site.writes() == writes

    assert (await daemon.run("verify", "--repair")).code == 0
    assert site.documents() == enriched(families) | {theirs["duns"]: theirs}
    assert site.writes() == writes + 3
    assert (await daemon.run("verify")).code == 0


async def test_judges_a_swept_index_but_does_not_repair_it_unasked(site, enricher):
    site.load_both(list(companies.families(10)))
    sweeper = enricher()
    assert (await sweeper.run("verify")).code == 1
    assert (await sweeper.run("verify", "--repair")).code == 78

    await once(sweeper)

    assert (await sweeper.run("verify")).code == 0


async def test_an_index_that_is_right_costs_one_read_of_each_source(site, syncer, proxy):
    site.save(*({"_id": str(number), "n": number} for number in range(50)))
    copier = syncer(key_field="_id", fill={})
    await once(copier)
    couch = proxy(site.couch_url)
    couch.cut_after(b"/_bulk_get")

    result = await copier.run("verify", couch_url=couch.url_for(site.couch_url))

    assert result.code == 0
    assert couch.cuts == 0


def test_a_claim_without_a_source_stands_out_even_if_a_search_repeats_it():
    founded, surplus = [Claim(str(n), str(n)) for n in range(1000)], Claim("gone", "7")
    balance = Balance()
    balance.add((claim.index_id for claim in founded), 1)
    balance.add((claim.index_id for claim in reversed(founded)), -1)
    assert balance.is_even

    balance.add([surplus.index_id] * 2, -1)
    unmatched = balance.unmatched([*founded, surplus])
    assert surplus in unmatched
    assert len(unmatched) < 10
