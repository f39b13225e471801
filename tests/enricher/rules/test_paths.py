"""The enricher's settings, in the path language of all three daemons."""

import pytest

from headrace.errors import BadSettings
from headrace_enricher.sync.projection import Projection
from tests.enricher.site import settings


async def test_paths_in_the_key_the_fields_and_the_fills():
    fields = '{"last": "lines.-1.sku", "skus": "lines.*.sku", "\\\\@host": "{log.level}\\\\{{@t}}"}'
    fill = '{"phone": {"marker": null, "from": "phones.0"}}'
    projection = Projection(settings(mode="sync", key_field="refs.0", fields=fields, fill=fill))
    lines = [{"sku": "a"}, {"sku": "b"}]
    document = {"_id": "1", "refs": ["p"], "lines": lines, "log.level": "info", "@t": 7}
    [indexable] = (await projection.read([document])).values()
    source = projection.source(
        indexable, [{"p": projection.joins[0].inheritance({"phones": ["555"]})}]
    )
    assert source.pop("headrace")["parent"] == "p"
    assert source == {"last": "b", "skus": ["a", "b"], "@host": "info{7}", "phone": "555"}


@pytest.mark.parametrize(
    ("given", "start"),
    [
        ({"key_field": "$.a"}, """ENRICHER_KEY_FIELD: '$.a' is JSONPath: write "a", """),
        ({"key_field": "a.*"}, "ENRICHER_KEY_FIELD: 'a.*' finds a list, "),
        ({"id_field": "@topic"}, "ENRICHER_ID_FIELD: '@topic' is a reserved name, but here there"),
        (
            {"fields": '{"a": "{b[0]}"}'},
            """ENRICHER_FIELDS: a: 'b[0]' has brackets: write "b.0\"""",
        ),
        (
            {"fill": '{"a.*.b": {"marker": 0, "from": "b"}}'},
            "ENRICHER_FILL: a.*.b.[key]: 'a.*.b' has a wildcard",
        ),
    ],
)
def test_a_path_that_would_find_nothing_is_refused(given, start):
    with pytest.raises(BadSettings) as refusal:
        settings(**given)
    assert str(refusal.value)[: len(start)] == start
