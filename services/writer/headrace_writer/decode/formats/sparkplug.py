"""Sparkplug B: a part for each metric, and one more for a birth or a death.

It decides nothing about births. Each message brings its standing along.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from headrace.errors import SetAside, quote
from headrace.rows.epochs import moment_of
from headrace_writer.decode.format import MOST_READINGS, ReadingsFormat, check_repeated
from headrace_writer.decode.readings import Readings
from headrace_writer.messages import Message
from headrace_writer.settings import MappingSettings
from headrace_writer.sparkplug import addresses, metrics, node, values
from headrace_writer.sparkplug.addresses import Address
from headrace_writer.sparkplug.metrics import Leaf
from headrace_writer.sparkplug.payloads import bd_seq_of, open_payload
from headrace_writer.sparkplug.schema import Payload
from headrace_writer.sparkplug.values import UNPROVED, Convert
from headrace_writer.standings import Birth, Standing

ONLINE = "@online"
_MEANINGS_BYTES, _BYTES_OF_EACH = 16 * 2**20, 300

# A lone value's name, its field, how to read that if it is not ready as it is, and its tags.
Meaning = tuple[str, str, Convert | None, str | None]


class _Source(NamedTuple):
    """What all metrics of a message have in common."""

    address: Address
    standing: Standing
    within: Leaf
    first_row: int


class Sparkplug(ReadingsFormat):
    def __init__(self, settings: MappingSettings) -> None:
        self._largest, self._takes_readings = settings.max_payload, settings.takes_readings
        self._meanings = defaultdict[str, dict[object, Meaning]](dict)  # by birth
        self._meanings_bytes = 0
        self._size = 0  # of the present message's names and tags

    def readings(self, message: Message, into: Readings) -> None:
        address, standing = _address(message.topic), message.standing or Standing()
        if reason := _reason_to_skip(address, standing):
            into.skip(reason)
        elif message.element is not None and message.payload.startswith(b"["):
            for timestamp, *rest in orjson.loads(message.payload):
                into.add(0, timestamp, address.source, *rest)
        else:
            opened = open_payload(message.payload, self._largest)
            payload, self._size = opened.whole(), 0
            within = Leaf(payload.timestamp, "", None, _tags_of_all(address, standing))
            source = _Source(address, standing, within, len(into))
            if address.kind in addresses.DATA:
                self._add_data(payload.metrics, source, into, are_plain=opened.has_plain_metrics)
                return
            for part, metric in enumerate(payload.metrics):
                self._add_any(part, metric, source, into)
            if message.element is None:
                _add_event(payload, source, message.received, into)

    def alone(self, message: Message, parts: Sequence[int]) -> list[bytes]:
        """A replay may have no proof of the birth, so what was read is kept as readings."""
        self.readings(message, found := Readings())
        by_part = defaultdict(list)
        for part, timestamp, _, *rest in zip(*found.columns, strict=True):
            by_part[part].append([timestamp, *rest])
        payload = open_payload(message.payload, self._largest).whole()
        birth = message.standing.birth if message.standing else None

        def of(number: int) -> bytes:
            nth, part = divmod(number, MOST_READINGS)
            if readings := by_part.get(part):
                return orjson.dumps(readings if self._takes_readings else [readings[nth]])
            metric = payload.metrics[part]
            with suppress(SetAside):
                name, metric.datatype = metrics.identify(metric, birth)
                metric.name = name.encode()
            return bytes(Payload(timestamp=payload.timestamp, metrics=[metric]).SerializeToString())

        return list(map(of, parts))

    def _add_data(
        self, all_metrics: Any, source: _Source, into: Readings, *, are_plain: bool
    ) -> None:
        """Most metrics are a lone value like one before. This way takes a fifth of the time."""
        if self._meanings_bytes > _MEANINGS_BYTES:
            self._meanings.clear()
            self._meanings_bytes = 0
        birth, sent = source.standing.birth, source.within.timestamp
        meanings = self._meanings[birth.id if birth else ""]
        self._meanings_bytes += 0 if meanings else _BYTES_OF_EACH
        parts, times, sources, names, found, tags = into.columns
        sender = source.address.source
        for part, metric in enumerate(all_metrics):
            name = metric.name or metric.alias or (0 if metric.HasField("alias") else None)
            if not (birth or type(name) is bytes) and None in into.faults:
                continue  # one more alias with no name
            key: tuple[Any, ...] = name, metric.datatype, metric.WhichOneof("value")
            if not are_plain:
                key += _options(metric)
            try:
                if not (meaning := meanings.get(key) or self._learn(metric, birth, key, meanings)):
                    self._add_any(part, metric, source, into)
                    continue
                name, field, convert, its_tags = meaning
                value = getattr(metric, field)
                found.append(convert(value) if convert else value)
            except SetAside:
                self._add_any(part, metric, source, into)  # which says what is wrong
                continue
            parts.append(part)
            times.append((metric.timestamp or sent) * 1000 or None)
            sources.append(sender)
            names.append(name)
            tags.append(its_tags)

    def _learn(
        self, metric: Any, birth: Birth | None, key: object, meanings: dict[object, Meaning]
    ) -> Meaning | None:
        if (field := metric.WhichOneof("value")) not in values.SINGLE_FIELDS:
            return None
        if metric.is_null or metric.HasField("metadata"):
            return None
        name, datatype = metrics.identify(metric, birth)
        convert = values.converter(datatype, field)
        tags = _spelt(metrics.tags_of(metric, birth, name))
        self._count(size := len(name) + len(tags or ""))
        self._meanings_bytes += _BYTES_OF_EACH + size + metric.ByteSize()
        meanings[key] = name, field, None if convert in (float, bool) else convert, tags
        return meanings[key]

    def _add_any(self, part: int, metric: Any, source: _Source, into: Readings) -> None:
        leaves = metrics.leaves(metric, source.standing.birth, source.within)
        try:
            rows = list(self._rows(leaves, room=MOST_READINGS - len(into) + source.first_row))
            if len(rows) > 1 and len({row[:2] for row in rows}) < len(rows):
                raise SetAside("bad_value", "two of its values have the same path and time")
        except SetAside as fault:
            if fault.reason == "too_large":
                raise
            if fault.reason != UNPROVED:
                into.refuse(part, SetAside(fault.reason, f"{_title(metric, source)}: {fault}"))
            elif None not in into.faults:  # one reject holds them all
                into.refuse(None, _unproved(metric, source, fault))
            return
        for timestamp, *rest in rows:
            into.add(part, timestamp, source.address.source, *rest)

    def _rows(self, leaves: Iterator[Leaf], room: int) -> Iterator[tuple[Any, ...]]:
        last_tags, spelt = None, None
        for count, (milliseconds, path, value, tags) in enumerate(leaves, 1):
            if tags is not last_tags:
                last_tags, spelt = tags, _spelt(tags)
            self._count(len(path) + len(spelt or ""))
            if count > room:
                raise SetAside("too_large", f"it has over {MOST_READINGS:,} values")
            yield milliseconds * 1000 or None, path, value, spelt

    def _count(self, size: int) -> None:
        """A long name that an array repeats would fill the memory before the caller could count."""
        self._size += size
        check_repeated(self._size)


def _options(metric: Any) -> tuple[Any, ...]:
    properties = metric.HasField("properties") and metric.properties.SerializeToString()
    flags = metric.is_historical, metric.is_transient, metric.is_null
    return *flags, metric.HasField("metadata"), properties


def _spelt(tags: metrics.Tags) -> str | None:
    return orjson.dumps(tags).decode() if tags else None


def _address(topic: str) -> Address:
    if address := addresses.address_of(topic):
        return address
    detail = f"the topic is not one of Sparkplug B, such as {addresses.SAMPLE}"
    raise SetAside("not_sparkplug", detail)


def _reason_to_skip(address: Address, standing: Standing) -> str | None:
    if address.kind == addresses.STATE:
        return "state"
    if address.kind in addresses.COMMANDS:
        return "command"
    if standing.remark == node.RETAINED and address.kind in addresses.DEATHS:
        return "retained"
    return "duplicate" if standing.remark == node.REPEAT else None


def _tags_of_all(address: Address, standing: Standing) -> dict[str, Any]:
    """A death's bdSeq would look like its birth's."""
    if address.kind != "NDEATH":
        return {}
    return {"event": address.kind} | ({standing.remark: True} if standing.remark else {})


def _add_event(payload: Any, source: _Source, received: int, into: Readings) -> None:
    kind = source.address.kind
    if source.standing.remark == node.STALE:  # the node is online, in a later session
        return
    tags = {"event": kind} | source.within.tags
    if kind.startswith("N") and (bd_seq := bd_seq_of(payload)) is not None:
        tags["bdSeq"] = bd_seq
    # A birth has the node's clock and a death ours, so their times can be in the wrong order.
    tags["received"] = moment_of(received).isoformat(timespec="microseconds")
    # A node writes its will when it connects, so only the arrival says when it died.
    time = None if kind == "NDEATH" else payload.timestamp * 1000 or None
    reading = source.address.source, ONLINE, kind in addresses.BIRTHS, _spelt(tags)
    into.add(len(payload.metrics), time, *reading)


def _title(metric: Any, source: _Source) -> str:
    with suppress(SetAside):
        return f"metric {quote(metrics.identify(metric, source.standing.birth).name)}"
    return f"alias {metric.alias}" if metric.HasField("alias") else "a metric"


def _unproved(metric: Any, source: _Source, fault: SetAside) -> SetAside:
    birth, remark = source.standing
    why = remark or ("its birth does not declare that" if birth else node.UNBORN)
    return SetAside(
        UNPROVED,
        f"{_title(metric, source)}: {fault}, and {why}. SPARKPLUG_REBIRTH=true asks nodes for a "
        "new birth; `replay` loads this if the births before and after it agree",
    )
