import ipaddress
import random

import pytest

from headrace_harvester.parse.formats.patterns.grok.definitions import built_in
from headrace_harvester.parse.formats.patterns.grok.translation import translate

ACCESS = '203.0.113.7 - ann [01/Jul/2025:10:00:04 +0200] "GET /a?b=1 HTTP/1.1" 200 512 '
ACCESS += r'"-" "curl \"8\""'
HAPROXY = (
    "Jul  1 10:00:04 lb1 haproxy[14]: 2001:db8::7:33317 [01/Jul/2025:10:00:04.655] www~ app/web1 "
    '10/0/30/-1/+109 200 2750 - - ---- 1/2/3/4/0 5/6 {shop.example} {} "GET /a?b HTTP/1.1"'
)


def filled(row):
    return {name: value for name, value in row.items() if value is not None}


def grok(parse, pattern, text, **settings):
    result = parse(text, format="grok", pattern=pattern, **settings)
    assert not result.rejects and result.exit_code == 0, result.stderr
    return list(map(filled, result.rows))


def test_an_access_log_has_the_fields_of_logstash(parse):
    odd = '::1 - ann@example.org [01/Jul/2025:10:00:05 +0200] "\\x16\\x03" 400 - "-" "-" 0.004'
    assert grok(parse, "%{COMBINEDAPACHELOG}", f"{ACCESS}\n{odd}\n") == [
        {
            "clientip": "203.0.113.7",
            "ident": "-",
            "auth": "ann",
            "timestamp": "01/Jul/2025:10:00:04 +0200",
            "verb": "GET",
            "request": "/a?b=1",
            "httpversion": "1.1",
            "response": "200",
            "bytes": "512",
            "referrer": '"-"',
            "agent": '"curl \\"8\\""',
        },
        {
            "clientip": "::1",
            "ident": "-",
            "auth": "ann@example.org",
            "timestamp": "01/Jul/2025:10:00:05 +0200",
            "rawrequest": "\\x16\\x03",
            "response": "400",
            "referrer": '"-"',
            "agent": '"-"',
            "unmatched": "0.004",
        },
    ]


def test_columns_give_types_and_a_known_time_needs_no_format(parse):
    columns = {"timestamp": "timestamp", "status": {"type": "int", "from": "response"}}
    [row] = grok(parse, "%{COMMONAPACHELOG}", ACCESS, columns=columns)
    assert (row["timestamp"], row["status"]) == ("2025-07-01T08:00:04+00:00", 200)
    assert "response" not in row


LINES = {
    "HAPROXYHTTP": (
        HAPROXY,
        {"client_ip": "2001:db8::7", "client_port": "33317", "server_name": "web1"}
        | {"time_backend_response": "-1", "time_duration": "+109", "backend_queue": "6"}
        | {"captured_request_headers": "shop.example", "http_request": "/a?b"},
    ),
    "HAPROXYTCP": (
        "Jul  1 10:00:04 lb1 haproxy[14]: 10.0.1.2:3 [01/Jul/2025:10:00:04.655] f b/s 0/1/5007 212 "
        "-- 0/0/0/0/3 0/0",
        {"time_duration": "5007", "retries": "3", "haproxy_milliseconds": "655"},
    ),
    "SYSLOGLINE": (
        "Jul  1 10:00:04 web-1 postfix/smtpd[71]: lost: yes",
        {"logsource": "web-1", "program": "postfix/smtpd", "pid": "71", "message": "lost: yes"},
    ),
    "SYSLOG5424LINE": (
        '<34>1 2025-07-01T10:00:04.003Z web1 su - ID47 [a@1 b="c"][d@1] failed',
        {"syslog5424_pri": "34", "syslog5424_sd": '[a@1 b="c"][d@1]', "syslog5424_msg": "failed"},
    ),
    "SYSLOGPAMSESSION": (
        "Jul  1 10:00:04 h sshd[1]: pam_unix(sshd:session): session opened for user ann by (uid=0)",
        {"pam_caller": "sshd:session", "username": "ann", "pam_by": "(uid=0)"},
    ),
    "CRONLOG": ("Jul  1 10:00:04 h CRON[1]: (root) CMD (run)", {"action": "CMD", "message": "run"}),
    "HTTPD_ERRORLOG": (
        "[Tue Jul 01 10:00:04.410989 2025] [core:error] [pid 83:tid 84] [client ::1:50] AH001: no",
        {"module": "core", "loglevel": "error", "clientip": "::1", "errorcode": "AH001"},
    ),
    "JAVASTACKTRACEPART": (
        "\tat com.example.Orders$1.<init>(Orders.java:20)",
        {"class": "com.example.Orders$1", "method": "<init>", "line": "20"},
    ),
    "TOMCATLOG": (
        "2025-07-01 10:00:04,100 +0200 | ERROR | a.B - broke",
        {"level": "ERROR", "class": "a.B", "logmessage": "broke"},
    ),
    "CATALINALOG": ("Jul 1, 2025 7:13:13 AM a.B start", {"timestamp": "Jul 1, 2025 7:13:13 AM"}),
    "RUBY_LOGGER": ("W, [2025-07-01T10:00:04.1 #9]  WARN -- app: hm", {"progname": "app"}),
    "MONGO3_LOG": ("2025-07-01T10:00:04.1+0200 I NETWORK  [conn1] end", {"context": "conn1"}),
    "REDISMONLOG": ('1751364004.1 [0 127.0.0.1:60] "get" "a"', {"command": "get", "port": "60"}),
    "SQUID3": (
        "1751364004.1    19 10.0.0.1 TCP_MISS/200 61 GET http://a.example/ - DIRECT/- text/html",
        {"cache_result": "TCP_MISS", "content_type": "text/html"},
    ),
    "BIND9": (
        "01-Jul-2025 10:00:04.100 queries: info: client @0x7f 10.0.0.1#53 (a.example): "
        "query: a.example IN A +E (10.0.0.2)",
        {"query": "a.example", "querytype": "A +E", "dns": "10.0.0.2"},
    ),
    "ELB_ACCESS_LOG": (
        "2025-07-01T10:00:04.9Z lb 10.0.0.1:28 10.0.0.2:80 0.1 -1 0.3 200 200 0 29 "
        '"GET http://a.example:80/b?c HTTP/1.1"',
        {"backend_processing_time": -1.0, "bytes": 29, "port": "80", "params": "?c"},
    ),
    "S3_ACCESS_LOG": (
        'a b [01/Jul/2025:10:00:04 +0000] 10.0.0.1 - R1 REST.GET.OBJECT k "GET /k HTTP/1.1" 200 - '
        '11 11 7 - "-" "aws" -',
        {"key": "k", "object_size": 11, "agent": '"aws"'},
    ),
}


@pytest.mark.parametrize("name", LINES)
def test_the_names_for_whole_lines(parse, name):
    line, wanted = LINES[name]
    [row] = grok(parse, f"%{{{name}}}", line)
    assert {field: row.get(field) for field in [*wanted, "unmatched"]} == wanted | {
        "unmatched": None
    }


def test_each_name_compiles():
    for name in built_in():
        assert translate(f"%{{{name}:all}}", {}).captures["f0"].field == "all"


def test_addresses_match_whole_in_each_spelling():
    chance, pattern = random.Random(1), translate("%{IP:ip}", {}).pattern
    for _ in range(500):
        groups = (chance.choice([0, 0, chance.randrange(2**16)]) for _ in range(8))
        six = ipaddress.ip_address(":".join(f"{each:x}" for each in groups))
        four = ipaddress.ip_address(chance.randrange(2**32))
        for text in (str(six), six.exploded, str(four), f"::ffff:{four}"):
            assert pattern.search(f"at {text} now")[0] == text
    assert not any(map(pattern.search, ["1.2.3", "256.1.1.1", "10:00:04"]))


@pytest.mark.parametrize(
    ("pattern", "text", "row"),
    [
        (
            "%{IP:[client][ip]} %{INT:http.status:int} %{NUMBER:[@metadata][t]:float} %{WORD:@v}",
            "::1 200 .5 x",
            {"client_ip": "::1", "http_status": 200, "metadata_t": 0.5, "v": "x"},
        ),
        (r"(?<[a][b]>\h+)-(?'c'\H+)-(?<n:int>\d+)", "fF0-xy-3", {"a_b": "fF0", "c": "xy", "n": 3}),
        (r"(?<a>[[:alpha:]]+)(?<b>[[:digit:][:punct:]]+)", "Zoë1-2", {"a": "Zoë", "b": "1-2"}),
        (
            r"(?<a>[a-z&&[^b]]+)(?<b>[^[:^lower:]]+)(?<c>\p{Lu})",
            "acbdÉ",
            {"a": "ac", "b": "bd", "c": "É"},
        ),
        (
            r"(?<a>[\w-.]+) (?<b>[]a-]+) (?<c>[\[\]|]+)",
            "a-.b ]-a [|]",
            {"a": "a-.b", "b": "]-a", "c": "[|]"},
        ),
        (r"a(?i)B(?<c>c)\z", "abC", {"c": "C"}),
        ("(?x) (?<a> \\d{2}+ ) # twos\n \\  %{WORD:b}", "1234 x", {"a": "1234", "b": "x"}),
        (
            r"(?<q>['`])(?<a>.*)\k<q> {(?<b>\e)}",
            "'a`b' {\x1b}",
            {"q": "'", "a": "a`b", "b": "\x1b"},
        ),
        ("(?:id=%{INT:id:int}|#%{INT:id:int})", "#7", {"id": 7}),
        ("%{INT:id:int},%{INT:id:int}(,%{INT:id:int})?", "7,8", {"id": [7, 8]}),
        ("%{WORD:a}:%{DATA:b}:%{WORD}", "x::y", {"a": "x"}),
        ("took %{INT:ms:int}", "the job took 12 ms", {"ms": 12, "unmatched": "the job … ms"}),
        ("%{ID:a=[0-9]{2}}", "12", {"a": "12"}),
    ],
)
def test_syntax(parse, pattern, text, row):
    assert grok(parse, pattern, text) == [row]


def test_a_nested_field_is_read_by_either_name(parse):
    settings = {"columns": {"a_b": "int"}, "select": {"a.b": {"$gt": 1}}}
    assert grok(parse, "%{INT:[a][b]}", "1\n2\n", **settings) == [{"a_b": 2}]


def test_records_of_several_lines_start_at_a_grok_name(parse):
    text = "2025-07-01 10:00:04 ERROR broke\n\tat a.B\n2025-07-01 10:00:05 INFO ok\n"
    for flag in ("", "(?m)"):
        pattern = flag + "^%{TIMESTAMP_ISO8601:time} %{LOGLEVEL:level} %{GREEDYDATA:message}"
        rows = grok(parse, pattern, text, record_start="^%{TIMESTAMP_ISO8601}")
        assert [row["message"] for row in rows] == ["broke\n\tat a.B", "ok"]


@pytest.mark.parametrize(
    "definitions",
    [
        "# Orders\r\n\r\n  ORDER\t%{WORD}-%{INT:number:int}\r\nWORD [A-Z]{2}\r\n",
        {"ORDER": "%{WORD}-%{INT:number:int}", "WORD": "[A-Z]{2}"},
    ],
)
def test_a_users_names_come_before_the_built_in_ones(parse, definitions):
    rows = grok(parse, "%{ORDER:order}", "XAB-7", grok_patterns=definitions)
    assert rows == [{"order": "AB-7", "number": 7, "unmatched": "X"}]


def test_a_route_gives_a_list_as_an_array_and_names_as_a_table(parse):
    routes = """[app]
    format = "grok"
    pattern = ['^\\[%{ID:id:int}\\]$', '^%{WORD:word}$']
    grok_patterns.ID = '\\d+'
    """
    result = parse("a\n[7]\nb\n", routes=routes)
    assert [(row["word"], row["id"]) for row in result.rows] == [
        ("a", None),
        (None, 7),
        ("b", None),
    ]


@pytest.mark.parametrize(
    ("pattern", "definitions", "message"),
    [
        (
            "%{IPORHOSTS:a}",
            "",
            "has the unknown name IPORHOSTS: write IPORHOST, or define it in GROK_PATTERNS",
        ),
        ("%{A:a}", "A %{QQQQ}", "has the unknown name QQQQ in A: define it in GROK_PATTERNS"),
        ("%{A:a}", "A x%{B}\nB %{A}?", "has a name that holds itself: A holds B holds A"),
        ("%{A:a}", "A x)(y", "has a ) without its ( in A"),
        ("(%{INT:a}", "", "has a ( without its )"),
        ("%{INT:a:date}", "", "gives a the type 'date': use int or float, or COLUMNS"),
        ("%{INT:a} %{INT :b", "", "has '%{INT :b', which is not like %{NAME} or %{NAME:field}"),
        ("%{INT}", "", "has no field: name one as in %{WORD:name} or (?<name>...)"),
        ("%{INT:a.b} %{INT:a_b}", "", "'a.b' and 'a_b' would both fill the column a_b: rename one"),
        (r"(?<a>x)\g<a>", "", r"has \g, which Headrace's grok lacks"),
        (
            "%{A0:a}",
            "".join(f"A{n} %{{A{n + 1}}}%{{A{n + 1}}}\n" for n in range(40)) + "A40 x",
            "has over 200,000 characters once its names are expanded",
        ),
    ],
)
def test_a_mistake_is_refused_at_the_start(parse, pattern, definitions, message):
    result = parse("x", format="grok", pattern=pattern, grok_patterns=definitions)
    assert (result.exit_code, result.stderr) == (78, f"error: HARVESTER_PATTERN: {message}\n")


def test_a_long_line_is_not_searched_from_each_place(parse):
    """Or it would run out of time."""
    long = "x" * 500_000
    for pattern in ("%{DATA:a} took %{INT:ms}", "%{NOTSPACE:a} took %{INT:ms}"):
        result = parse(f"{long} took no time\n{long} b took 1\n", format="grok", pattern=pattern)
        assert [row["ms"] for row in result.rows] == ["1"]
        assert [line.split()[4] for line in result.rejects] == ["(no_match):"]


def test_a_runaway_costs_only_its_own_record(parse):
    result = parse(f"{'a' * 60}!\naa\n", format="grok", pattern="^(?<a>(a+)+)$")
    assert [row["a"] for row in result.rows] == ["aa"]
    assert [line.split()[4] for line in result.rejects] == ["(too_slow):"]
