"""Guards beside real processes: they stop what they should, whatever befalls the monitor, and nothing else."""

import signal
import sqlite3
import time
from contextlib import closing

import pytest

from sidemeter.units import MINUTE, now
from tests.home import wait_until
from tests.running import client, live_rows, needs_node, plugin
from tests.wire import SESSION, call, reply, usage, write

pytestmark = needs_node

AGENTS = [{"id": "a1"}, {"id": "a2"}, {"id": "a3"}]


@pytest.fixture
def process(home):
    home.run("setup", "--yes")
    write(home.places, reply("main", base=now()))
    with client(home) as started:
        yield started


def step(home, agent, tokens=None):
    name = f"{agent} {time.time()}"
    write(home.places, reply(name, base=now(), tokens=tokens, tool="Read"), agent=agent)


def test_of_three_long_commands_only_the_one_that_does_nothing_is_stopped(home, process):
    home.configure('idle_after = "1s"\n[guards]\nagent_idle = "2s"')
    commands = {"a1": "while :; do :; done", "a2": "while sleep 1; do echo 'ok'; done", "a3": "sleep 500"}
    for agent, command in commands.items():
        write(home.places, call(agent, 0, "Bash", {"command": command}, base=now() - 10 * MINUTE), agent=agent)
        process.run(command, home.folder / f"{agent}.output")
    wait_until(lambda: (home.folder / "a2.output").exists() and (home.folder / "a2.output").stat().st_size)
    assert [(row["state"], row["busy"]) for key, row in sorted(live_rows(home).items()) if key != SESSION] == [
        ("tool", True),
        ("tool", True),
        ("idle", False),
    ]
    with plugin(home, agents=AGENTS) as stopped, home.serving():
        wait_until(lambda: "Stopped agent a3" in home.log())
        time.sleep(2)
    assert stopped == ["a3"]


@pytest.mark.parametrize("mishap", ["frozen", "locked", "unreadable"])
def test_a_busy_agent_is_left_and_a_costly_one_is_stopped(home, process, mishap):
    home.configure('[guards]\nagent_idle = "4s"\nagent_cost_usd = 1')
    step(home, "a1")
    transcript = write(home.places, agent="a1")
    with (
        plugin(home, agents=AGENTS) as stopped,
        home.serving(prefix=home.unprivileged) as monitor,
        closing(sqlite3.connect(home.places.store)) as holder,
    ):
        if mishap == "frozen":
            monitor.send_signal(signal.SIGSTOP)
        elif mishap == "locked":
            holder.execute("BEGIN IMMEDIATE")
        else:
            transcript.chmod(0o200)
        step(home, "a2", usage(output=100_000))
        for second in range(9):
            step(home, "a1")
            time.sleep(1)
            if second == 5:
                monitor.send_signal(signal.SIGCONT)
        wait_until(lambda: step(home, "a1") or time.sleep(0.5) or "Stopped agent a2 (guard: cost" in home.log())
    assert stopped == ["a2"]
    assert ("idle guard is on hold" in home.log()) == (mishap == "unreadable")


def test_claude_codes_own_figure_for_an_agent_counts(home, process):
    home.configure("[guards]\nagent_cost_usd = 1")
    step(home, "a1")
    with plugin(home, agents=[{"id": "a1", "cost": {"usd": 1.5}}]) as stopped, home.serving():
        wait_until(lambda: "guard: cost $1.50" in home.log())
    assert stopped == ["a1"]


def test_a_guard_that_cannot_act_says_so(home, process):
    home.configure("[guards]\nagent_cost_usd = 1")
    step(home, "a1")
    with home.serving():
        assert wait_until(lambda: "guards cannot stop agents in session 11111111" in home.log())
