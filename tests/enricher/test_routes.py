"""Several routes in one enricher."""

import json
import re

import pytest

from headrace_sandbox.traffic import companies
from tests.enricher.site import Site, branch, enriched, errors, findings, office, once
from tests.support import eventually

PARENT, CHILD = "111-111-111", "111-111-111-0001"
FAMILY = office(PARENT, "Acme"), office(CHILD)


@pytest.fixture
def sites(couchdb, es_url, site):
    """Further sites, which keep their checkpoints with those of `site`."""
    made = []

    def create(*suffixes):
        made.extend(Site(couchdb.url, es_url, f"{site.name}_{each}") for each in suffixes)
        return made[-len(suffixes) :]

    yield create
    for each in made:
        each.clear_away()


def route(site, mode="sync", **keys):
    keys = {"mode": mode, "couch_db": site.name} | keys
    return "".join([f"[{site.name}]\n", *(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())])


def lines_of(result, site):
    """A route's lines, less its name and the time that a summary ends with."""
    ours = re.findall(rf"^route {site.name}: (.*)", result.stdout, re.MULTILINE)
    return [re.sub(r" in [0-9.]+ s$", "", line) for line in ours]


@pytest.fixture
def mixed(sites, enricher):
    synced, swept = sites("synced", "swept")
    synced.save(*FAMILY)
    swept.save(*FAMILY)
    swept.index(branch(CHILD))
    return synced, swept, enricher(routes=route(synced) + route(swept, "sweep"))


async def test_a_sync_and_a_sweep_fill_the_indices_that_they_are_named_after(site, mixed):
    synced, swept, daemon = mixed

    result = await once(daemon)

    assert lines_of(result, synced) == ["2 received, 1 written, 0 rejected, 1 skipped (no_key 1)"]
    assert lines_of(result, swept) == ["1 received, 1 written, 0 rejected, 0 skipped"]
    assert synced.company(CHILD) == swept.company(CHILD) == "Acme"
    assert site.es("GET", tolerate=(404,))["status"] == 404


async def test_each_command_covers_all_routes_and_names_them(mixed):
    synced, swept, daemon = mixed

    checked = await daemon.run("check")
    assert checked.code == 0, checked.output
    named = {line.split(":")[0] for line in findings(checked, "")}
    assert named == {f"route {synced.name}", f"route {swept.name}"}

    dry = await once(daemon, "--dry-run")
    assert lines_of(dry, swept)[0] == "dry run: 1 of 1 documents with a marker would be filled"
    assert lines_of(dry, synced)[0] == (
        "left out: --dry-run is for a sweep; `verify` shows what sync would change"
    )
    assert synced.documents() == {}

    alone = await once(daemon, "--route", synced.name)
    assert lines_of(alone, swept) == []
    assert (synced.company(CHILD), swept.company(CHILD)) == ("Acme", "NO_COMPANY")

    synced.es("DELETE", f"/_doc/{CHILD}")
    verified = await daemon.run("verify")
    assert lines_of(verified, synced) == [
        f"missing  {CHILD}",
        "2 CouchDB documents read: 1 missing, 0 stale, 0 surplus",
    ]
    assert lines_of(verified, swept) == [
        "left out: `verify` is for sync; `run --once --dry-run` shows a sweep's work"
    ]
    assert (verified.code, errors(verified)) == (
        1,
        [f"route {synced.name}: the index differs from CouchDB: `verify --repair` mends it"],
    )


async def test_every_series_has_its_route(mixed):
    synced, swept, daemon = mixed
    await daemon.start()
    await daemon.wait_ready()

    samples = (await daemon.metrics()).samples

    assert {s.labels["route"] for s in samples if "route" in s.labels} == {synced.name, swept.name}
    orphans = [s.labels["route"] for s in samples if s.labels.get("reason") == "orphan"]
    assert sorted(orphans) == [swept.name, synced.name]
    assert (await daemon.terminate()).code == 0


async def test_a_lone_enricher_moved_into_a_route_goes_on_from_its_checkpoint(site, enricher):
    site.load_couch(companies.families(20))
    await once(enricher(mode="sync"))
    writes = site.writes()
    site.save(office(CHILD, "Acme"))

    result = await once(enricher(routes=route(site), es_index=None))

    assert lines_of(result, site) == ["1 received, 1 written, 0 rejected, 0 skipped"]
    assert site.writes() == writes + 1


async def test_a_second_route_to_an_index_is_refused_also_through_an_alias(site, syncer):
    site.save(*FAMILY)
    await once(syncer())
    site.es("PUT", f"/_alias/{site.name}-alias")
    names = site.name, f"{site.name}-alias"
    daemon = syncer(routes="".join(f"[{name}]\n" for name in names))

    result = await daemon.run("run", "--once")

    assert result.code == 78
    assert errors(result) in [
        [
            f"route {loser}: es_index: would share the checkpoint and the documents of {site.name}"
            f" in {loser} with the route {winner}: give each its own index"
        ]
        for loser, winner in (names, names[::-1])
    ]
    assert (await daemon.run("check")).code == 1


async def test_a_broken_index_and_a_hung_server_hold_up_no_other_route(sites, enricher, proxy):
    broken, hung, sound = everyone = sites("broken", "hung", "sound")
    for each in everyone:
        each.save(*FAMILY)
    broken.es("PUT", body={"mappings": {"_routing": {"required": True}}})
    link = proxy(hung.couch_url)
    link.stall()
    routes = route(broken) + route(hung, couch_url=link.url_for(hung.couch_url)) + route(sound)
    daemon = await enricher(routes=routes).start()

    await eventually(lambda: sound.company(CHILD), "Acme")
    await eventually(
        lambda: daemon.metric("headrace_needs_attention", route=broken.name, concern="stopped")
    )

    async def unready():
        return {line.split(":")[0] for line in (await daemon.get("/readyz"))[1].splitlines()}

    await eventually(unready, {f"route {broken.name}", f"route {hung.name}"})

    broken.es("DELETE")
    link.resume()
    await eventually(lambda: (broken.company(CHILD), hung.company(CHILD)), ("Acme", "Acme"))
    await daemon.wait_ready()


async def test_a_route_with_a_backlog_lets_a_quiet_one_through(sites, enricher):
    busy, quiet = sites("busy", "quiet")
    busy.load_couch(companies.families(1000))
    daemon = await enricher(routes=route(busy, max_rate=20) + route(quiet)).start()
    await eventually(lambda: daemon.metric("headrace_records_written_total", route=busy.name))

    quiet.save(*FAMILY)

    await eventually(lambda: quiet.company(CHILD), "Acme")
    assert await daemon.metric("headrace_snapshot_progress_ratio", route=busy.name) < 1


async def test_routes_share_their_connections(sites, enricher, proxy, es_url):
    everyone = sites(*"abc")
    for each in everyone:
        each.es("PUT")
    search, couch = proxy(es_url), proxy(everyone[0].couch_url)
    daemon = enricher(
        routes="".join(map(route, everyone)),
        es_url=search.url_for(es_url),
        couch_url=couch.url_for(everyone[0].couch_url),
    )

    assert (await daemon.run("verify")).code == 0  # one route after the other

    assert (search.connections, couch.connections) == (1, 1)


async def test_ten_routes_load_their_backlogs_in_200_mb(site, sites, enricher, size):
    families = list(companies.families(size(600, 20_000)))
    site.load_couch(families)
    everyone = sites(*"0123456789")
    modes = ["sync", "sweep"] * 5
    for each in everyone[1::2]:
        companies.load_index(each.es_url, each.name, companies.with_markers(families))
    routes = [route(s, mode, couch_db=site.name) for s, mode in zip(everyone, modes, strict=True)]
    daemon = enricher(routes="".join(routes))

    await once(daemon, timeout=600)

    assert daemon.peak_memory < 200e6
    expected = enriched(families)
    assert [each.documents() == expected for each in everyone] == [True] * 10


async def test_ten_routes_of_large_documents_stay_within_200_mb(site, sites, enricher, size):
    lines = [{"sku": str(number), "count": number} for number in range(1000)]  # 25 kB
    offices = [office(f"{PARENT}-{n:04}", lines=lines) for n in range(size(120, 2000))]
    everyone = sites(*"0123456789")
    for each in everyone:
        each.es("PUT", body={"mappings": {"dynamic": False}})
    routes = "".join(route(each, couch_db=site.name) for each in everyone)
    daemon = enricher(routes=routes, key_field="_id", fill={})
    await once(daemon)
    site.save(*offices)  # after the snapshot, so they come as changes

    result = await once(daemon, timeout=600)

    summary = f"{len(offices):,} received, {len(offices):,} written, 0 rejected, 0 skipped"
    assert [lines_of(result, each) for each in everyone] == [[summary]] * 10
    assert daemon.peak_memory < 200e6
