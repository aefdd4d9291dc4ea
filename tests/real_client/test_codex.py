"""sidemeter beside the real Codex CLI, which talks to a scripted model."""

import json

import pytest

from tests.real_client.session import rig_of
from tests.real_client.totals import assert_totals_equal

pytestmark = pytest.mark.real_client

MAIN = "Checkout clean-up"


def test_live_totals_equal_what_was_billed(tmp_path):
    with rig_of("codex", tmp_path, "gated") as run:
        run.shows({MAIN: "tool", "orders": "finished", "build": "tool"})
        run.assert_healthy()
        (tmp_path / "go").touch()
        run.shows({MAIN: "waiting", "build": "finished"})

        billed = [request for request in run.truth() if request["kind"] != "warmup"]
        assert "title" in {request["kind"] for request in billed}
        assert_totals_equal(run, billed, {"orders": "orders", "build": "build"})


def test_agents_stop_and_the_rest_outlive_the_terminal_but_not_the_daemon(tmp_path):
    with rig_of("codex", tmp_path, "codex-stop") as run:
        run.shows({"busy": "working tool", "child": "working tool", "blocked": "tool", "thinking": "working"})
        under_main = dict.fromkeys(("busy", "blocked", "thinking", "bystander"), MAIN)
        assert run.parents().items() >= {**under_main, "child": "busy"}.items()
        run.settles(lambda: run.runs("sleep 500"), True)

        stopped_at = {name: run.stop_from_shell(name) for name in ("busy", "blocked", "thinking")}
        stopped_at["child"] = stopped_at["busy"]
        run.assert_stops_hold(stopped_at)
        run.shows(dict.fromkeys(stopped_at, "stopped") | {"bystander": "working tool"})
        assert not run.runs("sleep 500")

        assert not run.agents()[MAIN]["terminal_quit"]
        run.say("/quit", "codex")
        run.settles(lambda: run.agents()[MAIN]["terminal_quit"], True)
        assert "bystander" in run.running()

        daemon = json.loads((tmp_path / ".codex/app-server-daemon/daemon.pid").read_text())["pid"]
        assert run.run(f"kill -9 {daemon}")[0] == 0
        run.settles(run.running, set())
