"""Keeps the benchmark working: our own side of each main case, tiny and with no Java."""

import pytest

from tests.bench import latency, report, writer
from tests.bench.__main__ import MAIN, ROUTES
from tests.bench.lab import Lab
from tests.bench.trial import Failed, measure

SIZE = 200


@pytest.fixture
def lab(es_url, couchdb):
    with Lab() as lab:
        lab.search_url, lab.couch_url = es_url, couchdb.url
        yield lab


def test_our_side_of_the_main_cases_runs_and_a_wrong_result_does_not_count(lab):
    cases = MAIN | ROUTES
    for name in cases.keys() - {"writer-cratedb"}:
        timing = measure(cases[name].contestants["headrace"].prepare(lab, SIZE))
        assert 0 < timing.seconds <= timing.command_seconds
        assert timing.cpu_seconds > 0
        assert f"| headrace | {SIZE} |" in report.contest(name, {"headrace": [timing]})

    delays = latency.delays(lab, "postgres", SIZE)
    assert len(delays) == SIZE
    assert min(delays) > 0

    rounding = writer.ours(lab, SIZE)
    rounding.target.fetch(f"ALTER TABLE {rounding.target.name} ALTER p TYPE real[]")
    with pytest.raises(Failed, match="the table's content"):
        measure(rounding)
