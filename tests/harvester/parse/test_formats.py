import csv
import gzip
import io
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

SAMPLES = Path(__file__).parents[4] / "shared/data/logs/lnav"
seeded = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
texts = st.text(st.sampled_from('ab ,;"\\=\né漢\t'), max_size=8).map("x{}x".format)
pairs = st.lists(st.tuples(texts, texts), min_size=1, max_size=5)


def present(row):
    return {name: value for name, value in row.items() if value is not None}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_line_ends_byte_order_marks_and_gzip(parse, encoding):
    data = "ਕĀ\r\n\r\nlast".encode(encoding)  # in UTF-16, the first two hold a newline's bytes
    for content in (data, gzip.compress(data[:5]) + gzip.compress(data[5:])):
        assert parse(content).rows == [{"message": "ਕĀ"}, {"message": "last"}]


def test_access_logs(parse):
    start = "::1 - ann [10/Oct/2000:13:55:36 -0700]"
    rows = parse(
        f'{start} "GET /a HTTP/1.0" 200 -\n'
        f'{start} "\\x16\\x03" 400 5 "-" "say \\"hi\\"" "10.0.0.1" rt=0.1\n'
        f'{start} "GET /a b HTTP/1.1" 400 0 "" "-"\n',
        format="combined",
    ).rows
    common = {"remote_addr": "::1", "remote_user": "ann", "timestamp": "2000-10-10T20:55:36+00:00"}
    assert present(rows[0]) == common | {
        "method": "GET",
        "path": "/a",
        "protocol": "HTTP/1.0",
        "status": 200,
    }
    assert (rows[1]["user_agent"], rows[1]["trailing_fields"]) == (
        'say \\"hi\\"',
        '"10.0.0.1" rt=0.1',
    )
    assert (rows[2]["method"], rows[2]["path"]) == (None, "GET /a b HTTP/1.1")


def test_syslog_across_new_year(parse):
    rows = parse(
        "Dec 31 23:59:59 web sshd[7]: bye: now\n"
        "<13>Jan  1 00:00:01 web last message repeated\n"
        "2025-01-01T00:00:02.5+01:00 web kernel: up\n"
        '<165>1 2025-01-01T00:00:03Z web app - ID4 [a b="c\\]"] hi\n',
        format="syslog",
        timezone="Europe/Berlin",
        modified=datetime(2025, 1, 1, tzinfo=UTC),
    ).rows
    assert [(r["timestamp"][:19], r["severity"], r["app"], r["message"]) for r in rows] == [
        ("2024-12-31T22:59:59", None, "sshd", "bye: now"),
        ("2024-12-31T23:00:01", 5, None, "last message repeated"),
        ("2024-12-31T23:00:02", None, "kernel", "up"),
        ("2025-01-01T00:00:03", 5, "app", "hi"),
    ]


def test_fields_without_a_column_go_to_extra(parse):
    columns = {"n": {"type": "int", "from": "a.n"}}
    result = parse('{"a": {"n": 1, "m": 2}, "b": 3}\n[1]\n', format="json", columns=columns)
    assert result.rows == [{"n": 1, "extra": {"a": {"m": 2}, "b": 3}}]
    assert "not an object" in result.rejects[0]
    result = parse("a.n=1 b=2 b=3 flag\nplain text\n", format="logfmt", columns=columns)
    assert result.rows == [{"n": 1, "extra": {"b": "2", "b_2": "3", "flag": "true"}}]


def test_a_stray_quote_or_a_title_costs_one_csv_line(parse):
    result = parse('Report\na,b\n1,"open\n2,x\n3,"y"\n', format="csv")
    assert [row["a"] for row in result.rows] == ["2", "3"]
    assert len(result.rejects) == 2


@pytest.mark.parametrize("title", ["Orders, by day\n", "Orders, all\nMade by, the shop\n\n"])
def test_a_title_with_commas_is_no_header(parse, title):
    result = parse(f"{title}day,user,note\n1,ann,x\n2,bob,y\n", format="csv")
    assert [row["user"] for row in result.rows] == ["ann", "bob"]
    assert len(result.rejects) == len(title.strip().splitlines())


@pytest.mark.parametrize("rows", ["ann,x,y\nbob,z\n", "bob,z\nann,x,y\n"])
def test_a_row_that_is_too_wide_does_not_make_the_header_a_title(parse, rows):
    result = parse(f"user,note\n{rows}", format="csv")
    assert ([row["user"] for row in result.rows], len(result.rejects)) == (["bob"], 1)


@pytest.mark.parametrize("rows", ["ann,x,\nbob,y,\n", "ann,x,y\nbob,y,z\n"])
def test_rows_that_are_all_too_wide_are_rejects(parse, rows):
    result = parse(f"user,note\n{rows}", format="csv")
    assert (result.rows, len(result.rejects)) == ([], 2)


def test_a_delimiter_that_is_set_is_the_only_one(parse):
    data = "a;b\n1,5;x\n"
    assert "CSV_DELIMITER" in parse(data, format="csv", csv_delimiter=",").rejects[1]
    assert parse(data, format="csv", csv_delimiter=";").rows == [
        {"a": "1,5", "b": "x", "extra": None}
    ]


def test_a_runaway_pattern_costs_one_line(parse):
    result = parse(f"aa\n{'a' * 60}!\naaa\n", format="regex", pattern="^(?<a>(a+)+)$")
    assert result.rows == [{"a": "aa"}, {"a": "aaa"}]
    assert "too_slow" in result.rejects[0]


@pytest.mark.parametrize(
    ("given", "variable"),
    [
        ({"format": "regex"}, "PATTERN"),
        ({"pattern": "(?<a>.)"}, "FORMAT"),
        ({"format": "regex", "pattern": "(?<source_file>.)"}, "PATTERN"),
        ({"format": "combined", "columns": {"statsu": "int"}}, "COLUMNS"),
        ({"encoding": "rot13"}, "ENCODING"),
    ],
)
def test_wrong_settings_are_named(parse, given, variable):
    result = parse("x", **given)
    assert (result.exit_code, f"HARVESTER_{variable}:" in result.stderr) == (78, True)


@seeded
@given(pairs)
def test_what_a_library_writes_is_read_back(parse, records):
    table = io.StringIO()
    csv.writer(table).writerows([("one", "two"), *records])
    written = {
        "csv": table.getvalue(),
        "json": "".join(f"{json.dumps({'one': a, 'two': b})}\n" for a, b in records),
        "logfmt": "".join(f"one={json.dumps(a)} two={json.dumps(b)}\n" for a, b in records),
    }
    for name, text in written.items():
        rows = parse(text, format=name, columns={"one": "text", "two": "text"}).rows
        assert [(row["one"], row["two"]) for row in rows] == records


@seeded
@given(
    st.sampled_from(["json", "logfmt", "csv", "combined", "syslog", "w3c"]),
    st.lists(
        st.sampled_from([b"#Fields: date time a\n", b"a,b\n", b"<1>1 ", b"Jan  1 00:00:00", b"k="])
        | st.sampled_from([bytes([each]) for each in b'\n\r\0\xff "\\,-{}[]1'])
    ),
)
def test_no_bytes_crash_a_format(parse, name, parts):
    result = parse(b"".join(parts), format=name)
    assert f"{len(result.rows)} rows, {len(result.rejects)} rejects" in result.stderr.splitlines()
    assert "parser_failed" not in result.stderr


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public sample logs are not here")
@pytest.mark.parametrize(
    ("name", "given", "rows", "rejects"),
    [
        ("dst.0", {"format": "syslog"}, 10, 0),
        ("haproxy.0", {"format": "syslog"}, 17, 0),
        ("syslog_fr.0", {"format": "syslog"}, 0, 1),
        ("logfmt.0", {"format": "logfmt", "columns": {"time": "timestamp"}}, 5, 0),
        ("rollover.0", {}, 6, 0),
        ("uwsgi.0", {"format": "regex", "pattern": r"^\[pid: (?<pid>\d+)"}, 19, 0),
        ("java.0", {"record_start": r"\d{4}-"}, None, 0),
        ("postgres.0", {"record_start": r"\d{4}-"}, None, 0),
        ("mysql_slow.0", {"record_start": "# Time:"}, None, 0),
        ("w3c.0", {"format": "w3c"}, 1, 0),
        ("w3c.1", {"format": "w3c"}, 1, 0),
        ("w3c.2", {"format": "w3c"}, 14, 0),
        ("w3c.3", {"format": "w3c"}, 2, 1),
        ("w3c.4", {"format": "w3c"}, 2, 0),
        ("w3c.6", {"format": "w3c"}, 1, 0),
        ("w3c_big.0", {"format": "w3c"}, 210, 0),
    ],
)
def test_public_samples(parse, name, given, rows, rejects):
    path = SAMPLES / f"logfile_{name}"
    result = parse(path, **given)
    if rows is None:
        rows = sum(line.startswith(("20", "# Time:")) for line in path.read_text().splitlines())
    assert (len(result.rows), len(result.rejects)) == (rows, rejects), result.stderr
    assert all(row.get("timestamp", True) for row in result.rows)


@pytest.mark.parametrize("front", ["10.0.0.1", "-", "Jan 1 00:00:00 web nginx:"])
def test_a_field_in_front_of_an_access_log_shifts_nothing(parse, front):
    line = '::1 - ann lee [10/Oct/2000:13:55:36 -0700] "GET /a HTTP/1.0" 200 1\n'
    result = parse(f"{line}{front} {line}", format="combined")
    assert [row["remote_user"] for row in result.rows] == ["ann lee"]
    assert len(result.rejects) == 1


@pytest.mark.parametrize("columns", [{}, {"columns": {"at": "text", "user": "text"}}])
def test_a_csv_record_is_not_taken_for_a_header(parse, columns):
    data = 'at,user,note\nnoon,ann,"x,at,user,y"\n7,user,note\nAt , User , Note\nnight,bob,z\n'
    result = parse(data, format="csv", **columns)
    assert [row["user"] for row in result.rows] == ["ann", "user", "bob"]
    result = parse("2024-01-01T00:00:00Z,user,up\n" * 2, format="csv", **columns)
    assert (result.rows, len(result.rejects)) == ([], 2)


def test_csv_of_one_column(parse):
    assert parse("N\n1\n", format="csv", columns={"n": "int"}).rows == [{"n": 1, "extra": None}]


def test_w3c_in_local_time_and_with_tabs(parse):
    data = "#Fields: date time cs-uri c-ip\n2024-01-01\t12:00:00\t/a b\t\n"
    for start, hour in (("", 12), ("#Time Format: Local\n", 11)):
        [row] = parse(start + data, format="w3c", timezone="Europe/Berlin").rows
        assert (row["timestamp"], row["cs_uri"]) == (f"2024-01-01T{hour}:00:00+00:00", "/a b")
