import pytest

from headrace_enricher.couch.client import Changes


@pytest.mark.parametrize(
    ("named", "read", "is_ahead"),
    [
        ("2-b", "2-b", False),
        ("9-b", "10-c", False),
        (None, None, False),
        ("2-b", "1-a", True),
        ("1-a", None, True),
        (None, "1-a", True),
    ],
)
def test_a_read_that_may_be_behind_the_feed_is_noticed(named, read, is_ahead):
    revisions = {"a": read} if read else {}
    assert Changes({"a": named}, 1, "1", 0).is_ahead_of(["a"], revisions) == is_ahead
