"""Splits, filters and names."""

import csv
import io
import itertools

import pytest

from sidemeter.errors import SidemeterError
from sidemeter.events import Limit
from sidemeter.units import HOUR, now
from tests.running import client
from tests.wire import SESSION, T0, call, cost_state, prompt, record, reply, result, usage, write

DIMENSIONS = ("client", "account", "project", "session", "agent", "branch", "model", "agent-type", "skill", "turn")


def dollars(name, seconds, amount=1, **fields):
    return reply(name, seconds, usage(0, 50_000 * amount), **fields)


def costs(books, by, **filters):
    return {key: row["cost_usd"] for key, row in books.rows(by, **filters).items()}


def names(books, by):
    return sorted(row["name"] for row in books.rows(by).values())


@pytest.fixture
def week(books):
    """A session of two turns, whose first launches an agent with a child of its own; and another session."""
    main, fix = {"gitBranch": "main"}, {"gitBranch": "fix/cart"}
    books.write(prompt(0, promptId="first"), dollars("a", 1, **main), {"type": "ai-title", "aiTitle": "Checkout"})
    books.write(prompt(3600, promptId="second", turnOrigin="scheduled"))
    books.write(dollars("b", 3601, 2, attributionSkill="review", **fix), cost_state(31.5))
    books.write(
        prompt(2, promptId="first"), dollars("c", 3700, 4, **main), agent="a1", task="Audit", agentType="Explore"
    )
    child = prompt(3800, promptId="second"), dollars("d", 3801, 8, **main)
    books.write(*child, agent="a2", task="Audit routes", parent="a1", agentType="reviewer")
    books.send(record("s", T0 + 3_710_000, query_source="agent_summary", agent_id="a1", cost_usd=16.0))
    elsewhere = {"sessionId": "s2", "cwd": "/home/dev/blog"}
    books.write(prompt(9, promptId="third", **elsewhere), dollars("e", 10, 32, **main, **elsewhere), session="s2")
    return books


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("client", {"claude-code": 63.5}),
        ("project", {"/home/dev/shop": 31.5, "/home/dev/blog": 32}),
        ("branch", {"main": 61, "fix/cart": 2.5}),
        ("agent-type", {"": 35.5, "Explore": 20, "reviewer": 8}),
        ("skill", {"": 61.5, "review": 2}),
        ("turn", {"first": 29, "second": 2, "third": 32, "": 0.5}),
        ("hour", {"2026-11-30 00:00": 33, "2026-11-30 01:00": 30.5}),
    ],
)
def test_splits(week, by, expected):
    assert costs(week, by) == expected


def test_every_split_of_every_row_adds_up_to_that_row(week):
    for outer, inner in itertools.product(DIMENSIONS, (*DIMENSIONS, "source", "hour")):
        for key, row in week.rows(outer).items():
            report = week.report(inner, **{outer: key})
            assert sum(each["cost_usd"] for each in report["rows"]) == report["total"]["cost_usd"] == row["cost_usd"]


def test_filters_combine_with_each_other_and_with_a_period(week):
    assert costs(week, "agent", session="check", branch="main") == {SESSION: 1, "a1": 20, "a2": 8}
    assert week.report("turn", since=T0 + HOUR, project="shop", branch="main")["total"]["cost_usd"] == 28
    assert week.report("turn", project="blog", branch="fix")["rows"] == []


@pytest.mark.parametrize(
    ("dimension", "text", "cost"),
    [
        ("session", "checkout", 31.5),
        ("session", "1111", 31.5),
        ("session", "session s2", 32),
        ("agent", "Audit", 20),
        ("agent", " audit r", 8),
        ("project", "/home/dev/blog/", 32),
        ("model", "opus", 63),
        ("turn", "Nov 30 01:53", 2),
    ],
)
def test_a_filter_takes_a_name_as_shown_an_id_or_the_start_of_one(week, dimension, text, cost):
    assert week.report(**{dimension: text})["total"]["cost_usd"] == cost


def test_a_filter_that_is_ambiguous_lists_the_candidates_and_one_that_is_unknown_says_so(week):
    with pytest.raises(SidemeterError, match=r"more than one agent: Audit \(a1\), Audit routes \(a2\)$"):
        week.report(agent="aud")
    with pytest.raises(SidemeterError, match="matches no branch"):
        week.report(branch="%")


def test_sessions_and_turns_say_when_and_what(week):
    session, turn = week.rows("session")[SESSION], week.rows("turn")["second"]
    assert (session["project"], session["started_at"][:19]) == ("/home/dev/shop", "2026-11-30T00:53:21")
    assert session["duration_seconds"] == 3800
    assert (turn["name"], turn["started_by"], turn["session"]) == (
        "Nov 30 01:53 by a schedule",
        "scheduled",
        SESSION,
    )


@pytest.mark.parametrize("by", [*DIMENSIONS, "hour"])
def test_text_json_and_csv_give_the_same_rows(home, week, by):
    asked = ("report", "--by", by, "--session", "Checkout", "--since", "2026-11-30")
    report = home.json(*asked)
    rows = list(csv.DictReader(io.StringIO(home.run(*asked, "--csv").stdout)))
    assert [(list(row), row["key"]) for row in rows] == [(list(row), row["key"]) for row in report["rows"]]
    text = home.run(*asked).stdout.splitlines()
    assert [line[: len(row["name"])] for line, row in zip(text[1:], rows, strict=False)] == [
        row["name"] for row in rows
    ]
    assert "31.50" in text[len(rows) + 1]


def test_text_folds_the_cheapest_of_many_turns_into_one_row(home):
    write(home.places, *(line for n in range(130) for line in (prompt(n, promptId=str(n)), dollars(str(n), n))))
    *_, others, whole = (line.split() for line in home.run("report", "--by", "turn").stdout.splitlines()[:103])
    assert (others[:4], whole[:2]) == (["30", "cheaper", "turns", "~30.00"], ["Total", "~130.00"])
    assert len(home.json("report", "--by", "turn")["rows"]) == 130


def test_misses_and_advice_take_filters(home):
    home.unpack("expiry-358")
    first, second = home.json("misses")["misses"]
    assert home.json("misses", "--agent", first["key"])["misses"] == [first] != [second]
    assert home.json("advice", "--since", "2027-01")["advice"][0]["kind"] == "cheaper_model"
    assert home.json("advice", "--since", "2027-01", "--agent-type", "")["advice"] == []


def test_each_request_keeps_its_project_when_the_session_moves(books):
    moved = {"type": "relocated", "relocatedCwd": "/home/dev/blog"}
    books.write(
        dollars("a", 0), dollars("b", 1, cwd="/home/dev/shop/src"), moved, dollars("c", 2, cwd="/home/dev/blog")
    )
    assert costs(books, "project") == {"/home/dev/shop": 2, "/home/dev/blog": 1}


def test_a_worktree_made_by_git_folds_into_its_project(home, books):
    (worktree := home.folder / "shop-fix").mkdir()
    (worktree / ".git").write_text(f"gitdir: {home.folder}/shop/.git/worktrees/shop-fix\n")
    books.write(dollars("a", 0, cwd=str(home.folder / "shop"), gitBranch="main"))
    books.write(dollars("b", 0, cwd=str(worktree), gitBranch="fix", sessionId="s2"), session="s2")
    assert costs(books, "branch", project="shop") == {"main": 1, "fix": 1}
    assert costs(books, "branch", project=str(worktree / "src")) == {"main": 1, "fix": 1}


def test_projects_that_end_in_the_same_word_are_told_apart(books):
    for session, folder in enumerate(["/work/shop/api", "/work/blog/api", "/work/docs"]):
        books.write(reply(folder, cwd=folder, sessionId=str(session)), session=str(session))
    assert names(books, "project") == ["blog/api", "docs", "shop/api"]
    assert list(books.rows("project", project="blog/api")) == ["/work/blog/api"]


def test_an_agent_with_no_meta_file_is_named_by_its_parents_call(books):
    launch = call("a", 0, "Task", {"description": "Scan the tests"})
    books.write(launch, result("a", 9, {"status": "completed", "agentId": "a1"}))
    books.write(reply("b", 5), agent="a1")
    assert books.rows()["a1"]["name"] == "Scan the tests"


def test_a_session_with_no_title_has_one_name_which_outlives_it(home):
    write(home.places, reply("a", base=now()))
    with client(home, name="api-ee", nameSource="derived"):
        assert home.json("report", "--by", "session")["rows"][0]["name"] == "api-ee"
    assert home.json("agents")["agents"][0]["name"] == "api-ee"
    assert home.json("context", "api-ee")["session"] == SESSION
    assert home.json("report", "--by", "session", "--session", "api")["rows"][0]["name"] == "api-ee"


def test_a_leads_turn_that_a_teammate_started_is_spend_with_nobody_typing(books):
    message = 'Another Claude session sent a message:\n<teammate-message teammate_id="writer">'
    books.write(
        prompt(0, promptId="p"), dollars("a", 1), prompt(2, message, promptId="p", uuid="u"), dollars("b", 3, 2)
    )
    assert {row["started_by"]: row["unattended_cost_usd"] for row in books.rows("turn").values()} == {
        "user": 0,
        "teammate": 2,
    }


def test_each_change_in_a_plan_limit_is_kept_by_account(books):
    readings = [(0, 96, "work"), (1, 96, "work"), (2, 97, "work"), (3, 3, "home")]
    books.writer.write([Limit("five_hour", T0 + at, percent, T0 + HOUR, account) for at, percent, account in readings])
    assert {limit.account: limit.percent for limit in books.reader.limits(T0)} == {"work": 97, "home": 3}
    kept = books.writer.database.sql.execute("SELECT percent FROM limit_readings ORDER BY at")
    assert kept.fetchall() == [(96,), (97,), (3,)]
