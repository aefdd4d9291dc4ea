"""Transcripts that other spend tools have read wrongly."""

import json
import os

import pytest

from sidemeter import units
from sidemeter.clients.claude_code import files, transcript_replies
from sidemeter.ingest import tailer
from sidemeter.store.sums import Query
from tests.wire import SESSION, T0, append, cost_state, line, prompt, record, reply, transcript_path, usage

FORK = "22222222-2222-4222-8222-222222222222"


@pytest.mark.parametrize("request_id", ["req_a", "", None])
def test_lines_of_one_reply_are_one_request_that_is_revised_live(books, request_id):
    for seconds, output in enumerate((9, 9, 159)):
        books.write(reply("a", seconds, usage(output=output), requestId=request_id))
        assert (books.total()["requests"], books.total()["output_tokens"]) == (1, output)


@pytest.mark.parametrize("parent_first", [True, False])
def test_a_side_question_that_replays_its_parent_counts_once_for_the_parent(books, parent_first):
    books.send(record("a", T0), record("side", T0 + 9000, query_source="side_question"))
    writes = [({}, reply("a")), ({"agent": "aside"}, reply("a", 9, requestId="req_side", isSidechain=True))]
    for where, each in writes if parent_first else reversed(writes):
        books.write(each, **where)
    assert {kind: row["requests"] for kind, row in books.rows("source").items()} == {"main": 1, "side": 1}


@pytest.mark.parametrize("marked", [True, False])
def test_a_fork_repeats_lines_that_stay_with_the_session_that_made_them(books, marked):
    origin = {"session_id": SESSION} if marked else {}
    fork = books.write(reply("a", sessionId=FORK, **origin), reply("b", 60, sessionId=FORK), session=FORK)
    parent = append(transcript_path(books.places), reply("a", **origin))
    if not marked:
        os.utime(parent, (fork.stat().st_mtime - 60,) * 2)
    books.read()
    assert {key: row["requests"] for key, row in books.rows("session").items()} == {SESSION: 1, FORK: 1}


def test_telemetry_wins_over_lines_that_never_got_final_usage(books):
    books.write(reply("a", tokens=usage(output=1), message={"stop_reason": None}), agent="a1")
    books.send(record("a", T0, output_tokens=800, query_source="agent:custom"))
    assert [(key, row["output_tokens"], row["cost_usd"]) for key, row in books.rows().items()] == [("a1", 800, 0.25)]


def test_a_later_line_replaces_one_of_zeros_whole(books):
    books.write(reply("a", 0, usage(0, 0)))
    books.write(reply("a", 1, usage(7, 50, 4000, 300)))
    assert [books.total()[f"{kind}_tokens"] for kind in ("input", "output", "cache_read", "cache_write")] == [
        7,
        50,
        4000,
        300,
    ]


@pytest.mark.parametrize("where", [f"{SESSION}/subagents/workflows/run1/agent-a1.jsonl", "agent-a1.jsonl"])
def test_agents_are_found_wherever_they_are_kept(books, where):
    append(transcript_path(books.places).parent / where, reply("a", isSidechain=True))
    books.read()
    assert books.rows()["a1"]["session"] == SESSION


def test_an_advisor_is_added_at_its_own_price(books):
    passes = [usage(1000, 0, type="message"), usage(1_000_000, 0, type="advisor_message", model="claude-fable-5")]
    books.write(reply("a", tokens=usage(1000, 0, iterations=passes)))
    assert {model: row["cost_usd"] for model, row in books.rows("model").items()} == {
        "claude-opus-5-5": 0.004,
        "claude-fable-5": 10,
    }
    assert books.total()["requests"] == 1


def test_summed_passes_cost_their_sum_but_only_the_last_is_the_context(books):
    passes = [usage(0, 0, 0, 50_000, type="message"), usage(0, 0, 50_000, 1000, type="message")]
    books.write(reply("a", 0, usage(0, 0, 50_000, 51_000, iterations=passes)))
    assert books.total()["cost_usd"] == 0.265
    assert books.snapshot(1).sessions[0].main.cache.context == 51_000
    books.write(reply("b", 5, usage(0, 0, 51_000, 500)))
    assert books.causes() == []


def test_a_synthetic_message_is_not_a_request_a_model_or_a_miss(books):
    books.write(
        reply("a", 0, usage(write=9000)), reply("x", 1, usage(0, 0), "<synthetic>"), reply("b", 2, usage(read=9000))
    )
    assert (books.total()["requests"], list(books.rows("model")), books.causes()) == (2, ["claude-opus-5-5"], [])


def test_a_huge_line_is_read_and_a_corrupt_one_is_skipped_and_counted(books):
    huge = reply("b", 1, message={"content": [{"type": "text", "text": "x" * 30_000_000}]})
    books.write(reply("a"), huge, '{"type": "assistant", "mess', "", "[1]", reply("c", 2))
    assert (books.total()["requests"], books.reader.skipped_lines()) == (3, 2)


def test_a_line_past_the_limit_is_skipped_and_counted(books, monkeypatch):
    monkeypatch.setattr(tailer, "LONGEST_LINE", 2 * tailer.CHUNK)
    books.write(reply("a"), prompt(1, "x" * 3 * tailer.CHUNK), reply("c", 2))
    assert (books.total()["requests"], books.reader.skipped_lines()) == (2, 1)


def test_a_line_still_being_written_waits(books):
    path, text = books.write(reply("a")), json.dumps(reply("b", 1)) + "\n"
    for piece, requests in ((text[:90], 1), (text[90:], 2)):
        with path.open("a") as file:
            file.write(piece)
        books.read()
        assert (books.total()["requests"], books.reader.skipped_lines()) == (requests, 0)


def test_a_whole_last_line_counts_without_its_newline(books):
    path = books.write(reply("a"))
    with path.open("a") as file:
        file.write(json.dumps(reply("b", 1)))
    books.read()
    assert books.total()["requests"] == 2
    books.write("", reply("c", 2))
    assert (books.total()["requests"], books.reader.skipped_lines()) == (3, 0)


def test_truncation_replacement_and_deletion_neither_double_nor_lose(books):
    path = books.write(reply("a"), reply("b", 1))
    for lines, requests in (([reply("a")], 2), ([reply("c", 2), reply("a"), reply("d", 3)], 4), ([], 4)):
        path.unlink()
        books.write(*lines) if lines else books.read()
        assert books.total()["requests"] == requests


def test_a_byte_order_mark_crlf_and_half_an_emoji_change_nothing(books):
    lines = [reply("a"), reply("b", 1, message={"content": [{"type": "text", "text": "cut \ud83d"}]})]
    append(transcript_path(books.places)).write_bytes(
        "".join(f"{json.dumps(each)}\r\n" for each in lines).encode("utf-8-sig")
    )
    books.read()
    assert (books.total()["requests"], books.reader.skipped_lines()) == (2, 0)


@pytest.mark.parametrize(
    "bad",
    [
        reply("b", tokens=usage(-5)),
        reply("b", tokens=usage(10**30)),
        reply("b", tokens=usage(output=float("nan"))),
        reply("b", timestamp="9999-01-01T00:00:00Z"),
        reply("b", timestamp="0001-01-01T00:00:00Z"),
        reply("b", timestamp=None),
        cost_state(1e99),
        cost_state(-3),
        "[" * 100_000,
    ],
    ids=range(9),
)
def test_absurd_figures_never_reach_a_total(books, bad):
    books.write(reply("a"), bad)
    assert (books.total()["cost_usd"], books.reader.skipped_lines()) == (0.00204, 1)


def test_unknown_lines_and_fields_are_passed_over(books):
    books.write({"type": "new-thing", "shape": [1]}, line("novel", 0, message="text"), reply("a", novelty={"x": 1}))
    assert (books.total()["requests"], books.reader.skipped_lines()) == (1, 0)


def test_the_config_folder_replaces_the_default(home):
    append(home.folder / ".claude/projects/p/s.jsonl", reply("default"))
    append(transcript_path(home.places), reply("a"), reply("b", 1))
    assert home.total()["requests"] == 2
    elsewhere = {"CLAUDE_CONFIG_DIR": "", "XDG_DATA_HOME": str(home.folder / "other")}
    assert home.json("report", **elsewhere)["total"]["requests"] == 1


@pytest.mark.parametrize(
    ("turn", "origin"),
    [
        ({"turnOrigin": "scheduled"}, "scheduled"),
        ({"origin": {"kind": "peer"}}, "peer"),
        ({"origin": {"kind": "task-notification"}}, "notification"),
        ({"text": "<teammate-message id=1>"}, "teammate"),
        ({"origin": {"kind": "human"}}, None),
    ],
)
def test_spend_with_nobody_typing(books, turn, origin):
    books.write(prompt(0, **turn), reply("a", 1), prompt(2), reply("b", 3))
    assert books.total()["unattended_cost_usd"] == (0.00204 if origin else 0)
    assert set(books.reader.sums.values_of("origin", Query())) == {origin or "", ""}


def test_a_message_that_is_not_understood_is_not_a_person_typing(books):
    books.write(prompt(0, turnOrigin="scheduled"), prompt(1, [{"type": 7}]), reply("a", 2), prompt(3, {"new": "shape"}))
    assert (books.total()["unattended_cost_usd"], books.snapshot(4).sessions[0].main.state) == (0.00204, "waiting")


def test_a_fork_of_a_cleared_session_is_known_by_its_mark(books):
    books.write(reply("a", sessionId=FORK, session_id="before clear", requestSessionId=SESSION), session=FORK)
    books.write(reply("a", session_id="before clear"))
    assert list(books.rows("session")) == [SESSION]


def test_a_clock_that_is_behind_skips_nothing(books, monkeypatch):
    right = units.now()
    monkeypatch.setattr(units, "now", lambda: right - 2 * units.DAY)
    books.write(reply("a", base=right))
    assert (books.total()["requests"], books.reader.skipped_lines()) == (1, 0)


def test_tool_calls_are_kept_by_name_outcome_and_size(books):
    def answer(name, text, is_error=False, **fields):
        block = {"type": "tool_result", "tool_use_id": f"tool_{name}", "content": text, "is_error": is_error}
        return line("user", 9, message={"content": [block]}, **fields)

    books.write(*(reply(name, n, tool=name) for n, name in enumerate(["Read", "Bash", "Edit", "mcp__tracker__search"])))
    books.write(answer("Read", "x" * 998), answer("Bash", "", True), answer("Edit", "", True, toolDenialKind="user"))
    assert books.writer.database.sql.execute(
        "SELECT request, name, outcome, result_bytes FROM tool_calls"
    ).fetchall() == [
        ("msg_Read", "Read", "ok", 1000),
        ("msg_Bash", "Bash", "error", 2),
        ("msg_Edit", "Edit", "denied", 2),
        ("msg_mcp__tracker__search", "mcp__tracker__search", "", 0),
    ]


def test_a_newer_reader_reads_a_file_again_and_doubles_nothing(books, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(files, "TRANSCRIPT", files.TRANSCRIPT._replace(version=0))
        older.setattr(transcript_replies, "TRANSCRIPT", files.TRANSCRIPT)
        older.setattr(transcript_replies, "_branch", lambda _: "")
        books.write(reply("a", gitBranch="main"))
        assert list(books.rows("branch")) == [""]
    books.read()
    assert [(key, row["requests"]) for key, row in books.rows("branch").items()] == [("main", 1)]


def test_a_gateway_that_gives_request_ids_and_one_message_id_loses_no_sessions_reply(books):
    for session in "abc":
        same = {"sessionId": session, "message": {"id": "same"}}
        lines = reply(session, 0, **same), prompt(1, sessionId=session), reply(session * 2, 2 + ord(session), **same)
        books.write(*lines, session=session)
    books.send(record("b", T0, **{"session.id": "b"}))
    assert {key: row["requests"] for key, row in books.rows("session").items()} == dict.fromkeys("abc", 2)
