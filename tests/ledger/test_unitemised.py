"""Claude Code's own total, as measured across resume, fork and a crash. Each reply here costs a dollar."""

import os

import pytest

from sidemeter.events import SessionTotal
from sidemeter.units import DAY, nanos
from tests.wire import SESSION, T0, cost_state, prompt, record, reply, usage, write

FORK = "22222222-2222-4222-8222-222222222222"


def dollar(name, seconds, **fields):
    return reply(name, seconds, usage(0, 50_000), **fields)


def costs(books):
    return books.total()["cost_usd"], books.total()["unitemised_cost_usd"]


def test_the_gap_is_unitemised_until_a_source_itemises_it(books):
    books.write(dollar("a", 0), cost_state(1.25), cost_state(1.25))
    assert costs(books) == (1.25, 0.25)
    books.send(record("title", T0 + 5000, query_source="generate_session_title"))
    assert costs(books) == (1.25, 0)
    assert list(books.rows()) == [SESSION]


def test_a_resumed_session_adds_to_its_total(books):
    books.write(dollar("a", 0), cost_state(1.25))
    books.write(prompt(100), dollar("b", 101))
    assert costs(books) == (2.25, 0.25)
    books.write(cost_state(2.5))
    assert costs(books) == (2.5, 0.5)


def test_a_fork_is_not_charged_for_what_it_inherited(books):
    copied = dollar("a", 0, sessionId=FORK, session_id=SESSION)
    books.write(copied, dollar("b", 100, sessionId=FORK), cost_state(2.35), session=FORK)
    books.write(dollar("a", 0, session_id=SESSION), cost_state(1.25), prompt(200), dollar("c", 201), cost_state(2.25))
    assert {key: row["cost_usd"] for key, row in books.rows("session").items()} == {SESSION: 2.25, FORK: 1.1}


def test_a_run_that_crashed_still_counts_though_claude_code_forgets_it(books):
    books.write(
        dollar("a", 0), cost_state(1), prompt(9), dollar("crashed", 10), prompt(19), dollar("c", 20), cost_state(2)
    )
    assert costs(books) == (3, 0)


def test_a_live_total_leaves_later_requests_and_earlier_days_alone(books):
    def report(at, dollars):
        books.writer.write([SessionTotal(SESSION, at, nanos(dollars), T0, at, live=True)])

    books.write(dollar("a", 0), dollar("b", 86_400))
    report(T0 + 1000, 1.25)
    assert costs(books) == (2.25, 0.25)
    report(T0 + DAY + 1000, 2.75)
    assert [row["cost_usd"] for row in books.report("day")["rows"]] == [1.25, 1.5]


def test_a_crash_before_any_exit_starts_a_second_count(books):
    books.write(dollar("a", 0), dollar("b", 100))
    for started, dollars in ((T0, 1.25), (T0 + 90_000, 1.5)):
        books.writer.write(
            [SessionTotal(SESSION, started + 20_000, nanos(dollars), started, started + 20_000, True, str(started))]
        )
    assert costs(books) == (2.75, 0.75)


def test_unitemised_cost_falls_on_one_side_of_any_moment(books):
    books.write(dollar("a", 0), cost_state(1.25))
    for moment, sides in ((T0 - 1000, [0, 1.25]), (T0 + 1000, [1.25, 0])):
        reports = books.report(until=moment), books.report("day", since=moment)
        assert [report["total"]["cost_usd"] for report in reports] == sides


def test_two_terminals_that_resumed_one_session_each_add_their_own(books):
    books.write(dollar("a", 0, uuid="last"), cost_state(1.25, duration=5000))
    for name, seconds in (("b", 100), ("c", 110)):
        books.write(prompt(seconds, uuid=f"ask {name}", parentUuid="last"), dollar(name, seconds + 1))
    books.write(cost_state(2.75, duration=30_000), cost_state(2.35, duration=34_000))
    assert costs(books) == (3.85, 0.85)


def test_a_crash_between_two_exits_hides_neither_runs_unitemised_spend(books):
    books.write(dollar("a", 0, uuid="last"), cost_state(1.25, duration=5000))
    books.write(prompt(100, parentUuid="last"), dollar("crashed", 101, uuid="cut"))
    books.write(prompt(200, parentUuid="cut"), dollar("c", 201), cost_state(2.35, duration=15_000))
    assert costs(books) == (3.35, 0.35)


@pytest.mark.parametrize(("written", "unitemised"), [(800, 0.35), (90_000, 0.25)])
def test_the_files_time_tells_a_long_last_run_from_one_that_crashed_just_before(books, written, unitemised):
    """Where the file was copied since, the last run's share is lost, and nothing is counted twice."""
    lines = [dollar("a", 0), cost_state(1.25, duration=5000), prompt(100), dollar("crashed", 101), prompt(200)]
    path = write(books.places, *lines, dollar("c", 201), cost_state(2.35, duration=615_000))
    os.utime(path, (T0 / 1000 + written,) * 2)
    books.read()
    assert costs(books) == (3 + unitemised, unitemised)


@pytest.mark.parametrize("order", [(SESSION, FORK), (FORK, SESSION)])
def test_an_unmarked_fork_of_a_cleared_session_whose_parent_is_then_resumed(books, order):
    def lines_of(session):
        shared = dollar("a", 0, sessionId=session, session_id="before clear")
        own = {"sessionId": session, "session_id": session}
        if session == FORK:
            return shared, prompt(100), dollar("b", 101, **own), cost_state(2.35, duration=15_000)
        resumed = prompt(200), dollar("c", 201, **own), cost_state(2.25, duration=15_000)
        return shared, cost_state(1.25, duration=5000), *resumed

    for session in order:
        books.write(*lines_of(session), session=session)
    assert {key: row["cost_usd"] for key, row in books.rows("session").items()} == {SESSION: 2.25, FORK: 1.1}


@pytest.mark.parametrize(("exited", "expected"), [(True, (2.75, 0.75)), (False, (2.5, 0.5))])
def test_a_plugin_that_starts_with_a_count_under_way(books, exited, expected):
    """After an exit it is another run's count. With none, the plugin was loaded into a session that was running."""
    books.write(dollar("a", 0), *[cost_state(1.5)] * exited, prompt(100), dollar("b", 101))
    at, cost = T0 + 102_000, nanos(2.75 if exited else 2.5)
    books.writer.write([SessionTotal(SESSION, at, cost, T0, at, True, "run", base=nanos(1.5), since=T0 + 90_000)])
    assert costs(books) == expected


@pytest.mark.parametrize("agent_comes_later", [False, True])
def test_each_runs_unitemised_spend_stays_with_its_own_day_and_branch(books, agent_comes_later):
    first_run = dollar("a", 0, gitBranch="main"), cost_state(7)
    write(books.places, *first_run, prompt(86_400), dollar("b", 86_401, gitBranch="fix"), cost_state(8.25))
    if agent_comes_later:
        books.read()
    books.write(dollar("c", 0, gitBranch="main"), agent="a1")
    for by in ("day", "branch"):
        assert [row["cost_usd"] for row in books.report(by)["rows"]] == [7, 1.25]
