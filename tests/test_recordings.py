"""Frozen runs of the real client, each with its right answers."""

import shutil

import pytest

from sidemeter.reports.context import contexts
from sidemeter.units import usd
from tests.home import RECORDINGS

NAMES = sorted(path.name.removesuffix(".tar.xz") for path in RECORDINGS.glob("*.tar.xz"))


def assert_agents_match(report, expected):
    rows = {row["key"]: row for row in report["rows"]}
    for agent, figures in expected["agents"].items():
        assert {key: rows[agent][key] for key in figures} == figures


@pytest.mark.parametrize("name", NAMES)
def test_every_source_together_gives_the_right_answers(home, name):
    bodies, expected = home.unpack(name)
    with home.serving():
        assert {home.post(body)[0] for body in bodies} == {200}
        report = home.json("report", "--by", "agent")
    assert {key: report["total"][key] for key in expected["total"]} == expected["total"]
    assert_agents_match(report, expected)
    assert sum(row["cost_usd"] for row in report["rows"]) == pytest.approx(report["total"]["cost_usd"], abs=5e-6)
    assert report["total"]["unitemised_cost_usd"] == report["total"]["estimated_requests"] == 0

    with home.serving():  # a restart, and everything sent again
        assert {home.post(body)[0] for body in bodies} == {200}
    assert home.json("report", "--by", "agent") == report


def test_the_debug_log_stands_in_for_telemetry(home, books):
    _, expected = home.unpack("fleet-309")
    books.read()
    assert_agents_match(books.report(), expected)
    assert (books.total()["cost_usd"], books.total()["miss_cost_usd"]) == (6.322466, 1.9896)


@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith(("compact", "expiry", "fleet"))])
def test_transcripts_alone_give_the_total(home, books, name):
    _, expected = home.unpack(name)
    shutil.rmtree(home.claude.path / "debug")
    books.read()
    assert books.total()["cost_usd"] == expected["total"]["cost_usd"]
    assert books.rows("source")["unitemised"]["cost_usd"] > 0


def test_a_debug_log_alone_gives_ticks_by_reason(home, books):
    home.unpack("fleet-309")
    shutil.rmtree(home.claude.path / "projects")
    books.read()
    ticks = {key: (row["summaries_sent"], row["summaries_skipped"]) for key, row in books.rows().items()}
    assert ticks["af3ce6656538ccede"] == (1, {"transcript unchanged": 2})
    assert sorted(sent for sent, _ in ticks.values()) == [1, 2, 3, 4]
    assert books.total()["unpriced_requests"] == 10  # the log names no model


def test_summaries_stay_unattributed_with_neither_an_agent_id_nor_a_debug_log(home, books):
    bodies, _ = home.unpack("fleet-309")
    shutil.rmtree(home.claude.path / "debug")
    books.read()
    books.send(*(r for body in bodies for r in body["resourceLogs"][0]["scopeLogs"][0]["logRecords"]))
    summaries = {key: row["summaries"] for key, row in books.rows().items() if row["summaries"]}
    assert summaries == {"e3a68649-1de6-4aca-be70-8fa7fb696420/unattributed": 10}
    assert books.total()["cost_usd"] == 6.322466


@pytest.mark.parametrize(("name", "causes"), [("expiry-358", ["expired", "expired"]), ("compact-358", [])])
def test_causes(home, books, name, causes):
    home.unpack(name)
    books.read()
    assert books.causes() == causes


def test_a_real_compaction_has_its_sizes_and_cost_and_keeps_its_skills(home, books):
    bodies, _ = home.unpack("compact-358")
    books.read()
    books.send(*(r for body in bodies for r in body["resourceLogs"][0]["scopeLogs"][0]["logRecords"]))
    main = contexts(books.reader, "2e140fb3-5ae0-4a5a-a14b-9471b780f46a")[0].context
    [compaction] = main.compactions
    assert compaction[1:] == (156_543, 3024, 84_796_000, False)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        (
            "team-358",
            [
                ("teammate", "reviewer: Review the diff", "stopped"),
                ("teammate", "tester: Rewrite every test", "stopped"),
                ("teammate", "writer: Update the docs", "idle"),
            ],
        ),
        (
            "team-panes-358",
            [
                ("teammate", "reviewer", "stopped"),
                ("teammate", "tester", "stopped"),
                ("teammate", "writer: Update the docs", "idle"),
            ],
        ),
        (
            "workflow-358",
            [
                *(("agent", f"Audit {name}.ts", "stopped") for name in ("admin", "cart", "orders", "users")),
                ("agent", "List the routes", "finished"),
                ("workflow", "audit-routes", "stopped"),
            ],
        ),
        ("loop-358", [("schedule", "Every minute", "scheduled")]),
        ("permission-358", [("agent", "Apply the migration", "stopped"), ("agent", "Run the test suite", "idle")]),
    ],
)
def test_each_thing_that_spends_has_one_row_under_its_session(home, books, name, rows):
    _, expected = home.unpack(name)
    [session] = books.as_when_frozen().sessions
    assert sorted((row.kind, row.name, row.state) for row in session.rows if row.kind != "remainder") == rows
    assert usd(session.total.cost) == expected["total"]["cost_usd"]


def test_a_recorded_loop_has_its_runs_and_its_pace(home, books):
    home.unpack("loop-358")
    [loop] = [row for row in books.as_when_frozen().rows() if row.kind == "schedule"]
    assert (loop.timetable.period, loop.timetable.runs) == (60_000, 5)
    assert usd(loop.spent.cost) == books.total()["unattended_cost_usd"]
    assert loop.timetable.daily_cost == loop.spent.cost // 5 * 24 * 60


def test_a_recorded_limit_has_its_reset_and_carries_on(home, books):
    home.unpack("limits-358")
    main = books.as_when_frozen().sessions[0].main
    assert (main.state, main.detail, main.resets, main.continues) == ("limited", "five_hour", 1_798_908_934_000, True)


@pytest.mark.parametrize("with_telemetry", [False, True])
def test_recorded_skills_keep_their_own_names_which_telemetry_hides(home, books, with_telemetry):
    bodies, _ = home.unpack("attribution-358")
    if with_telemetry:
        books.send(*(r for body in bodies for r in body["resourceLogs"][0]["scopeLogs"][0]["logRecords"]))
    books.read()
    assert set(books.rows("skill")) == {"deploy", "tidy", "acme:lint", ""}
    assert set(books.rows("branch")) == {"fix-cart"}
    assert [row["started_by"] for key, row in books.rows("turn").items() if key] == ["user"] * 4
