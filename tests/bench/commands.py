"""One-shot commands and the deep views, beside ccusage."""

import json
import shutil
import subprocess
import time
from contextlib import closing
from statistics import median

from sidemeter.config import Config
from sidemeter.events import Limit
from sidemeter.ingest.catch_up import open_writer
from sidemeter.monitor.lookout import Lookout
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from sidemeter.store.sums import Query
from sidemeter.ui.pages.advice import AdvicePage
from sidemeter.ui.pages.context import ContextPage
from sidemeter.ui.pages.limits import LimitsPage
from sidemeter.ui.pages.log import LogPage
from sidemeter.ui.pages.page import Look
from sidemeter.ui.pages.requests import MissesPage
from sidemeter.ui.pages.spend import SPLITS, SpendPage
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
            readings.append(Limit(window, at, 100 * elapsed // length, at - elapsed + length, home.claude.account))
    writer = open_writer(home.places, Config(), now)
    writer.write(readings)
    writer.database.close()


def time_pages(bench, name, home):
    """Each view; and at each level of the explorer, opening its dearest row and the slowest split of that."""
    snapshot = Lookout(home.places, Config()).look()

    def load(page, with_lines=True):
        began = time.perf_counter()
        with closing(Database(home.places.store)) as database:
            look = Look(Reader(database), snapshot, 100)
            table = page.table(look)
            if with_lines:
                page.lines(look)
        return time.perf_counter() - began, table

    page = SpendPage("History", Query())
    for view in (MissesPage(), ContextPage(), AdvicePage(), LimitsPage(), LogPage(), page):
        bench.say(f"{name}: {view.title} view", f"{load(view)[0]:.3f} s")
    for level in ("day", "session", "turn", "agent"):
        page.listing = level
        page = page.opened(max(load(page)[1].rows, key=lambda row: row.tally.cost))
        bench.say(f"{name}: opening a {level}", f"{load(page)[0]:.3f} s")
        times = {}
        for page.listing in SPLITS:
            times[page.listing] = load(page, with_lines=False)[0]
        bench.say(f"{name}: its slowest split, by {max(times, key=times.get)}", f"{max(times.values()):.3f} s")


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
    time_pages(bench, name, home)
    return home


def run(bench):
    for name, requests in (("small", 2000), ("large", 150_000)):
        folder = bench.kept / name
        on_history(bench, name, folder, homes.synthetic(folder, requests, bench.seed))
    folder = bench.kept / "real"
    on_history(bench, "real shapes", folder, homes.real_shapes(folder, 1100))
