import pytest

from sidemeter.config import Alerts, Guards, Span
from sidemeter.events import Limit, Stop
from sidemeter.ledger.alerts import episodes, still_standing
from sidemeter.monitor.guard import guard_targets
from sidemeter.running import Instance, Instances
from sidemeter.units import HOUR, MINUTE
from tests.wire import SESSION, T0, prompt, record, reply, usage


@pytest.fixture
def raised(books):
    books.viewer.observe(Instances((Instance(SESSION, T0, checked=True),)))
    return lambda seconds, since=T0, **settings: [
        episode.alert.kind for episode in episodes(books.snapshot(seconds), Alerts(**settings), since)
    ]


def cold(count, size):
    return [reply(str(n), n, usage(write=size)) for n in range(count)]


@pytest.mark.parametrize(
    ("lines", "kinds"),
    [(cold(2, 200_000), ["miss"]), (cold(2, 9000), []), (cold(4, 9000), ["miss_cluster"]), (cold(1, 900_000), [])],
)
def test_one_costly_miss_or_a_cluster_but_no_cold_start(books, raised, lines, kinds):
    books.write(*lines)
    assert raised(10) == kinds


def test_history_raises_nothing(books, raised):
    books.write(*cold(9, 900_000))
    assert raised(70, since=T0 + 60_000, daily_budget_usd=1, session_budget_usd=1) == []


@pytest.mark.parametrize(
    ("setting", "kind", "fires", "quiet"),
    [
        ("rate_usd_per_hour", "rate", 12, 13),
        ("daily_budget_usd", "daily_budget", 2, 2.01),
        ("session_budget_usd", "session_budget", 2, 2.01),
    ],
)
def test_rate_and_budgets(books, raised, setting, kind, fires, quiet):
    books.send(record("a", T0, cost_usd=2.0))
    assert [raised(120, **{setting: value}) for value in (fires, quiet, 0)] == [[kind], [], []]


@pytest.mark.parametrize(
    ("size", "tool", "seconds", "fires"),
    [
        (200_000, "Bash", 250, True),
        (200_000, "Bash", 230, False),
        (200_000, "Bash", 301, False),
        (20_000, "Bash", 250, False),
        (200_000, None, 250, False),
    ],
)
def test_a_large_cache_about_to_expire_on_an_idle_agent(books, raised, size, tool, seconds, fires):
    books.write(reply("a", 0, usage(write=size), tool=tool), agent="a1")
    assert raised(seconds) == ["expiry"] * fires


@pytest.mark.parametrize(("first_1h", "fires"), [(9000, True), (0, False)])
def test_the_lifetime_falling(books, raised, first_1h, fires):
    books.write(reply("a", 0, usage(write=9000, write_1h=first_1h)), reply("b", 5, usage(read=9000, write=100)))
    assert raised(10) == ["lifetime_fell"] * fires


@pytest.mark.parametrize(("work", "summary", "fires"), [(1.0, 0.6, True), (2.0, 0.6, False), (0.01, 0.04, False)])
def test_a_high_summary_share(books, raised, work, summary, fires):
    books.send(record("a", T0, cost_usd=work), record("s", T0, cost_usd=summary, query_source="agent_summary"))
    assert raised(10) == ["summary_share"] * fires


@pytest.mark.parametrize(("used", "resets", "fires"), [(91, HOUR, True), (89, HOUR, False), (99, 5, False)])
def test_a_plan_limit_nearing(books, raised, used, resets, fires):
    books.send(record("a", T0))
    books.writer.write([Limit("five_hour", T0, used, T0 + resets)])
    assert raised(10) == ["plan_limit"] * fires


@pytest.mark.parametrize(
    ("reported", "unreported", "fires"),
    [([0], [900, 1030], True), ([0], [900, 1000], False), ([0], [1030], False), ([], [0, 1030], False)],
    ids=["died during a pause", "not for long", "a reply ahead of its telemetry", "never sent any"],
)
def test_telemetry_gone_silent(books, raised, reported, unreported, fires):
    books.write(*(reply(str(seconds), seconds) for seconds in reported + unreported))
    books.send(*(record(str(seconds), T0 + seconds * 1000) for seconds in reported))
    assert raised(1031) == ["source_silent"] * fires


def test_telemetry_that_does_not_say_the_lifetime_does_not_lower_it(books, raised):
    books.write(reply("a", 0, usage(write=9000, write_1h=9000)))
    books.send(record("b", T0 + 5000, cache_read_tokens=9000, cache_creation_tokens=100))
    assert raised(10) == []


def test_a_stopped_agent_that_runs_again(books, raised):
    books.write(reply("a", 0, tool="Bash"), agent="a1")
    books.writer.write([Stop("a1", T0 + 5000, "stopped", "")])
    assert raised(10) == []
    books.write(prompt(20), agent="a1")
    assert raised(21) == ["resumed"]


@pytest.mark.parametrize(
    ("guards", "reason"),
    [
        (Guards(), None),
        (Guards(agent_cost_usd=1), "guard: cost $1.00, past $1.00"),
        (Guards(agent_cost_usd=1.01), None),
        (Guards(agent_idle=Span(3 * MINUTE)), "guard: idle 3m20, past 3m"),
        (Guards(agent_idle=Span(4 * MINUTE)), None),
    ],
)
def test_guards_act_on_agents_only(books, raised, guards, reason):
    for agent in (None, "a1"):
        books.write(reply(f"{agent}", 0, usage(0, 50_000), tool="Bash"), agent=agent)
    found = [(target.row.key, why) for target, why in guard_targets(books.snapshot(200), guards)]
    assert found == ([("a1", reason)] if reason else [])


@pytest.mark.parametrize(
    ("tokens", "seconds", "fires"),
    [
        (usage(write=200_000), 250, True),
        (usage(write=200_000), 230, False),
        (usage(write=20_000), 250, False),
        (usage(write=200_000, write_1h=200_000), 250, False),
        (usage(write=200_000, write_1h=200_000), 3310, True),
    ],
)
def test_a_large_main_thread_about_to_go_cold(books, raised, tokens, seconds, fires):
    books.write(reply("a", 0, tokens))
    assert raised(seconds) == ["expiry"] * fires


@pytest.mark.parametrize("moot", ["answered", "cold", "ended"])
def test_the_warning_counts_down_and_is_withdrawn(books, raised, moot):
    def shown(seconds):
        return [each.message for each in still_standing([alert], books.snapshot(seconds), Alerts())]

    books.write(reply("a", 0, usage(0, write=200_000)))
    [(_, alert, _)] = episodes(books.snapshot(245), Alerts(), T0)
    assert shown(260) == ["Cold in 0:40, then ~$1.00 to wake: session 11111111. Answer or /compact before then"]
    if moot == "answered":
        books.write(prompt(261))
    elif moot == "ended":
        books.viewer.observe(Instances(()))
    assert shown(301 if moot == "cold" else 262) == []


def test_a_main_thread_that_its_agent_will_wake_is_not_waiting_for_its_user(books, raised):
    books.write(reply("a", 0, usage(write=200_000)))
    books.write(prompt(245), agent="a1")
    assert raised(250) == []
