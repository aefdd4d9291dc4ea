"""Claude Code's own total, as measured across resume, fork and a crash. Each reply here costs a dollar."""

from sidemeter.events import SessionTotal
from sidemeter.units import DAY, nanos
from tests.wire import SESSION, T0, cost_state, prompt, record, reply, usage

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
            [SessionTotal(SESSION, started + 20_000, nanos(dollars), started, started + 20_000, live=True)]
        )
    assert costs(books) == (2.75, 0.75)


def test_unitemised_cost_falls_on_one_side_of_any_moment(books):
    books.write(dollar("a", 0), cost_state(1.25))
    for moment, sides in ((T0 - 1000, [0, 1.25]), (T0 + 1000, [1.25, 0])):
        reports = books.report(until=moment), books.report("day", since=moment)
        assert [report["total"]["cost_usd"] for report in reports] == sides
