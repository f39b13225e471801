"""Sparkplug payloads, written byte by byte, so that they share no schema with the writer."""

import struct

INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, FLOAT, DOUBLE = range(1, 11)
BOOLEAN, STRING, DATETIME, TEXT, UUID, DATASET, BYTES, FILE, TEMPLATE = range(11, 20)
PROPERTY_SET, PROPERTY_SETS, INT8_ARRAY, INT16_ARRAY = range(20, 24)
UINT64_ARRAY, FLOAT_ARRAY, DOUBLE_ARRAY, BOOLEAN_ARRAY, STRING_ARRAY, TIME_ARRAY = range(29, 35)

_VALUES = ("int", "long", "float", "double", "bool", "string")


def _varint(number):
    data = bytearray()
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])


def field(number, value, kind=None):
    if value is None:
        return b""
    if kind == "float":
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    if kind == "double":
        return _varint(number << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _each(number, values):
    return b"".join(field(number, each) for each in values)


def _value(first, given, *more):
    kinds = (*_VALUES, *more)
    return b"".join(field(first + kinds.index(kind), given[kind], kind) for kind in given)


def payload(*metrics, seq=None, at=None, uuid=None, body=None):
    return field(1, at) + _each(2, metrics) + field(3, seq) + field(4, uuid) + field(5, body)


def metric(name=None, alias=None, datatype=None, *, at=None, **given):
    """`given` has the value under its field's name, such as `int=5`, and any options."""
    options = ("historical", "transient", "null", "metadata", "properties")
    fields = (name, alias, at, datatype, *(given.pop(each, None) for each in options))
    head = b"".join(field(number, each) for number, each in enumerate(fields, 1))
    return head + _value(10, given, "bytes", "dataset", "template", "extension")


def prop(datatype=None, null=None, **given):
    return field(1, datatype) + field(2, null) + _value(3, given, "set", "sets")


def properties(**named):
    return _each(1, named) + _each(2, named.values())


def dataset(columns, *rows):
    """`columns` has each one's datatype, and a row is a list of values such as `{"int": 5}`."""
    lines = [_each(1, [_value(1, each) for each in row]) for row in rows]
    return field(1, len(columns)) + _each(2, columns) + _each(3, columns.values()) + _each(4, lines)


def parameter(name, datatype=None, **given):
    return field(1, name) + field(2, datatype) + _value(3, given)


def template(*members, parameters=(), definition=False):
    kind = None if definition else "Kind"
    return _each(2, members) + _each(3, parameters) + field(4, kind) + field(5, definition)


class Edge:
    """A node's messages, as topic and payload. Each is a millisecond after the last."""

    def __init__(self, group="g", node="n", at=1_750_000_000_000):
        self.group, self.node, self.at, self.seq = group, node, at, -1

    def topic(self, kind, device=""):
        return f"spBv1.0/{self.group}/{kind}/{self.node}/{device}".removesuffix("/")

    def birth(self, *metrics, device="", bd_seq=0):
        if not device:
            self.seq, metrics = -1, (*metrics, metric("bdSeq", None, INT64, long=bd_seq))
        return self._next("BIRTH", device, metrics)

    def data(self, *metrics, device=""):
        return self._next("DATA", device, metrics)

    def device_death(self, device):
        return self._next("DEATH", device, ())

    def will(self, bd_seq=0):
        return self.topic("NDEATH"), payload(metric("bdSeq", None, INT64, long=bd_seq), at=self.at)

    def _next(self, what, device, metrics):
        self.seq, self.at = (self.seq + 1) % 256, self.at + 1
        kind = ("D" if device else "N") + what
        return self.topic(kind, device), payload(*metrics, seq=self.seq, at=self.at)
