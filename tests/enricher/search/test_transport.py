import pytest

from headrace_enricher.search.transport import Reply


@pytest.mark.parametrize(
    ("body", "is_gateways"),
    [
        ({"error": {"type": "index_not_found_exception"}}, False),
        ({"_id": "a", "found": False}, False),
        ({"error": "404 page not found"}, True),
        ({"ok": False, "message": "Unknown resource."}, True),
    ],
)
def test_only_the_clusters_own_404_means_that_something_is_gone(body, is_gateways):
    assert Reply(404, body, 0).is_gateways_404 == is_gateways
