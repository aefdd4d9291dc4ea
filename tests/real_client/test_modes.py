"""Each way of running Claude Code shows its true rows and states, and stops as asked, with only `setup` done."""

import sqlite3
import time
from contextlib import closing

import pytest

from tests.home import wait_until
from tests.real_client.session import NEWEST, OLDEST, ONLY_SETUP, rig, with_config

pytestmark = pytest.mark.real_client

LEAD, BUSY = "Checkout clean-up", "tool working"


def assert_silent_since(run, stopped_at, seconds):
    time.sleep(seconds)
    last = run.last_requests()
    assert {agent for agent, at in stopped_at.items() if last.get(agent, 0) > at} == set()


def assert_answers(run):
    asked = time.time()
    run.say("Go on.")
    wait_until(lambda: run.last_requests()["main"] > asked)


@pytest.mark.parametrize("scenario", ["team", "team-panes"])
def test_teammates(tmp_path, scenario):
    reviewer, tester, writer = "reviewer: Review the diff", "tester: Rewrite every test", "writer: Update the docs"
    with rig(tmp_path, scenario, NEWEST, *ONLY_SETUP) as run:
        run.shows({LEAD: "waiting", reviewer: "idle", tester: BUSY, writer: "idle"})
        time.sleep(5)  # the lead answers their messages
        rows = run.agents()
        assert sorted(rows) == [LEAD, reviewer, tester, writer]
        assert {(rows[name]["kind"], rows[name]["parent"]) for name in (reviewer, tester, writer)} == {
            ("teammate", rows[LEAD]["key"])
        }
        assert rows[reviewer]["cost_usd"] > 0.6
        assert "parent" not in run.run("sidemeter stop tester --dry-run")[1]
        stopped_at = {"main": time.time()}
        stopped_at |= {"tester": run.stop_from_screen("tester"), "reviewer": run.stop_from_shell("Review the")}
        assert_silent_since(run, stopped_at, 18)
        run.shows({reviewer: "stopped", tester: "stopped", writer: "idle"})
        assert run.screen().count("■ stopped") == 2
        assert_answers(run)


def test_the_cost_guard_stops_a_teammate_in_a_pane(tmp_path):
    with rig(tmp_path, "team-panes", NEWEST, *with_config("[guards]\nagent_cost_usd = 0.6")) as run:
        run.shows({"reviewer: Review the diff": "stopped", "tester: Rewrite every test": BUSY})


@pytest.mark.parametrize("cleared", [False, True])
def test_a_workflow(tmp_path, cleared):
    with rig(tmp_path, "workflow", NEWEST, *ONLY_SETUP) as run:
        run.shows({"audit-routes": "working", "List the routes": "finished", "Audit orders.ts": "tool"})
        if cleared:
            run.say("/clear")
            time.sleep(3)
        run.shows({"audit-routes": "working", "Audit cart.ts": BUSY, "Audit orders.ts": "tool"})
        rows = run.agents()
        assert {row["parent"] for row in rows.values() if row["running"] and row["kind"] == "agent"} == {
            rows["audit-routes"]["key"]
        }
        stopped_at = {"main": time.time(), "cart": run.stop_from_shell("Audit cart")}
        run.shows({"audit-routes": "working", "Audit cart.ts": "stopped", "Audit users.ts": BUSY})
        started = set(run.last_requests())
        stopped_at |= dict.fromkeys(("orders", "users", "admin"), run.stop_from_screen("audit-routes"))
        assert_silent_since(run, stopped_at, 10)
        assert set(run.last_requests()) == started, "a queued agent started"
        run.shows(dict.fromkeys(("audit-routes", "Audit orders.ts", "Audit users.ts"), "stopped"))
        assert run.run("pgrep -f 'undef, 50[0]'")[0] == 1, "a stopped agent's command is still running"
        assert_answers(run)


@pytest.mark.parametrize(
    ("scenario", "version", "name"),
    [("loop", NEWEST, "Every minute"), ("loop", OLDEST, "Every minute"), ("wake-up", NEWEST, "Scheduled wake-up")],
)
def test_a_loop(tmp_path, scenario, version, name):
    with rig(tmp_path, scenario, version, *ONLY_SETUP) as run:
        run.shows({name: "scheduled"})
        wait_until(lambda: run.agents()[name]["runs"] and run.agents()[name]["cost_usd"], 150)
        time.sleep(3)
        loop = run.agents()[name]
        assert loop["usd_per_day"] == pytest.approx(
            loop["cost_usd"] / loop["runs"] * 86400 / loop["period_seconds"], rel=0.02
        )
        run.sees("a day if left running; 1 run so far")
        stopped_at = run.stop_from_shell(name) if version == OLDEST else run.stop_from_screen(name)
        assert_silent_since(run, {"main": stopped_at}, 65 if scenario == "loop" else 125)
        assert sorted(row["state"] for row in run.agents().values()) == ["stopped", "waiting"]
        assert_answers(run)
        assert run.run("grep -r 'the deploy' ~/.local/share/sidemeter ~/.claude/sidemeter")[0] == 1


def test_an_agent_on_a_permission_prompt_needs_you_and_no_guard_stops_it(tmp_path):
    with rig(tmp_path, "permission", NEWEST, *with_config('idle_after = "5s"\n[guards]\nagent_idle = "20s"')) as run:
        run.shows({"Apply the migration": "needs_you", "Run the test suite": "idle"})
        assert "needs you" in run.row("Apply the migration")
        assert "Apply" not in run.run("sidemeter stop --idle --dry-run")[1]
        run.shows({"Run the test suite": "stopped"}, 40)
        time.sleep(8)
        run.shows({"Apply the migration": "needs_you"}, 0)
        assert_silent_since(run, {"asker": run.stop_from_screen("Apply the migration")}, 5)
        run.shows({"Apply the migration": "stopped", LEAD: "waiting"})


def test_commands_at_work_are_not_idle_even_once_their_agents_are_parked(tmp_path):
    with rig(tmp_path, "commands", NEWEST, *with_config('idle_after = "20s"')) as run:
        states = {"Run the suite": "tool", "Watch the build": "tool", "Sleep on it": "idle"}
        run.shows(states, 60)
        assert ("busy" in run.row("Run the suite"), "busy" in run.row("Watch the build")) == (True, True)
        wait_until(lambda: run.agents()["Run the suite"]["detail"] == "its own background work", 200)
        time.sleep(25)
        run.shows(states, 0)
        assert ("busy" in run.row("Run the suite"), "idle" in run.row("Sleep on it")) == (True, True)


def test_a_headless_run(tmp_path):
    with rig(tmp_path, "headless", NEWEST, *ONLY_SETUP) as run:
        run.tmux("new", "-d", "cd ~/shop; claude -p 'JOB print'; echo $? >~/print.status")
        run.tmux("new", "-d", "cd ~/shop; claude -p 'JOB night'")
        run.shows({"Check the logs": BUSY})
        time.sleep(3)
        key = run.agents()["Check the logs"]["session"]
        stopped_at = run.stop_from_shell(key)
        assert_silent_since(run, {"print": stopped_at, "child": stopped_at}, 23)
        assert (tmp_path / "print.status").read_text() == "143\n"
        assert run.last_requests()["night"] > stopped_at + 10
        assert [row["state"] for row in run.agents().values() if row["session"] == key] == ["stopped"] * 2
        [night] = [row["key"] for row in run.agents().values() if row["running"] and row["name"] != LEAD]
        assert_silent_since(run, {"night": run.stop_from_screen(night[:8])}, 6)
        assert_answers(run)


def test_a_plan_limit(tmp_path):
    with rig(tmp_path, "limits", NEWEST, *ONLY_SETUP) as run:
        for _ in range(3):
            run.shows({LEAD: "waiting"})
            run.say("Go on.")
            time.sleep(3)
        run.shows({LEAD: "limited"})
        run.sees("; carries on by itself")
        assert run.agents()[LEAD]["resets_at"]
        run.press("Escape", target="claude")
        run.sees("will not carry on by itself")


def test_an_agent_that_ends_on_an_api_error_has_failed(tmp_path):
    with rig(tmp_path, "agent-trouble", NEWEST, *ONLY_SETUP) as run:
        run.shows({"Meet an outage": "failed", "Write a long reply": "working"}, 90)
        wait_until(lambda: "API error 500" in run.agents()["Meet an outage"]["detail"], 3)


@pytest.mark.parametrize("mishap", ["monitor frozen", "all frozen", "store locked", "file unreadable"])
def test_guards_stop_the_costly_agent_and_no_busy_one(tmp_path, mishap):
    config = with_config('[guards]\nagent_idle = "25s"\nagent_cost_usd = 4')
    serve = "setpriv --bounding-set=-dac_override,-dac_read_search sidemeter serve >~/serve.log 2>&1; :"
    with rig(tmp_path, "guards", NEWEST, *config, "--beside", serve) as run:
        run.shows({"Costly": BUSY, "Busy one": BUSY})
        if mishap == "store locked":
            with closing(sqlite3.connect(tmp_path / ".local/share/sidemeter/sidemeter.db")) as holder:
                holder.execute("BEGIN IMMEDIATE")
                time.sleep(50)
                assert "Stopped Costly" in (tmp_path / "serve.log").read_text()
        elif mishap == "file unreadable":
            for name in ("Busy one", "Costly"):
                next(tmp_path.rglob(f"agent-{run.agents()[name]['key']}.jsonl")).chmod(0o200)
            time.sleep(40)
        else:
            # tmux continues a pane's own process at once, so it is held too.
            who = "$(pgrep -f 'bin/sidemeter serv[e]')"
            if mishap == "all frozen":
                who = f"$(pgrep tmux) {who} $(pgrep -x claude) $(pgrep -x perl)"
            assert run.run(f'set -- {who}; kill -STOP "$@"; sleep 35; kill -CONT "$@"')[0] == 0
        wait_until(lambda: "Stopped Costly (guard: cost" in (tmp_path / "serve.log").read_text(), 40)
        stopped_at = time.time()
        assert_silent_since(run, {"costly": stopped_at}, 15)
        assert all(run.last_requests()[name] > stopped_at for name in ("one", "two", "three"))
        assert (tmp_path / "serve.log").read_text().count("Stopped") == 1


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_names_made_of_what_was_typed_are_kept_nowhere(tmp_path, version):
    with rig(tmp_path, "brief", version, *ONLY_SETUP) as run:
        for line in ("/clear", "check password hunter3", "/subtask check password hunter3", "/branch", "Go on."):
            time.sleep(5)
            run.say(line)
        run.sees("check password hunter3 (Br")
        assert "/subtask" in run.agents()
        assert run.run("grep -rl hunter3 ~/.local/share/sidemeter ~/.claude/sidemeter") == (1, "")
