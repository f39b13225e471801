"""CSV payloads to rows. No server. The reader's own rules are tested with the harvester."""

import csv
import io
import random
from types import SimpleNamespace

import pytest

from headrace.errors import BadSettings, SetAside
from headrace_writer.decode.formats.csv import Csv
from tests.writer.decode.formats.texts import ARRIVAL, damaged, decoded, settings_of

COLUMNS = {"room": "text", "celsius": {"type": "float", "from": "Temp (C)"}}
ROWS = [("hall", 21.5), ("a, b", None)]


def table(*payloads, **settings):
    return decoded(*payloads, **{"format": "csv", "columns": COLUMNS} | settings)


@pytest.mark.parametrize(
    ("payload", "settings"),
    [
        (b'Room,Temp (C)\nhall,21.5\n"a, b",\n', {}),
        (b"\xef\xbb\xbfsep=;\r\nTemp (C);x;room\r\n21,5;1;hall\r\n\r\nN/A;2;a, b\r\n;;\r\n\0", {}),
        (b'hall,21.5\n"a, b",', {"csv_header": "room,temp_c"}),
        (b'room,temp_c\nhall,21.5\n"a, b",', {"csv_header": "room,temp_c"}),
        (
            b"hall:21.5\n'a, b':",
            {"csv_header": "room,temp_c", "csv_delimiter": ":", "csv_quote": "'"},
        ),
        (b"room,temp_c\nhall,21.5\na\\, b,\\N", {"csv_escape": "\\"}),
    ],
)
def test_a_row_for_each_record(payload, settings):
    outcome = table(payload, **settings)
    assert outcome[:3] == (ROWS, [], [])
    assert len(set(outcome.ids)) == 2


def test_readings_are_named_as_in_the_header():
    payload = b'Room,Temp (C),id,note,note\nhall,21.5,007,,"two\r\nlines"'
    assert table(payload, columns="readings").rows == [
        (ARRIVAL, "t", "Room", None, "hall", None),
        (ARRIVAL, "t", "Temp (C)", 21.5, None, None),
        (ARRIVAL, "t", "id", None, "007", None),
        (ARRIVAL, "t", "note_2", None, "two\r\nlines", None),
    ]


@pytest.mark.parametrize("columns", [COLUMNS, "readings"])
@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b"a;1;2", "no_match"),
        (b'"a;1', "no_match"),
        (b"\xfc;1", "not_text"),
        (b"a;2.500", "bad_value"),
    ],
)
def test_a_bad_record_is_rejected_alone_with_its_header(columns, record, reason):
    outcome = table(b"room;temp_c\nhall;1\n%b\ncellar;2" % record, columns=columns)
    assert len(set(outcome.ids)) == 2
    assert [(e[0], e[2]) for e in outcome.rejects] == [(reason, b"room;temp_c\n" + record)]


def test_decimal_settles_a_point_beside_semicolons():
    assert table(b"room;temp_c\n1.500;2.500", decimal=",").rows == [("1.500", 2500)]
    assert table(b"room;temp_c\n1.500;2.5").rows == [("1.500", 2.5)]


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"hall,21.5\ncellar,9", "no_header"),
        (b"hall,ON", "no_header"),
        (b"hall,1\ncellar,OFF\nattic,2", "no_header"),
        (b'{"room":"hall","temp_c":1}', "not_csv"),
        ("room,temp_c\nhall,1".encode("utf-16"), "not_text"),
        (random.Random(0).randbytes(20_000), "not_text"),
        (b"room,temp_c\n" + b"a,1\n" * 50_001, "too_large"),
        (b"1,2\n" * 1000, "no_header"),
        (b"room,temp_c\n" + b'x","\n' * 10_000, "no_match"),
    ],
    ids=[
        "headless",
        "words",
        "later words",
        "json",
        "utf-16",
        "noise",
        "records",
        "numbers",
        "quotes",
    ],
)
@pytest.mark.parametrize("columns", [COLUMNS, "readings"])
def test_a_foreign_or_vast_payload_is_one_reject(payload, reason, columns):
    good = b"room,temp_c\nhall,1"
    outcome = table(good, payload, good, columns=columns)
    assert (len(set(outcome.ids)), [each[0] for each in outcome.rejects]) == (2, [reason])


@pytest.mark.parametrize(
    ("payload", "columns"),
    [
        (b"a,b,c\n" + b"1,2,3\n" * 33_334, "readings"),
        (b"a," + b"b" * 60_000 + b"\n1,2" * 1000, "readings"),
        (
            b"a," + b"b" * 60_000 + b"\n1,2" * 1000,
            {"a": "int", "more": {"type": "json", "from": "@rest"}},
        ),
    ],
    ids=["values", "metrics", "keys"],
)
def test_a_payload_whose_rows_would_be_vast_is_one_reject(payload, columns):
    outcome = table(payload, columns=columns)
    assert (outcome.rows, [each[0] for each in outcome.rejects]) == ([], ["too_large"])


def test_a_known_header_alone_is_a_skip():
    assert table(b"room,temp_c\n")[:3] == ([], [], ["no_elements"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"csv_header": "room,x"}, "WRITER_COLUMNS: CSV_HEADER has no field 'Temp (C)'"),
        (
            {"format": "json", "csv_quote": "none"},
            "WRITER_FORMAT: must be csv, or CSV_QUOTE would be ignored",
        ),
        (
            {"influx_precision": "s"},
            "WRITER_FORMAT: must be influx, or INFLUX_PRECISION would be ignored",
        ),
    ],
)
def test_a_setting_that_cannot_work_is_refused(given, message):
    with pytest.raises(BadSettings) as refusal:
        table(**given)
    assert str(refusal.value) == message


def test_there_are_no_default_columns():
    with pytest.raises(BadSettings) as refusal:
        settings_of(format="CSV")
    assert str(refusal.value) == (
        "WRITER_COLUMNS: is required with FORMAT=csv: set it to readings, for a row for each "
        'field, or to a JSON object such as {"celsius": "float"}'
    )


def test_fuzz(size):
    """What Python's own writer wrote comes back, and a record gives the same when it is alone."""
    chance, names = random.Random(3), ["one", "two", "three"]
    format_ = Csv(settings_of(format="csv", columns=dict.fromkeys(names, "text"), csv_quote='"'))

    def read(payload):
        try:
            documents = format_.read(SimpleNamespace(payload=payload)).documents
        except SetAside:
            return []
        return [each if type(each) is dict else None for each in documents]

    for _ in range(size(500, 50_000)):
        cells = ["".join(chance.choices('ab1 ,;"\né', k=chance.randint(0, 4))) for _ in range(9)]
        rows = [[f"<{cell}>" for cell in cells[at::3]] for at in range(3)]
        csv.writer(file := io.StringIO(), delimiter=chance.choice(",;\t|")).writerows(
            [names, *rows]
        )
        payload = file.getvalue().encode()
        assert read(payload) == [dict(zip(names, row, strict=True)) for row in rows]

        found = read(payload := damaged(payload, chance))
        good = [at for at, each in enumerate(found) if each]
        alone = format_.alone(SimpleNamespace(payload=payload), good) if good else []
        assert list(map(read, alone)) == [[found[at]] for at in good]
