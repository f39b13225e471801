"""Each format's odd inputs through `run`, on both databases."""

import json

import pytest

from tests.harvester.support import once, write

LACKING = "the header lacks fields that the mapping reads, so they are NULL"


async def found(db, *names):
    rows = await db.rows(order_by="source_path, source_offset")
    return [tuple(row[name] for name in names) for row in rows]


async def details(db):
    rejects = await db.rows(f"{db.table}_rejects", order_by="source_path, source_offset")
    return [each["detail"] for each in rejects]


async def test_csv_as_spreadsheets_and_programs_write_it(harvester, db, sshd):
    files = {
        "1.csv": 'id,A+,A-,note\r\nann,1,"1,234.50","x\r\ny"\r\nid,A+,3,note\r\n',
        "2.csv": "id;A-;A+;note\nbob;2,50;1;x\ncy;2.500;1;x\n",
        "3.csv": 'id\tnote\tA-\n1\t"Best of\t5\n2\tplain\t6\n3\tpipe 3"\t7\n',
        "4.csv": "id,A+,note\ndi,1,x\n",
    }
    for name, text in files.items():
        (sshd.root / name).write_bytes(text.encode())
    columns = {"id": "text", "out": {"type": "float", "from": "A-"}, "note": "text"}
    follower = harvester(db, format="csv", columns=columns)
    logged = (await once(follower)).stderr
    write(sshd.root / "4.csv", ["ed,2,y"])
    logged += (await once(follower)).stderr
    assert await found(db, "id", "out", "note") == [
        ("ann", 1234.5, "x\r\ny"),
        ("id", 3, "note"),
        ("bob", 2.5, "x"),
        ("2", 6, "plain"),
        ("3", 7, 'pipe 3"'),
        ("di", None, "x"),
        ("ed", None, "y"),
    ]
    decimal, quote = await details(db)
    assert ("DECIMAL" in decimal, "CSV_QUOTE" in quote) == (True, True)
    [report] = [json.loads(line) for line in logged.splitlines() if LACKING in line]
    assert (report["path"], report["fields"]) == (f"{sshd.root}/4.csv", "'A-'")
    await follower.run("replay", csv_quote="none", decimal=",")
    assert {("cy", 2500), ("1", 5)} < set(await found(db, "id", "out"))


async def test_a_table_from_a_header_whose_title_came_first(harvester, db, sshd):
    log, follower = sshd.root / "a.csv", harvester(db, format="csv")
    write(log, ["Meter, daily", "id;mW;MW;Discount;Discount %", "1;a;b;c;d"])
    await once(follower)
    write(log, ["2;e;f;g;h", "id;MW;mW;Discount %;Discount", "3;j;i;l;k"])
    await once(follower)
    rows = await found(db, "id", "mW", "MW", "discount", "Discount %")
    assert ["".join(row) for row in rows] == ["1abcd", "2efgh", "3ijkl"]
    assert len(await details(db)) == 1


async def test_a_table_with_numbered_columns_keeps_them(harvester, db, sshd):
    """Version 0.1 gave these names to the fields of such a header."""
    log, names = sshd.root / "a.csv", ["mw", "mw_2", "a", "a_2", "discount", "discount_2"]
    write(log, ["MW,mw,A+,A-,Discount %,Discount", "1,2,3,4,5,6"])
    await once(harvester(db, format="csv", columns=dict.fromkeys(names, "text")))
    write(log, ["a,b,c,d,e,f"])
    await once(harvester(db, format="csv"))
    assert await found(db, *names, "extra") == [(*"123456", None), (*"abcdef", None)]


async def test_a_file_without_a_header_waits_for_csv_header(harvester, db, sshd):
    write(sshd.root / "a.csv", ["1,north,open", "2,north,open"])
    follower = harvester(db, format="csv")
    result = await follower.run("run", "--once")
    assert (result.code, "CSV_HEADER" in result.stderr) == (1, True)
    await once(follower, csv_header="id,region,state")
    assert await found(db, "id", "state") == [("1", "open"), ("2", "open")]


@pytest.mark.parametrize(
    ("name", "good", "bad", "cause"),
    [
        ("csv", "a,b\n1,2\n", "a,b\r3,4\r5,6\r", "has lines that end in CR alone"),
        ("json", '{"a": 1}\n', '[\n{"a": 2},\n{"a": 3}\n]\n', "is one JSON array"),
    ],
    ids=["csv", "json"],
)
async def test_a_file_that_has_no_records_as_lines_is_refused(
    harvester, db, sshd, name, good, bad, cause
):
    (sshd.root / "good").write_bytes(good.encode())
    (sshd.root / "bad").write_bytes(bad.encode())
    follower = harvester(db, format=name, columns={"a": "int"})
    for command in (["check"], ["run", "--once"]):
        result = await follower.run(*command)
        assert (result.code, cause in result.output) == (1, True), result.output
    assert (await found(db, "a"), await details(db)) == ([(1,)], [])


REQUEST = '"GET /a HTTP/1.1" 200 5'
LOGS = {
    "logfmt": (
        {"columns": {"v": "text"}},
        ["v='GET /cart' n=1", r'v="\x1b[0m"', "v=1, n=2", "retrying with v=3 in a moment"],
        {"v": ["GET /cart", "\x1b[0m", "1"]},
    ),
    "syslog": (
        {},
        [
            "Jul  1 10:00:04 2025 ap7 app: up",
            "Jul 01 2025 10:00:04 ap8 app: up",
            "<181> Sep 8 10:00:04 ap9 app: up",
            "<189>4711: Jul  1 10:00:00.123: %LINK-3-UPDOWN: up",
        ],
        {"host": ["ap7", "ap8", "ap9", None], "message": ["up"] * 4},
    ),
    "combined": (
        {},
        [
            f"shop.example:443 ::1 - - [01/Jul/2025:10:00:04 +0200] {REQUEST}",
            f"192.0.2.1, 198.51.100.7 - - [2025-07-01T10:00:04+02:00] {REQUEST}",
        ],
        {"remote_addr": ["::1", "192.0.2.1, 198.51.100.7"]},
    ),
    "lines": (
        {"record_start": r"\d{4}-"},
        ["2025-07-01 one", "\x1b[31m2025-07-01 two", " more"],
        {"message": ["2025-07-01 one", "\x1b[31m2025-07-01 two\n more"]},
    ),
}


@pytest.mark.parametrize("name", LOGS)
async def test_logs_as_programs_write_them(harvester, db, sshd, name):
    settings, lines, wanted = LOGS[name]
    write(sshd.root / "app.log", lines)
    await once(harvester(db, format=name, **settings))
    assert await found(db, *wanted) == list(zip(*wanted.values(), strict=True))
    assert len(await details(db)) == (name == "logfmt")
