"""Causes, warnings, rates and plan limits beside the real Claude Code."""

import json
import time

import pytest

from tests.home import wait_until
from tests.real_client.session import HERE, NEWEST, ONLY_SETUP, rig, with_config

pytestmark = pytest.mark.real_client

LOGGED = "[alerts]\ncommand = ['sh', '-c', 'cat >>~/alerts.jsonl']\n"


def script(folder, **scenario):
    path = folder / "scenario.json"
    path.write_text(json.dumps({"model": "claude-opus-5-5", "context": 24000} | scenario))
    return path


def asked(run, command):
    return json.loads(run.run(f"sidemeter {command} --json")[1])


def alerts(run):
    path = run.home / "alerts.jsonl"
    return [json.loads(line)["kind"] for line in path.read_text().splitlines()] if path.exists() else []


def test_a_limit_that_rises_for_ten_minutes_is_forecast_and_then_hit(tmp_path):
    wait = {"tool": "Bash", "input": {"command": "perl -e 'select undef, undef, undef, 29'"}}
    rising = [wait | {"limits": {"5h-utilization": round(0.4 + step / 100, 2)}} for step in range(20)]
    refused = {"status": 429, "limits": {"status": "rejected", "5h-utilization": 1.0}}
    limits = json.loads((HERE / "scenarios/limits.json").read_text())["limits"] | {"7d-reset": 30_000}
    scenario = script(tmp_path, limits=limits, moves=[*rising, {}, refused])
    with rig(tmp_path / "home", scenario, NEWEST, *with_config(LOGGED)) as run:
        time.sleep(120)
        assert {(each["forecast"], each["full_at"]) for each in asked(run, "limits")["limits"]} == {("unknown", None)}
        wait_until(lambda: sum(request["kind"] == "work" for request in run.truth()) == 21, 600)
        time.sleep(5)
        print(run.screen(), run.run("sidemeter limits; sidemeter status")[1])
        five_hours = asked(run, "limits")["limits"][0]
        assert (five_hours["percent"], five_hours["forecast"]) == (59, "fills")
        assert five_hours["percent_per_hour"] == pytest.approx(115, rel=0.1)
        assert [each["estimated_share"] for each in five_hours["sessions"]] == [1]
        assert alerts(run) == ["limit_forecast"]

        run.say("Go on.")
        run.sees("The 5h plan limit is hit")
        time.sleep(5)
        five_hours = asked(run, "limits")["limits"][0]
        assert (five_hours["forecast"], five_hours["hits"]) == ("full", 1)
        assert alerts(run) == ["limit_forecast", "limit_hit"]


def test_a_waiting_main_thread_is_warned_of_until_it_is_answered(tmp_path):
    config = with_config(LOGGED + 'expiry_warning = "280s"')
    with rig(tmp_path / "home", script(tmp_path, context=200_000), NEWEST, *config) as run:
        run.sees("Cold in", 60)
        assert "then ~$1.00 to wake: " in run.screen()
        print(run.screen())
        [session] = asked(run, "agents")["agents"]
        status, line = run.run(f"echo '{json.dumps({'session_id': session['key']})}' | sidemeter status --session -")
        assert (status, "cold at" in line, "not collecting" in line) == (0, True, False)
        run.say("Go on.")
        wait_until(lambda: "Cold in" not in run.screen(), 5)
        assert alerts(run) == ["expiry"]


def test_the_causes_of_a_switch_a_rewind_and_a_resume(tmp_path):
    moves = [{}, {}, {"context": 80_000}, {"context": 60_000}, {"context": 60_000}]
    scenario = script(tmp_path, context=60_000, moves=moves, misses={"3": "full"})
    with rig(tmp_path / "home", scenario, NEWEST, *ONLY_SETUP) as run:
        time.sleep(3)
        run.say("/model sonnet")
        time.sleep(2)
        run.press("Enter", target="claude")
        for typed in ("Second.", "Third.", "/rewind"):
            run.say(typed)
            time.sleep(3)
        run.press("Up", "Enter", "Enter", target="claude")
        time.sleep(2)
        run.say(" Again.")
        time.sleep(3)
        run.tmux("new", "-d", "-s", "again", "sleep 6; cd ~/shop; exec claude --continue")
        run.say("/exit")
        run.sees("❯", target="again")
        time.sleep(3)
        run.say("Fourth.", "again")
        time.sleep(5)
        print(run.run("sidemeter misses")[1])
        assert [each["cause"] for each in asked(run, "misses")["misses"]] == ["resume", "rewind", "model"]


def test_rates_are_steady_and_a_stop_shows_in_the_total_at_once(tmp_path):
    with rig(tmp_path, "stop", NEWEST, *ONLY_SETUP) as run:
        time.sleep(100)
        rows = [row for row in run.agents().values() if row["kind"] == "agent"]
        print([(row["name"], row["state"], row["usd_per_hour"]) for row in rows], run.screen())
        spending = [row for row in rows if row["usd_per_hour"]]
        assert {row["name"] for row in rows if row not in spending} == {"Blocked shell", "Blocked screen"}
        run.stop_from_shell("Busy shell")
        others = sum(row["usd_per_hour"] for row in spending if row["name"] != "Busy shell")
        assert asked(run, "status")["usd_per_hour"] == pytest.approx(others, rel=0.08)
