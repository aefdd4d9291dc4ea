"""sidemeter beside the real Gemini CLI, which talks to a scripted model."""

import pytest

from tests.real_client.session import rig_of
from tests.real_client.totals import assert_totals_equal

pytestmark = pytest.mark.real_client


def kinds(run):
    return [request["kind"] for request in run.truth()]


def test_totals_equal_what_was_billed_with_routing_and_compaction(tmp_path):
    with rig_of("gemini", tmp_path, "gated") as run:
        run.shows({"orders": "finished", "build": "tool"})
        run.assert_healthy()
        [main] = set(run.parents().values())
        (tmp_path / "go").touch()
        run.shows({main: "waiting", "build": "finished"})
        run.say("/compress", "gemini")
        run.settles(lambda: kinds(run).count("compaction"), 2)  # it checks its summary with a second request

        assert "router" in kinds(run)
        assert_totals_equal(run, run.truth(), {main: "main", "orders": "orders", "build": "build"})


def test_a_stop_is_refused_with_advice_and_a_crash_leaves_nothing_running(tmp_path):
    with rig_of("gemini", tmp_path, "gated") as run:
        run.shows({"build": "tool"})
        status, output = run.run("sidemeter stop build --yes")
        assert (status, "press Esc there" in output) == (1, True), output
        assert "build" in run.running()

        run.crash("gemini")
        run.settles(run.running, set())
