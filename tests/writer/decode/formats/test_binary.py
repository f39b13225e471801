"""CBOR, MessagePack and gzip."""

import base64
import gzip
import json
import random
import resource
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import cbor2
import msgpack
import pytest

from headrace_writer.decode.mapping import Mapping
from headrace_writer.messages import Message, arrival_id, now
from tests.support import eventually
from tests.writer.decode.test_limits import CAP
from tests.writer.decode.test_mapping import load, outcome
from tests.writer.decode.test_readings import readings

ENCODERS = {
    "json": lambda value: json.dumps(value, default=str).encode(),
    "cbor": cbor2.dumps,
    "msgpack": lambda value: msgpack.packb(value, datetime=True),
}
TIME = datetime(2026, 7, 1, 8, 0, 0, 250_000, UTC)


@pytest.mark.parametrize("name", ["cbor", "msgpack"])
def test_what_json_lacks_has_one_spelling(name):
    document = {1: b"\0\xff", None: float("nan"), 1.5: TIME, "n": [2**64 - 1, True]}
    rows, reasons = readings(ENCODERS[name](document), format=name)
    assert datetime.fromisoformat(rows.pop(2)[2]) == TIME
    assert (rows, reasons) == (
        [
            ("1", None, "AP8="),
            ("null", None, None),
            ("n.0", None, str(2**64 - 1)),
            ("n.1", 1, None),
        ],
        [],
    )
    columns = {"t": "timestamp", "v": "float"}
    payload = ENCODERS[name]([{"t": TIME, "v": 1.5}, {"v": "hot"}])
    assert outcome(columns, payload, format=name) == ([(TIME, 1.5)], ["bad_value"])


@pytest.mark.parametrize(
    ("name", "payload", "text"),
    [
        ("cbor", cbor2.dumps(TIME, datetime_as_timestamp=True), TIME.isoformat()),
        ("cbor", cbor2.dumps(Decimal("273.150")), "273.150"),
        ("cbor", cbor2.dumps(-(2**70)), str(-(2**70))),
        ("cbor", cbor2.dumps(UUID(int=1)), str(UUID(int=1))),
        ("cbor", b"\xd9\xd9\xf7\xbf\x61a\x9f\x01\xf7\xff\xff", '{"a":[1,null]}'),
        ("cbor", cbor2.dumps(cbor2.CBORTag(35, "(a+)+")), '{"tag":35,"value":"(a+)+"}'),
        ("cbor", cbor2.dumps(cbor2.CBORTag(1, "soon")), '{"tag":1,"value":"soon"}'),
        ("msgpack", msgpack.packb(msgpack.ExtType(5, b"ab")), '{"ext":5,"data":"YWI="}'),
        ("msgpack", msgpack.packb(msgpack.Timestamp(1, 1)), "1970-01-01T00:00:01.000000001+00:00"),
    ],
)
def test_a_tagged_value(name, payload, text):
    columns = {"v": {"type": "text", "from": "@payload"}}
    assert outcome(columns, payload, format=name) == ([(text,)], [])


def test_a_large_cbor_map_is_refused_for_a_list_as_a_key_before_it_is_read():
    items = [{1: [[], {}], "a": {b"k": [TIME, 1.5, 2**40]}, TIME: "x" * 30, -300: {}}] * 100
    for options in ({}, {"indefinite_containers": True}):
        rows, reasons = readings(cbor2.dumps(items, **options), format="cbor")
        assert (len(rows), reasons) == (700, [])
        # Had the library read it, it would have found it cut short.
        bad = cbor2.dumps([*items, {1: 2, (3, 4): 5}], **options)[:-1]
        assert readings(bad, format="cbor") == ([], ["bad_value"])


def test_gzip_is_read_under_a_format_with_each_digit():
    columns = {"v": "text", "all": {"type": "text", "from": "@payload"}}
    in_two = gzip.compress(b'{"v": ') + gzip.compress(b"1.10}")
    assert outcome(columns, in_two, compression="gzip") == ([("1.10", '{"v": 1.10}')], [])


def bad_payloads():
    """By route, each with its reason."""
    shared = [1]
    for _ in range(60):
        shared = [shared, shared]
    whole, many = gzip.compress(b'{"v": 1}'), b"\0" * 1_000_000
    return {
        "cbor": {
            cbor2.dumps({"v": 1.5})[:-1]: "not_cbor",
            cbor2.dumps({"v": 1}) + b"\1": "not_cbor",
            b'{"v": 1}': "not_cbor",
            b"\x9b" + b"\x7f" * 8: "not_cbor",
            b"\x5a\x7f\xff\xff\xff\0": "not_cbor",
            b"\x9a\0\x0f\0\0" * 200 + many: "not_cbor",
            b"\x81" * 100_000: "too_deep",
            b"\xc6" * 100_000: "too_deep",
            cbor2.dumps(shared, value_sharing=True): "bad_value",
            cbor2.dumps(["abcd"] * 3, string_referencing=True): "bad_value",
            cbor2.dumps({1: 1, "1": 2}): "bad_value",
            b"\xa1" * 200 + b"\1" * 201: "bad_value",
            cbor2.dumps(1 << 4_000_000): "too_large",
            b"\x9f" + b"\xa0" * 1_000_000 + b"\xff": "too_large",
        },
        "msgpack": {
            msgpack.packb({"v": 1.5})[:-1]: "not_msgpack",
            b'{"v": 1}': "not_msgpack",
            b"\xc1": "not_msgpack",
            b"\xa1\xff": "not_msgpack",
            b"\xdb\xff\xff\xff\xffa": "not_msgpack",
            b"\xdd\0\x0f\0\0" * 1000 + many: "not_msgpack",
            b"\x91" * 100_000: "too_deep",
            b"\x91" * 300 + b"\1": "too_deep",
            b"\x82\xa1a\1\xa1a\2": "bad_value",
            b"\xdd" + (1_000_000).to_bytes(4) + b"\x80" * 1_000_000: "too_large",
        },
        "gzip": {
            whole[:-1]: "not_gzip",
            whole[:-8] + bytes(8): "not_gzip",
            whole + b"junk": "not_gzip",
            b'{"v": 1}': "not_gzip",
            gzip.compress(b""): "empty",
            gzip.compress(b"") * 2000: "too_large",
            gzip.compress(many) * 900: "too_large",
            gzip.compress(many * 30, 1): "too_large",
        },
    }


async def test_each_bad_payload_is_one_reject_that_is_kept_exactly(db, writer_for, routes):
    bad = bad_payloads()
    good = {name: ENCODERS[name]({"v": 1}) for name in ("cbor", "msgpack")}
    good["gzip"] = gzip.compress(b'{"v": 1}')
    settings = {name: {"format": name} for name in good} | {"gzip": {"compression": "gzip"}}
    writer = await writer_for(db, routes=routes(db, **settings), columns="readings").up()
    resource.prlimit(writer.pid, resource.RLIMIT_DATA, (CAP, CAP))
    for name, payloads in bad.items():
        await writer.send(good[name], *payloads, good[name], topic=name)
    for name, payloads in bad.items():
        table = f"{db.table}_{name}"
        await eventually(lambda: db.count(table), 2)  # noqa: B023
        await eventually(lambda: db.count(f"{table}_rejects"), len(payloads))  # noqa: B023
        rows = await db.rows(f"{table}_rejects")
        assert {bytes_of(row): row["reason"] for row in rows} == payloads


def bytes_of(reject):
    text = reject["payload"]
    return base64.b64decode(text) if reject["encoding"] == "base64" else text.encode()


async def test_a_binary_reject_is_shown_safely_and_replayed(db, writer_for, name, tmp_path):
    settings = {"format": "msgpack", "compression": "gzip", "each": "l.*"}
    writer = await writer_for(db, columns={"v": "text", "n": {"type": "int", "from": "v"}}).up(
        **settings
    )
    packed = gzip.compress(msgpack.packb({"l": [{"v": 1}, {"v": "hot"}], "b": b"\0\xff"}))
    await writer.send(packed, b"\x1b[2J\xc2\x9b")
    await eventually(lambda: db.count(f"{db.table}_rejects"), 2)
    for style in ("table", "json"):
        shown = (await writer.run("rejects", "-o", style)).stdout
        assert base64.b64encode(packed).decode() in shown
        assert shown.replace("\n", "").isprintable()
    await writer.run("replay", columns={"v": "text"}, **settings)
    assert sorted(row["v"] for row in await db.rows()) == ["1", "hot"]

    (sample := tmp_path / "sample").write_bytes(packed)
    result = await writer.run("parse", "--topic", "a/b", sample, columns="readings", **settings)
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(row["source"], row["metric"]) for row in rows] == [("a/b", "l.0.v"), ("a/b", "l.1.v")]


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize(
    "settings",
    [
        {"columns": "readings"},
        {"columns": "readings", "compression": "gzip"},
        {"columns": '{"v": "json", "t": {"type": "timestamp", "from": "@root.t"}}', "each": "l.*"},
    ],
)
def test_a_damaged_payload_ends_as_rows_or_with_a_cause(name, settings, size):
    chance = random.Random(name)
    document = {"t": TIME, "l": [{"v": 1.5}, {"v": [b"\1", None, -(2**40)]}], 7: "温度"}
    seed = ENCODERS[name](document)
    messages, started = [], now()
    for n in range(size(1500, 100_000)):
        is_packed = "compression" in settings
        payload = bytearray(gzip.compress(seed, mtime=0) if is_packed and n % 2 else seed)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(payload) + 1)
            payload[at : at + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
        payload = gzip.compress(payload, mtime=0) if is_packed and not n % 2 else bytes(payload)
        messages.append(Message("topic", payload, len(payload), False, started + n, "token"))
    mapping, ended, skipped = Mapping(load(format=name, **settings)), set(), 0
    for rows in mapping.decode_in_parts(messages, 500):
        assert not [e.fault for e in rows.refusals if "cannot be read" in e.fault.detail]
        assert {len(column) for column in rows.cells} == {len(rows.ids)}
        sources = rows.messages + [each.message for each in mapping.to_keep(rows.refusals)]
        ended |= {arrival_id(each).partition("-")[0] for each in sources}
        skipped += rows.skipped.total()
    assert len(ended) + skipped == len(set(map(arrival_id, messages)))
