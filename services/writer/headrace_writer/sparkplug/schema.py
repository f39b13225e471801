"""The payload's fields, declared to the protobuf library.

Texts are declared as bytes, so that one that is not UTF-8 spoils only its own metric.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto

_SCALARS = {
    "int_value": "uint32",
    "long_value": "uint64",
    "float_value": "float",
    "double_value": "double",
    "boolean_value": "bool",
    "string_value": "bytes",
}


def _one_value(first: int, **more: str) -> dict[str, tuple[int, str]]:
    """The fields of which a message has at most one. Their numbers follow each other."""
    kinds = _SCALARS | more | {"extension_value": "bytes"}
    return {name: (number, kind) for number, (name, kind) in enumerate(kinds.items(), first)}


_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Payload": {
        "timestamp": (1, "uint64"),
        "metrics": (2, "Metric[]"),
        "seq": (3, "uint64"),
        "uuid": (4, "bytes"),
        "body": (5, "bytes"),
    },
    "Metric": {
        "name": (1, "bytes"),
        "alias": (2, "uint64"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "is_transient": (6, "bool"),
        "is_null": (7, "bool"),
        "metadata": (8, "MetaData"),
        "properties": (9, "PropertySet"),
        **_one_value(10, bytes_value="bytes", dataset_value="DataSet", template_value="Template"),
    },
    "MetaData": {
        "is_multi_part": (1, "bool"),
        "content_type": (2, "bytes"),
        "size": (3, "uint64"),
        "seq": (4, "uint64"),
        "file_name": (5, "bytes"),
        "file_type": (6, "bytes"),
        "md5": (7, "bytes"),
        "description": (8, "bytes"),
    },
    "PropertySet": {"keys": (1, "bytes[]"), "values": (2, "Property[]")},
    "PropertySets": {"sets": (1, "PropertySet[]")},
    "Property": {
        "datatype": (1, "uint32"),
        "is_null": (2, "bool"),
        **_one_value(3, set_value="PropertySet", sets_value="PropertySets"),
    },
    "DataSet": {
        "width": (1, "uint64"),
        "columns": (2, "bytes[]"),
        "datatypes": (3, "uint32[]"),
        "rows": (4, "Row[]"),
    },
    "Row": {"elements": (1, "Element[]")},
    "Element": _one_value(1),
    "Template": {
        "version": (1, "bytes"),
        "metrics": (2, "Metric[]"),
        "parameters": (3, "Parameter[]"),
        "template_ref": (4, "bytes"),
        "is_definition": (5, "bool"),
    },
    "Parameter": {"name": (1, "bytes"), "datatype": (2, "uint32"), **_one_value(3)},
    # A payload at a glance. Protobuf merges the repeats of a field that is not declared as a list,
    # so `metrics` here sums up all of them, with no loop of ours.
    "Outline": {
        "timestamp": (1, "uint64"),
        "metrics": (2, "AllMetrics"),
        "seq": (3, "uint64"),
        "uuid": (4, "bytes"),
    },
    "AllMetrics": {
        "aliases": (2, "uint64[]"),
        "is_historical": (5, "bool[]"),
        "is_transient": (6, "bool[]"),
        "is_null": (7, "bool[]"),
        "metadata": (8, "bytes"),
        "properties": (9, "bytes"),
    },
    # To count metrics without building them. A payload and a template both have theirs in field 2.
    "Unopened": {"metrics": (2, "bytes[]"), "templates": (18, "bytes[]")},
}


def _declare() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, declared) in fields.items():
            kind = declared.removesuffix("[]")
            label = _Field.LABEL_OPTIONAL if kind == declared else _Field.LABEL_REPEATED
            field = message.field.add(name=field_name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
            if field_name.endswith("_value"):
                field.oneof_index = 0
        if "int_value" in fields:
            message.oneof_decl.add(name="value")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return pool


_POOL = _declare()
Payload: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Payload"))
Unopened: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Unopened"))
Outline: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Outline"))
