from headrace_enricher.search.throttle import Limits


def test_concurrency_rises_by_steps_and_halves_once_for_each_overload():
    limits = Limits(8)
    for _ in range(100):
        limits.accepted()
    assert limits.at_once == 8

    era = limits.era
    for _ in range(8):
        limits.pushed_back(era)
    assert limits.at_once == 4

    for _ in range(4):
        limits.accepted()
    assert limits.at_once == 5
