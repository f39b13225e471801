"""Times as logs and devices write them. TIMEZONE is Europe/Berlin."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.errors import SetAside
from headrace.rows import Clock, Notation, layouts
from headrace.rows.timestamps import check_format, layout_parser, reader

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
MORNING = "2025-07-01T08:00:05+00:00"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("%Y-%m-%dT%H:%M:%SZ", "2025-07-01T08:00:05Z"),
        ("%Y%m%dT%H%M%S.000Z", "20250701T080005.000Z"),
        ("%a, %d %b %Y %H:%M:%S GMT", "Tue, 01 Jul 2025 08:00:05 GMT"),
        ("UTC %F %T", "UTC 2025-07-01 08:00:05"),
        ("%F %T (utc)", "2025-07-01 08:00:05 (utc)"),
        ("%FT%T+00:00", "2025-07-01T08:00:05+00:00"),
        ("%F %T -0400", "2025-07-01 04:00:05 -0400"),
        ("%F %T GMT+8", "2025-07-01 16:00:05 GMT+8"),
        ("%F %T GMT +3", "2025-07-01 11:00:05 GMT +3"),
        ("%FT%T-05", "2025-07-01T03:00:05-05"),
        ("%F %T MESZ", "2025-07-01 10:00:05 MESZ"),
        ("CET %F %T", "CET 2025-07-01 09:00:05"),
        ("%F %T CET", "2025-07-01 09:00:05 CET"),
        ("%F %T %Z", "2025-07-01 10:00:05 CEST"),
        ("%F %T %Z", "2025-07-01 11:00:05 +03"),
        ("%F %T %z %Z", "2025-07-01 04:00:05 -0400 EDT"),
        ("%F %T %Z %z", "2025-07-01 04:00:05 EDT -0400"),
        ("%a %b %e %T %Z %Y", "Tue Jul  1 08:00:05 UTC 2025"),
        ("%a %b %d %Y %T GMT%z (%Z)", "Tue Jul 01 2025 17:00:05 GMT+0900 (日本標準時)"),
        ("%c", "Tue Jul  1 10:00:05 2025"),
        ("%D %r", "07/01/25 10:00:05 AM"),
        ("%B %-d, %Y at %l:%M:%S %p", "July 1, 2025 at 10:00:05\u202fa.m."),
        ("%Y-%j %T.%3N%:z", "2025-182 10:00:05.000+02:00"),
        ("%-d%m%Y %k%M%S", "1072025 100005"),
        ("%F %T 100%%", "2025-07-01 10:00:05 100%"),
        ("%s", "1751356805"),
        ("%s", 1751356805),
        ("@%s.%N", "@1751356805.000000000"),
        ("%s%3N", "1751356805000"),
        ("s", "1751356805,0"),
        ("s", datetime(2025, 7, 1, 10, 0, 5, tzinfo=ZoneInfo("Europe/Berlin"))),
        *[
            ("iso", text)
            for text in (
                "2025-07-01 10:00:05 CEST",
                "2025-07-01 09:00:05 CET",
                "2025-07-01 08:00:05 +0000 UTC",
                "2025-07-01 10:00:05.000 +0200 CEST m=+0.001",
                "2025-07-01 11:00:05 +0300 +03",
                "2025-07-01T10:00:05+02:00[Europe/Berlin]",
                "2025-07-01T17:00:05+09:00[Asia/Tokyo]",
                "2025-07-01T08:00:05Z[UTC]",
                "2025-07-01T08:00:05+00:00Z",
                "2025-07-01 10:00:05 Europe/Berlin",
                "2025-07-01 13:30:05 UTC+5:30",
                "2025-07-01 10:00:05+02",
                "2025/07/01 10:00:05",
                "2025/7/1 10:00:05 AM",
                "2025.07.01 10:00:05:000",
                "2025:07:01 10:00:05",
                "2025-07-01_10:00:05",
                "2025-07-01-10:00:05",
                "2025-07-01, 10:00:05",
                "2025-W27-2T10:00:05",
            )
        ],
    ],
)
def test_a_time_is_read_as_a_person_would(cells, name, text):
    if name != "iso":
        check_format(name)
    assert cells("timestamp", [text], format=name) == [MORNING]


def test_am_and_pm_count_beside_either_kind_of_hour(cells):
    times = ["08:00 PM", "20:00 PM", "12:30 AM", "12:30 PM", "00:30 AM", "20:00 AM", "00:30 PM"]
    for name in ("%F %H:%M %p", "%F %I:%M %p", "iso"):
        read = cells("timestamp", [f"2025-07-01 {time}" for time in times], zone="UTC", format=name)
        hours = [each[11:16] if each[0] != "!" else None for each in read]
        assert hours == ["20:00", "20:00", "00:30", "12:30", "00:30", None, None]


def test_a_zone_name_decides_the_hour_that_repeats(cells):
    read = cells("timestamp", ["2025-10-26 02:30 CEST", "2025-10-26 02:30 CET"])
    assert read == ["2025-10-26T00:30:00+00:00", "2025-10-26T01:30:00+00:00"]


def test_a_day_ends_at_24_00(cells):
    read = cells("timestamp", ["2025-06-30T24:00:00Z", "2025-06-30T24:00:30Z"])
    assert (read[0], read[1][0]) == ("2025-07-01T00:00:00+00:00", "!")


@pytest.mark.parametrize(
    "text",
    [
        *("2025-07-01_10-15", "2025-07-01 10.15", "2025-07-01T10-15-30", "2025-07-01 10.15.30"),
        *("2025-07-01T10:15.5", "2025-07-01T10,5", "2025-07-01+02:00", "2025-07-01-05:00"),
        *("2025-07-01 10:15-30", "2025-07-0110:15", "2025-07-01x10:15", "2025-W27", "2025-07"),
        *("2025-07-01 10:15:30:5", "2025-07-01 10:15+02:00 junk", "2025-07-01 10:15Z EST"),
        *("2025-07-01 10:15+02:00Z", "2025-07-01T10:15+01:00[Europe/Berlin]", "2025-02-30"),
        *("2025-07-01T10:15[Asia/Tokyo]", "2025-07-01 10:15\n2025-07-01 10:15", "20250701"),
    ],
)
def test_what_only_looks_like_iso_is_refused_alone_and_in_company(cells, text):
    assert cells("timestamp", [text])[0].startswith("!")
    assert cells("timestamp", [MORNING, text, MORNING])[1].startswith("!")


@pytest.mark.parametrize(
    ("name", "text", "why"),
    [
        (
            "iso",
            "2025-07-01 08:00:05 EST",
            "names the zone EST, and TIMEZONE is Europe/Berlin: set it to a zone of that name",
        ),
        (
            "%F %T PST",
            "2025-07-01 08:00:05 PST",
            "names the zone PST, and TIMEZONE is Europe/Berlin: set it to a zone of that name",
        ),
        ("iso", "2025-07-01 08:00 +0200 UTC", "has an offset that UTC does not have at that time"),
        ("%a %m/%d/%Y", "Sat 01/02/2025", "has the wrong weekday: 2025-01-02 is a Thursday"),
        (
            "iso",
            "2025-07-01_10-15",
            'is not a time in the format iso: "format": "%F_%H-%M" would fit',
        ),
        (
            "iso",
            "01/02/2025",
            'is not a time in the format iso: "format": "%d/%m/%Y" or "%m/%d/%Y" would fit',
        ),
        ("%Y%m%d", "2025111", "is not a time in the format %Y%m%d between 1980 and 2199"),
        ("%s", "12", "is not a time in the format %s between 1980 and 2199"),
        ("iso", "never", "is not a time in the format iso: if it means no value, add it to NULLS"),
    ],
)
def test_a_reject_names_its_cause_and_the_remedy(cells, name, text, why):
    assert cells("timestamp", [text], format=name) == [f"!{text!r} {why}"]


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("%F %I:%M", "has an hour from 1 to 12, and no %p: the hour from 0 to 23 is %H"),
        ("%Y-%M-%d", "has no month in it: %m is the month, and %M the minute"),
        ("%F %H:%m:%S", "has the month twice: %m is the month, and %M the minute"),
        ("%Y-%m-%D", "has the year twice"),
        ("%F %H:%M:%s", "has %s, the seconds since 1970, among other parts: a second is %S"),
        ("%F %M:%S", "has the minute, but no hour"),
        ("%F %H:%S", "has the second, but no minute"),
        ("%F %H:%M.%f", "has the fraction, but no second"),
        ("%F %p", "has the AM or PM, but no hour"),
        ("%F %H:%M PM", "has AM or PM as plain text: use %p"),
        ("%H:%M:%S", "has no day in it"),
        ("%G-%m-%d", "has %G, a week's year, which is wrong near New Year: use %Y"),
        ("%Y%-m%-d", "has two numbers of any length with nothing between them"),
        ("%F %q", "has '%q', which is no part of a time"),
        ("%F %", "has '%', which is no part of a time"),
    ],
)
def test_a_format_that_leaves_doubt_is_refused_at_the_start(name, why):
    with pytest.raises(ValueError, match=f"^{re.escape(f'{name!r} {why}')}$"):
        check_format(name)


def test_a_key_from_a_clock_that_was_never_set_is_refused(cells):
    times = ["1970-01-01T00:00:12", "1969-12-31T19:00:12-05:00", "9999-12-31T00:00Z", MORNING]
    why = "is not between 1980 and 2199, as a key must be: the clock may never have been set"
    assert cells("timestamp", times, key=True) == [*(f"!{t!r} {why}" for t in times[:3]), MORNING]
    assert cells("timestamp", ["1965-03-01T00:00Z"]) == ["1965-03-01T00:00:00+00:00"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("iso", v) for v in ("2025-07-01", "2025/7/1", "20250701", 20250701, "2025-07-01 00:30")],
        *[("iso", v) for v in ("2025-07-01T23:30:00Z", "2025-07-01 24:00", "2025-07-01 1:00 JST")],
        ("%d.%m.%y", "01.07.25"),
        ("s", 1751322600),
        ("%s", "1751322600"),
        ("iso", datetime(2025, 6, 30, 22, 30, tzinfo=UTC)),
    ],
)
def test_a_date_is_the_day_as_written_or_an_epochs_day_in_the_zone(cells, name, value):
    assert cells("date", [value], format=name) == ["2025-07-01"]


def test_a_date_is_not_touched_by_the_hour_that_repeats_and_must_exist(cells):
    read = cells("date", ["2025-10-26 02:30", "2025-02-30", "2025-07-01 25:00", "2025-07"])
    assert [each[0] for each in read] == ["2", "!", "!", "!"]


@pytest.mark.parametrize("kind", ["timestamp", "date"])
@pytest.mark.parametrize("name", ["iso", "ms", "%d.%m.%Y"])
def test_a_null_word_is_no_time(cells, kind, name):
    assert cells(kind, ["-", " n/a ", "", "Unknown"], format=name) == [None] * 4
    notation = Notation(("0", "1900-01-01", "0000-00-00"))
    assert cells(kind, [0, "0", "1900-01-01", "0000-00-00"], notation, format=name) == [None] * 4


def outcome(parse, text):
    try:
        return parse(text)
    except (SetAside, ValueError, OverflowError, LookupError):
        return None


near_iso = st.builds(
    "".join,
    st.tuples(
        st.sampled_from(["2025-07-01", "2024-10-27", "2024-03-31", "2025-02-29", "0001-01-01"]),
        st.sampled_from(["T", "T", " ", "_", "-", "\n"]),
        st.sampled_from(["02:30", "02:30:59", "23:59:60", "24:00", "10", "1015", "10-15", "10.15"]),
        st.sampled_from(["", "", ".5", ",123456789", ".", ":123"]),
        st.sampled_from(["", "", "Z", "+02:00", "-0430", "-15", "+24:00", "+0275", " CET"]),
    ),
)


@seeded
@given(st.lists(near_iso, min_size=1, max_size=3), st.sampled_from(["UTC", "Europe/Berlin"]))
def test_the_fast_ways_to_read_iso_agree_with_the_general_one(cells, texts, zone):
    general = layout_parser(layouts.ISO, Clock(ZoneInfo(zone)))
    for batch in (texts, texts * 3, texts[:1], [*texts, None]):
        read = cells("timestamp", batch, zone=zone)
        moments = [None if (c or "!")[0] == "!" else datetime.fromisoformat(c) for c in read]
        assert moments == [text and outcome(general, text) for text in batch]


@seeded
@given(
    st.lists(st.datetimes(datetime(2024, 10, 27, 1, 58), datetime(2024, 10, 27, 3, 2)), min_size=2),
    st.sampled_from(["%d.%m.%Y %H:%M:%S.%f", "%y%j%H%M%S%f", "%A %d %B %Y %I:%M:%S,%f %p"]),
)
def test_the_minutes_that_a_reader_remembers_change_no_time(times, pattern):
    clock = Clock(ZoneInfo("Europe/Berlin"))
    read = reader(pattern, clock)
    for time in times:
        expected = outcome(reader("iso", clock), time.isoformat())
        assert outcome(read, time.strftime(pattern)) == expected
