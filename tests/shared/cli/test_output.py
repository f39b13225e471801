import csv
import io
import json

from headrace.cli.output import print_records

RECORDS = [("=cmd()", -1), ("\x1b[2J\nforged", None), ("日本", 2.5)]


def test_a_spreadsheet_gets_no_formula_and_numbers_stay_numbers(capsys):
    print_records(["text", "number"], RECORDS, "csv")
    rows = list(csv.reader(io.StringIO(capsys.readouterr().out)))
    assert rows == [["text", "number"], ["'=cmd()", "-1"], ["\x1b[2J\nforged", ""], ["日本", "2.5"]]


def test_a_table_has_a_line_for_each_record_and_no_control_codes(capsys):
    print_records(["text", "number"], RECORDS, "table")
    assert capsys.readouterr().out.splitlines() == [
        "text             number",
        "=cmd()           -1",
        "\\x1b[2J\\nforged",
        "日本             2.5",
    ]


def test_json_lines_are_exact(capsys):
    print_records(["text", "number"], RECORDS, None)
    lines = capsys.readouterr().out.splitlines()
    assert [tuple(json.loads(line).values()) for line in lines] == RECORDS


def test_json_lines_hold_no_code_that_steers_a_terminal(capsys):
    text = "\x9b2J \x7f\x85\u2028\u202e\U000e0001 \\ é日本"
    print_records([text], [({"inner": text},)], "json")
    line = capsys.readouterr().out.removesuffix("\n")
    assert line.isprintable() and "é日本" in line
    assert json.loads(line) == {text: {"inner": text}}
