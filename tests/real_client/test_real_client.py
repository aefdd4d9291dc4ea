"""sidemeter beside the real Claude Code, which talks to a scripted model. No account is needed."""

import json
import re
import time

import pytest

from tests.home import wait_until
from tests.real_client.session import NEWEST, OLDEST, ONLY_SETUP, rig, with_config

pytestmark = pytest.mark.real_client

LONG_MEMORY = "mkdir -p {0}; seq 260 | sed 's/^/- note /' >{0}/MEMORY.md".format(
    "~/.claude/projects/-home-dev-shop/memory"
)


@pytest.mark.parametrize(
    ("version", "protocol"), [(OLDEST, "grpc"), ("2.1.312", "http/protobuf"), (NEWEST, "http/json")]
)
def test_the_screen_ends_equal_to_what_was_billed(tmp_path, version, protocol):
    with rig(tmp_path, "fleet", version, "--otlp", protocol, "--beside", "sidemeter", "--before", LONG_MEMORY) as run:
        run.sees("Migrate order tables: missed the cache", 120)
        run.press("3")
        run.sees("MEMORY.md was cut")
        run.press("1")
        wait_until(lambda: "finished" in run.row("Refactor payment retries"), 180)
        time.sleep(12)
        run.say("/exit")
        run.sees("ended")
        time.sleep(3)

        truth, report, [claudes] = run.truth(), run.report("agent"), run.claudes_totals().values()
        truth = without_dropped_summaries(truth, report)
        print(run.screen())
        assert report["total"]["cost_usd"] == pytest.approx(claudes, abs=1e-6)
        assert report["total"]["estimated_requests"] == 0
        assert run.screen().startswith(f" ${claudes:.2f} today")
        assert report["total"]["requests"] == len(truth)
        for row in (row for row in report["rows"] if row["key"] != row["session"]):
            billed = [request for request in truth if request["agent_id"] == row["key"]]
            assert row["requests"] == len(billed)
            assert row["summaries"] == sum(request["kind"] == "summary" for request in billed)
            assert row["cache_misses"] == sum(bool(request["miss"]) for request in billed)
            for tokens in ("input", "output", "cache_read", "cache_write"):
                assert row[f"{tokens}_tokens"] == sum(request[tokens] for request in billed)
            assert f" {row['cost_usd']:.2f}" in run.row(row["name"])


def without_dropped_summaries(truth, report):
    """A summary still in flight when its agent finishes can be reported nowhere, not even in Claude Code's total."""
    dropped = []
    for row in report["rows"]:
        billed = [request for request in truth if request["agent_id"] == row["key"]]
        if len(billed) == row["requests"] + 1:
            at_the_end = [request for request in billed if request["at"] > billed[-1]["at"] - 2]
            dropped += [request for request in at_the_end if request["kind"] == "summary"]
    return [request for request in truth if request not in dropped]


def assert_only_these_ended(run, stopped_at):
    time.sleep(10)
    last = run.last_requests()
    assert {agent for agent, at in stopped_at.items() if last[agent] > at} == set()
    assert last["bystander"] > max(stopped_at.values()) + 3
    run.say("Go on.")
    wait_until(lambda: any(request["agent"] == "main" and request["at"] > time.time() - 2 for request in run.truth()))
    run.press("Escape")
    assert "stopped" not in run.row("Update the docs")
    assert "running again" not in run.screen()


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_busy_blocked_and_parent_agents_stop(tmp_path, version):
    with rig(tmp_path, "stop", version, *ONLY_SETUP) as run:
        run.sees("Child screen")
        run.sees("Child shell")
        time.sleep(4)
        stopped_at = {}
        for way, stop in (("screen", run.stop_from_screen), ("shell", run.stop_from_shell)):
            for kind in ("Busy", "Blocked", "Lead"):
                stopped_at[f"{kind.lower()}-{way}"] = stop(f"{kind} {way}")
            stopped_at[f"child-{way}"] = stopped_at[f"lead-{way}"]
        assert_only_these_ended(run, stopped_at)
        assert run.screen().count("■ stopped") == 8
        assert run.run("pgrep -f 'undef, 50[0]'")[0] == 1, "a stopped agent's command is still running"
        run.open_log()
        run.sees("Waking its parent cost $")


def test_parked_agents_are_idle_warned_of_and_stopped(tmp_path):
    """The client parks an agent once its command has run for three minutes."""
    with rig(tmp_path, "park", NEWEST, *with_config('[alerts]\nexpiry_warning = "280s"')) as run:
        run.sees("to wake: Parked")
        wait_until(lambda: sum(r["agent"].startswith("parked") and r["kind"] == "work" for r in run.truth()) == 4, 240)
        wait_until(lambda: run.run("sidemeter stop --idle --dry-run")[1].count("its own background work") == 2)
        print(run.screen())
        time.sleep(4)  # the parent answers their reports
        last_of_parent = run.last_requests()["main"]
        run.stop_from_shell("Parked shell")
        wait_until(lambda: "■ stopped" in run.row("Parked shell") and "idle" in run.row("Parked screen"))
        run.press("X")
        began = time.time()
        run.tmux("send-keys", "-t", "monitor", "X")
        run.sees("■ Stopped Parked screen")
        print(f"from the screen: confirmed in {time.time() - began:.2f} s")
        time.sleep(3)
        assert run.last_requests()["main"] == last_of_parent, "the question said that no parent would wake"
        assert_only_these_ended(run, dict.fromkeys(("parked-screen", "parked-shell"), time.time()))
        run.open_log()
        wait_until(lambda: len(re.findall("■ Stopped .*?The stop cost nothing", run.screen())) == 2)
        assert run.run("pgrep -f 'undef, 50[0]'")[0] == 1, "a stopped agent's command is still running"


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_background_sessions_stop(tmp_path, version):
    with rig(tmp_path, "brief", version, *ONLY_SETUP) as run:
        for way in ("shell", "screen"):
            job = re.search(r"claude stop (\w+)", run.run("cd ~/shop; claude --bg 'Go on.'")[1])[1]
            wait_until(lambda job=job: any(row["key"].startswith(job) for row in run.report("session")["rows"]))
            time.sleep(3)
            if way == "shell":
                assert run.run(f"sidemeter stop {job} --yes")[0] == 0
            else:
                run.select(job)
                run.press("x")
                run.sees("Stop this background session?")
                run.press("x")
                run.sees("■ Stopped")
            states = {
                each.get("id"): each.get("state") for each in json.loads(run.run("claude agents --json --all")[1])
            }
            assert states[job] == "stopped"


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_totals_agree_across_resume_fork_and_clear_with_the_plugin_alone(tmp_path, version):
    """The rig keeps the telemetry for itself, as an organisation's collector would, and setup leaves that alone."""
    with rig(
        tmp_path, "brief", version, "--no-debug", "--before", "sidemeter setup --yes", "--beside", "sidemeter"
    ) as run:

        def billed():
            text = (tmp_path / "otlp.jsonl").read_text()
            return sum(map(float, re.findall(r'"cost_usd", "value": {"doubleValue": ([\d.e-]+)', text)))

        wait_until(lambda: "finished" in run.row("Find the flaky test"))
        time.sleep(9)
        assert run.report("day")["total"]["cost_usd"] == pytest.approx(billed(), abs=1e-6), "while still running"
        assert "unitemised" in run.screen()
        run.say("/exit")
        [session] = wait_until(run.claudes_totals)
        for number, (option, lines) in enumerate(
            (("", ["Go on."]), ("--fork-session", ["Go on.", "/clear", "Go on."]))
        ):
            time.sleep(3)
            run.tmux("new", "-d", "-s", f"again{number}", f"cd ~/shop; claude --resume {session} {option}")
            run.sees("❯", target=f"again{number}")
            for line in (*lines, "/exit"):
                time.sleep(4)
                run.say(line, f"again{number}")
        time.sleep(5)
        assert len(run.report("session")["rows"]) == 3
        assert run.report("day")["total"]["cost_usd"] == pytest.approx(billed(), abs=1e-6)
