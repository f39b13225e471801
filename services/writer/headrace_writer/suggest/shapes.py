"""A payload's format and the paths of its values. The real readers judge each guess. No I/O."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from headrace.csv.punctuation import USUAL_DELIMITERS, Punctuation
from headrace.documents.paths import escaped
from headrace.errors import SetAside
from headrace_writer import compression
from headrace_writer.decode import payloads
from headrace_writer.decode.decoded import UNREADABLE
from headrace_writer.decode.format import Format
from headrace_writer.decode.formats import open_format
from headrace_writer.decode.formats.line_protocol import PRECISIONS, Scanner
from headrace_writer.messages import Message
from headrace_writer.settings import FORMATS_THAT_NEST, MappingSettings

MOST_PATHS = 100  # a wider payload is better served by a row for each value
LONGEST_PATHS = 5000  # characters, of them all
DEEPEST = 4
LOOKED_AT = 20  # elements of a list, and lines of a text
_SENML_LABELS = {"bn", "bt", "bu", "bv", "bs", "bver", "n", "u", "v", "vs", "vb", "vd", "s", "t"}
_NUMBER_OR_TIME = re.compile(r"[-+]?[0-9][-+0-9.,:/ TZeE]*")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]+")
# As from firmware that writes the ° of 21°C in Latin-1: printable, and with few bytes past ASCII.
_LATIN_TEXT = re.compile(rb"(?:[ -~\t\r\n]++[\xa0-\xff]{0,2}+)++")
_SCANNERS = {each: Scanner(each) for each in PRECISIONS}


class Encoding(NamedTuple):
    """What a route must be told to read a payload."""

    format: str = "json"
    is_gzip: bool = False
    precision: str = "ns"
    delimiter: str = ""  # of CSV that has no header
    width: int = 0  # its number of fields
    obstacle: str = ""  # why no route can read it

    @property
    def settings(self) -> dict[str, str]:
        """By a route's keys, and without the defaults."""
        given = {
            "format": self.format * (self.format != "json"),
            "compression": "gzip" * self.is_gzip,
            "influx_precision": self.precision * (self.precision != "ns"),
            "csv_delimiter": self.delimiter.replace("\t", "tab"),
            "csv_header": ",".join(f"field{n + 1}" for n in range(self.width)),
        }
        return {key: value for key, value in given.items() if value}


JSON = Encoding()
BINARY = Encoding(obstacle="binary data that is neither CBOR nor MessagePack")
BROKEN = Encoding(obstacle="broken JSON, or text that is not UTF-8")
TOO_LARGE = Encoding(obstacle="payloads over MAX_PAYLOAD")


class Shape(NamedTuple):
    encoding: Encoding
    paths: frozenset[str] = frozenset()  # none for a payload whose values suit no columns


@cache
def reader_of(encoding: Encoding) -> Format:
    return open_format(MappingSettings.model_validate({"columns": "readings"} | encoding.settings))


def shape_of(message: Message, largest: int) -> Shape:
    """`largest` is MAX_PAYLOAD."""
    if message.size > largest:
        return Shape(TOO_LARGE)
    if not message.payload.startswith(compression.MAGIC):
        return _shape(message)
    try:
        encoding, paths = _shape(unpacked(message, largest))
    except SetAside as fault:
        return Shape(TOO_LARGE if fault.reason == "too_large" else BINARY)
    return Shape(encoding if encoding.obstacle else encoding._replace(is_gzip=True), paths)


def unpacked(message: Message, largest: int) -> Message:
    return message._replace(payload=compression.gunzip(message.payload, largest))


def _shape(message: Message) -> Shape:
    with suppress(*UNREADABLE):
        content = reader_of(JSON).read(message)
        is_senml = _has_senml_labels(content) and _reads(Encoding("senml"), message)
        return Shape(Encoding("senml")) if is_senml else Shape(JSON, paths_of(content))
    with suppress(SetAside):
        if payloads.is_prose(message):
            return _of_text(payloads.as_text(message), message)
        if message.payload.lstrip().startswith((b"{", b"[", b'"')):
            return Shape(BROKEN)
    return _of_binary(message)


def _has_senml_labels(content: Any) -> bool:
    if type(content) is not list or set(map(type, content[:LOOKED_AT])) != {dict}:
        return False
    labels = {label for record in content[:LOOKED_AT] for label in record}
    return len(labels & _SENML_LABELS) > 2 * len(labels - _SENML_LABELS)


def _reads(encoding: Encoding, message: Message) -> list[Any]:
    """The documents of a format that has parts, or none unless it reads most of them."""
    try:
        parts = reader_of(encoding).read(message).documents
    except UNREADABLE:
        return []
    good = [each for each in parts if not isinstance(each, SetAside)]
    return good if 2 * len(good) >= len(parts) else []


def _of_text(text: str, message: Message) -> Shape:
    if "=" in text and (precision := _influx_precision(text)):
        return Shape(Encoding("influx", precision=precision))
    for encoding in _csv_encodings(text.strip()):
        if records := _reads(encoding, message):
            return Shape(encoding, paths_of(records))
    return Shape(JSON)


def _influx_precision(text: str) -> str | None:
    """A remark such as `error code=5` is a point too, so one with nothing more doesn't count."""
    counts = {}
    for precision, scanner in _SCANNERS.items():
        found = [each for each, _, _ in islice(scanner.scan(text), LOOKED_AT)]
        points = [each for each in found if not isinstance(each, SetAside)]
        if any(time or series.tags or len(names) > 1 for series, names, _, time in points):
            counts[precision] = len(points)
            if len(points) == len(found):
                break
    return max(counts, key=counts.__getitem__, default=None)


def _csv_encodings(text: str) -> Iterator[Encoding]:
    """Prose has commas too. So CSV shows itself by a header above a record, or by its numbers."""
    first, *below = text.splitlines()[:2] or [""]
    if _DECIMAL_COMMA.fullmatch(text):
        return
    # A comma may be a decimal mark between the other delimiters.
    for mark in sorted(filter(first.__contains__, USUAL_DELIMITERS), key=",".__eq__):
        with suppress(SetAside):
            cells = Punctuation(mark).cells(first)
            numbers = sum(map(bool, map(_NUMBER_OR_TIME.fullmatch, cells)))
            if 1 < len(cells) <= min(2 * numbers, MOST_PATHS):
                yield Encoding("csv", delimiter=mark, width=len(cells))
            elif below and not numbers and len(Punctuation(mark).cells(below[0])) == len(cells) > 1:
                yield Encoding("csv")


def _of_binary(message: Message) -> Shape:
    """Nearly any few bytes are some value, and a small map of one format is a list of the other."""
    found: dict[Encoding, Any] = {}
    for encoding in (Encoding(each) for each in FORMATS_THAT_NEST if each != "json"):
        with suppress(*UNREADABLE):
            if type(content := reader_of(encoding).read(message)) in (dict, list) and content:
                found[encoding] = content
    best = max(found, key=lambda each: type(found[each]) is dict, default=None)
    if best:
        return Shape(best, paths_of(found[best]))
    return Shape(BROKEN if _LATIN_TEXT.fullmatch(message.payload) else BINARY)


def members_of(value: Any) -> list[dict[str, Any]]:
    """The objects in a list, or in an object whose keys are ids, such as `switch:0`."""
    if type(value) is list:
        members = value
    elif type(value) is dict and len(value) > 1 and all(map(_has_digit, value)):
        members = list(value.values())
    else:
        return []
    if set(map(type, members)) != {dict}:
        return []
    return members if type(value) is list or members[0].keys() == members[-1].keys() else []


_has_digit: Callable[[str], object] = re.compile("[0-9]").search


def paths_of(content: Any) -> frozenset[str]:
    """An array of objects gives a row for each, so it has the paths of its elements."""
    records = members_of(content)[:LOOKED_AT] if type(content) is list else [content]
    paths: set[str] = set()
    for record in (each for each in records if type(each) is dict):
        _add_paths(record, "", DEEPEST, paths)
    is_wide = len(paths) > MOST_PATHS or sum(map(len, paths)) > LONGEST_PATHS
    return frozenset(() if is_wide else paths)


def _add_paths(value: Any, path: str, room: int, into: set[str]) -> None:
    if room and (members := members_of(value)):
        for each in members[:LOOKED_AT]:
            _add_paths(each, f"{path}*.", room - 1, into)
    elif room and type(value) is dict:
        for key, each in islice(value.items(), MOST_PATHS + 1):
            step = key if key.isidentifier() else escaped(key)
            if type(each) not in (dict, list):
                into.add(path + step)
            elif len(into) <= MOST_PATHS:
                _add_paths(each, f"{path}{step}.", room - 1, into)
    else:
        into.add(path[:-1])
