"""OTLP log requests, in JSON or protobuf, into one record shape."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from msgspec import Struct
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from sidemeter.ingest.otlp.records import Record, Translation, Translator, translate, wanted_by
from sidemeter.ingest.outside_json import UNREADABLE, decode_json

Signal = Literal["logs", "metrics", "traces"]

JSON = "application/json"
PROTOBUF = "application/x-protobuf"

MOST_BYTES = 64 * 2**20
MOST_PARTS = 1_500_000
"""Messages nested in one request. Two bytes on the wire can take a hundred in memory."""
_NESTING_TAGS = b"\x0a\x12\x2a\x32"  # one of these opens every nested message of a log request


class BadRequest(Exception):
    pass


class TooLarge(Exception):
    pass


class _Value(Struct, rename="camel", gc=False):
    # One odd value must not cost the batch, so types are checked only where a value is used.
    string_value: Any = None
    int_value: Any = None
    double_value: Any = None


class _Attribute(Struct, gc=False):
    key: str = ""
    value: _Value | None = None


class _Record(Struct, rename="camel", gc=False):
    time_unix_nano: int | float | str | None = None
    observed_time_unix_nano: int | float | str | None = None
    event_name: str | None = None
    attributes: list[_Attribute] | None = None


class _Scope(Struct, rename="camel"):
    log_records: list[_Record] | None = None


class _Resource(Struct):
    attributes: list[_Attribute] | None = None


class _ResourceLogs(Struct, rename="camel"):
    resource: _Resource | None = None
    scope_logs: list[_Scope] | None = None


class _Request(Struct, rename="camel"):
    resource_logs: list[_ResourceLogs] | None = None


class _Ignored(Struct):
    pass


def read_body(signal: Signal, body: bytes, content_type: str, translators: Sequence[Translator]) -> Translation:
    if signal == "logs":
        return translate(decode_logs(body, content_type, wanted_by(translators)), translators)
    check_syntax(body, content_type)
    return Translation([], 0, "")


def decode_logs(body: bytes, content_type: str, wanted: frozenset[str]) -> Iterator[Record]:
    """Records with their `wanted` attributes. Nothing else, prompts included, gets past here."""
    openers = b"{[," if content_type == JSON else _NESTING_TAGS
    if len(body) > MOST_PARTS and sum(map(body.count, openers)) > MOST_PARTS * (2 if content_type == JSON else 1):
        raise TooLarge("the request has too many parts; send smaller batches")
    try:
        if content_type == JSON:
            return _json_records(decode_json(body or b"{}", _Request), wanted)
        return _protobuf_records(ExportLogsServiceRequest.FromString(body), wanted)
    except (*UNREADABLE, DecodeError) as error:
        raise BadRequest(f"not an OTLP logs request: {error}") from error


def check_syntax(body: bytes, content_type: str) -> None:
    """For metrics and traces, which are acknowledged and never looked into."""
    try:
        if content_type == JSON:
            decode_json(body or b"{}", _Ignored)
        else:
            Empty.FromString(body)
    except (*UNREADABLE, DecodeError) as error:
        raise BadRequest(f"not an OTLP request: {error}") from error


_RESOURCE_KEYS = frozenset({"service.name", "service.version"})


def _json_records(request: _Request, wanted: frozenset[str]) -> Iterator[Record]:
    for logs in request.resource_logs or ():
        resource = _json_attributes(logs.resource.attributes if logs.resource else None, _RESOURCE_KEYS)
        service, version = str(resource.get("service.name", "")), str(resource.get("service.version", ""))
        for scope in logs.scope_logs or ():
            for record in scope.log_records or ():
                attributes = _json_attributes(record.attributes, wanted)
                attributes.setdefault("event.name", record.event_name)
                known = record.time_unix_nano not in (None, 0, "0")
                yield Record(
                    service, version, record.time_unix_nano if known else record.observed_time_unix_nano, attributes
                )


def _json_attributes(attributes: list[_Attribute] | None, wanted: frozenset[str]) -> dict[str, Any]:
    found = {}
    for attribute in attributes or ():
        if attribute.key in wanted and (value := attribute.value):
            if value.string_value is not None:
                found[attribute.key] = value.string_value
            elif value.int_value is not None:
                found[attribute.key] = value.int_value
            elif value.double_value is not None and value.double_value != {}:
                found[attribute.key] = value.double_value
    return found


def _protobuf_records(request: ExportLogsServiceRequest, wanted: frozenset[str]) -> Iterator[Record]:
    for logs in request.resource_logs:
        resource = _protobuf_attributes(logs.resource.attributes, _RESOURCE_KEYS)
        service, version = str(resource.get("service.name", "")), str(resource.get("service.version", ""))
        for scope in logs.scope_logs:
            for record in scope.log_records:
                attributes = _protobuf_attributes(record.attributes, wanted)
                if "event.name" not in attributes:
                    attributes["event.name"] = record.event_name
                yield Record(service, version, record.time_unix_nano or record.observed_time_unix_nano, attributes)


def _protobuf_attributes(attributes: Sequence[KeyValue], wanted: frozenset[str]) -> dict[str, Any]:
    found = {}
    for attribute in attributes[:]:  # a slice is made in one call, where iterating makes one for each
        if (key := attribute.key) in wanted:
            value = attribute.value
            if given := value.string_value or value.int_value or value.double_value:
                found[key] = given
            elif value.WhichOneof("value") in ("int_value", "double_value"):
                found[key] = 0
    return found
