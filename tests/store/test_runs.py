"""However requests are packed into runs and linked, each is found again."""

from zlib import crc32

import pytest

from sidemeter.store import runs
from sidemeter.units import DAY, HOUR, MINUTE
from tests.wire import SESSION, T0, record, reply, usage


def links(books):
    query = "SELECT (SELECT count(*) FROM links), (SELECT count(*) FROM new_links)"
    return books.writer.database.sql.execute(query).fetchone()


def test_two_ids_with_one_checksum_are_two_requests(books):
    twins = ("plumless", "buckeroo")
    assert crc32(twins[0].encode()) == crc32(twins[1].encode())
    for n, name in enumerate((*twins, *twins)):
        books.send(record("", T0 + n % 2, request_id=name))
    assert books.total()["requests"] == 2


def test_a_late_request_in_the_middle_of_a_long_run_is_judged_in_its_place(books):
    def step(n):
        return reply(str(n), n, usage(read=n * 50_000, write=50_000))

    books.write(*(step(n) for n in range(300) if n != 150))
    books.write(reply("150", 150, usage(write=151 * 50_000)))
    assert [entry.request.key for entry in books.reader.requests.of(SESSION)] == [f"msg_{n}" for n in range(300)]
    assert [entry.request.key for entry in books.reader.requests.misses()] == ["msg_150"]
    books.write(*(step(n) for n in range(300) if n != 150), session="copy")
    assert (books.total()["requests"], sum(links(books))) == (300, 300)


def test_a_late_request_rewrites_only_the_runs_near_it_unless_it_changes_the_rest(books):
    def rows():
        return set(books.writer.database.sql.execute("SELECT * FROM runs"))

    def step(n, **tokens):
        return reply(str(n), n, usage(read=50_000, **tokens))

    books.write(step(0, write=10))
    for n in range(2, 30):
        books.write(step(n))
    before = rows()
    books.send(record("2", T0 + 2000, cache_read_tokens=50_000))
    assert 1 <= len(before - rows()) <= 3
    books.write(step(1, write=10, write_1h=10))  # the requests after it write nothing, and so inherit its lifetime
    assert [entry.lifetime for entry in books.reader.requests.of(SESSION)] == [5 * MINUTE] + [HOUR] * 29


def test_a_flood_sent_again_counts_once_wherever_its_links_are(books, monkeypatch):
    monkeypatch.setattr(runs, "_GATHERED", range(5, 25))
    batches = [[record(f"{batch}-{n}", T0 + 10 * batch + n) for n in range(10)] for batch in range(4)]
    for batch in batches:
        books.send(*batch)
    assert links(books) == (30, 10)
    for batch in batches:
        books.send(*batch)
    assert (books.total()["requests"], sum(links(books))) == (40, 40)


@pytest.mark.parametrize("days", [(0, 5, 40), (40, 5, 0), (5, 40, 0)])
def test_telemetry_joins_history_of_any_age(books, days):
    books.write(*(reply(str(day), base=T0 - day * DAY) for day in sorted(days, reverse=True)))
    for day in days:
        books.send(record(str(day), T0 - day * DAY + 20))
    assert (books.total()["requests"], books.total()["cost_usd"]) == (3, 0.75)
