"""What `suggest` makes of one log. Each test reads the log with the route that was printed."""

import codecs
import gzip
import re
from pathlib import Path

import pytest

from tests.harvester.suggest.support import ACCESS, JSON, PLAIN, SYSLOG, cri, docker

DOCS = Path(__file__).parents[3] / "docs"
PUBLIC = Path(__file__).parents[4] / "shared/data/logs/lnav"
TEN = "2026-01-04T10:00:00+00:00"
HAS_A_TIME = re.compile(r"\d\d:\d\d:\d\d")


def _samples_of_the_manual():
    for section in (DOCS / "harvester-recipes.md").read_text().split("\n## ")[1:]:
        if found := re.search(r"```text\n(.*?)```", section, re.DOTALL):
            yield pytest.param(found[1], id=section.partition("\n")[0])
    for page in ("patterns", "containers", "harvester"):
        given = r"headrace-harvester (?:parse|suggest)[^\n]*<<'END'\n(.*?\n)END"
        for at, text in enumerate(re.findall(given, (DOCS / f"{page}.md").read_text(), re.DOTALL)):
            yield pytest.param(text, id=f"{page}-{at}")


def has_typed_time(row):
    times = (row.get(name) for name in ("timestamp", "logged", "stream_time"))
    return any(re.fullmatch(r"[\d-]{10}T[\d:.]+\+00:00", time or "") for time in times)


@pytest.mark.parametrize("sample", list(_samples_of_the_manual()))
def test_each_sample_of_the_manual_loads_with_its_times(read, sample):
    result = read(sample)
    assert result.rows
    assert result.rejects == []
    assert set(map(has_typed_time, result.rows)) == {bool(HAS_A_TIME.search(sample))}


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="../shared/data is absent")
@pytest.mark.parametrize("path", sorted(PUBLIC.glob("logfile_*")), ids=lambda path: path.name)
def test_each_public_log_loads_with_its_times(read, path):
    result = read(path.read_bytes())
    assert result.rows
    assert result.rejects == []
    has_days = path.name != "logfile_rollover.0"
    assert set(map(has_typed_time, result.rows)) == {has_days}


@pytest.mark.parametrize(
    ("log", "form", "row"),
    [
        (JSON, "json", {"timestamp": TEN, "level": "info"}),
        ('{\n  "ts": 1767520800,\n  "n": 1\n}\n' * 2, "json", {"timestamp": TEN, "n": 1}),
        ("ts=2026-01-04T10:00:00Z status=200 msg=ok\n", "logfmt", {"status": 200}),
        (ACCESS, "combined", {"path": "/cart", "bytes": 512}),
        (ACCESS.split(' "-"')[0], "combined", {"status": 200, "referer": None}),
        (f"shop.example:443 {ACCESS}", "combined", {"vhost": "shop.example:443"}),
        (
            ACCESS.replace("\n", ' "198.51.100.1" 0.250 cache=HIT\n'),
            "apache",
            {
                "path": "/cart",
                "forwarded_for": "198.51.100.1",
                "request_time": 0.25,
                "cache": "HIT",
            },
        ),
        (SYSLOG, "syslog", {"app": "sshd"}),
        ("2026-01-04T10:00:00+00:00 web1 cron[7]: ran\n", "syslog", {"host": "web1"}),
        ("<34>1 2026-01-04T10:00:00Z web1 su - ID47 - failed\n", "syslog", {"msgid": "ID47"}),
        ("déc.  4 10:00:00 web1 cron[7]: ran\n", "regex", {"app": "cron"}),
        (
            "Datum;Zeit;Menge\n24.01.2026;10:00;2,50\n25.01.2026;10:00;1.200,5\n",
            "csv",
            {"timestamp": "2026-01-24T10:00:00+00:00", "menge": 2.5},
        ),
        ("n,note\n1,\n", "csv", {"n": 1, "extra": None}),
        ("name\tcity\nann\tUlm\nbob\tRom\n", "csv", {"city": "Ulm"}),
        ("2026-01-04 10:00:00,7,ok\n" * 2, "csv", {"timestamp": TEN, "field_2": 7}),
        ('n,text\n1,"say \\"hi\\" now"\n', "csv", {"text": 'say "hi" now'}),
        # Each of these would pass for syslog or for CSV, with the wrong fields.
        ("2026-01-04T10:00:00Z INFO shop: up\n", "grok", {"level": "INFO", "timestamp": TEN}),
        ("2026-01-04 10:00:00,000 sold 1, 2\n" * 3, "grok", {"message": "sold 1, 2"}),
        (
            "2026-01-04 10:00:00,000 - shop - WARNING - low\n",
            "grok",
            {"logger": "shop", "level": "WARNING", "message": "low"},
        ),
        (
            "2026-01-04 10:00:00.000 | INFO     | shop:run:12 - up\n",
            "grok",
            {"logger": "shop:run:12", "message": "up"},
        ),
        ("[2026-01-04 10:00:00] prod.ERROR: no\n", "grok", {"level": "ERROR", "message": "no"}),
        ("INFO  [2026-01-04 10:00:00,000] up\n", "grok", {"level": "INFO", "timestamp": TEN}),
        ("\x1b[32m2026-01-04 10:00:00\x1b[0m INFO up\n", "grok", {"timestamp": TEN}),
        ("04-Jan-2026 10:00:00.000 SEVERE [main] a.B up\n", "grok", {"level": "SEVERE"}),
        ("1/24/2026 3:00:00 PM up\n", "grok", {"timestamp": "2026-01-24T15:00:00+00:00"}),
        ("2026-01-04 11:00:00 CET up\n", "grok", {"timestamp": TEN, "message": "up"}),
        ("2026-01-04 11:00:00 +0100 up\n", "grok", {"timestamp": TEN, "message": "up"}),
        ("2026-01-04 11:00:00+01 up\n", "grok", {"timestamp": TEN, "message": "up"}),
        ("Sun Jan 04 2026 11:00:00 GMT+0100 up\n", "grok", {"timestamp": TEN, "message": "up"}),
        (
            "2026-01-04 10:00:00 +1000 points\n2026-01-04 10:00:00 lost\n",
            "grok",
            {"timestamp": TEN, "message": "+1000 points"},
        ),
        ("1767520800.000 12 GET\n", "grok", {"timestamp": TEN}),
        ("7:M 04 Jan 2026 10:00:00.000 * Ready\n", "grok", {"timestamp": TEN, "prefix": "7:M"}),
        (
            "[Sun Jan 04 10:00:00.000000 2026] [core:error] [pid 7] [client 192.0.2.1:5] no\n",
            "regex",
            {"timestamp": TEN, "module": "core", "pid": 7, "message": "no"},
        ),
        (
            "# Time: 260104 10:00:00\n# User@Host: a[a] @ b []\n# Thread_id: 8  Schema: s\n"
            "# Query_time: 2.5  Lock_time: 0.1  Rows_sent: 1  Rows_examined: 9\n"
            "SET timestamp=1767520800;\nSELECT 1;\n",
            "regex",
            {"timestamp": TEN, "seconds": 2.5, "query": "SELECT 1;"},
        ),
        ("I0101 10:00:00.000000   7 main.go:12] up\n", "regex", {"logger": "main.go:12"}),
        ("WARNING:root:low\n", "grok", {"level": "WARNING"}),
        ("Hello, world\nGoodbye, moon\nAnd so, on\n", "lines", {"message": "Hello, world"}),
        ("retrying with level=3 and n=4 soon\n", "lines", {}),
        (docker(ACCESS), "combined", {"path": "/cart", "stream": "stdout"}),
        (cri(JSON), "json", {"timestamp": TEN, "stream": "stdout"}),
        (cri('{"stream": "own"}\n'), "json", {"stream": "stdout", "stream_2": "own"}),
        (gzip.compress(JSON.encode()), "json", {"level": "info"}),
    ],
)
def test_the_format_that_fits_wins(read, log, form, row):
    result = read(log)
    assert (result.route["format"], result.rejects) == (form, [])
    assert {name: result.rows[0].get(name) for name in row} == row


@pytest.mark.parametrize("first", ["2026-01-04 10:00:00 ERROR failed", "failed"])
def test_a_stack_trace_stays_in_its_record(read, first):
    trace = "\njava.lang.IllegalStateException: no\n\tat shop.Pay.go(Pay.java:4)\nCaused by: x"
    rows = read(f"{first}{trace}\n{first}\n").rows
    assert [row["message"] for row in rows] == [f"failed{trace}", "failed"]


@pytest.mark.parametrize(
    ("mark", "encoding", "key"),
    [
        (codecs.BOM_UTF8, "utf-8", None),
        (codecs.BOM_UTF16_LE, "utf-16-le", None),
        (codecs.BOM_UTF16_BE, "utf-16-be", None),
        (b"", "utf-16-le", "utf-16-le"),
        (b"", "cp1252", "cp1252"),
    ],
)
def test_an_encoding_that_nothing_states_is_doubtful(read, mark, encoding, key):
    result = read(mark + ("id,name\r\n" + f"1,{'Zoë €' * 40}\r\n" * 2000).encode(encoding))
    assert (result.route.get("encoding"), "CHECK" in result.stdout) == (key, bool(key))
    assert (result.rows[-1]["name"], result.rejects) == ("Zoë €" * 40, [])
    assert re.search(r"The sample gives [\d,]+ rows, 0 rejected", result.comments)


def test_an_applications_pattern_is_short_and_has_room_for_later_lines(suggest, parse):
    sample = "2026-01-04 10:00:00 INFO shop.api - up\n"
    route = suggest({"app.log": sample}).routes["app"]
    assert route["pattern"] == [
        r"^%{TIMESTAMP_ISO8601:timestamp}\s*(?:%{LOGLEVEL:level}\b\s*"
        r"(?:(?<logger>[^\s:|]+) +-+ +)?)?%{GREEDYDATA:message}",
        "^%{GREEDYDATA:message}",
    ]
    rows = parse("2026-01-04 12:00:00.0+02:00 SEVERE no logger\n2026-01-04 10:00:00 up\n", **route)
    assert [(row["timestamp"], row["level"], row["message"]) for row in rows.rows] == [
        (TEN, "SEVERE", "no logger"),
        (TEN, None, "up"),
    ]


def test_pairs_after_the_level_are_columns_and_no_text_is_lost(suggest, parse):
    start = "2026-01-04T10:00:00Z INFO "
    route = suggest({"app.log": f'{start}user=ann took.ms=12 msg="paid up"\n'}).routes["app"]
    later = ("user=ann took.ms=12 n=1", "took.ms=3 user=bob", 'user="b b" took.ms=1', "bye")
    rows = parse("".join(f"{start}{each}\n" for each in later), **route).rows
    assert [(row["user"], row["took_ms"], row["message"]) for row in rows] == [
        ("ann", 12, "n=1"),
        (None, 3, "user=bob"),
        (None, None, 'user="b b" took.ms=1'),
        (None, None, "bye"),
    ]


def test_zeeks_header_gives_the_columns_and_is_no_reject(read):
    result = read(
        "#separator \\x09\n#unset_field\t-\n#fields\tts\tid.orig_p\tservice\tlocal\txmin\n"
        "#types\ttime\tport\tstring\tbool\tstring\n"
        "1767520800.000000\t53\t-\tT\t-x\n#close\t2026-01-04-11-00-00\n"
    )
    [row] = result.rows
    names = ("timestamp", "id_orig_p", "service", "local", "field_xmin")
    assert [row[name] for name in names] == [TEN, 53, None, True, "-x"]
    assert (result.rejects, "CHECK" in result.stdout) == ([], False)


@pytest.mark.parametrize(
    ("days", "first"),
    [(("01.02.2026", "01.03.2026"), "2026-02-01"), (("02.01.60", "13.01.60"), "2060-01-02")],
)
def test_a_date_with_points_starts_with_its_day(read, days, first):
    rows = read("Datum;Menge\n" + "".join(f"{day};1\n" for day in days)).rows
    assert rows[0]["timestamp"] == first


def test_a_reports_total_is_doubtful(read):
    result = read(
        "Datum;Betrag (EUR);Menge\n24.01.2026;2,5;1.200\n25.01.2026;1;1\nSumme;3,5;1.201\n"
    )
    assert result.route["columns"] == {"datum": "text", "betrag_eur": "decimal", "menge": "int"}
    assert "CHECK: most are times, but not 'Summe': if that is a total's row" in result.comments


def test_day_and_month_and_a_missing_zone_are_doubtful(read):
    comments = read("01/02/2026 10:00:00 INFO up\n").comments
    assert "CHECK: the day and the month may be in another order" in comments
    assert "CHECK: the times in timestamp have no zone" in comments
    assert "CHECK" not in read("2026-01-04T10:00:00Z INFO up\n").comments


def test_a_guess_that_rejects_much_gives_way(read):
    result = read("<999>Jan  1 10:00:00 web1 app: no such priority\n" * 5)
    assert (result.route["format"], len(result.rows), result.rejects) == ("lines", 5, [])
    assert (
        "CHECK: app.log is here since syslog rejected 5 of 5 records (is not syslog: no priority "
        "is 999)"
    ) in result.comments


def test_a_few_rejects_are_counted_and_explained(read):
    result = read(JSON * 30 + PLAIN)
    assert (result.route["format"], len(result.rejects)) == ("json", 1)
    assert "The sample gives 30 rows, 1 rejected, 0 skipped. CHECK: the first" in result.comments


def test_rows_that_only_the_last_pattern_takes_are_counted(read):
    result = read(PLAIN + "2026-01-04T10:00:00Z INFO up\n" * 9)
    assert "10 rows, 0 rejected, 0 skipped. CHECK: 1 of these rows have no time" in result.comments


def test_summer_and_winter_time_share_a_route_and_another_zone_does_not(suggest):
    logs = {f"{zone}.log": f"2026-01-04 10:00:00 {zone} up\n" for zone in ("CET", "CEST", "CST")}
    zones = sorted(route["timezone"] for route in suggest(logs).routes.values())
    assert zones == ["America/Chicago", "Europe/Berlin"]


def test_the_end_of_a_long_log_counts_for_the_types(read):
    result = read(f'{{"n": 1{" " * 99}}}\n' * 6000 + '{"n": 1.5}\n')
    assert result.route["columns"] == {"n": "float"}


def test_a_record_that_the_sample_cuts_is_no_reject(suggest):
    result = suggest({"notes.csv": "n,text\n" + f'1,"{"one " * 50}\ntwo, too\nthree"\n' * 3001})
    assert result.routes["notes"]["format"] == "csv"
    assert re.search(r"The sample gives [\d,]+ rows, 0 rejected", result.comments)


@pytest.mark.parametrize(
    "log",
    [
        '{"who": "ann@example.org", "from": "203.0.113.7", "note": "code 4711x"}\n',
        "who,ann@example.org\nann@example.org,4711x\n203.0.113.7,2\n",
        JSON * 20 + "ann@example.org 203.0.113.7 4711x\n",
        ACCESS,
    ],
)
def test_nothing_that_is_masked_is_shown(read, log):
    output = read(log, mask="email, ip, 4711x").output
    assert re.findall(r"ann@|203\.0|4711x", output) == []


def test_a_number_with_two_readings_between_semicolons_stays_text(read):
    result = read("item;weight\npump;2.500\nvalve;3.100\n")
    assert result.route["format"] == "csv"
    assert [row["weight"] for row in result.rows] == ["2.500", "3.100"]
    assert "CHECK: '2.500' has two readings: for a number, set decimal" in result.comments


def test_a_log_cannot_steer_the_terminal_or_the_file(read):
    result = read('{"a\\u001b[2J\\n[evil]": "\\u001b[2J", "token": "hunter2hunter2"}\n')
    assert list(result.routes) == ["app"]
    assert re.findall("\x1b|hunter2", result.output) == []


def test_variables_for_another_log_do_not_reach_the_route(read):
    others = {"format": "regex", "pattern": "(?<a>x)", "columns": '{"a": "int"}', "unwrap": "cri"}
    result = read(PLAIN, **others, keep="30d", encoding="utf-16")
    assert result.rows == [{"route": "app", "message": "the kettle is on"}]
    assert result.route["keep"] == ""


def test_a_condition_holds_where_it_fits(suggest):
    routes = suggest({"a.log": JSON, "b.log": PLAIN}, skip='{"level": "debug"}').routes
    assert [route.get("skip") for route in routes.values()] == [None, ""]


def test_a_containers_other_stream_is_not_joined_into_one_record(read):
    error = cri("2026/01/04 10:00:00 [notice] 1#1: started\n").replace("stdout", "stderr")
    assert len(read(error * 3 + cri(ACCESS) * 2).rows) == 5


def test_standard_input_is_a_log(suggest):
    assert suggest({}, "-", stdin=ACCESS).routes == {"stdin": {"format": "combined"}}
