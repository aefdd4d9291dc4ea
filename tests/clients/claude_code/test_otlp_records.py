import json

import pytest

from sidemeter.clients import registry
from sidemeter.ingest.otlp.decode import JSON, PROTOBUF, read_body
from tests.wire import SESSION, T0, logs, protobuf, record, reply, usage


@pytest.mark.parametrize("value", [{"intValue": "25"}, {"intValue": 25}, {"stringValue": "25"}, {"doubleValue": 25.0}])
def test_a_count_may_be_written_any_way(books, value):
    books.send(record("a", output_tokens=value))
    assert books.total()["output_tokens"] == 25


@pytest.mark.parametrize(
    "cost", [{"doubleValue": {}}, {"doubleValue": "NaN"}, {"doubleValue": "Infinity"}, -1.0, 1e300, "x", None]
)
def test_a_request_with_no_usable_cost_is_priced_from_its_tokens(books, cost):
    books.send(record("a", cost_usd=cost), record("b"))
    assert (books.total()["cost_usd"], books.total()["estimated_requests"]) == (0.25204, 1)


@pytest.mark.parametrize(
    "bad",
    [
        record("b", input_tokens=-1),
        record("b", output_tokens=2**62),
        record("b", input_tokens="NaN"),
        record("b", at=1),
        record("b", at=2**42),
        record("b") | {"timeUnixNano": "soon"},
    ],
)
def test_an_absurd_record_is_rejected_alone(books, bad):
    assert books.send(record("a"), bad).rejected == 1
    assert books.total()["cost_usd"] == 0.25


def test_the_same_batch_twice_counts_once_even_without_request_ids(books):
    batch = [record("a", T0), *(record("x", T0, request_id=None, **{"event.sequence": n}) for n in (1, 2))]
    books.send(*batch)
    books.send(*batch)
    assert books.total()["requests"] == 3


@pytest.mark.parametrize("telemetry_first", [True, False])
def test_without_request_ids_the_sources_still_count_once(books, telemetry_first):
    steps = [lambda: books.send(record("a", T0 + 20, request_id=None)), lambda: books.write(reply("a", requestId=None))]
    for step in steps if telemetry_first else reversed(steps):
        step()
    assert (books.total()["requests"], books.total()["cost_usd"]) == (1, 0.25)


def test_another_programs_logs_are_not_spend(books):
    assert books.send(record("a", query_source=None), service="shop-backend") == ([], 0, "")


def test_a_renamed_service_is_still_claude_code(books):
    assert len(books.send(record("a"), service="my-team").events) == 1


def test_an_unknown_time_falls_back_to_the_observed_one(books):
    [request] = books.send(record("a") | {"timeUnixNano": "0", "observedTimeUnixNano": T0 * 10**6}).events
    assert request.at == T0


def test_json_and_protobuf_decode_alike():
    body = logs(record("a", T0, agent_id="a2", parent_agent_id="a1", speed="fast", cost_usd=0.0), record("b", T0))
    found = read_body("logs", protobuf(body), PROTOBUF, registry.translators())
    assert found == read_body("logs", json.dumps(body).encode(), JSON, registry.translators())
    assert found.events[0].reported_cost == 0


def test_a_transcript_names_the_agent_that_telemetry_could_not(books):
    books.send(record("a", T0, query_source="agent:builtin:general-purpose"))
    assert list(books.rows()) == [f"{SESSION}/unattributed"]
    books.write(reply("a", tokens=usage()), agent="a1")
    assert list(books.rows()) == ["a1"]


def test_half_an_emoji_does_not_cost_the_batch(books):
    books.send(record("a", prompt="cut \ud83d"))
    assert books.total()["requests"] == 1


def test_cowork_is_counted(books):
    books.send(record("a", query_source=None), service="cowork")
    assert books.total()["cost_usd"] == 0.25
