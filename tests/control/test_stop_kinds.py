"""Stopping teammates, workflows, loops and `claude -p`, and stopping when things are not as they should be."""

import os
import pty
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from sidemeter.clients.claude_code.plugin_report import plugin_statuses
from sidemeter.units import now
from tests.running import client, live_rows, needs_node, plugin, register
from tests.wire import SESSION, append, call, reply, result, write

JOB = {"id": "j1", "cron": "* * * * *", "humanSchedule": "Every minute", "recurring": True, "prompt": "swordfish"}
FLEET = {
    "agents": [{"id": "atester-1", "teammateId": "tester@t", "description": "Rewrite every test"}],
    "runs": {"wf_1": {"task": "w1", "agents": ["a1", "a2"]}},
    "jobs": [JOB],
}


@pytest.fixture
def session(home):
    at = now()
    launch = {"status": "async_launched", "runId": "wf_1", "taskId": "w1", "workflowName": "audit-routes"}
    write(
        home.places,
        result("w", 0, launch, base=at),
        reply("main", base=at),
        {"type": "ai-title", "aiTitle": "Checkout"},
    )
    for agent in ("a1", "a2"):
        write(
            home.places,
            call(agent, 0, "Bash", base=at),
            agent=agent,
            run="wf_1",
            task=f"Audit {agent}",
            inWorkflowRun=True,
        )
    write(
        home.places,
        call("t", 0, "Bash", base=at),
        agent="atester-1",
        task="Rewrite every test",
        name="tester",
        teamName="t",
    )
    home.run("setup", "--yes")
    with client(home):
        yield home


@needs_node
@pytest.mark.parametrize(
    ("name", "asked", "stopped"),
    [
        ("tester", ["atester-1"], ["atester-1"]),
        ("Rewrite", ["atester-1"], ["atester-1"]),
        ("Audit a1", ["a1"], ["a1"]),
        ("audit-routes", ["w1"], ["a1", "a2", "wf_1"]),
        ("Every minute", ["j1"], ["j1-11111111"]),
        ("Checkout", ["atester-1", "j1", "w1"], ["a1", "a2", "atester-1", "j1-11111111", "wf_1"]),
    ],
)
def test_each_kind_is_stopped_in_its_own_way_and_then_says_so(session, name, asked, stopped):
    with plugin(session, **FLEET) as calls:
        done = session.run("stop", name, "--yes")
        rows = live_rows(session)
    assert (done.returncode, sorted(calls)) == (0, asked), done.stderr
    assert sorted(key for key, row in rows.items() if not row["running"]) == stopped
    assert {rows[key]["state"] for key in stopped} == {"stopped"}
    assert "swordfish" not in (session.claude.mailbox.reports / f"{SESSION}.json").read_text()


@needs_node
def test_no_kind_is_called_stopped_on_the_strength_of_the_call_alone(session):
    with plugin(session, "ignores", **FLEET):
        done = session.run("stop", "tester", "Audit a1", "loop", "--yes")
    assert (done.returncode, done.stderr.count("has not confirmed"), "Stopped" in done.stdout) == (1, 3, False)


@needs_node
def test_the_tree_for_scripts(session):
    with plugin(session, **FLEET):
        rows = live_rows(session)
    assert {key: (row["kind"], row["parent"], row["state"]) for key, row in rows.items()} == {
        SESSION: ("session", None, "waiting"),
        "wf_1": ("workflow", SESSION, "working"),
        "a1": ("agent", "wf_1", "tool"),
        "a2": ("agent", "wf_1", "tool"),
        "atester-1": ("teammate", SESSION, "tool"),
        "j1-11111111": ("schedule", SESSION, "scheduled"),
    }
    assert rows["wf_1"]["cost_usd"] == rows["a1"]["cost_usd"] * 2 > 0
    assert {(row["client"], row["session"]) for row in rows.values()} == {("claude-code", SESSION)}
    assert "    Audit a1" in session.run("agents").stdout


def test_a_session_with_the_released_plugin_is_shown_and_doctor_says_what_to_do(session):
    write(session.places, call("c", 1, "CronCreate", JOB, base=now()), result("c", 1, JOB, base=now()))
    agents = [{"id": "atester-1", "status": "idle", "since": now() + 5000, "description": "Rewrite every test"}]
    append(
        session.claude.mailbox.reports / f"{SESSION}.json",
        {"session": SESSION, "run": "r", "at": now(), "agents": agents},
    )
    assert live_rows(session)["j1-11111111"]["state"] == "scheduled"
    assert "older sidemeter plugin" in session.run("stop", "loop", "--yes").stderr
    assert "Checkout runs an older one" in session.run("doctor").stdout
    append(session.claude.plugin / "hooks/register.js", "// as released")
    assert "Run `sidemeter setup`, then restart" in session.run("doctor").stdout


def test_a_report_caught_in_mid_write_is_read_again(session):
    report = append(session.claude.mailbox.reports / f"{SESSION}.json")
    finish = threading.Timer(0.1, append, (report, {"session": SESSION, "run": "r", "at": now()}))
    finish.start()
    assert [status.session for status in plugin_statuses([session.claude], [SESSION])] == [SESSION]
    finish.join()


@needs_node
@pytest.mark.parametrize("fault", ["read-only", "locked"])
def test_a_store_that_cannot_be_written_does_not_keep_a_stop_from_happening(session, fault):
    session.total()
    with closing(sqlite3.connect(session.places.store)) as holder, plugin(session, **FLEET) as calls:
        if fault == "locked":
            holder.execute("BEGIN IMMEDIATE")
        else:
            session.places.store.chmod(0o400)
        done = session.run("stop", "tester", "--yes", prefix=session.unprivileged)
    assert (done.returncode, calls, "could not record" in done.stderr) == (0, ["atester-1"], True), done.stderr


def test_a_headless_run_is_sent_sigterm(home):
    write(home.places, call("a", 0, "Bash", base=now()))
    with client(home, "-p", entrypoint="sdk-cli", name="shop-5a", startedAt=now()) as process:
        done = home.run("stop", "shop-5a", "--yes")
        assert (done.returncode, process.wait(5)) == (0, -signal.SIGTERM), done.stderr
    assert live_rows(home)[SESSION]["state"] == "stopped"


@pytest.mark.parametrize(
    "doubt",
    [
        {"entrypoint": "sdk-ts"},
        {"entrypoint": "cli"},
        {"procStart": "1"},
        {"startedAt": 0},
        {"pidDomain": "linux:elsewhere:pid:[1]"},
    ],
)
def test_a_process_that_may_be_anything_else_is_not_signalled(home, doubt):
    with client(home, "-p", **({"entrypoint": "sdk-cli", "name": "shop-5a", "startedAt": now()} | doubt)) as process:
        assert (home.run("stop", "shop-5a", "--yes").returncode, process.poll()) == (1, None)


def test_an_interactive_session_that_inherited_the_entry_point_is_not_signalled(home):
    ours, theirs = pty.openpty()
    script = "import os, sys; os.open(os.ttyname(0), os.O_RDWR); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=theirs, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        process.stdout.readline()
        register(home, process.pid, entrypoint="sdk-cli", name="Mine")
        done = home.run("stop", "Mine", "--yes")
        assert ("never ends one" in done.stderr, process.poll()) == (True, None)
        os.write(ours, b"\n")
    os.close(ours)
    os.close(theirs)
