"""Line protocol to rows. No server."""

import random
import re

import pytest

from headrace_writer.decode.formats import line_protocol
from headrace_writer.decode.formats.line_protocol import Scanner
from headrace_writer.decode.formats.text import text_of
from tests.writer.decode.formats.texts import ARRIVAL, MOMENT, SECONDS, damaged, decoded

NS = SECONDS * 10**9
GOOD = b"ok v=1\n"
LIKE = "is not like name,tag=value field=value time"
NO_VALUE = "is not a number, a boolean or a text in double quotes"


def influx(*payloads, **settings):
    return decoded(*payloads, format="influx", **settings)


def test_each_type():
    fields = (
        'a=1.5,b=-2i,c=3u,d=T,e=false,f="on",g=1e3,h=.5,i=5.,j="",k="12",'
        "l=9007199254740993i,m=18446744073709551615u,n=-9223372036854775807i"
    )
    rows = influx(f"m,b=2,a=1 {fields} {NS}".encode()).rows
    assert {(row[0], row[1]) for row in rows} == {(MOMENT, "m")}
    assert all(row[5] == {"a": "1", "b": "2"} for row in rows)
    assert {row[2]: row[3] for row in rows if row[4] is None} == {
        "a": 1.5, "b": -2, "c": 3, "d": 1, "e": 0, "g": 1000, "h": 0.5, "i": 5,
    }  # fmt: skip
    assert {row[2]: row[4] for row in rows if row[3] is None} == {
        "f": "on", "j": "", "k": "12",
        "l": "9007199254740993", "m": "18446744073709551615", "n": "-9223372036854775807",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("line", "source", "tags", "metric", "text"),
    [
        (r'a\ b\,c=d,k\ \,\==v\ \,\= f\ \,\=="x"', "a b,c=d", {"k ,=": "v ,="}, "f ,=", "x"),
        (
            r'm,path=\\host\c$ f="C:\new\\ \"x\", y=1"',
            "m",
            {"path": r"\\host\c$"},
            "f",
            r'C:\new\ "x", y=1',
        ),
        ('"m",\'k\'="v" "f"="é🌡"', '"m"', {"'k'": '"v"'}, '"f"', "é🌡"),
        ('m f="one\n# two\r\nn v=3\n"', "m", None, "f", "one\n# two\r\nn v=3\n"),
        ('\ufeff# note "\r\n\r\n \t m   f="x"  \r\n  # end\0', "m", None, "f", "x"),
    ],
)
def test_escapes_and_what_surrounds_a_line(line, source, tags, metric, text):
    assert influx(line.encode())[:2] == ([(ARRIVAL, source, metric, None, text, tags)], [])


@pytest.mark.parametrize(
    ("line", "reason", "detail"),
    [
        (b"m", "not_influx", f"not line protocol: 'm' {LIKE}"),
        (b"m,t=1 5", "not_influx", f"not line protocol: 'm,t=1 5' {LIKE}"),
        (b"m v=1,", "not_influx", f"not line protocol: 'm v=1,' {LIKE}"),
        (b'm v="open', "not_influx", f"not line protocol: 'm v=\"open' {LIKE}"),
        (
            b"m,t= v=1",
            "not_influx",
            "not line protocol: 'm,t=' is not a measurement with tags like ,name=value",
        ),
        (b"m v=", "bad_value", f"field 'v': '' {NO_VALUE}"),
        (b"m v=on", "bad_value", f"field 'v': 'on' {NO_VALUE}"),
        (b"m v=NaN", "bad_value", f"field 'v': 'NaN' {NO_VALUE}"),
        (b"m v=1_0", "bad_value", f"field 'v': '1_0' {NO_VALUE}"),
        (b'm s="a\nn v=2\n",v=1.5i', "bad_value", f"field 'v': '1.5i' {NO_VALUE}"),
        (b"m v=-1u", "bad_value", "field 'v': '-1u' is out of its type's range"),
        (
            b"m v=9223372036854775808i",
            "bad_value",
            "field 'v': '9223372036854775808i' is out of its type's range",
        ),
        (b"m v=1e999", "bad_value", "field 'v': '1e999' is out of its type's range"),
        (b"m v=1,v=2", "bad_value", "the field 'v' comes twice"),
        (b"m,t=a,t=b v=1", "bad_value", "the tag 't' comes twice"),
        (b"m v=1 1.5", "bad_timestamp", "the time '1.5' is not a whole number"),
        (
            b"m v=1 5000",
            "bad_timestamp",
            "the time 5000 is not between 1980 and 2199 in ns: set the device's clock",
        ),
        (b"m,t=\xfc v=1", "not_text", "not UTF-8 text"),
    ],
)
def test_a_bad_line_is_rejected_alone(line, reason, detail):
    outcome = influx(GOOD + line + b'\nlast s="x"')
    assert [row[1] for row in outcome.rows] == ["ok", "last"]
    assert outcome.rejects == [(reason, detail, line)]


@pytest.mark.parametrize("columns", ["readings", {"v": {"type": "int", "from": "fields.v"}}])
def test_a_time_in_another_unit_names_it(columns):
    units = {"s": SECONDS, "ms": SECONDS * 10**3, "us": SECONDS * 10**6, "ns": NS}
    for sent, ticks in units.items():
        for precision in units:
            line = f"m v=1 {ticks}".encode()
            outcome = influx(line, influx_precision=precision, columns=columns, max_age="99999d")
            problem = f"the time {ticks} is not between 1980 and 2199 in {precision}"
            reject = "bad_timestamp", f"{problem}: set INFLUX_PRECISION to {sent}", line
            assert outcome.rejects == [reject] * (sent != precision)
            assert len(outcome.rows) == (sent == precision)


def test_points_that_differ_in_a_nanosecond_or_a_tag_have_ids_of_their_own():
    lines = [f"m v=1 {NS}".encode(), f"m v=1 {NS + 1}".encode(), f"m,t=a v=1 {NS}".encode()]
    for payloads in (lines, [b"\n".join(lines)]):
        ids = influx(*payloads).ids
        assert len(set(ids)) == 3
        assert influx(*payloads, token="redelivered").ids == ids
    assert influx(GOOD).ids != influx(GOOD, token="another event").ids


def test_own_columns_give_a_row_for_each_line():
    columns = {
        "time": {"type": "timestamp", "from": ["timestamp", "@received"]},
        "measurement": "text",
        "port": {"type": "int", "from": "tags.port"},
        "bytes": {"type": "decimal", "from": "fields.bytes"},
    }
    payload = f"net,port=80 bytes=18446744073709551615u {NS}\nnet bytes=2i\ncpu idle=3".encode()
    outcome = influx(payload, columns=columns, select={"measurement": "net"})
    assert outcome[:3] == (
        [(MOMENT, "net", 80, 2**64 - 1), (ARRIVAL, "net", None, 2)], [], ["not_selected"]
    )  # fmt: skip


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b'{\n  "a": 1,\n  "b": "c=d"\n}', "not_influx"),
        (random.Random(0).randbytes(20_000), "not_text"),
        (b"x\n" * 60_000, "not_influx"),
        (GOOD * 50_001, "too_large"),
        (b"m " + b",".join(b"%x=1" % n for n in range(100_001)), "too_large"),
        (b"m,t=" + b"x" * 500_000 + b" " + b",".join(b"%x=1" % n for n in range(100)), "too_large"),
    ],
    ids=["json", "noise", "words", "lines", "fields", "tags"],
)
def test_a_foreign_or_vast_payload_is_one_reject(payload, reason):
    outcome = influx(GOOD, payload, GOOD)
    assert (len(outcome.rows), [each[0] for each in outcome.rejects]) == (2, [reason])


def test_a_payload_of_comments_is_a_skip():
    assert influx(b"# nothing yet\n")[:3] == ([], [], ["no_elements"])


def _random_point(chance):
    def name(specials):
        text = "".join(chance.choices("abc" * 9 + ' ,="é#', k=chance.randint(1, 4)))
        return f"n{text}", "n" + re.sub(f"[{specials}]", r"\\\g<0>", text)

    def value():
        number, whole = chance.uniform(-9, 9) * 10 ** chance.randint(-6, 20), chance.getrandbits(62)
        text = "".join(chance.choices('ab1 ,="\\\n', k=chance.randint(0, 3)))
        quoted = '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
        spelt = [(number, repr(number)), (-whole, f"{-whole}i"), (7, "7i"), (whole, f"{whole}u")]
        return chance.choice([*spelt, (2.0, "2"), (True, "true"), (False, "F"), (text, quoted)])

    measurement, ticks = name(" ,"), chance.choice([None, NS + chance.randrange(10**9)])
    tags = {name(" ,="): name(" ,=") for _ in range(chance.randint(0, 2))}
    fields = {name(" ,="): value() for _ in range(chance.randint(1, 3))}
    series = ",".join([measurement[1], *(f"{k[1]}={v[1]}" for k, v in tags.items())])
    line = f"{series} {','.join(f'{k[1]}={v[1]}' for k, v in fields.items())} {ticks or ''}"
    meant = [{k[0]: v[0] for k, v in each.items()} for each in (tags, fields)]
    return line.removesuffix(" "), (measurement[0], *meant, ticks and ticks // 1000)


def _scanned(payload):
    return repr(list(Scanner("ns").scan(text_of(payload))))


def test_fuzz(size, monkeypatch):
    chance = random.Random(1)
    for _ in range(size(1000, 100_000)):
        lines, meant = zip(*(_random_point(chance) for _ in range(3)), strict=True)
        text = chance.choice(["\n", "\r\n", "\n\n# c\n"]).join(lines)
        points = [point for point, _, _ in Scanner("ns").scan(text)]
        read = [(s.measurement, s.tags, dict(zip(n, v, strict=True)), t) for s, n, v, t in points]
        assert read == list(meant)

        payloads = [text.encode(), damaged(text.encode(), chance)]
        with_fast_path = list(map(_scanned, payloads))
        with monkeypatch.context() as patch:
            patch.setattr(line_protocol, "_PLAIN_POINT", re.compile("(?!)"))
            assert list(map(_scanned, payloads)) == with_fast_path
