"""Cache rules, causes and remedies follow the model's provider, whichever client reaches it."""

import pytest

from sidemeter.reports.advice import advice
from sidemeter.reports.misses import lifetime_of, misses
from sidemeter.store.sums import Query
from sidemeter.units import MINUTE, SECOND
from tests.clients.codex_wire import Rollout
from tests.clients.opencode_wire import Store
from tests.wire import SESSION, T0, reply, usage


def through_claude_code(books, model, *requests, **where):
    """Each is its time in seconds, its uncached input and its cache reads."""
    books.write(*(reply(str(at), at, usage(fresh, read=read), model) for at, fresh, read in requests), **where)
    return misses(books.reader, Query()).rows


@pytest.mark.parametrize(
    ("model", "gap", "cause", "lifetime"),
    [
        ("gpt-6.2-sol", 10 * MINUTE, "unknown", 30 * MINUTE),
        ("gpt-6.2-sol", 40 * MINUTE, "expired", 30 * MINUTE),
        ("gpt-5.5", 40 * MINUTE, "likely_expired", None),
        ("gemini-3.8-flash", MINUTE, "unknown", None),
        ("gemini-3.8-flash", 10 * MINUTE, "likely_expired", None),
    ],
)
def test_another_providers_miss_has_its_own_cause_and_no_word_of_anthropics_settings(
    books, model, gap, cause, lifetime
):
    [miss] = through_claude_code(books, model, (0, 90_000, 0), (9, 500, 90_000), (9 + gap // SECOND, 91_000, 0))
    assert (miss.request.miss_cause, miss.request.miss_tokens, lifetime_of(miss)) == (cause, 90_500, lifetime)
    assert [word for word in ("cache_control", "promptCacheTtl", "/usage", "Claude") if word in miss.remedy] == []
    expires = books.snapshot(10 + gap // SECOND).find(SESSION)[1].cache.expires
    assert expires == (lifetime and miss.request.started + lifetime)


def test_a_gpt_that_never_reads_its_cache_is_not_put_down_to_cache_control(books):
    found = through_claude_code(books, "gpt-6.2-sol", *((at, 90_000 + at, 0) for at in range(4)))
    assert [miss.request.miss_cause for miss in found] == ["gateway", "gateway", "unknown"]
    assert not any("cache_control" in miss.remedy for miss in found)


def test_a_model_that_may_have_no_cache_misses_only_once_it_has_shown_one(books):
    found = through_claude_code(books, "qwen3-coder", (0, 90_000, 0), (1, 90_500, 0), (2, 500, 90_500), (3, 91_500, 0))
    assert [miss.request.at for miss in found] == [T0 + 3000]


def test_agents_on_another_providers_model_are_not_advised_to_use_sonnet_or_an_hours_cache(books):
    through_claude_code(books, "gpt-6.3-astra", *((at * 2400, 250_000, at and 1) for at in range(9)), agent="a1")
    assert [each.kind for each in advice(books.reader, Query(), books.now).rows] == []


def test_claude_in_another_client_has_anthropics_lifetime_and_that_clients_words(home, books):
    store = Store(home)
    store.session("ses_1")
    store.reply("m1")
    store.at += 6 * MINUTE
    store.reply("m2")
    books.read()
    [miss] = misses(books.reader, Query()).rows
    assert (miss.request.miss_cause, lifetime_of(miss), "/new" in miss.remedy) == ("expired", 5 * MINUTE, True)


def test_each_client_gets_the_advice_that_suits_any(home, books):
    rollout = Rollout(home).turn().request(250_000)
    for _ in range(4):
        rollout.at += 90 * MINUTE
        rollout.turn().request(250_000)
    books.read()
    [found] = advice(books.reader, Query(), books.now).rows
    assert (found.client, found.kind, found.setting.startswith("Type /new")) == ("codex", "clear", True)
