import pytest

from sidemeter.store.sums import Query
from tests.wire import T0, cost_state, line, prompt, record, reply, usage

WARM = reply("a", 0, usage(write=100_000))
WARM_FOR_AN_HOUR = reply("a", 0, usage(write=100_000, write_1h=100_000))
COLD, HIT = usage(write=101_000), usage(read=100_000, write=1000)


def diagnosed(reason):
    return {"message": {"diagnostics": {"cache_miss_reason": {"type": reason}}}}


@pytest.mark.parametrize("agent", [None, "a1"])
@pytest.mark.parametrize(
    ("before", "seconds", "change", "cause"),
    [
        ([WARM], 301, {}, "expired"),
        ([WARM], 299, {}, "unknown"),
        ([WARM_FOR_AN_HOUR], 3601, {}, "expired"),
        ([WARM_FOR_AN_HOUR], 400, {}, "lifetime_fell"),
        ([WARM_FOR_AN_HOUR, reply("a2", 5, usage(read=100_000, write=10))], 400, {}, "lifetime_fell"),
        ([WARM], 5, {"model": "claude-sonnet-5-5"}, "model"),
        ([WARM | {"effort": "low"}], 5, {"effort": "max"}, "effort"),
        ([WARM], 5, {"effort": "max"}, "unknown"),
        ([WARM], 5, {"version": "2.1.359"}, "version"),
        ([WARM], 5, diagnosed("tools_changed"), "tools_changed"),
        ([WARM], 5, diagnosed("unavailable"), "unknown"),
    ],
)
@pytest.mark.parametrize("missed", [True, False])
def test_a_miss_has_its_cause_and_the_same_change_without_a_loss_is_none(
    books, agent, before, seconds, change, cause, missed
):
    books.write(*before, reply("b", seconds, COLD if missed else HIT, **change), agent=agent)
    assert books.causes() == ([cause] if missed else [])


@pytest.mark.parametrize(("tokens", "causes"), [(COLD, ["speed"]), (HIT, [])])
def test_a_change_of_speed(books, tokens, causes):
    books.write(WARM, reply("b", 5, tokens | {"speed": "fast"}))
    assert books.causes() == causes


@pytest.mark.parametrize(("tokens", "causes"), [(COLD, ["resume"]), (HIT, [])])
def test_a_resume(books, tokens, causes):
    books.write(WARM, cost_state(0.5), prompt(4000), reply("b", 4001, tokens))
    assert books.causes() == causes


@pytest.mark.parametrize(("size", "causes"), [(50_000, ["gateway"]), (3000, [])])
def test_a_gateway_that_strips_caching(books, size, causes):
    books.write(reply("a", 0, usage(size)), reply("b", 5, usage(size + 500)))
    assert books.causes() == causes


@pytest.mark.parametrize(
    ("cached", "lost", "missed"),
    [(100_000, 5001, True), (100_000, 5000, False), (20_000, 2000, True), (20_000, 1999, False)],
)
def test_the_threshold(books, cached, lost, missed):
    books.write(reply("a", 0, usage(write=cached)), reply("b", 5, usage(read=cached - lost, write=lost + 300)))
    assert books.total()["cache_misses"] == missed


@pytest.mark.parametrize(
    ("tokens", "extra"),
    [
        (usage(0, write=100_000), 0.48),
        (usage(0, write=100_000, write_1h=100_000), 0.78),
        (usage(100_000), 0.38),
        (usage(0, read=60_000, write=45_000), 0.192),
    ],
)
def test_the_extra_is_the_price_paid_less_the_read_price(books, tokens, extra):
    books.write(WARM, reply("b", 5, tokens))
    assert books.total()["miss_cost_usd"] == extra


def test_rebuilds_are_not_misses(books):
    books.write(
        WARM, line("system", 2, subtype="compact_boundary"), reply("b", 5, COLD), reply("c", 9, usage(write=9000))
    )
    books.write(reply("first", 6, COLD), agent="a1")
    assert books.causes() == []


def test_telemetry_alone_knows_a_compaction(books):
    sources = ("repl_main_thread", "compact", "repl_main_thread")
    books.send(
        *(record(str(n), T0 + n, query_source=source, cache_creation_tokens=90_000) for n, source in enumerate(sources))
    )
    assert books.causes() == []


@pytest.mark.parametrize(
    ("source", "tokens", "missed"),
    [
        ("agent_summary", {"cache_creation_tokens": 100_000}, True),
        ("agent_summary", {"input_tokens": 100_000}, True),
        ("agent_summary", {"cache_read_tokens": 100_000}, False),
        ("agent_summary", {"input_tokens": 700}, False),
        ("generate_session_title", {"input_tokens": 90_000}, False),
    ],
)
def test_only_a_whole_conversation_summary_is_judged_against_its_agent(books, source, tokens, missed):
    books.write(WARM, reply("b", 60, HIT), agent="a1")
    books.send(record("s", T0 + 30_000, query_source=source, agent_id="a1", **tokens))
    assert [miss.kind for miss in books.reader.misses(Query())] == ["summary"] * missed


def test_a_summary_overtaken_by_a_reply_is_judged_by_what_it_forked_from(books):
    books.write(WARM, reply("b", 29, usage(read=100_000, write=30_000)), agent="a1")
    forked = {"cache_read_tokens": 100_000, "input_tokens": 30_000, "duration_ms": 3000}
    books.send(record("s", T0 + 30_000, query_source="agent_summary", agent_id="a1", **forked))
    assert books.causes() == []


def test_a_summary_keeps_the_cache_warm(books):
    books.write(WARM, reply("b", 400, COLD), agent="a1")
    books.send(record("s", T0 + 200_000, query_source="agent_summary", agent_id="a1", cache_read_tokens=100_000))
    assert books.causes() == ["unknown"]


def test_the_hit_rate_counts_writes_and_plain_input(books):
    books.write(reply("a", 0, usage(1000, 0, 6000, 3000)))
    assert books.snapshot(1).recent.hit_rate == 0.6
