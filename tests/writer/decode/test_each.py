"""EACH: a row for each thing that a path finds."""

import gzip
import json
import re
from datetime import UTC, datetime

import orjson
import pytest

from headrace.errors import BadSettings
from headrace_writer.decode.mapping import Mapping
from headrace_writer.messages import Message, digest, now
from tests.contract import test_mapping_manual as manual
from tests.support import eventually
from tests.writer.decode.test_mapping import load, outcome

KEY_AND_VALUE = {"k": {"type": "text", "from": "@key"}, "v": {"type": "text", "from": "@value"}}
TAGS = {
    "time": {"type": "timestamp", "from": ["t", "@root.timestamp"], "format": "ms", "key": True},
    "tag": {"type": "text", "from": "id", "key": True},
    "value": {"type": "float", "from": "v"},
}
AS_TEXT = TAGS | {"value": {"type": "float", "from": "v", "strict": False}}
NOON = 1_782_907_200_000


def sent(*payloads):
    return [json.dumps(each).encode() for each in payloads]


@pytest.mark.parametrize(
    ("each", "payload", "rows"),
    [
        ("*", b'[1.10, "a", null]', [("0", "1.10"), ("1", "a"), ("2", None)]),
        ("*", b'{"a": 1, "b": [2]}', [("a", "1"), ("b", "[2]")]),
        (
            "switch:*",
            b'{"switch:0": 1, "ts": 5, "switch:1": 2}',
            [("switch:0", "1"), ("switch:1", "2")],
        ),
        ("*.on", b'{"ts": 5, "a": {"on": 1}, "b": {}, "c": {"on": 0}}', [("a", "1"), ("c", "0")]),
        ("d.*.s.*", b'{"d": [{"s": {"x": 1}}, {}, {"s": [2]}]}', [("x", "1"), ("0", "2")]),
        ("a.b.*", b'{"a.b": [7]}', [("0", "7")]),
        ("a.-1.*", b'{"a": [[1], [2]]}', [("0", "2")]),
    ],
)
def test_each_thing_has_its_key(each, payload, rows):
    assert outcome(KEY_AND_VALUE, payload, each=each) == (rows, [])


def test_the_keys_of_several_wildcards_are_numbered():
    columns = {"outer": {"type": "text", "from": "@key.0"}} | KEY_AND_VALUE
    payload = b'{"hall": {"s": {"t": 21, "h": 40}}, "shed": {"s": [5]}}'
    assert outcome(columns, payload, each="*.s.*", skip='{"@key.1": "h"}') == (
        [("hall", "t", "21"), ("shed", "0", "5")],
        ["matched_skip"],
    )


@pytest.mark.parametrize(
    ("each", "payload", "left"),
    [
        ("d.*", b'{"site": "a", "d": [{"v": 1}]}', "null"),
        ("d.*", b'{"site": "a", "new": 1.10, "d": [{"v": 1}]}', '{"new":1.10}'),
        ("d.*", b'{"t": 5, "d": [{"v": 1}]}', '{"t":5}'),  # one of several sources
        ("d.l.*", b'{"d": {"l": [{"v": 1}], "unit": "V"}}', '{"d":{"unit":"V"}}'),
        ("*.l.*", b'[{"l": [{"v": 1}], "unit": "V"}]', '[{"unit":"V"}]'),
    ],
)
def test_what_lies_beside_the_elements_and_has_no_column_can_be_kept(each, payload, left):
    columns = {
        "v": {"type": "text", "from": ["v", "@root.t"]},
        "site": {"type": "text", "from": "@root.site" if each[0] == "d" else "site"},
        "left": {"type": "json", "from": "@root.@rest"},
    }
    [row], faults = outcome(columns, payload, each=each)
    assert (row[0], orjson.dumps(row[2]).decode(), faults) == ("1", left, [])


def test_a_message_with_no_element_is_counted():
    payloads = b'{"values": []}', b'{"values": null}', b"{}", b'{"values": 5}', b"[{}]", b"online"
    assert outcome({"v": "int"}, *payloads, each="values.*") == (
        [],
        ["missing_value", "bad_value", "bad_value", "not_json", "no_elements", "no_elements"],
    )


def test_rest_is_the_elements_and_the_root_is_the_whole_payload():
    columns = {
        "name": {"type": "text", "from": "{@root.site}/{@key}"},
        "v": "int",
        "rest": {"type": "json", "from": "@rest"},
    }
    rows, _ = outcome(columns, b'{"site": "n", "l": [{"v": 1, "u": "V"}, {"v": 2}]}', each="l.*")
    assert [(name, v, rest is not None) for name, v, rest in rows] == [
        ("n/0", 1, True),
        ("n/1", 2, False),
    ]


def test_a_condition_reads_the_element_or_the_root():
    payloads = sent(
        {"type": "data", "l": [{"v": 1, "q": True}, {"v": 2, "q": False}]},
        {"type": "ping"},
        {"type": "data"},  # a condition on elements must not hide that EACH finds none
    )
    settings = {"select": '{"@root.type": "data"}', "skip": '{"$not": {"q": true}}'}
    rows, reasons = outcome({"v": "int"}, *payloads, each="l.*", **settings)
    assert (rows, sorted(reasons)) == ([(1,)], ["matched_skip", "missing_value", "not_selected"])


def test_skip_without_can_ask_for_the_list():
    payloads = b'{"a": 1}', b"online", b'{"l": [{"v": 1}]}', b'{"l'
    assert outcome({"v": "int"}, *payloads, each="l.*", skip_without="@root.l") == (
        [(1,)],
        ["not_json", "without_path", "without_path"],
    )


def test_an_element_of_another_shape_on_the_way_is_rejected_alone():
    payload = b'{"d": [{"s": [{"v": 1}]}, {"s": "none"}, {"s": [{"v": 2}]}]}'
    assert outcome({"v": "int"}, payload, each="d.*.s.*") == ([(1,), (2,)], ["bad_value"])


def test_a_star_keeps_the_ids_of_an_array_and_another_path_has_its_own():
    [payload] = sent([{"t": NOON, "inner": {"t": NOON}}] * 2)
    message = Message("topic", payload, len(payload), False, now(), "token")
    columns = {"t": TAGS["time"] | {"from": "t"}}
    plain, star, other = (
        Mapping(load(columns=json.dumps(columns), **each)).decode([message]).ids
        for each in ({}, {"each": "*"}, {"each": "*.inner"})
    )
    assert plain == star == [f"{digest(message)}-00000", f"{digest(message)}-00001"]
    assert len({*other, *plain}) == 4


def test_rows_that_would_each_repeat_a_large_root_are_one_reject():
    [payload] = sent({"note": "x" * 100_000, "l": [{"v": 1}] * 200})
    columns = {"v": "int", "note": {"type": "text", "from": "@root.note"}}
    assert outcome(columns, payload, each="l.*") == ([], ["too_large"])
    assert len(outcome({"v": "int"}, payload, each="l.*")[0]) == 200


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"each": "@root.l.*"}, 'EACH: starts at the root: write "l.*"'),
        ({"each": "values"}, "EACH: 'values' has no *: write \"values.*\" for each in it"),
        (
            {"each": "*", "format": "senml"},
            "EACH: is for json, cbor, msgpack: FORMAT=senml has its own rows",
        ),
    ],
)
def test_a_wrong_path_is_refused(given, message):
    with pytest.raises(BadSettings) as refusal:
        load(**given)
    assert str(refusal.value) == f"WRITER_{message}"


async def test_elements_load_once_and_a_bad_one_is_replayed_with_its_root(db, writer_for):
    rejects = f"{db.table}_rejects"
    writer = await writer_for(db, each="values.*", columns=TAGS, batch_size=7).up()
    twins = [{"id": "a", "v": 1}] * 2
    small = {"timestamp": NOON, "values": [*twins, {"id": "b", "v": "hot"}]}
    bad = [{"id": f"c{n}", "v": "hot"} for n in range(100)] + [{"v": 1}, {"v": 2}]
    large = {"timestamp": NOON + 1000, "note": "x" * 50_000, "values": bad}
    await writer.send(small, large, small, large, {"timestamp": NOON, "values": [twins[0]]})
    await eventually(db.count, 3)
    await eventually(lambda: writer.metric("headrace_spool_messages"), 0)
    await writer.terminate()

    async def kept():
        rows = await db.rows(rejects)
        return len(rows), sum(len(row["payload"]) for row in rows)

    sizes = [len(each) for each in sent(small, large)]
    assert (await db.count(), await kept()) == (3, (103, sum(sizes)))

    for mistake in (
        {"each": "*.*", "columns": AS_TEXT},
        {"columns": AS_TEXT | {"note": {"type": "text", "from": "@root.notes"}}},
    ):
        result = await writer.run("replay", "--dry-run", "--reason", "bad_value", **mistake)
        assert "these rejects stay as they are" in result.stderr
    # The reject that held the payload leaves, and two that need it stay.
    result = await writer.run("replay", columns=AS_TEXT)
    assert result.stdout.startswith("103 received, 101 written, 2 rejected (missing_value 2)")
    assert await kept() == (2, sizes[1])
    named = AS_TEXT | {"tag": {"type": "text", "from": ["id", "@key"], "key": True}}
    await writer.run("replay", columns=named)
    rows = {(row["tag"], row["time"], row["value"]) for row in await db.rows()}
    noon, later = (datetime.fromtimestamp(NOON / 1000 + n, UTC) for n in (0, 1))
    assert rows >= {("b", noon, None), ("c99", later, None), ("101", later, 2)}
    assert (await db.count(), await kept()) == (106, (0, 0))


def test_the_manuals_example_prints_what_it_shows():
    example = r"```sh\n(WRITER_EACH.*?)```\n\n```text\n(.*?)```"
    manual.test_an_example(
        *re.search(example, (manual.DOCS / "writer.md").read_text(), re.DOTALL).groups()
    )


def test_an_arrays_element_is_kept_alone_and_replayed_under_its_id():
    """As rejects have always been stored: re-encoded, with the digest of their array."""
    payload = gzip.compress(b'[{"t": %d, "v": 1}, {"t": %d, "v": "hot"}]' % (NOON, NOON))
    message = Message("topic", payload, len(payload), False, now(), "token")
    strict, lenient = (
        Mapping(
            load(
                columns=json.dumps({"t": TAGS["time"] | {"from": "t"}, "v": kind}),
                compression="gzip",
            )
        )
        for kind in ("int", "text")
    )
    [reject] = strict.to_keep(strict.decode([message]).refusals)
    assert reject.message.payload == b'{"t":%d,"v":"hot"}' % NOON
    assert lenient.decode([reject.message]).ids == [reject.id] == [f"{digest(message)}-00001"]
