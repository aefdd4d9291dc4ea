import pytest

from sidemeter.ledger.cadence import hourly, request_costs
from sidemeter.request import Usage
from sidemeter.units import SECOND, usd
from tests.wire import OPUS, T0, cost_state, logs, record, reply, usage, write

MILLION = 1_000_000


@pytest.mark.parametrize(
    ("model", "tokens", "dollars"),
    [
        (OPUS, usage(1000, 500, 100_000, 12_000, 10_000), 0.124),
        (OPUS, usage(0, 0, write=MILLION, write_1h=MILLION), 8),
        ("claude-opus-4-7", usage(0, 0, MILLION), 0.5),
        (OPUS, usage(0, 0, MILLION), 0.2),
        ("claude-fable-5-1", usage(0, 0, MILLION), 0.25),
        (OPUS, usage(MILLION, 0, speed="fast"), 8),
        (OPUS, usage(MILLION, 0, speed="standard"), 4),
        ("claude-haiku-5-5", usage(100_000, 0), 0.01),
        ("claude-haiku-5-5", usage(1, 0, 100_000), 0.0050005),
        ("claude-opus-4-6", usage(900_000, 0), 4.5),
        ("claude-3-5-haiku-20241022", usage(MILLION, 0), 0.8),
        ("claude-sonnet-4-20250514", usage(100_000, 0), 0.3),
        ("claude-opus-4-20250514", usage(100_000, 0), 1.5),
        (OPUS, usage(0, 0, server_tool_use={"web_search_requests": 3}), 0.03),
    ],
)
def test_list_prices(books, model, tokens, dollars):
    books.write(reply("a", 0, tokens, model), reply("a", 1, tokens, model))
    assert books.total()["cost_usd"] == pytest.approx(dollars, abs=1e-6)
    assert books.total()["estimated_requests"] == 1


@pytest.mark.parametrize(("speed", "dollars"), [("fast", 8), ("normal", 4)])
def test_telemetrys_word_for_speed(books, speed, dollars):
    books.send(record("a", input_tokens=MILLION, output_tokens=0, cost_usd=None, speed=speed))
    assert books.total()["cost_usd"] == dollars


def test_searches_are_never_added_to_a_reported_cost(books):
    books.write(reply("a", tokens=usage(server_tool_use={"web_search_requests": 3})))
    books.send(record("a", T0))
    assert books.total()["cost_usd"] == 0.25


def test_spellings_are_one_model_and_no_switch(books):
    spellings = [
        "claude-opus-4-7",
        "claude-opus-4-7[1m]",
        "us.anthropic.claude-opus-4-7-v1:0",
        "claude-opus-4-7@20260416",
        "arn:aws:bedrock:us-east-1:123456789012:inference-profile/global.anthropic.claude-opus-4-7-v1",
        "anthropic/claude-opus-4.7",
        "openrouter/anthropic/claude-4.7-opus",
        "vertex_ai/Claude-4-7-Opus-latest",
    ]
    books.write(*(reply(str(n), n, usage(write=50_000), model) for n, model in enumerate(spellings)))
    assert list(books.rows("model")) == ["claude-opus-4-7"]
    assert set(books.causes()) == {"unknown"}


@pytest.mark.parametrize(
    "model", ["claude-opus-9-9", "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/x1"]
)
def test_an_unknown_model_is_unpriced_until_the_user_names_its_price(home, books, model):
    books.write(reply("a", tokens=usage(MILLION, 0), model=model))
    table = home.run("report", "--by", "model").stdout
    assert "unpriced" in table
    assert "123456789012" not in table
    home.configure(f'[prices."{model}"]\ninput = 3\noutput = 15\ncache_read = 0.3')
    assert (home.total()["cost_usd"], home.total()["unpriced_requests"]) == (3, 0)


def test_a_price_added_while_a_monitor_runs_holds_for_later_requests(home):
    def send(name):
        home.post(logs(record(name, model="house-model", input_tokens=MILLION, output_tokens=0, cost_usd=None)))

    with home.serving():
        send("first")
        home.configure('[prices."house-model"]\ninput = 3\noutput = 15\ncache_read = 0.3')
        assert home.total()["cost_usd"] == 3
        for number in range(9):
            send(number)
    with home.serving():
        assert (home.total()["cost_usd"], home.total()["unpriced_requests"]) == (30, 0)


@pytest.mark.parametrize("named_first", [True, False])
def test_a_named_price_beats_the_clients_guess_and_the_difference_is_not_unitemised(home, named_first):
    arn = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/x1"
    price = f'[prices."{arn}"]\ninput = 1\noutput = 5\ncache_read = 0.1'
    home.configure(price if named_first else "")
    write(home.places, reply("a", tokens=usage(MILLION, 0), model=arn), cost_state(5.25))
    with home.serving():
        home.post(logs(record("a", T0, model=arn, input_tokens=MILLION, output_tokens=0, cost_usd=5.0)))
    home.configure(price)
    assert (home.total()["cost_usd"], home.total()["unitemised_cost_usd"]) == (1.25, 0.25)


def test_what_summaries_cost_at_200k_tokens(books):
    books.write(reply("a"))
    rates = books.reader.prices().rates(Usage(OPUS), T0)
    costs = [request_costs(200_000, rates, written_as) for written_as in ("input", "5m", "1h")]
    assert [(usd(hit), usd(miss)) for hit, miss in costs] == [(0.04, 0.8), (0.04, 1.0), (0.04, 1.6)]
    assert usd(hourly(costs[0][0], 30 * SECOND)) == 4.8
    assert [round(100 * 2 * miss / (98 * hit + 2 * miss)) for hit, miss in costs] == [29, 34, 45]
