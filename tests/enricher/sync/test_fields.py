"""Which fields the index holds, and as what types."""

import pytest

from tests.enricher.site import findings, once

ITEM = {"_id": "a", "name": "Saw", "price": 5, "city": "Bern", "boss": "b"}
FIELDS = {"name": "name", "cost": "price", "to.city": "city"}


@pytest.mark.parametrize(
    ("before", "after", "left"),
    [
        (FIELDS, {"name": "name"}, {"name": "Saw"}),
        (FIELDS, {"to": "{name} {city}"}, {"to": "Saw Bern"}),
        (None, {"name": "name"}, {"name": "Saw"}),
        (FIELDS, None, {"name": "Saw", "price": 5, "city": "Bern", "boss": "b"}),
    ],
    ids=["fewer", "reshaped", "from_a_copy", "to_a_copy"],
)
async def test_a_field_that_leaves_the_settings_goes_and_other_writers_fields_stay(
    site, copier, before, after, left
):
    site.es("PUT", "", {"mappings": {"dynamic": False}})
    site.save(ITEM)
    await once(copier, fields=before)
    site.es("POST", "/_update/a", {"doc": {"theirs": 1}})
    assert (await copier.run("verify", fields=after)).stdout.splitlines()[0] == "stale    a"

    await once(copier, fields=after)

    assert site.documents() == {"a": left | {"theirs": 1}}


async def test_a_field_that_left_is_free_for_another_writer(site, syncer):
    site.save(ITEM, {"_id": "b", "name": "Bo"})
    daemon = syncer(key_field="boss", id_field="_id", fields=FIELDS)
    await once(daemon, fill={"to.boss": {"marker": None, "from": "name"}})
    await once(daemon, fill={})
    assert site.get("a")["to"] == {"city": "Bern"}

    site.es("POST", "/_update/a", {"doc": {"to": {"boss": "Theirs"}}})

    assert (await daemon.run("verify", fill={}, fields=dict(reversed(FIELDS.items())))).code == 0


async def test_numbers_in_a_created_index_are_right_whichever_comes_first(site, copier):
    serial = 2**60 + 1
    site.save({"_id": "a", "price": 10, "lines": [{"kg": 0.5}], "serial": serial})
    await once(copier)
    site.save({"_id": "b", "price": 10.99, "lines": [{"kg": 16_777_217}], "serial": serial + 1})
    await once(copier)

    sums = {field: {"sum": {"field": field}} for field in ("price", "lines.kg")}
    found = site.es("POST", "/_search", {"aggs": sums})["aggregations"]
    assert found == {"price": {"value": 10 + 10.99}, "lines.kg": {"value": 16_777_217.5}}
    for query in ({"range": {"price": {"gt": 10.5}}}, {"term": {"serial": serial}}):
        assert site.es("POST", "/_count", {"query": query})["count"] == 1
    assert (await copier.run("check")).code == 0


async def test_check_names_a_field_that_cuts_its_fractions(site, copier):
    site.es("PUT")
    site.save(*({"_id": f"{n:04}", "n": n, "line": {"price": [10]}} for n in range(1500)))
    await once(copier)
    site.save({"_id": "1400", "line": {"price": [10.99]}})
    await once(copier)

    assert findings(await copier.run("check")) == [
        f"mapping: {site.name} maps line.price as long, which cannot hold 10.99, so ranges and"
        " sums are wrong: fill a new index that maps it as double"
    ]
