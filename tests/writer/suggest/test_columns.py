"""The mapping that a family gets."""

import gzip
import json
import time

import pytest

from headrace_writer.suggest import times

NOW = int(time.time()) * 1000 + 250
ARRIVAL = {"type": "timestamp", "from": "@received"}
OWN = {"type": "timestamp", "from": "ts", "format": "ms"}
REST = {"type": "json", "from": "@rest"}


def route_of(result):
    return next(iter(result.routes.values()))


def series(stamps, name="ts"):
    return [("dev/1", {name: ts, "state": ["ON", "OFF"][n % 2]}) for n, ts in enumerate(stamps)]


def test_a_family_gets_its_time_its_ids_its_types_and_the_rest(suggested):
    payloads = [{"ts": NOW + n, "flow": {"rate": 3}, "on": True} for n in range(2)]
    topics = ["sites/north/pumps/p1", "sites/south/pumps/p1"]
    assert route_of(suggested([(topic, each) for topic in topics for each in payloads])) == {
        "mqtt_topics": ["sites/+/pumps/+"],
        "columns": {
            "timestamp": OWN | {"key": True},
            "site": {"type": "text", "from": "@topic.1"},
            "pump": {"type": "text", "from": "@topic.3"},
            "flow_rate": {"type": "float", "from": "flow.rate"},
            "on": "bool",
            "extra": REST,
        },
    }


@pytest.mark.parametrize(
    ("messages", "timestamp", "why"),
    [
        (series([NOW, NOW + 1]), OWN | {"key": True}, "It is new in each message"),
        (series([NOW] * 3), ARRIVAL, "It stands still from one message to the next."),
        (series([NOW, NOW, NOW + 1]), OWN, "two messages on a topic had the same time"),
        (series([NOW - 250, NOW + 750]), OWN, "it has whole seconds"),
        (series([NOW]), OWN, "the sample does not show that it moves with each message"),
        (series([NOW, NOW + 1], "last_seen"), ARRIVAL, "It may not be the time of the message."),
        (series([NOW, NOW + 1, None]), ARRIVAL, "Some messages lack it."),
        (series([10**12 + 1, 10**12 + 2]), ARRIVAL, "it would make rejects of the sample"),
    ],
)
def test_a_time_is_a_key_only_if_it_tells_equal_messages_apart(suggested, messages, timestamp, why):
    result = suggested(messages)
    columns = route_of(result)["columns"]
    assert columns["timestamp"] == timestamp
    assert sum(type(each) is dict and each["type"] == "timestamp" for each in columns.values()) == (
        1 if "key" in timestamp else 2
    )
    assert why in result.comments
    assert f"The sample gives {len(messages)} rows, 0 rejected, 0 skipped." in result.comments


def test_the_time_of_the_message_is_found_among_other_times(suggested):
    trip = {"day": "2026-07-01", "start": "12:10"}
    result = suggested([("bus/1", trip | {"ts": NOW + n}) for n in range(2)])
    assert route_of(result)["columns"]["timestamp"] == OWN | {"key": True}


def test_one_device_with_whole_seconds_keeps_the_time_out_of_the_key(suggested):
    whole = [("dev/2", {"ts": NOW - 250 + n * 1000, "state": "ON"}) for n in range(2)]
    columns = route_of(suggested(series([NOW, NOW + 1]) + whole))["columns"]
    assert (columns["timestamp"], columns["received"]) == (OWN, ARRIVAL | {"key": True})


@pytest.mark.parametrize(("hours", "words"), [(2, "2 h ahead of"), (-3.5, "3.5 h behind")])
def test_a_clock_that_is_off_by_a_zones_offset_is_not_the_tables_time(
    suggested, monkeypatch, hours, words
):
    monkeypatch.setattr(times, "PROMPT", 600)  # however slow this machine is
    local = int((time.time() + hours * 3600) * 1000)
    result = suggested(series([local + 1, local + 2]))
    columns = route_of(result)["columns"]
    assert (columns["timestamp"], columns["ts"]["format"]) == (ARRIVAL, "ms")
    assert f"CHECK: it is {words} the arrival, so its clock may keep local time." in result.comments


def test_retained_messages_are_samples_but_prove_no_key(suggested):
    result = suggested([(f"dev/{n}", {"ts": NOW + n, "on": True}) for n in range(3)], retained=True)
    assert route_of(result)["columns"]["timestamp"] == OWN
    assert "CHECK: all were retained. Under this mapping `run` skips" in result.comments


def test_a_list_that_is_most_of_a_payload_gives_a_row_for_each_element(suggested):
    messages = [
        ("gateway", {"site": "a", "ts": NOW + n, "data": {"tags": [{"id": "x", "v": v}] * 2}})
        for n, v in enumerate([1.5, "fault"])
    ]
    route = route_of(suggested(messages))
    assert route["each"] == "data.tags.*"
    assert route["columns"] == {
        "timestamp": OWN | {"from": "@root.ts", "key": True},
        "site": {"type": "text", "from": "@root.site"},
        "id": "text",
        "v": "text",
        "v_number": {"type": "float", "from": "v", "strict": False},
        "extra": REST,
        "root_extra": {"type": "json", "from": "@root.@rest"},
    }


def test_members_that_are_named_by_ids_give_a_row_each(suggested):
    probes = {"28ff01": {"celsius": 1.5}, "28ff02": {"celsius": 2.5}}
    route = route_of(suggested([("onewire", {"probes": probes})]))
    assert (route["each"], route["columns"]["member"]["from"]) == ("probes.*", "@key")


def test_all_that_the_sample_has_beside_the_elements_gets_a_column(suggested):
    usual = {"error": None, "head": {"site": "a"}, "values": [{"id": "x", "v": 1}] * 3}
    route = route_of(suggested([("gateway", usual)] * 150 + [("gateway", usual | {"alarm": 1})]))
    assert route["each"] == "values.*"
    assert {name: route["columns"][name] for name in ("error", "alarm", "head")} == {
        "error": {"type": "text", "from": "@root.error"},
        "alarm": {"type": "text", "from": "@root.alarm"},
        "head": {"type": "json", "from": "@root.head"},
    }


def test_one_empty_list_anywhere_in_the_sample_keeps_the_list_whole(suggested):
    lists = [[{"id": "x", "v": 1}] * 300] * 30 + [[]]
    route = route_of(suggested([("gateway", {"a": 1, "b": 2, "tags": each}) for each in lists]))
    assert ("each" in route, route["columns"]["tags"]) == (False, "json")


@pytest.mark.parametrize("last", [[], [{"rssi": -90}]])
def test_a_list_beside_the_data_stays_whole(suggested, last):
    lists = [[{"rssi": -90}], last]
    route = route_of(suggested([("up", {"a": 1, "b": 2, "c": 3, "rx": each}) for each in lists]))
    assert ("each" in route, route["columns"]["rx"]) == (False, "json")


@pytest.mark.parametrize(
    ("payload", "keys"),
    [
        (b"cpu idle=1.5 1782892800", {"format": "influx", "influx_precision": "s"}),
        (
            gzip.compress(b"cpu idle=1.5 1782892800000"),
            {"format": "influx", "compression": "gzip", "influx_precision": "ms"},
        ),
        (gzip.compress(b'{"a": 1}'), {"compression": "gzip"}),
        (
            b"1782892800;21,5",
            {"format": "csv", "csv_delimiter": ";", "csv_header": "field1,field2", "decimal": ","},
        ),
    ],
)
def test_a_format_comes_with_its_settings(suggested, payload, keys):
    result = suggested([("dev/1", payload)])
    route = route_of(result)
    assert {key: route[key] for key in route.keys() - {"mqtt_topics", "columns"}} == keys
    assert "The sample gives 1 rows, 0 rejected, 0 skipped." in result.comments


def test_columns_that_would_reject_give_way_to_readings(suggested):
    result = suggested(series([*range(NOW, NOW + 150), "never"]))
    assert result.outline == {"dev/+": "readings"}
    assert "A closer mapping was tried, and made rejects: column ts: 'never'" in result.comments
    assert "The sample gives 302 rows, 0 rejected, 0 skipped." in result.comments


def test_a_damaged_message_is_reported_and_changes_no_guess(suggested):
    result = suggested([("dev/1", {"a": 1}), ("dev/1", b'{"a": ')])
    assert result.outline == {"dev/+": "typed"}
    assert "1 rejected, 0 skipped. CHECK: the first reject says: not JSON" in result.comments


def test_an_empty_payload_is_skipped(suggested):
    result = suggested([("dev/1", {"a": 1}), ("dev/1", b""), ("cmnd/plug/POWER", b"")])
    assert "The sample gives 1 rows, 0 rejected, 1 skipped." in result.comments
    assert "The sample gives 0 rows, 0 rejected, 1 skipped." in result.comments


def test_a_secret_in_the_only_topic_is_in_no_filter_or_name(suggested, capsys):
    result = suggested([("key/swordfish/data", {"a": 1})])
    assert result.takers("key/swordfish/data") == ["key_data"]
    assert "swordfish" not in result.text + capsys.readouterr().err


def test_no_secret_is_quoted(suggested, capsys):
    secret = "hunter2x"
    messages = [
        ("typed/1", {"password": secret, "wifi": [{"psk": secret}, 1]}),
        ("loose/1", {"token": secret}),
        ("loose/2", b"1"),
        ("bare/password", secret.encode()),
        ("bad/1", {"a": 1}),
        (f"ingest/token/{secret}/data", {"a": 1}),
        (f"emon/apikey/{secret}", b"5"),
        ("config/7/password", {"value": secret}),
        ("pairs/1", {"values": [{"name": "wifi_psk", "value": secret}] * 2}),
        ("lora/1", {"AppSKey": secret, "nwkSEncKey": secret}),
        ("cmnd/plug/Backlog", f"SSId1 home; Password1 {secret}".encode()),
        ("bad/1", json.dumps({"password": secret}).encode()[:-1]),
    ]
    assert secret not in suggested(messages).text + capsys.readouterr().err
