"""The mapping language, from the broker to the table."""

import json

import pytest

from tests.support import eventually
from tests.writer.decode.test_mapping import outcome


async def settled(writer, count):
    await eventually(lambda: writer.metric("headrace_records_received_total"), count)
    await eventually(lambda: writer.metric("headrace_spool_messages"), 0)


async def rejects(db):
    rows = await db.rows(f"{db.table}_rejects")
    return {row["payload"]: (row["reason"], row["detail"]) for row in rows}


async def test_no_message_becomes_a_row_of_nulls(db, writer_for):
    """A list in a path's way is named, a stranger is kept, and a key with a dot is found."""
    columns = {
        "v": {"type": "float", "from": "values.v"},
        "level": {"type": "text", "from": "log.level"},
    }
    writer = await writer_for(db, columns=columns).up()
    listed, stranger = b'{"values": [{"v": 1}], "log.level": "x"}', b'{"status": "online"}'
    await writer.send(listed, stranger, {"log.level": "info"})
    await settled(writer, 3)
    assert [(row["v"], row["level"]) for row in await db.rows()] == [(None, "info")]
    assert await rejects(db) == {
        listed.decode(): (
            "bad_value",
            'column v: values is a list: write "values.0.v" for its first element, '
            'or "values.*.v" for all',
        ),
        stranger.decode(): (
            "missing_value",
            "has none of the mapped fields (values.v, log.level): mend COLUMNS, keep other "
            "fields with @rest, or leave such records out with SELECT",
        ),
    }


@pytest.mark.parametrize(
    ("source", "advice"),
    [("$.x", 'write "x"'), ("values[0].v", 'write "values.0.v"'), ("@path", 'written "\\\\@path"')],
)
async def test_a_path_that_would_find_nothing_stops_the_start(db, writer_for, source, advice):
    result = await writer_for(db, columns={"v": {"type": "text", "from": source}}).run("run")
    assert (result.code, advice in result.stderr) == (78, True)


async def test_a_mapping_with_every_kind_of_source_counts_what_it_leaves_out(db, writer_for):
    columns = {
        "time": {"type": "timestamp", "from": ["{day} {clock}", "@received"], "key": True},
        "device": {"type": "text", "from": "@topic.1..", "key": True},
        "site": {"type": "text", "value": "north"},
        "watts": {"type": "float[]", "from": "switch:*.w"},
        "rssi": {"type": "int", "strict": False},
        "other": {"type": "json", "from": "@rest"},
    }
    conditions = {"select": {"kind": "power"}, "skip": {"rssi": {"$lt": -90}}}
    writer = await writer_for(db, columns=columns, **conditions).up()
    timed = {"day": "2026-07-01", "clock": "08:00", "switch:0": {"w": 1.5}, "switch:1": {"w": 2}}
    power = {"kind": "power"}
    await writer.send(
        power | timed, power | {"rssi": "weak"}, power | {"rssi": -99}, b"online", topic="a/b"
    )
    await settled(writer, 4)
    own, untimed = await db.rows(order_by='"time"')
    assert (f"{own['time']:%F %R}", own["device"], own["site"]) == (
        "2026-07-01 08:00",
        "a/b",
        "north",
    )
    assert (own["watts"], untimed["watts"], untimed["rssi"]) == ([1.5, 2], None, None)
    assert (own["other"] if isinstance(own["other"], dict) else json.loads(own["other"])) == power
    for reason in ("not_selected", "matched_skip"):
        assert await writer.metric("headrace_records_skipped_total", reason=reason) == 1
    assert await writer.metric("headrace_values_nulled_total", column="rssi") == 1


def test_damage_is_skipped_only_where_the_topic_decides():
    payloads = b'{"n": 2', b"online", b"", b"[1]"
    assert outcome({"n": "int"}, *payloads, skip='{"@topic.-1": 7}') == ([], ["matched_skip"] * 4)
    assert outcome({"n": "int"}, *payloads, select='{"n": 2}') == (
        [],
        ["not_json", *["not_selected"] * 3],
    )


def test_each_element_of_an_array_is_selected_alone():
    payload = b'[{"n": 1}, {"n": 2}, {"n": "x"}]'
    assert outcome({"n": "int"}, payload, skip='{"n": 1}') == (
        [(2,)],
        ["bad_value", "matched_skip"],
    )


@pytest.mark.parametrize("payload", [b'{"v": 1.10}', b'[{"v": 1.10}]'])
@pytest.mark.parametrize(
    ("source", "text"), [("v", "1.10"), ("v{v}", "v1.10"), (["w", "v"], "1.10")]
)
def test_a_number_reaches_text_as_it_was_sent(payload, source, text):
    assert outcome({"t": {"type": "text", "from": source}}, payload) == ([(text,)], [])


def test_nulls_and_decimal_reach_the_columns():
    payloads = b'{"v": "2.500"}', b'{"v": "off"}', b'{"v": "N/A"}'
    assert outcome({"v": "float"}, *payloads, nulls="off, -", decimal=",") == (
        [(2500,), (None,)],
        ["bad_value"],
    )


@pytest.mark.parametrize(("content", "code"), [("x\n", 1), ('x\n{"n": 1}\n', 0), ('{"n": 0}', 0)])
async def test_parse_fails_when_it_has_rejects_and_no_row(daemon, tmp_path, content, code):
    (sample := tmp_path / "sample").write_text(content)
    writer = daemon("writer", columns={"n": "int"}, skip={"n": 0})
    result = await writer.run("parse", sample)
    assert (result.code, result.stderr.endswith("no record gave a row\n")) == (code, bool(code))
