import json
import random

import pytest

from headrace_harvester.parse.formats import logfmt


@pytest.mark.parametrize(
    ("line", "record"),
    [
        ("req='GET /cart' status=200", {"req": "GET /cart", "status": "200"}),
        (
            "a='can't do' b='it\\'s' c='' d='tis",
            {"a": "can't do", "b": "it's", "c": "", "d": "'tis"},
        ),
        (r'msg="\x1b[0m\033[1m\e[2m\u{1b}"', {"msg": "\x1b[0m\x1b[1m\x1b[2m\x1b"}),
        (r'msg="\xc3\xa9 \303\251 \U0001F600 \ud83d\ude00 \a\v"', {"msg": "é é 😀 😀 \a\v"}),
        (r'a="C:\new\table" b="CORP\alice"', {"a": r"C:\new\table", "b": r"CORP\alice"}),
        (r'a="C:\\new" b="\d+\n" c="\xff"', {"a": r"C:\new", "b": r"\d+\n", "c": r"\xff"}),
        ("a=1, b=2", {"a": "1", "b": "2"}),
        ("a=\"x y\", b='z'; c=, d=4,", {"a": "x y", "b": "z", "c": "", "d": "4"}),
        ("a=1,b=2;c=3", {"a": "1", "b": "2", "c": "3"}),
        ("a=x,y sep=, dn=cn=x,ou=y", {"a": "x,y", "sep": ",", "dn": "cn=x,ou=y"}),
        ("a=[1] b=f(x) c=:( d=", {"a": "[1]", "b": "f(x)", "c": ":(", "d": ""}),
        ("a=1\tb=2 dry-run cached", {"a": "1", "b": "2", "dry-run": "true", "cached": "true"}),
        ("\x1b[36mlevel\x1b[0m=\x1b[1minfo\x1b[0m a=1", {"level": "info", "a": "1"}),
    ],
)
def test_pairs_are_read_as_their_writer_meant(parse, line, record):
    assert parse(line, format="logfmt").rows == [{"extra": record}]


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("retrying with level=3 in a moment", "retrying"),
        ("login failed user=ann ip=::1 try=2", "failed"),
        ("user=ann logged in ip=::1 try=2", "in"),
        ("2025-07-01T08:00:00Z level=info a=1", "2025-07-01T08:00:00Z"),
        ("ERROR: code=5 a=1", "ERROR:"),
        ("level=info msg=disk full a=1", "full"),
        ("req=GET /cart status=200", "/cart"),
        ("user=Ann Lee id=1", "Lee"),
        ("to=ann, bob id=1", "bob"),
        ("took=5 ms id=1", "ms"),
        ("at=2025-07-01 08:00:00 a=1", "08:00:00"),
        ("user={id=1 name=x} a=1", "user={id=1"),
    ],
)
def test_text_outside_quotes_is_a_reject(parse, line, word):
    advice = "quote it where it is written, or use the format regex"
    why = f"is not logfmt: {word!r} is text outside quotes: {advice}"
    assert parse(line, format="logfmt").rejects == [f"reject at byte 0 (no_match): {why}: {line!r}"]


def test_the_fast_path_equals_the_general_one():
    chance, compared = random.Random(1), 0
    parts = [*"ab=,;'\"\\{}() \t\r\n\x1bé", "\\n", "\x1b[0m", " a=", " b=", ' c="', '" ']

    def pair():
        value = "".join(chance.choices(parts, k=chance.randrange(4)))
        return chance.choice(["{}={}", '{}="{}"']).format(chance.choice("abcdef"), value)

    for _ in range(40_000):
        line = " ".join(pair() for _ in range(chance.randint(1, 3)))
        if record := logfmt.regular_pairs(line):
            assert record == logfmt.any_pairs(line), line
            compared += 1
    assert compared > 3000


def test_what_json_and_python_quote_is_read_back():
    chance = random.Random(2)
    for _ in range(5000):
        value = "".join(chance.choices("ab =,\"'\\\n\t\x1b\x07é😀", k=chance.randrange(8)))
        for quoted in (json.dumps(value), repr(value)):
            assert logfmt.pairs(f"k={quoted} n=1") == {"k": value, "n": "1"}, quoted
