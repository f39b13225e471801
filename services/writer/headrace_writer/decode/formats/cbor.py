"""CBOR, by RFC 8949."""

import io
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import cbor2

from headrace.errors import SetAside
from headrace.rows import parse_json
from headrace.rows.epochs import moment_of
from headrace.rows.jsontext import DEEPEST, too_deep
from headrace_writer.decode.format import Format
from headrace_writer.decode.formats.binary import Plain, check_end, no_name
from headrace_writer.messages import Message

LONGEST_NUMBER = 512  # bytes; the time to spell a number grows with the square of its length
# A time, a URI or a day as text, a set, and the marks that only say what follows.
_ONLY_MARKS = (0, 32, 1004, 258, 28, 256, 55799)
_REFERENCES = (25, 29)
_BYTES, _TEXT, _LIST, _MAP, _TAG = range(2, 7)  # major types
_BREAK, _INDEFINITE = 0xFF, 31
_HARMLESS = 4096  # bytes, which hold too few keys for their collisions to take any time


class Tagged:
    """It equals only itself, so that no choice of numbers can make a map's keys collide."""

    __slots__ = ("tag", "value")

    def __init__(self, tag: int, value: Any) -> None:
        self.tag, self.value = tag, value


class EveryTag(dict[int, Callable[[Any, bool], Tagged]]):
    """The library would compile a tagged pattern, parse a tagged mail, and follow references."""

    def __missing__(self, tag: int) -> Callable[[Any, bool], Tagged]:
        return lambda value, _: Tagged(tag, value)


class Cbor(Format):
    def __init__(self) -> None:
        self._plain = Plain(_plainer)

    def read(self, message: Message) -> Any:
        if len(message.payload) > _HARMLESS:
            _refuse_lists_as_keys(message.payload)
        stream = io.BytesIO(message.payload)
        decoder = cbor2.CBORDecoder(
            stream, semantic_decoders=EveryTag(), max_depth=DEEPEST, allow_duplicate_keys=False
        )
        try:
            value = decoder.decode()
        except cbor2.CBORDecodeEOF:
            raise SetAside("not_cbor", "not CBOR: it is cut short") from None
        except cbor2.CBORDecodeError as error:
            fault = SetAside("not_cbor", f"not CBOR: {str(error)[:200]}")
            raise too_deep() if "nesting depth" in str(error) else fault from None
        check_end(message.payload, stream.tell(), "not_cbor", "CBOR")
        return self._plain.of(value)


def _refuse_lists_as_keys(data: bytes) -> None:
    """Lists can be made to have one hash, and the library takes a minute for a map of such keys.

    This reads only the heads of the items, and leaves any other fault to the library.
    """
    at, in_map, left, outer = 0, False, 1, list[tuple[bool, int]]()
    while at < len(data) and (left or outer) and len(outer) <= DEEPEST + 1:
        if not left:
            in_map, left = outer.pop()
            continue
        head, at = data[at], at + 1
        major, size = head >> 5, head & 31
        if major in (_LIST, _MAP) and in_map and not left % 2:
            raise no_name()
        left = 0 if head == _BREAK else left - 1
        is_indefinite = size == _INDEFINITE
        if 24 <= size < 28:
            start, at = at, at + (1 << size - 24)
            size = int.from_bytes(data[start:at])
        if major in (_BYTES, _TEXT) and not is_indefinite:
            at += size
        elif _BYTES <= major <= _TAG:
            outer.append((in_map, left))
            in_map, size = major == _MAP, len(data) if is_indefinite else size
            left = 1 if major == _TAG else size * (2 if in_map else 1)


def _plainer(value: Any) -> Any:
    if type(value) is Tagged:
        return _meaning(value.tag, value.value)
    if type(value) is cbor2.CBORSimpleValue:
        return {"simple": value.value}
    if value is cbor2.undefined:
        return None
    return list(value) if type(value) is tuple else dict(value)  # as they are within a key


def _meaning(tag: int, value: Any) -> Any:
    """A tag that is unknown, or that has another content than it should, stays in sight."""
    if tag in _REFERENCES:
        detail = "it has a shared reference, which could repeat a value without end"
        raise SetAside("bad_value", f"{detail}: turn sharing off in its sender")
    match tag, value:
        case _ if tag in _ONLY_MARKS:
            return value
        case 1, int() | float() if type(value) is not bool and 0 <= value < 10**11:
            return moment_of(round(value * 10**6)).isoformat()
        case 100, int() if abs(value) < 700_000:
            return (date(1970, 1, 1) + timedelta(value)).isoformat()
        case 2 | 3, bytes():
            if len(value) > LONGEST_NUMBER:
                raise SetAside("too_large", f"it has a number of over {LONGEST_NUMBER} bytes")
            return int.from_bytes(value) if tag == 2 else -1 - int.from_bytes(value)
        case 4, [int(exponent), int() | Tagged(tag=2 | 3, value=bytes()) as digits] if (
            abs(exponent) < 1000
        ):
            whole = int(digits) if isinstance(digits, int) else _plainer(digits)
            return parse_json(f"{Decimal(f'{whole}e{exponent:d}'):f}".encode(), exact=True)
        case 37, bytes() if len(value) == 16:
            return str(UUID(bytes=value))
    return {"tag": tag, "value": value}
