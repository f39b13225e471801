import json

import pytest

CR_ALONE = "has lines that end in CR alone: save the file with LF"
ONE_A_LINE = "the format json takes one object a line, as `jq -c '.[]'` writes them"
LINES = {
    "lines": "one",
    "csv": "a,b",
    "json": '{"a": 1}',
    "logfmt": "a=1 b=2",
    "syslog": "Jul  1 10:00:04 web app: up",
    "combined": '::1 - - [01/Jul/2025:10:00:04 +0200] "GET /a HTTP/1.1" 200 5 "-" "curl" 0.1',
    "w3c": "#Fields: a b",
}


@pytest.mark.parametrize("code", ["\x1b[31m", "\x1b[0m\x1b[1;38;5;9m", "\x1b[2K", "\x1b(B\x1b[m"])
@pytest.mark.parametrize("start", [r"\d{4}-", r"^\S"])
def test_a_colour_code_does_not_hide_the_start_of_a_record(parse, code, start):
    records = ["2025-07-01 one", f"{code}2025-07-02 two\n{code} more", f"2025{code}-07-03 three"]
    assert [row["message"] for row in parse("\n".join(records), record_start=start).rows] == records


def test_a_record_start_may_spell_a_colour_code(parse):
    assert len(parse("\x1b[1ma\nb\n\x1b[1mc\n", record_start=r"\x1b\[1m").rows) == 2


@pytest.mark.parametrize("time", [r"\S+", r"\d[\dT:-]+"])
def test_a_colour_code_does_not_hide_a_time_from_the_pattern(parse, time):
    given = {"pattern": f"^(?<at>{time}) (?<text>.*)", "columns": {"at": "timestamp"}}
    rows = parse("\x1b[2m2025-07-01T08:00:00\x1b[0m up\n", format="regex", **given).rows
    assert rows == [{"at": "2025-07-01T08:00:00+00:00", "text": "up"}]


@pytest.mark.parametrize("name", LINES)
@pytest.mark.parametrize(("count", "end"), [(2, ""), (3, "\r"), (3, "\r\n"), (2000, "\r")])
def test_a_file_with_cr_line_ends_is_refused_with_its_cause(parse, name, count, end):
    result = parse("\r".join([LINES[name]] * count) + end, format=name, max_record="1KiB")
    assert (result.rows, [CR_ALONE in each for each in result.rejects]) == ([], [True])


@pytest.mark.parametrize("name", ["csv", "json", "logfmt", "syslog", "combined"])
def test_cr_line_ends_later_in_a_file_merge_no_records(parse, name):
    line = LINES[name]
    [reject] = parse(f"{line}\n{line}\r{line}\n", format=name).rejects
    assert CR_ALONE in reject


def test_a_progress_bar_or_a_stray_cr_is_text(parse):
    for first in ("\r1%\r2%\r3%", "a\rb"):
        assert parse(f"{first}\nc\rd\re\n").rows == [{"message": first}, {"message": "c\rd\re"}]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([{"a": 1}] * 2),
        json.dumps([{"a": 1}] * 2000),
        json.dumps([{"a": 1}] * 2, indent=2),
        '[\r\n{"a": 1},\r\n{"a": 2}\r\n]\r\n',
        '[{"a": 1},\n{"a": 2}\n]',
        '\n[ {\n"a": [\n{"b": 1}\n]\n} ]',
    ],
    ids=range(6),
)
def test_a_file_that_is_one_json_array_is_refused_with_its_cause(parse, text):
    result = parse(text, format="json", max_record="1KiB")
    assert (result.rows, {ONE_A_LINE in each for each in result.rejects}) == ([], {True})


def test_an_array_on_one_line_costs_that_line(parse):
    result = parse('[{"a": 1}] \r\n{"a": 2}\n', format="json")
    assert (result.rows, len(result.rejects)) == ([{"extra": {"a": 2}}], 1)
