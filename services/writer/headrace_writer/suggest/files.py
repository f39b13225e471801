"""Samples local files, which are cut into payloads as `parse` cuts them."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import BinaryIO

import click

from headrace.suggest import say
from headrace_writer.commands.parse import json_payloads
from headrace_writer.messages import Message, now
from headrace_writer.sparkplug.addresses import address_of
from headrace_writer.suggest.sample import NO_TOPIC, Sample
from headrace_writer.suggest.shapes import BINARY, JSON, Encoding, reader_of, shape_of

MOST_BYTES = 32 * 2**20  # of a file
LOOKED_AT = 16 * 2**10
# As `mosquitto_sub -v` prints a message. A topic may hold spaces, which shows only before JSON.
_CAPTURED = re.compile(
    rb"""([^\s{\["][^{\["\t]*?)[ ]([{\[].*[\]}]\s*) | ([^\s{\["]\S*)[ ](.*)""", re.VERBOSE
)


def read_files(files: Sequence[tuple[BinaryIO, str | None]], largest: int) -> Sample:
    """Each file comes with its topic, if that is known."""
    sample, arrivals = Sample(largest), count(now())
    for file, topic in files:
        content = file.read(MOST_BYTES)
        if file.read(1):
            say(f"{file.name}: only its first {MOST_BYTES >> 20} MiB are read")
            content = _whole_lines(content)
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise click.FileError(file.name, "it is UTF-16; save it as UTF-8")
        for its_topic, payload in _messages(content, topic, largest):
            sample.add(Message(its_topic, payload, len(payload), False, next(arrivals), ""))
    return sample


def _messages(content: bytes, topic: str | None, largest: int) -> Iterator[tuple[str, bytes]]:
    if topic and address_of(topic):
        return iter([(topic, content)])
    if not topic and _is_capture(content):
        return _captured(content)
    return ((topic or NO_TOPIC, each) for each in _payloads(content, largest))


def _payloads(content: bytes, largest: int) -> Iterable[bytes]:
    encoding = _encoding_of(content)
    if encoding.format == "csv" and not encoding.is_gzip:
        return [content if len(content) <= largest else _whole_lines(content[:largest])]
    if encoding.is_gzip or encoding == BINARY or encoding.format in ("cbor", "msgpack"):
        return [content]
    if encoding.format == "influx":
        return (each for _, each in reader_of(encoding).payloads(content))
    return (each for _, each in json_payloads(io.BytesIO(content), max(largest, len(content))))


def _encoding_of(content: bytes) -> Encoding:
    if content.lstrip().startswith((b"{", b"[", codecs.BOM_UTF8 + b"{", codecs.BOM_UTF8 + b"[")):
        return JSON
    start = _whole_lines(content[:LOOKED_AT]) if len(content) > LOOKED_AT else content
    found = shape_of(Message("", start, len(start), False, now(), ""), MOST_BYTES).encoding
    return found if start.strip() else JSON


def _whole_lines(start: bytes) -> bytes:
    return start[: start.rfind(b"\n") + 1 or None]


def _is_capture(content: bytes) -> bool:
    """Words on a line prove nothing, so most lines must start with levels or end in JSON."""
    lines = content[:LOOKED_AT].splitlines()
    found = (_CAPTURED.fullmatch(each.removeprefix(codecs.BOM_UTF8)) for each in lines)
    likely = sum(
        bool(each and (each[1] or re.match(rb"[^,;=]*[A-Za-z].*/|/", each[3]))) for each in found
    )
    return 2 * likely > len(lines) and _encoding_of(content) == JSON


def _captured(content: bytes) -> Iterator[tuple[str, bytes]]:
    """A line that is no message goes on with the payload before it."""
    topic, lines = "", list[bytes]()
    for line in content.removeprefix(codecs.BOM_UTF8).splitlines():
        if not (found := _CAPTURED.fullmatch(line)):
            lines.append(line)
            continue
        if topic:
            yield topic, b"\n".join(lines).rstrip()
        topic, payload = (found[1] or found[3]).decode(errors="replace"), found[2] or found[4]
        lines = [b"" if payload == b"(null)" else payload]
    if topic:
        yield topic, b"\n".join(lines).rstrip()
