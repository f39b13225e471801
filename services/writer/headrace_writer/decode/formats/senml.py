"""`FORMAT=senml`: a pack of RFC 8428 in JSON. Each record that measures something is a part."""

import math
from decimal import Decimal
from typing import Any, NamedTuple

from headrace.errors import SetAside, quote
from headrace.rows import parse_json
from headrace.rows.epochs import PLAUSIBLE
from headrace.rows.jsontext import json_text
from headrace_writer.decode.format import (
    MOST_PARTS,
    Parts,
    ReadingsFormat,
    Skipped,
    check_count,
    check_repeated,
)
from headrace_writer.decode.readings import Readings
from headrace_writer.messages import Message

Record = dict[str, Any]

NOT_SENML = "not_senml"
VERSION = 10
FIRST_ABSOLUTE = 2**28 * 10**6  # microseconds; a smaller time counts from now
_VALUES = ("v", "vs", "vb", "vd")
_KINDS = {
    **dict.fromkeys(("bn", "bu", "n", "u", "vs", "vd"), ("text", (str,))),
    **dict.fromkeys(("bt", "bv", "bs", "v", "s", "t", "ut"), ("number", (int, float))),
    "vb": ("boolean", (bool,)),
}
_BASES = frozenset(("bn", "bu", "bt", "bv", "bs", "bver"))


class Resolved(NamedTuple):
    record: Record  # with no base fields, and without its time
    time: int  # microseconds since 1970
    is_relative: bool

    @property
    def size(self) -> int:
        """Of the texts that it may have from base fields."""
        return len(self.record["n"]) + len(self.record.get("u", ""))


class Senml(ReadingsFormat):
    def readings(self, message: Message, into: Readings) -> None:
        tags: dict[str | None, str | None] = {None: None}
        for part, each in enumerate(_resolved_pack(message)):
            if isinstance(each, SetAside):
                into.refuse(part, each)
                continue
            record, time, is_relative = each
            if (unit := record.get("u")) not in tags:
                tags[unit] = json_text({"unit": unit})
            if is_relative:
                into.undated(part)
            for label in (*_VALUES, "s"):
                if label in record:
                    name = f"{record['n']}/sum" if label == "s" else record["n"]
                    into.add(part, time, message.topic, name, record[label], tags[unit])

    def read(self, message: Message) -> Parts:
        pack = _resolved_pack(message)
        documents = [
            each if isinstance(each, SetAside) else _document(each, message) for each in pack
        ]
        repeated = sum(each.size for each in pack if isinstance(each, Resolved))
        return Parts(documents, shared=repeated // len(pack))


def _document(resolved: Resolved, message: Message) -> Record | Skipped:
    if resolved.is_relative and message.retained:  # it would be another event at each start
        return Skipped("retained")
    return resolved.record | {"t": resolved.time / 10**6}


def _resolved_pack(message: Message) -> list[Resolved | SetAside]:
    found: list[Resolved | SetAside] = []
    base: Record = {}
    repeated = 0
    for number, record in enumerate(_pack(message.payload), 1):
        try:
            if type(record) is not dict:
                raise _foreign(f"{quote(record)} is not a JSON object")
            if not _takes_bases(record, base):
                continue
            found.append(resolved := _resolved(record, base, message.received))
            repeated += resolved.size
        except SetAside as fault:
            found.append(SetAside(fault.reason, f"record {number}: {fault.detail}"))
        check_repeated(repeated)  # at once, since each name has a copy of the base name
    if not any(isinstance(each, Resolved) for each in found):  # one reject, and not one a record
        raise found[0] if found and isinstance(found[0], SetAside) else _foreign("it has no value")
    return found


def _pack(payload: bytes) -> list[Any]:
    pack = parse_json(payload)
    if type(pack) is not list:
        raise _foreign(f"{quote(pack)} is not an array of records")
    check_count(len(pack), "records", MOST_PARTS)
    version = pack[0].get("bver", VERSION) if pack and type(pack[0]) is dict else VERSION
    if type(version) not in (int, float) or version not in range(1, VERSION + 1):
        raise _foreign(f"its version is {quote(version)}, and RFC 8428 defines up to {VERSION}")
    if any(type(each) is dict and each.get("bver", version) != version for each in pack):
        raise _foreign("its records have different versions")
    return pack


def _takes_bases(record: Record, base: Record) -> bool:
    """Moves a record's base fields to `base`, and says whether it has any others.

    A wrong one stays in force like any other, so that the records which need it are refused.
    """
    for label in [label for label in record if label[:1] == "b"]:
        if label in _BASES:
            base[label] = record.pop(label)
        elif label.endswith("_"):
            base["must be understood"] = label
    return bool(record)


def _resolved(record: Record, base: Record, now: int) -> Resolved:
    if unknown := next((e for e in record if e.endswith("_")), base.get("must be understood")):
        raise _foreign(f"the field {quote(unknown)} must be understood, and is not in RFC 8428")
    for label, value in (*base.items(), *record.items()):
        if label in _KINDS and not _fits(value, _KINDS[label][1]):
            raise SetAside("bad_value", f"{label} is {quote(value)}, not a {_KINDS[label][0]}")
    values = [label for label in _VALUES if label in record]
    if len(values) > 1:
        raise SetAside("bad_value", f"has {' and '.join(values)}, and may have only one value")
    if "bv" in base and ("v" in record or not (values or "s" in record)):
        record["v"] = _sum(base["bv"], record.get("v", 0))
    if "bs" in base:
        record["s"] = _sum(base["bs"], record.get("s", 0))
    if not (values or "v" in record or "s" in record):
        raise SetAside("missing_value", "has none of v, vs, vb, vd and s")
    record["n"] = base.get("bn", "") + record.get("n", "")
    if not record["n"]:
        raise SetAside("missing_value", "has no name in n or bn")
    if "bu" in base:
        record.setdefault("u", base["bu"])
    seconds = _sum(base.get("bt", 0), record.pop("t", 0))
    time = round(Decimal(str(seconds)) * 10**6) if type(seconds) is not int else seconds * 10**6
    if is_relative := time < FIRST_ABSOLUTE:
        time += now
    if time not in PLAUSIBLE:
        problem = f"the time {quote(seconds)} is not between 1980 and 2199 in seconds"
        raise SetAside("bad_timestamp", problem)
    return Resolved(record, time, is_relative)


def _fits(value: object, types: tuple[type, ...]) -> bool:
    """To Python a boolean is a number too."""
    return isinstance(value, types) and (type(value) is not bool or bool in types)


def _sum(base: float, value: float) -> float:
    """As the sender means it: in floats, 0.1 and 0.2 make 0.30000000000000004."""
    if type(base) is type(value) is int or not (base and value):
        total = base + value
    else:
        total = float(Decimal(str(base)) + Decimal(str(value)))
    if abs(total) == math.inf:
        raise SetAside("bad_value", f"{quote(base)} and {quote(value)} are too large to add")
    return total


def _foreign(problem: str) -> SetAside:
    return SetAside(NOT_SENML, f"not SenML: {problem}")
