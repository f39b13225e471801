"""Times from clocks that cannot be believed, and from the hour that repeats."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from headrace.settings import Environment
from headrace_writer.decode.mapping import Mapping
from headrace_writer.messages import Message
from headrace_writer.settings import MappingSettings
from tests.support import eventually

TIMED = {"t": {"type": "timestamp", "key": True}, "n": "int"}
CHANGE = datetime(2024, 10, 27, 1, tzinfo=UTC)  # when 03:00 became 02:00 in Berlin
MINUTE = timedelta(minutes=1)


def years_ago(years):
    return (datetime.now(UTC) - timedelta(days=365.25 * years)).isoformat()


async def test_times_far_from_the_clock_are_rejects_that_can_be_replayed(db, writer_for):
    writer = await writer_for(db, columns=TIMED).up()
    ages = [0, 9.99, -0.5, 11, 30, 900, -2, -150]
    await writer.send(*({"t": years_ago(age), "n": n} for n, age in enumerate(ages)))
    await eventually(lambda: db.count(f"{db.table}_rejects"), 5)
    await writer.terminate()
    assert sorted(row["n"] for row in await db.rows()) == [0, 1, 2]
    result = await writer.run("replay", max_age="4100d")
    assert result.stdout.startswith("5 received, 1 written, 4 rejected (bad_timestamp 4)")

    await writer.send({"t": years_ago(11), "n": 8})
    await writer.run("run", "--once")
    has_partition = db.is_crate
    assert await db.count() == 4 + has_partition


def read(sent, arrival):
    """Each message has its true time as `n`. Gives the rows that are right, and the rejects."""
    variables = {"WRITER_COLUMNS": json.dumps(TIMED), "WRITER_TIMEZONE": "Europe/Berlin"}
    mapping = Mapping(Environment(variables).load(MappingSettings))
    right = rejected = 0
    for number, (topic, moment) in enumerate(sent):
        local = moment.astimezone(ZoneInfo("Europe/Berlin")).replace(tzinfo=None)
        payload = json.dumps({"t": local.isoformat(), "n": number}).encode()
        received = int(arrival(moment).timestamp() * 10**6) + number
        rows = mapping.decode([Message(topic, payload, len(payload), False, received, "token")])
        assert [datetime.fromisoformat(each) for each in rows.cells[0]] in ([], [moment])
        right, rejected = right + len(rows.ids), rejected + len(rows.refusals)
    return right, rejected


def each_minute(first, last, topic="meter"):
    return [(topic, CHANGE + MINUTE * n) for n in range(first, last)]


def test_a_live_device_is_read_rightly_through_the_repeated_hour():
    assert read(each_minute(-90, 90), arrival=lambda moment: moment) == (180, 0)


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("delivered", [0, 10, 30, 59, 64, 300])
def test_a_backlog_that_spans_the_repeated_hour_has_right_times_or_rejects(delivered, order):
    sent = list(order(each_minute(-90, delivered)))
    right, rejected = read(sent, arrival=lambda _: CHANGE + MINUTE * delivered)
    assert (right >= 30, right + rejected) == (True, len(sent))


def test_a_live_device_vouches_for_no_other():
    sent = [*each_minute(-10, 30), ("late", CHANGE - MINUTE * 30)]
    arrivals = {sent[-1][1]: CHANGE + MINUTE * 30}
    assert read(sent, arrival=lambda moment: arrivals.get(moment, moment)) == (40, 1)
