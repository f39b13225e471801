"""What a birth declares: the name behind each alias, and the datatypes that values don't show.

It is kept as sorted lines of `[parent, alias or name, name, datatype]` in JSON, and searched as
that. A plant has a million metrics, which as objects would take five times the memory.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from headrace.errors import SetAside
from headrace_writer.sparkplug import values
from headrace_writer.standings import Birth

MOST_BYTES = 16 * 2**20
LONGEST_PATH = 2000  # bytes of a metric's name, with those of the templates that it is in
PARAMETERS = "Parameters"  # a template's parameters stand in this folder, beside its members
QUALITY = b"Quality"  # a property whose datatype the specification fixes


class Declared(NamedTuple):
    name: str
    datatype: int


def birth_of(sender: str, payload: Any) -> Birth:
    """Raises `SetAside` if it declares too much."""
    lines: dict[str, str | None] = {}
    size = 0
    for parent, key, (name, datatype) in _declarations("", payload.metrics):
        start = _start(parent, key)
        line = f"{start}{json.dumps(name) if name != key else 'null'},{datatype}]\n"
        # An alias that is given twice proves neither name.
        lines[start] = line if lines.get(start, line) == line else None
        if (size := size + len(line)) > MOST_BYTES:
            raise SetAside("too_large", f"the birth's names take over {MOST_BYTES:,} bytes")
    return _named(sender, "".join(sorted(filter(None, lines.values()))))


def agreed(sender: str, before: str, after: str) -> Birth:
    """What two births both declare."""
    both = set(before.splitlines(keepends=True)).intersection(after.splitlines(keepends=True))
    return _named(sender, "".join(sorted(both)))


def find(birth: Birth, parent: str, key: int | str) -> Declared | None:
    """`parent` is the path of the template that a member is in, with its last `/`."""
    start, lines = _start(parent, key), birth.declarations
    low, high = 0, len(lines)
    while low < high:
        begin = lines.rfind("\n", 0, (low + high) // 2) + 1
        end = lines.index("\n", begin) + 1
        line = lines[begin:end]
        if line.startswith(start):
            _, _, name, datatype = orjson.loads(line)
            return Declared(name or str(key), datatype)
        low, high = (end, high) if line < start else (low, begin)
    return None


def is_too_long(parent: str, name: bytes) -> bool:
    return len(parent.encode()) + len(name) > LONGEST_PATH


def is_definition(metric: Any) -> bool:
    """Of a template: a type, whose members measure nothing."""
    return bool(metric.HasField("template_value") and metric.template_value.is_definition)


def properties_of(path: str) -> str:
    """The parent under which a metric's properties are declared."""
    return f"{path}\0"


def _named(sender: str, declarations: str) -> Birth:
    digest = sha256(f"{sender}\0{declarations}".encode()).hexdigest()
    return Birth(digest[:32], declarations)


def _start(parent: str, key: int | str) -> str:
    return f"[{json.dumps(parent)},{key if type(key) is int else json.dumps(key)},"


def _declarations(parent: str, metrics: Any) -> Iterator[tuple[str, int | str, Declared]]:
    for metric in metrics:
        if not metric.name or is_too_long(parent, metric.name) or is_definition(metric):
            continue
        with suppress(SetAside):  # a name that is not text is rejected with its metric
            declared = Declared(values.text(metric.name), metric.datatype)
            if metric.HasField("alias"):
                yield parent, metric.alias, declared
            if declared.datatype in values.HIDDEN:
                yield parent, declared.name, declared
            if metric.HasField("properties"):
                pairs = zip(metric.properties.keys, metric.properties.values, strict=False)
                others = ((key, each) for key, each in pairs if key != QUALITY)
                yield from _hidden(properties_of(parent + declared.name), others)
            if metric.HasField("template_value"):
                template, path = metric.template_value, f"{parent}{declared.name}/"
                yield from _declarations(path, template.metrics)
                parameters = ((each.name, each) for each in template.parameters)
                yield from _hidden(f"{path}{PARAMETERS}/", parameters)


def _hidden(parent: str, named: Iterator[tuple[bytes, Any]]) -> Iterator[tuple[str, str, Declared]]:
    for name, holder in named:
        if holder.datatype in values.HIDDEN and len(name) <= LONGEST_PATH:
            declared = Declared(values.text(name), holder.datatype)
            yield parent, declared.name, declared
