from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.errors import SetAside
from headrace.rows import Clock, Column, convert
from headrace.rows.timestamps import EPOCHS, UNIX_EPOCH, reader
from headrace.sql.spelling import as_texts

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)
moments = st.datetimes(datetime(1980, 1, 2), datetime(2199, 12, 30), timezones=st.just(UTC))
SAMPLE = datetime(2022, 10, 25, 9, 34, 20, 823000, UTC)
BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("filetime", 133111640608230000),
        ("filetime", "133111640608230009"),
        ("s", 1666690460.823),
        ("s", "1666690460.823"),
        ("ms", 1666690460823),
        ("ns", 1666690460823000999),
        ("iso", "2022-10-25T09:34:20.823Z"),
        ("iso", "2022-10-25t09:34:20.823000123z"),
        ("iso", " 2022-10-25 11:34:20,823"),
        ("iso", "2022-10-25 09:34:20.823 UTC"),
        ("iso", "2022-10-25 05:34:20.823 -0400"),
        ("iso", "20221025T093420.823Z"),
        ("%d.%m.%Y %H:%M:%S,%f", "25.10.2022 11:34:20,823"),
        ("%d/%b/%Y:%H:%M:%S.%f %z", "25/Oct/2022:10:34:20.823000000 +0100"),
    ],
)
def test_each_format_gives_the_same_moment(name, value):
    assert reader(name, Clock(BERLIN))(value) == SAMPLE


@seeded
@given(moments, st.sampled_from(list(EPOCHS)), st.sampled_from([*EPOCHS, "iso"]))
def test_an_epoch_is_exact_in_its_unit_and_refused_in_any_other(moment, unit, name):
    epoch = EPOCHS[unit]
    microseconds = (moment - UNIX_EPOCH) // timedelta(microseconds=1)
    ticks = (microseconds + epoch.seconds_to_1970 * 10**6) * epoch.ticks_per_second // 10**6
    if name == unit:
        lost = microseconds % max(1, 10**6 // epoch.ticks_per_second)
        assert reader(name, Clock())(ticks) == moment - timedelta(microseconds=lost)
    else:
        with pytest.raises(SetAside, match=f'"format": "{unit}" would fit'):
            reader(name, Clock())(ticks)


@seeded
@given(
    moments,
    st.integers(-12 * 60, 14 * 60),
    st.sampled_from(
        [
            "%d/%b/%Y:%H:%M:%S %z",
            "%Y-%m-%d %H:%M:%S.%f%z",
            "%z %m/%d/%Y %I:%M:%S %p",
            "%d:%m:%Y %H:%M:%S:%f %z",
            "%H:%M:%S.%d.%m.%Y %z",
            "%Y%m%d%H%M%S%z",
        ]
    ),
)
def test_a_pattern_reads_what_strptime_reads(moment, minutes, pattern):
    text = moment.astimezone(timezone(timedelta(minutes=minutes))).strftime(pattern)
    assert reader(pattern, Clock())(text) == datetime.strptime(text, pattern)


@pytest.mark.parametrize(
    ("text", "year"),
    [("Dec 31 23:59:59", 2026), ("Jan  1 00:00:01", 2027), ("Feb 29 12:00:00", 2024)],
)
def test_a_date_without_a_year_is_the_last_one_before_its_file(text, year):
    assert reader("%b %d %H:%M:%S", Clock(near=datetime(2027, 1, 1, tzinfo=UTC)))(text).year == year


@pytest.mark.parametrize(
    "value", ["01/02/2024", "1701011212345", "0001-01-01T00:00+14:00", True, []]
)
def test_what_is_no_iso_time_is_set_aside(value):
    with pytest.raises(SetAside):
        reader("iso", Clock())(value)


def test_repeated_times_keep_their_places():
    rows = convert([Column("at", "timestamp")], [["2024-01-01", "soon", None] * 3], Clock())
    assert sorted(rows.refused) == [1, 4, 7]
    assert rows.cells == [["2024-01-01T00:00:00+00:00", None] * 3]


ticks = st.builds(
    int.__mul__, st.integers(1, 99), st.sampled_from([10**n for n in (8, 11, 14, 16, 17)])
)
iso_times = st.builds(
    str.__add__,
    st.sampled_from(
        ["2024-03-31T02:30:00", "2024-07-01 12:00:00.5", "0001-01-01T00:00", "202401011"]
    ),
    st.sampled_from(["", "Z", "+02:00", "-0430", " UTC"]),
)


@seeded
@given(
    st.tuples(st.just("iso"), st.lists(iso_times, min_size=1, max_size=3))
    | st.tuples(st.sampled_from(list(EPOCHS)), st.lists(ticks | st.none(), min_size=1, max_size=3)),
    st.sampled_from([UTC, ZoneInfo("UTC"), BERLIN]),
)
def test_a_time_reads_the_same_in_any_company(given, zone):
    name, values = given
    column = [Column("at", "timestamp", format=name)]
    together, apart = (convert(column, [raw], Clock(zone)) for raw in (values, [*values, {}]))
    assert list(together.kept) == list(apart.kept)
    assert as_texts(column, together.cells) == as_texts(column, apart.cells)


@pytest.mark.parametrize(
    ("earliest", "latest", "read"),
    [
        (None, "00:30", "00:30"),
        (None, "01:10", "00:30"),
        ("01:00", "01:30", "01:30"),
        ("01:00", "09:00", "01:30"),
        (None, "01:30", None),
        ("00:20", "01:30", None),
        ("08:00", "09:00", None),
    ],
)
def test_the_hour_that_repeats_is_told_by_when_it_was_written_or_refused(earliest, latest, read):
    span = (time and datetime.fromisoformat(f"2024-10-27T{time}Z") for time in (latest, earliest))
    clock = Clock(BERLIN, *span)
    rows = convert([Column("at", "timestamp")], [["2024-10-27 02:30"] * 3], clock)
    assert rows.cells == [[f"2024-10-27T{read}:00+00:00"] * 3 if read else []]
    assert all("twice in Europe/Berlin" in fault.detail for fault in rows.refused.values())
