"""What a document becomes, by the settings alone."""

import copy
import json

import pytest

from headrace.errors import SetAside
from headrace_enricher.rules.selection import MATCHED_SKIP, NOT_SELECTED
from headrace_enricher.sync.checkpoint import fingerprint
from headrace_enricher.sync.projection import Indexable, Projection
from tests.enricher.site import settings

PARENT = {"_id": "eu:7", "name": "Ada", "city": "Ulm", "profile": {"age": 36, "ssn": "1"}}


def rules(**given):
    texts = {name: v if isinstance(v, str) else json.dumps(v) for name, v in given.items()}
    return settings(mode="sync", **texts)


async def outcome(document, **given):
    projection = Projection(rules(**given))
    document = {"_id": "x", **document}
    before = copy.deepcopy(document)
    [result] = (await projection.read([document])).values()
    if isinstance(result, Indexable):
        inherited = [{"eu:7": join.inheritance(PARENT)} for join in projection.joins]
        result = projection.source(result, inherited)
    assert document == before
    if isinstance(result, dict):
        del result["headrace"]
    return (result.reason, result.detail) if isinstance(result, SetAside) else result


@pytest.mark.parametrize(
    ("omit", "document", "left"),
    [
        ("card, x", {"card": {"n": 1}, "a": None}, {"a": None}),
        ('["a,b"]', {"a,b": 1, "a": 2}, {"a": 2}),
        ("a.b", {"a": {"b": 1, "c": 2}, "a.b": 3}, {"a": {"c": 2}}),
        ("a.*.b", {"a": [{"b": 1, "c": 2}, {"b": 3}, 4]}, {"a": [{"c": 2}, {}, 4]}),
        ("a.b", {"a": [{"b": 1, "c": 2}, [{"b": 3}]]}, {"a": [{"c": 2}, [{}]]}),
        ("a.*.b.*.c", {"a": [{"b": [{"c": 1, "d": 2}]}]}, {"a": [{"b": [{"d": 2}]}]}),
        ("a.0, a.1, a.-1.b", {"a": [1, 2, 3, {"b": 4}]}, {"a": [3, {}]}),
        ("tmp_*, *.key", {"tmp_a": 1, "b": {"key": 2, "c": 3}}, {"b": {"c": 3}}),
        ("a.b", {"a": "text"}, {"a": "text"}),
    ],
)
async def test_omit(omit, document, left):
    assert await outcome(document, omit=omit, key_field="_id", fill={}) == left


def join(fields, key="ref", **more):
    return {"joins": {"j": {"key": key, "fields": fields, **more}}}


@pytest.mark.parametrize(
    ("given", "document", "expected"),
    [
        (join({"n": "{name}, {city}"}, "{a}:{b}"), {"a": "eu", "b": 7}, {"n": "Ada, Ulm"}),
        (join({"n": "name"}, template="eu:{key}"), {"ref": [7.0, "", 8]}, {"n": ["Ada"]}),
        (join({"n": "name"}), {"ref": []}, {"n": []}),
        (join({"n": "name", "m": "absent"}), {"ref": "eu:7"}, {"n": "Ada"}),
        (join({"n": "name"}), {"ref": ""}, {}),
    ],
)
async def test_kinds_of_keys_and_fields(given, document, expected):
    assert await outcome(document, **given) == document | expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (join({"ref.name": "name"}) | {"omit": "ref"}, {"ref": {"name": "Ada"}}),
        (join({"ref": "profile"}) | {"omit": "ref.ssn"}, {"ref": {"age": 36}}),
        (join({"n": "name"}) | {"fields": {"r": "ref"}}, {"r": "eu:7", "n": "Ada"}),
        (
            join({"n": "name"})
            | {"key_field": "ref", "fill": {"c": {"marker": "?", "from": "city"}}},
            {"ref": "eu:7", "n": "Ada", "c": "Ulm"},
        ),
        (
            join({"ref.name": "name"}),
            (
                "bad_value",
                "join j: ref.name leads into a value of the document's own that is no object:"
                " OMIT that, or name another field",
            ),
        ),
        ({"select": {}}, {"ref": "eu:7"}),
        ({"select": {"ref": "eu:8"}}, NOT_SELECTED),
        ({"select": {"ref": {"$regex": "^eu:"}}, "skip": {"_id": "x"}}, MATCHED_SKIP),
    ],
)
async def test_settings_together(given, expected):
    assert await outcome({"ref": "eu:7"}, **given) == expected


async def test_a_condition_that_cannot_be_answered_is_a_reject_and_no_reason_to_delete():
    document, select = {"lines": [{"sku": "a"}]}, {"lines.sku": "a"}
    assert await outcome(document, select=select) == (
        "bad_value",
        'SELECT: lines is a list: write "lines.0.sku" for its first element, or "lines.*.sku"'
        " for all",
    )
    assert await outcome(document, select=select, skip={"_id": "x"}) == MATCHED_SKIP


def test_each_setting_counts_for_the_checkpoint_and_their_order_does_not():
    given = [
        {},
        {"select": {}},
        {"select": {"a": 1}},
        {"skip": {"a": 1}},
        {"omit": "a"},
        join({"a": "b"}),
    ]
    assert len({fingerprint(rules(**each)) for each in given}) == len(given)
    assert fingerprint(rules(skip={}, joins={})) == fingerprint(rules())
    assert fingerprint(rules(omit="a,b")) == fingerprint(rules(omit="b,a"))
