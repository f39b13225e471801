import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.rows import Column, needs_digits, parse_json, parse_objects

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def values_of(kind, numbers, *, exact=None):
    """As a daemon reads them: once, and again if a column needs the digits."""
    texts = [f'{{"c": {each}}}'.encode() for each in numbers]
    documents = parse_objects(texts, exact=bool(exact)) or [
        parse_json(text, exact=bool(exact)) for text in texts
    ]
    values = [document["c"] for document in documents]
    if exact is None and needs_digits([Column("c", kind)], [values], texts):
        return values_of(kind, numbers, exact=True)
    return values


@pytest.mark.parametrize("company", [[], ["NaN"], ["1" * 25], ['"x"']])
def test_a_number_reaches_text_as_it_was_sent(cells, company):
    for sent in ("1.10", "1234567890123456.78", "1E5", "1e-7", "-0", "1e999", '{"a":[2.50,1.0]}'):
        assert cells("text", values_of("text", [sent, *company]))[0] == sent


def test_the_other_types_that_hold_digits_get_them_all(cells):
    long = "1234567890123456.78"
    assert cells("decimal", values_of("decimal", [long, "1.10", "1e3"])) == [long, "1.10", "1000"]
    assert cells("text[]", values_of("text[]", ["[1.10]", '"[1.10]"'])) == ['{"1.10"}'] * 2
    for sent in (f'{{"a":{long}}}', "[1.10]", "0.1000000000000000055"):
        assert cells("json", values_of("json", [sent])) == [sent]
    assert cells("int", values_of("int", ["4503599627370497.5", "9007199254740993.0"])) == [
        "!4503599627370497.5 is not a whole number",
        "9007199254740993",
    ]


def test_a_fraction_that_a_float_would_lose_is_no_whole_number(cells):
    for sent in ("0.99999999999999999999", "7.0000000000000000001"):
        assert cells("int", values_of("int", [sent])) == [f"!{sent} is not a whole number"]


def test_an_array_of_whole_numbers_is_as_exact_as_a_lone_one(cells):
    for sent in ("[1, 4503599627370497.5]", "[0.99999999999999999999]", "[9007199254740993.0]"):
        exact = cells("int[]", values_of("int[]", [sent], exact=True))
        assert cells("int[]", values_of("int[]", [sent])) == exact


def test_a_whole_document_keeps_its_digits():
    for sent, is_lost in (("0.30000000000000004", False), ("0.30000000000000005", True)):
        text = f'{{"a": [1.5, {sent}], "b": "x y"}}'.encode()
        assert needs_digits([Column("c", "json")], [[parse_json(text)]], [text]) == is_lost


def test_a_batch_is_read_once_where_no_digit_is_at_stake():
    text = b'{"f": 1.10, "t": "v1.10", "n": 7.0, "id": 0}'
    columns = [Column("c", kind) for kind in ("float", "text", "int", "text", "json")]
    assert not needs_digits(columns, [[1.1], ["v1.10"], [7.0], [0], [{"a": 1}]], [text])
    text = b'{"j": [0.30000000000000004, 20.0, 133111640608230000]}'
    assert not needs_digits(columns[-1:], [[parse_json(text)]], [text])


fractions = st.from_regex(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,19}([eE]-?[0-9])?)?", fullmatch=True)


@seeded
@given(
    st.sampled_from(["text", "decimal", "float", "float[]", "json"]), fractions.filter("-0".__ne__)
)
def test_reading_once_gives_what_reading_exactly_would(cells, kind, number):
    exact = cells(kind, values_of(kind, [number], exact=True))
    assert cells(kind, values_of(kind, [number])) == exact
