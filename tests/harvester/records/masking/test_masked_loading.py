import base64
import re

import pytest

from tests.harvester.support import once, summaries, write

SECRETS = re.compile(r"alice|203\.0|\bdb8\b|s3cr", re.IGNORECASE)  # any id may hold db8
NOBODY, NOWHERE = "masked@email.invalid", "0.0.0.0"


async def everything_stored(db):
    rows = [
        row for suffix in ("", "_rejects", "_files") for row in await db.rows(db.table + suffix)
    ]
    packed = [base64.b64decode(row["payload"]) for row in rows if row.get("encoding") == "base64"]
    return repr([*map(dict, rows), *(each.replace(b"\0", b"") for each in packed)])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "cp037"])
def test_an_access_log_still_parses_in_any_encoding(parse, encoding):
    line = (
        '{} - {} [01/Mar/2024:10:00:00 +0000] "GET /?u={} HTTP/1.1" 200 5 "-" "Chrome/12.0.0.0"\n'
    )
    text = line.format("203.0.113.7", r"alice\x40example.com", "alice%40example.com")
    text += line.format("2001:db8::7", "-", "1") + "alice@example.com from 203.0.113.7\n"
    result = parse(text.encode(encoding), format="combined", mask="email, IP", encoding=encoding)
    fields = ("remote_addr", "remote_user", "path", "user_agent")
    assert [[row[name] for name in fields] for row in result.rows] == [
        [NOWHERE, NOBODY, f"/?u={NOBODY}", "Chrome/12.0.0.0"],
        ["::0", None, "/?u=1", "Chrome/12.0.0.0"],
    ]
    assert f"{NOBODY} from {NOWHERE}" in result.stderr
    assert not SECRETS.search(result.output)


@pytest.mark.parametrize(
    ("settings", "line", "fields"),
    [
        (
            {"format": "syslog"},
            "Mar  1 10:00:00 ::1 sshd: x",
            {"host": "::0", "app": "sshd"},
        ),
        (
            {"format": "logfmt"},
            r'msg=hi key="s3cret" to="alice\x40x.de"',
            {"extra": {"msg": "hi", "***": "***", "to": NOBODY}},
        ),
        (
            {"format": "json"},
            r'{"203.0.113.1": 1, "203.0.113.2": "alice\u0040x.de"}',
            {"extra": {NOWHERE: 1, f"{NOWHERE}_2": NOBODY}},
        ),
        (
            {"format": "grok", "pattern": "^%{IP:a}:%{INT:p:int} %{IPORHOST:b} %{EMAILADDRESS:e}$"},
            "2001:db8::1:54321 203.0.113.7 alice@x.de",
            {"a": "::0", "p": 54321, "b": NOWHERE, "e": NOBODY},
        ),
        (
            {"format": "nginx", "pattern": '$remote_addr "$http_referer" $status'},
            '::ffff:203.0.113.7 "/?key=s3cret" 200',
            {"remote_addr": "::0", "http_referer": "/?***", "status": 200},
        ),
    ],
)
def test_a_masked_line_fits_its_format(parse, settings, line, fields):
    [row] = parse(f"{line}\n", mask=r"email,ip,key=\S+", **settings).rows
    assert {name: row[name] for name in fields} == fields


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (r"email,\d{2,3},[,;]x", f"{NOBODY} *** ***"),
        ([r"\d+ ,", "email"], f"{NOBODY} ***x"),
        ("[0-9]+", "a@b.de *** ,x"),
        ("[]", "a@b.de 123 ,x"),
    ],
)
def test_the_list_has_several_spellings(parse, mask, message):
    assert parse("a@b.de 123 ,x\n", mask=mask).rows == [{"message": message}]


@pytest.mark.parametrize("mask", ["emails", "ipv4", "email ip", "[email, ip]"])
def test_a_misspelt_kind_is_not_taken_for_a_pattern(parse, mask):
    result = parse("a\n", mask=mask)
    assert (result.exit_code, result.stderr) == (
        78,
        f"error: HARVESTER_MASK: {mask!r} would mask only that very text: write email or ip, "
        f"or (?:{mask}) if it is a pattern\n",
    )


def test_a_runaway_pattern_and_a_cut_keep_nothing_of_their_records(parse):
    text = f"alice {'a' * 50}!\nfine\n{'b ' * 46}key s3cret end\n"
    result = parse(text, mask=["(a+)+$", "key .* end"], max_record="100b")
    assert result.rows == [{"message": "fine"}]
    assert [re.search(r"\((\w+)\)", each)[1] for each in result.rejects] == [
        "too_slow",
        "too_large",
    ]
    assert not SECRETS.search(result.output)


async def test_nothing_that_matches_is_stored_or_logged(harvester, db, sshd):
    lines = ["n,who,alice@example.com", *(f"1,203.0.113.{n},a" for n in range(2))]
    lines += [
        "alice@example.com,b,c",
        *["203.0.113.9"] * 30,
        "x " * 2**15 + "alice@example.com " * 2**16,
    ]
    write(log := sshd.root / "app.log", lines)
    with log.open("ab") as file:
        file.write(b"2,alice\xf6@example.com,x\n" + "alice@example.com".encode("utf-16-be") + b"\n")
        file.write(b"3,x,alice@exam")
    follower = harvester(
        db,
        format="csv",
        columns={"n": "int", "who": "text"},
        mask="email,ip",
        max_record=2**16 + 27,
    )
    output = (await once(follower)).output
    assert "nearly everything" in output
    assert not SECRETS.search(output + await everything_stored(db))
    with log.open("ab") as file:
        file.write(b"ple.com\n")
    log.rename(sshd.root / "app.log.1")
    await once(follower)
    assert sorted((row["n"], row["who"]) for row in await db.rows()) == [
        *[(1, NOWHERE)] * 2,
        (3, "x"),
    ]
    assert await db.count(f"{db.table}_rejects") == 34
    assert not SECRETS.search(await everything_stored(db))


async def test_replay_masks_older_rejects_whether_or_not_they_load(harvester, db, sshd):
    long = "x" * 70 + " alice@example.com"
    lines = [
        "n,who,alice@example.com",
        "-x,203.0.113.7,key=s3cret",
        f"{long},b,c",
        "y " * 52 + long * 9,
    ]
    write(sshd.root / "app.log", lines)
    follower = harvester(db, format="csv", columns={"n": "int", "who": "text"}, max_record=183)
    await once(follower)
    follower.settings |= {"mask": r"email,ip,(?<=key=)\w+", "nulls": "-x"}
    rehearsal = await follower.run("replay", "--dry-run")
    result = await follower.run("replay")
    assert summaries(result) == [
        "3 received, 1 written, 2 rejected (too_large 1, bad_value 1), 0 skipped"
    ]
    assert [row["who"] for row in await db.rows()] == [NOWHERE]
    write(sshd.root / "app.log", ["5,z,z"])  # which rewrites the header in the ledger
    await once(follower)
    assert not SECRETS.search(rehearsal.output + result.output + await everything_stored(db))
