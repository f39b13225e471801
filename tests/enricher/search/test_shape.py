import pytest

from headrace.errors import Stop
from headrace_enricher.search import Hit, Shape, delete


@pytest.mark.parametrize(
    "description",
    [
        {"settings": {"index.default_pipeline": "p"}},
        {"settings": {"index.final_pipeline": "p"}},
        {"settings": {"index.mapping.source.mode": "SYNTHETIC"}},
        {"mappings": {"properties": {"a": {"properties": {"v": {"type": "dense_vector"}}}}}},
    ],
)
def test_a_document_is_not_written_back_whole_where_that_could_change_it(description):
    plain = {"index.uuid": "u"}
    assert Shape("i", {"settings": plain}).may_rewrite
    special = description | {"settings": plain | description.get("settings", {})}
    assert not Shape("i", special).may_rewrite


def test_an_index_without_sequence_numbers_gets_no_write():
    index = {"settings": {"index.uuid": "u", "index.disable_sequence_numbers": "true"}}
    with pytest.raises(Stop, match="keeps no sequence numbers"):
        Shape("i", index).require_safe_writes([])
    with pytest.raises(Stop, match="keeps no sequence numbers"):
        delete(Hit("i", "a", None, -2, 0, 1, {}, is_whole=True))
