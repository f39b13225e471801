"""Records to rows: sources, selection, the rest, and the records that fit no column."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.documents.conditions import parse_condition
from headrace.documents.records import Documents, Table
from headrace.documents.syntax import Vocabulary
from headrace.rows import Clock, typed_records
from headrace.rows.columns import parse_columns
from headrace.rows.mapping import Mapping, Options
from headrace.rows.selection import Filter

VOCABULARY = Vocabulary(("@topic", "@received", "@rest"))
REST = {"type": "json", "from": "@rest"}
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def compiled(columns, select=None):
    filters = [Filter("not_selected", parse_condition(select, VOCABULARY), True)] if select else []
    return Mapping(parse_columns(copy.deepcopy(columns)), VOCABULARY, Options(filters))


def outcomes(mapping, records):
    """For each record its row, the detail of its fault, or the reason for its skip."""
    chosen = mapping.select(records)
    rows = mapping.convert(mapping.read(chosen.records), Clock())
    faults = {at: fault.detail for at, fault in (rows.refused | chosen.faults).items()}
    found = dict(zip(rows.kept, typed_records(mapping.columns, rows.cells), strict=True))
    for at, row in found.items():
        pairs = zip(mapping.columns, row, rows.cells, strict=True)
        place = list(rows.kept).index(at)
        found[at] = [
            json.loads(cells[place]) if c.kind == "json" and v else v for c, v, cells in pairs
        ]
    assert len(found) + len(faults) + len(chosen.skipped) == len(records)
    return [(found | faults | chosen.skipped)[at] for at in range(len(records))]


def of_json(mapping, documents, topic="a/b/c", **promises):
    def reserved(name, as_text):
        return [topic if name == "@topic" else 1_750_000_000_000_000] * len(documents)

    everything = range(len(documents))
    records = Documents(
        documents, positions=everything, reserved=reserved, has_types=True, **promises
    )
    return outcomes(mapping, records)


def one(column, *documents, **others):
    return of_json(compiled({"c": column, **others}), documents)


@pytest.mark.parametrize(
    ("source", "value"),
    [("@topic.-1", "c"), ("@topic.1..", "b/c"), ("@topic.-2..", "b/c"), ("@topic.3..", None)],
)
def test_levels_of_the_topic(source, value):
    assert one({"type": "text", "from": source}, {}) == [[value]]


def test_the_first_source_with_a_value_counts_and_the_others_stay_in_the_rest():
    column = {"type": "int", "from": ["a", "b.n", "b"]}
    documents = {"a": 0, "b": {"n": 2}}, {"a": None, "b": {"n": 2}}, {"b": 3}, {"x": 1}
    assert one(column, *documents, rest=REST) == [
        [0, {"b": {"n": 2}}],
        [2, None],
        [3, None],
        [None, {"x": 1}],
    ]


def test_the_time_of_arrival_stands_in_only_for_a_time_that_is_missing():
    column = {"type": "timestamp", "from": ["t.s", "@received"], "format": "s"}
    own, arrival, listed = one(column, {"t": {"s": 1_700_000_000}}, {"n": 1}, {"t": [1]}, n="int")
    assert (own[0].timestamp(), arrival[0].timestamp()) == (1_700_000_000, 1_750_000_000)
    assert listed.startswith("column c: t is a list: ")


def test_a_template_gives_all_of_its_parts_or_none():
    column = {"type": "text", "from": "{@topic.0}:{a}/{b}"}
    documents = {"a": 0, "b": True}, {"a": "x"}, {"n": 1}
    assert one(column, *documents, n="int") == [
        ["a:0/true", None],
        "column c: b is missing from its template",
        [None, 1],
    ]


def test_a_blank_part_makes_no_other_time():
    column = {"type": "timestamp", "from": "{day} {time}"}
    assert one(column, {"day": "2025-07-01", "time": ""}) == [
        "column c: time is missing from its template"
    ]


def test_a_plain_value_in_the_way_is_null_only_where_it_is_kept():
    column, document = {"type": "int", "from": "a.b"}, {"a": "off", "n": 1}
    assert one(column, document, n="int") == ["column c: a is 'off', which has no b inside"]
    assert one(column, document, a="text") == [[None, "off"]]
    assert one(column, document, rest=REST) == [[None, document]]
    assert one(column | {"strict": False}, document, n="int") == [[None, 1]]


def test_columns_that_every_record_fills_do_not_hide_a_row_of_nulls():
    others = {
        "id": {"type": "int", "key": True},
        "site": {"type": "text", "value": "north"},
        "at": {"type": "timestamp", "from": ["t", "@received"]},
    }
    null, lacking = one("float", {"id": 1, "c": None}, {"id": 1, "cc": 2}, **others)
    assert null[:3] == [None, 1, "north"]
    assert lacking.startswith("has none of the mapped fields (c, t): ")


@pytest.mark.parametrize(
    ("column", "start"),
    [
        ({"type": "int", "from": "a.*"}, "column 'c': 'a.*' finds a list, so it needs an array"),
        ({"type": "text", "from": "@rest"}, "column 'c': @rest stands alone, in a column of type"),
        ({"type": "int", "from": "@received"}, "column 'c': @received needs the type timestamp"),
        ({"type": "timestamp", "from": ["@received", "t"]}, "column 'c': @received stands alone"),
        ({"type": "int", "from": []}, """column 'c': "from" must be a path, a template, or a"""),
        ({"type": "int", "from": "a", "value": 1}, """column 'c': has both "from" and "value\""""),
        ({"type": "int", "value": "many"}, "column c: 'many' is not a whole number"),
        ({"type": "text", "value": 1.10}, """column 'c': put "value" in quotes"""),
    ],
)
def test_a_source_that_cannot_fill_its_column_is_refused(column, start):
    with pytest.raises(ValueError) as refusal:
        compiled({"c": column})
    assert str(refusal.value)[: len(start)] == start


def test_a_name_without_from_is_no_path():
    assert of_json(compiled({"a*{b}": "int"}), [{"a*{b}": 1}]) == [[1]]


def test_where_all_is_text_a_condition_compares_numbers_as_a_column_reads_them():
    texts = ["500", "99", "1.200,5", "-", None, "many"]
    mapping = compiled({"n": "text"}, {"n": {"$gte": 500}})
    *sure, doubtful = outcomes(mapping, Table({"n": texts}, positions=range(6)))
    assert sure == [["500"], "not_selected", ["1.200,5"], "not_selected", "not_selected"]
    assert doubtful == "n: 'many' is not a number: if it means no value, add it to NULLS"


def test_where_all_is_text_a_long_id_is_not_rounded():
    records = Table({"n": [str(2**60), str(2**60 + 1)]}, positions=range(2))
    assert outcomes(compiled({"n": "int"}, {"n": 2**60}), records) == [[2**60], "not_selected"]


FLAT_SOURCES = ["a", "b", ["a", "b"], "{a}-{b}", ["{a}{b}", "a"]]


def mappings(sources):
    column = st.sampled_from(sources).map(lambda each: {"type": "text[]", "from": each})
    columns = st.fixed_dictionaries({"x": column, "y": column}, optional={"rest": st.just(REST)})
    select = st.sampled_from([None, {"b": {"$ne": "y"}}, {"a.b": {"$exists": False}}])
    return st.builds(compiled, columns, select)


keys = st.sampled_from(["a", "b", "a.b"])
plain = st.sampled_from([None, "", "x", "y", 0, 7])
documents = st.dictionaries(
    keys, plain | st.dictionaries(keys, plain) | st.lists(plain, max_size=1)
)


@seeded
@given(
    mappings([*FLAT_SOURCES, "a.b", "a*", ["a.b", "b"]]),
    st.lists(documents, min_size=1, max_size=4),
)
def test_a_records_neighbours_do_not_change_its_row(mapping, some):
    before = copy.deepcopy(some)
    assert of_json(mapping, some) == [of_json(mapping, [each])[0] for each in some]
    assert some == before


@seeded
@given(
    mappings(FLAT_SOURCES),
    st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from("xy")), max_size=4),
)
def test_fields_by_name_give_the_rows_that_documents_give(mapping, some):
    everything = range(len(some))
    fields = {key: [each.get(key) for each in some] for key in "abc"}
    table = Table(fields, positions=everything, are_texts=True)
    assert outcomes(mapping, table) == outcomes(mapping, Documents(some, positions=everything))


OVERLAPPING = ["a", "*", "a.*", "a.0", "a.*.b", "a.*.c", "x.y", "x\\.y.b", "x.*", "x.z.b", "x"]


@pytest.mark.parametrize("first", OVERLAPPING)
def test_taking_the_rest_from_spare_documents_changes_no_other_column(first):
    text = '[{"a": [{"b": 1, "c": 2}], "x.y": {"b": 3, "c": 4}, "x": {"z": {"b": 5, "c": 6}}}]'
    for second in OVERLAPPING:
        columns = {"p": {"type": "json", "from": first}, "q": {"type": "json", "from": second}}
        mapping = compiled(columns | {"rest": REST})
        spared = of_json(mapping, json.loads(text), are_spare=True)
        assert spared == of_json(mapping, json.loads(text)), second
