"""Splits and totals beside the real Claude Code."""

import json
import re
import time

import pytest

from tests.home import wait_until
from tests.real_client.session import NEWEST, OLDEST, ONLY_SETUP, rig

pytestmark = pytest.mark.real_client

UNWATCHED = ("--no-debug", "--beside", "sleep 900")  # something must keep tmux open between clients


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_spend_splits_by_branch_skill_and_turn(tmp_path, version):
    with rig(tmp_path, "attribution", version, *ONLY_SETUP) as run:
        for _ in range(3):
            time.sleep(5)
            run.say("Go on.")
        wait_until(lambda: sum(request["kind"] == "work" for request in run.truth()) == 8)
        time.sleep(3)
        print(run.run("sidemeter report --by turn --branch fix")[1])
        assert {row["key"]: row["requests"] for row in run.report("branch")["rows"]} == {"fix-cart": len(run.truth())}
        assert {row["key"] for row in run.report("skill")["rows"]} == {"deploy", "tidy", "acme:lint", ""}
        assert [row["started_by"] for row in run.report("turn")["rows"] if row["key"]] == ["user"] * 4


class Terminals:
    """Further clients, with nothing but their transcripts for sidemeter to go by."""

    def __init__(self, run):
        self.run = run

    def open(self, name, options):
        self.run.tmux("new", "-d", "-s", name, f"cd ~/shop; exec claude {options}")
        self.run.sees("❯", target=name)
        time.sleep(3)

    def say(self, name, *lines):
        for line in lines:
            self.run.say(line, name)
            time.sleep(4)

    def assert_total_is_what_was_billed(self):
        text = (self.run.home / "otlp.jsonl").read_text()
        billed = sum(map(float, re.findall(r'"cost_usd", "value": {"doubleValue": ([\d.e-]+)', text)))
        assert self.run.report("day")["total"]["cost_usd"] == pytest.approx(billed, abs=1e-6)


def settled(run):
    wait_until(lambda: len(run.truth()) >= 7, 60)
    time.sleep(10)
    return Terminals(run)


def test_runs_side_by_side_and_a_crash_between_exits(tmp_path):
    with rig(tmp_path, "brief", NEWEST, *UNWATCHED) as run:
        terminals = settled(run)
        terminals.say("claude", "/exit")
        [session] = run.claudes_totals()
        for name in ("one", "two"):
            terminals.open(name, f"--resume {session}")
        for line in ("Go on.", "/compact", "/exit"):
            terminals.say("one", line)
            terminals.say("two", line)
        terminals.assert_total_is_what_was_billed()

        terminals.open("crash", f"--resume {session}")
        terminals.say("crash", "Go on.")
        time.sleep(6)  # for its telemetry, which is the measure here
        [file] = run.home.glob(".claude/sessions/*.json")
        run.run(f"kill -9 {json.loads(file.read_text())['pid']}")
        terminals.open("last", f"--resume {session}")
        terminals.say("last", "Go on.", "/compact", "/exit")
        terminals.assert_total_is_what_was_billed()


def test_an_older_clients_fork_of_a_cleared_session(tmp_path):
    with rig(tmp_path, "brief", OLDEST, *UNWATCHED) as run:
        terminals = settled(run)
        terminals.say("claude", "/clear")
        before = set(run.claudes_totals())
        terminals.say("claude", "Go on.", "/exit")
        [cleared] = set(run.claudes_totals()) - before
        for name, option in (("fork", "--fork-session"), ("parent", "")):
            terminals.open(name, f"--resume {cleared} {option}")
            terminals.say(name, "Go on.", "/exit")
        terminals.assert_total_is_what_was_billed()
