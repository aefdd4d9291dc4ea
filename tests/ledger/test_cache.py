import pytest

from sidemeter.store.sums import Query
from tests.wire import T0, cost_state, line, prompt, record, reply, usage

WARM = reply("a", 0, usage(write=100_000))
WARM_FOR_AN_HOUR = reply("a", 0, usage(write=100_000, write_1h=100_000))
COLD, HIT = usage(write=101_000), usage(read=100_000, write=1000)
OLD_CLIENT, OLD_MODEL = {"version": "2.1.200"}, {"model": "claude-opus-4-8"}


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
        ([WARM | {"effort": "low"}], 5, {"effort": "max"}, "unknown"),
        ([WARM | OLD_CLIENT | {"effort": "low"}], 5, OLD_CLIENT | {"effort": "max"}, "effort"),
        ([reply("a", 0, usage(write=100_000), **OLD_MODEL, effort="low")], 5, OLD_MODEL | {"effort": "max"}, "effort"),
        ([reply("a", 0, usage(write=100_000, speed="fast"))], 5, {}, "unknown"),
        ([WARM], 400, {"model": "claude-sonnet-5-5"}, "model"),
        ([WARM], 400, {"version": "2.1.359"} | diagnosed("tools_changed"), "tools_changed"),
        ([WARM], 4000, diagnosed("tools_changed"), "expired"),
        ([WARM], 5, diagnosed("model_changed"), "model"),
        ([WARM], 5, diagnosed("previous_message_not_found"), "unknown"),
        ([WARM, prompt(1, "<command-name>/exit</command-name>")], 5, {}, "resume"),
        ([WARM, line("system", 1, subtype="local_command", content="<command-name>/exit<")], 5, {}, "resume"),
        ([WARM, line("attachment", 1, attachment={"hookName": "SessionStart:resume"})], 5, {}, "resume"),
        ([WARM, line("progress", 1, data={"hookName": "SessionStart:resume"})], 5, {}, "resume"),
        ([WARM, line("system", 1, subtype="microcompact_boundary")], 5, diagnosed("messages_changed"), "microcompact"),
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


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("system_prompt_changed", "system_changed"),
        ("betas_changed,tools_changed", "tools_changed"),
        ("thinking_mode_changed", "options_changed"),
        ("ttl_expired_5m", "expired"),
        ("likely_server_side", "server_side"),
        ("unknown", "unknown"),
    ],
)
def test_the_clients_own_cause_from_telemetry(books, said, cause):
    books.send(record("b", T0 + 5000, cache_creation_tokens=101_000, cache_miss_cause=said))
    books.write(WARM, reply("b", 5, COLD))
    assert books.causes() == [cause]


def exchange(name, seconds, parent, tokens, **fields):
    asked = prompt(seconds, uuid=f"ask-{name}", parentUuid=parent, **fields)
    return asked, reply(name, seconds + 1, tokens, uuid=f"reply-{name}", parentUuid=f"ask-{name}", **fields)


@pytest.mark.parametrize("line_by_line", [True, False])
def test_two_clients_in_one_session_are_each_judged_against_their_own_branch(books, line_by_line):
    newer = {"version": "2.1.359"}
    lines = [
        *exchange("a", 0, None, usage(write=100_000)),
        *exchange("b", 10, "reply-a", usage(read=100_000, write=60_000)),
        *exchange("other", 20, "reply-a", usage(write=101_000), **newer),
        *exchange("c", 30, "reply-b", usage(read=160_000, write=1000)),
        *exchange("other2", 40, "reply-other", usage(read=101_000, write=50_000), **newer),
        *exchange("d", 50, "reply-c", usage(write=162_000)),
    ]
    for batch in [[each] for each in lines] if line_by_line else [lines]:
        books.write(*batch)
    found = [(miss.key, miss.miss_cause, miss.miss_tokens) for miss in books.reader.misses(Query())]
    assert found == [("msg_other", "version", 100_000), ("msg_d", "unknown", 161_000)]


@pytest.mark.parametrize(("read", "causes"), [(100_000, []), (20_000, ["rewind"])])
def test_a_rewind_is_expected_to_read_only_as_far_as_it_went_back(books, read, causes):
    books.write(*exchange("a", 0, None, usage(write=100_000)))
    books.write(*exchange("b", 200, "reply-a", usage(read=100_000, write=60_000)))
    books.write(*exchange("c", 400, "reply-a", usage(read=read, write=130_000 - read)))
    assert books.causes() == causes
