"""What setup costs the real Claude Code while no monitor is open. It needs all that the real-client tests do."""

import json
import re
import time
from statistics import median

from tests.home import wait_until
from tests.real_client.session import rig

_WATCHED_S, _EXITS = 30, 7


def cpu_seconds(run):
    """Read inside the sandbox, whose process ids are its own."""
    pid = json.loads(next(run.home.glob(".claude/sessions/*.json")).read_text())["pid"]
    return sum(map(int, run.run(f"cat /proc/{pid}/stat")[1].split()[13:15])) / 100


def exit_time(run, number):
    """Straight after a reply, while its telemetry is still unsent."""
    target = f"again{number}"
    run.tmux("new", "-d", "-s", target, "cd ~/shop; claude; echo gone; sleep 60")
    run.sees("❯", target=target)
    time.sleep(2)
    run.say("Go on.", target)
    run.sees("Done.", target=target)
    run.say("/exit", target)
    began = time.perf_counter()
    run.sees("gone", target=target)
    assert not re.search("error|fail", run.screen(target), re.IGNORECASE), run.screen(target)
    return time.perf_counter() - began


def run(bench):
    for version in ("2.1.309", "2.1.358"):
        for name, before in (("without setup", "true"), ("with setup", "sidemeter setup --yes >/dev/null")):
            with rig(bench.scratch(), "brief", version, "--otlp", "none", "--no-debug", "--before", before) as client:
                wait_until(lambda client=client: len(client.truth()) >= 7)
                time.sleep(15)
                start = cpu_seconds(client)
                time.sleep(_WATCHED_S)
                bench.say(f"{version} {name}: idle CPU", f"{(cpu_seconds(client) - start) / _WATCHED_S:.1%}")
                bench.say(f"{version} {name}: model requests", len(client.truth()))
                assert not re.search("error|fail|sidemeter", client.screen("claude"), re.IGNORECASE)
                bench.say(f"{version} {name}: exit", f"{median(exit_time(client, n) for n in range(_EXITS)):.2f} s")
