"""The decisions that need no server."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace.errors import BadSettings, Stop
from headrace.settings import Environment
from headrace_enricher.commands.verify import Balance
from headrace_enricher.couch.client import Changes
from headrace_enricher.rules.fills import Fills
from headrace_enricher.rules.keys import Keys
from headrace_enricher.search import Hit, Shape, delete
from headrace_enricher.search.partial import changes
from headrace_enricher.search.shape import EVERYTHING
from headrace_enricher.search.throttle import Limits
from headrace_enricher.search.transport import Reply
from headrace_enricher.search.verdicts import judge
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sweep.markers import marked
from headrace_enricher.sweep.tally import Tally, pause
from headrace_enricher.sync.claims import Claim
from headrace_enricher.wire import dumps, loads

values = st.recursive(
    st.booleans() | st.integers(-(2**80), 2**80) | st.text(st.characters(), max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)
documents = st.dictionaries(st.sampled_from("abc"), values)


def settings(**given):
    given = {"es_url": "http://127.0.0.1:1", "couch_url": "http://127.0.0.1:1"} | given
    variables = {f"ENRICHER_{name.upper()}": value for name, value in given.items()}
    return Environment(variables).load(EnricherSettings)


@given(documents)
def test_json_keeps_every_value(document):
    assert json.dumps(loads(dumps(document))) == json.dumps(document)
    assert json.dumps(loads(json.dumps(document, indent=1).encode())) == json.dumps(document)


@given(documents, documents)
def test_a_partial_update_turns_the_old_document_into_the_new(old, new):
    def updated(document, partial):
        merged = dict(document)
        for name, value in partial.items():
            both = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = updated(merged[name], value) if both else value
        return {name: value for name, value in merged.items() if value is not None}

    result = updated(old, changes(old, new))
    assert json.dumps(result, sort_keys=True) == json.dumps(new, sort_keys=True)


@pytest.mark.parametrize(
    ("given", "key", "parent"),
    [
        ({}, "636-544-512-0002", "636-544-512"),
        ({}, "636-544-512", None),
        ({"key_strip": "-"}, "636-544-512-0002", "636544512"),
        ({"key_template": "hq:{key}"}, "636-544-512-0002", "hq:636-544-512"),
        ({}, 6365445120002, "63654451200"),
        ({}, 6365445120002.0, "63654451200"),
        ({}, None, None),
        ({}, "", None),
        ({"key_field": "k", "fill": "{}", "mode": "sync"}, "636-544-512-0002", "636-544-512-0002"),
    ],
)
async def test_a_key_leads_to_its_parent(given, key, parent):
    assert await Keys(settings(**given)).parent_ids([key]) == [parent]


@pytest.mark.parametrize("key", ["636-544-51\ud800-0002", {"a": "b"}, ["a"], [], True, False, 1.5])
async def test_a_key_of_the_wrong_type_is_no_missing_key(key):
    [fault] = await Keys(settings()).parent_ids([key])
    assert fault.reason == "bad_key"


def test_false_is_not_the_marker_zero():
    rules = Fills(settings(fill='{"n": {"marker": 0, "from": "n"}}'))
    assert rules.holds_marker({"n": 0})
    assert not rules.holds_marker({"n": False})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"key_field": "sku"}, "ENRICHER_FILL: is required when KEY_FIELD is set"),
        ({"fill": "{}"}, "ENRICHER_FILL: is empty"),
        ({"fill": '{"a": {"marker": "x"}}'}, "ENRICHER_FILL: a.from: is required"),
        ({"fields": '{"headrace": "a"}'}, "ENRICHER_FIELDS: .* is reserved"),
        ({"fields": '{"a": "{b"}'}, "ENRICHER_FIELDS: .* brace"),
        ({"fields": '{"a": "x", "a.b": "y"}'}, "ENRICHER_FIELDS: 'a.b' lies inside 'a'"),
        ({"key_pattern": "^.{11}"}, "ENRICHER_KEY_PATTERN: needs exactly one group"),
        ({"key_template": "hq:"}, "ENRICHER_KEY_TEMPLATE: must contain"),
        ({"es_api_key": "abcd", "es_user": "me"}, "ENRICHER_ES_API_KEY: cannot be used"),
    ],
)
def test_a_wrong_setting_is_named(given, message):
    with pytest.raises(BadSettings, match=message):
        settings(**given)


def test_concurrency_rises_by_steps_and_halves_once_for_each_overload():
    limits = Limits(8)
    for _ in range(100):
        limits.accepted()
    assert limits.at_once == 8

    era = limits.era
    for _ in range(8):
        limits.pushed_back(era)
    assert limits.at_once == 4

    for _ in range(4):
        limits.accepted()
    assert limits.at_once == 5


@pytest.mark.parametrize(
    ("status", "problem", "verdict"),
    [
        (400, "document_parsing_exception: failed to parse", "refused"),
        (400, "index_closed_exception: closed", "again"),
        (400, "illegal_argument_exception: pipeline with id [p] does not exist", "again"),
        (403, "cluster_block_exception: blocked", "again"),
        (503, "unavailable_shards_exception: primary shard is not active", "again"),
        (429, "cluster_block_exception: disk usage exceeded flood-stage watermark", "busy"),
        (429, "[coordinating_operation_bytes=90, max_coordinating_bytes=100]", "busy"),
        (429, "[coordinating_operation_bytes=101, max_coordinating_bytes=100]", "too_large"),
        (429, "an operation of size [101] bytes, which exceeds the limit of [100]", "too_large"),
        (413, "", "too_large"),
        (500, "fail_processor_exception: no price", "refused"),
        (500, "i_o_exception: No space left on device", "unknown"),
    ],
)
def test_only_the_documents_own_fault_rejects_it(status, problem, verdict):
    assert judge(status, problem, alone=20) == verdict


@pytest.mark.parametrize(
    ("problem", "verdict"),
    [
        ("circuit_breaking_exception: [parent] Data too large", "heavy"),
        (
            "[all_bytes=7000000, primary_operation_bytes=28000000, max_primary_bytes=33554432]",
            "too_large",
        ),
        (
            "[all_bytes=20000000, primary_operation_bytes=28000000, max_primary_bytes=40000000]",
            "heavy",
        ),
        ("es_rejected_execution_exception: queue capacity = 1", "busy"),
        ("cluster_block_exception: disk usage exceeded flood-stage watermark", "busy"),
    ],
)
def test_a_large_document_is_rejected_at_once_only_if_an_idle_node_would_refuse_it(
    problem, verdict
):
    assert judge(429, problem, alone=7_000_000) == verdict
    assert judge(429, problem, alone=None) == "busy"


@pytest.mark.parametrize(
    "description",
    [
        {"settings": {"index.default_pipeline": "p"}},
        {"settings": {"index.final_pipeline": "p"}},
        {"settings": {"index.mapping.source.mode": "SYNTHETIC"}},
        {"mappings": {"properties": {"a": {"properties": {"v": {"type": "dense_vector"}}}}}},
    ],
)
def test_a_document_is_not_written_back_whole_where_that_could_change_it(description):
    plain = {"index.uuid": "u"}
    assert Shape("i", {"settings": plain}).may_rewrite
    special = description | {"settings": plain | description.get("settings", {})}
    assert not Shape("i", special).may_rewrite


def test_an_index_without_sequence_numbers_gets_no_write():
    index = {"settings": {"index.uuid": "u", "index.disable_sequence_numbers": "true"}}
    with pytest.raises(Stop, match="keeps no sequence numbers"):
        Shape("i", index).require_safe_writes([])
    with pytest.raises(Stop, match="keeps no sequence numbers"):
        delete(Hit("i", "a", None, -2, 0, 1, {}, is_whole=True))


@pytest.mark.parametrize(
    ("setting", "value", "field"),
    [
        ("index.mapping.ignore_above", "4", {"company": {"type": "keyword"}}),
        ("index.mapping.total_fields.ignore_dynamic_beyond_limit", "true", {}),
    ],
)
def test_a_marker_that_the_index_leaves_out_is_not_searched_for(setting, value, field):
    [rule, _] = Fills(settings()).rules
    index = {"settings": {"index.uuid": "u"}, "mappings": {"properties": field}}
    assert marked(Shape("i", index), rule) != EVERYTHING
    index["settings"][setting] = value
    assert marked(Shape("i", index), rule) == EVERYTHING


@pytest.mark.parametrize(
    ("body", "is_gateways"),
    [
        ({"error": {"type": "index_not_found_exception"}}, False),
        ({"_id": "a", "found": False}, False),
        ({"error": "404 page not found"}, True),
        ({"ok": False, "message": "Unknown resource."}, True),
    ],
)
def test_only_the_clusters_own_404_means_that_something_is_gone(body, is_gateways):
    assert Reply(404, body, 0).is_gateways_404 == is_gateways


def test_a_claim_without_a_source_stands_out_even_if_a_search_repeats_it():
    founded, surplus = [Claim(str(n), str(n)) for n in range(1000)], Claim("7", "another")
    balance = Balance()
    balance.add(founded, 1)
    balance.add(reversed(founded), -1)
    assert balance.is_even

    balance.add([surplus, surplus], -1)
    unmatched = balance.unmatched([*founded, surplus])
    assert surplus in unmatched
    assert len(unmatched) < 10


def test_idle_passes_come_less_and_less_often():
    assert [pause(10, idle, 0.1) for idle in range(8)] == [10, 10, 20, 40, 80, 160, 320, 320]
    assert pause(10, 6, 600) == 3000


def test_former_orphans_do_not_count_as_returned_markers():
    after = Tally(marked=50, cleared=50, filled_after_rewrite=50)
    assert after.returned_since(Tally(marked=40)) == 10


@pytest.mark.parametrize(
    ("named", "read", "is_ahead"),
    [
        ("2-b", "2-b", False),
        ("9-b", "10-c", False),
        (None, None, False),
        ("2-b", "1-a", True),
        ("1-a", None, True),
        (None, "1-a", True),
    ],
)
def test_a_read_that_may_be_behind_the_feed_is_noticed(named, read, is_ahead):
    revisions = {"a": read} if read else {}
    assert Changes({"a": named}, 1, "1", 0).is_ahead_of(["a"], revisions) == is_ahead
