import json

import pytest

from headrace.errors import BadSettings
from headrace.settings import Environment
from headrace.settings.routes import load_routes, read_routes
from headrace_enricher.settings import EnricherSettings
from tests.enricher.site import settings


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"key_field": "sku"},
            "ENRICHER_FILL: is required when KEY_FIELD is set; {} fills nothing",
        ),
        ({"fill": "{}"}, "ENRICHER_FILL: is empty, which leaves a sweep nothing to do"),
        ({"fill": '{"a": {"marker": "x"}}'}, "ENRICHER_FILL: a.from: is required"),
        (
            {"fields": '{"headrace": "a"}'},
            "ENRICHER_FIELDS: headrace.[key]: 'headrace' is reserved",
        ),
        (
            {"fields": '{"a": "{b"}'},
            "ENRICHER_FIELDS: a: '{b' has a brace that encloses no path:"
            r' write "\\{b" for a key of that name',
        ),
        ({"fields": '{"a": "x", "a.b": "y"}'}, "ENRICHER_FIELDS: 'a.b' lies inside 'a'"),
        (
            {"key_pattern": "^.{11}"},
            "ENRICHER_KEY_PATTERN: needs exactly one group, around the parent's key",
        ),
        ({"select": '{"a": 1}'}, "ENRICHER_SELECT: is for sync: set MODE to sync"),
        ({"key_template": "hq:"}, "ENRICHER_KEY_TEMPLATE: must contain {key}"),
        (
            {"es_api_key": "abcd", "es_user": "me"},
            "ENRICHER_ES_API_KEY: cannot be used together with a user or a password",
        ),
    ],
)
def test_a_wrong_setting_is_named(given, message):
    with pytest.raises(BadSettings) as refusal:
        settings(**given)
    assert str(refusal.value) == message


def join(*fields):
    return {"key": "k", "fields": dict.fromkeys(fields, "name")}


APART = "ENRICHER_JOINS: the join a writes 'x', and {}: give each a field of its own"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"joins": {"a": join("x"), "b": join("x")}}, APART.format("the join b writes 'x'")),
        ({"joins": {"a": join("x"), "b": join("x.y")}}, APART.format("the join b writes 'x.y'")),
        ({"joins": {"a": join("x")}, "fields": {"x": "y"}}, APART.format("FIELDS writes 'x'")),
        ({"joins": {"a": {"key": "k"}}}, "ENRICHER_JOINS: a.fields: is required"),
        (
            {"joins": {"a": join("x") | {"template": "c:{id}"}}},
            "ENRICHER_JOINS: a.template: must contain {key}",
        ),
        ({"select": {"a": {"$in": 1}}}, "ENRICHER_SELECT: $in takes a list"),
        (
            {"skip": {"a": 1}, "fill": {"x": {"marker": None, "from": "y"}}},
            "ENRICHER_KEY_FIELD: is required for FILL beside SELECT, SKIP or JOINS",
        ),
    ],
)
def test_wrong_joins_and_conditions_are_refused(given, message):
    with pytest.raises(BadSettings) as refusal:
        settings(mode="sync", **{name: json.dumps(value) for name, value in given.items()})
    assert str(refusal.value) == message


def routes(first, second):
    variables = {"ES_URL": "http://127.0.0.1:1", "COUCH_URL": "http://127.0.0.1:1"}
    variables["ROUTES"] = f"[a]\n{first}\n[b]\n{second}"
    environment = Environment({f"ENRICHER_{name}": text for name, text in variables.items()})
    return load_routes(read_routes(environment, EnricherSettings), EnricherSettings)


SYNC, INTO_A = 'mode = "sync"\n', 'es_index = "a"\n'
PHONE = 'fill.phone = { marker = "?", from = "phone" }\n'
ONE_CHECKPOINT = (
    "would share the checkpoint and the documents of company in a with the route a:"
    " give each its own index"
)
ONE_FIELD = "would write the field {} of a, as the route a does: leave that field to one of them"


@pytest.mark.parametrize(
    ("first", "second", "why"),
    [
        (SYNC, SYNC + INTO_A, ONE_CHECKPOINT),
        (SYNC, SYNC + INTO_A + 'checkpoint_index = "own"', ONE_CHECKPOINT),
        (SYNC, SYNC + INTO_A + 'es_url = "http://h:2,http://localhost:1/"', ONE_CHECKPOINT),
        (SYNC + 'share = "0/2"', SYNC + INTO_A + 'share = "2/3"', ONE_CHECKPOINT),
        ("", INTO_A, ONE_FIELD.format("company")),
        (SYNC, INTO_A, ONE_FIELD.format("company")),
        (SYNC + 'key_field = "_id"\nfill = {}', INTO_A + PHONE, ONE_FIELD.format("phone")),
        (
            SYNC + 'checkpoint_index = "b"',
            "",
            "b holds the checkpoint of the route a, so the route b cannot fill it",
        ),
    ],
)
def test_routes_that_would_fight_over_an_index_are_refused(first, second, why):
    with pytest.raises(BadSettings) as refusal:
        routes(first, second)
    assert str(refusal.value) == f"route b: es_index: {why}"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (SYNC + 'share = "0/2"', SYNC + INTO_A + 'share = "1/2"'),
        ('share = "0/2"', INTO_A + 'share = "1/2"'),
        (SYNC, SYNC + INTO_A + 'couch_db = "another"'),
        (SYNC, SYNC + INTO_A + 'es_url = "http://127.0.0.1:2"'),
        (SYNC, INTO_A + PHONE),
        ("", INTO_A + PHONE),
    ],
)
def test_routes_that_write_different_things_may_name_one_index(first, second):
    assert [each.es_index for each in routes(first, second)] == ["a", "a"]
