import pytest

from headrace_harvester.hosts.busy import BusyRoutes


@pytest.mark.parametrize(("count", "part"), [(0, 16), (1, 16), (2, 16), (4, 8), (20, 2), (500, 1)])
def test_each_busy_route_keeps_a_part_and_a_stuck_one_takes_nothing_from_one_other(count, part):
    busy = BusyRoutes()
    busy.count = count
    assert busy.part_of(16) == part
