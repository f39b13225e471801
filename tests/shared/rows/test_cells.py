import json
from typing import get_args

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.errors import SetAside
from headrace.rows import Clock, Column, Kind, convert, parse_json, typed_records
from headrace.rows.columns import parse_columns
from headrace.sql.crate.joined_text import JoinedText
from headrace.sql.postgres.copy_binary import CopyBinary
from headrace.sql.postgres.copy_text import CopyText

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def typed(kind, values, **options):
    """Each value as it would be stored, or the fault that sets it aside."""
    columns = [Column("c", kind, **options)]
    rows = convert(columns, [values], Clock())
    kept = (orjson.dumps(record[0]) for record in typed_records(columns, rows.cells))
    outcome = dict(zip(rows.kept, map(json.loads, kept), strict=True)) | rows.refused
    return [outcome[at] for at in range(len(values))]


@pytest.mark.parametrize(
    ("kind", "value", "stored"),
    [
        *[("int", value, 7) for value in (7, 7.0, "7", " +007 ", "7.0")],
        *[("float", value, 0.5) for value in (0.5, "0.5", " .5", "5e-1")],
        *[("float", value, None) for value in ("", "NaN", "-Infinity", None)],
        *[("bool", value, True) for value in (True, 1, "ON", "true", " Yes ")],
        ("bool", "off", False),
        ("text", 89490200001234567890123, "89490200001234567890123"),
        ("text", {"a": True}, '{"a":true}'),
        ("text", " as is ", " as is "),
        ("json", {"n": 10**30}, {"n": 10**30}),
        ("float[]", [1, "2.5", None, "nan"], [1, 2.5, None, None]),
        ("int[]", "[1, 2]", [1, 2]),
        ("text[]", ['"\\', "null", None, 1], ['"\\', "null", None, "1"]),
    ],
)
def test_a_value_converts_where_its_meaning_is_plain(kind, value, stored):
    assert typed(kind, [value]) == [stored]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *[("int", v) for v in (1.5, True, "1.000", "1,000", "1_0", "١٢", 2**63, 1e17, "1\n2", [1])],
        *[("float", v) for v in ("1,500", "1 00", True, "1e999", 10**400, "0x10", {})],
        *[("bool", v) for v in (2, "open", [])],
        *[("float[]", v) for v in ([[1]], [True], ["x"])],
        ("int[]", [2**63]),
    ],
)
def test_a_doubtful_value_is_set_aside_alone(kind, value):
    fault, neighbour = typed(kind, [value, None])
    assert (fault.reason, neighbour) == ("bad_value", None)
    assert typed(kind, [value])[0].reason == "bad_value"


def test_the_faults_name_their_cause():
    assert str(typed("int", [""], source="a.b", key=True)[0]) == "column c: a.b is missing"


scalars = st.one_of(
    st.none(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.booleans(),
    st.text("0123456789-.e\n ", max_size=22),
)


@seeded
@given(
    st.sampled_from(["int", "float", "text", "int[]", "float[]"]),
    st.lists(scalars, min_size=1, max_size=4) | st.lists(st.lists(scalars, max_size=3), min_size=1),
)
def test_a_value_converts_the_same_in_any_company(kind, values):
    def comparable(outcomes):
        return [each.reason if isinstance(each, SetAside) else each for each in outcomes]

    beside_an_odd_one = typed(kind, [*values, {}])[:-1]
    assert comparable(typed(kind, values)) == comparable(beside_an_odd_one)


@seeded
@given(
    st.sampled_from([CopyText, CopyBinary, JoinedText]),
    st.lists(
        st.tuples(*[st.none() | st.text("\x1f\x1e\\Nn\t\r\n{}a\0", max_size=4)] * 2), min_size=1
    ),
)
def test_a_batch_gives_back_the_cells_that_went_in(form, rows):
    columns = [Column("a", "text"), Column("b", "text")]
    parts = [list(zip(*some, strict=True)) or [[], []] for some in (rows[:1], [], rows[1:])]
    batch = form.join(columns, [form.of(columns, cells) for cells in parts])
    assert (batch.count, list(zip(*batch.cells(), strict=True))) == (len(rows), rows)


def test_copy_text_has_constant_columns_in_each_row():
    cells = [["a\tb"] * 5, [None, "x", None, None, None], [None] * 5]
    batch = CopyText.of([Column(name, "text") for name in "abc"], cells)
    assert list(map(list, batch.cells())) == cells


@pytest.mark.parametrize(
    ("data", "document"),
    [
        (b'\xef\xbb\xbf{"a": 1}', {"a": 1}),
        (b'{"a": [NaN, -Infinity], "b": "NaN"}', {"a": [None, None], "b": "NaN"}),
        (b'{"nan": nan, "b\\"": -inf, "c": "inf"}', {"nan": None, 'b"': None, "c": "inf"}),
        (b"89490200001234567890", 89490200001234567890),
        (b"[89490200001234567890, -9223372036854775809]", [89490200001234567890, -(2**63) - 1]),
    ],
)
def test_json_is_read_as_devices_write_it(data, document):
    assert parse_json(data) == document


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        *[(data, "not_json") for data in (b"", b"{", b'"\xe9"', b'"\\ud800"', b"9" * 5000)],
        (b"[" * 100_000 + b"]" * 100_000, "too_deep"),
    ],
    ids=lambda value: repr(value[:9]),
)
def test_what_is_not_json_is_set_aside(data, reason):
    with pytest.raises(SetAside) as fault:
        parse_json(data)
    assert fault.value.reason == reason


def test_json_too_deep_to_write_is_set_aside():
    assert typed("json", [parse_json(b"[" * 300 + b"]" * 300)])[0].reason == "too_deep"


def test_every_wrong_column_is_named():
    definitions = {"a": "integer", "b.c": "int", "d": {"type": "int", "form": "x"}, "ok": "TEXT"}
    definitions["e"] = {"type": "timestamp", "format": "yyyy-MM-dd"}
    with pytest.raises(ValueError, match=r"'a'.*'b\.c'.*'d'.*'e'") as error:
        parse_columns(definitions)
    assert "'ok'" not in str(error.value)


@pytest.mark.parametrize("kind", get_args(Kind))
def test_a_deeply_nested_value_is_set_aside_in_a_column_of_any_type(kind):
    value = []
    for _ in range(1020):
        value = [value]
    assert isinstance(typed(kind, [value])[0], SetAside)
