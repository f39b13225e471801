"""Packets, frames, spool entries and topic filters, against paho's where it has any."""

from contextlib import suppress
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as some
from paho.mqtt.client import _WebsocketWrapper, topic_matches_sub

from headrace_sandbox.traffic.publisher import _packet, _text
from headrace_writer import topics
from headrace_writer.broker.frames import Unframer
from headrace_writer.broker.packets import KEPT_START, PINGRESP, Malformed, Splitter
from headrace_writer.messages import Message, Publish
from headrace_writer.spool.entries import cut, pack, unpack
from headrace_writer.spool.rejected import Rejected

repeatable = settings(deadline=None, derandomize=True, database=None, max_examples=60)
sizes = some.lists(some.sampled_from([0, 1, 125, 126, 128, 70_000, 300_000]), max_size=5)
steps = some.sampled_from([1, 3, 1000, 65_536, 10**7])


def pieces(stream, step):
    step = max(step, len(stream) // 2000)
    return (stream[at : at + step] for at in range(0, len(stream), step))


@repeatable
@given(sizes, steps, some.booleans(), some.sampled_from([0, 1]))
def test_messages_are_the_same_however_the_stream_is_cut(sizes, step, version_5, qos):
    stream, acks = b"", b""
    for number, size in enumerate(sizes, 1):
        header = _text("größe") + number.to_bytes(2) * qos + b"\x02\x01\x01" * version_5
        stream += _packet(0x30 | qos << 1, header + b"x" * size) + PINGRESP
        acks += (b"\x40\x02" + number.to_bytes(2)) * qos
    splitter = Splitter(has_properties=version_5, longest_payload=1000)
    fed = [splitter.feed(piece) for piece in pieces(stream, step)]
    assert [m[:3] for group, _ in fed for m in group.messages] == [
        ("größe", b"x" * (KEPT_START if size == 300_000 else size), size) for size in sizes
    ]
    assert b"".join(group.acks for group, _ in fed) == acks
    assert [packet for _, others in fed for packet in others] == [PINGRESP] * len(sizes)


@repeatable
@given(sizes, steps)
def test_frames_are_the_same_however_the_stream_is_cut(sizes, step):
    def frame(opcode, content):
        return bytes(_WebsocketWrapper._create_frame(None, opcode, bytearray(content), 0))

    stream = b"".join(frame(2, b"x" * size) + frame(9, b"hi") for size in sizes) + frame(8, b"")
    unframer = Unframer()
    fed = [unframer.feed(piece) for piece in pieces(stream, step)]
    assert b"".join(content for content, _ in fed) == b"x" * sum(sizes)
    assert [ping for _, pings in fed for ping in pings] == [b"hi"] * len(sizes)
    assert unframer.closed


# Mostly bytes that mean something in a header, since random ones never get past it.
HEADER_BYTES = bytes.fromhex("00 00 00 01 02 03 05 30 32 34 36 61 7e 7f 80 82 88 89 d0 ff")
noise = some.lists(some.sampled_from(HEADER_BYTES), max_size=40).map(bytes)


@settings(repeatable, max_examples=300)
@given(noise, some.booleans())
def test_noise_is_malformed_or_the_same_packets_however_it_is_cut(stream, version_5):
    def outcome(step):
        splitter = Splitter(has_properties=version_5, longest_payload=1000)
        with suppress(Malformed):
            fed = [splitter.feed(piece) for piece in pieces(stream, step)]
            messages = [each for group, _ in fed for each in group.messages]
            acks = b"".join(group.acks for group, _ in fed)
            assert len(acks) == 4 * sum(bool(each.packet_id) for each in messages)
            return messages, acks, [packet for _, others in fed for packet in others]

    assert outcome(1) == outcome(3) == outcome(100)


@settings(repeatable, max_examples=300)
@given(noise)
def test_noise_is_malformed_or_the_same_frames_however_it_is_cut(stream):
    def outcome(step):
        unframer = Unframer()
        with suppress(Malformed):
            fed = [unframer.feed(piece) for piece in pieces(stream, step)]
            return b"".join(each for each, _ in fed), [p for _, pings in fed for p in pings]

    assert outcome(1) == outcome(3) == outcome(100)


publishes = some.builds(
    Publish, some.text(), noise | some.just(b"\n"), some.integers(0, 2**28), some.booleans(), steps
)


@repeatable
@given(some.lists(publishes, min_size=1), some.integers(1, 5), some.integers(0, 1000))
def test_the_spool_gives_back_what_it_got_and_notices_a_changed_byte(messages, most, at):
    entries = [pack(1, 1000, part) for part in cut(messages, most, 30)]
    assert [m[:4] for entry in entries for m in unpack(entry)] == [m[:4] for m in messages]
    assert all(entry.is_intact and entry.messages <= most for entry in entries)
    damaged = bytearray(entries[0].data)
    damaged[at % len(damaged)] ^= 1
    assert not entries[0]._replace(data=bytes(damaged)).is_intact


def test_only_a_recent_bad_message_makes_a_redelivery_a_repeat():
    def message(minute, packet_id, payload=b"bad"):
        return Message(
            "topic", payload, 3, False, (1 + minute) * 60 * 10**6, "", packet_id=packet_id
        )

    rejected = Rejected()
    assert not any(rejected.is_repeat(message(minute, 7)) for minute in (0, 1))
    assert not rejected.is_repeat(message(2, -8))
    assert rejected.is_repeat(message(9000, -7))
    rejected.advance_to(message(9001, 9))
    assert not rejected.is_repeat(message(9002, -7))
    assert not rejected.is_repeat(message(9003, -7, b"odd"))


def test_filters_match_overlap_and_cover_as_their_topics_do():
    def joined(levels, longest):
        return ["/".join(p) for n in range(1, longest + 1) for p in product(levels, repeat=n)]

    names = joined(["a", "b", "$s"], 3)
    filters = ["#", *(f + end for f in joined(["a", "$s", "+"], 2) for end in ("", "/#"))]
    matched = {f: {name for name in names if topic_matches_sub(f, name)} for f in filters}
    for one, other in product(filters, repeat=2):
        both = matched[one] | matched[other]
        assert set(filter(topics.matcher([one, other]), names)) == both
        assert topics.overlap(one, other) == bool(matched[one] & matched[other])
        assert set().union(*(matched[f] for f in topics.widest([one, other]))) == both
