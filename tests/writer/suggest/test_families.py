"""Which routes a tree of topics gets."""

import gzip
import re

import cbor2
import msgpack
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from headrace_writer.suggest import plan, sample

CLIMATE, POWER = {"celsius": 21.5, "humidity": 40}, {"watts": 45, "volts": 230}
STATE = {"Uptime": "0T01:00:00", "Heap": 25, "Wifi": {"RSSI": 80}}
JPEG = b"\xff\xd8\xff\xe0\x00\x10JFIF\x00"


def on(pattern, names, payload):
    return [(pattern.format(each), payload) for each in names.split()]


TREES = {
    "devices with words for names": (
        on("home/{}/climate", "kitchen hall", CLIMATE),
        {"home/+/climate": "typed"},
    ),
    "kinds of message after the id": (
        on("home/{}/climate", "kitchen hall", CLIMATE) + on("home/{}/power", "hall attic", POWER),
        {"home/+/climate": "typed", "home/+/power": "typed"},
    ),
    "kinds of message before the id": (
        on("sensors/climate/{}", "a b", CLIMATE) + on("sensors/power/{}", "a b", POWER),
        {"sensors/climate/+": "typed", "sensors/power/+": "typed"},
    ),
    "kinds that share most of their fields": (
        on("dev/{}/heat", "a b", {"id": "x", "seq": 1, "celsius": 2})
        + on("dev/{}/power", "a b", {"id": "x", "seq": 1, "watts": 2}),
        {"dev/+/heat": "typed", "dev/+/power": "typed"},
    ),
    "a field that only some devices have": (
        on("dev/{}/data", "a b c", CLIMATE) + on("dev/{}/data", "d", CLIMATE | {"battery": 9}),
        {"dev/+/data": "typed"},
    ),
    "devices of many shapes": (
        on("z2m/{}", "kitchen hall", CLIMATE) + on("z2m/{}", "lamp", POWER) + [("z2m/door", STATE)],
        {"z2m/#": "readings"},
    ),
    "lone topics that may be devices": (
        [("plant/orders", POWER), ("plant/alarms", CLIMATE)],
        {"plant/orders": "typed", "plant/alarms": "typed", "plant/#": "readings"},
    ),
    "one device alone": (
        [("home/kitchen/climate", CLIMATE)],
        {"home/+/climate": "typed", "home/#": "readings"},
    ),
    "one device that names itself": (
        [("acme/prod/oven", CLIMATE | {"machine": "oven"})],
        {"acme/prod/+": "typed", "acme/#": "readings"},
    ),
    "one device with a serial number": (
        [("acme/prod/A4CF12/data", CLIMATE)],
        {"acme/prod/+/data": "typed", "acme/#": "readings"},
    ),
    "stems that may have other sites": (
        [("acme/prod/A4CF12/data", CLIMATE), ("umh/cologne/press01/power", POWER)],
        {"acme/prod/+/data": "typed", "umh/cologne/+/power": "typed", "acme/# umh/#": "readings"},
    ),
    "a kind of message alone": ([("frigate/events", STATE)], {"frigate/events": "typed"}),
    "a topic for each value": (
        on("N/c0619ab1/{}", "Soc Dc/Volts Dc/0/Amps", {"value": 1}),
        {"N/#": "readings"},
    ),
    "the id first": (on("{}/telemetry", "kitchen hall", CLIMATE), {"+/telemetry": "typed"}),
    "a leading slash": (on("/devices/{}/state", "a b", CLIMATE), {"/devices/+/state": "typed"}),
    "bare values on deep topics": (
        [*on("site/a/b/c/{}/value", "x y z", b"21.5"), ("site/a/online", b"true")],
        {"site/#": "readings"},
    ),
    "a word among the objects": (
        [*on("dev/{}/data", "a b", CLIMATE), ("dev/a/data", b"offline")],
        {"dev/#": "readings"},
    ),
    "tasmota": (
        on("tele/{}/STATE", "plug tank", STATE)
        + on("tele/{}/LWT", "plug tank", b"Online")
        + [("tele/plug/SENSOR", POWER), ("tele/tank/SENSOR", CLIMATE), ("stat/plug/POWER", b"ON")],
        {"tele/+/STATE": "typed", "tele/#": "readings", "stat/#": "readings"},
    ),
    "one tasmota": (
        [("tele/plug/SENSOR", POWER), ("tele/plug/STATE", STATE), ("tele/plug/LWT", b"Online")],
        {"tele/+/SENSOR": "typed", "tele/+/STATE": "typed", "tele/#": "readings"},
    ),
    "owntracks": (
        [("owntracks/ann/phone", {"_type": "location", "lat": 52.5, "lon": 13.4})],
        {"owntracks/+/+": "typed"},
    ),
    "shelly": (
        [
            *on("{}/events/rpc", "shellyplus1-a8032ab1 garage/door", {"method": "NotifyStatus"}),
            ("shellyplus1-a8032ab1/online", b"true"),
        ],
        {"+/events/rpc +/+/events/rpc": "readings", "#": "readings"},
    ),
    "a format for each stem": (
        [
            ("a/1", b"cpu,host=a idle=1.5 1782892800000000000"),
            ("b/1", b'[{"n": "power", "v": 1}]'),
            ("c/1", cbor2.dumps(CLIMATE)),
            ("d/1", msgpack.packb(CLIMATE)),
            ("e/1", b"room;celsius\nhall;21,5\n"),
            ("spBv1.0/STATE/scada", b'{"online": true}'),
        ],
        {
            "a/#": "influx",
            "b/#": "senml",
            "c/+": "cbor",
            "d/+": "msgpack",
            "e/+": "csv",
            "spBv1.0/#": "sparkplug",
        },
    ),
    "two formats below one id": (
        on("fleet/{}/gps", "a b c", CLIMATE) + on("fleet/{}/can", "a b", cbor2.dumps(POWER)),
        {"fleet/+/can": "cbor", "fleet/+/gps": "typed"},
    ),
    "one device in another format": (
        on("fleet/{}/gps", "a b c", CLIMATE) + on("fleet/{}/gps", "d", cbor2.dumps(CLIMATE)),
        {"fleet/d/gps": "cbor", "fleet/+/gps": "typed"},
    ),
    "text that only looks like a format": (
        [("log/a", b"error code=5"), ("log/b", b"Hello, world"), ("log/c", b"21,5")],
        {"log/#": "readings"},
    ),
}


@pytest.mark.parametrize(("messages", "outline"), TREES.values(), ids=TREES)
def test_a_tree_gets_its_routes_and_each_message_loads(suggested, messages, outline):
    result = suggested(messages)
    assert result.outline == outline
    assert all(result.takers(topic) for topic, _ in messages)
    assert "the first reject" not in result.comments


def test_what_is_no_data_is_named_with_the_reason_and_reaches_no_route(suggested):
    left_out = [
        ("zigbee2mqtt/bridge/state", {"state": "online"}),
        ("homeassistant/sensor/0x00158d/battery/config", {"name": "Battery"}),
        ("cam/door/snapshot", JPEG),
        ("cam/door/clip", b"0" * (2**20 + 1)),
    ]
    kept = ["zigbee2mqtt/hall/lamp", "zigbee2mqtt/hall/lamp/set", "cam/door/motion"]
    result = suggested(left_out + [(each, b"ON") for each in kept])
    assert [result.takers(topic) for topic, _ in left_out] == [[]] * 4
    assert [result.takers(topic) for topic in kept] == [["zigbee2mqtt"], ["zigbee2mqtt"], ["cam"]]
    assert (
        "Left out: cam/+/snapshot, with 1 message on 'cam/door/snapshot': binary data that is "
        "neither CBOR nor MessagePack."
    ) in result.comments
    assert result.comments.count("Left out: ") == 4


@pytest.mark.parametrize("damaged", [b'{"celsius": ', b'{"unit": "\xb0C"}', b"21\xb0C"])
def test_a_device_whose_only_message_is_damaged_is_not_left_out(suggested, damaged):
    result = suggested([("dev/a/data", CLIMATE), ("dev/b/data", damaged)])
    assert result.outline == {"dev/+/data": "typed"}
    assert result.takers("dev/b/data") == ["dev_data"]
    assert "The sample gives 1 rows, 1 rejected, 0 skipped." in result.comments


def test_one_device_with_binary_data_does_not_shut_out_new_ones(suggested):
    result = suggested([("dev/a/data", CLIMATE), ("dev/b/data", JPEG)])
    assert [result.takers(f"dev/{each}/data") for each in "abc"] == [["dev_data"], [], ["dev_data"]]


def test_binary_data_on_a_topic_that_no_filter_can_spell_leaves_no_other_out(suggested):
    assert suggested([("dev/7", CLIMATE), ("dev/ ", JPEG)]).takers("dev/7") == ["dev"]


def test_routes_stay_within_the_topics_and_the_excludes_of_the_variables(suggested):
    messages = on("acme/tele/{}/STATE", "a b", STATE) + on("acme/tele/{}/LWT", "a b", b"Online")
    result = suggested(messages, mqtt_topics="acme/#", mqtt_exclude="acme/+/test/#,other/#")
    assert result.outline == {"acme/tele/+/STATE": "typed", "acme/tele/#": "readings"}
    assert result.routes["tele"]["mqtt_exclude"] == ["acme/tele/+/STATE", "acme/+/test/#"]
    narrow = suggested(messages, mqtt_topics="acme/+/+/LWT,acme/tele/+/STATE")
    assert narrow.outline == {"acme/tele/+/STATE": "typed", "acme/tele/+/LWT": "readings"}


def test_a_route_for_all_other_topics_is_offered_as_a_comment(suggested):
    result = suggested([*on("home/{}/climate", "a b", CLIMATE), ("cam/door/snapshot", JPEG)])
    assert result.takers("alarm/fire") == []
    routes, heading, offer = result.text.partition("# [unseen]")
    taken_up = result._replace(text=routes + re.sub("(?m)^# ", "", heading + offer))
    topics = ["alarm/fire", "home/a/power", "home/c/climate", "cam/door/snapshot"]
    assert list(map(taken_up.takers, topics)) == [["unseen"], ["unseen"], ["home_climate"], []]
    assert "unseen" not in suggested([("home/a", b"ON")], mqtt_topics="home/+").text


def test_a_mapping_in_the_variables_does_not_reach_the_routes(suggested):
    result = suggested(
        on("d/{}", "1 2", CLIMATE), format="cbor", each="values.*", columns="readings"
    )
    assert [result.routes["d"][key] for key in ("format", "each")] == ["", ""]
    assert "The sample gives 2 rows, 0 rejected, 0 skipped." in result.comments


def test_odd_characters_stay_text(suggested):
    names = ['a"]\n[evil]', " b ", "c\x1b[2J", "d,e", "'ü\\"]
    messages = [(f"{name}/x/{name}", {name: 1, "@topic": 2}) for name in names]
    result = suggested(messages)
    assert all(result.takers(topic) for topic, _ in messages)
    assert result.text.replace("\n", "").isprintable()
    assert "evil" not in result.routes
    assert "the first reject" not in result.comments


def test_the_smallest_of_too_many_families_share_the_last_route(suggested):
    words = [a + b for a in "ghijk" for b in "lmnopqrstu"]
    messages = [(f"{word}/{n}", {word: 1}) for at, word in enumerate(words) for n in range(at + 1)]
    result = suggested([*messages, ("lines/1", gzip.compress(b"cpu,a=b idle=1"))])
    assert len(result.routes) == plan.MOST_ROUTES
    assert [result.takers(f"{each}/99") for each in ("gl", "ku", "lines")] == [
        ["other"],
        ["ku"],
        ["lines"],
    ]


def test_a_full_sample_says_so(suggested, monkeypatch):
    monkeypatch.setattr(sample, "MOST_TOPICS", 3000)
    result = suggested((f"dev/{n}", CLIMATE) for n in range(3500))
    assert result.outline == {"dev/+": "typed"}
    assert "so 500 messages on further topics were not looked at." in result.comments
    assert "1,000 of the messages were kept and tried." in result.comments


LEVELS = st.sampled_from(["a", "b", "", "tele", "sensors", "7", "x1", " ", "$x", "zigbee2mqtt"])
PAYLOADS = st.sampled_from([CLIMATE, POWER, b"ON", b"", b"m,a=b f=1", cbor2.dumps(POWER), JPEG])


@settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
@given(
    st.dictionaries(
        st.lists(LEVELS, min_size=1, max_size=4).map("/".join).filter(bool), PAYLOADS, min_size=1
    )
)
def test_each_readable_topic_has_exactly_one_route(suggested, messages):
    messages = {topic: each for topic, each in messages.items() if topic[0] != "$"} | {"a": b"1"}
    result = suggested(messages.items())
    for topic, payload in messages.items():
        assert len(result.takers(topic)) == 1 or payload == JPEG, topic
