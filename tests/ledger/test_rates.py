import pytest

from sidemeter.events import Stop
from sidemeter.running import Instance, Instances
from sidemeter.units import DOLLAR
from tests.wire import SESSION, T0, prompt, reply, result, usage

A_CENT = usage(0, 0, read=50_000)


@pytest.fixture(autouse=True)
def running(books):
    books.viewer.observe(Instances((Instance(SESSION, T0, checked=True),)))
    books.write(prompt(0), reply("main", 0, usage(0, 0, write=900_000)))


def work(books, agent, seconds, tokens=A_CENT):
    for at in seconds:
        name = f"{agent}-{at}"
        books.write(reply(name, at, tokens, tool="Bash"), result(name, at + 1), agent=agent)


def rates(books, seconds):
    snapshot = books.snapshot(seconds)
    found = {row.key: row.rate for row in snapshot.rows()} | {"total": snapshot.rate}
    return {key: round(rate / DOLLAR, 1) for key, rate in found.items() if rate is not None}


def test_a_busy_agents_rate_is_steady_through_a_load_and_a_miss(books):
    work(books, "a1", [0], usage(0, 0, write=50_000))
    seen = []
    for at in range(10, 600, 10):
        work(books, "a1", [at], usage(0, 0, write=50_000) if at == 200 else A_CENT)
        seen += [rates(books, at + later).get("a1") for later in (1, 9)]
    assert set(seen[:10]) == {None}
    assert all(3.1 <= rate <= 3.6 for rate in seen[10:])


def test_missing_every_time_is_a_rate(books):
    work(books, "a1", range(0, 300, 10), usage(0, 0, write=50_000))
    assert rates(books, 291)["a1"] == pytest.approx(90, abs=1)


def test_one_request_and_then_a_wait_is_no_rate(books):
    books.write(reply("a", 0, usage(0, write=500_000), tool="Bash"), agent="a1")
    assert rates(books, 70) == {}


@pytest.mark.parametrize("ending", ["finished", "stopped", "blocked"])
def test_an_agent_that_stops_spending_leaves_the_total(books, ending):
    for agent in ("a1", "a2"):
        work(books, agent, range(0, 121, 10))
    assert rates(books, 121) == {"a1": 3.6, "a2": 3.6, "total": 7.1}
    if ending == "stopped":
        books.writer.write([Stop("a2", T0 + 122_000, "stopped", "asked")])
    else:
        books.write(reply("last", 122, A_CENT, tool="Bash" if ending == "blocked" else None), agent="a2")
    at = 190 if ending == "blocked" else 123
    work(books, "a1", range(130, at, 10))
    found = rates(books, at)
    assert found == {"a1": found["a1"], "total": found["a1"]}


def test_slow_requests_that_are_all_loads_have_a_rate(books):
    work(books, "a1", range(0, 500, 120), usage(150_000, 0))
    assert rates(books, 481)["a1"] == pytest.approx(18, abs=0.2)


def test_waiting_for_a_prompt_does_not_dilute_the_rate(books):
    books.write(prompt(200, promptId="next"))
    work(books, None, range(201, 282, 10))
    assert rates(books, 282)["total"] == 3.6
