"""One value, read by its datatype. A function here raises `SetAside` for one that does not fit."""

import base64
import struct
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from headrace.errors import SetAside

Value = int | float | bool | str | None
Convert = Callable[[Any], Any]

UNPROVED = "unknown_alias"  # the reason for whatever needs a birth, and has none that is proved
MOST_VALUES = 100_000

_WHOLE = ("Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64")
_NAMES = (
    *("Unknown", *_WHOLE, "Float", "Double", "Boolean", "String", "DateTime", "Text", "UUID"),
    *("DataSet", "Bytes", "File", "Template", "PropertySet", "PropertySetList"),
    *(f"{each}Array" for each in (*_WHOLE, "Float", "Double", "Boolean", "String", "DateTime")),
)
DATATYPES = {name: number for number, name in enumerate(_NAMES)}

_WHOLE_FIELDS = ("int_value", "long_value")  # encoders differ, on UInt32 above all
SINGLE_FIELDS = (*_WHOLE_FIELDS, "float_value", "double_value", "boolean_value", "string_value")
_EPOCH = datetime.fromtimestamp(0, UTC)


def text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise SetAside("not_text", "a text is not UTF-8") from None


def _signed(bits: int, field_bits: int, value: int) -> int:
    """A negative number comes as a two's complement, of its own width or of its field's."""
    half = 1 << bits - 1
    if value < half:
        return value
    for width in (bits, field_bits):
        if -half <= (negative := value - (1 << width)) < 0:
            return negative
    raise SetAside("bad_value", f"{value} does not fit an Int{bits}")


def _unsigned(bits: int, value: int) -> int:
    if value >> bits:
        raise SetAside("bad_value", f"{value} does not fit a UInt{bits}")
    return value


def _of_any_sign(widths: Sequence[int], value: int) -> int:
    """With no datatype, only a number that every datatype reads alike is certain."""
    if value.bit_length() in widths:
        raise SetAside(UNPROVED, f"{value} has no datatype, and may stand for a negative number")
    return value


def _time(milliseconds: int) -> str:
    try:
        moment = _EPOCH + timedelta(milliseconds=_signed(64, 64, milliseconds))
    except OverflowError:
        raise SetAside("bad_value", f"{milliseconds} is too far from 1970 for a DateTime") from None
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def check_count(count: int) -> int:
    if count > MOST_VALUES:
        raise SetAside("too_large", f"it has over {MOST_VALUES:,} values")
    return count


def _numbers(code: str, data: bytes) -> list[Any]:
    count, rest = divmod(len(data), size := struct.calcsize(f"<{code}"))
    if rest:
        raise SetAside("bad_value", f"{len(data):,} bytes are no array of {size}-byte values")
    return list(struct.unpack(f"<{check_count(count)}{code}", data))


def _booleans(data: bytes) -> list[bool]:
    """A count, and then the bits from the highest of each byte down."""
    count, bits = int.from_bytes(data[:4], "little"), data[4:]
    if len(data) < 4 or not 0 <= len(bits) * 8 - count <= 8:
        raise SetAside("bad_value", f"{len(data):,} bytes are no array of {count:,} booleans")
    return [bool(bits[at >> 3] & 0x80 >> (at & 7)) for at in range(check_count(count))]


def _texts(data: bytes) -> list[str]:
    check_count(data.count(0))
    *texts, rest = text(data).split("\0")
    if rest:
        raise SetAside("bad_value", "the last text of the array has no NUL at its end")
    return texts


def _times(data: bytes) -> list[str]:
    return list(map(_time, _numbers("Q", data)))


def _as_it_is(value: Any) -> Any:
    return value


def _converters() -> dict[tuple[int, str], Convert]:
    floats = {"float_value": float, "double_value": float}
    texts, binary = {"string_value": text}, {"bytes_value": _base64}
    nested = {
        "DataSet": {"dataset_value": _as_it_is},
        "Template": {"template_value": _as_it_is},
        "PropertySet": {"set_value": _as_it_is},
        "PropertySetList": {"sets_value": _as_it_is},
    }
    by_name: dict[str, dict[str, Any]] = {
        "Float": floats,
        "Double": floats,
        "Boolean": {"boolean_value": bool},
        "String": texts,
        "Text": texts,
        "UUID": texts,
        "Bytes": binary,
        "File": binary,
        **nested,
        "DateTime": {"long_value": _time},
        "BooleanArray": {"bytes_value": _booleans},
        "StringArray": {"bytes_value": _texts},
        "DateTimeArray": {"bytes_value": _times},
        "Unknown": {
            "int_value": partial(_of_any_sign, (8, 16, 32)),
            "long_value": partial(_of_any_sign, (64,)),
            "boolean_value": bool,
            **floats,
            **texts,
            **{field: _as_it_is for fields in nested.values() for field in fields},
        },
    }
    for bits in (8, 16, 32, 64):
        by_name[f"Int{bits}"] = {
            "int_value": partial(_signed, min(bits, 32), 32),
            "long_value": partial(_signed, bits, 64),
        }
        by_name[f"UInt{bits}"] = dict.fromkeys(_WHOLE_FIELDS, partial(_unsigned, bits))
    for name, code in zip((*_WHOLE, "Float", "Double"), "bhiqBHIQfd", strict=True):
        by_name[f"{name}Array"] = {"bytes_value": partial(_numbers, code)}
    return {
        (DATATYPES[name], field): convert
        for name, fields in by_name.items()
        for field, convert in fields.items()
    }


_CONVERTERS = _converters()
# The datatypes that a value's field does not show. Of the others, a name needs no birth.
HIDDEN = frozenset(t for t, field in _CONVERTERS if t and field in (*_WHOLE_FIELDS, "bytes_value"))


def fits(datatype: int, field: str) -> bool:
    return (datatype, field) in _CONVERTERS


def converter(datatype: int, field: str) -> Convert:
    """From the content of `field` to a value, to an array's list, or to a nested message."""
    if convert := _CONVERTERS.get((datatype, field)):
        return convert
    if field == "bytes_value" and not datatype:
        raise SetAside(UNPROVED, "its bytes have no datatype, and may stand for an array")
    raise SetAside("bad_value", f"{field} does not fit the datatype {name_of(datatype)}")


def name_of(datatype: int) -> str:
    return _NAMES[datatype] if datatype < len(_NAMES) else str(datatype)


def read(holder: Any, datatype: int) -> Any:
    """The value of a property, a parameter or a data set's element."""
    field = holder.WhichOneof("value")
    return converter(datatype, field)(getattr(holder, field)) if field else None
