import pytest

from headrace_enricher.rules.fills import Fills
from headrace_enricher.search import Shape
from headrace_enricher.search.shape import EVERYTHING
from headrace_enricher.sweep.markers import marked
from tests.enricher.site import settings


@pytest.mark.parametrize(
    ("setting", "value", "field"),
    [
        ("index.mapping.ignore_above", "4", {"company": {"type": "keyword"}}),
        ("index.mapping.total_fields.ignore_dynamic_beyond_limit", "true", {}),
    ],
)
def test_a_marker_that_the_index_leaves_out_is_not_searched_for(setting, value, field):
    [rule, _] = Fills(settings()).rules
    index = {"settings": {"index.uuid": "u"}, "mappings": {"properties": field}}
    assert marked(Shape("i", index), rule) != EVERYTHING
    index["settings"][setting] = value
    assert marked(Shape("i", index), rule) == EVERYTHING
