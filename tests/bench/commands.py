"""One-shot commands and the deep views, beside ccusage."""

import json
import shutil
import subprocess
import time
from statistics import median

from sidemeter.config import Config
from sidemeter.events import Limit
from sidemeter.ingest.catch_up import open_writer
from sidemeter.monitor.lookout import Lookout
from sidemeter.ui.pages import load_page
from sidemeter.units import DAY, HOUR, MINUTE, now
from tests.bench import homes
from tests.home import SIDEMETER, Home

COMMANDS = (
    "--help",
    "status",
    "report --by agent --json",
    "report --by agent",
    "report --by session",
    "report --by branch",
    "report --by hour",
    "report --by turn",
    "report --by turn --json",
    "report --by turn --session {session}",
    "report --by project --since 36h",
    "misses",
    "misses --json",
    "why yesterday",
    "why --session {session}",
    "tools",
    "tools --json --project {project}",
    "limits",
    "status --json --session {session}",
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


def read_limits(home):
    """A week of a plan's readings, one for each point that a window rose."""
    week, readings = now() - 7 * DAY + 2 * HOUR, []
    for at in range(week, now(), 3 * MINUTE):
        for window, length in (("five_hour", 5 * HOUR), ("seven_day", 7 * DAY)):
            elapsed = (at - week) % length
            readings.append(Limit(window, at, 100 * elapsed // length, at - elapsed + length, home.places.account))
    writer = open_writer(home.places, Config(), now)
    writer.write(readings)
    writer.database.close()


def on_history(bench, name, claude, truth, runs=5):
    home, recent, first, repeated, peer = Home(bench.scratch(), claude), [], [], [], []
    for _ in range(runs):  # in turn, so that a slow moment falls on both
        shutil.rmtree(home.places.data, ignore_errors=True)
        recent.append(timed([SIDEMETER, "report", "--since", "3d"], home.env)[0])
        shutil.rmtree(home.places.data)
        for times in (first, repeated):
            seconds, output = timed([SIDEMETER, "report", "--json"], home.env)
            times.append(seconds)
            assert abs(json.loads(output)["total"]["cost_usd"] - truth["cost"]) < 0.001, "the total is wrong"
        if bench.ccusage:
            env = home.env | {"PATH": bench.path}
            peer.append(timed([bench.ccusage, "daily", "--offline", "--json"], env)[0])

    def say(what, times):
        ratio = f", {median(peer) / median(times):.2f}×" if peer else ""
        bench.say(f"{name}: {what}", f"{median(times):.3f} s{ratio}")

    bench.say(f"{name}: ccusage daily", f"{median(peer):.2f} s" if peer else "not installed")
    say("first report on three days", recent)
    say("first import and report", first)
    say("repeated report", repeated)
    session = home.json("report", "--by", "session")["rows"][0]["key"][:13]
    say("first tools", [timed([SIDEMETER, "tools"], home.env)[0]])
    read_limits(home)
    project = home.json("report", "--by", "project")["rows"][0]["key"]
    for command in COMMANDS:
        arguments = command.format(session=session, project=project).split()
        say(command, [timed([SIDEMETER, *arguments], home.env)[0] for _ in range(max(runs, 3))])
    snapshot = Lookout(home.places, Config()).look()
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
