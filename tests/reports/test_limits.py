import pytest

from sidemeter.config import Alerts
from sidemeter.events import Limit
from sidemeter.ledger.alerts import episodes
from sidemeter.reports.limits import limits, limits_document
from sidemeter.running import Instance, Instances
from sidemeter.store.sums import Query
from sidemeter.units import HOUR, MINUTE, iso_time, now
from tests.wire import SESSION, T0, api_error, append, reply, usage, write

RESETS = T0 + 4 * HOUR


def read(books, *points, resets=RESETS, output=100_000):
    """Each reading comes with a request, as the client's do."""
    for minute, percent in points:
        books.write(reply(str(minute), minute * 60, usage(0, output)))
        books.writer.write([Limit("five_hour", T0 + minute * MINUTE, percent, resets, books.claude.account)])


def asked(books, minute):
    return limits_document(limits(books.reader, Query(), T0 + minute * MINUTE))


@pytest.mark.parametrize(
    ("points", "minute", "forecast", "pace", "full_in"),
    [
        ([(0, 40), (5, 45), (10, 50)], 10, "fills", 60, 50),
        ([(0, 40), (10, 42)], 10, "lasts", 12, None),
        ([(0, 40), (20, 40)], 20, "lasts", 0, None),
        ([(0, 40), (4, 60)], 4, "unknown", None, None),
        ([(0, 40)], 20, "unknown", None, None),
        ([(0, 97), (6, 98)], 6, "unknown", 10, None),
        ([(0, 40), (10, 50)], 60, "unknown", None, None),
        ([(0, 0), (100, 40), (110, 50)], 110, "fills", 60, 50),
        ([(0, 90), (2, 100)], 2, "full", None, None),
    ],
)
def test_the_forecast(books, points, minute, forecast, pace, full_in):
    read(books, *points)
    [limit] = asked(books, minute)["limits"]
    full_at = full_in and iso_time(T0 + (minute + full_in) * MINUTE)
    assert (limit["forecast"], limit["percent_per_hour"], limit["full_at"]) == (forecast, pace, full_at)
    assert (limit["percent"], limit["age_seconds"]) == (points[-1][1], (minute - points[-1][0]) * 60)


def test_a_new_window_takes_no_pace_from_the_last_which_is_listed_with_its_peak_cost_and_hits(books):
    first_reset = T0 + 20 * MINUTE
    read(books, (0, 80), (10, 95), resets=first_reset)
    books.write(api_error(700, quotaLimits={"rateLimitType": "five_hour", "resetsAt": first_reset // 1000}))
    read(books, (22, 1), resets=first_reset + 5 * HOUR)
    found = asked(books, 23)
    assert [(limit["forecast"], limit["cost_usd"]) for limit in found["limits"]] == [("unknown", 2)]
    assert [(past["peak_percent"], past["cost_usd"], past["hits"]) for past in found["past"]] == [(100, 4, 1)]


def test_shares_go_by_cost_and_leave_out_what_was_used_elsewhere(books):
    books.write(reply("agent", 30, usage(0, 20_000)), agent="a1", task="Audit")
    read(books, (0, 10), (1, 20), output=10_000)
    books.writer.write([Limit("five_hour", T0 + 30 * MINUTE, 50, RESETS, books.claude.account)])
    [limit] = asked(books, 31)["limits"]
    assert limit["percent_elsewhere"] == 30
    assert [(each["key"], each["estimated_percent"]) for each in limit["sessions"]] == [(SESSION, 20)]
    assert {each["key"]: each["estimated_share"] for each in limit["agents"]} == {SESSION: 0.5, "a1": 0.5}


def test_a_cold_wake_here_that_explains_a_rise_is_not_put_down_to_elsewhere(books):
    read(books, (0, 3), output=22_000)
    read(books, (25, 8), output=38_000)
    assert asked(books, 26)["limits"][0]["percent_elsewhere"] == 0


def test_a_refused_request_is_a_reading(books):
    read(books, (0, 90), (6, 98))
    books.write(api_error(400, quotaLimits={"rateLimitType": "five_hour", "resetsAt": RESETS // 1000}))
    assert [each.verdict for each in books.snapshot(401).limits] == ["full"]


def test_a_forecast_and_a_hit_are_each_one_episode(books):
    def raised(minute):
        found = episodes(books.snapshot(minute * 60), Alerts(rate_usd_per_hour=0), T0)
        return sorted({(each.alert.kind, each.key, T0 + minute * MINUTE + each.hold) for each in found})

    books.viewer.observe(Instances((Instance(SESSION, T0, checked=True),)))
    read(books, (0, 40), (4, 44))
    assert raised(4) == []
    read(books, (6, 46))
    [(kind, _, held_until)] = first = raised(6)
    read(books, (8, 50))
    assert (kind, held_until, raised(8)) == ("limit_forecast", RESETS, first)
    read(books, (9, 100), resets=RESETS + 400)
    books.write(api_error(541, quotaLimits={"rateLimitType": "five_hour", "resetsAt": RESETS // 1000}))
    assert [kind for kind, _, _ in raised(10)] == ["limit_hit"]


def test_from_the_shell(home):
    assert "No plan limit has been reported" in home.run("limits").stdout
    start, resets = now() - 10 * MINUTE, iso_time(now() + 2 * HOUR)
    for minute, percent in ((0, 40), (10, 50)):
        at = start + minute * MINUTE
        write(home.places, reply(str(minute), 0, usage(0, 100_000), base=at))
        used = {"at": at, "cost": 0, "startedAt": start}
        used["limits"] = [{"kind": "five_hour", "percentUsed": percent, "resetsAt": resets}]
        path = home.claude.mailbox.reports / f"{SESSION}.json"
        path.unlink(missing_ok=True)
        append(path, {"session": SESSION, "run": "r", "at": at, "usage": used})
        text = home.run("limits").stdout
    assert "5h limit: 50% used" in text
    assert "it is full by" in text
    assert "5h 50% full by" in home.run("status").stdout
    [limit] = home.json("limits")["limits"]
    assert (limit["client"], limit["window"], limit["resets_at"]) == ("claude-code", "five_hour", resets)
