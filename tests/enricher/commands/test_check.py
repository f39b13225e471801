"""Where `check` is green `run` works, and elsewhere `check` gives the remedy."""

import pytest

from headrace_sandbox.traffic import companies
from tests.enricher.site import enriched, findings, once

FAMILIES = list(companies.families(30))
FILL = {"company": {"marker": "NO_COMPANY", "from": "company_name"}}
KEY_SETTINGS = "check ENRICHER_KEY_FIELD and ENRICHER_KEY_PATTERN"


@pytest.mark.parametrize("mode", ["sweep", "sync"])
async def test_an_index_with_tight_limits_on_searches_works(site, enricher, mode):
    site.es("PUT", "", {"settings": {"max_result_window": 50, "max_terms_count": 10}})
    daemon = enricher(mode=mode)
    if mode == "sync":
        await once(daemon)
        site.load_couch(FAMILIES)
    else:
        site.load_both(FAMILIES)

    assert (await daemon.run("check")).code == 0
    await once(daemon)

    assert (await daemon.run("verify")).code == 0
    site.es("PUT", "/_settings", {"max_result_window": None})
    assert site.documents() == enriched(FAMILIES)


@pytest.mark.only_on("elasticsearch")
@pytest.mark.parametrize(
    ("on_index", "on_checkpoints", "lacking"),
    [
        (["read", "write", "manage"], ["read", "write", "manage"], None),
        (["read", "write", "view_index_metadata", "maintenance"], ["all"], "indices:admin/create"),
        (["all"], ["read", "write", "view_index_metadata", "maintenance"], "indices:admin/create"),
        (["read", "manage"], ["all"], "indices:data/write/update"),
        (["read", "index", "manage"], ["all"], "may not delete"),
        (["all"], ["read", "manage"], "indices:data/write/update"),
    ],
    ids=["enough", "create", "create_checkpoints", "write", "delete", "write_checkpoints"],
)
async def test_a_missing_right_fails_check_before_the_index_exists(
    site, syncer, elasticsearch, on_index, on_checkpoints, lacking
):
    site.load_couch(FAMILIES)
    rights = {site.name: on_index, site.checkpoints: on_checkpoints}
    role = {"indices": [{"names": [name], "privileges": each} for name, each in rights.items()]}
    daemon = syncer(es_url=elasticsearch.add_user(site.name, role))

    result = await daemon.run("check")

    assert site.es("GET", "*") == {}
    assert [lacking in each for each in findings(result)] == ([True] if lacking else [])
    assert (await daemon.run("run", "--once")).code == result.code


async def test_an_index_that_cannot_be_created_or_searched_fails_check(site, syncer, enricher):
    [finding] = findings(await syncer().run("check", es_index=site.name.upper()))
    assert finding.startswith(f"permissions: {site.name.upper()} cannot be created, since")

    site.load_both(FAMILIES)
    for mode in ("sweep", "sync"):
        assert (
            await enricher(mode=mode, adopt=True).run("check", scroll_keep_alive="30d")
        ).code == 1

    site.es("PUT", "/_mapping", {"properties": {"headrace": {"type": "keyword"}}})
    assert findings(await syncer(adopt=True).run("check")) == [
        f"permissions: {site.name} cannot map the field headrace as sync needs it: use a new index"
    ]


@pytest.mark.parametrize("mode", ["sweep", "sync"])
async def test_settings_under_which_no_document_has_a_key_fail_check(site, enricher, mode):
    site.load_both(FAMILIES)
    daemon = enricher(mode=mode, adopt=True)
    remedy = KEY_SETTINGS + (", and ENRICHER_ID_FIELD if it is set" if mode == "sync" else "")
    where = "in" if mode == "sync" else "read from"

    for typo in ({"key_field": "dunz", "fill": FILL}, {"key_pattern": "^x(.+)"}):
        assert findings(await daemon.run("check", **typo)) == [
            f"keys: no document {where} {site.name} has a key: {remedy}"
        ]


async def test_a_sync_that_was_given_no_rules_is_pointed_to_select(site, syncer):
    site.save({"_id": "order:1", "type": "order"})

    assert findings(await syncer().run("check")) == [
        f"keys: no document in {site.name} has a key: the default rules take only a company"
        " register's branches, so choose your documents with ENRICHER_SELECT, where {} takes all"
    ]


async def test_a_sweep_that_can_fill_nothing_fails_check(site, enricher):
    site.load_both(FAMILIES[:1])
    wrong_source = {"company": {"marker": "NO_COMPANY", "from": "companyname"}}

    assert findings(await enricher().run("check", key_template="hq:{key}")) == [
        f"keys: no parent that was sought, such as 'hq:{FAMILIES[0].headquarters['duns']}', exists:"
        " check ENRICHER_KEY_TEMPLATE, ENRICHER_KEY_STRIP and ENRICHER_COUCH_DB"
    ]
    assert findings(await enricher().run("check", fill=wrong_source)) == [
        "keys: no parent that was read has a value to hand down: check `from` in ENRICHER_FILL"
    ]


async def test_one_key_among_many_documents_is_found(site, syncer):
    site.save(*({"_id": f"{number:04}"} for number in range(4000)), {"_id": "3990x", "sku": 7})

    result = await syncer(key_field="sku", fill={}).run("check")

    assert findings(result, "ok")[-1] == "keys: '3990x' is indexed as '7'"


async def test_an_index_that_would_refuse_every_document_fails_check(site, syncer):
    site.load_couch(FAMILIES)
    properties = {field: {"type": "keyword"} for field in ("duns", "company")}
    site.es("PUT", "", {"mappings": {"dynamic": "strict", "properties": properties}})
    site.es("PUT", "/_settings", {"index.default_pipeline": "absent"})

    assert findings(await syncer().run("check")) == [
        "permissions: the search cluster answered 400 (illegal_argument_exception: pipeline with id"
        f" [absent] does not exist): create it, or take it out of the settings of {site.name}",
        f"mapping: the strict mapping of {site.name} lacks address, trade, so documents would be"
        " rejected: map those fields, or leave them out of ENRICHER_FIELDS",
    ]
