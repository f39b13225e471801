import gzip
import random
import struct
import zlib
from datetime import UTC, datetime

import pytest

from headrace_writer.decode.mapping import Mapping
from headrace_writer.settings import MappingSettings
from tests.writer.sparkplug import wire
from tests.writer.sparkplug.wire import Edge, dataset, metric, payload, prop, properties, template

SCALARS = [
    (wire.INT8, {"int": 2**32 - 5}, -5),
    (wire.INT8, {"int": 2**8 - 128}, -128),
    (wire.INT8, {"int": 127}, 127),
    (wire.INT16, {"int": 2**16 - 300}, -300),
    (wire.INT16, {"int": 2**32 - 32768}, -32768),
    (wire.INT32, {"int": 2**31}, -(2**31)),
    (wire.INT32, {"long": 2**64 - 7}, -7),
    (wire.INT64, {"long": 2**64 - 1}, -1),
    (wire.INT64, {"long": 2**63 + 1}, "-9223372036854775807"),
    (wire.UINT8, {"int": 255}, 255),
    (wire.UINT16, {"int": 65535}, 65535),
    (wire.UINT32, {"int": 2**32 - 1}, 2**32 - 1),
    (wire.UINT32, {"long": 2**32 - 1}, 2**32 - 1),
    (wire.UINT64, {"long": 2**64 - 1}, "18446744073709551615"),
    (wire.FLOAT, {"float": -1.5}, -1.5),
    (wire.DOUBLE, {"double": 0.1}, 0.1),
    (wire.DOUBLE, {"double": float("nan")}, None),
    (wire.BOOLEAN, {"bool": True}, 1),
    (wire.BOOLEAN, {"bool": False}, 0),
    (wire.STRING, {"string": "größer"}, "größer"),
    (wire.TEXT, {"string": ""}, ""),
    (wire.UUID, {"string": "0-1"}, "0-1"),
    (wire.DATETIME, {"long": 1_256_102_875_335}, "2009-10-21T05:27:55.335Z"),
    (wire.DATETIME, {"long": 2**64 - 1000}, "1969-12-31T23:59:59.000Z"),
    (wire.BYTES, {"bytes": b"\0\xff"}, "AP8="),
    (wire.FILE, {"bytes": b"abc"}, "YWJj"),
]


@pytest.mark.parametrize("by", ["alias", "name"])
def test_each_scalar_takes_its_datatype_from_the_birth(host, by):
    edge, cases = Edge(), list(enumerate(SCALARS))
    born = [metric(f"m{at}", at, datatype, **value) for at, (datatype, value, _) in cases]
    data = [
        metric(f"m{at}", **value) if by == "name" else metric(alias=at, **value)
        for at, (_, value, _) in cases
    ]
    expected = [(f"m{at}", value) for at, (*_, value) in cases]

    heard = host.hear(edge.birth(*born), edge.data(*data), edge.data(*data))

    assert (heard.values, heard.rejects) == (expected * 3, [])


def test_arrays_give_a_row_for_each_element(host):
    arrays = [
        (wire.INT8_ARRAY, b"\xe9\x7b", [-23, 123]),
        (wire.INT16_ARRAY, struct.pack("<2h", -30000, 30000), [-30000, 30000]),
        (wire.UINT64_ARRAY, struct.pack("<2Q", 52, 2**64 - 1), [52, str(2**64 - 1)]),
        (wire.FLOAT_ARRAY, struct.pack("<f", 1.25), [1.25]),
        (wire.DOUBLE_ARRAY, struct.pack("<d", -0.1), [-0.1]),
        (wire.BOOLEAN_ARRAY, b"\x0a\0\0\0\x34\xbf", [0, 0, 1, 1, 0, 1, 0, 0, 1, 0]),
        (wire.STRING_ARRAY, "ä\0\0b\0".encode(), ["ä", "", "b"]),
        (wire.TIME_ARRAY, struct.pack("<q", 1000), ["1970-01-01T00:00:01.000Z"]),
    ]
    edge = Edge()
    host.hear(edge.birth(*(metric(f"a{t}", t, t, null=True) for t, _, _ in arrays)))

    heard = host.hear(edge.data(*(metric(alias=t, bytes=data) for t, data, _ in arrays)))

    assert heard.values == [
        (f"a{t}/{at}", each) for t, _, items in arrays for at, each in enumerate(items)
    ]
    assert host.hear(edge.data(metric(alias=wire.INT8_ARRAY, bytes=b""))).values == [("a22", "[]")]


def test_data_sets_and_templates_become_paths(host):
    table = dataset(
        {"id": wire.INT8, "name": wire.STRING}, [{"int": 255}, {}], [{"int": 2}, {"string": "b"}]
    )
    inner = metric(
        "Bearing", None, wire.TEMPLATE, template=template(metric("t", 9, wire.INT16, int=1))
    )
    members = metric("rpm", None, wire.INT32, int=5), inner
    offset = wire.parameter("offset", wire.INT8, int=1)
    edge = Edge()
    birth = edge.birth(
        metric("Kind", None, wire.TEMPLATE, template=template(*members, definition=True)),
        metric("Motor", 1, wire.TEMPLATE, template=template(*members, parameters=[offset])),
        metric("Recipes", 2, wire.DATASET, dataset=table),
    )
    changed = template(
        metric("rpm", int=2**32 - 9),
        metric("Bearing", template=template(metric(alias=9, int=2**16 - 2))),
        parameters=[wire.parameter("offset", int=255)],
    )

    assert host.hear(birth).values == [
        *(("Motor/rpm", 5), ("Motor/Bearing/t", 1), ("Motor/Parameters/offset", 1)),
        *(
            ("Recipes/0/id", -1),
            ("Recipes/0/name", None),
            ("Recipes/1/id", 2),
            ("Recipes/1/name", "b"),
        ),
    ]
    assert host.hear(edge.data(metric(alias=1, template=changed))).values == [
        *(("Motor/rpm", -9), ("Motor/Bearing/t", -2), ("Motor/Parameters/offset", -1))
    ]


def test_times_nulls_quality_and_history(host):
    edge = Edge()
    low = properties(low=prop(wire.INT16, int=2**32 - 40))
    host.hear(edge.birth(metric("t", 1, wire.DOUBLE, double=1, properties=low), device="d"))
    about = properties(
        Quality=prop(int=500),
        low=prop(int=2**32 - 41),
        unit=prop(wire.STRING, null=True),
        limits=prop(wire.PROPERTY_SETS, sets=wire.field(1, low)),
    )

    heard = host.hear(
        edge.data(
            metric(alias=1, double=2, at=1_700_000_000_123, historical=True),
            metric(alias=1, null=True, properties=about),
            metric(alias=1, double=3, transient=True, metadata=wire.field(8, "spare")),
            device="d",
        )
    )

    earlier, sent = (datetime.fromtimestamp(ms / 1000, UTC) for ms in (1_700_000_000_123, edge.at))
    assert {row["source"] for row in heard.rows} == {"g/n/d"}
    assert [(row["timestamp"], row["value"], row["tags"]) for row in heard.rows] == [
        (earlier, 2, {"is_historical": True}),
        (sent, None, {"Quality": 500, "low": -41, "unit": None, "limits": [{"low": -40}]}),
        (sent, 3, {"is_transient": True, "metadata": {"description": "spare"}}),
    ]


def test_a_bad_metric_is_rejected_alone(host):
    deep = metric("x", None, wire.INT8, int=1)
    for _ in range(17):
        deep = metric("deep", None, wire.TEMPLATE, template=template(deep))
    twice = template(*[metric("x", bool=True)] * 2)
    bad = {
        "metric 'a': 300 does not fit an Int8": metric("a", None, wire.INT8, int=300),
        "metric 'b': 256 does not fit a UInt8": metric("b", None, wire.UINT8, int=256),
        "metric 'c': int_value does not fit the datatype Float": metric(
            "c", None, wire.FLOAT, int=1
        ),
        "metric 'd': int_value does not fit the datatype 99": metric("d", None, 99, int=1),
        "metric 'e': a text is not UTF-8": metric("e", string=b"\xff"),
        "metric 'f': 3 bytes are no array of 2-byte values": metric(
            "f", None, wire.INT16_ARRAY, bytes=b"abc"
        ),
        "metric 'g': 5 bytes are no array of 4,294,967,295 booleans": metric(
            "g", None, wire.BOOLEAN_ARRAY, bytes=b"\xff" * 5
        ),
        "metric 'h': row 0 of the data set has 0 values for 1 columns": metric(
            "h", dataset=dataset({"x": wire.INT8}, [])
        ),
        "metric 'i': two of its values have the same path and time": metric("i", template=twice),
        "metric 'deep': it is nested over 16 levels deep": deep,
        "a metric: its name has over 2,000 bytes": metric("j" * 2001, int=1),
        "a metric: it has neither a name nor an alias": metric(int=1),
    }

    heard = host.hear(Edge().data(*bad.values(), metric("good", double=1)))

    assert [detail for _, detail in heard.rejects] == list(bad)
    assert heard.values == [("good", 1)]


def test_a_compressed_body_is_read(host):
    edge = Edge()
    messages = edge.birth(metric("t", 1, wire.INT8, int=1)), edge.data(metric(alias=1, int=255))
    wrapped = [
        (topic, payload(uuid="SPBV1.0_COMPRESSED", body=compress(data)))
        for (topic, data), compress in zip(messages, (zlib.compress, gzip.compress), strict=True)
    ]

    assert host.hear(*wrapped).values == [("t", 1), ("t", -1)]


def test_what_is_past_a_limit_or_foreign_is_one_reject_and_its_neighbours_load(host):
    edge, nested = Edge(), b""
    for _ in range(200):
        nested = metric("x", template=template(nested))
    bad = [
        ("not_sparkplug", lambda: b'{"temperature": 21.5}'),
        ("not_sparkplug", lambda: b"x\x01"),
        ("not_sparkplug", lambda: edge.data(metric(alias=1, double=1))[1][:-5]),
        ("not_sparkplug", lambda: b"\x12\xff\xff\xff\xff\x07abc"),
        ("not_sparkplug", lambda: edge.data(nested)[1]),
        ("not_sparkplug", lambda: payload(at=1, body=b"other")),
        ("not_sparkplug", lambda: payload(uuid="SPBV1.0_COMPRESSED", body=b"x\x9c")),
        ("too_large", lambda: payload(uuid="SPBV1.0_COMPRESSED", body=zlib.compress(bytes(2**24)))),
        ("too_large", lambda: edge.data(*[b""] * 50_000)[1]),
        ("too_large", lambda: edge.data(metric("t", template=template(*[b""] * 100_001)))[1]),
        ("too_large", lambda: edge.data(metric("a", None, wire.INT8_ARRAY, bytes=bytes(10**6)))[1]),
        (
            "too_large",
            lambda: edge.data(metric("a" * 2000, None, wire.INT8_ARRAY, bytes=bytes(10**4)))[1],
        ),
    ]
    host.hear(edge.birth(metric("t", 1, wire.DOUBLE, double=0)))
    for reason, make in bad:
        heard = host.hear((edge.topic("NDATA"), make()), edge.data(metric(alias=1, double=2)))

        assert (heard.reasons, heard.values, heard.gaps) == ([reason], [("t", 2)], [])


def test_no_damage_raises_or_goes_uncounted(host, size):
    chance, edge = random.Random(1), Edge()
    members = metric("m", 3, wire.INT8, int=1), metric("s", 4, wire.STRING_ARRAY, bytes=b"a\0")
    metrics = [
        *(
            metric(f"m{at}", at + 9, kind, **value)
            for at, (kind, value, _) in enumerate(SCALARS[::4])
        ),
        metric(
            "t",
            1,
            wire.TEMPLATE,
            template=template(*members, parameters=[wire.parameter("p", 1, int=1)]),
        ),
        metric("d", 2, wire.DATASET, dataset=dataset({"x": wire.INT8}, [{"int": 1}])),
        metric(
            "p",
            5,
            wire.BOOLEAN_ARRAY,
            bytes=b"\1\0\0\0\x80",
            properties=properties(a=prop(3, int=1)),
        ),
    ]
    for _ in range(size(1500, 100_000)):
        some = chance.sample(metrics, 3)
        topic, data = chance.choice([edge.birth, edge.data, edge.data])(*some)
        damaged = bytearray(data)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(damaged))
            damaged[at : at + chance.choice([0, 1, 1, 1, 2])] = chance.randbytes(1)

        heard = host.hear((topic, bytes(damaged)))

        assert heard.rows or heard.rejects or heard.skipped
        assert not [why for _, why in heard.rejects if why.startswith("the payload cannot be read")]


def test_own_columns_do_not_repeat_a_long_name_without_end(host):
    edge = Edge()
    host.settings = MappingSettings(format="sparkplug", columns='{"metric": "text"}')
    host.mapping = Mapping(host.settings)
    born = edge.birth(metric("n" * 2000, 1, wire.INT8, int=0))
    data = edge.data(*[metric(alias=1, int=1)] * 9000)
    assert host.hear(born, data).reasons == ["too_large"]
