"""The live screen in a pseudo-terminal: first frame, latency, CPU, memory and quitting."""

import os
import random
import shutil
import time
from functools import partial
from statistics import median, quantiles

from sidemeter.units import now
from tests import wire
from tests.bench import homes
from tests.home import SIDEMETER, Home, is_listening, wait_until
from tests.terminal import Terminal

_WATCHED_S = 30


def p95(samples):
    return quantiles(samples, n=20, method="inclusive")[-1]


def cpu_percent(process):
    process.cpu_percent()
    time.sleep(_WATCHED_S)
    return process.cpu_percent()


def mib(process):
    """With its child processes."""
    return f"{sum(each.memory_info().rss for each in (process, *process.children())) / 2**20:.0f} MiB"


def over_history(bench):
    """A new home whose history is the large corpus, unread."""
    homes.synthetic(bench.kept / "large", 150_000, bench.seed)
    home = Home(bench.scratch())
    (home.claude.path / "projects").mkdir(parents=True)
    for project in (bench.kept / "large/projects").iterdir():
        shutil.copytree(project, home.claude.path / "projects" / project.name, copy_function=os.link)
    return home


def first_frames(bench):
    frames, quits = [], []
    for _ in range(5):
        home = over_history(bench)
        with homes.busy_fleet(home, 5):
            pass
        with Terminal([SIDEMETER], home.env) as screen:
            screen.wait_for("Busy agent")
            frames.append(time.perf_counter() - screen.began)
            screen.wait_for("Loading history")
            time.sleep(1)
            quits.append(screen.quit())
    bench.say("first frame with live agents, first run over the large history", f"{median(frames):.2f} s")
    bench.say("quit while history loads", f"{median(quits):.2f} s")


def latencies(bench, home, screen, company):
    """Each event adds a known sum to a session whose total no other figure resembles."""
    session, cents = f"probe-{len(company)}", 100_000 * len(company)

    def by_otlp(number, step, write=0):
        figures = {"session.id": session, "cost_usd": step / 100, "cache_creation_tokens": write}
        home.post(wire.logs(wire.record(f"{session} {number}", **figures)))

    def by_transcript(number, step, write=0):
        tokens = wire.usage(0, step * 500 - write // 4, write=write)  # at Opus 5.5's prices
        wire.write(
            home.places, wire.reply(f"{session} {number}", 0, tokens, base=now(), sessionId=session), session=session
        )

    by_otlp(0, cents)
    ways = {
        "a cent by telemetry": (by_otlp, 1, 0),
        "a cent by transcript": (by_transcript, 1, 0),
        "a dollar by telemetry": (by_otlp, 100, 0),
        "a miss by telemetry": (by_otlp, 5, 10_000),
        "a miss by transcript": (by_transcript, 5, 10_000),
    }
    for name, (send, step, write) in ways.items():
        samples = []
        for _ in range(21):
            time.sleep(random.uniform(0.5, 1.5))
            cents += step
            samples.append(screen.time_until(f"{cents / 100:,.2f}", partial(send, cents, step, write)))
        # The first write of the cache cannot miss it.
        bench.say(f"{name} to screen, 95th percentile, {company}", f"{p95(samples[1:]):.3f} s")


def run(bench):
    first_frames(bench)
    home = over_history(bench)
    home.run("report")
    with Terminal([SIDEMETER], home.env) as screen:
        wait_until(lambda: is_listening(home.http_port))
        time.sleep(3)
        bench.say("CPU with no agents", f"{cpu_percent(screen.process):.1f}%")
        latencies(bench, home, screen, "quiet")
        with homes.busy_fleet(home, 30):
            time.sleep(20)  # past the burst that is drawn at full speed
            bench.say("CPU with 30 busy agents", f"{cpu_percent(screen.process):.1f}%")
            bench.say("memory with 30 busy agents", mib(screen.process))
            latencies(bench, home, screen, "busy")
            bench.say("quit", f"{screen.quit():.2f} s")
