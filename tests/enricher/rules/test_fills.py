from headrace_enricher.rules.fills import Fills
from tests.enricher.site import settings


def test_false_is_not_the_marker_zero():
    rules = Fills(settings(fill='{"n": {"marker": 0, "from": "n"}}'))
    assert rules.holds_marker({"n": 0})
    assert not rules.holds_marker({"n": False})
