"""Frozen runs of the real client, each with its right answers."""

import shutil

import pytest

from sidemeter.reports.context import contexts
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


@pytest.mark.parametrize("name", NAMES)
def test_transcripts_alone_give_the_total(home, books, name):
    _, expected = home.unpack(name)
    shutil.rmtree(home.places.claude / "debug")
    books.read()
    assert books.total()["cost_usd"] == expected["total"]["cost_usd"]
    assert books.rows("source")["unitemised"]["cost_usd"] > 0


def test_a_debug_log_alone_gives_ticks_by_reason(home, books):
    home.unpack("fleet-309")
    shutil.rmtree(home.places.claude / "projects")
    books.read()
    ticks = {key: (row["summaries_sent"], row["summaries_skipped"]) for key, row in books.rows().items()}
    assert ticks["af3ce6656538ccede"] == (1, {"transcript unchanged": 2})
    assert sorted(sent for sent, _ in ticks.values()) == [1, 2, 3, 4]
    assert books.total()["unpriced_requests"] == 10  # the log names no model


def test_summaries_stay_unattributed_with_neither_an_agent_id_nor_a_debug_log(home, books):
    bodies, _ = home.unpack("fleet-309")
    shutil.rmtree(home.places.claude / "debug")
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
