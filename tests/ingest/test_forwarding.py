"""`--forward`, to an upstream on loopback."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

from sidemeter.ingest.otlp.decode import JSON, PROTOBUF
from sidemeter.ingest.otlp.relay import MOST_QUEUED_BYTES, Relay, proxy_for
from tests.home import free_port, wait_until
from tests.ingest.test_receiver import export
from tests.wire import append, logs, protobuf, record


@contextmanager
def upstream(port, answer):
    """Yields what it has received. `answer` is given that, and returns a status, a content type and a body."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append((self.path, self.headers["Content-Type"], body))
            status, content_type, reply = answer(received)
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield received
        finally:
            server.shutdown()


def body(name, **attributes):
    return json.dumps(logs(record(name, **attributes))).encode()


def test_forwarding_is_unchanged_and_outlasts_a_dead_upstream(home):
    port, first, second = free_port(), body("a", prompt="kept"), protobuf(logs(record("b")))
    with home.serving("--forward", f"http://127.0.0.1:{port}"):
        assert (home.post(first)[0], export(home, second), home.post(b"{}", path="/v1/traces")[0]) == (200, b"", 200)
        wait_until(lambda: "forwarding: it does not answer" in home.log())
        with upstream(port, lambda received: (200 if len(received) > 1 else 503, JSON, b"")) as received:
            wait_until(lambda: len(received) == 4)
    assert received[1:] == [("/v1/logs", JSON, first), ("/v1/logs", PROTOBUF, second), ("/v1/traces", JSON, b"{}")]


def test_what_the_upstream_copies_back_does_not_go_round_again(home):
    def copy_back(received):
        return home.post(received[-1][2])[0], JSON, b"{}"

    port, sent = free_port(), [body(name) for name in "abc"]
    with upstream(port, copy_back) as received, home.serving("--forward", f"http://127.0.0.1:{port}"):
        for each in sent:
            home.post(each)
            wait_until(lambda each=each: received and received[-1][2] == each)
    assert [each[2] for each in received] == sent


@pytest.mark.parametrize(
    ("content_type", "reply"),
    [
        (JSON, b'{"partialSuccess": {"rejectedLogRecords": "2", "errorMessage": "too\\u001bold"}}'),
        (
            PROTOBUF,
            ExportLogsServiceResponse(
                partial_success={"rejected_log_records": 2, "error_message": "too\x1bold"}
            ).SerializeToString(),
        ),
    ],
)
def test_a_partial_success_is_shown_and_not_sent_again(home, content_type, reply):
    def answer(received):
        return 200, content_type, reply if len(received) == 1 else b"\xff not an answer"

    port, sent = free_port(), [body(name) for name in "abc"]
    with upstream(port, answer) as received, home.serving("--forward", f"http://127.0.0.1:{port}"):
        for each in sent:
            home.post(each)
        wait_until(lambda: len(received) == 3 and "forwarding: it rejected 2 records: too old" in home.log())
    assert [each[2] for each in received] == sent


def test_the_proxy_is_used(home):
    port = free_port()
    env = home.env | {"HTTP_PROXY": f"http://127.0.0.1:{port}"}
    with (
        upstream(port, lambda _: (200, JSON, b"{}")) as received,
        home.serving("--forward", "http://collector.invalid:4318", env=env),
    ):
        home.post(body("a"))
        assert wait_until(lambda: received)[0][0] == "http://collector.invalid:4318/v1/logs"


def test_a_proxy_never_sees_the_headers_for_an_upstream_with_tls(home):
    append(home.places.config_file, 'forward_headers = {Authorization = "Bearer sesame", x-api-key = "sesame"}')
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.settimeout(30)
        env = home.env | {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.getsockname()[1]}"}
        with home.serving("--forward", "https://collector.invalid", env=env):
            home.post(body("a"))
            with proxy.accept()[0] as connection:
                asked = connection.recv(9999)
    assert (asked.startswith(b"CONNECT collector.invalid:443"), b"sesame" in asked) == (True, False)


def test_this_machine_and_exempt_hosts_need_no_proxy(monkeypatch):
    monkeypatch.setenv("http_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", "near.invalid")
    hosts = ["localhost", "127.0.0.2", "[::1]", "near.invalid", "far.invalid"]
    assert [proxy_for(f"http://{host}:4318") for host in hosts] == [None] * 4 + ["http://proxy.invalid:3128"]


def test_the_forwarding_queue_is_bounded():
    relay = Relay("http://127.0.0.1:9", {}, print)
    for number in range(10):
        relay.offer("logs", bytes([number]) * (MOST_QUEUED_BYTES // 4), PROTOBUF)
    assert relay.dropped == 6


def test_forwarding_to_itself_is_refused(home):
    assert "loop" in home.run("serve", "--forward", f"http://localhost:{home.http_port}").stderr
