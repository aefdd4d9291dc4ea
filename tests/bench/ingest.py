"""A flood of telemetry into the live screen: fresh, and as a backlog of what the transcripts already hold."""

import http.client
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import cycle

import grpc

from sidemeter.demo.client import iso
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from sidemeter.units import now
from tests import wire
from tests.bench import homes
from tests.bench.screen import p95
from tests.home import SIDEMETER, Home, is_listening, wait_until
from tests.terminal import Terminal

_BATCH, _BATCHES, _AGENTS = 512, 300, 30
_SENDERS = 4
"""Each waits for its answer."""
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


def backlog(home):
    """The newest stored requests, oldest first, as a collector that had been holding them would send them."""
    with closing(Database(home.places.store)) as database:
        stored = list(Reader(database).requests.select("true ORDER BY at DESC LIMIT ?", _BATCH * _BATCHES))[::-1]

    def record(request):
        attributes = {
            "request_id": request.request_id,
            "session.id": request.session,
            "agent_id": request.thread if request.kind == "agent" else None,
            "query_source": _REST["query_source"] if request.kind == "agent" else "repl_main_thread",
            "model": request.model,
            "input_tokens": request.input,
            "output_tokens": request.output,
            "cache_read_tokens": request.read,
            "cache_creation_tokens": request.write,
            "cache_creation_1h_tokens": request.write_1h,
            "cost_usd": request.cost / 10**9,
            "prompt.id": request.turn,
        }
        return wire.record("", request.at + 40, **_REST | attributes)

    return [json.dumps(wire.logs(*map(record, stored[n : n + _BATCH]))).encode() for n in range(0, len(stored), _BATCH)]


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
    return _BATCH * len(prepared) / (time.perf_counter() - began)


def into_sidemeter(bench, how, home, protocol, prepared):
    """Returns the totals before and after."""
    before, keys, memory = home.total(), [], []
    alone, with_keys = prepared[: len(prepared) // 2], prepared[len(prepared) // 2 :]
    with Terminal([SIDEMETER], home.env) as screen, ThreadPoolExecutor(1) as pool:
        wait_until(lambda: is_listening(home.http_port) and is_listening(home.grpc_port))
        time.sleep(2)
        bench.say(f"{how}: requests stored", f"{flood(home, protocol, alone):,.0f}/s")
        rate = pool.submit(flood, home, protocol, with_keys)
        for key, shown in cycle((("6", "Alerts and stops"), ("1", "stop idle"))):  # each repaints the whole screen
            time.sleep(_BETWEEN_KEYS_S)
            memory.append(screen.process.memory_info().rss)
            if rate.done():
                break
            keys.append(screen.time_until(shown, partial(screen.type, key)))
    bench.say(f"{how}: the same while keys switch the view", f"{rate.result():,.0f}/s")
    bench.say(f"{how}: key to screen meanwhile, 95th percentile", f"{p95(keys) * 1000:.0f} ms")
    bench.say(f"{how}: most memory meanwhile", f"{max(memory) / 2**20:.0f} MiB")
    return before, home.total()


def over_history(bench, name, home):
    before, after = into_sidemeter(bench, f"{name}: backlog", home, "http/json", backlog(home))
    assert (after["requests"], after["cost_usd"]) == (before["requests"], before["cost_usd"]), "the backlog added"
    as_json = [json.dumps(batch).encode() for batch in batches(bench.seed)]
    before, after = into_sidemeter(bench, f"{name}: fresh", home, "http/json", as_json)
    assert after["requests"] - before["requests"] == _BATCH * _BATCHES, "requests were lost"


def run(bench):
    as_protobuf = [wire.protobuf(batch) for batch in batches(bench.seed)]
    for protocol in ("http/protobuf", "grpc"):
        _, after = into_sidemeter(bench, protocol, Home(bench.scratch()), protocol, as_protobuf)
        assert after["requests"] == _BATCH * _BATCHES, "requests were lost"
    homes.synthetic(bench.kept / "large", 150_000, bench.seed)
    home = Home(bench.scratch(), bench.kept / "large")
    home.total()
    over_history(bench, "large", home)
