import csv
import io
import random
from dataclasses import replace

import pytest

from headrace.csv.punctuation import Punctuation
from headrace.errors import SetAside

STRAY = "the quote that opens field 2 does not close at its end"
AS_TEXT = "if quotes are plain text, set CSV_QUOTE to none"


@pytest.fixture
def table(parse):
    """The rows as tuples without `extra`, and what each reject says."""

    def read(data, **settings):
        result = parse(data, format="csv", **settings)
        details = [line.split("): ", 1)[1].rsplit(": '", 1)[0] for line in result.rejects]
        return [tuple(row.values())[:-1] for row in result.rows], details

    return read


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("A+", "A-"),
        ("Discount", "Discount %"),
        ("Discount %", "Discount"),
        ("mW", "MW"),
        ("Price €", "Price $"),
        ("a b", "a_b"),
        ("%", "#"),
        ("कम", "काम"),
    ],
)
def test_names_that_look_alike_are_two_fields_in_any_order(table, first, second):
    data = f"{first},{second}\n1,2\n{second},{first}\n4,3\n"
    assert table(data, columns={"v": {"type": "int", "from": second}}) == ([(2,), (4,)], [])
    if first != "%":
        assert table(data) == ([("1", "2"), ("3", "4")], [])


@pytest.mark.parametrize(("there", "absent"), [("A+", "A-"), ("Rate %", "Rate"), ("mW", "MW")])
def test_an_absent_field_does_not_get_the_value_of_its_lookalike(table, there, absent):
    columns = {"x": {"type": "int", "from": there}, "y": {"type": "int", "from": absent}}
    assert table(f"id,{there}\n1,2\n", columns=columns) == ([(2, None)], [])


def test_a_name_that_fits_two_fields_is_refused_unless_they_are_counted(table):
    data = "id,mW,MW\n1,2,3\n"
    doubt = "'mw' may be 'mW' or 'MW': give one as \"from\""
    assert table(data, columns={"mw": "int"}) == ([], [doubt])
    assert table(data, columns={"mw": "int", "mw_2": "int"}) == ([(2, 3)], [])


def test_a_name_is_found_in_any_case_spacing_and_unicode_form(table):
    columns = {"user_name": "text", "café": "text", "temp_c": "text"}
    assert table("User Name ,CAFE\u0301,Temp (°C)\na,b,c\n", columns=columns)[0] == [
        ("a", "b", "c")
    ]


def test_rows_that_repeat_words_of_the_first_line_are_rows(table):
    data = "".join(f"{name},north,open\n" for name in ("ann", "bob", "cy", "di"))
    assert [row[0] for row in table(data)[0]] == ["bob", "cy", "di"]
    assert len(table(data, csv_header="name,region,state")[0]) == 4


@pytest.mark.parametrize(
    ("later", "row"),
    [
        ("N,Name,Id\n5,bob,2", ("2", "bob", 5)),
        ("id;name;n\n2;bob;5", ("2", "bob", 5)),
        ("id,name,n,2025\n2,bob,5,x", ("2", "bob", 5)),
        ("name,id\nbob,2", ("2", "bob", None)),
        ("id,name,amount\n2,bob,5", ("2", "bob", None)),
    ],
)
def test_a_later_header_has_every_name_or_cannot_be_a_row(table, later, row):
    columns = {"id": "text", "name": "text", "n": "int"}
    assert table(f"id,name,n\n1,ann,4\n{later}\n", columns=columns) == ([("1", "ann", 4), row], [])


@pytest.mark.parametrize(
    "data",
    [
        "id;note\n1;a,b\n",
        "id\tnote\n1\ta,b\n",
        "id | note\n1 | a,b\n",
        '"id";"note, or, else"\n"1" ; "a,b" \n',
        "id;note, or, else\n1;a,b\n",
        "'id','note'\n'1','a,b'\n",
        "sep=;\nid;note\n1;a,b\n",
        'id;"note\r\n(short)"\r\n1;a,b\r\n',
        "id;note;\r\r\n1;a,b;\r\r\n;;\r\r\n",
    ],
)
def test_the_header_shows_the_punctuation(table, data):
    assert table(data) == ([("1", "a,b")], [])


@pytest.mark.parametrize(
    "above",
    [
        "Orders, by day\n",
        "Exported by;ann;\nDate;2025-07-01;\n;;\n",
        "Order;;Money\n",
        "# made by; the shop; today\n",
        "".join(f"Key {letter};value\n" for letter in "abcdefghijkl"),
    ],
)
def test_what_stands_above_the_header_is_rejected(table, above):
    rows, rejects = table(f"{above}id;name;price\n1;ann;2\n")
    assert (rows, len(rejects)) == ([("1", "ann", "2")], above.count("\n") - above.count("\n;;"))


@pytest.mark.parametrize("mark", "\t,;|")
@pytest.mark.parametrize("between", [0, 1, 300])
def test_stray_quotes_merge_no_rows(table, mark, between):
    lines = ["id,title,n", '1,"Best of,5', *["2,plain,6"] * between, '3,pipe 3",7', ""]
    data, rest = "\n".join(lines).replace(",", mark), [("2", "plain", "6")] * between
    assert table(data) == ([*rest, ("3", 'pipe 3"', "7")], [f"{STRAY}: {AS_TEXT}"])
    assert len(table(data, csv_quote="none")[0]) == between + 2
    assert len(table(data, csv_quote='"')[0]) == 1


@pytest.mark.parametrize(
    ("mark", "row"),
    [
        (",", ("1", "Main St, 4\n10115 Berlin, DE", "5")),
        (",", ("1", "Main St,4\nBerlin,DE", "5")),
        (",", ("ann", "x", "colours\nred,green,blue")),
        (",", ("ann", "hello\nworld, again")),
        ("\t", ("1", "Exception\n\tat one\n\tat two")),
        (",", ("1", "crlf\r\nlf\n\r\ncr\rend\r\n", "5")),
    ],
)
def test_a_quoted_field_keeps_its_lines_and_their_ends(table, mark, row):
    text = io.StringIO()
    csv.writer(text, delimiter=mark).writerows([("a", "b", "c")[: len(row)], row])
    assert table(text.getvalue()) == ([row], [])


def test_a_quoted_field_may_open_after_a_quote_that_is_text(table):
    assert table('a,b\n3" pipe,"x\ny"\n') == ([('3" pipe', "x\ny")], [])


def test_escapes_are_read_once_they_are_named(table):
    data = 'a,b\n"say \\"hi\\"",x\\,y\n'
    advice = "if a backslash escapes, set CSV_ESCAPE to \\"
    assert table(data) == ([], [f"{STRAY.replace('2', '1')}: {advice}"])
    rows = [('say "hi"', "x,y"), ("one\ntwo", None), ("C:\\new", "\\")]
    assert table(data + "one\\\ntwo,\\N\nC:\\new,\\\\\n", csv_escape="\\") == (rows, [])
    assert table('a\tb\n"x\\ty\t\\N\n', csv_escape="\\", csv_quote="none")[0] == [('"x\ty', None)]


def test_csv_header_names_the_fields_and_shows_no_delimiter(table):
    named = {"csv_header": "id, price"}
    assert table("1,2\nid,price\n3,4\n", **named) == ([("1", "2"), ("3", "4")], [])
    doubt = "has the fields of CSV_HEADER between ';': set CSV_DELIMITER"
    assert table("1;2,50\n", **named) == ([], [doubt])
    assert table("1;2,50\n", **named, csv_delimiter=";") == ([("1", "2,50")], [])


@pytest.mark.parametrize(
    ("given", "variable"),
    [
        ({"csv_header": "a;b"}, "CSV_HEADER"),
        ({"csv_header": "a,b", "columns": {"c": "int"}}, "COLUMNS"),
        ({"csv_quote": "double"}, "CSV_QUOTE"),
        ({"csv_escape": "^", "csv_delimiter": "^"}, "CSV_DELIMITER"),
        ({"csv_header": "a,b", "format": "lines"}, "FORMAT"),
    ],
)
def test_wrong_settings_are_named(parse, given, variable):
    result = parse("x", **{"format": "csv"} | given)
    assert (result.exit_code, f"HARVESTER_{variable}:" in result.stderr) == (78, True)


PUNCTUATIONS = [
    Punctuation(","),
    Punctuation("\t", ""),
    Punctuation(";", "'"),
    Punctuation(",", '"', "\\"),
]


@pytest.mark.parametrize("punctuation", PUNCTUATIONS, ids=repr)
def test_the_fast_paths_equal_the_general_ones(punctuation):
    parts = [*"ab é\\\n\r\t\0", *[punctuation.delimiter, punctuation.quote or '"', "a"] * 6]
    chance, compared = random.Random(1), 0
    for _ in range(20_000):
        texts = ["".join(chance.choices(parts, k=chance.randrange(8))) for _ in range(2)]
        texts = [text.rstrip("\n") for text in texts if not text.rstrip("\r").endswith("\n")]
        if rows := punctuation.rows_at_once(texts):
            assert rows == list(map(punctuation.walk, texts)), texts
            compared += 1
        lines = "\n".join(texts).split("\n")
        opening = [at for at, line in enumerate(lines) if punctuation.is_open(line)]
        assert set(punctuation.maybe_open(lines)) >= set(opening), lines
    assert compared > 1000


def test_what_python_writes_is_split_as_it_was_written():
    chance = random.Random(2)
    for _ in range(3000):
        row = ["".join(chance.choices('ab,"\\\n\r ', k=chance.randrange(6))) for _ in range(3)]
        escape, text = chance.choice(["", "\\"]), io.StringIO()
        style = {"escapechar": escape or None, "doublequote": not escape}
        csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="", **style).writerow(row)
        punctuation, lines = replace(PUNCTUATIONS[0], escape=escape), text.getvalue().split("\n")
        assert punctuation.cells(text.getvalue()) == row
        last = punctuation.is_open(lines[0]) and punctuation.last_line(lines, [1] * 99, 0, 99, {})
        assert last == len(lines) - 1


def test_half_an_escape_is_refused():
    with pytest.raises(SetAside, match=r"^ends in the middle of an escape: check CSV_ESCAPE$"):
        PUNCTUATIONS[-1].cells("a,b\\")


def test_a_field_that_the_header_lacks_is_reported_once(parse):
    result = parse("id,a\n1,2\nid,a\n3,4\n", format="csv", columns={"id": "int", "Price": "float"})
    warning = "warning: the header lacks fields that the mapping reads, so they are NULL: 'Price'"
    assert result.stderr.splitlines() == [warning, "2 rows, 0 rejects"]


def test_a_point_is_in_doubt_only_between_semicolons(table):
    typed = {"columns": {"price": "float"}}
    rows, [reject] = table('id;price\n1;2,50\n2;2.500\n3;"1,234.50"\n', **typed)
    assert (rows, "DECIMAL" in reject) == ([(2.5,), (1234.5,)], True)
    assert table("id;price\n2;2.500\n", **typed, decimal=",") == ([(2500,)], [])
    assert table("id,price\n2,2.500\n", **typed) == ([(2.5,)], [])


def test_what_is_known_of_open_lines_changes_no_records_end():
    chance = random.Random(0)
    for _ in range(3000):
        punctuation, run = Punctuation(",", '"', chance.choice(["", "\\"])), {}
        lines = ["".join(chance.choices(["x", '"', ",", "\\", '","'], k=3)) for _ in range(12)]
        sizes, limit = list(map(len, lines)), chance.choice([15, 99])
        for first in (at for at, line in enumerate(lines) if punctuation.is_open(line)):
            afresh = punctuation.last_line(lines, sizes, first, limit, {})
            assert punctuation.last_line(lines, sizes, first, limit, run) == afresh


def test_a_route_gives_the_header_as_an_array(parse):
    routes = """a = { format = "csv", csv_header = ["id", "", 'size, in "']}"""
    [row] = parse("1,x,2\n", routes=routes, columns={"id": "int", "size_in": "int"}).rows
    assert (row["id"], row["size_in"]) == (1, 2)
