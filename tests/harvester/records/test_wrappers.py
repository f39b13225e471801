"""What runtimes write, through `parse`."""

import pytest

from tests.harvester.containers import entry

TIME = "2024-03-01T10:15:00.123456789Z"
ACCESS = '203.0.113.7 - - [29/Feb/2024:09:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "curl"'


def lines(result):
    return [(row["stream"], row["message"]) for row in result.rows]


def test_docker(parse):
    log = (
        '{"log":"\\u003cb\\u003e","stream":"stdout","attrs":{"tag":"web"},"time":"TIME"}\n'
        '{"log":"from a tty\\r\\n","stream":"stderr","time":"TIME"}\n'
        '{"log":"\\n","stream":"stdout","time":"TIME"}\n'
        '{"log":"\\n","stream":"stdout","time":"TIME"}\n'
        '{"log":"gr\\ufffd","stream":"stdout","time":"TIME"}\n'
        '{"log":"\\ufffdße\\n","stream":"stdout","time":"TIME"}'
    )
    result = parse(log.replace("TIME", TIME), unwrap="docker")
    wanted = [("stdout", "<b>"), ("stderr", "from a tty"), ("stdout", "gr\ufffd\ufffdße")]
    assert (lines(result), result.rejects) == (wanted, [])
    assert result.rows[0]["stream_time"].startswith("2024-03-01T10:15:00.12345")


def test_cri(parse):
    log = (
        b"TIME stdout P gr\xc3\n2024-03-01T11:15:00.5+01:00 stderr F:x  indented \r\n"
        b"TIME stdout P:y \xb6\nTIME stdout F \nTIME stdout F \nTIME stdout F\nTIME stdout F F P\n"
    )
    result = parse(log.replace(b"TIME", TIME.encode()), unwrap="cri")
    wanted = [("stdout", "grö"), ("stderr", " indented "), ("stdout", "F P")]
    assert (lines(result), result.rejects) == (wanted, [])
    assert lines(parse(entry("cri", b"gr\xf6"), unwrap="cri", encoding="cp1252")) == wanted[:1]


@pytest.mark.parametrize(
    ("line", "settings", "wanted"),
    [
        (ACCESS, {"format": "combined"}, {"path": "/a"}),
        ('{"a": 1, "stream": 2}', {"format": "json"}, {"extra": {"a": 1, "stream": 2}}),
        ("a=1", {"format": "logfmt", "columns": {"a": "int"}}, {"a": 1, "extra": None}),
        ("2024-03-01T09:00:00Z web1 cron[7]: ran", {"format": "syslog"}, {"message": "ran"}),
        ("1,ann", {"format": "csv", "csv_header": "id,name"}, {"name": "ann"}),
        ("took 12", {"format": "regex", "pattern": r"took (?<ms>\d+)"}, {"ms": "12"}),
    ],
)
@pytest.mark.parametrize("wrapper", ["docker", "cri"])
def test_each_format_reads_a_line_that_came_in_parts(parse, wrapper, line, settings, wanted):
    other = entry(wrapper, line, "stderr") + entry(wrapper, "in no format", "stderr")
    log = entry(wrapper, line[:3], is_part=True) + other + entry(wrapper, line[3:])
    result = parse(log, unwrap=wrapper, select={"@stream": "stdout"}, **settings)
    [row] = result.rows
    assert result.stderr == "1 rows, 0 rejects, 2 skipped\n"
    assert row == row | wanted | {"stream": "stdout"}


def test_rejects_name_their_cause(parse):
    parts = [entry("cri", "x" * 60, is_part=True)] * 3
    log = [b"plain\n", entry("docker", "a"), *parts, entry("cri", ""), entry("cri", "fine")]
    log.append(entry("cri", "exiting", is_part=True))
    result = parse(b"".join(log), unwrap="cri", max_record="100")
    assert lines(result) == [("stdout", "fine")]
    assert [each.rpartition(": '")[0] for each in result.rejects] == [
        "reject at byte 0 (not_wrapped): is not in the format of UNWRAP=cri, which is "
        "2024-03-01T10:15:00.123Z stdout F ...",
        "reject at byte 6 (not_wrapped): is in the format of docker, and UNWRAP is cri",
        "reject at byte 78 (too_large): has 180 bytes, and MAX_RECORD is 100",
        "reject at byte 467 (unfinished): is the start of a line whose end was not found: "
        "`replay --reason unfinished` loads it as it is",
    ]


def test_a_stray_date_does_not_become_part_of_the_next_entry(parse):
    result = parse(b"2024-03-01\n" + entry("cri", "a"), unwrap="cri")
    assert (lines(result), len(result.rejects)) == ([("stdout", "a")], 1)


def test_an_entry_of_any_size_costs_only_itself(parse):
    result = parse(entry("cri", "x" * 3_000_000) + entry("cri", "a"), unwrap="cri", max_record="99")
    assert (lines(result), len(result.rejects)) == ([("stdout", "a")], 1)


def test_mask_sees_an_address_across_parts_and_in_a_line_without_its_end(parse):
    log = entry("cri", "to ann@exa", is_part=True) + entry("cri", "mple.com")
    log += entry("cri", "to ann@exa", is_part=True) + entry("cri", "to ann@exa", "stderr")[:-1]
    result = parse(log, unwrap="cri", mask="email")
    assert (len(result.rows), len(result.rejects), "ann" in result.output) == (2, 1, False)


def test_a_column_renames_the_wrappers(parse):
    columns = {"stream": "int", "pipe": {"type": "text", "from": "@stream"}}
    columns["timestamp"] = {"type": "timestamp", "from": "@stream_time"}
    [row] = parse(entry("cri", '{"stream": 7}'), unwrap="cri", format="json", columns=columns).rows
    assert (list(row), row["pipe"]) == (["stream", "pipe", "timestamp", "extra"], "stdout")


def test_without_unwrap_a_column_reads_the_stream_as_a_key(parse):
    columns = {name: {"type": "text", "from": f"@{name}"} for name in ("stream", "stream_id")}
    result = parse('{"@stream": "a", "@stream_id": "b"}', format="json", columns=columns)
    assert result.rows == [{"stream": "a", "stream_id": "b", "extra": None}]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"select": {"@stream": "stdout"}}, "UNWRAP: must be set, or there is no @stream"),
        (
            {"unwrap": "docker", "encoding": "cp1252"},
            "ENCODING: must be utf-8, since Docker's logs hold no other text",
        ),
        (
            {"unwrap": "cri", "format": "json", "columns": {"stream": "int"}},
            "COLUMNS: column 'stream': the container's log has a column of this name: give that "
            'another, with "from": "@stream"',
        ),
    ],
)
def test_settings_that_cannot_work_are_refused(parse, settings, problem):
    result = parse("", **settings)
    assert (result.exit_code, result.stderr) == (78, f"error: HARVESTER_{problem}\n")
