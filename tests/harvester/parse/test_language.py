"""The mapping language in each format, and from the host to the table."""

import json

import pytest

from tests.harvester.support import once, write
from tests.support import eventually

ACCESS = '::1 - - [10/Oct/2000:13:55:36 -0700] "GET /{} HTTP/1.0" {} 1'
# Each has a record with the word `a` and the number 99, and one with `b` and 500.
SAMPLES = {
    "json": ('{"w": "a", "n": 99}\n{"w": "b", "n": 500}\n', "w", "n"),
    "logfmt": ("w=a n=99\nw=b n=500\n", "w", "n"),
    "csv": ("The Word,N\na,99\nb,500\n", "The Word", "n"),
    "w3c": ("#Fields: cs(Word) sc-status\na 99\nb 500\n", "cs(Word)", "sc-status"),
    "regex": ("a 99\nb 500\n", "w", "n"),
    "combined": (f"{ACCESS.format('a', '099')}\n{ACCESS.format('b', 500)}\n", "path", "status"),
    "syslog": ("Jul  1 10:00:00 h p[99]: a\nJul  1 10:00:00 h p[500]: b\n", "message", "pid"),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_has_the_whole_language(parse, name):
    content, word, number = SAMPLES[name]
    columns = {
        "joined": {"type": "text", "from": f"{{@path.-1}}:{{{number}}}"},
        "first": {"type": "int", "from": [number, word]},
        "all": {"type": "int[]", "from": f"{number}*"},
        "site": {"type": "text", "value": "north"},
    }
    pattern = {"pattern": r"(?<w>\w) (?<n>\d+)"} if name == "regex" else {}
    conditions = {"select": {number: {"$gte": 100}}, "skip": {word: {"$regex": "a$"}}}
    result = parse(content, format=name, columns=columns, **pattern, **conditions)
    assert [[row[each] for each in columns] for row in result.rows] == [
        ["sample:500", 500, [500], "north"]
    ]
    assert result.stderr == "1 rows, 0 rejects, 1 skipped\n"


async def test_a_list_in_the_way_is_named_and_no_content_is_lost(harvester, db, sshd):
    columns = {
        "v": {"type": "float", "from": "values.v"},
        "level": {"type": "text", "from": "log.level"},
    }
    write(sshd.root / "app.log", ['{"values": [{"v": 1}]}', '{"log.level": "info"}', '{"up": 1}'])
    await once(harvester(db, format="json", columns=columns))
    dotted, stranger = await db.rows(order_by="source_offset")
    assert (dotted["level"], dotted["extra"]) == ("info", None)
    extra = stranger["extra"]
    assert (extra if isinstance(extra, dict) else json.loads(extra)) == {"up": 1}
    [reject] = await db.rows(f"{db.table}_rejects")
    assert reject["detail"] == (
        'column v: values is a list: write "values.0.v" for its first element, '
        'or "values.*.v" for all'
    )


async def test_a_match_in_which_no_group_took_part_is_no_row_of_nulls(harvester, db, sshd):
    write(sshd.root / "app.log", ["7 up", "down"])
    await once(harvester(db, format="regex", pattern=r"^(?<n>\d+)?"))
    [reject] = await db.rows(f"{db.table}_rejects")
    assert (await db.count(), reject["payload"], reject["reason"]) == (1, "down", "missing_value")


@pytest.mark.parametrize("name", ["json", "logfmt", "csv"])
@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("$.x", 'write "x"'),
        ("values[0].v", 'write "values.0.v"'),
        ("@topic", 'written "\\\\@topic"'),
    ],
)
def test_a_path_that_would_find_nothing_stops_the_start(parse, name, source, advice):
    result = parse("", format=name, columns={"v": {"type": "text", "from": source}})
    assert (result.exit_code, advice in result.stderr) == (78, True)


def test_a_condition_on_a_field_that_the_format_lacks_stops_the_start(parse):
    result = parse("", skip={"level": "debug"})
    assert result.exit_code == 78
    assert "HARVESTER_SKIP: 'level' is not one of message\n" in result.stderr


async def test_skips_and_nulls_are_counted_and_a_skipped_tail_is_judged_again(harvester, db, sshd):
    columns = {
        "n": {"type": "int", "strict": False},
        "host": {"type": "text", "from": "@host"},
        "name": {"type": "text", "from": "@path.-1"},
    }
    follower = harvester(db, format="logfmt", columns=columns, skip={"n": {"$in": [1, 23]}})
    log = sshd.root / "app.log"
    log.write_text("n=x\nn=1")
    await follower.start()
    await follower.wait_ready()
    await eventually(
        lambda: follower.metric("headrace_records_skipped_total", reason="matched_skip"), 1
    )
    assert await follower.metric("headrace_values_nulled_total", column="n") == 1

    async def numbers():
        return [row["n"] for row in await db.rows(order_by="source_offset")]

    for more, expected in (("0\nn=2", [None, 10, 2]), ("3\n", [None, 10])):
        with log.open("a") as file:
            file.write(more)
        await eventually(numbers, expected)
    row, _ = await db.rows()
    assert (row["host"], row["name"]) == (row["source_host"], "app.log")


async def test_replay_keeps_a_reject_that_would_now_be_skipped(harvester, pg, sshd):
    write(sshd.root / "app.log", ["n=1", "n=off", "n=down"])
    columns = {"n": "int", "name": {"type": "text", "from": "@path.-1"}}
    follower = harvester(pg, format="logfmt", columns=columns)
    await once(follower)
    await follower.run("replay", nulls="off, down", skip={"n": "down"})
    assert [row["name"] for row in await pg.rows()] == ["app.log"] * 2
    assert [row["payload"] for row in await pg.rows(f"{pg.table}_rejects")] == ["n=down"]


def test_a_column_of_the_rest_takes_the_place_of_extra(parse):
    columns = {"n": "text", "more": {"type": "json", "from": "@rest"}}
    result = parse('{"n": 1.10, "m": 2}\n', format="json", columns=columns)
    assert result.rows == [{"n": "1.10", "more": {"m": 2}}]


def test_a_header_with_semicolons_puts_the_decimal_point_in_doubt(parse):
    given = {"format": "csv", "columns": {"price": "float"}}
    assert "DECIMAL" in parse("id;price\n1;2.500\n", **given).rejects[0]
    assert parse("id;price\n1;2.500\n", **given, decimal=",").rows[0]["price"] == 2500


def test_a_template_can_read_the_date_and_time_of_w3c_apart(parse):
    columns = {"day": {"type": "text", "from": "{date}!"}}
    [row] = parse("#Fields: date time\n2024-01-01 12:00:00\n", format="w3c", columns=columns).rows
    assert (row["day"], row["timestamp"]) == ("2024-01-01!", "2024-01-01T12:00:00+00:00")


@pytest.mark.parametrize(("content", "code"), [("x\n", 1), ("x\nn=1\n", 0), ("n=0\n", 0), ("", 0)])
def test_parse_fails_when_it_has_rejects_and_no_row(parse, content, code):
    assert parse(content, format="logfmt", skip={"n": 0}).exit_code == code


def test_a_header_is_reported_for_a_conditions_field_but_not_for_one_of_several_sources(parse):
    columns = {"n": {"type": "int", "from": ["count", "n"]}}
    result = parse("n,kind\n1,a\n", format="csv", columns=columns, select={"knid": "a"})
    assert result.stderr.splitlines() == [
        "warning: the header lacks fields that the mapping reads, so they are NULL: 'knid'",
        "0 rows, 0 rejects, 1 skipped",
    ]


@pytest.mark.parametrize("severity", [3, "3", {"$regex": "3"}, {"$lte": 3}])
def test_a_number_that_a_format_works_out_is_compared_like_its_other_fields(parse, severity):
    content = "<11>Jul  1 10:00:00 h p: error\n<14>Jul  1 10:00:00 h p: info\n"
    rows = parse(content, format="syslog", select={"severity": severity}).rows
    assert [row["message"] for row in rows] == ["error"]
