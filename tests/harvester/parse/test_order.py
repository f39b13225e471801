"""In the hour that repeats, a time is right or it is a reject."""

import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from headrace_harvester.parse.hours import Trail
from headrace_harvester.parse.order import File
from tests.harvester.parse.times import BERLIN, SETTINGS, TURN, around, lines_of

TWICE = "came twice in Europe/Berlin, as daylight saving ended, and nothing shows which of the two"


def read(parse, moments, zone=BERLIN, **settings):
    text = "".join(f"{line}\n" for line in lines_of(moments, zone))
    result = parse(text, **SETTINGS | {"timezone": str(zone)} | settings)
    assert len(result.rows) + len(result.rejects) == len(moments)
    found = [datetime.fromisoformat(row["at"]) for row in result.rows]
    assert found == [datetime.fromtimestamp(row["truth"], UTC) for row in result.rows]
    return found


@pytest.mark.parametrize("seconds", [1, 60, 600, 1800])
def test_the_step_back_decides_each_time(parse, seconds):
    moments = around(-90, 90, seconds)
    assert read(parse, moments) == moments


@pytest.mark.parametrize(
    ("zone", "turn"),
    [
        ("America/New_York", datetime(2023, 11, 5, 6, tzinfo=UTC)),
        ("Australia/Lord_Howe", datetime(2024, 4, 6, 15, tzinfo=UTC)),  # by half an hour
        ("America/Sao_Paulo", datetime(2018, 2, 18, 2, tzinfo=UTC)),  # at midnight
        ("Europe/Dublin", TURN),  # whose summer time is its standard time
    ],
)
def test_other_zones(parse, zone, turn):
    moments = [turn + (each - TURN) for each in around(-90, 90)]
    assert read(parse, moments, ZoneInfo(zone)) == moments


def test_a_log_of_two_years(parse):
    moments = [each - timedelta(days=364) for each in around(-70, 70)] + around(-70, 70)
    assert read(parse, moments) == moments


@pytest.mark.parametrize("seed", range(10))
def test_lines_that_are_slightly_out_of_order_keep_their_times(parse, seed):
    chance, late = random.Random(seed), [2, 30, 240][seed % 3]
    moments = [each - timedelta(seconds=chance.randint(0, late)) for each in around(-70, 70, 7)]
    assert read(parse, moments) == moments


def test_no_log_with_gaps_and_late_lines_gives_a_wrong_time(parse):
    decided = 0
    for seed in range(150):
        chance = random.Random(seed)
        written = sorted(chance.sample(around(-80, 80), chance.randint(2, 12)))
        moments = [each - timedelta(seconds=chance.randint(0, 280)) for each in written]
        decided += sum(abs(each - TURN) < timedelta(hours=1) for each in read(parse, moments))
    assert decided > 300


@pytest.mark.parametrize(
    "moments",
    [
        around(-90, 0) + around(60, 90),
        around(-90, -60) + around(0, 90),
        around(-90, 90)[::-1],
        (around(-90, 0, 1800) + around(60, 90, 1800))[::-1],
        (around(-90, 0) + around(60, 90)) * 2,
        around(-90, -30) + around(-40, 0) + around(60, 90),
    ],
    ids=["first pass", "second pass", "backward", "few, backward", "device by device", "late"],
)
def test_what_the_order_does_not_prove_is_a_reject(parse, moments):
    outside = [each for each in moments if not -3600 <= (each - TURN).total_seconds() < 3600]
    assert read(parse, moments) == outside


def test_syslog_with_lines_that_do_not_match(parse):
    moments = around(-70, 70)
    text = "".join(f"{each.astimezone(BERLIN):%b %d %T} web app: up\n?\n" for each in moments)
    result = parse(text, format="syslog", timezone=str(BERLIN), modified=TURN + timedelta(days=9))
    assert [datetime.fromisoformat(row["timestamp"]) for row in result.rows] == moments


def test_parse_reads_a_pipe_twice():
    command = [Path(sys.executable).with_name("headrace-harvester"), "parse", "-"]
    env = {"HARVESTER_FORMAT": "syslog", "HARVESTER_TIMEZONE": "Europe/Berlin"}
    text = "2023-10-29T02:30:00 web x\n2024-10-27T02:50:00 web one\n2024-10-27T02:10:00 web two\n"
    result = subprocess.run(
        command, input=text, env=env, capture_output=True, text=True, check=True
    )
    assert [row[14:33] for row in result.stdout.splitlines()] == [
        "2024-10-27T00:50:00",
        "2024-10-27T01:10:00",
    ]
    assert f"2023-10-29 02:30:00 {TWICE}" in result.stderr


@pytest.mark.parametrize(
    ("one", "other", "is_one_log"),
    [
        ("/a/app.log", "/a/app.log.2.gz", True),
        ("/a/app.log", "/a/app.log-20241027", True),
        ("/a/app.log", "/a/app-2024-10-27-3.log.gz", True),
        ("/a/worker-1.log", "/a/worker-2.log", False),
        ("/a/10.0.0.1.log", "/a/10.0.0.2.log", False),
        ("/web.1/app.log", "/web.2/app.log", False),
    ],
)
def test_only_generations_of_one_log_are_read_together(one, other, is_one_log):
    assert (len({File("", "", path, 0, Trail()).log for path in (one, other)}) == 1) == is_one_log
