"""Whose a checkpoint is, and those that version 0.1.0 stored."""

import hashlib
import json
import shutil
from pathlib import Path

import orjson
import pytest

from headrace_enricher.sync.checkpoint import Checkpoint
from headrace_sandbox.servers import CouchDB
from headrace_sandbox.traffic import companies
from tests.enricher.site import Site, enriched, errors, findings, once, totals
from tests.support import eventually

STORED = Path(__file__).parents[2] / "fixtures/enricher"
FAMILIES = list(companies.families(42))  # what the database held for the stored snapshot
NOTHING = "0 received, 0 written, 0 rejected, 0 skipped"


def stored(name):
    return json.loads((STORED / name).read_text())


def resealed(checkpoint, **changes):
    content = {name: value for name, value in checkpoint.items() if name != "checksum"} | changes
    text = orjson.dumps(content, option=orjson.OPT_SORT_KEYS)
    return content | {"checksum": hashlib.sha256(text).hexdigest()}


def alarm(site, reason):
    return (
        f"{reason}, so a snapshot makes {site.name} agree with what {site.name} holds now: check"
        " ENRICHER_COUCH_URL, and confirm with `verify --repair` that this database is the"
        " right one"
    )


@pytest.fixture
def upgraded(site):
    """The stored index and checkpoint, with the ids that these servers gave out. Their count."""
    site.load_couch(FAMILIES)
    site.es("PUT", "", {"mappings": stored("mapping.json")})
    documents = [json.loads(line) for line in (STORED / "documents.jsonl").read_text().splitlines()]
    site.index(*(each | {"headrace": each["headrace"] | {"db": site.name}} for each in documents))
    database, index = (
        site.couch("GET"),
        site.es("GET", "/_settings")[site.name]["settings"]["index"],
    )
    ids = {
        "database_created": database["instance_start_time"],
        "sequence": database["update_seq"],
        "index_uuid": index["uuid"],
    }
    site.es("PUT", "-checkpoints", {"mappings": {"dynamic": False}})
    site.checkpoint(resealed(stored("checkpoint.json"), **ids))
    return len(documents)


def test_a_checkpoint_with_fewer_fields_or_more_is_not_damaged():
    old = stored("checkpoint.json")
    assert Checkpoint.unsealed(old).rows_loaded == 30
    assert Checkpoint.unsealed(resealed(old, added_later=1)) == Checkpoint.unsealed(old)
    assert Checkpoint.unsealed(old | {"rows_loaded": 31}) is None


async def test_a_stored_snapshot_goes_on_and_rewrites_nothing(site, syncer, upgraded):
    assert (await syncer().run("check")).code == 0

    result = await once(syncer())

    assert (
        totals(result)
        == f"180 received, {168 - upgraded} written, 0 rejected, 36 skipped (no_key 36)"
    )
    assert site.documents() == enriched(FAMILIES)
    assert (await syncer().run("verify", "--repair")).code == 0
    assert site.writes() == 168


async def test_a_field_leaves_stored_documents_too(site, syncer, upgraded):
    await once(syncer())

    await once(syncer(fields={"duns": "duns", "company": "company_name", "trade": "trade_name"}))

    assert {tuple(sorted(each)) for each in site.documents().values()} == {
        ("company", "duns", "trade")
    }


async def test_a_newer_format_is_refused_by_name_and_left_untouched(site, syncer, upgraded):
    newer = resealed(site.checkpoint(), version=2, ranges="of another shape")
    site.checkpoint(newer)
    refusal = (
        f"the checkpoint {site.name}:{site.name}:0 in {site.checkpoints} has format 2, and this"
        " version reads format 1: run the newer version that wrote it"
    )

    assert errors(await syncer().run("run", "--once")) == [refusal]
    assert errors(await syncer().run("verify", "--repair")) == [refusal]
    assert findings(await syncer().run("check")) == [f"index: {refusal}"]
    assert (site.checkpoint(), site.writes()) == (newer, upgraded)
    assert site.es("GET", "/_mapping")[site.name]["mappings"] == stored("mapping.json")


async def test_another_spelling_of_the_index_or_the_server_keeps_the_checkpoint(
    site, syncer, proxy
):
    site.load_couch(FAMILIES)
    await once(syncer())
    site.es("PUT", f"/_alias/{site.name}-alias")
    couch_url = proxy(site.couch_url).url_for(site.couch_url)

    assert totals(await once(syncer(es_index=f"{site.name}-alias", couch_url=couch_url))) == NOTHING
    assert site.checkpoint() is None
    assert totals(await once(syncer())) == NOTHING


async def test_another_servers_database_is_reported_until_a_repair(site, syncer, serve):
    staging = Site(serve(CouchDB()).url, site.es_url, site.name)
    for each in (site, staging):
        each.load_couch(FAMILIES)
    await once(syncer())
    daemon = syncer(couch_url=staging.couch_url)
    message = alarm(site, "the checkpoint belongs to another CouchDB server")

    assert findings(await daemon.run("check")) == [f"checkpoint: {message}"]
    assert errors(await daemon.run("run", "--once")) == [message]
    await daemon.start()
    await eventually(lambda: daemon.get("/readyz"), (503, f"foreign_state: {message}\n"))
    assert await daemon.metric("headrace_needs_attention", concern="foreign_state") == 1

    assert (await daemon.run("verify", "--repair")).code == 0
    await daemon.wait_ready()


async def test_a_new_uuid_around_the_same_files_is_no_other_server(site, syncer):
    site.load_couch(FAMILIES)
    await once(syncer())
    site.checkpoint(resealed(site.checkpoint(), server_uuid="of the container before"))

    assert totals(await once(syncer())) == NOTHING


async def test_a_database_that_went_back_is_reported(site, syncer, serve, tmp_path):
    couch = serve(CouchDB())
    restored = Site(couch.url, site.es_url, site.name)
    restored.load_couch(FAMILIES[:30])
    shards = couch.folder / "data/shards"
    shutil.copytree(shards, tmp_path / "backup")
    restored.load_couch(FAMILIES[30:])
    daemon = syncer(couch_url=couch.url)
    await once(daemon)
    couch.kill()
    shutil.copytree(tmp_path / "backup", shards, dirs_exist_ok=True)
    couch.start()
    message = alarm(site, "the database is behind the checkpoint")

    assert findings(await daemon.run("check")) == [f"checkpoint: {message}"]
    assert message in errors(await daemon.run("run", "--once"))
    assert site.documents() == enriched(FAMILIES)


async def test_documents_whose_database_is_gone_are_reported_as_orphaned(site, copier):
    other = f"{site.name}_other"
    site.couch("PUT", "_other")
    site.couch("PUT", "_other/a", {})
    site.save({"_id": "b"})
    await once(copier, couch_db=other)
    await once(copier, adopt=True)
    assert findings(await copier.run("check"), "warn") == [
        f"checkpoint: {site.name} also holds 1 documents from the database {other}, which need"
        " their own sync"
    ]

    site.couch("DELETE", "_other")

    assert (await copier.run("check")).code == 1
    await copier.start()
    await eventually(lambda: copier.metric("headrace_needs_attention", concern="orphaned_state"))
    site.es("DELETE", "/_doc/a?refresh=true")
    await copier.wait_ready()
