"""Sweeps that are large enough to go through the index by ranges of keys."""

import random

import pytest

from headrace.settings import Share
from tests.enricher.site import once, rejects, totals

PARENTS, CHILDREN = 300, 4
RULES = {"key_field": "boss", "fill": {"led_by": {"marker": "?", "from": "name"}}}


def load(site, key_mapping, *odd):
    """Siblings lie far apart, and pages are short. Return what the children should become."""
    mappings = {"properties": {"boss": key_mapping}}
    site.es("PUT", "", {"mappings": mappings, "settings": {"max_result_window": 100}})
    site.save(*({"_id": str(number), "name": f"n{number}"} for number in range(PARENTS)))
    bosses = {f"c{number}": number % PARENTS for number in range(PARENTS * CHILDREN)}
    shuffled = random.Random(0).sample(sorted(bosses), len(bosses))
    site.index(*({"_id": each, "boss": bosses[each], "led_by": "?"} for each in shuffled), *odd)
    return {each: {"boss": boss, "led_by": f"n{boss}"} for each, boss in bosses.items()}


def documents(site):
    site.es("PUT", "/_settings", {"max_result_window": None})
    return site.documents()


def scrolls(site):
    return site.es("GET", "/_stats/search")["_all"]["total"]["search"]["scroll_total"]


@pytest.mark.parametrize(
    ("key_mapping", "has_ranges"),
    [({"type": "long"}, True), ({"type": "keyword", "doc_values": False}, False)],
)
async def test_each_match_is_met_once_however_the_key_is_mapped(
    site, enricher, key_mapping, has_ranges
):
    keyless = {"led_by": "?"}
    expected = load(site, key_mapping, {"_id": "keyless", **keyless})

    result = await once(enricher(**RULES))

    assert totals(result) == "1,201 received, 1,200 written, 0 rejected, 1 skipped (no_key 1)"
    assert (scrolls(site) > 1) == has_ranges
    assert documents(site) == expected | {"keyless": keyless}


async def test_replicas_fill_their_own_keys_however_the_cluster_spells_them(site, enricher):
    whole = {f"w{n}": {"boss": float(n), "led_by": "?"} for n in range(8)}  # kept as "7.0"
    too_long = {"long": {"boss": "x" * 20, "led_by": "?"}}
    lists = {f"l{n}": {"boss": [n], "led_by": "?"} for n in range(8)}
    odd = ({"_id": key, **each} for key, each in (whole | too_long | lists).items())
    expected = load(site, {"type": "keyword", "ignore_above": 10}, *odd)
    site.save({"_id": "x" * 20, "name": "X"})
    ours = sum(Share(0, 2).holds(str(number % PARENTS)) for number in range(PARENTS * CHILDREN))
    ours += sum(map(Share(0, 2).holds, [*map(str, range(8)), "x" * 20]))

    first = await once(enricher(**RULES, share="0/2"))
    assert f" {ours:,} written" in totals(first)
    second = await once(enricher(**RULES, share="1/2"))

    assert rejects(first) | rejects(second) == dict.fromkeys(lists, "bad_key")
    expected |= {key: each | {"led_by": f"n{key[1]}"} for key, each in whole.items()}
    assert documents(site) == expected | lists | {"long": {"boss": "x" * 20, "led_by": "X"}}


async def test_a_lost_page_of_a_range_loses_no_document(site, enricher, proxy):
    expected = load(site, {"type": "keyword"})
    search = proxy(site.es_url)
    search.cut_after(b'"exists":{"field":"boss"}')

    await once(enricher(**RULES, es_url=search.url_for(site.es_url)))

    assert search.cuts == 1
    assert documents(site) == expected
