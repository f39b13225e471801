import pytest

from headrace_enricher.rules.keys import Keys
from tests.enricher.site import settings


@pytest.mark.parametrize(
    ("given", "key", "parent"),
    [
        ({}, "636-544-512-0002", "636-544-512"),
        ({}, "636-544-512", None),
        ({"key_strip": "-"}, "636-544-512-0002", "636544512"),
        ({"key_template": "hq:{key}"}, "636-544-512-0002", "hq:636-544-512"),
        ({}, 6365445120002, "63654451200"),
        ({}, 6365445120002.0, "63654451200"),
        ({}, None, None),
        ({}, "", None),
        ({"key_field": "k", "fill": "{}", "mode": "sync"}, "636-544-512-0002", "636-544-512-0002"),
    ],
)
async def test_a_key_leads_to_its_parent(given, key, parent):
    assert await Keys(settings(**given)).parent_ids([key]) == [parent]


@pytest.mark.parametrize("key", ["636-544-51\ud800-0002", {"a": "b"}, ["a"], [], True, False, 1.5])
async def test_a_key_of_the_wrong_type_is_no_missing_key(key):
    [fault] = await Keys(settings()).parent_ids([key])
    assert fault.reason == "bad_key"
