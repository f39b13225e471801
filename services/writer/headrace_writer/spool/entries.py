"""An entry holds many messages in one row of the spool, so the cost is by group."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, count, pairwise, repeat
from typing import NamedTuple

import orjson
from zlib_ng.zlib_ng import crc32  # as zlib's, and six times as fast

from headrace_writer.messages import Message, Publish, new_message
from headrace_writer.standings import Standing

ROW_OVERHEAD = 32


class Entry(NamedTuple):
    id: int
    received: int  # of its first message; each next one counts as a microsecond later
    messages: int
    checksum: int
    data: bytes  # a line of JSON that describes the messages, their payloads, and any standings

    @property
    def size(self) -> int:
        return len(self.data) + ROW_OVERHEAD

    @property
    def is_intact(self) -> bool:
        return type(self.data) is bytes and self.checksum == _checksum(self.received, self.data)


def pack(
    number: int, received: int, messages: Sequence[Publish], standings: Sequence[Standing] = ()
) -> Entry:
    topics, payloads, sizes, retained, packet_ids = zip(*messages, strict=True)
    header = [secrets.token_hex(8), topics, list(map(len, payloads)), sizes, retained, packet_ids]
    noted = [(birth and birth.id, remark) for birth, remark in standings]
    data = b"".join([orjson.dumps(header), b"\n", *payloads, orjson.dumps(noted) if noted else b""])
    return Entry(number, received, len(messages), _checksum(received, data), data)


def unpack(entry: Entry, standings: Iterable[Standing] = ()) -> Iterator[Message]:
    data = entry.data
    header_end = data.index(b"\n")
    token, topics, lengths, sizes, retained, packet_ids = orjson.loads(data[:header_end])
    payloads = [data[a:b] for a, b in pairwise(accumulate(lengths, initial=header_end + 1))]
    whole = count(entry.received), repeat(token), repeat(None), repeat(None)
    last = packet_ids, chain(standings, repeat(None))
    return map(new_message, zip(topics, payloads, sizes, retained, *whole, *last, strict=False))


def noted_standings(entry: Entry) -> list[tuple[str | None, str]]:
    """A birth's id and a remark for each message. None if it was not spooled as Sparkplug."""
    header_end = entry.data.index(b"\n")
    lengths = orjson.loads(entry.data[:header_end])[2]
    return list(orjson.loads(entry.data[header_end + 1 + sum(lengths) :] or b"[]"))


def cut(messages: Sequence[Publish], most: int, largest: int) -> Iterator[Sequence[Publish]]:
    """Parts that end at `most` messages, or with the payload that reaches `largest` bytes."""
    start = size = 0
    for end, message in enumerate(messages, 1):
        size += len(message.payload)
        if size >= largest or end - start == most:
            yield messages[start:end]
            start, size = end, 0
    if start < len(messages):
        yield messages[start:]


def _checksum(received: int, data: bytes) -> int:
    return crc32(data, crc32(str(received).encode()))  # SQLite checks no content itself
