import csv
import io
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidemeter.errors import SidemeterError
from sidemeter.reports.periods import parse_period
from sidemeter.units import FOREVER, HOUR, MINUTE, local, millis
from tests.wire import T0, reply, write


@pytest.mark.parametrize(
    ("by", "key"),
    [
        ("agent", "a63e584e3353c04f0"),
        ("session", "e3a68649-1de6-4aca-be70-8fa7fb696420"),
        ("source", "agent"),
        ("model", "claude-opus-5-5"),
        ("project", "/home/dev/shop"),
        ("day", "2027-01-02"),
        ("week", "2026-12-28"),
        ("month", "2027-01"),
    ],
)
def test_every_grouping_adds_up_in_every_format(home, by, key):
    home.unpack("fleet-309")
    report = home.json("report", "--by", by)
    assert (report["rows"][0]["key"], report["total"]["cost_usd"]) == (key, 6.322466)
    for name in report["rows"][0].keys() & report["total"].keys():
        assert sum(row[name] for row in report["rows"]) == pytest.approx(report["total"][name], abs=5e-6)
    rows = list(csv.DictReader(io.StringIO(home.run("report", "--by", by, "--csv").stdout)))
    assert [float(row["cost_usd"]) for row in rows] == [row["cost_usd"] for row in report["rows"]]
    table = home.run("report", "--by", by, COLUMNS="60").stdout.splitlines()
    assert "~6.32" in next(line for line in table if line.startswith("Total"))
    assert max(map(len, table)) <= 60


def test_days_are_local(home):
    write(home.places, reply("a", timestamp="2026-11-30T16:27:00Z"))
    days = [home.json("report", TZ=zone)["rows"][0]["key"] for zone in ("UTC", "Asia/Tokyo", "Asia/Kathmandu")]
    assert days == ["2026-11-30", "2026-12-01", "2026-11-30"]
    assert home.json("report", "--until", "2026-11-30", TZ="Asia/Tokyo")["rows"] == []


@pytest.mark.parametrize("name", ["=1+1", "+cmd", "-2", "@SUM(A1)", '=HYPERLINK("x","a,b")'])
def test_a_name_like_a_formula_stays_text_in_csv(home, name):
    write(home.places, reply("a"), agent="a1", task=name)
    [row] = csv.DictReader(io.StringIO(home.run("report", "--by", "agent", "--csv").stdout))
    assert row["name"] == f"'{name}"


@pytest.mark.parametrize(
    ("typed", "since", "until"),
    [
        ("today", "2026-11-02 00:00", "2026-11-03 00:00"),
        (" Yesterday ", "2026-11-01 00:00", "2026-11-02 00:00"),  # 25 hours long
        ("friday", "2026-10-30 00:00", "2026-10-31 00:00"),
        ("this week", "2026-11-02 00:00", "2026-11-09 00:00"),
        ("2026-2", "2026-02-01 00:00", "2026-03-01 00:00"),
        ("2026/10/5", "2026-10-05 00:00", "2026-10-06 00:00"),
        ("20261005", "2026-10-05 00:00", "2026-10-06 00:00"),
        ("2026-10-05 14:30", "2026-10-05 14:30", "2026-10-05 14:30"),
        ("2026-10-05T14:30Z", "2026-10-05 10:30", "2026-10-05 10:30"),
        ("1h30m", "2026-11-02 10:30", "2026-11-02 10:30"),
        ("1 day ago", "2026-11-01 12:00", "2026-11-01 12:00"),
    ],
)
def test_periods_as_people_type_them(set_zone, typed, since, until):
    set_zone("America/New_York")
    noon = millis(datetime(2026, 11, 2, 12))
    found = parse_period(typed, None, noon)[0], parse_period(None, typed, noon)[1]
    assert [f"{local(at):%Y-%m-%d %H:%M}" for at in found] == [since, until]


@pytest.mark.parametrize("typed", ["01/02/2026", "2026-13-01", "7", "soon", "9999-12-31"])
def test_an_ambiguous_or_impossible_date_is_refused(typed):
    with pytest.raises(SidemeterError, match="--since: cannot read"):
        parse_period(typed, None, T0)


@given(st.integers(-HOUR, 2 * HOUR), st.integers(1, HOUR) | st.just(FOREVER), st.sampled_from(["day", "agent"]))
def test_any_period_is_exact(books, start, length, by):
    if not books.reader.threads.active():
        books.write(*(reply(str(minute), minute * 60) for minute in range(60)))
    until = min(FOREVER, T0 + start + length)
    inside = sum(T0 + start <= T0 + minute * MINUTE < until for minute in range(60))
    assert books.report(by, T0 + start, until)["total"]["requests"] == inside


def test_misses_advice_and_context_from_the_shell(home):
    home.unpack("expiry-358")
    [cause] = home.json("misses")["causes"]
    assert (cause["cause"], cause["cache_misses"], cause["miss_cost_usd"]) == ("expired", 2, 1.104)
    assert "cache expired" in home.run("misses").stdout
    assert home.json("advice", "--since", "2027-01-01")["advice"][0]["kind"] == "cheaper_model"
    assert len(home.json("context", "checkout")["threads"]) == 4
    assert "matches no session" in home.run("context", "nothing").stderr
