"""A metric to its values, each with a path. What cannot be read or proved raises `SetAside`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from headrace.errors import SetAside, quote
from headrace_writer.sparkplug import births, values
from headrace_writer.sparkplug.births import PARAMETERS, QUALITY, Declared
from headrace_writer.sparkplug.values import DATATYPES, UNPROVED, Value
from headrace_writer.standings import Birth

DEEPEST = 16  # templates in templates, or property sets in property sets
EMPTY = "[]"

Tags = dict[str, Any]


class Leaf(NamedTuple):
    timestamp: int  # in milliseconds, or 0 for none
    path: str
    value: Value
    tags: Tags


def identify(metric: Any, birth: Birth | None, parent: str = "") -> Declared:
    """Its name and datatype: what it says itself, and otherwise what its birth says."""
    if metric.name:
        if births.is_too_long(parent, metric.name):
            raise SetAside("bad_value", f"its name has over {births.LONGEST_PATH:,} bytes")
        name = values.text(metric.name)
        return Declared(name, metric.datatype or _datatype(birth, parent, name))
    if not metric.HasField("alias"):
        raise SetAside("missing_value", "it has neither a name nor an alias")
    if not birth or not (declared := births.find(birth, parent, metric.alias)):
        raise SetAside(UNPROVED, "it has only an alias")
    # Another kind of value shows that the alias has come to mean something else.
    field = metric.WhichOneof("value")
    if field and declared.datatype and not values.fits(declared.datatype, field):
        born = f"{quote(declared.name)} was born as {values.name_of(declared.datatype)}"
        raise SetAside(UNPROVED, f"it has {field}, and {born}")
    return Declared(declared.name, metric.datatype or declared.datatype)


def leaves(metric: Any, birth: Birth | None, within: Leaf, depth: int = 0) -> Iterator[Leaf]:
    """`within` has the time, the path and the tags that the metric inherits."""
    _check_depth(depth)
    if births.is_definition(metric):
        if depth:
            raise SetAside("bad_value", "a member of it is a template's definition")
        return
    name, datatype = identify(metric, birth, within.path)
    path, timestamp = within.path + name, metric.timestamp or within.timestamp
    tags = within.tags | tags_of(metric, birth, path)
    value = None if metric.is_null else values.read(metric, datatype)
    field = None if value is None else metric.WhichOneof("value")
    if field == "template_value":
        yield from _members(value, birth, Leaf(timestamp, f"{path}/", None, tags), depth)
    elif field == "dataset_value" or type(value) is list:
        items = enumerate(value) if type(value) is list else _cells(value)
        key: int | str | None = None
        for key, item in items:
            yield Leaf(timestamp, f"{path}/{key}", item, tags)
        if key is None:
            yield Leaf(timestamp, path, EMPTY, tags)
    else:
        yield Leaf(timestamp, path, value, tags)


def _datatype(birth: Birth | None, parent: str, name: str) -> int:
    declared = births.find(birth, parent, name) if birth else None
    return declared.datatype if declared else 0


def _property_datatype(birth: Birth | None, path: str, key: bytes) -> int:
    if key == QUALITY:
        return DATATYPES["Int32"]
    return _datatype(birth, births.properties_of(path), values.text(key))


def _members(template: Any, birth: Birth | None, within: Leaf, depth: int) -> Iterator[Leaf]:
    for member in template.metrics:
        yield from leaves(member, birth, within, depth + 1)
    folder = f"{within.path}{PARAMETERS}/"
    for each in template.parameters:
        name = values.text(each.name)
        value = values.read(each, each.datatype or _datatype(birth, folder, name))
        yield within._replace(path=folder + name, value=value)
    if not (template.metrics or template.parameters):
        yield within._replace(path=within.path[:-1])


def _cells(table: Any) -> Iterator[tuple[str, Value]]:
    columns, datatypes = list(map(values.text, table.columns)), list(table.datatypes)
    if len(datatypes) != len(columns) or table.width not in (0, len(columns)):
        raise SetAside("bad_value", "the data set's columns, types and width differ in number")
    for number, row in enumerate(table.rows):
        if len(row.elements) != len(columns):
            sizes = f"{len(row.elements):,} values for {len(columns):,} columns"
            raise SetAside("bad_value", f"row {number} of the data set has {sizes}")
        for column, datatype, element in zip(columns, datatypes, row.elements, strict=True):
            yield f"{number}/{column}", values.read(element, datatype)


def tags_of(metric: Any, birth: Birth | None, path: str) -> Tags:
    tags = _properties(metric.properties, birth, path, 0) if metric.HasField("properties") else {}
    if metric.is_historical:
        tags["is_historical"] = True
    if metric.is_transient:
        tags["is_transient"] = True
    if metric.HasField("metadata"):
        # Some encoders send every field, with nothing in it.
        given = ((field.name, value) for field, value in metric.metadata.ListFields() if value)
        if about := {key: values.text(v) if type(v) is bytes else v for key, v in given}:
            tags["metadata"] = about
    return tags


def _properties(properties: Any, birth: Birth | None, path: str, depth: int) -> Tags:
    _check_depth(depth)
    if len(properties.keys) != len(properties.values):
        raise SetAside("bad_value", "its properties' keys and values differ in number")
    tags: Tags = {}
    for key, each in zip(properties.keys, properties.values, strict=True):
        datatype = each.datatype or _property_datatype(birth, path, key)
        value = None if each.is_null else values.read(each, datatype)
        field = None if value is None else each.WhichOneof("value")
        if field == "set_value":
            value = _properties(value, None, path, depth + 1)
        elif field == "sets_value":
            value = [_properties(inner, None, path, depth + 1) for inner in each.sets_value.sets]
        tags[values.text(key)] = value
    return tags


def _check_depth(depth: int) -> None:
    if depth > DEEPEST:
        raise SetAside("too_deep", f"it is nested over {DEEPEST} levels deep")
