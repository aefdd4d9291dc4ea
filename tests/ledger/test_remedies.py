import pytest

from sidemeter.reports.misses import misses, misses_document
from sidemeter.store.sums import Query
from tests.home import wait_until
from tests.wire import T0, logs, prompt, record, reply, result, usage

NEW_MODEL = "claude-opus-9"


def listed(books):
    return misses_document(misses(books.reader, Query()))["misses"]


def written(size, for_an_hour=False, read=0):
    return usage(0, read=read, write=size - read, write_1h=(size - read) * for_an_hour)


@pytest.mark.parametrize(
    ("agent", "for_an_hour", "gap", "origin", "words"),
    [
        (None, False, 900, None, 'set "promptCacheTtl"'),
        ("a1", False, 900, None, 'set "subagentPromptCacheTtl"'),
        (None, False, 9000, None, "/compact while it is still warm"),
        (None, True, 9000, None, "/compact while it is still warm"),
        (None, True, 9000, "scheduled", "A schedule woke it"),
        ("a1", True, 9000, None, "start a new one"),
    ],
)
def test_the_remedy_for_an_expiry_fits_the_thread_and_its_lifetime(books, agent, for_an_hour, gap, origin, words):
    tokens = written(100_000, for_an_hour)
    books.write(reply("a", 0, tokens), prompt(gap, turnOrigin=origin), reply("b", gap + 1, tokens), agent=agent)
    [miss] = listed(books)
    assert words in miss["remedy"]
    assert ("CacheTtl" in miss["remedy"]) == (gap < 3600)


def test_a_miss_names_its_request_turn_tools_and_what_survived(books):
    books.write(prompt(0, promptId="p1"), reply("a", 1, written(30_000), tool="Read"), result("a", 2))
    books.write(reply("b", 3, written(100_000, read=30_000), tool="Edit"), result("b", 9000))
    books.write(reply("c", 9001, written(101_000, read=25_000), tool="Bash"))
    [miss] = listed(books)
    assert (miss["request"], miss["turn"], miss["tools_before"]) == ("req_c", "p1", ["Edit"])
    assert (miss["survived_tokens"], miss["survived_share"], miss["lifetime_seconds"]) == (25_000, 0.25, 300)
    assert "Answer open prompts" in miss["remedy"]


@pytest.mark.parametrize(
    ("read", "with_another", "words"),
    [
        (0, False, "Nothing survived"),
        (18_000, False, "Only the start survived"),
        (60_000, False, "earliest messages survived"),
        (18_000, True, "Other threads missed within the same minute"),
    ],
)
def test_an_unknown_cause_gives_what_is_known(books, read, with_another, words):
    books.write(reply("a", 0, written(20_000)), reply("b", 5, written(100_000, read=20_000)))
    books.write(reply("c", 9, written(101_000, read=read)))
    if with_another:
        books.write(reply("x", 1, written(50_000)), reply("y", 6, written(51_000)), agent="a1")
    miss = listed(books)[0]
    assert (miss["cause"], miss["others_missed"]) == ("unknown", int(with_another))
    assert words in miss["remedy"]


@pytest.mark.parametrize(("between", "words"), [("Go on.", "from here on"), ("<command-name>/exit<", "had expired")])
def test_the_lifetime_is_that_of_the_cache_that_lapsed(books, between, words):
    books.write(
        reply("a", 0, written(50_000)), prompt(600, between), reply("b", 601, written(51_000, for_an_hour=True))
    )
    [miss] = listed(books)
    assert (miss["lifetime_seconds"], words in miss["remedy"]) == (300, True)


def test_telemetry_that_gives_no_lifetime_has_it_read_from_its_cost(books):
    tokens = {"input_tokens": 0, "output_tokens": 0, "cache_creation_tokens": 200_000}
    books.send(*(record(str(n), T0 + n * 900_000, cost_usd=1.6, **tokens) for n in range(2)))
    assert [(miss["cause"], miss["miss_cost_usd"]) for miss in listed(books)] == [("unknown", 1.56)]


def test_a_switch_of_model_says_from_what_to_what(books):
    books.write(reply("a", 0, written(50_000), tool="ExitPlanMode"), result("a", 1))
    books.write(reply("b", 2, written(51_000), "claude-sonnet-5-5"))
    [miss] = listed(books)
    assert (miss["changes"], "opusplan" in miss["remedy"]) == ("model opus-5-5 to sonnet-5-5", True)


def test_an_unlisted_models_miss_is_priced_from_its_reported_cost(books):
    tokens = {"input_tokens": 0, "output_tokens": 0, "cache_creation_tokens": 400_000}
    books.send(*(record(str(n), T0 + n, model=NEW_MODEL, cost_usd=2.5, **tokens) for n in range(2)))
    assert listed(books)[0]["miss_cost_usd"] == 2.3


@pytest.mark.parametrize(("cost", "price"), [(2.5, "+$2.30"), (None, "400k unpriced")])
def test_an_unlisted_models_miss_alerts_and_doctor_names_the_way_to_prices(home, cost, price):
    tokens = {"input_tokens": 0, "output_tokens": 0, "cache_creation_tokens": 400_000}
    with home.serving():
        for name in "ab":
            home.post(logs(record(name, model=NEW_MODEL, cost_usd=cost, **tokens)))
        wait_until(lambda: f"▲ {price}" in home.log())
    assert home.json("misses")["misses"][0]["miss_cost_usd"] == (cost and 2.3)
    said = home.run("doctor").stdout
    assert ("genai-prices" in said, "every model" in said) == (True, False)
