"""Stopping from the shell, through the real plugin where Node.js is there to run it."""

import json
import os
import sqlite3
import subprocess
import time
from contextlib import closing
from functools import partial

import pytest

from sidemeter.control.plan import idle_targets, rechecked
from sidemeter.events import Activity
from sidemeter.running import Instance, Instances
from sidemeter.units import MINUTE, now
from tests import running
from tests.home import SIDEMETER, wait_until
from tests.running import needs_node, register
from tests.wire import SESSION, T0, append, notification, reply, usage, write

plugin = partial(running.plugin, agents=[{"id": "a11"}, {"id": "a12"}, {"id": "a2"}])


@pytest.fixture
def fleet(home):
    write(home.places, reply("main", -5, base=now()), {"type": "ai-title", "aiTitle": "Checkout"})
    for agent, task, parent, minutes in (
        ("a11", "Audit API", None, 0),
        ("a12", "Audit routes", "a11", 0),
        ("a2", "Build", None, 6),
    ):
        line = reply(agent, base=now() - minutes * MINUTE, tool="Bash", tokens=usage(write=100_000))
        write(home.places, line, agent=agent, task=task, parent=parent)
    home.run("setup", "--yes")
    with running.client(home):
        yield home


@needs_node
@pytest.mark.parametrize(
    ("arguments", "ended"),
    [
        (["audit api"], ["a11", "a12"]),
        (["a12"], ["a12"]),
        (["Bui", "a2"], ["a2"]),
        (["--idle"], ["a2"]),
        (["--idle", "7m"], []),
        (["Checkout"], ["a11", "a2", "a12"]),
    ],
)
def test_exactly_what_was_named_stops(fleet, arguments, ended):
    with plugin(fleet) as stopped:
        done = fleet.run("stop", *arguments, "--yes")
    assert (done.returncode, stopped, done.stdout.count("Stopped ")) == (0, ended, len(ended)), done.stderr
    assert list(fleet.claude.mailbox.stops.iterdir()) == []


@needs_node
def test_a_dry_run_and_a_no_say_what_would_end_and_end_nothing(fleet):
    with plugin(fleet) as stopped:
        said = fleet.run("stop", "--idle", "5m", "--dry-run").stdout
        assert fleet.run("stop", "Build", typed="n\n").returncode == 1
    assert "Build (a2): idle 6m" in said
    assert "waiting on Bash" in said
    assert "if left: ~$0.50 to wake, its cache being cold" in said
    assert "if stopped now: its parent, Checkout, wakes for ~<$0.001" in said
    assert stopped == []


@needs_node
@pytest.mark.parametrize(
    ("mode", "why"),
    [
        ("refuses", "TaskStop is not allowed"),
        ("ignores", "has not confirmed"),
        ("renamed", "has not confirmed"),
        ("late", "already finished"),
    ],
)
def test_an_unconfirmed_stop_says_why_and_fails(fleet, mode, why):
    with plugin(fleet, mode):
        done = fleet.run("stop", "Build", "--yes")
    assert (done.returncode, why in done.stderr, "Stopped" in done.stdout) == (1, True, False)


@needs_node
def test_a_stale_request_stops_nothing(fleet):
    with plugin(fleet) as stopped:
        time.sleep(0.1)
        run = json.loads((fleet.claude.mailbox.reports / f"{SESSION}.json").read_text())["run"]
        for name, expires in (
            (f"{run}-old", now() - 1),
            (f"{run}-far", now() + 60 * MINUTE),
            ("earlier-run", now() + 5000),
        ):
            append(fleet.claude.mailbox.stops / f"{name}.json", {"agents": ["a2"], "expires": expires})
        time.sleep(0.5)
    assert stopped == []


@needs_node
def test_a_folder_that_others_can_reach_is_refused(fleet):
    fleet.claude.mailbox.path.chmod(0o777)
    with plugin(fleet) as stopped:
        assert "other users" in fleet.run("stop", "Build", "--yes").stderr
    assert stopped == []


@needs_node
def test_the_plugin_brings_the_live_total_the_limits_and_the_context(fleet):
    with plugin(fleet):
        assert fleet.total()["cost_usd"] == 5
        assert "5h 62% resets" in fleet.run("status").stdout
        assert fleet.json("context")["threads"][0]["fixed_tokens"] == 2400


@needs_node
def test_a_changed_call_is_quiet_in_claude_code_and_visible_here(fleet):
    with plugin(fleet, "changed") as stopped:
        assert "reading usage: TypeError" in fleet.run("doctor").stdout
        assert fleet.run("stop", "Build", "--yes").returncode == 0
    assert stopped == ["a2"]


@needs_node
def test_a_guard_stops_and_records_its_reason(fleet):
    fleet.configure('[guards]\nagent_idle = "5m"')
    with plugin(fleet) as stopped, fleet.serving():
        wait_until(lambda: "Stopped Build (guard: idle 6m" in fleet.log())
    assert stopped == ["a2"]


@needs_node
def test_only_one_of_two_monitors_makes_a_guards_stop(fleet):
    def fall_idle(agent, task):
        write(fleet.places, reply(agent, base=now() - 20 * MINUTE, tool="Bash"), agent=agent, task=task)
        wait_until(lambda: f"Stopped {task}" in fleet.log("second.log"))

    fleet.configure('[guards]\nagent_idle = "15m"')
    agents = [{"id": "a3"}, {"id": "a4"}]
    with plugin(fleet, agents=agents) as stopped, fleet.serving() as first, fleet.serving(log="second.log"):
        wait_until(lambda: "waiting for its port" in fleet.log("second.log"))
        fall_idle("a3", "Lint")
        time.sleep(2)
        first.terminate()
        fall_idle("a4", "Pack")
    with closing(sqlite3.connect(fleet.places.store)) as store:
        steps = store.execute("SELECT count(*) FROM thread_events WHERE body LIKE '%guard: idle%'").fetchone()
    assert steps == (4,), "each stop is asked for once, and confirmed once"
    assert (stopped, fleet.log("second.log").count("▲ Stopped")) == (["a3", "a4"], 2)


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["Build"], "/tasks"),
        (["Audit"], "more than one"),
        (["nobody"], "no running agent"),
        ([""], "no running agent"),
        ([], "--idle"),
        (["--idle", "5"], "like 90s"),
    ],
)
def test_what_cannot_be_done_says_why(fleet, arguments, why):
    done = fleet.run("stop", *arguments, "--yes")
    assert (done.returncode, why in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(
    ("answer", "status"), [("""echo '[{"id": "job1", "state": "stopped"}]'""", 0), ("echo no daemon >&2; exit 3", 1)]
)
def test_a_background_session_stops_through_claude(home, answer, status):
    register(home, os.getpid(), kind="bg", jobId="job1", name="Nightly")
    append(home.folder / "bin/claude", "#!/bin/sh", 'echo "$@" >> ~/asked', answer).chmod(0o755)
    done = home.run("stop", "Nightly", "--yes")
    assert (done.returncode, (home.folder / "asked").read_text().splitlines()[0]) == (status, "stop job1")
    assert ("no daemon" in done.stderr) == bool(status)


def test_a_second_source_saying_that_an_agent_is_parked_is_not_its_waking(books):
    books.viewer.observe(Instances((Instance(SESSION, T0, checked=True),)))
    books.write(reply("a"), agent="a1")
    books.write(notification("a1", 1, "completed", "waiting on its own background work"))
    asked = idle_targets(books.snapshot(4))
    books.writer.write([Activity("a1", T0 + 3000, "parked", verdict=True)])
    assert [target.changed for target in rechecked(asked, books.snapshot(5), for_idleness=True)] == [""]


def test_the_question_says_that_a_background_session_hands_its_work_on(home):
    register(home, os.getpid(), kind="bg", jobId="job1", name="Nightly")
    assert "to its next process" in home.run("stop", "Nightly", "--dry-run").stdout


def test_an_interactive_session_is_never_ended(home):
    register(home, os.getpid(), kind="interactive", name="Mine")
    assert "never ends one" in home.run("stop", "Mine", "--yes").stderr


@needs_node
@pytest.mark.parametrize(
    ("where", "why"), [({"agent": "a2"}, "it woke"), ({"agent": "a3", "task": "New", "parent": "a2"}, "another agent")]
)
def test_a_yes_covers_only_what_the_question_named(fleet, where, why):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with plugin(fleet) as stopped, subprocess.Popen([SIDEMETER, "stop", "--idle"], env=fleet.env, **pipes) as asking:
        assert asking.stdout.readline() == b"To stop:\n"
        write(fleet.places, reply("later", base=now(), tool="Bash"), **where)
        errors = asking.communicate(b"y\n")[1].decode()
    assert (asking.returncode, why in errors, stopped) == (1, True, [])
