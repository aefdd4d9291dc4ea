"""A large Codex history, beside Claude Code's."""

import json
import random
import shutil
from statistics import median

from sidemeter.demo.client import iso
from sidemeter.units import DAY, HOUR, now
from tests.bench import homes
from tests.bench.commands import timed
from tests.clients.codex_wire import uuid
from tests.home import SIDEMETER, Home

_REQUESTS, _RUNS = 100_000, 5


def recorded_lines(folder):
    """The lines that open a real rollout, and one of each kind."""
    Home(folder).unpack("other-clients/codex-history")
    path = max(folder.rglob("rollout-*.jsonl"), key=lambda path: path.stat().st_size)
    lines = [json.loads(text) for text in path.read_text().splitlines()]
    kinds = [each["payload"].get("item", each["payload"]).get("type", each["type"]) for each in lines]
    return lines[: kinds.index("custom_tool_call")], dict(zip(kinds[::-1], lines[::-1], strict=True))


def write_rollout(folder, opening, kinds, chance, requests):
    """Returns its output tokens."""
    at = now() - 2 * HOUR - chance.randrange(30 * DAY) - requests * 5000
    thread, context, made = uuid(at, chance.getrandbits(48)), 20_000, 0
    path = folder / f"sessions/{iso(at)[:10].replace('-', '/')}/rollout-{thread}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:

        def put(line, **payload):
            print(
                json.dumps(line | {"timestamp": iso(at), "payload": line["payload"] | payload}, separators=",:"),
                file=file,
            )

        put(opening[0], id=thread, session_id=thread)
        for line in opening[1:]:
            put(line)
        for step in range(requests):
            at += chance.randrange(1000, 5000)
            if step % 20 == 0:
                turn = uuid(at, step)
                put(kinds["task_complete"])
                put(kinds["task_started"], turn_id=turn, root_turn_id=turn)
                put(kinds["turn_context"], turn_id=turn, root_turn_id=turn)
            text, call, output = (
                "x" * int(chance.expovariate(1 / 2000)),
                f"call_{chance.getrandbits(96):x}",
                chance.randrange(900),
            )
            cached, context = context, context % 250_000 + 500 + len(text) // 4
            usage = {"input_tokens": context, "cached_input_tokens": min(cached, context), "output_tokens": output}
            usage = kinds["token_usage_record"]["payload"]["usage"] | usage
            totals = dict.fromkeys(("total_token_usage", "last_token_usage"), usage)
            made += output
            put(kinds["custom_tool_call"], call_id=call)
            put(
                kinds["token_usage_record"],
                thread_id=thread,
                response_id=f"resp_{chance.getrandbits(96):x}",
                usage=usage,
            )
            put(
                kinds["CommandExecution"],
                item=kinds["CommandExecution"]["payload"]["item"] | {"aggregated_output": text},
            )
            put(kinds["custom_tool_call_output"], call_id=call, output=[{"type": "input_text", "text": text}])
            put(kinds["token_count"], info=kinds["token_count"]["payload"]["info"] | totals)
    return made


def history(bench):
    """Its folder, and its true output tokens."""
    folder = bench.kept / "codex"
    truth = folder / "truth.json"
    if not truth.exists():
        chance, (opening, kinds), left, made = random.Random(bench.seed), recorded_lines(bench.scratch()), _REQUESTS, 0
        while left:
            requests = min(left, 1 + int(chance.expovariate(1 / 100)))
            made += write_rollout(folder, opening, kinds, chance, requests)
            left -= requests
        truth.write_text(str(made))
    return folder, int(truth.read_text())


def run(bench):
    (codex, made), claude = history(bench), bench.kept / "large"
    homes.synthetic(claude, 150_000, bench.seed)
    of_codex, of_claude = Home(bench.scratch()), Home(bench.scratch(), claude)
    of_codex.env["CODEX_HOME"] = str(codex)
    runs = {"Codex": (of_codex, codex, []), "Claude Code": (of_claude, claude, [])}
    peer = []
    for _ in range(_RUNS):  # in turn, so that a slow moment falls on each
        for home, _, times in runs.values():
            shutil.rmtree(home.places.data, ignore_errors=True)
            times.append(timed([SIDEMETER, "report"], home.env)[0])
        if bench.ccusage:
            peer.append(timed([bench.ccusage, "codex", "daily", "--offline"], of_codex.env | {"PATH": bench.path})[0])
    assert [of_codex.total()[key] for key in ("requests", "output_tokens")] == [_REQUESTS, made], "the total is wrong"
    for name, (_, folder, times) in runs.items():
        gigabytes = sum(path.stat().st_size for path in folder.rglob("*.jsonl")) / 10**9
        bench.say(
            f"{name}: first import of {gigabytes:.2f} GB",
            f"{median(times):.2f} s, {median(times) / gigabytes:.2f} s/GB",
        )
    bench.say("Codex: ccusage codex daily", f"{median(peer):.2f} s" if peer else "not installed")
    bench.say(
        "Codex: repeated report", f"{median(timed([SIDEMETER, 'report'], of_codex.env)[0] for _ in range(_RUNS)):.3f} s"
    )
