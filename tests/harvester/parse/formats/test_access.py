import random

import pytest

from headrace_harvester.parse.formats.patterns.access import apache, nginx
from tests.harvester.support import once, write

TIME, UTC = "01/Jul/2025:10:00:04 +0200", "2025-07-01T08:00:04+00:00"
LINE = f'::1 - ann [{TIME}] "GET /a HTTP/1.1" 200 5 "-" "curl 8"'
NGINX = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
    '"$http_referer" "$http_user_agent"'
)
APACHE = r"%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-agent}i\""


def rows(parse, server, pattern, *lines, **settings):
    result = parse("\n".join(lines), format=server, pattern=pattern, **settings)
    assert not result.rejects and result.exit_code == 0, result.stderr
    return result.rows


@pytest.mark.parametrize(
    "pattern",
    [
        NGINX,
        f"'{NGINX}'",
        f"main '{NGINX}';\n",
        f"escape=default {NGINX}",
        '"{}"'.format(NGINX.replace('"', '\\"')),
        NGINX.replace('"', '\\"').replace("$status", "${STATUS}"),
        """    # Ours
        log_format  main escape=default  '$remote_addr - $remote_user [$time_local] "$request" '\r
                          '$status $body_bytes_sent'  # it's "the size";
                          " \\"$http_referer\\" " '"$http_user_agent"' ; # the end
        """,
    ],
)
def test_nginx_takes_its_directive_as_it_is_pasted(parse, pattern):
    assert rows(parse, "nginx", pattern, LINE) == [
        {"remote_addr": "::1", "remote_user": "ann", "timestamp": UTC, "request": "GET /a HTTP/1.1"}
        | {"status": 200, "body_bytes_sent": 5, "http_referer": None, "http_user_agent": "curl 8"}
    ]


@pytest.mark.parametrize(
    "pattern",
    [
        APACHE,
        APACHE.replace("\\", ""),
        f'"{APACHE}"',
        f'"{APACHE}" combined',
        f'# Ours\n  logformat "{APACHE}" combined\n'.replace("%>s ", "%>s \\\r\n"),
        f'CustomLog "|/bin/rotatelogs a 60" "{APACHE}" env=!quiet',
        "LogFormat '{}'".format(APACHE.replace("\\", "").replace("%b", "%O")),
        APACHE.replace("%{Referer}", "%!200,304{Referer}").replace("%t", "%200t"),
    ],
)
def test_apache_gives_the_rows_of_combined(parse, pattern):
    lines = [
        LINE,
        LINE.replace("ann", "Ann Lee").replace(" 5 ", " - "),
        LINE.replace("GET /a HTTP/1.1", "-"),
        LINE.replace("GET /a HTTP/1.1", "GET /a b HTTP/1.1").replace('"-"', '""'),
    ]
    combined = parse("\n".join(lines), format="combined").rows
    assert [row | {"trailing_fields": None} for row in rows(parse, "apache", pattern, *lines)] == (
        combined
    )


def test_quotes_around_each_value_are_the_logs(parse):
    assert rows(parse, "nginx", '"$a" "$b"', '"1 2" "3"') == [{"a": "1 2", "b": "3"}]
    assert rows(parse, "nginx", '["$a","$b"]', '["1","3"]') == [{"a": "1", "b": "3"}]
    assert rows(parse, "apache", '"%v" "%b"', '"a" "3"') == [{"vhost": "a", "bytes": 3}]


def test_any_text_may_stand_in_quotes(parse):
    assert rows(parse, "nginx", '$pid "$args"', '1 "q=a b"') == [{"pid": 1, "args": "q=a b"}]


def test_upstreams_are_lists(parse):
    pattern = "$upstream_addr $upstream_status $upstream_response_time rt=$request_time $other"
    lines = [
        "10.0.0.1:80 200 0.600 rt=0.601 x",
        "10.0.0.1:80, [::1]:80 : unix:/s 502, - : 200 0.600, 0.604 : - rt=1.205 y z",
        "- - - rt=0.000 -",
    ]
    assert [list(row.values()) for row in rows(parse, "nginx", pattern, *lines)] == [
        [["10.0.0.1:80"], [200], [0.6], 0.601, "x"],
        [
            ["10.0.0.1:80", "[::1]:80", "unix:/s"],
            [502, None, 200],
            [0.6, 0.604, None],
            1.205,
            "y z",
        ],
        [None, None, None, 0.0, None],
    ]
    settings = {"columns": {"upstream_addr": "text"}, "select": {"upstream_status": {"$in": [502]}}}
    [row] = rows(parse, "nginx", pattern, *lines, **settings)
    assert row["upstream_addr"] == "10.0.0.1:80, [::1]:80 : unix:/s"


@pytest.mark.parametrize(
    ("server", "pattern", "written", "value"),
    [
        ("nginx", '"$a" $status', r"\x22Zo\xC3\xAB\x5Cx41\x0A", '"Zoë\\x41\n'),
        ("nginx", '"$a" $status', r"\x16\x03\x01\x00", r"\x16\x03\x01\x00"),
        ("nginx", '"$a" $status', r"caf\xE9", r"caf\xE9"),
        ("nginx", """escape=json '"$a" $status'""", r"\" 404 \\\n\u001Fë", '" 404 \\\n\x1fë'),
        ("nginx", """escape=json '"$a" $status'""", r"\u0000", r"\u0000"),
        ("nginx", """escape=json '"$a" $status'""", "", None),
        ("nginx", """escape=none '"$a" $status'""", r'a"b\x41', r'a"b\x41'),
        ("apache", '"%{A}i" %s', r"\" 404 \\x41\t\xc3\xab\\", '" 404 \\x41\të\\'),
    ],
)
def test_escapes_are_undone(parse, server, pattern, written, value):
    found = rows(parse, server, pattern, '"x" 201', f'"{written}" 200', '"y" 202')
    assert [tuple(row.values()) for row in found] == [("x", 201), (value, 200), ("y", 202)]


async def test_lists_and_the_place_of_a_mismatch_reach_the_tables(db, harvester, sshd):
    write(sshd.root / "access.log", ["a:1, b:2 0.600, - 200", "- - 404", "- - OK"])
    pattern = "$upstream_addr $upstream_connect_time $status"
    await once(harvester(db, format="nginx", pattern=pattern))
    await db.refresh()
    found = await db.fetch(
        "SELECT upstream_addr[2] AS addr, upstream_connect_time[1] AS time, "
        f"upstream_connect_time[2] AS later FROM {db.table} ORDER BY status"
    )
    assert [tuple(row.values()) for row in found] == [("b:2", 0.6, None), (None, None, None)]
    [reject] = await db.rows(f"{db.table}_rejects")
    assert reject["detail"] == "does not match PATTERN: it got to character 5, and expected $status"


def test_a_format_that_spells_json(parse):
    pattern = """log_format j escape=json '{"t":"$time_iso8601","ms":$msec,'
        '"up":"$upstream_connect_time","s":$status,"again":"$status"}';"""
    line = '{"t":"2025-07-01T10:00:04+02:00","ms":1751356804.250,"up":"","s":200,"again":"200"}'
    assert rows(parse, "nginx", pattern, line) == [
        {"timestamp": UTC, "msec": "2025-07-01T08:00:04.250000+00:00"}
        | {"upstream_connect_time": None, "status": 200, "status_2": 200}
    ]


@pytest.mark.parametrize(
    ("pattern", "written", "fraction"),
    [
        ("%{%Y-%m-%d %H:%M:%S}t", "2025-07-01 10:00:04", ""),
        ("%{end:%FT%T%z}t", "2025-07-01T10:00:04+0200", ""),
        ("%{%a %b %e %T %Z %Y}t", "Tue Jul  1 10:00:04 CEST 2025", ""),
        ("[%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t]", "[01/Jul/2025 09:00:04.025 +0100]", ".025000"),
        ("%{%T}t on %{%F}t", "10:00:04 on 2025-07-01", ""),
        ("%t %{usec_frac}t", f"[{TIME}] 000025", ".000025"),
        ("%{sec}t", "1751356804", ""),
        ("%{sec}t%{msec_frac}t", "1751356804025", ".025000"),
        ("%{begin:msec}t", "1751356804025", ".025000"),
        ("%{usec}t", "1751356804000025", ".000025"),
    ],
)
def test_apaches_times(parse, pattern, written, fraction):
    found = rows(parse, "apache", f"{pattern} %b", f"{written} 1", timezone="Europe/Berlin")
    assert found == [{"timestamp": f"2025-07-01T08:00:04{fraction}+00:00", "bytes": 1}]


def test_apaches_names(parse):
    pattern = (
        r"%v:%p %a %h %{X-Forwarded-For}i|%u %s/%>s %O/%b %D\t%X 5%% %m %U%q|%{Age}o %{id}C %Z"
    )
    line = 'shop:443 ::1 gate 10.0.0.1, 10.0.0.2|"" 302/200 9/- 15\t- 5% GET /a?b|7 c z'
    assert rows(parse, "apache", pattern, line) == [
        {"vhost": "shop", "port": 443, "client_addr": "::1", "remote_addr": "gate"}
        | {"x_forwarded_for": "10.0.0.1, 10.0.0.2", "remote_user": "", "original_status": 302}
        | {"status": 200, "bytes_sent": 9, "bytes": None, "duration_us": 15}
        | {"connection_status": "-", "method": "GET", "path": "/a?b", "response_age": "7"}
        | {"cookie_id": "c", "field_z": "z"}
    ]


def test_forwarded_addresses_in_the_clients_place(parse):
    pattern = APACHE.replace("%h", "%{X-Forwarded-For}i")
    line = LINE.replace("::1", "10.0.0.1, 10.0.0.2")
    found = rows(parse, "apache", pattern, line, line.replace("ann", "-"))
    assert [(row["x_forwarded_for"], row["remote_user"]) for row in found] == [
        ("10.0.0.1, 10.0.0.2", "ann"),
        ("10.0.0.1, 10.0.0.2", None),
    ]


def test_values_that_touch_are_split_where_their_shapes_allow(parse):
    found = rows(parse, "nginx", "$status$scheme://$host$request_uri", "200http://[::1]/a/b?c")
    assert found == [{"status": 200, "scheme": "http", "host": "[::1]", "request_uri": "/a/b?c"}]


def test_the_first_format_that_fits_counts(parse):
    patterns = [NGINX, f"$host {NGINX}", "$time_iso8601 $status"]
    lines = [f"shop {LINE}", "2025-07-01T10:00:04+02:00 404", LINE]
    assert [
        (r["host"], r["status"], r["timestamp"]) for r in rows(parse, "nginx", patterns, *lines)
    ] == [
        ("shop", 200, UTC),
        (None, 404, UTC),
        (None, 200, UTC),
    ]
    found = rows(parse, "apache", [APACHE, f"%v {APACHE}"], f"shop {LINE}")
    assert [(row["vhost"], row["remote_user"]) for row in found] == [("shop", "ann")]


def test_a_line_with_two_readings_is_a_reject(parse):
    result = parse("x y 200\nx y z 200\n", format="nginx", pattern="$a $b $status")
    assert result.rows == [{"a": "x", "b": "y", "status": 200}]
    assert result.rejects == [
        "reject at byte 8 (no_match): can be split in two ways: $a is 'x' or 'x y': 'x y z 200'"
    ]


def test_a_request_cannot_forge_the_status_after_it(parse):
    lines = "GET / HTTP/1.1 200 a b\njunk 400 -\nGET / HTTP/1.1 200 x 400 -\n"
    result = parse(lines, format="nginx", pattern="$request $status $http_user_agent")
    assert [tuple(row.values()) for row in result.rows] == [
        ("GET / HTTP/1.1", 200, "a b"),
        ("junk", 400, None),
    ]
    assert len(result.rejects) == 1


TOUCH = "put something between them in the server's format, or read the log with grok"
QUOTE = (
    "since both may hold spaces: put it in quotes in the server's format, or read the log with grok"
)


@pytest.mark.parametrize(
    ("server", "pattern", "message"),
    [
        ("nginx", "$a$b", f"cannot tell where $a ends and $b starts: {TOUCH}"),
        ("nginx", "'$pid' '$status'", f"cannot tell where $pid ends and $status starts: {TOUCH}"),
        ("apache", "%h%u", f"cannot tell where %h ends and %u starts: {TOUCH}"),
        (
            "nginx",
            "$http_referer $host $http_user_agent",
            f"cannot tell $http_user_agent from $http_referer, {QUOTE}",
        ),
        (
            "apache",
            "%{User-Agent}i %{Referer}i",
            f"cannot tell %{{User-Agent}}i from %{{Referer}}i, {QUOTE}",
        ),
        ("nginx", "$a ${b", "has a $ without a variable's name, at '${b'"),
        ("nginx", "escape=xml '$a'", "has escape=xml, and nginx knows default, json, none"),
        (
            "nginx",
            "log_format a '$a",
            "is not one log_format directive: check its quotes, or give a JSON list",
        ),
        ("nginx", "'$a\n$b'", "has a line break that the server logs: set RECORD_START"),
        (
            "apache",
            'LogFormat "%h" a\nLogFormat "%u" b',
            "is not one LogFormat directive: check its quotes, or give a JSON list",
        ),
        ("apache", "%h 5% ", "has a % that starts no directive, at '% '"),
        ("apache", "combined", "has no directive such as %h: paste the LogFormat line"),
        ("apache", "%{%Q}t", "has %Q in a time, which strftime lacks"),
    ],
)
def test_a_format_in_doubt_is_refused_at_the_start(parse, server, pattern, message):
    result = parse("x", format=server, pattern=pattern)
    assert (result.exit_code, result.stderr) == (78, f"error: HARVESTER_PATTERN: {message}\n")


def test_no_field_runs_across_two_lines():
    layout = nginx.log_format(NGINX)
    for cut in range(1, len(LINE)):
        found = layout.match([LINE, LINE[:cut], LINE[cut:], LINE])
        assert [at for at in found.positions if at != 2] == [0, 3], cut
        assert found.fields["request"][-1] == "GET /a HTTP/1.1"


def test_whatever_a_client_sends_is_stored_as_sent_or_not_at_all(size):
    """Formats and values at random, from the characters that set values apart."""
    chance, loaded = random.Random(1), 0

    def text(letters='a1 ,:|"[]\\-'):
        return "".join(chance.choices(chance.choice([letters, "ab"]), k=chance.randint(1, 4)))

    def several(item):
        return chance.choice([", ", " : "]).join(item for _ in range(chance.choice([1, 1, 2])))

    makers = {
        **dict.fromkeys(("a", "b", "c"), text),
        "host": lambda: text("a1:[]|,"),
        "status": lambda: "200",
        "pid": lambda: "1",
        "upstream_status": lambda: several("200"),
        "upstream_addr": lambda: several("a:1"),
        "request": lambda: chance.choice([f"GET /{text()} HTTP/1.1", f"{text()} 200 {text()}"]),
    }
    escapes = {
        "default": {'"': r"\x22", "\\": r"\x5C"},
        "json": {'"': r"\"", "\\": r"\\"},
        "none": {},
    }
    for _ in range(size(250, 20_000)):
        names, escape = chance.sample(list(makers), 3), chance.choice(list(escapes))
        gaps = chance.choices([" ", " ", '" "', '" ', ' "', "|", ":", ", ", " [", "] ", " - "], k=2)
        form = "{}".join(["", *gaps, ""])
        pattern = form.format(*(f"${{{name}}}" for name in names))
        try:
            layout = nginx.log_format(f"escape={escape} '{pattern}'")
        except ValueError:
            assert "request" in names
            continue
        sent = [[makers[name]() for name in names] for _ in range(30)]
        table = str.maketrans(escapes[escape])
        lines = [form.format(*(value.translate(table) for value in row)) for row in sent]
        found = layout.match(lines)
        loaded += len(found.positions)
        for at, *row in zip(found.positions, *found.fields.values(), strict=True):
            assert [value or "-" for value in row] == sent[at], (escape, pattern, lines[at])
    assert loaded > size(4000, 300_000)


def test_the_quick_split_equals_the_general_one():
    chance, compared = random.Random(1), 0
    for layout in (nginx.log_format(NGINX), apache.log_format(APACHE)):
        lines = []
        for _ in range(3000):
            line = list(LINE)
            line[chance.randrange(len(line))] = chance.choice(["", *' ",-[]a'])
            lines.append("".join(line))
        for line in lines:
            columns, odd = layout._split_regular([line])
            if not odd:
                assert layout._split_odd([line], [0])[0] == {0: [v for [v] in columns]}, line
                compared += 1
    assert compared > 1000
