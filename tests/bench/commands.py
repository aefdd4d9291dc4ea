"""One-shot commands and the deep views, beside ccusage."""

import json
import shutil
import subprocess
import time
from statistics import median

from sidemeter.commands.present import present

from sidemeter.config import Config
from sidemeter.ui.pages import load_page
from tests.bench import homes
from tests.home import SIDEMETER, Home

COMMANDS = (
    "--help",
    "status",
    "report --by agent",
    "report --by project --since 36h",
    "misses",
    "advice",
    "context",
    "stop --idle -n",
    "doctor",
)
VIEWS = ("misses", "context", "advice", "history", "log")


def timed(command, env):
    began = time.perf_counter()
    output = subprocess.run(command, env=env, capture_output=True).stdout
    return time.perf_counter() - began, output


def on_history(bench, name, claude, truth, runs=5):
    home, first, repeated, peer = Home(bench.scratch(), claude), [], [], []
    for _ in range(runs):  # in turn, so that a slow moment falls on both
        shutil.rmtree(home.places.data, ignore_errors=True)
        for times in (first, repeated):
            seconds, output = timed([SIDEMETER, "report", "--json"], home.env)
            times.append(seconds)
            assert abs(json.loads(output)["total"]["cost_usd"] - truth["cost"]) < 0.001, "the total is wrong"
        if bench.ccusage:
            env = home.env | {"PATH": bench.path}
            peer.append(timed([bench.ccusage, "daily", "--offline", "--json"], env)[0])
    bench.say(f"{name}: first import and report", f"{median(first):.2f} s")
    bench.say(f"{name}: repeated report", f"{median(repeated):.3f} s")
    bench.say(f"{name}: ccusage daily", f"{median(peer):.2f} s" if peer else "not installed")
    for command in COMMANDS:
        seconds = median(timed([SIDEMETER, *command.split()], home.env)[0] for _ in range(runs))
        bench.say(f"{name}: {command}", f"{seconds:.3f} s")
    with present(home.places, Config()) as (_, snapshot):
        for view in VIEWS:
            began = time.perf_counter()
            load_page(home.places, view, snapshot, None, 100)
            bench.say(f"{name}: {view} view", f"{time.perf_counter() - began:.3f} s")
    return home


def run(bench):
    for name, requests in (("small", 2000), ("large", 150_000)):
        folder = bench.kept / name
        on_history(bench, name, folder, homes.synthetic(folder, requests, bench.seed))
    folder = bench.kept / "real"
    on_history(bench, "real shapes", folder, homes.real_shapes(folder, 1100))
