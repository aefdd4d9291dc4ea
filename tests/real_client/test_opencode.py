"""sidemeter beside the real OpenCode, which talks to a scripted model."""

import pytest

from tests.real_client.session import rig_of
from tests.real_client.totals import assert_totals_equal

pytestmark = pytest.mark.real_client

MAIN, ORDERS = "Checkout clean-up", "Migrate order tables"
BUSY, BLOCKED, BYSTANDER = "Rewrite every test", "Wait for release build", "Update the docs"


def unwritten(run, name):
    """Its pending requests, and its lost ones."""
    row = run.agents()[name]
    return row["pending_requests"], row["lost_requests"]


def test_totals_equal_what_was_billed_less_the_title(tmp_path):
    with rig_of("opencode", tmp_path, "gated") as run:
        run.shows({MAIN: "tool", ORDERS: "finished", BLOCKED: "tool"})
        run.assert_healthy()
        (tmp_path / "go").touch()
        run.shows({MAIN: "waiting", BLOCKED: "finished"})

        billed = [request for request in run.truth() if request["kind"] != "title"]
        assert_totals_equal(run, billed, {MAIN: "main", ORDERS: "orders", BLOCKED: "build"})


def test_agents_stop_and_a_crash_leaves_nothing_running_or_pending(tmp_path):
    with rig_of("opencode", tmp_path, "opencode-stop") as run:
        run.shows({BUSY: "working tool", BLOCKED: "tool", BYSTANDER: "working tool"})
        assert run.parents() == dict.fromkeys((BUSY, BLOCKED, BYSTANDER), MAIN)
        assert unwritten(run, BLOCKED) == (1, 0)
        run.settles(lambda: run.runs("sleep 500"), True)

        run.assert_stops_hold({"busy": run.stop_from_shell(BUSY), "blocked": run.stop_from_shell(BLOCKED)})
        run.shows({BUSY: "stopped", BLOCKED: "stopped", BYSTANDER: "working tool"})
        assert unwritten(run, BLOCKED) == (0, 1)
        assert not run.runs("sleep 500")

        run.crash("opencode")
        run.settles(run.running, set())
        run.settles(lambda: unwritten(run, MAIN)[0], 0)
        run.settles(lambda: run.report("agent")["total"]["pending_requests"], 0)
