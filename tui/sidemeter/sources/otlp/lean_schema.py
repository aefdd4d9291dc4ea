"""The part of OTLP's protobuf schema that sidemeter reads, with attributes declared as maps.

On the wire a map is a list of keys and values, so this reads the same bytes as the official schema. But a wanted
attribute is then looked up, where a list would need Python objects for every one, and that is a third slower.
"""

from typing import Any

from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, MessageOptions
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pool import DescriptorPool


def _many(name: str, number: int, message: str) -> Field:
    return Field(name=name, number=number, type_name=message, label=Field.LABEL_REPEATED)


def _message(name: str, *fields: Field) -> DescriptorProto:
    return DescriptorProto(name=name, field=fields)


def _with_attributes(name: str, number: int, *fields: Field) -> DescriptorProto:
    pair = _message(
        "AttributesEntry",
        Field(name="key", number=1, type=Field.TYPE_STRING),
        Field(name="value", number=2, type_name="Value"),
    )
    pair.options.CopyFrom(MessageOptions(map_entry=True))
    return DescriptorProto(name=name, field=[_many("attributes", number, pair.name), *fields], nested_type=[pair])


def _request_class() -> Any:
    value = _message(
        "Value",
        Field(name="string_value", number=1, type=Field.TYPE_STRING, oneof_index=0),
        Field(name="int_value", number=3, type=Field.TYPE_INT64, oneof_index=0),
        Field(name="double_value", number=4, type=Field.TYPE_DOUBLE, oneof_index=0),
    )
    value.oneof_decl.add(name="value")
    messages = [
        value,
        _with_attributes("Resource", 1),
        _with_attributes(
            "Record",
            6,
            Field(name="time_unix_nano", number=1, type=Field.TYPE_FIXED64),
            Field(name="observed_time_unix_nano", number=11, type=Field.TYPE_FIXED64),
            Field(name="event_name", number=12, type=Field.TYPE_STRING),
        ),
        _message("Scope", _many("log_records", 2, "Record")),
        _message("Logs", Field(name="resource", number=1, type_name="Resource"), _many("scope_logs", 2, "Scope")),
        _message("Request", _many("resource_logs", 1, "Logs")),
    ]
    pool = DescriptorPool()
    pool.Add(FileDescriptorProto(name="lean_logs", syntax="proto3", message_type=messages))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Request"))


LogsRequest = _request_class()
