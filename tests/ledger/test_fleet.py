"""What each agent is doing, and when it counts as idle."""

import pytest

from sidemeter.events import Activity, Label, Stop, Tick
from sidemeter.running import Instance, Instances
from sidemeter.units import usd
from tests.wire import SESSION, T0, cost_state, line, notification, prompt, record, reply, usage

PARKED = 'Agent "x" is waiting on its own background work'


@pytest.fixture
def running(books):
    books.viewer.observe(Instances((Instance(SESSION, T0, checked=True),)))
    books.write(prompt(0), reply("main", 1))
    return books


def row(books, seconds, key="a1"):
    return books.snapshot(seconds).find(key)[1]


def test_an_agents_life(running):
    result = line("user", 20, message={"content": [{"type": "tool_result", "tool_use_id": "tool_a"}]})
    for seconds, step, condition in (
        (2, prompt(2), "working"),
        (5, reply("a", 5, tool="Bash"), "tool"),
        (20, result, "working"),
        (25, reply("b", 25), "finished"),
    ):
        running.write(step, agent="a1", task="Fix it")
        assert row(running, seconds).state == condition
    assert (row(running, 26).name, row(running, 26, SESSION).project) == ("Fix it", "shop")


def test_a_blocked_agent_turns_idle_with_its_cache_running_out(running):
    running.write(reply("a", 10, usage(0, write=200_000), tool="Bash"), agent="a1")
    assert (row(running, 100).is_idle, row(running, 100).detail) == (False, "Bash")
    idle = row(running, 131)
    assert (idle.is_idle, idle.idle_for, idle.cache.expires - T0, usd(idle.cache.wake_cost)) == (
        True,
        121_000,
        310_000,
        1,
    )


def test_a_parked_agent_is_idle_at_once_and_wakes(running):
    running.write(reply("a", 180), agent="a1")
    running.write(notification("a1", 180.005, "completed", PARKED))
    running.writer.write([Activity("a1", T0 + 180_010, "finished")])  # its meta file and the debug log say so too
    assert (row(running, 185).state, row(running, 185).is_idle) == ("idle", True)
    running.write(prompt(500), agent="a1")
    assert (row(running, 501).state, row(running, 501).is_idle) == ("working", False)


def test_silence_is_not_idleness(running):
    running.send(record("a", T0 + 5000, agent_id="a1", query_source="agent:custom"))
    running.write(prompt(5), agent="a2")
    assert [(each.state, each.idle_for) for each in running.snapshot(900).sessions[0].rows] == [("working", None)] * 2


def test_either_source_carries_on_when_the_other_stops(running):
    running.write(reply("a", 5, tool="Bash"), agent="a1")
    running.send(record("b", T0 + 295_000, agent_id="a1", query_source="agent:custom"))
    assert not row(running, 300).is_idle
    running.write(reply("c", 305), reply("d", 595, tool="Bash"), agent="a1")
    assert (row(running, 600).is_idle, running.snapshot(600).sessions[0].telemetry_lag) == (False, 290_000)


@pytest.mark.parametrize("tool", ["Agent", None])
def test_a_parent_is_not_idle_while_its_child_works(running, tool):
    running.write(reply("a", 5, tool=tool), agent="a1")
    running.write(reply("b", 395, tool="Bash"), agent="a2", task="Child", parent="a1")
    assert (row(running, 400).alive, row(running, 400).idle_for) == (True, None)
    assert row(running, 600).idle_for == 205_000
    assert [each.key for each in running.snapshot(600).sessions[0].descendants("a1")] == ["a2"]


def test_a_stop_reads_stopping_then_stopped_and_a_resume_shows(running):
    running.write(reply("a", 5, tool="Bash"), agent="a1")
    running.writer.write([Stop("a1", T0 + 10_000, "stopping", "")])
    assert row(running, 10).state == "stopping"
    assert row(running, 60).state == "tool", "whoever asked has gone"
    running.write(notification("a1", 61, "killed"))
    running.write(prompt(61.01, "[Request interrupted by user]"), agent="a1")
    assert row(running, 62).state == "stopped"
    running.write(prompt(90), agent="a1")
    assert row(running, 91).state == "working"


def test_nothing_in_a_crashed_session_looks_alive(running):
    running.write(reply("a", 5, tool="Bash"), agent="a1")
    running.viewer.observe(Instances(()))
    running.writer.write([Activity(SESSION, T0 + 6000, "ended", verdict=True)])
    assert [(each.state, each.is_idle) for each in running.snapshot(7).rows()] == [("ended", False)] * 2
    running.viewer.observe(Instances((Instance(SESSION, T0 + 60_000, checked=True),)))
    assert [each.state for each in running.snapshot(61).rows()] == ["waiting", "ended"], "after a resume"


def test_with_no_process_to_check_a_session_fades_or_ends(books):
    books.write(prompt(0), reply("a", 1, tool="Bash"))
    assert [row(books, seconds, SESSION).state for seconds in (60, 200)] == ["tool", "no_signal"]
    books.write(cost_state(0))
    assert row(books, 201, SESSION).state == "ended"


@pytest.mark.parametrize(
    ("tokens", "mode", "hourly"), [({"cache_read_tokens": 200_000}, "whole", 4.8), ({"cost_usd": 0.003}, "notes", 0.36)]
)
def test_cadence_and_mode_are_told_from_the_data(running, tokens, mode, hourly):
    running.write(reply("a", 2, usage(0, write=200_000), tool="Bash"), agent="a1")
    running.send(
        *(record(f"s{n}", T0 + n * 30_000, agent_id="a1", query_source="agent_summary", **tokens) for n in (1, 2, 3))
    )
    cadence = row(running, 95).cadence
    assert (cadence.calls, cadence.interval, cadence.mode, usd(cadence.hourly), cadence.skipping) == (
        3,
        30_000,
        mode,
        hourly,
        False,
    )
    running.writer.write([Tick("a1", T0 + 120_000, "skipped", "unchanged")])
    assert row(running, 121).cadence.skipping


@pytest.mark.parametrize("newest_first", [True, False])
def test_an_agent_moves_to_the_session_that_clear_starts_and_each_keeps_its_own_spend(books, newest_first):
    books.viewer.observe(Instances((Instance("new", T0, checked=True),)))
    books.write(reply("a", 5, tool="Bash"), agent="a1")
    labels = [Label("a1", SESSION, at=T0), Label("a1", "new", at=T0 + 60_000)]
    for label in reversed(labels) if newest_first else labels:
        books.writer.write([label])
    books.write(reply("main", 1))
    snapshot = books.snapshot(200)
    assert (snapshot.find("a1")[0].main.key, snapshot.find("a1")[1].is_idle) == ("new", True)
    assert {each.main.key: each.total.requests for each in snapshot.sessions} == {SESSION: 2, "new": 0}


def test_a_compaction_by_hand_starts_no_turn(running):
    running.write(prompt(5, "/compact"), prompt(9, "This session is being continued", isCompactSummary=True))
    assert row(running, 10, SESSION).state == "waiting"
