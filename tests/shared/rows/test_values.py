"""Numbers in each notation, words for no value, and columns that are not strict."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.errors import SetAside
from headrace.rows import Clock, Column, Notation, convert
from headrace.rows.numerals import shows_comma

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
POINT, COMMA, IN_DOUBT = Notation(decimal="."), Notation(decimal=","), Notation(suspects_comma=True)
NOTATIONS = [Notation(), POINT, COMMA, IN_DOUBT]
REMEDY = 'set DECIMAL to the decimal mark, "." or ","'


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *{"2,50": "2.50", "-0,125": "-0.125", "1234,567": "1234.567", ",5": "0.5"}.items(),
        *{"0.500": "0.500", "1234.500": "1234.500", "2.5": "2.5", "1,5E3": "1500"}.items(),
        *{"1,234.50": "1234.50", "1.234,50": "1234.50", "1 234,5": "1234.5"}.items(),
        *{"1'234.50": "1234.50", "1\u202f234": "1234", "12,34,567.8": "1234567.8"}.items(),
        *{"1,234,567": "1234567", "1.234.567": "1234567", "\u22125": "-5", "+007": "7"}.items(),
    ],
)
def test_a_number_with_one_reading_is_read_under_every_setting(cells, text, number):
    for notation in NOTATIONS:
        assert cells("decimal", [text], notation) == [number]
        assert Decimal(*cells("float", [text], notation)) == Decimal(number)


@pytest.mark.parametrize("kind", ["float", "decimal"])
def test_a_number_with_two_readings_needs_the_setting(cells, kind):
    point, comma = (f"!'2{mark}500' may be 2.5 or 2500: {REMEDY}" for mark in ".,")
    assert [cells(kind, ["2.500", "2,500", 2.125], each) for each in NOTATIONS] == [
        ["2.500", comma, "2.125"],
        ["2.500", "2500", "2.125"],
        ["2500", "2.500", "2.125"],
        [point, comma, "2.125"],
    ]
    assert cells(kind, ["2.500"], Notation(decimal=".", suspects_comma=True)) == ["2.500"]


def test_three_places_in_a_whole_number_are_in_doubt(cells):
    texts = ["1.000", "1,000", "7,00", "1e3", "1,000,000"]
    doubts = [f"!{text!r} may be 1 or 1000: {REMEDY}" for text in texts[:2]]
    assert cells("int", texts) == [*doubts, "7", "1000", "1000000"]
    assert cells("int", texts, COMMA) == ["1000", "1", "7", "1000", "1000000"]
    assert cells("int", ["2,500"], COMMA) == ["!'2,500' is not a whole number"]


@pytest.mark.parametrize(
    "text",
    [
        *("1,2,3", "1.2.3", "12,34.5", "1,234,56", "1.234.5", "1,234.567,8", "1 23", "5,", "1,,2"),
        *("192.168.100.200", "01.07.2025", "0,123,456", "5-", "(5)", "5%", "$5", "5 kg", "1_000"),
    ],
)
def test_what_only_looks_like_a_number_is_refused(cells, text):
    assert cells("decimal", [text]) == [f"!{text!r} is not a number"]


def test_only_a_number_that_has_no_other_reading_shows_a_decimal_comma():
    texts = ["2,50", "1.234,5", "0,125", "2,500", "1,234.5", "1,234,567", "a,b", "2.5"]
    assert list(filter(shows_comma, texts)) == texts[:3]


@pytest.mark.parametrize("kind", ["int", "float", "decimal", "bool", "int[]", "float[]"])
def test_a_null_word_is_null_in_any_case_and_the_setting_replaces_the_words(cells, kind):
    words = ["-", "NULL", "null", "\\N", " n/a ", "Unknown", "UNAVAILABLE", ""]
    assert cells(kind, words) == [None] * len(words)
    error, dash = cells(kind, ["err", "-"], Notation(("ERR",)))
    assert error is None
    assert dash.endswith(": if it means no value, add it to NULLS")


def test_a_null_word_stays_in_text(cells):
    assert cells("text", ["-", "NULL", -999], Notation(("-", "-999"))) == ["-", "NULL", "-999"]


def test_a_number_may_stand_for_no_value(cells):
    notation = Notation(("-999", "1"))
    for values in ([-999, 5], ["-999", "5"], [-999.0, 5], ["-999.00", "5"]):
        assert cells("float", values, notation) == [None, "5"]
    assert cells("int[]", [[-999, 5]], notation) == ["{null,5}"]
    assert cells("bool", [True], notation) == ["true"]


def test_a_lone_value_fits_an_array_unless_it_may_be_a_list(cells):
    assert cells("float[]", [1.5, "2.5"]) == ["{1.5}", "{2.5}"]
    assert cells("text[]", ["a, b", "[INFO] up", 7]) == ['{"a, b"}', '{"[INFO] up"}', '{"7"}']
    assert all(each[0] == "!" for each in cells("float[]", ["1,2", "1 234", "{1,2}", "[1, 2"]))
    assert all(each[0] == "!" for each in cells("text[]", ["['a']", '["a", "b', "{a,b}"]))


def test_a_value_that_does_not_fit_is_null_and_counted_where_the_column_is_not_strict():
    columns = [Column("n", "int", strict=False), Column("id", "int")]
    found = SetAside("bad_value", "a list is in the way")
    rows = convert(columns, [["x", "-", None, found, 5, "x"], [1, 2, 3, 4, 5, "x"]], Clock())
    assert rows.cells == [[None, None, None, None, "5"], ["1", "2", "3", "4", "5"]]
    assert (rows.nulled, list(rows.refused)) == ({"n": 2}, [5])


near_numbers = st.one_of(
    st.from_regex(r"-?[0-9]{1,4}([.,][0-9]{1,4})?", fullmatch=True),
    st.from_regex(r"-?[0-9]{17,21}(\.[0-9]{19,21})?", fullmatch=True),
    st.text("0159-+.,e\n ", max_size=7),
)
numbers = st.integers(-(2**64), 2**64) | st.floats(allow_nan=False, allow_infinity=False)


@seeded
@given(
    st.sampled_from(["int", "float", "decimal"]),
    st.lists(near_numbers | st.none(), min_size=1, max_size=3) | st.lists(numbers, min_size=1),
    st.sampled_from([*NOTATIONS, Notation(("0", "-1"))]),
)
def test_the_fast_way_gives_the_very_cells_of_the_general_one(cells, kind, values, notation):
    general = cells(kind, [*values, {}], notation)[:-1]
    assert cells(kind, values, notation) == general
    assert [cells(kind, [each], notation)[0] for each in values] == general


@seeded
@given(
    st.decimals(-(10**12), 10**12, places=2),
    st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]),
    st.sampled_from(NOTATIONS),
)
def test_an_amount_is_exact_in_each_countrys_spelling(cells, amount, marks, notation):
    text = f"{amount:,f}".translate(str.maketrans(",.", marks))
    assert cells("decimal", [text], notation) == [f"{amount:f}"]
