import time
from zoneinfo import ZoneInfo

import pytest

from headrace.rows import Notation
from headrace.suggest import guess_columns, guess_time


def definitions(records, **options):
    guesses = guess_columns(records, **options).guesses
    return {each.key if isinstance(each.key, str) else each.key[1]: each.value for each in guesses}


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("status", ["200", "-", "404"], "int"),
        ("temperature", [21, 22], "float"),
        ("load", ["1", "1.5"], "float"),
        ("price", ["19.90", "5"], "decimal"),
        ("agent", ["007", "12"], "text"),
        ("zip", ["10115", "80331"], "text"),
        ("caller", ["+4930123456"], "text"),
        ("commit", ["12e34", "56789"], "text"),
        ("version", ["1.10", "1.2"], "text"),
        ("release", ["1.2.30", "1.2.31"], "text"),
        ("client", ["10.100.100.100"], "text"),
        ("customer_id", [17, 18], "int"),
        ("iccid", [89490200001234567890123], "decimal"),
        ("ok", [True, False], "bool"),
        ("state", ["ON", "OFF"], "text"),
        ("mixed", [1, True, "a"], "text"),
        ("samples", [[1.5, 2], []], "float[]"),
        ("tags", [["a"], ["b", "c"]], "text[]"),
        ("lines", [[{"a": 1}]], "json"),
        ("either", [{"a": 1}, 5], "json"),
        ("uptime", [1_500_000_000], "int"),
        ("bytes", [1_500_000_000], "int"),
        ("nothing", ["-", ""], "text"),
    ],
)
def test_a_type_loses_nothing_of_its_values(name, values, kind):
    assert definitions([{name: each} for each in values]) == {name: kind}


def test_a_devices_whole_number_may_have_a_fraction_later():
    record = {"lux": 21, "seq": 5, "id": 7}
    assert definitions([record], are_measures=True) == {"lux": "float", "seq": "int", "id": "int"}


@pytest.mark.parametrize(
    ("values", "expected", "is_doubtful", "lacks_zone"),
    [
        (["2026-07-01T08:00:00Z"], "iso", False, False),
        (["2026-07-01 08:00:00,123"], "iso", False, True),
        (["2026/07/01 08:00:00"], "iso", False, True),
        ([1782892800], "s", False, False),
        ([1782892800.25], "s", False, False),
        (["1782892800123"], "ms", False, False),
        ([1782892800123456789], "ns", False, False),
        ([20260701080000], "%Y%m%d%H%M%S", False, True),
        (["01/07/2026 08:00", "13/07/2026 08:00"], "%d/%m/%Y %H:%M", False, True),
        (["07/01/2026 08:00", "07/13/2026 08:00"], "%m/%d/%Y %H:%M", False, True),
        (["07/01/2026 08:00", "07/02/2026 08:00"], "%m/%d/%Y %H:%M", True, True),
        (["01.07.2026 08:00:05"], "%d.%m.%Y %H:%M:%S", True, True),
        (["7/1/2026 8:00:05 PM"], "%m/%d/%Y %I:%M:%S %p", True, True),
        (["01/Jul/2026:08:00:05 +0200"], "%d/%b/%Y:%H:%M:%S %z", False, False),
        (["Wed, 01 Jul 2026 08:00:05 GMT"], "%a, %d %b %Y %H:%M:%S %Z", False, False),
        (["Wed Jul 01 08:00:05.123456 2026"], "%a %b %d %H:%M:%S.%f %Y", False, True),
        (["Jul  1 08:00:05", "Jul 11 08:00:05"], "%b %d %H:%M:%S", False, True),
        (["260701 080005"], "%y%m%d %H%M%S", False, True),
    ],
)
def test_a_time_is_known_with_what_is_in_doubt(values, expected, is_doubtful, lacks_zone):
    guess = guess_time("time", values)
    assert (guess.kind, guess.format) == ("timestamp", expected)
    assert (bool(guess.doubt), bool(guess.zone)) == (is_doubtful, lacks_zone)


def test_a_number_with_no_telling_name_is_a_time_only_near_now():
    assert guess_time("x", [1_500_000_000]) is None
    assert guess_time("x", [int(time.time())]).doubt == "only its size makes this number a time"


def test_a_zones_name_brings_a_zone_that_has_it():
    assert guess_time("time", ["2026-07-01 08:00:00 CEST"]).zone.value == "Europe/Berlin"
    assert guess_time("time", ["2026-07-01 08:00:00 CEST"], ZoneInfo("Europe/Paris")).zone is None


def test_a_day_and_a_time_of_day_are_one_moment():
    records = [{"Date": "13.07.2026", "Time": "10:15", "kWh": value} for value in ("1,5", "2,500")]
    assert definitions(records) == {
        "timezone": "UTC",
        "decimal": ",",
        "timestamp": {"type": "timestamp", "from": "{Date} {Time}", "format": "%d.%m.%Y %H:%M"},
        "kwh": {"type": "float", "from": "kWh"},
    }


def test_a_number_with_two_readings_stays_text_and_is_marked():
    [column] = guess_columns([{"n": "2.500"}], notation=Notation(suspects_comma=True)).others
    assert column.kind == "text"
    assert column.doubt == "'2.500' has two readings: for a number, set decimal and the type"


def test_names_are_legal_and_paths_find_their_keys():
    record = {
        "a.b": "x",
        "a": {"b": "y"},
        "_id": "z",
        "xmin": "q",
        "@host": "h",
        "": "lost",
        "€": "e",
    }
    assert definitions([record], taken={"id"}) == {
        "a_b": {"type": "text", "from": r"a\.b"},
        "a_b_2": {"type": "text", "from": "a.b"},
        "id_2": {"type": "text", "from": "_id"},
        "xmin_value": {"type": "text", "from": "xmin"},
        "host": {"type": "text", "from": r"\@host"},
        "field": {"type": "text", "from": "€"},
    }


def test_an_object_that_is_keyed_by_ids_stays_whole():
    assert definitions([{"seen": {f"d{n}": 1}} for n in range(50)]) == {"seen": "json"}


def test_of_several_times_the_records_own_is_the_timestamp():
    records = [{"born": "1990-01-01T00:00:00Z", "ts": 1782892800 + n} for n in range(3)]
    assert guess_columns(records).time.source == "ts"
