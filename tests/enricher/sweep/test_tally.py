from headrace_enricher.sweep.tally import Tally, pause


def test_idle_passes_come_less_and_less_often():
    assert [pause(10, idle, 0.1) for idle in range(8)] == [10, 10, 20, 40, 80, 160, 320, 320]
    assert pause(10, 6, 600) == 3000


def test_former_orphans_do_not_count_as_returned_markers():
    after = Tally(marked=50, cleared=50, filled_after_rewrite=50)
    assert after.returned_since(Tally(marked=40)) == 10
