"""Conditions, beside a real CouchDB's answers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.documents.conditions import parse_condition
from headrace.documents.records import Documents
from headrace.documents.syntax import Vocabulary

TEXTS = ["", "a", "A", "aa", "b", "B", "é", "f", "_", "~", "10", "9", "a b", "2025-07-01T08:00"]
NUMBERS = [-1, 0, 1, 1.5, 10]
VALUES = [None, True, False, *NUMBERS, *TEXTS, [], [1, "a"], [[1]], {}, {"w": 1}, {"w": 1, "x": 2}]


def verdicts(condition, documents):
    records = Documents(documents, positions=range(len(documents)), has_types=True)
    return parse_condition(condition, Vocabulary()).verdicts(records, None)


def test_each_operator_selects_what_couchdb_selects(couchdb, name):
    documents = [{"_id": "none"}, *({"_id": f"d{n}", "v": v} for n, v in enumerate(VALUES))]
    couchdb.request("PUT", f"/{name}")
    couchdb.request("POST", f"/{name}/_bulk_docs", {"docs": documents})

    def compare(condition, same_type=None):
        # The docs promise strict types, and the server orders across them unless it is told not to.
        theirs = {"$and": [condition, {"v": {"$type": same_type}}]} if same_type else condition
        found = couchdb.request("POST", f"/{name}/_find", {"selector": theirs, "limit": 99})
        met = verdicts(condition, documents).met
        ours = {each["_id"] for each, is_met in zip(documents, met, strict=True) if is_met}
        assert ours == {each["_id"] for each in found["docs"]}, condition

    for value in (None, True, 0, 1.0, "a", [1, "a"], {"w": 1}):
        for test in (value, {"$eq": value}, {"$ne": value}, {"$in": [value]}, {"$nin": [value, 0]}):
            compare({"v": test})
    for operator in ("$gt", "$gte", "$lt", "$lte"):
        compare({"v": {operator: 1}}, "number")
    for text in TEXTS:
        compare({"v": {"$gt": text}}, "string")
    for test in ({"$exists": True}, {"$exists": False}, {"$regex": "^a|:0"}, {"$regex": "(?i)B"}):
        compare({"v": test})
    compare({"v": {"$gt": 0, "$lt": 10}})
    compare({"$or": [{"v": 1}, {"v.w": 1, "v.x": {"$exists": True}}]})
    compare({"v": {"$or": [{"$eq": 1}, {"$regex": "b"}]}})
    compare({"v": {"$exists": True}, "$not": {"v": {"$in": [1, "a"]}}})


def test_not_is_met_by_a_record_that_lacks_the_field():
    assert verdicts({"$not": {"v": 1}}, [{"v": 1}, {"v": 2}, {}]).met == [False, True, True]


def test_a_wildcard_needs_one_value_that_meets_the_condition():
    documents = [{"a": [{"n": 1}, {"n": 5}]}, {"a": [{"n": 1}]}, {}]
    assert verdicts({"a.*.n": {"$gt": 2}}, documents).met == [True, False, False]
    assert verdicts({"a.*.n": {"$ne": 5}}, documents).met == [False, True, False]


def test_a_list_in_the_way_is_a_doubt_unless_another_part_decides():
    documents = [{"type": kind, "a": [{"n": 1}]} for kind in ("order", "other")]
    assert list(verdicts({"type": "order", "a.n": 1}, documents).doubts) == [0]
    assert list(verdicts({"$or": [{"type": "order"}, {"a.n": 1}]}, documents).doubts) == [1]


def test_a_runaway_pattern_costs_one_record():
    met, doubts = verdicts({"v": {"$regex": "^(a+)+$"}}, [{"v": "a" * 60 + "!"}, {"v": "aa"}])
    assert (met[1], {at: why.reason for at, why in doubts.items()}) == (True, {0: "too_slow"})


@pytest.mark.parametrize(
    ("condition", "start"),
    [
        ({"a": {"$like": "x"}}, "'$like' is not one of $eq, $ne, "),
        (
            {"a": {"gt": 1}},
            """'gt' is no operator: write $gt; a field of that name is written "a""",
        ),
        ({"$gt": 1}, "$gt needs a path before it"),
        ({"a": {"$in": "x"}}, "$in takes a list"),
        ({"a": {"$exists": "yes"}}, "$exists takes true or false"),
        ({"a": {"$gt": None}}, "$gt takes a number or a text"),
        ({"a": {"$regex": "("}}, "'(' is not a regular expression"),
        ({"$or": {"a": 1}}, "$or takes a list of conditions"),
        ({"$not": 1}, "1 is not an object"),
        ({"$.a": 1}, "'$.a' is JSONPath"),
    ],
)
def test_a_wrong_condition_is_refused(condition, start):
    with pytest.raises(ValueError) as refusal:
        parse_condition(condition, Vocabulary())
    assert str(refusal.value)[: len(start)] == start


values = st.sampled_from(VALUES)
tests = st.one_of(
    st.dictionaries(st.sampled_from(["$eq", "$ne"]), values, min_size=1),
    st.dictionaries(st.sampled_from(["$in", "$nin"]), st.lists(values, max_size=3), min_size=1),
    st.dictionaries(st.sampled_from(["$gt", "$lte"]), st.sampled_from(NUMBERS + TEXTS), min_size=1),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.sampled_from(["v", "v.w", "v.*"]), tests, st.lists(values, max_size=4))
def test_a_records_neighbours_do_not_change_its_verdict(path, test, some):
    documents = [{"v": each} for each in some]
    alone = [verdicts({path: test}, [each]).met[0] for each in documents]
    assert verdicts({path: test}, documents).met == alone
