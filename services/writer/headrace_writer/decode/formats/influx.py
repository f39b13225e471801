"""`FORMAT=influx`: each point of line protocol is a part, and each of its fields a reading."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from headrace.errors import SetAside
from headrace.rows.epochs import moment_of
from headrace_writer.decode.format import MOST_PARTS, Parts, ReadingsFormat
from headrace_writer.decode.formats.line_protocol import Point, Scanner
from headrace_writer.decode.formats.text import bytes_of, text_of
from headrace_writer.decode.readings import Readings
from headrace_writer.messages import Message


class Influx(ReadingsFormat):
    def __init__(self, precision: str) -> None:
        self._scanner = Scanner(precision)

    def readings(self, message: Message, into: Readings) -> None:
        for part, point in enumerate(self._points(message)):
            if isinstance(point, SetAside):
                into.refuse(part, point)
                continue
            series, names, values, time = point
            count = len(names)
            into.parts += [part] * count
            into.timestamps += [time] * count
            into.sources += [series.measurement] * count
            into.tags += [series.tags_json] * count
            into.metrics += names
            into.values += values

    def read(self, message: Message) -> Parts:
        points = self._points(message)
        return Parts([each if isinstance(each, SetAside) else _document(each) for each in points])

    def alone(self, message: Message, parts: Sequence[int]) -> list[bytes]:
        text = text_of(message.payload)
        spans = [(start, end) for _, start, end in islice(self._scanner.scan(text), max(parts) + 1)]
        return [bytes_of(text[slice(*spans[part])].rstrip("\r\n")) for part in parts]

    def payloads(self, content: bytes) -> Iterator[tuple[int, bytes]]:
        """Each point is one, so that a file may be larger than a payload."""
        text, line, counted = text_of(content), 1, 0
        for _, start, end in self._scanner.scan(text):
            line, counted = line + text.count("\n", counted, start), start
            yield line, bytes_of(text[start:end])

    def _points(self, message: Message) -> list[Point | SetAside]:
        """A payload without one good line is a single reject, however many lines it has."""
        scanned = islice(self._scanner.scan(text_of(message.payload)), MOST_PARTS + 1)
        points = [point for point, _, _ in scanned]
        if points and isinstance(first := points[0], SetAside) and tuple not in map(type, points):
            raise first
        if len(points) > MOST_PARTS:
            raise SetAside("too_large", f"it has more lines than the limit of {MOST_PARTS:,}")
        return points


def _document(point: Point) -> dict[str, Any]:
    series, names, values, time = point
    fields = dict(zip(names, values, strict=True))
    document = {"measurement": series.measurement, "tags": series.tags, "fields": fields}
    if time is not None:
        document["timestamp"] = _spelt(time)
    return document


@lru_cache(256)  # the points of one gathering share their time
def _spelt(time: int) -> str:
    return moment_of(time).isoformat()
