"""COLUMNS=readings: a row for each value of any payload."""

import json
import random

import pytest

from headrace.errors import BadSettings
from headrace_writer.decode.format import MOST_READINGS
from headrace_writer.decode.mapping import Mapping
from headrace_writer.messages import Message, now
from tests.support import eventually
from tests.writer.decode.test_mapping import load, outcome


def readings(*payloads, **settings):
    rows, reasons = outcome("readings", *payloads, **settings)
    return [row[2:5] for row in rows], reasons


@pytest.mark.parametrize(
    ("payload", "rows"),
    [
        (b"21.5", [("value", 21.5, None)]),
        (b"ON", [("value", None, "ON")]),
        (b"007", [("value", None, "007")]),
        (b"[WARN] low", [("value", None, "[WARN] low")]),
        (b"null", [("value", None, None)]),
        (b"{}", [("value", None, "{}")]),
        (b'[{"a": true}, false]', [("0.a", 1, None), ("1", 0, None)]),
        (b'{"a": {"b": ["5", []]}}', [("a.b.0", None, "5"), ("a.b.1", None, "[]")]),
        (b'{"t": NaN, "": 1e999}', [("t", None, None), ("", None, "1e999")]),
        (b'{"n": 9007199254740992}', [("n", 2**53, None)]),
        (b'{"n": -9007199254740993}', [("n", None, "-9007199254740993")]),
        (b'{"n": 89490200001234567891}', [("n", None, "89490200001234567891")]),
        (b'{"pm2.5": 1}', [("pm2.5", 1, None)]),
        (b'{"a.b": 1, "a": {"b": 2}}', [("a\\.b", 1, None), ("a.b", 2, None)]),
    ],
)
def test_each_value_is_a_row(payload, rows):
    assert readings(payload) == (rows, [])


def test_no_two_values_of_a_message_share_a_name():
    chance = random.Random(1)

    def document(depth):
        keys = {"".join(chance.choices("a.\\", k=chance.randrange(4))) for _ in range(5)}
        return {
            k: document(depth - 1) if depth and chance.random() < 0.5 else 1 for k in sorted(keys)
        }

    for _ in range(200):
        text = json.dumps(document(2))
        rows, _ = readings(text.encode())
        assert len({name for name, _, _ in rows}) == text.count("1")


def test_damage_and_excess_are_one_reject_each():
    payloads = {
        b'{"a": 1': "not_json",
        b"[1, 2": "not_json",
        b"\x01\x02": "not_json",
        b"\xff": "not_text",
        b"": "empty",
        b"[" * 300 + b"1" + b"]" * 300: "too_deep",
        json.dumps([0] * (MOST_READINGS + 1)).encode(): "too_large",
        json.dumps({"k" * 200_000: [0] * 90_000}).encode(): "too_large",
    }
    for payload, reason in payloads.items():
        assert readings(b"1", payload, b"2") == ([("value", 1, None), ("value", 2, None)], [reason])


def test_each_and_a_condition_choose_the_values():
    payload = b'{"id": 7, "l": [{"v": 1}, {"v": 2, "bad": true}, 3]}'
    assert readings(payload, each="l.*", skip='{"@key": 1}') == (
        [("l.0.v", 1, None), ("l.2", 3, None)],
        ["matched_skip"],
    )


def test_another_word_is_refused_with_the_right_one():
    with pytest.raises(BadSettings) as refusal:
        load(columns="reading")
    assert str(refusal.value) == (
        'WRITER_COLUMNS: must be the word readings, or a JSON object such as {"status": "int"}'
    )


def test_messages_are_decoded_only_as_far_as_there_is_room():
    payload = json.dumps([0] * 10_000).encode()
    messages = [Message("topic", payload, len(payload), False, now() + n, "t") for n in range(3)]
    rows = Mapping(load(columns="readings")).decode(messages, room=100)
    assert (len(rows.ids), rows.left_over) == (10_000, messages[1:])


async def test_any_payload_is_stored_with_no_change_to_the_table(db, writer_for, name):
    writer = writer_for(db, columns="readings", keep="30d")
    assert (await writer.run("check")).code == 0
    await writer.up()
    await writer.send(b"ON", b"OFF", b"ON", topic="lamp")
    await eventually(db.count, 3)
    odd = {"": 1, "null": "null", "a\tb\n'\\": "\\N", "温度": 1e-7, "long": "x" * 20_000}
    await writer.send({"a": {"b": None}, "id": 2**64 + 1}, odd, topic="new/one")
    # The table refuses one value, whose name is too long for its key. The others load.
    await writer.send({random.Random(1).randbytes(20_000).hex(): 1, "fine": 2}, topic="new/one")
    await eventually(lambda: db.count(f"{db.table}_rejects"), 1)
    await eventually(db.count, 11)
    rows = await db.rows(order_by="message_id")
    assert [(row["source"], row["value_text"]) for row in rows[:3]] == [
        (f"{name}/lamp", state) for state in ("ON", "OFF", "ON")
    ]
    found = {row["metric"]: (row["value"], row["value_text"], row["tags"]) for row in rows[3:]}
    assert found == {
        "a.b": (None, None, None),
        "id": (None, str(2**64 + 1), None),
        "fine": (2, None, None),
        **{k: (None, v, None) if type(v) is str else (v, None, None) for k, v in odd.items()},
    }
    assert "ALTER" not in (await writer.run("migrate", "--dry-run")).stdout


async def test_a_table_whose_key_would_drop_readings_is_refused(pg, writer_for):
    await pg.execute(
        f"CREATE TABLE {pg.table} (timestamp timestamptz, source text, metric text, value float,"
        " value_text text, tags jsonb, message_id text, PRIMARY KEY (timestamp, message_id))"
    )
    for command in (["check"], ["run", "--once"]):
        result = await writer_for(pg, columns="readings").run(*command)
        assert result.code == 1
        assert (
            f"the table {pg.table} has the key (timestamp, message_id), and COLUMNS=readings needs "
            "(timestamp, source, metric, message_id): name another TABLE"
        ) in result.stdout + result.stderr
