import sqlite3
from contextlib import closing

import pytest

from sidemeter.clients.opencode import messages
from sidemeter.clients.opencode.database import opened
from sidemeter.units import now
from tests.clients.codex_wire import Rollout
from tests.clients.opencode_wire import NO_TOKENS, TOKENS, Store
from tests.running import program


@pytest.fixture
def store(home):
    made = Store(home)
    made.session("ses_1")
    return made


def figures(total):
    return tuple(total[key] for key in ("requests", "pending_requests", "lost_requests", "cost_usd"))


def test_a_request_is_pending_until_its_tokens_come_and_lost_if_its_process_dies(home):
    store = Store(home, now() + 500)
    with program("opencode", home.folder, holding=[store.path]):
        store.session("ses_1")
        store.session("ses_2", "Wait for build (@general subagent)", parent="ses_1")
        store.reply("m1", "ses_2", is_open=True)
        store.tool("m1")
        assert figures(home.total()) == (1, 1, 0, 0)
        assert " pending " in home.run("report", "--by", "agent").stdout
        assert (home.agents()["Wait for build"]["state"], home.agents()["Wait for build"]["detail"]) == ("tool", "bash")
        assert "`sidemeter setup opencode`" in home.run("stop", "Wait", "--yes").stderr
        store.reply("m1", "ses_2", finish="tool-calls")
        store.reply("m2", "ses_2", is_open=True)
        assert figures(home.total()) == (2, 1, 0, 0.25)
        assert "0.25+?" in home.run("report").stdout
    assert figures(home.total()) == (2, 0, 1, 0.25)
    assert not any(row["running"] for row in home.agents().values())


@pytest.mark.parametrize(("error", "expected"), [("MessageAbortedError", (1, 0, 1, 0)), ("APIError", (0, 0, 0, 0))])
def test_an_aborted_request_is_lost_and_a_refused_one_was_never_billed(books, store, error, expected):
    store.reply("m1", tokens=NO_TOKENS, cost=0, error={"name": error})
    books.read()
    assert figures(books.total()) == expected


def test_rows_whose_numbers_are_used_again_after_an_undo_are_counted_beside_those_undone(books, store, monkeypatch):
    monkeypatch.setattr(messages, "_ROWS_AT_ONCE", 2)
    for key in "abcde":
        store.reply(key)
    books.read()
    store.run("DELETE FROM message WHERE id > 'b'")
    store.reply("f")
    books.read()
    assert books.total()["requests"] == 6


def test_a_subscriptions_tokens_are_priced_and_reasoning_is_output_once(books, store):
    store.reply("m1", cost=0)
    store.reply("m2", cost=0, tokens=TOKENS | {"output": 100, "total": 9110})
    books.read()
    assert [books.total()[key] for key in ("output_tokens", "estimated_requests", "cost_usd")] == [200, 2, 0.09408]


def test_every_channels_database_is_read_and_nothing_is_left_beside_it(home, store):
    store.reply("m1")
    other = Store(home, name="opencode-dev.db")
    other.session("ses_2")
    other.reply("m2", "ses_2")
    before = {path: path.read_bytes() for path in home.opencode.iterdir()}
    assert home.total()["requests"] == 2
    assert {path: path.read_bytes() for path in home.opencode.iterdir()} == before


def test_no_other_table_can_be_read(store):
    store.run("CREATE TABLE credential (secret)")
    with opened(str(store.path)) as database, pytest.raises(sqlite3.DatabaseError, match="prohibited"):
        database.execute("SELECT secret FROM credential")


@pytest.mark.parametrize(
    ("change", "named", "requests"),
    [
        ("ALTER TABLE message RENAME TO messages", "no such table: message", 1),
        ("CREATE TABLE session_message AS SELECT 'assistant' AS type", "OpenCode 2's format", 2),
    ],
)
def test_a_format_that_is_not_known_is_named_and_the_rest_carries_on(home, store, change, named, requests):
    Rollout(home).turn().request(9000)
    store.reply("m1")
    store.run(change)
    assert named in home.run("report").stderr
    assert named in home.run("doctor").stdout
    assert home.total()["requests"] == requests


def test_a_database_that_is_a_link_is_read_with_its_log(home, books, store):
    store.path.symlink_to(store.path.rename(home.folder / "elsewhere.db"))
    with closing(sqlite3.connect(store.path)) as client:
        client.execute("SELECT * FROM session")  # so that the log stays
        for requests, key in enumerate("ab", 1):
            store.reply(key, cost=0, providerID="ollama")
            books.read()
            assert figures(books.total()) == (requests, 0, 0, 0)
