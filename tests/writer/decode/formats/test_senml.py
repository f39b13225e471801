"""SenML to rows. No server."""

import json
import random
from datetime import timedelta

import pytest

from headrace.errors import SetAside
from headrace_writer.decode.formats.senml import Senml
from headrace_writer.decode.readings import Readings
from headrace_writer.messages import Message
from tests.writer.decode.formats.texts import (
    ARRIVAL,
    MOMENT,
    SECONDS,
    damaged,
    decoded,
    settings_of,
)

GOOD = {"n": "ok", "v": 1}
PACK = [
    {"bn": "pump:", "bt": SECONDS + 0.001, "bu": "A", "bver": 5, "n": "volts", "u": "V", "v": 230},
    {"n": "amps", "t": -5, "v": 1.2, "ut": 60, "room": "cellar"},
    {"bn": "meter", "bv": 0.1},
    {"v": 0.2, "s": 9007199254740993},
    {"bn": "door/", "bt": 0, "n": "open", "vb": True},
    {"n": "label", "t": -1.5, "vs": "12"},
    {"n": "key", "t": 30, "vd": "aGk"},
    {"bs": 100, "n": "used", "s": 5},
    {"n": "base"},
]


def senml(*packs, **settings):
    payloads = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in packs]
    return decoded(*payloads, format="senml", **settings)


def test_a_pack_is_resolved():
    base, amps = MOMENT + timedelta(milliseconds=1), {"unit": "A"}
    assert senml(PACK)[:3] == (
        [
            (base, "t", "pump:volts", 230, None, {"unit": "V"}),
            (base - timedelta(seconds=5), "t", "pump:amps", 1.2, None, amps),
            (base, "t", "meter", 0.3, None, amps),
            (base, "t", "meter/sum", None, "9007199254740993", amps),
            (ARRIVAL, "t", "door/open", 1, None, amps),
            (ARRIVAL - timedelta(seconds=1.5), "t", "door/label", None, "12", amps),
            (ARRIVAL + timedelta(seconds=30), "t", "door/key", None, "aGk", amps),
            (ARRIVAL, "t", "door/used/sum", 105, None, amps),
            (ARRIVAL, "t", "door/base", 0.1, None, amps),
            (ARRIVAL, "t", "door/base/sum", 100, None, amps),
        ],
        [],
        [],
    )


def test_only_an_absolute_time_tells_a_redelivery():
    pack = [GOOD | {"t": SECONDS}, GOOD | {"t": SECONDS}, GOOD | {"t": -5}]
    first, again = senml(pack).ids, senml(pack, token="again").ids
    assert len(set(first)) == 3
    assert [a == b for a, b in zip(first, again, strict=True)] == [True, True, False]


def test_own_columns_read_the_resolved_record():
    columns = {
        "t": {"type": "timestamp", "format": "s"},
        "n": "text",
        "u": "text",
        "v": "float",
        "other": {"type": "json", "from": "@rest"},
    }
    time = MOMENT - timedelta(seconds=4.999)
    row = time, "pump:amps", "A", 1.2, {"ut": 60, "room": "cellar"}
    assert senml(PACK[:2], columns=columns).rows[1] == row


@pytest.mark.parametrize(
    ("record", "reason", "detail"),
    [
        (5, "not_senml", "not SenML: 5 is not a JSON object"),
        (
            GOOD | {"x_": 1},
            "not_senml",
            "not SenML: the field 'x_' must be understood, and is not in RFC 8428",
        ),
        ({"n": "a"}, "missing_value", "has none of v, vs, vb, vd and s"),
        ({"v": 1}, "missing_value", "has no name in n or bn"),
        ({"n": "a", "v": "1"}, "bad_value", "v is '1', not a number"),
        ({"n": "a", "v": True}, "bad_value", "v is True, not a number"),
        ({"n": "a", "vb": 1}, "bad_value", "vb is 1, not a boolean"),
        (GOOD | {"vs": "x"}, "bad_value", "has v and vs, and may have only one value"),
        (
            GOOD | {"t": SECONDS * 1000},
            "bad_timestamp",
            f"the time {SECONDS}000 is not between 1980 and 2199 in seconds",
        ),
    ],
)
def test_a_bad_record_is_rejected_alone(record, reason, detail):
    outcome = senml([GOOD, record, GOOD])
    assert len(outcome.rows) == 2
    assert [each[:2] for each in outcome.rejects] == [(reason, f"record 2: {detail}")]


@pytest.mark.parametrize(("base", "rows"), [({"bt": "now"}, 2), ({"bscale_": 10}, 1)])
def test_a_bad_base_field_spoils_the_records_that_it_applies_to(base, rows):
    outcome = senml([GOOD, GOOD | base, GOOD, GOOD | {"bt": 0}])
    assert (len(outcome.rows), len(outcome.rejects)) == (rows, 4 - rows)


@pytest.mark.parametrize(
    ("pack", "reason"),
    [
        (json.dumps(PACK).encode()[:-9], "not_json"),
        (b"[" * 100_000, "too_deep"),
        (GOOD, "not_senml"),
        ([], "not_senml"),
        ([{"temperature": 1}] * 100, "missing_value"),
        ([GOOD | {"bver": 11}, GOOD], "not_senml"),
        ([GOOD, GOOD | {"bver": 5}], "not_senml"),
        ([GOOD] * 50_001, "too_large"),
        ([{"bn": "x" * 400_000}] + [GOOD] * 20_000, "too_large"),
    ],
    ids=["cut", "deep", "object", "empty", "other", "newer", "versions", "records", "names"],
)
def test_a_foreign_or_vast_pack_is_one_reject(pack, reason):
    outcome = senml([GOOD], pack, [GOOD])
    assert (len(outcome.rows), [each[0] for each in outcome.rejects]) == (2, [reason])


def test_a_relative_time_in_a_key_column_does_not_make_equal_messages_one_event():
    columns = {"t": {"type": "timestamp", "format": "s", "key": True}, "v": "int"}
    given = {"format": "senml", "columns": columns}
    assert not settings_of(**given).knows_repeats
    pack = json.dumps([GOOD, GOOD | {"t": SECONDS}]).encode()
    outcome = decoded(pack, retained=True, **given)
    assert (outcome.rows, outcome.skips) == ([(MOMENT, 1)], ["retained"])
    bad = json.dumps([GOOD | {"v": 1.5}]).encode()
    assert len(decoded(bad, bad, **given).rejects) == 2


def test_fuzz(size):
    """Nothing but `SetAside` comes out, and each record ends as readings or as a fault."""
    chance = random.Random(2)
    labels = [*{label: None for record in PACK for label in record}, "b_", ""]
    values = [None, True, "", "x", 0, -1.5, 10**30, 10**400, 1.7e308, 2**28, SECONDS, [], {}]
    for _ in range(size(2000, 200_000)):
        pack = [dict(each) for each in chance.sample(PACK, 4)]
        for _ in range(2):
            chance.choice(pack)[chance.choice(labels)] = chance.choice(values)
        payload = json.dumps(pack).encode()
        payload = damaged(payload, chance) if chance.random() < 0.3 else payload
        message = Message("t", payload, len(payload), False, SECONDS * 10**6, "token")
        try:
            Senml().readings(message, found := Readings())
        except SetAside:
            continue
        parts = sorted([*set(found.parts), *found.faults])
        assert parts == list(range(len(Senml().read(message).documents)))
