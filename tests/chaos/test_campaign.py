import os
import re
import subprocess
import sys
from pathlib import Path

from tests.chaos.oracle import Tally, compare
from tests.chaos.patient import Patient
from tests.chaos.schedule import Fault, draw
from tests.chaos.soak import Trend
from tests.support import eventually


def campaign(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, "-m", "tests.chaos", *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    print(done.stderr, done.stdout)
    return done


def test_a_short_campaign_ends_exact(es_url):
    done = campaign("--seed=1", "--faults=30", "--pace=0.5", TEST_ES_URL=es_url)

    assert done.returncode == 0
    assert re.search(r"Passed: [1-9]\d faults .* 0 lost, 0 doubled, 0 wrong", done.stdout)


def test_a_writer_that_acknowledges_before_it_spools_is_caught():
    done = campaign(
        *("--sabotage", "--routes=writer", "--only=spool size", "--faults=1", "--patience=3")
    )

    assert done.returncode == 1
    assert re.search(r"FAILED: 1 faults .* [1-9]\d* lost, 0 doubled, 0 wrong", done.stdout)


async def test_a_route_that_stops_is_an_incident_though_its_process_lives(daemon, pg, mosquitto):
    await pg.execute(f"CREATE TABLE {pg.table} (other int)")
    writer = Patient("writers", daemon("writer"), is_lone=False)
    writer.add_route("unfit", db_url=pg.url, table=pg.table, mqtt_url=mosquitto.url)
    await writer.start()

    await eventually(lambda: writer.incidents)

    assert [each.split(": ")[:2] for each in writer.incidents] == [["writers", "unfit stopped"]]
    assert writer.daemon.running


def test_the_oracle_tells_lost_from_doubled_from_wrong():
    written = [("kept", 1), ("twice", 2), ("twice", 2), ("lost", 3), ("doubled", 4), ("bent", 5)]
    found = [*written[:3], ("doubled", 4), ("doubled", 4), ("bent", 6), ("invented", 7)]

    assert compare("sink", written, written[::-1]).is_exact
    assert compare("sink", written, found) == Tally("sink", 6, lost=1, doubled=1, wrong=2)


def test_a_seed_replays_its_schedule():
    faults = [Fault(f"kind {number}", "target", None) for number in range(10)]

    assert draw(faults, 7, 50, 1) == draw(faults, 7, 50, 1) != draw(faults, 8, 50, 1)
    assert {event.fault for event in draw(faults, 7, 10, 1)} == set(faults)


def test_a_soak_tells_a_leak_from_warming_up_and_brief_peaks():
    steady = [5] * 20 + ([12] * 9 + [40]) * 8
    leaking = [12 + number // 10 for number in range(100)]

    assert Trend.of("daemon", "tasks", steady).is_flat
    assert not Trend.of("daemon", "tasks", leaking).is_flat
