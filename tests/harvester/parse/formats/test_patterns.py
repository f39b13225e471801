"""What regex, grok, nginx and apache share: lists of patterns, and the place of a mismatch."""

import pickle
import random
import re

import pytest

from headrace_harvester.parse.formats.patterns.expressions import regex
from headrace_harvester.parse.formats.patterns.progress import Mismatch

LINE = '::1 - - [01/Jul/2025:10:00:04 +0200] "GET / HTTP/1.1" OK 5 "-" "curl"'
NO = "does not match PATTERN"


def test_the_first_pattern_that_matches_counts(parse):
    patterns = [r"^(?<n>\d+)$", r"(?<word>[a-z]+) (?<n>\d+)", r"(?<word>[a-z]+)"]
    result = parse("a 1\n2\n!\nb\n3\n", format="regex", pattern=patterns, columns={"n": "int"})
    assert [tuple(row.values()) for row in result.rows] == [
        (1, "a"),
        (2, None),
        (None, "b"),
        (3, None),
    ]
    assert len(result.rejects) == 1


@pytest.mark.parametrize(
    "pattern", ['["](?P<a>.*)["]', r'[",]+(?P<a>[a-z]+)[,"]', r'["\[](?<a>\w+)["\]]']
)
def test_a_regex_that_looks_like_a_list_is_still_one_regex(parse, pattern):
    assert parse('say "hi"', format="regex", pattern=pattern).rows == [{"a": "hi"}]


@pytest.mark.parametrize(
    ("name", "pattern", "message"),
    [
        (
            "regex",
            '["[a-z] (?<a>x)", "y"]',
            "number 2 of the list is required for regex, with groups like (?P<name>...)",
        ),
        ("regex", "[]", "must be a text, or a list of one or more texts"),
        (
            "grok",
            r'["\[%{INT:a}", "%{WORD:b}"]',
            "has no field: name one as in %{WORD:name} or (?<name>...). "
            "A list must be JSON, with double quotes and each backslash doubled",
        ),
    ],
)
def test_a_wrong_list_is_refused(parse, name, pattern, message):
    result = parse("x", format=name, pattern=pattern)
    assert (result.exit_code, result.stderr) == (78, f"error: HARVESTER_PATTERN: {message}\n")


@pytest.mark.parametrize(
    ("name", "pattern", "problem", "expected"),
    [
        ("regex", r'^(?<a>\S+) - - \[(?<t>.*?)\] "[^"]*" (?<status>\d+)', NO, "the field status"),
        ("grok", "%{COMBINEDAPACHELOG}", NO, "the field response"),
        ("grok", r"%{IP:a} - - \[%{HTTPDATE}\] %{QS} %{INT}", NO, "INT"),
        ("nginx", '$remote_addr - $remote_user [$time_local] "$request" $status', NO, "$status"),
        ("apache", '%h %l %u %t "%r" %>s', NO, "%>s"),
        (
            "combined",
            "",
            "is not a common or combined log line (for another layout, use nginx or apache)",
            "the status",
        ),
    ],
)
def test_parse_marks_how_far_the_pattern_got(parse, name, pattern, problem, expected):
    assert parse(LINE, format=name, pattern=pattern).stderr.splitlines()[:3] == [
        f"reject at byte 0 (no_match): {problem}: it got to character 55, and expected {expected}: "
        f"{LINE!r}",
        f"  {LINE}",
        f"  {' ' * 54}^",
    ]


@pytest.mark.parametrize(
    ("pattern", "line", "progress"),
    [
        (r"(?<a>\w+) took (?<b>\d+)", "job tool", "it got to character 8, and expected 'k '"),
        (
            r"(?<a>\w+) took (?<b>\d+)",
            "job took ",
            "it got to the end of the line, and expected the field b",
        ),
        (r"id=(?<a>\d+);", "the id=12,", "it got to character 10, and expected ';'"),
        (r"^(?<a>\d+)$", "12x", "it got to character 3, and expected the end of the line"),
        (r"^(?<a>.*?) (?<b>\d+)!", "a b 1?", "it got to character 6, and expected '!'"),
        (r"^a(?<a>\d)|^b(?<b>\d)c", "b1d", "it got to character 3, and expected 'c'"),
        (
            "(?xi) ^ a \\  (?<a> \\d ) # (one\n [bc]+",
            "A 1d",
            "it got to character 4, and expected [bc]+",
        ),
        (r"^(?<a>\w)-(?P=a)", "a-b", "it got to character 3, and expected (?P=a)"),
        (
            ["^(?<a>a)x", "^(?<a>ab)x"],
            "abc",
            "the closest, number 2, got to character 3, and expected 'x'",
        ),
    ],
)
def test_the_place_is_the_furthest_that_the_pattern_reaches(parse, pattern, line, progress):
    assert parse(line, format="regex", pattern=pattern).rejects == [
        f"reject at byte 0 (no_match): {NO}: {progress}: {line!r}"
    ]


def test_the_mark_fits_a_long_line_with_tabs_colours_and_wide_characters(parse):
    line = f"{'a' * 100}\t\x1b[31m日本\x1b[0m 1{'b' * 100}"
    result = parse(line, format="regex", pattern=r"^(?<a>\w+)\t\w+ [a-z]")
    assert result.stderr.splitlines()[1:3] == [
        f"  …{'a' * 56}\\t日本 1{'b' * 29}…",
        f"  {' ' * 64}^",
    ]


def test_the_marked_line_is_masked(parse):
    result = parse("ann@example.org x", format="regex", pattern=r"^\S+ (?<a>\d)", mask="email")
    shown, mark = result.stderr.splitlines()[1:3]
    assert "ann@" not in result.stderr
    assert shown[mark.index("^") :] == "x"


def test_a_mismatch_comes_back_from_a_worker():
    fault = pickle.loads(pickle.dumps(Mismatch("why", 3)))
    assert (fault.reason, fault.detail, fault.place) == ("no_match", "why", 3)


def test_the_shortcuts_find_what_a_plain_search_does(size):
    chance = random.Random(1)
    atoms = ["a", "b", " ", "ab", ".", r"\w", "[ab]", "(?:a|b )", "(a+b)", "(?:.*a)", "(?i:A)"]
    marks = ["^", "$", r"\b", "|", "(?<=a)", "(?!b)", "(?>a*)"]
    for _ in range(size(400, 20_000)):
        pieces = [
            chance.choice(marks)
            if chance.random() < 0.15
            else chance.choice(atoms) + chance.choice(["", "", "*", "+", "?", "+?", "*+", "{2}"])
            for _ in range(4)
        ]
        at = chance.randrange(4)
        pieces[at] = f"(?P<a>{pieces[at]})"
        source = "".join(pieces)
        texts = ["".join(chance.choices("ab c", k=chance.randint(0, 7))) for _ in range(20)]
        found, _ = regex(source)._search(texts)
        plain = [re.search(source, text) for text in texts]
        assert [m and m.regs for m in found] == [m and m.regs for m in plain], source
