"""Ten times the usual size: 1.5 million requests, 300 live agents, and a week left open."""

import shutil
import time
from statistics import median

import psutil

from sidemeter.config import Config
from sidemeter.ingest.catch_up import open_writer
from sidemeter.monitor.viewer import Viewer
from sidemeter.request import Request
from sidemeter.store.database import Database
from sidemeter.store.reader import Reader
from sidemeter.ui.tree import Tree
from sidemeter.units import DAY, HOUR, MINUTE, now
from tests.bench import commands, homes, ingest
from tests.bench.screen import cpu_percent, mib
from tests.home import SIDEMETER, Home, wait_until
from tests.terminal import Terminal
from tests.wire import OPUS


def week(bench):
    """Thirty agents at a time, replaced every hour, in sessions that last a day. The clock is simulated."""
    home, clock = Home(bench.scratch()), [now() - 7 * DAY]
    writer = open_writer(home.places, Config(), lambda: clock[0])
    viewer, tree = Viewer(Reader(Database(home.places.store)), MINUTE), Tree("start")
    for day in range(7):
        frames = []
        for minute in range(DAY // MINUTE):
            clock[0] += MINUTE
            usage = (OPUS, 5, 300, 40_000 + minute % 60 * 900, 900)
            agents = [(f"s{day}-{n % 5}", f"a{day}-{minute // 60}-{n}") for n in range(30)]
            writer.write(
                [Request("otlp", f"{agent} {minute}", "", s, agent, clock[0], "agent", *usage) for s, agent in agents]
            )
            if clock[0] % HOUR < MINUTE:
                writer.tidy()
            if minute % 7:
                continue
            began = time.perf_counter()
            tree.items(viewer.snapshot(clock[0]), 20, selected="", with_notes=True, hold_still=False)
            frames.append(time.perf_counter() - began)
        if day in (0, 1, 6):
            bench.say(f"week, day {day + 1}: a snapshot with every agent changed", f"{median(frames) * 1000:.1f} ms")
            bench.say(f"week, day {day + 1}: memory", mib(psutil.Process()))


def run(bench):
    week(bench)
    folder = bench.kept / "huge"
    history = commands.on_history(bench, "ten times", folder, homes.synthetic(folder, 1_500_000, bench.seed), runs=1)
    home = Home(bench.scratch())  # the same store, under a fleet of its own
    shutil.copytree(history.places.data, home.places.data)
    ingest.over_history(bench, "ten times", history)
    with homes.busy_fleet(home, 300) as story, Terminal([SIDEMETER], home.env) as screen:
        screen.wait_for("Busy agent")
        wait_until(lambda: not any(client.telemetry for client in story.clients), 120)  # the fleet's backlog
        time.sleep(10)
        bench.say("ten times: CPU with 300 busy agents", f"{cpu_percent(screen.process):.1f}%")
        bench.say("ten times: memory with 300 busy agents", mib(screen.process))
