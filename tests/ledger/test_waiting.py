"""Why a thread makes no requests: a prompt, a command at work, a limit or an error; or idleness."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidemeter.events import Activity, Command, Commands
from sidemeter.ingest.values import command_checksum
from sidemeter.ledger.waiting import time_awake
from sidemeter.running import Instance, Instances, PluginStatus
from tests.wire import SESSION, T0, api_error, call, line, notification, prompt, record, reply, result


def watch(books, **client):
    books.viewer.observe(Instances((Instance(SESSION, T0, checked=True, **client),)))
    books.write(prompt(0), reply("main", 1))


def states(books, seconds):
    return {row.key.replace(SESSION, "main"): row.state for row in books.snapshot(seconds).rows()}


def sample(books, seconds, **worked_at):
    running = [
        Command(pid, T0 + 5000, command_checksum(name), 0, 0, 0, at and T0 + at * 1000)
        for pid, (name, at) in enumerate(worked_at.items())
    ]
    books.writer.write([Commands(SESSION, T0 + seconds * 1000, tuple(running))])


def in_commands(books, *names):
    for name in names:
        books.write(call(name, 5, "Bash", {"command": name}), agent=name)


def reported(name):
    return record(name, T0 + 5000, agent_id=name, query_source="agent:custom")


def decision(name):
    return record(name, T0 + 5010, tool_use_id=f"tool_{name}", **{"event.name": "tool_decision"})


def completed(name, seconds):
    return record(name, T0 + round(seconds * 1000), agent_id=name, **{"event.name": "subagent_completed"})


def test_telemetrys_word_that_a_run_ended_does_not_hide_how(books):
    watch(books)
    books.write(reply("a", 5, tool="Bash"), api_error(6, "API Error: 500", "server_error", 500), agent="broke")
    books.send(reported("remote"), completed("remote", 7), completed("broke", 7))
    assert states(books, 8) == {"main": "waiting", "broke": "failed", "remote": "finished"}


def test_telemetry_says_whose_prompts_are_open(books):
    watch(books, waiting_for="permission prompt")
    in_commands(books, "asks", "queued", "runs")
    books.send(*map(reported, ("asks", "queued", "runs")), decision("runs"))
    assert states(books, 300) == {"main": "waiting", "asks": "needs_you", "queued": "needs_you", "runs": "idle"}


def test_without_telemetry_the_prompt_is_that_of_the_one_call_with_no_process(books):
    watch(books, waiting_for="permission prompt", pid=1)
    in_commands(books, "asks", "runs")
    sample(books, 299, runs=0)
    assert states(books, 300) == {"main": "waiting", "asks": "needs_you", "runs": "idle"}


@pytest.mark.parametrize("waiting_for", ["permission prompt", "sandbox request"])
def test_where_it_is_unclear_nothing_in_a_tool_is_idle(books, waiting_for):
    watch(books, waiting_for=waiting_for)
    in_commands(books, "a1", "a2")
    assert states(books, 300) == {"main": "needs_you", "a1": "tool", "a2": "tool"}
    assert {row.idle_for for row in books.snapshot(300).rows()} == {None}


def test_a_question_needs_you_and_its_parent_is_not_idle(books):
    watch(books, waiting_for="input needed")
    books.write(call("parent", 4, "Agent"), agent="parent")
    books.write(call("child", 5, "AskUserQuestion"), agent="child", task="Ask", parent="parent")
    assert states(books, 300) == {"main": "waiting", "parent": "tool", "child": "needs_you"}


def test_a_command_at_work_is_never_idle_and_one_that_hangs_is_counted_from_then(books):
    watch(books, pid=1)
    in_commands(books, "suite", "sleep", "hung")
    sample(books, 3000, suite=3000, sleep=0, hung=2000)
    rows = {row.key: (row.state, row.busy, row.idle_for) for row in books.snapshot(3001).sessions[0].rows}
    assert rows == {
        "suite": ("tool", True, None),
        "sleep": ("idle", False, 2_996_000),
        "hung": ("idle", False, 1_001_000),
    }
    assert set(states(books, 3100).values()) == {"waiting", "tool"}, "an old sample is no evidence"


def test_a_busy_process_that_is_nobodys_may_be_that_of_any_call_with_none(books):
    watch(books, pid=1)
    in_commands(books, "sleep")
    books.write(call("mcp", 5, "mcp__tests__run"), agent="mcp")
    sample(books, 300, sleep=0, server=300)
    assert states(books, 301) == {"main": "waiting", "sleep": "idle", "mcp": "tool"}


def test_an_agent_parked_on_a_busy_command_is_not_idle(books):
    watch(books, pid=1)
    for name in ("suite", "sleep"):
        in_commands(books, name)
        books.write(result(name, 185, {"backgroundTaskId": "b1"}), reply(f"{name} done", 186), agent=f"{name}")
    books.writer.write([Activity(name, T0 + 187_000, "parked", verdict=True) for name in ("suite", "sleep")])
    books.send(*(completed(name, 186.5) for name in ("suite", "sleep")))
    sample(books, 190, suite=190, sleep=0)
    assert states(books, 191) == {"main": "waiting", "suite": "tool", "sleep": "idle"}


@pytest.mark.parametrize("noticed_by", ["monitor", "plugin", "both"])
def test_time_asleep_is_not_idleness(books, noticed_by):
    watch(books)
    in_commands(books, "a1")
    pauses = ((T0 + 10_000, T0 + 9_000_000),)
    if noticed_by != "plugin":
        books.viewer.pauses = pauses
    if noticed_by != "monitor":
        books.viewer.observe(PluginStatus(SESSION, T0, {}, pauses=pauses))
    assert books.snapshot(9001).find("a1")[1].idle_for == 6000


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)).map(sorted).map(tuple)), st.integers(0, 30))
def test_time_awake_is_every_moment_in_no_pause(pauses, since):
    awake = [moment for moment in range(since, 50) if not any(began <= moment < ended for began, ended in pauses)]
    assert time_awake(since, 50, pauses) == len(awake)


def test_nothing_is_idle_in_a_suspended_client_or_a_store_that_is_behind(books):
    watch(books, suspended=True)
    in_commands(books, "a1")
    assert states(books, 300)["a1"] == "tool"
    watch(books)
    assert states(books, 301)["a1"] == "idle"
    books.viewer.store_problem = "locked"
    assert states(books, 302)["a1"] == "tool"


@pytest.mark.parametrize(
    ("error", "state", "detail"),
    [
        (api_error(9), "limited", ""),
        (api_error(9, "API Error: Request rejected (429)"), "failed", "API error 429 (rate limit)"),
        (api_error(9, "API Error: 500", "server_error", 500), "failed", "API error 500 (server error)"),
    ],
)
def test_a_thread_that_ends_on_an_error_names_it(books, error, state, detail):
    watch(books)
    books.write(error, line("system", 9, subtype="turn_duration"), notification("a1", 9, "failed"))
    books.write(call("a", 5, "Bash"), result("a", 8), error, agent="a1")
    assert [(row.state, row.detail, row.alive) for row in books.snapshot(20).rows()] == [
        (state, detail, True),
        (state, detail, False),
    ]
    books.write(prompt(30))
    assert states(books, 31)["main"] == "working"


def test_a_limit_says_whether_it_carries_on_and_lifts_at_its_reset(books):
    def notice(text):
        books.write(line("system", 9, subtype="informational", content=text))
        return books.snapshot(10).sessions[0].main.continues

    watch(books)
    books.write(api_error(9, apiError="usage_limit_reached", quotaLimits={"resetsAt": T0 // 1000 + 600}))
    assert notice("Usage limit reached · set to continue automatically at 1:03am")
    assert not notice("Automatic continue cancelled · /rate-limit-options to wait again")
    assert [states(books, seconds)["main"] for seconds in (599, 601)] == ["limited", "waiting"]
