"""The real receiver, over real sockets on loopback."""

import gzip
import json
import logging
import select
import shutil
import socket
from contextlib import ExitStack

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc import log_exporter as grpc_logs
from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as grpc_metrics
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_traces
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http import log_exporter as http_logs
from opentelemetry.exporter.otlp.proto.http import metric_exporter as http_metrics
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_traces
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader, MetricExportResult
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from sidemeter.ingest import ports
from sidemeter.ingest.otlp.decode import MOST_BYTES, PROTOBUF
from sidemeter.ingest.ports import loopbacks
from tests.home import Home, is_listening, wait_until
from tests.wire import logs, protobuf, record

AS_PROTOBUF, GZIPPED = {"Content-Type": PROTOBUF}, {"Content-Encoding": "gzip"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("served"))
    with home.serving():
        yield home
    assert "Traceback" not in home.log()


@pytest.fixture
def added(served):
    """How many requests this test has added."""
    before = served.total()["requests"]
    return lambda: served.total()["requests"] - before


def export(home, body, host="127.0.0.1", **options):
    with grpc.insecure_channel(f"{host}:{home.grpc_port}", [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            return channel.unary_unary("/opentelemetry.proto.collector.logs.v1.LogsService/Export")(body, **options)
        except grpc.RpcError as error:
            return error.code()


def test_every_encoding_is_accepted_and_answered_in_kind(served, added):
    def body(name):
        return json.dumps(logs(record(name))).encode()

    assert served.post(body("json"), {"Content-Type": "application/json; charset=utf-8"})[:2] == (200, b"{}")
    assert served.post(gzip.compress(body("gzip")), GZIPPED)[:2] == (200, b"{}")
    assert served.post(iter([body("chunked")[:50], body("chunked")[50:]]))[:2] == (200, b"{}")
    status, answer, headers = served.post(protobuf(logs(record("protobuf"))), AS_PROTOBUF)
    assert (status, answer, headers["Content-Type"]) == (200, b"", PROTOBUF)
    assert export(served, protobuf(logs(record("grpc"))), compression=grpc.Compression.Gzip) == b""
    assert added() == 5


def test_empty_requests_succeed(served):
    assert [served.post(b"{}")[0], served.post(b"")[0], served.post(b"", AS_PROTOBUF)[0]] == [200] * 3
    assert export(served, b"") == b""


def test_batches_past_the_libraries_default_limits_are_taken(served, added):
    padding = {"prompt": "x" * 60_000}
    assert served.post(logs(*(record(f"big{n}", **padding) for n in range(100))))[0] == 200
    assert export(served, protobuf(logs(*(record(f"bigger{n}", **padding) for n in range(100))))) == b""
    assert added() == 200


@pytest.mark.skipif("::1" not in loopbacks(), reason="this machine has no IPv6 loopback")
def test_both_loopbacks(served, added):
    assert served.post(logs(record("six")), host="[::1]")[0] == 200
    assert export(served, protobuf(logs(record("sixth"))), "[::1]") == b""
    assert added() == 2


def test_a_rejected_record_is_a_partial_success(served, added):
    status, answer, _ = served.post(logs(record("good"), record("bad", input_tokens=-1)))
    partial = json.loads(answer)["partialSuccess"]
    assert (status, partial["rejectedLogRecords"], "input_tokens" in partial["errorMessage"], added()) == (
        200,
        "1",
        True,
        1,
    )


@pytest.mark.parametrize(
    ("make", "headers", "status"),
    [
        pytest.param(lambda: b'{"resourceLogs": [{"scope', {}, 400, id="truncated"),
        pytest.param(lambda: b'{"resourceLogs": 5}', {}, 400, id="wrong shape"),
        pytest.param(lambda: b'{"x":' + b"[" * 400_000, {}, 400, id="deep"),
        pytest.param(lambda: b"\xff\xfe\x00", AS_PROTOBUF, 400, id="not protobuf"),
        pytest.param(lambda: b"not gzip", GZIPPED, 400, id="not gzip"),
        pytest.param(
            lambda: gzip.compress(json.dumps(logs(record("cut"))).encode())[:-30], GZIPPED, 400, id="cut gzip"
        ),
        pytest.param(
            lambda: gzip.compress(protobuf(logs(record("cut"))))[:12], GZIPPED | AS_PROTOBUF, 400, id="cut early"
        ),
        pytest.param(lambda: gzip.compress(b" " * (MOST_BYTES + 9), 1), GZIPPED, 413, id="too large unpacked"),
        pytest.param(lambda: b'{"resourceLogs":[' + b"{}," * 4_000_000 + b"{}]}", {}, 413, id="too many parts"),
        pytest.param(lambda: b"\x0a\x00" * 4_000_000, AS_PROTOBUF, 413, id="too many messages"),
        pytest.param(lambda: b"{}", {"Content-Length": str(MOST_BYTES + 1)}, 413, id="declared too large"),
        pytest.param(lambda: b"{}", {"Content-Type": "text/plain"}, 415, id="wrong type"),
        pytest.param(lambda: b"{}", {"Content-Encoding": "compress"}, 415, id="wrong encoding"),
        pytest.param(lambda: logs(record("page")), {"Origin": "https://example.com"}, 403, id="a web page"),
    ],
)
def test_bad_requests_get_the_specified_status_and_a_reason(served, added, make, headers, status):
    got, answer, _ = served.post(make(), headers)
    message = (
        Status.FromString(answer).message if headers.get("Content-Type") == PROTOBUF else json.loads(answer)["message"]
    )
    assert (got, bool(message), added()) == (status, True, 0)


def test_bad_grpc_requests(served):
    assert export(served, b"\xff\xfe\x00") == grpc.StatusCode.INVALID_ARGUMENT
    assert (
        export(served, bytes(MOST_BYTES + 1), compression=grpc.Compression.Gzip) == grpc.StatusCode.RESOURCE_EXHAUSTED
    )


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_the_python_sdks_own_exporters(served, added, transport, caplog):
    def exporter(signal, over_grpc, over_http):
        if transport == "grpc":
            return over_grpc(f"http://127.0.0.1:{served.grpc_port}", insecure=True)
        return over_http(f"http://127.0.0.1:{served.http_port}/v1/{signal}", compression=Compression.Gzip)

    resource = Resource.create({"service.name": "claude-code"})
    spend = {"event.name": "api_request", "request_id": f"sdk-{transport}", "model": "claude-opus-5-5", "cost_usd": 1.5}
    provider = LoggerProvider(resource, shutdown_on_exit=False)
    log_exporter = exporter("logs", grpc_logs.OTLPLogExporter, http_logs.OTLPLogExporter)
    provider.add_log_record_processor(SimpleLogRecordProcessor(log_exporter))
    provider.get_logger("test").emit(body="claude_code.api_request", attributes=spend)

    span = TracerProvider(resource=resource).get_tracer("test").start_span("claude_code.llm_request", attributes=spend)
    span.end()
    spans = exporter("traces", grpc_traces.OTLPSpanExporter, http_traces.OTLPSpanExporter)
    assert spans.export([span]) == SpanExportResult.SUCCESS

    reader = InMemoryMetricReader()
    meters = MeterProvider([reader], resource)
    meters.get_meter("test").create_counter("claude_code.cost.usage").add(9.5, spend)
    metrics = exporter("metrics", grpc_metrics.OTLPMetricExporter, http_metrics.OTLPMetricExporter)
    assert metrics.export(reader.get_metrics_data()) == MetricExportResult.SUCCESS

    assert [entry for entry in caplog.records if entry.levelno >= logging.ERROR] == []
    assert added() == 1


def test_another_address_needs_the_token(home):
    assert "SIDEMETER_TOKEN" in home.run("serve", "--listen", "127.0.0.2").stderr
    with home.serving("--listen", "127.0.0.2", env=home.env | {"SIDEMETER_TOKEN": "sesame"}):
        wait_until(lambda: is_listening(home.http_port, "127.0.0.2") and is_listening(home.grpc_port, "127.0.0.2"))
        for token, status, answer in (
            ("", 401, "UNAUTHENTICATED"),
            ("Bearer no", 401, "UNAUTHENTICATED"),
            ("Bearer sesame", 200, b""),
        ):
            assert home.post(logs(record(f"http{token}")), {"Authorization": token}, host="127.0.0.2")[0] == status
            got = export(home, protobuf(logs(record(f"grpc{token}"))), "127.0.0.2", metadata=[("authorization", token)])
            assert getattr(got, "name", got) == answer
        assert home.post(logs(record("local")))[0] == 200
        home.post(b"{}", host="127.0.0.2")
        wait_until(lambda: "lacks the bearer token" in home.log())
    assert home.total()["requests"] == 3


@pytest.mark.skipif(not shutil.which("prlimit"), reason="needs prlimit")
def test_stalled_and_idle_senders_hold_up_nobody(home):
    head = "POST /v1/logs HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
    halves = [f"{head}Content-Length: 900\r\n\r\n{{", f"{head}Transfer-Encoding: chunked\r\n\r\n1\r\n{{\r\n"] * 12
    with home.serving(prefix=["prlimit", "--nofile=256"]), ExitStack() as held:

        def connect():
            return held.enter_context(socket.create_connection(("127.0.0.1", home.http_port)))

        for _ in range(300):
            connect()
        stalled = [connect() for _ in halves]
        for each, half in zip(stalled, halves, strict=True):
            each.sendall(half.encode())
        assert home.post(logs(record("small")))[0] == 200
        assert home.post(logs(*(record(f"large{n}", prompt="x" * 60_000) for n in range(9))))[0] == 200
        assert select.select(stalled, [], [], 0)[0] == [], "served only once the stalled had been given up on"
    assert (home.total()["requests"], "Traceback" in home.log()) == (10, False)


def test_a_port_held_by_another_program_is_named_and_taken_once_free(home):
    with socket.create_server(("127.0.0.1", home.grpc_port)) as squatter, home.serving(wait=False):
        wait_until(lambda: f"port {home.grpc_port} is held by " in home.log() and is_listening(home.http_port))
        assert home.post(logs(record("a")))[0] == 200
        squatter.close()
        wait_until(lambda: f"gRPC: listening on port {home.grpc_port}" in home.log())
        assert export(home, protobuf(logs(record("b")))) == b""


def test_a_port_that_answers_is_taken_even_where_binding_it_succeeds(monkeypatch):
    monkeypatch.setattr(ports, "bind_error", lambda *_: None)  # as on macOS and Windows, under a holder of 0.0.0.0
    with socket.create_server(("127.0.0.1", 0)) as collector:
        port = collector.getsockname()[1]
        assert ports.is_taken(ports.listen_error("127.0.0.1", port))
    assert ports.listen_error("127.0.0.1", port) is None
