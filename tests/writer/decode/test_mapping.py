"""Payloads to rows, and the settings that say how. No server."""

import json

import pytest

from headrace.errors import BadSettings
from headrace.rows import typed_records
from headrace.rows.jsontext import DEEPEST
from headrace.settings import Environment
from headrace_writer.decode.mapping import Mapping
from headrace_writer.messages import Message, now
from headrace_writer.settings import WriterSettings


def load(**given):
    given = {"mqtt_url": "mqtt://127.0.0.1", "db_url": "postgresql://127.0.0.1/unused"} | given
    variables = {f"WRITER_{name.upper()}": value for name, value in given.items()}
    return Environment(variables).load(WriterSettings)


def outcome(columns, *payloads, topic="plant/line/7", **more):
    settings = load(columns=columns if isinstance(columns, str) else json.dumps(columns), **more)
    messages = [Message(topic, each, len(each), False, now(), "token") for each in payloads]
    rows = Mapping(settings).decode(messages)
    reasons = [each.fault.reason for each in rows.refusals] + list(rows.skipped.elements())
    return list(typed_records(settings.columns, rows.cells)), reasons


@pytest.mark.parametrize(
    ("kind", "payload", "value"),
    [
        ("text", b"1.10", "1.10"),
        ("text", b"null", "null"),
        ("text", b'"ON"', "ON"),
        ("text", "\ufeff grün ".encode(), " grün "),
        ("float", b"21.5\n", 21.5),
        ("bool", b"ON", True),
        ("int", b"007", 7),
        ("float[]", b"[1, 2.5]", [1, 2.5]),
    ],
)
def test_a_bare_value(kind, payload, value):
    assert outcome({"v": {"type": kind, "from": "@payload"}}, payload) == ([(value,)], [])


def test_paths_and_topic_parts():
    sources = ["a.b.1", "\\@t", "@topic", "@topic.2", "@topic.9"]
    columns = {f"c{n}": {"type": "text", "from": each} for n, each in enumerate(sources)}
    rows, _ = outcome(columns, b'\xef\xbb\xbf{"a": {"b": [NaN, "x"]}, "@t": "y"}')
    assert rows == [("x", "y", "plant/line/7", "7", None)]


def test_a_payload_of_another_shape_is_no_row_of_nulls():
    assert outcome({"n": "int"}, b"7", b"[]", b"null") == ([], ["not_object"] * 3)


def test_skip_without_skips_what_lacks_the_path_and_rejects_damage():
    payloads = b'{"t": NaN}', b'{"x": 1}', b"online", b'{"t": 2', b'[{"t": 3}, {}]'
    assert outcome({"t": "float"}, *payloads, skip_without="t") == (
        [(None,), (3,)],
        ["not_json", *["without_path"] * 3],
    )


@pytest.mark.parametrize("depth", [300, 1000, 100_000])
def test_deep_nesting_costs_no_neighbour(depth):
    deep = b"[" * depth + b"]" * depth
    rows, reasons = outcome({"n": "int"}, deep, b'{"n": %b}' % deep, b'{"n": 1}')
    assert (rows, len(reasons)) == ([(1,)], 2)


def test_arrays_are_decoded_only_as_far_as_there_is_room():
    payload = json.dumps([{"n": 1}] * 6).encode()
    messages = [Message("topic", payload, len(payload), False, n, "token") for n in range(5)]
    rows = Mapping(load(columns='{"n": "int"}')).decode(messages, room=10)
    assert (len(rows.ids), rows.left_over) == (12, messages[2:])


def test_a_name_with_a_comma_can_be_asked_for():
    payloads = b'{"a,b": 1, "n": 2}', b'{"a": 1, "b": 2}'
    assert outcome({"n": "int"}, *payloads, skip_without="a\\,b") == ([(2,)], ["without_path"])


def test_an_array_past_the_limit_is_one_reject():
    assert outcome({"n": "int"}, json.dumps([{}] * 50_001).encode()) == ([], ["too_large"])


async def test_parse_takes_an_env_file_and_needs_no_server(daemon, tmp_path):
    columns = {
        "time": {"type": "timestamp", "from": "Time"},
        "device": {"type": "text", "from": "@topic.1"},
    }
    (env := tmp_path / "env").write_text(
        f"WRITER_TIMEZONE=Europe/Berlin\nWRITER_COLUMNS={json.dumps(columns)}"
    )
    (sample := tmp_path / "sample").write_text('{"Time": "2024-03-25T10:15:30"}\r\n\r\n{oops\r\n')
    result = await daemon("writer").run("parse", "--env-file", env, "--topic", "tele/plug1", sample)
    assert json.loads(result.stdout) == {"time": "2024-03-25T09:15:30+00:00", "device": "plug1"}
    assert "sample:3: rejected (not_json)" in result.stderr


@pytest.mark.parametrize(
    ("variable", "given"),
    [
        ("MQTT_TOPICS", {"mqtt_topics": "a/#/b"}),
        ("MQTT_TOPICS", {"mqtt_topics": "a/+,+/b", "columns": '{"n": "int"}'}),
        *(
            ("SKIP_WITHOUT", {"skip_without": path})
            for path in ("a,b", "a, b", "a|b", '["a"]', "$.a", "a[0]", "a.*", "a..b", "@topic")
        ),
        ("MQTT_EXCLUDE", {"mqtt_exclude": "a+"}),
        ("MQTT_USER", {"mqtt_password": "only-a-password"}),
        ("COLUMNS", {"columns": '{"t": {"type": "timestamp", "from": "@recieved"}}'}),
        ("COLUMNS", {"columns": '{"message_id": "text"}'}),
    ],
)
def test_a_wrong_setting_is_named(variable, given):
    with pytest.raises(BadSettings, match=f"^WRITER_{variable}: "):
        load(**given)


async def test_parse_rejects_a_broken_indented_document_once(daemon, tmp_path):
    (sample := tmp_path / "sample").write_text('{\n  "ID": "MB1"\n  "TS": 1\n}\n')
    result = await daemon("writer").run("parse", sample)
    reject, summary, _ = result.stderr.splitlines()
    assert " line 3 " in reject
    assert summary == "0 rows, 1 rejected, 0 skipped"


@pytest.mark.parametrize(
    "payload",
    [
        *(b'{"t": 1.5, "h": +Infinity}', b'{"t":1.5,"h":-nan}', b'{"t": "1.5", "h": ""}'),
        *(b'{"t": 1.5}\0', b'\xef\xbb\xbf{\r\n\t"t": 15e-1\r\n}\r\n\0\0', b'[{"t": " 1.5 "}]'),
    ],
)
def test_a_reading_as_firmware_writes_it(payload):
    assert outcome({"t": "float", "h": "float"}, payload) == ([(1.5, None)], [])


@pytest.mark.parametrize("number", [1, 10**30])
def test_nesting_has_one_limit(number):
    def nested(depth):
        return b'{"v": [%d, %b]}' % (number, b"[" * (depth - 1) + b"]" * (depth - 1))

    rows, reasons = outcome({"v": "json"}, nested(DEEPEST), nested(DEEPEST + 2))
    assert (len(rows), reasons) == (1, ["too_deep"])
