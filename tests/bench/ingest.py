"""A flood of telemetry into the live screen, beside otel-tui."""

import http.client
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import chain, cycle, product
from statistics import median

import grpc

from sidemeter.demo.client import iso
from sidemeter.units import now
from tests import wire
from tests.bench.screen import mib, p95
from tests.home import SIDEMETER, Home, is_listening, wait_until
from tests.terminal import Terminal

_BATCH, _BATCHES, _AGENTS = 512, 300, 30
_SENDERS = (4, 10)
"""Each waits for its answer. Ten is how many an OpenTelemetry Collector runs by default."""
_BETWEEN_KEYS_S = 0.25
_EXPORT = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
# With those that `wire.record` always has, the attributes of a real 2.1.312 event.
_REST = {
    "user.id": "3c" * 32,
    "terminal.type": "tmux",
    "prompt.id": wire.SESSION,
    "cache_creation_1h_tokens": 0,
    "speed": "normal",
    "effort": "medium",
    "agent.name": "general-purpose",
    "query_source": "agent:builtin:general-purpose",
}


def batches(seed):
    chance, start, cached = random.Random(seed), now() - _BATCH * _BATCHES, [9000] * _AGENTS

    def record(n):
        agent, write, micros = n % _AGENTS, chance.randrange(100, 1900), chance.randrange(10_000, 90_000)
        cached[agent] = cached[agent] % 900_000 + write
        varied = {
            "event.timestamp": iso(start + n),
            "event.sequence": n,
            "agent_id": f"a{agent:016x}",
            "output_tokens": chance.randrange(20, 2000),
            "cache_read_tokens": cached[agent] - write,
            "cache_creation_tokens": write,
            "cache_creation_5m_tokens": write,
            "cost_usd": micros / 10**6,
            "cost_usd_micros": micros,
            "duration_ms": chance.randrange(400, 9000),
            "ttft_ms": chance.randrange(200, 400),
        }
        return wire.record(f"{chance.getrandbits(96):024x}", start + n, **_REST, **varied)

    for batch in range(_BATCHES):
        yield wire.logs(*map(record, range(batch * _BATCH, (batch + 1) * _BATCH)))


def flood(home, protocol, prepared, senders):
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
    with ThreadPoolExecutor(senders) as pool:
        for sender in [pool.submit(over_grpc if protocol == "grpc" else over_http) for _ in range(senders)]:
            sender.result()
    return _BATCH * _BATCHES / (time.perf_counter() - began)


def into_sidemeter(bench, protocol, prepared, senders):
    """The rate, the time that each key took, and the memory at the end and once the helper has gone."""
    home, keys = Home(bench.scratch()), []
    with Terminal([SIDEMETER], home.env) as screen, ThreadPoolExecutor(1) as pool:
        wait_until(lambda: is_listening(home.http_port) and is_listening(home.grpc_port))
        time.sleep(1)
        rate = pool.submit(flood, home, protocol, prepared, senders)
        for key, shown in cycle((("6", "[6 Log]"), ("1", "[1 Agents]"))):  # each repaints the whole screen
            time.sleep(_BETWEEN_KEYS_S)
            if rate.done():
                break
            keys.append(screen.time_until(shown, partial(screen.type, key)))
        memory = mib(screen.process)
        wait_until(lambda: not screen.process.children())
        memory += f", {mib(screen.process)}"
    assert home.total()["requests"] == _BATCH * _BATCHES, "requests were lost"
    return rate.result(), keys, memory


def into_otel_tui(bench, protocol, prepared, senders):
    home = Home(bench.scratch())
    options = f"--disable-internal-metrics --host 127.0.0.1 --grpc {home.grpc_port} --http {home.http_port}"
    with Terminal([bench.otel_tui, *options.split()], home.env) as screen:
        wait_until(lambda: is_listening(home.http_port) and is_listening(home.grpc_port))
        return flood(home, protocol, prepared, senders), mib(screen.process)


def run(bench):
    as_json = [json.dumps(batch).encode() for batch in batches(bench.seed)]
    as_protobuf = [wire.protobuf(batch) for batch in batches(bench.seed)]
    ways = {"http/json": as_json, "http/protobuf": as_protobuf, "grpc": as_protobuf}
    for senders, (protocol, prepared) in product(_SENDERS, ways.items()):
        runs, how = [into_sidemeter(bench, protocol, prepared, senders) for _ in range(3)], f"{protocol} × {senders}"
        rates, keys, memories = zip(*runs, strict=True)
        bench.say(f"{how}: requests stored", f"{median(rates):,.0f}/s")
        bench.say(f"{how}: key to screen meanwhile, 95th percentile", f"{p95([*chain(*keys)]) * 1000:.0f} ms")
        bench.say(f"{how}: memory with the helper, and after it", memories[-1])
        if bench.otel_tui:
            rate, memory = into_otel_tui(bench, protocol, prepared, senders)
            bench.say(f"{how}: otel-tui, in memory", f"{rate:,.0f}/s")
            bench.say(f"{how}: otel-tui, memory afterwards", memory)
