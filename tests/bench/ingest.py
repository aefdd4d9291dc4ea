"""A flood of telemetry into the live screen, beside otel-tui."""

import http.client
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import grpc

from sidemeter.units import now
from tests import wire
from tests.bench.screen import mib, p95
from tests.home import SIDEMETER, Home, is_listening, wait_until
from tests.terminal import Terminal

_BATCH, _BATCHES, _SENDERS, _AGENTS = 512, 300, 4, 30
_EXPORT = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
# With those that `wire.record` always has, the attributes of a real 2.1.312 event.
_REST = {
    "user.id": "3c" * 32,
    "terminal.type": "tmux",
    "event.timestamp": "2027-01-02T07:10:25.161Z",
    "event.sequence": 13,
    "prompt.id": wire.SESSION,
    "cache_creation_5m_tokens": 1500,
    "cache_creation_1h_tokens": 0,
    "cost_usd_micros": 250_000,
    "duration_ms": 495,
    "ttft_ms": 390,
    "speed": "normal",
    "effort": "medium",
    "agent.name": "general-purpose",
    "query_source": "agent:builtin:general-purpose",
    "cache_creation_tokens": 1500,
}


def bodies(protocol):
    start = now() - _BATCH * _BATCHES
    for batch in range(_BATCHES):
        records = [
            wire.record(
                f"{random.getrandbits(96):024x}",
                start + n,
                agent_id=f"a{n % _AGENTS:016x}",
                cache_read_tokens=9000 + n // _AGENTS * 1500,
                **_REST,
            )
            for n in range(batch * _BATCH, (batch + 1) * _BATCH)
        ]
        yield (
            json.dumps(wire.logs(*records)).encode() if protocol == "http/json" else wire.protobuf(wire.logs(*records))
        )


def flood(home, protocol, prepared):
    """Requests acknowledged a second."""
    queue = iter(prepared)

    def over_grpc():
        with grpc.insecure_channel(f"127.0.0.1:{home.grpc_port}", [("grpc.enable_http_proxy", 0)]) as channel:
            for body in queue:
                channel.unary_unary(_EXPORT)(body)

    def over_http():
        headers = {"Content-Type": "application/json" if protocol == "http/json" else "application/x-protobuf"}
        with closing(http.client.HTTPConnection("127.0.0.1", home.http_port)) as connection:
            for body in queue:
                connection.request("POST", "/v1/logs", body, headers)
                answer = connection.getresponse()
                assert (answer.read(), answer.status)[1] == 200

    began = time.perf_counter()
    with ThreadPoolExecutor(_SENDERS) as pool:
        for sender in [pool.submit(over_grpc if protocol == "grpc" else over_http) for _ in range(_SENDERS)]:
            sender.result()
    return _BATCH * _BATCHES / (time.perf_counter() - began)


def run(bench):
    for protocol in ("http/json", "http/protobuf", "grpc"):
        prepared, home, keys = list(bodies(protocol)), Home(bench.scratch()), []
        with Terminal([SIDEMETER], home.env) as screen, ThreadPoolExecutor(1) as pool:
            wait_until(lambda: is_listening(home.http_port) and is_listening(home.grpc_port))  # noqa: B023
            time.sleep(1)
            rate = pool.submit(flood, home, protocol, prepared)
            while not rate.done():
                for key, shown in (("6", "[6 Log]"), ("1", "[1 Agents]")):
                    time.sleep(0.1)
                    keys.append(screen.time_until(shown, partial(screen.type, key)))
            bench.say(f"{protocol}: requests stored", f"{rate.result():,.0f}/s")
            bench.say(f"{protocol}: key to screen meanwhile, 95th percentile", f"{p95(keys) * 1000:.0f} ms")
            bench.say(f"{protocol}: memory afterwards", mib(screen.process))
            wait_until(lambda: not screen.process.children())
            bench.say(f"{protocol}: memory once the helper has ended", mib(screen.process))
        assert home.total()["requests"] == _BATCH * _BATCHES, "requests were lost"
        if bench.otel_tui:
            ports = [
                "--disable-internal-metrics",
                "--host",
                "127.0.0.1",
                "--grpc",
                str(home.grpc_port),
                "--http",
                str(home.http_port),
            ]
            with Terminal([bench.otel_tui, *ports], home.env) as screen:
                wait_until(lambda: is_listening(home.http_port) and is_listening(home.grpc_port))  # noqa: B023
                bench.say(f"{protocol}: otel-tui, in memory", f"{flood(home, protocol, prepared):,.0f}/s")
                bench.say(f"{protocol}: otel-tui, memory afterwards", mib(screen.process))
