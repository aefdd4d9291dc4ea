"""Teammates, workflows and schedules as rows."""

import pytest

from sidemeter.control.plan import Target, named_targets, rechecked
from sidemeter.control.question import by_stake, particulars
from sidemeter.events import Label, Stop
from sidemeter.reports.log import log
from sidemeter.running import Instance, Instances, PluginStatus, Roster, Teammate
from sidemeter.units import DAY, MINUTE, usd
from tests.wire import SESSION, T0, append, call, line, prompt, reply, result, transcript_path, usage

LAUNCH = {"status": "async_launched", "runId": "wf_1", "taskId": "w1", "workflowName": "audit"}


@pytest.fixture
def running(books):
    books.viewer.observe(Instances((Instance(SESSION, T0, checked=True),)))
    books.write(prompt(0), reply("main", 1, usage(0, 0, write=100_000)))
    return books


def only(books, seconds, kind):
    [row] = [row for row in books.snapshot(seconds).rows() if row.kind == kind]
    return row


def in_pane(books, session, seconds):
    team = {"teamName": "release", "agentName": "changelog-writer", "sessionId": session}
    books.write(prompt(seconds, "<teammate-message>", **team), reply(session, seconds + 1, **team), session=session)


def test_a_teammate_with_its_own_process_has_its_name_and_stands_under_its_lead(books):
    books.write(reply("lead", 0, teamName="release"))
    in_pane(books, "s2", 5)
    [session] = books.snapshot(10).sessions
    assert [(row.key, row.name, row.parent) for row in session.rows] == [("s2", "changelog-writer", SESSION)]
    assert (session.total.requests, session.counted.requests) == (2, 1)
    assert books.rows("session")["s2"]["name"] == "changelog-writer"


def test_only_the_newest_teammate_of_a_name_can_be_stopped_by_it(running):
    roster = Roster(T0 + 50_000, (Teammate("changelog-writer@release", T0 + 50_000, "%2", pid=7),))
    running.viewer.observe(Instances((Instance(SESSION, T0, checked=True, roster=roster),)))
    running.writer.write([Label("changelog-writer@release", SESSION, "Draft the notes", at=T0 + 50_000)])
    in_pane(running, "first", 5)
    in_pane(running, "second", 55)
    snapshot = running.snapshot(60)
    assert {row.key: row.alive for row in snapshot.sessions[0].rows} == {"first": False, "second": True}
    assert [target.row.key for target in named_targets(snapshot, ["changelog-writer", "Draft the"])] == ["second"]


def test_a_teammate_is_not_called_stopped_by_a_roster_from_before_it_joined(running):
    running.viewer.observe(Instances((Instance(SESSION, T0, checked=True, roster=Roster(T0 + 4500, ())),)))
    running.write(call("a", 5, "Bash"), agent="anew-1", task="Test", name="new", teamName="t")
    assert only(running, 6, "teammate").state == "tool"


def test_a_workflow_holds_its_agents_and_a_yes_covers_those_that_start_meanwhile(running):
    running.write(result("w", 2, LAUNCH))
    running.write(call("a", 3, "StructuredOutput"), result("a", 3), agent="a1", run="wf_1")
    asked = named_targets(running.snapshot(4), ["audit"])
    append(
        transcript_path(running.places, "a1", run="wf_1").with_name("journal.jsonl"),
        {"type": "result", "agentId": "a1"},
    )
    running.write(call("b", 5, "Bash"), agent="a2", run="wf_1")
    [target] = rechecked(asked, running.snapshot(6), for_idleness=False)
    assert ([row.key for row in target.ending], [row.stop_id for row in target.asked]) == (["wf_1", "a2"], ["w1"])
    assert (target.changed, target.row.spent.requests, target.session.total.requests) == ("", 2, 3)


def fire(books, seconds, output, job="j1", **fields):
    fired = line("system", seconds, subtype="scheduled_task_fire", taskId=job, cron="* * * * *", **fields)
    asked = prompt(seconds, turnOrigin="scheduled", promptId=f"p{seconds}")
    books.write(fired, asked, reply(f"run{seconds}", seconds + 1, usage(0, output)))


def create(books, cron="* * * * *"):
    made = {"id": "j1", "humanSchedule": "Every minute", "recurring": True, "nextFireAt": T0 + 40_000}
    books.write(call("c", 2, "CronCreate", {"cron": cron}), result("c", 3, made), reply("ok", 4, usage(0, 0, 100_000)))


def test_a_loop_is_priced_by_its_runs_with_the_agents_that_they_launch(running):
    create(running)
    assert usd(only(running, 10, "schedule").timetable.daily_cost) == 28.8, "a warm read of 100,000 tokens, each minute"
    fire(running, 40, 1000)
    running.write(prompt(60), reply("typed", 61, usage(0, 50_000)))
    fire(running, 100, 1000)
    running.write(prompt(102, promptId="p100"), reply("helper", 103, usage(0, 1000)), agent="a1")
    loop = only(running, 110, "schedule")
    assert (loop.timetable.runs, loop.timetable.next_run, usd(loop.spent.cost)) == (2, T0 + 160_000, 0.06)
    assert usd(loop.timetable.daily_cost) == 43.2


@pytest.mark.parametrize(
    ("cron", "period"),
    [("*/5 * * * *", 5 * MINUTE), ("0 9 * * 1-5", 7 * DAY // 5), ("0 0 1 * *", 366 * DAY // 12), ("x", None)],
)
def test_a_loops_period_is_its_mean(running, cron, period):
    create(running, cron)
    assert only(running, 10, "schedule").timetable.period == (period and pytest.approx(period, rel=0.01))


@pytest.mark.parametrize("how", ["deleted", "unlisted"])
def test_a_loop_that_was_cancelled_in_claude_code_is_over(running, how):
    create(running)
    if how == "deleted":
        running.write(call("d", 20, "CronDelete"), result("d", 20, {"id": "j1"}))
    else:
        running.viewer.observe(PluginStatus(SESSION, T0 + 20_000, {}, listed_at=T0 + 20_000))
    assert not only(running, 21, "schedule").alive


def test_a_self_paced_loop_is_one_row_however_often_it_wakes(running):
    for number, seconds in enumerate((10, 130, 250)):
        if number:
            fire(running, seconds, 1000, f"job{number}", taskKind="loop")
        wake_up = result(f"w{number}", seconds + 3, {"scheduledFor": T0 + (seconds + 120) * 1000})
        running.write(call(f"w{number}", seconds + 2, "ScheduleWakeup"), wake_up, reply(f"end{number}", seconds + 4))
    row = only(running, 260, "schedule")
    assert (row.state, row.timetable[:3]) == ("scheduled", (120_000, T0 + 370_000, 2))


def test_the_question_gives_both_prices_the_most_money_first_and_a_parent_only_where_one_wakes(running):
    running.write(result("w", 2, LAUNCH), reply("rest", 2, usage(0, 0, 100_000)))
    for agent, size, where in (
        ("plain", 200_000, {}),
        ("queued", 300_000, {"run": "wf_1"}),
        ("mate", 100_000, {"teamName": "t"}),
    ):
        running.write(reply(agent, 10, usage(0, 0, write=size), tool="Bash"), agent=agent, task=agent, **where)

    def said(seconds):
        snapshot = running.snapshot(seconds)
        targets = by_stake(Target(*snapshot.find(key)) for key in ("mate", "plain", "queued"))
        return [
            [text for text in particulars(each, each.row, snapshot.now) if text.startswith("if")] for each in targets
        ]

    assert said(70) == [
        ["if left: ~$0.06 to wake now, ~$1.50 once cold in 4:00"],
        [
            "if left: ~$0.04 to wake now, ~$1.00 once cold in 4:00",
            "if stopped now: its parent, session 11111111, wakes for ~$0.02",
        ],
        ["if left: ~$0.02 to wake now, ~$0.50 once cold in 4:00"],
    ]
    assert said(400)[1] == [
        "if left: ~$1.00 to wake, its cache being cold",
        "if stopped now: its parent, session 11111111, wakes for ~$0.50 (cold)",
    ]
    running.write(prompt(401))
    assert len(said(402)[1]) == 1, "a parent at work hears of it in a request that it was making anyway"


def test_the_log_says_what_each_stop_cost(running):
    stops = [
        Stop(key, T0 + 400_200, "stopped", "asked", T0 + 400_000, wakes) for key, wakes in (("a1", SESSION), ("a2", ""))
    ]
    running.writer.write(stops)
    running.write(prompt(400.1, turnOrigin="task_notification"), reply("woken", 402, usage(0, 0, write=100_000)))
    assert [entry.text for entry in log(running.reader, 0, T0 + 410_000).rows] == [
        "Stopped agent a2: asked. The stop cost nothing",
        "Stopped agent a1: asked. Waking its parent cost ~$0.50",
    ]
