"""A payload's bytes to its fields."""

import zlib
from typing import Any, NamedTuple, Protocol

from google.protobuf.message import DecodeError

from headrace.errors import SetAside
from headrace_writer.compression import gunzip
from headrace_writer.messages import Message, Publish
from headrace_writer.sparkplug.schema import Outline, Payload, Unopened
from headrace_writer.sparkplug.values import check_count

MOST_METRICS = 49_999  # a birth's own row makes it the 50,000 parts that any message may have
_DEEPEST = 50  # templates in templates, beyond which protobuf refuses the payload itself
BD_SEQ = b"bdSeq"
# Eclipse Tahu and what is built on it can put a whole payload, compressed, in the body of another.
_COMPRESSED = b"SPBV1.0_COMPRESSED"
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS


class Opened(NamedTuple):
    data: bytes
    outline: Any

    @property
    def has_plain_metrics(self) -> bool:
        """Whether none is null, or has anything for the tags."""
        merged = self.outline.metrics
        if merged.HasField("properties") or merged.HasField("metadata"):
            return False
        flags = merged.is_historical, merged.is_transient, merged.is_null
        return not any(True in each for each in flags)

    def whole(self) -> Any:
        """Raises `SetAside`."""
        if len(self.data) > 2 * MOST_METRICS:
            _count_metrics(self.data)
        payload = _parse(Payload, self.data)
        if not payload.metrics and payload.body:
            raise SetAside("not_sparkplug", "the payload has a body of its own, and no metrics")
        return payload


class Limits(Protocol):
    @property
    def max_payload(self) -> int: ...

    @property
    def compression(self) -> str: ...


def open_message(settings: Limits, message: Publish | Message) -> Opened:
    """As the decoder will. Raises `SetAside`."""
    data, largest = message.payload, settings.max_payload
    if message.size > min(largest, len(data)):
        raise SetAside("too_large", "the payload is over MAX_PAYLOAD")
    return open_payload(gunzip(data, largest) if settings.compression == "gzip" else data, largest)


def open_payload(data: bytes, largest: int) -> Opened:
    """Raises `SetAside`. It takes no time for each metric."""
    outline = _parse(Outline, data)
    if outline.uuid == _COMPRESSED:
        data = _inflate(_parse(Payload, data).body, largest)
        outline = _parse(Outline, data)
    # Protobuf passes over unknown fields, so many a short text parses as an empty payload.
    if not (outline.HasField("metrics") or outline.HasField("seq") or outline.timestamp):
        raise SetAside("not_sparkplug", "the payload has no metrics, no seq and no timestamp")
    return Opened(data, outline)


def bd_seq_of(payload: Any) -> int | None:
    """The number of the node's MQTT session, which its birth and its death share."""
    for metric in payload.metrics:
        if metric.name == BD_SEQ and metric.WhichOneof("value") in ("long_value", "int_value"):
            return int(metric.long_value or metric.int_value)
    return None


def _count_metrics(data: bytes) -> None:
    """An empty metric has two bytes, and takes a hundred once it is built."""
    members = 0
    for depth in range(_DEEPEST):
        metrics = _parse(Unopened, data).metrics
        members += len(metrics) if depth else 0
        if not depth and len(metrics) > MOST_METRICS:
            raise SetAside("too_large", f"it has {len(metrics):,} metrics, over {MOST_METRICS:,}")
        check_count(members)
        if not (data := b"".join(_parse(Unopened, b"".join(metrics)).templates)):
            return


def _parse(kind: Any, data: bytes) -> Any:
    try:
        return kind.FromString(data)
    except DecodeError:
        detail = "the payload is not Sparkplug B: it is cut short, too deep, or of another format"
        raise SetAside("not_sparkplug", detail) from None


def _inflate(body: bytes, largest: int) -> bytes:
    inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
    try:
        data = inflater.decompress(body, largest + 1)
    except zlib.error:
        data = b""
    if len(data) > largest:
        raise SetAside("too_large", f"the body expands past MAX_PAYLOAD, {largest:,} bytes")
    if not inflater.eof:
        raise SetAside("not_sparkplug", "the compressed body is damaged or cut short")
    return data
